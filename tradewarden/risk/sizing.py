"""Rules on an entry's size. They run only when the account and every price are known.

Each supposes that all working orders fill at their worst prices, in the way that adds most risk.
"""

from decimal import Decimal

from tradewarden.core.account import Account
from tradewarden.core.money import HUNDRED, ZERO
from tradewarden.core.orders import Violation
from tradewarden.risk.snapshot import Proposal, Snapshot, Working, broken, direction, worst_price

_MARK_NOISE = Decimal("0.000001")  # equity and gross exposure are summed in floats


def max_order_notional(order: Proposal, snap: Snapshot) -> Violation | None:
    limit = snap.policy.max_order_notional
    if limit is None or order.value <= limit:
        return None
    message = f"it is worth up to {order.value:,.2f}; the limit is {limit:,}"
    return broken("max_order_notional", message, limit, round(order.value, 4), limit / order.price)


def max_position_pct(order: Proposal, snap: Snapshot) -> Violation | None:
    limit = snap.policy.max_position_pct
    if limit is None:
        return None
    return _share_of_equity(
        "max_position_pct", order.symbol, limit, _position(order, snap), order, snap
    )


def max_gross_exposure_pct(order: Proposal, snap: Snapshot) -> Violation | None:
    limit = snap.policy.max_gross_exposure_pct
    if limit is None:
        return None
    account = _account(snap)
    used = account.gross - abs(snap.held) * _known(snap.price) + _position(order, snap)
    if snap.working:
        used += _growth_elsewhere(order.symbol, account, snap)
    return _share_of_equity("max_gross_exposure_pct", "gross exposure", limit, used, order, snap)


def cash(order: Proposal, snap: Snapshot) -> Violation | None:
    if order.side == "sell" or not snap.policy.cash_only:
        return None
    commission, free = snap.costs.commission_per_share, _account(snap).cash
    for other in snap.working:
        if other.request.side == "buy":
            free -= _value(other, snap) + other.quantity * commission
    cost = order.value + order.quantity * commission
    if cost <= free:
        return None
    message = f"it costs up to {cost:,.2f} with costs, and {free:,.2f} is free"
    return broken(
        "cash", message, round(free, 4), round(cost, 4), free / (order.price + commission)
    )


def max_volume_pct(order: Proposal, snap: Snapshot) -> Violation | None:
    limit, volume = snap.policy.max_volume_pct, snap.average_volume
    if limit is None or (volume is None and snap.volume_optional):
        return None
    if volume is None:
        return broken("max_volume_pct", f"{order.symbol} has no volume history", limit, "unknown")
    room = volume * limit / HUNDRED
    for other in snap.working:
        if other.request.symbol == order.symbol and other.request.side == order.side:
            room -= other.quantity
    if order.quantity <= room:
        return None
    share = round(limit + (order.quantity - room) / volume * HUNDRED, 4) if volume else "no volume"
    message = f"it is over {limit}% of the average daily volume of {volume:,.0f}"
    return broken("max_volume_pct", message, limit, share, room)


def _share_of_equity(
    code: str, what: str, limit: Decimal, used: Decimal, order: Proposal, snap: Snapshot
) -> Violation | None:
    equity = _account(snap).equity
    room = equity * limit / HUNDRED - used
    if order.value <= room + _MARK_NOISE:
        return None
    if equity <= ZERO:
        return broken(code, f"the account's equity is {equity:,.2f}", limit, "no equity")
    share = (used + order.value) / equity * HUNDRED
    message = f"{what} would be {share:.2f}% of equity; the limit is {limit}%"
    return broken(code, message, limit, round(share, 4), (room + _MARK_NOISE / 2) / order.price)


def _position(order: Proposal, snap: Snapshot) -> Decimal:
    """The value of the position on the order's side, with working orders but not the order."""
    value = snap.held * direction(order.side) * _known(snap.price)
    for other in snap.working:
        if other.request.symbol == order.symbol and other.request.side == order.side:
            value += _value(other, snap)
    return value


def _growth_elsewhere(symbol: str, account: Account, snap: Snapshot) -> Decimal:
    """How far working orders in other symbols may raise the gross exposure."""
    sides: dict[tuple[str, str], Decimal] = {}
    growth: dict[str, Decimal] = {}
    for other in snap.working:
        name, side = other.request.symbol, other.request.side
        if name != symbol:
            holding = account.positions.get(name)
            held = holding.quantity * _known(other.last_price) if holding else ZERO
            reach = sides.get((name, side), held * direction(side)) + _value(other, snap, held)
            sides[name, side] = reach
            growth[name] = max(growth.get(name, ZERO), reach - abs(held))
    return sum(growth.values(), ZERO)


def _value(order: Working, snap: Snapshot, held: Decimal = ZERO) -> Decimal:
    last = _known(order.last_price)
    closes = held * direction(order.request.side) < ZERO  # an exit takes off what is marked
    return order.quantity * (last if closes else worst_price(order.request, last, snap.costs))


def _account(snap: Snapshot) -> Account:
    if snap.account is None:
        raise LookupError("no account")
    return snap.account


def _known(price: Decimal | None) -> Decimal:
    if price is None:
        raise LookupError("no price")
    return price
