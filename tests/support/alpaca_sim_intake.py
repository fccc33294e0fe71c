"""How the Alpaca simulator reads a new order, and what it refuses."""

from dataclasses import replace
from decimal import Decimal

from tests.support.alpaca_sim_orders import (
    CENT,
    NINE_PLACES,
    Refusal,
    SimOrder,
    new_id,
    number,
    text,
)

PRICES_OF_TYPE = {
    "market": set(),
    "limit": {"limit_price"},
    "stop": {"stop_price"},
    "stop_limit": {"limit_price", "stop_price"},
    "trailing_stop": {"trail_percent"},
}
EXITS_OF_CLASS = {"simple": {0}, "oto": {1}, "bracket": {2}, "oco": {2}}


def read_order(venue, body):
    symbol, kind = body.get("symbol", ""), body.get("order_class") or "simple"
    if venue.price(symbol) is None:
        raise Refusal(422, f'asset "{symbol}" not found')
    target = number(body.get("take_profit", {}).get("limit_price"))
    stop = number(body.get("stop_loss", {}).get("stop_price"))
    if 2 - [target, stop].count(None) not in EXITS_OF_CLASS[kind]:
        raise Refusal(422, f"wrong take_profit or stop_loss for a {kind} order", 40010001)
    notional = number(body.get("notional"))
    order = SimOrder(
        body.get("client_order_id") or new_id(),
        symbol,
        body["side"],
        body["type"],
        body["time_in_force"],
        round(notional / venue.price(symbol), 9) if notional else number(body["qty"]),
        venue.instant(),
        target if kind == "oco" else number(body.get("limit_price")),
        number(body.get("stop_price")),
        number(body.get("trail_percent")),
        notional,
        kind,
    )
    if kind == "simple":
        return order
    order.group_id, order.role = new_id(), "take_profit" if kind == "oco" else "entry"
    side = order.side if kind == "oco" else {"buy": "sell", "sell": "buy"}[order.side]
    leg = replace(order, side=side, status="held", limit_price=None, stop_price=None)
    exits = []
    if target is not None and kind != "oco":
        exits.append({"type": "limit", "limit_price": target, "role": "take_profit"})
    if stop is not None:
        exits.append({"type": "stop", "stop_price": stop, "role": "stop_loss"})
    order.legs = [
        replace(leg, id=new_id(), client_order_id=new_id(), parent=order, legs=[], **fields)
        for fields in exits
    ]
    return order


def check_form(venue, order):
    crypto, simple = "/" in order.symbol, order.order_class == "simple"
    given = {n for n in ("limit_price", "stop_price", "trail_percent") if getattr(order, n)}
    prices = [p for m in order.family for p in (m.limit_price, m.stop_price) if p]
    fractional = order.qty % 1 and not crypto
    asset = venue.assets.get(order.symbol, {})
    if given != PRICES_OF_TYPE[order.type]:
        wanted = " and ".join(sorted(PRICES_OF_TYPE[order.type])).replace("_", " ")
        raise Refusal(422, f"{order.type} orders require only {wanted}", 40010001)
    faults = {
        "qty must be > 0 with at most 9 decimals": order.qty <= 0 or order.qty % NINE_PLACES,
        "client_order_id is too long": len(order.client_order_id) > 128,
        "sub-penny increment does not fulfill minimum pricing criteria": not crypto
        and any(p % (CENT if p >= 1 else Decimal("0.0001")) for p in prices),
        "fractional orders must be DAY orders": fractional and order.time_in_force != "day",
        "fractional orders must be simple orders": fractional
        and (not simple or order.type == "trailing_stop"),
        "asset is not fractionable": fractional and not asset.get("fractionable", True),
        "asset is not tradable": not asset.get("tradable", True),
        "invalid crypto time_in_force": crypto and order.time_in_force == "day",
        "invalid order type for crypto order": crypto
        and (not simple or order.type in ("stop", "trailing_stop")),
        "advanced orders must be day or gtc": not simple and order.time_in_force == "ioc",
    }
    for message, broken in faults.items():
        if broken:
            raise Refusal(422, message)


def check_account(venue, order):
    held = venue.positions.get(order.symbol, Decimal(0))
    if order.sign * held < 0:
        if order.qty > (free := venue.available(order.symbol)):
            detail = f"(requested: {text(order.qty)}, available: {text(free)})"
            raise Refusal(403, f"insufficient qty available for order {detail}")
    elif order.order_class == "oco":
        raise Refusal(422, "oco orders must be exit orders")
    elif order.side == "sell" and (
        "/" in order.symbol
        or order.qty % 1
        or not venue.assets.get(order.symbol, {}).get("shortable", True)
    ):
        raise Refusal(422, f'asset "{order.symbol}" cannot be sold short')
    elif order.qty * (order.limit_price or venue.price(order.symbol)) > venue.buying_power():
        raise Refusal(403, "insufficient buying power")
    stop = order.legs[-1] if order.legs else order
    if stop.stop_price and stop.sign * (venue.price(order.symbol) - stop.stop_price) >= 0:
        side = "less" if stop.side == "sell" else "greater"
        raise Refusal(422, f"stop price must be {side} than current price", 42210000)
    if any(_washes(order, other) for other in venue.working.values()):
        raise Refusal(403, "potential wash trade detected. use complex orders")


def _washes(order, other):
    pair = (order, other)
    if other.symbol != order.symbol or other.side == order.side:
        return False
    if any(o.order_class != "simple" or o.type == "trailing_stop" for o in pair):
        return False
    if any(o.limit_price is None for o in pair):
        return True
    return order.sign * (order.limit_price - other.limit_price) >= 0
