"""Rules on an entry's size. They run only when the account and every price are known.

Each supposes that all working orders fill at their worst prices, in the way that adds most risk.
"""

from collections.abc import Sequence
from decimal import Decimal

from tradewarden.core.account import Account
from tradewarden.core.money import CENT, HUNDRED, ZERO, Costs
from tradewarden.core.orders import Side, Violation
from tradewarden.risk.snapshot import (
    Claim,
    Proposal,
    Snapshot,
    Working,
    broken,
    direction,
    worst_price,
)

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
    used += snap.elsewhere.exposure
    return _share_of_equity("max_gross_exposure_pct", "gross exposure", limit, used, order, snap)


def cash(order: Proposal, snap: Snapshot) -> Violation | None:
    if order.side == "sell" or not snap.policy.cash_only:
        return None
    commission, free = snap.costs.commission_per_share, _account(snap).cash - snap.elsewhere.cash
    if snap.working:
        free -= claim(snap.working, snap.held, snap.costs).cash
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
    room = volume * limit * CENT
    for other in snap.working:
        if other.request.side == order.side:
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
    room = equity * limit * CENT - used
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
        if other.request.side == order.side:
            price = worst_price(other.request, _known(other.last_price), snap.costs)
            value += other.quantity * price
    return value


def claim(working: Sequence[Working], held: Decimal, costs: Costs) -> Claim:
    """What one symbol's working orders claim, beside the account's `held` shares of it."""
    cash = exposure = ZERO
    reach: dict[Side, Decimal] = {}
    for order in working:
        request, last = order.request, order.last_price
        if last is None:
            return Claim(unpriced=frozenset([request.symbol]))
        worst, along = worst_price(request, last, costs), held * direction(request.side) * last
        if request.side == "buy":
            cash += order.quantity * (worst + costs.commission_per_share)
        price = last if along < ZERO else worst  # an exit takes off what is marked
        reach[request.side] = reach.get(request.side, along) + order.quantity * price
        exposure = max(exposure, reach[request.side] - abs(along))
    return Claim(cash, exposure)


def _account(snap: Snapshot) -> Account:
    if snap.account is None:
        raise LookupError("no account")
    return snap.account


def _known(price: Decimal | None) -> Decimal:
    if price is None:
        raise LookupError("no price")
    return price
