"""Rules on who may order what, and when. None of them needs a price."""

from decimal import Decimal

from tradewarden.core.money import HUNDRED, ONE, ZERO
from tradewarden.core.orders import PRICE_FIELDS, Violation
from tradewarden.risk.policy import RATE_KEYS
from tradewarden.risk.snapshot import Proposal, Snapshot, broken


def permission(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.caller.may_trade:
        return None
    why = "is read-only, or runs for a caller that is" if snap.caller.agents else "has no authority"
    return broken("permission", f"{snap.caller.name} {why}", "may trade", "may not trade")


def halted(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.state == "halted" and not (snap.caller.operator and order.reduces):
        return broken("halted", "trading is halted until a person resumes", "active", "halted")
    return None


def superseded(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.deadline and snap.now >= snap.deadline:
        late = Decimal(snap.now - snap.deadline)
        return broken("superseded", f"its bar ended {late} s before it came", ZERO, late)
    return None


def market_closed(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.calendar_open and not snap.broker_open:
        said = "unknown" if snap.broker_open is None else "closed"
        message = f"the calendar says open, but by the broker's clock the market is {said}"
        return broken("market_closed", message, "open", said)
    if not snap.calendar_open and snap.caller.in_wake:
        return broken("market_closed", f"{order.symbol}'s market is closed", "open", "closed")
    return None


def tradable(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.account is not None and snap.account.blocked:
        return broken("tradable", snap.account.blocked, "active account", "blocked")
    if snap.asset is not None and not snap.asset.tradable:
        return broken("tradable", f"{order.symbol} cannot be traded", "tradable", order.symbol)
    return None


def duplicate(order: Proposal, snap: Snapshot) -> Violation | None:
    for sent in snap.sent_this_bar:
        size = "quantity" if order.notional is None else "notional"
        same = ("side", size, "trail_percent", *PRICE_FIELDS)
        if all(getattr(sent, name) == getattr(order, name) for name in same):
            return broken(
                "duplicate", "the same order was already sent in this bar", ONE, ONE + ONE
            )
    return None


def symbols(order: Proposal, snap: Snapshot) -> Violation | None:
    allowed = snap.policy.symbols
    if allowed is None or order.symbol in allowed:
        return None
    listed = ", ".join(sorted(allowed)[:20]) + (", ..." if len(allowed) > 20 else "")
    return broken("symbols", f"{order.symbol} is not among [{listed}]", listed, order.symbol)


def reduce_only(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.state == "reduce_only":
        return broken("reduce_only", "only exits are allowed now", "active", snap.state)
    return None


def unreconciled(order: Proposal, snap: Snapshot) -> Violation | None:
    if snap.blocked:
        return broken("unreconciled", snap.blocked, "books agree", "books differ")
    return None


def max_daily_loss_pct(order: Proposal, snap: Snapshot) -> Violation | None:
    limit, tripped = snap.policy.max_daily_loss_pct, "daily_loss" in snap.tripped
    if limit is None and not tripped:
        return None
    return _loss("max_daily_loss_pct", limit, snap.day_start_equity, tripped, snap)


def max_drawdown_pct(order: Proposal, snap: Snapshot) -> Violation | None:
    limit, tripped = snap.policy.max_drawdown_pct, "drawdown" in snap.tripped
    if limit is None and not tripped:
        return None
    return _loss("max_drawdown_pct", limit, snap.peak_equity, tripped, snap)


def loss_pct(baseline: Decimal, equity: Decimal) -> Decimal:
    return (baseline - equity) / baseline * HUNDRED if baseline > ZERO else ZERO


def _loss(
    code: str, limit: Decimal | None, baseline: Decimal, tripped: bool, snap: Snapshot
) -> Violation | None:
    loss = loss_pct(baseline, snap.account.equity) if snap.account else ZERO
    if tripped or (limit is not None and loss >= limit):
        size = "" if limit is None else f" of {limit}%"
        message = f"the loss limit{size} was reached (now {loss:.2f}%); only exits pass"
        return broken(code, message, limit, round(loss, 4))
    return None


def max_orders_per_minute(order: Proposal, snap: Snapshot) -> Violation | None:
    for rate in snap.rates:
        if found := _rate(RATE_KEYS[0], rate.agent, rate.last_minute, snap):
            return found
    return None


def max_orders_per_day(order: Proposal, snap: Snapshot) -> Violation | None:
    for rate in snap.rates:
        if found := _rate(RATE_KEYS[1], rate.agent, rate.today, snap):
            return found
    return None


def _rate(key: str, agent: str, sent: int, snap: Snapshot) -> Violation | None:
    limit = snap.policy.agents.get(agent, {}).get(key) if agent else getattr(snap.policy, key)
    if limit is None or sent + 1 <= limit:
        return None
    message = (
        f"this would be order {sent + 1}{f' of {agent}' if agent else ''}; the limit is {limit}"
    )
    return broken(key, message, limit, Decimal(sent + 1))
