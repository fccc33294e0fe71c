"""What Alpaca refuses, so that a backtest cannot rely on an order that would fail live."""

from collections.abc import Iterable
from decimal import Decimal

from tradewarden.core.account import Account, Asset
from tradewarden.core.money import CENT, ONE, ZERO
from tradewarden.core.orders import PRICE_FIELDS, OrderRequest, is_crypto

LEAST_MARGIN_EQUITY = Decimal(2000)


def refuse_form(request: OrderRequest, asset: Asset, last: Decimal | None) -> str | None:
    """Why no account could place this order, if so."""
    kind, order_class, duration = request.type, request.order_class, request.time_in_force
    plain = kind == "market" and order_class == "simple"
    if not asset.tradable:
        return f"asset {request.symbol} is not tradable"
    if is_crypto(request.symbol):
        if kind in ("stop", "trailing_stop") or order_class != "simple":
            return "crypto orders are market, limit or stop-limit, with no legs"
        return "crypto orders are gtc or ioc" if duration == "day" else None
    if request.quantity % ONE:
        if duration != "day" or order_class != "simple" or kind == "trailing_stop":
            return "fractional orders must be simple day orders, and cannot trail"
        price = request.limit_price or last
        if request.side == "buy" and price is not None and request.quantity * price < ONE:
            return "a fractional buy must be worth at least 1 dollar"
    if plain:
        return None
    for name in PRICE_FIELDS:
        if (price := getattr(request, name)) and price % asset.tick(price):
            return "sub-penny increment does not fulfill minimum pricing criteria"
    if duration == "ioc" and (order_class != "simple" or kind not in ("market", "limit")):
        return "only simple market and limit orders may be ioc"
    stop, buying = request.stop_price, request.side == "buy"
    if stop and last and (stop <= last if buying else stop >= last):
        return f"stop price must be {'greater' if buying else 'less'} than current price"
    if order_class == "simple":
        return None
    return (
        "a trailing stop cannot have legs"
        if kind == "trailing_stop"
        else _refuse_legs(request, last)
    )


def _refuse_legs(request: OrderRequest, last: Decimal | None) -> str | None:
    long = 1 if (request.side == "buy") != request.oco else -1
    stop, target = request.stop_loss_price, request.take_profit_price
    bases = [price for price in (request.limit_price, last) if price is not None]
    if stop is not None and any((base - stop) * long < CENT for base in bases):
        return "the stop loss must be at least 0.01 beyond the market and the limit price"
    if target is not None and bases and (target - bases[0]) * long < CENT:
        return "the take profit must be at least 0.01 beyond the entry price"
    return None


def refuse_position(
    request: OrderRequest, held: Decimal, others: Iterable[tuple[OrderRequest, Decimal]]
) -> str | None:
    """Why it clashes with the position, or with the symbol's working orders and their sizes."""
    closable = held if request.side == "sell" else -held
    free = closable
    for other, remaining in others:
        if request.crosses(other):
            return "potential wash trade detected"
        if other.side == request.side:
            free -= remaining
    if closable > ZERO:
        if request.quantity > free:
            return f"insufficient qty available (requested {request.quantity}, available {free})"
        return (
            "a bracket or oto order must be an entry"
            if request.order_class in ("bracket", "oto")
            else None
        )
    if request.oco:
        return "an oco order must be an exit"
    if request.side == "sell" and (is_crypto(request.symbol) or request.quantity % ONE):
        return "crypto and fractions cannot be sold short"
    return None


def refuse_funds(request: OrderRequest, value: Decimal, account: Account) -> str | None:
    """Why the account cannot afford an entry worth `value`."""
    has_margin = account.equity >= LEAST_MARGIN_EQUITY and not is_crypto(request.symbol)
    if request.side == "sell" and not has_margin:
        return "an account needs 2,000 of equity to short"
    power = 2 * account.equity - account.gross if has_margin else account.cash
    return "insufficient buying power" if value > power else None
