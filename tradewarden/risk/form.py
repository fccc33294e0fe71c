"""Rules on an order's own numbers, and on how it sits with the position and other orders."""

from decimal import Decimal
from operator import attrgetter

from tradewarden.core.money import HUNDRED, ONE, ZERO
from tradewarden.core.orders import PRICE_FIELDS, OrderRequest, Violation
from tradewarden.risk.snapshot import Proposal, Snapshot, broken, direction, on_short_side

LARGEST_NUMBER = Decimal(10**15)
_OPTIONAL = ("notional", "trail_percent", *PRICE_FIELDS)
_optional_numbers, _NONE_GIVEN = attrgetter(*_OPTIONAL), (None,) * len(_OPTIONAL)


def is_sane(value: Decimal) -> bool:
    return value.is_finite() and ZERO < value < LARGEST_NUMBER


def sane_numbers(order: OrderRequest) -> Violation | None:
    if order.notional is None and not is_sane(order.quantity):
        return _insane("quantity", order.quantity)
    if (values := _optional_numbers(order)) != _NONE_GIVEN:
        for name, value in zip(_OPTIONAL, values, strict=True):
            if value is not None and not is_sane(value):
                return _insane(name, value)
    if order.trail_percent is not None and order.trail_percent >= HUNDRED:
        return broken(
            "sane_numbers", "trail_percent must be below 100", HUNDRED, order.trail_percent
        )
    return None


def _insane(name: str, value: Decimal) -> Violation:
    message = f"{name} must be a number above 0 and below 1e15, not {value}"
    return broken("sane_numbers", message, "above 0", str(value))


def missing_account(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.account is None or snap.asset is None:
        return broken("missing_account", "the broker's books could not be read", "known", "unknown")
    return None


def missing_price(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.price is None or snap.elsewhere.unpriced:
        symbol = order.symbol if snap.price is None else min(snap.elsewhere.unpriced)
        return broken("missing_price", f"there is no price for {symbol}", "known", "unknown")
    return None


def tick_size(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.asset is not None:
        for price in (
            order.limit_price,
            order.stop_price,
            order.take_profit_price,
            order.stop_loss_price,
        ):
            if price is not None and price % (tick := snap.asset.tick(price)):
                return broken("tick_size", f"{price} is not a multiple of {tick}", tick, price)
    return None


def lot_size(order: Proposal, snap: Snapshot) -> Violation | None:
    asset, quantity = snap.asset, order.quantity
    if asset is None or (order.reduces and quantity == abs(snap.owned)):
        return None
    lot = max(asset.lot, ONE) if on_short_side(order.side, snap.owned) else asset.lot
    if quantity % lot:
        message = f"{quantity} is not a multiple of {lot:f}"
        return broken("lot_size", message, lot, quantity, quantity - quantity % lot)
    if (quantity < lot or quantity < asset.min_quantity) and snap.price is not None:
        least = max(asset.min_quantity, lot)
        return broken("lot_size", f"{quantity} is below the least, {least:f}", least, quantity)
    return None


def price_collar_pct(order: Proposal, snap: Snapshot) -> Violation | None:
    limit, collar = order.limit_price, snap.policy.price_collar_pct
    if limit is None or collar is None or (order.stop_price and order.reduces):
        return None
    reference = snap.price
    if reference is None:
        return None
    if order.stop_price and (order.stop_price - reference) * direction(order.side) > ZERO:
        reference = order.stop_price
    reach = (limit - reference) * direction(order.side) / reference * HUNDRED
    if reach > collar:
        message = (
            f"the limit {limit} reaches {reach:.2f}% through {reference:.4f}; at most {collar}%"
        )
        return broken("price_collar_pct", message, collar, round(reach, 4))
    return None


def self_cross(order: Proposal, snap: Snapshot) -> Violation | None:
    for other in snap.working:
        request = other.request
        if request.side == order.side:
            continue
        if order.reduces and not other.at_broker:
            continue
        # From flat, whichever of two opposed entries filled second would cross zero.
        if order.crosses(request) or not snap.held:
            message = (
                f"it could trade against the working {request.side} {other.id}; cancel that first"
            )
            return broken("self_cross", message, "no opposing order", other.id)
    return None


def order_class(order: Proposal, snap: Snapshot) -> Violation | None:
    """The legs of an exit, or one side of an OCO entry, would open a position unchecked."""
    if order.stop_loss_price is None and order.take_profit_price is None:
        return None
    closes = snap.owned * direction(order.side) < ZERO
    if order.oco and not closes:
        message = "this target and stop lie as for an exit, but there is no position to close"
        return broken("order_class", message, "an exit", "an entry")
    if closes and not order.oco:
        message = "an exit takes both a target and a stop and no other price, or neither"
        return broken("order_class", message, "an entry", "an exit")
    return None


def crosses_zero(order: Proposal, snap: Snapshot) -> Violation | None:
    position = -snap.owned * direction(order.side)
    if ZERO < position < order.quantity:
        message = f"it is more than the {position} held; close first, then open the other side"
        return broken("crosses_zero", message, position, order.quantity)
    return None


def shares_reserved(order: Proposal, snap: Snapshot) -> Violation | None:
    if not snap.owned or order.quantity > -snap.owned * direction(order.side):
        return None
    ids = [other.id for other in snap.working if other.request.side == order.side]
    why = (
        f"{', '.join(ids)} already claims them; change or cancel it"
        if ids
        else "the broker has fewer"
    )
    message = f"these shares are not free: {why}"
    return broken("shares_reserved", message, "free shares", order.quantity)


def not_ours(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.held == snap.owned:
        return None
    sign = -direction(order.side)
    ours, theirs = max(snap.owned * sign, ZERO), (snap.held - snap.owned) * sign
    if theirs > ZERO and order.quantity > ours:
        message = (
            f"{theirs} {order.symbol} are held outside this deployment; an operator may adopt them"
        )
        return broken("not_ours", message, ours, order.quantity)
    return None


def allow_short(order: Proposal, snap: Snapshot) -> Violation | None:
    if order.side == "buy" or order.quantity <= snap.owned:
        return None
    if snap.policy.allow_short and (snap.asset is None or snap.asset.shortable):
        return None
    why = (
        f"{order.symbol} cannot be borrowed"
        if snap.policy.allow_short
        else "the policy is long-only"
    )
    message = f"selling {order.quantity} with {snap.owned} held would go short, and {why}"
    return broken("allow_short", message, max(snap.owned, ZERO), order.quantity)


def max_price_age_seconds(order: Proposal, snap: Snapshot) -> Violation | None:
    limit = snap.policy.max_price_age_seconds
    if limit is not None and snap.price_age_secs > limit:
        message = (
            f"the last price of {order.symbol} is {snap.price_age_secs} s old; at most {limit} s"
        )
        return broken("max_price_age_seconds", message, limit, Decimal(snap.price_age_secs))
    return None
