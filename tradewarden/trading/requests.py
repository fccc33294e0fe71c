"""From what a user or a model wrote to an exact order request."""

from decimal import ROUND_DOWN, ROUND_UP, Decimal
from inspect import signature
from typing import Any

from msgspec.structs import replace

from tradewarden.core.account import Asset
from tradewarden.core.errors import InputError
from tradewarden.core.money import ONE, ZERO, Number, round_to, to_decimal, to_quantity
from tradewarden.core.orders import OrderRequest, Side, TimeInForce, clean_symbol, is_crypto
from tradewarden.risk.form import is_sane
from tradewarden.risk.snapshot import on_short_side

_SIDES: dict[str, Side] = {
    **dict.fromkeys(("buy", "buy_to_open", "buy_to_close", "buy_to_cover"), "buy"),
    **dict.fromkeys(("sell", "sell_to_open", "sell_to_close", "sell_short"), "sell"),
}
_DURATIONS: dict[str, TimeInForce] = {"day": "day", "gtc": "gtc", "ioc": "ioc"}


def make_request(
    symbol: str,
    side: str,
    quantity: Number | None = None,
    notional: Number | None = None,
    limit_price: Number | None = None,
    stop_price: Number | None = None,
    trail_percent: Number | None = None,
    take_profit_price: Number | None = None,
    stop_loss_price: Number | None = None,
    time_in_force: str | None = None,
) -> OrderRequest:
    """Raises `InputError` for an order that has no meaning. Bad numbers are left to the gate.

    A target and a stop that lie as they would for an exit, with no other price, make an OCO exit.
    """
    known_side = _SIDES.get(side) or _SIDES.get(str(side).strip().lower())
    if known_side is None:
        raise InputError(f'side must be "buy" or "sell", not {side!r}')
    if (quantity is None) == (notional is None):
        raise InputError("give an order either a quantity or a notional")
    symbol = clean_symbol(symbol)
    has_legs = take_profit_price is not None or stop_loss_price is not None
    duration: TimeInForce | None = "gtc" if has_legs or is_crypto(symbol) else "day"
    if time_in_force is not None:
        duration = _DURATIONS.get(str(time_in_force).lower())
    if duration is None:
        raise InputError(f'time_in_force must be "day", "gtc" or "ioc", not {time_in_force!r}')
    if trail_percent is not None and not (limit_price is None and stop_price is None):
        raise InputError("a trailing stop takes neither limit_price nor stop_price")
    request = OrderRequest(
        symbol,
        known_side,
        ZERO if quantity is None else to_quantity(quantity),
        duration,
        None if limit_price is None else to_decimal(limit_price),
        None if stop_price is None else to_decimal(stop_price),
        None if trail_percent is None else to_decimal(trail_percent),
        None if take_profit_price is None else to_decimal(take_profit_price),
        None if stop_loss_price is None else to_decimal(stop_loss_price),
        False,
        None if notional is None else to_decimal(notional),
    )
    return _as_oco_if_exit(request) if has_legs else request


_TERMS = [*signature(make_request).parameters][3:]


def request_with_terms(
    symbol: str, side: str, quantity: Number | None, terms: dict[str, Any]
) -> OrderRequest:
    """`make_request` for keywords as a user wrote them. A stated type must fit the prices."""
    stated = terms.pop("order_type", None) or terms.pop("type", None)
    if unknown := ", ".join(sorted(terms.keys() - _TERMS)):
        raise InputError(f"an order has no {unknown}; its terms are {', '.join(_TERMS)}")
    request = make_request(symbol, side, quantity, **terms)
    if stated not in (None, request.type, request.order_class):
        raise InputError(f"these prices make a {request.type} order, not a {stated} one")
    return request


def market_order(symbol: str, side: Side, quantity: Decimal) -> OrderRequest:
    return OrderRequest(symbol, side, quantity, "gtc" if is_crypto(symbol) else "day")


def _as_oco_if_exit(request: OrderRequest) -> OrderRequest:
    target, stop = request.take_profit_price, request.stop_loss_price
    if target is None or stop is None or request.type != "market":
        return request
    if is_sane(target) and is_sane(stop) and (target > stop) == (request.side == "sell"):
        return replace(request, limit_price=target, take_profit_price=None, oco=True)
    return request


def on_ticks(request: OrderRequest, asset: Asset) -> OrderRequest:
    """Prices on the asset's ticks: a limit never gets worse, and a stop never nearer."""
    buying = request.side == "buy"
    exit_buys = buying if request.oco else not buying
    upward = {
        "limit_price": not buying,
        "stop_price": buying,
        "take_profit_price": not exit_buys,
        "stop_loss_price": exit_buys,
    }
    prices: dict[str, Any] = {
        name: round_to(price, asset.tick(price), ROUND_UP if up else ROUND_DOWN)
        for name, up in upward.items()
        if (price := getattr(request, name)) is not None and is_sane(price)
    }
    return replace(request, **prices)


def with_quantity(
    request: OrderRequest, asset: Asset, price: Decimal, owned: Decimal
) -> OrderRequest:
    """The most that `notional` covers at `price`, in fractions where a broker takes them."""
    if request.notional is None or not is_sane(request.notional) or not is_sane(price):
        return request
    plain_day = request.time_in_force == "day" and request.order_class == "simple"
    fractions = plain_day and not request.trail_percent and not on_short_side(request.side, owned)
    lot = asset.lot if fractions or is_crypto(request.symbol) else max(asset.lot, ONE)
    return replace(request, quantity=round_to(request.notional / price, lot))
