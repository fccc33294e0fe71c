"""A deployment at a glance, for the terminal, the console and the metrics."""

from bisect import bisect_left
from copy import copy
from decimal import Decimal
from typing import Any

from msgspec import Struct

from tradewarden.app.live.deployment import Deployment, Pulse, broker_of
from tradewarden.core.clock import MINUTE
from tradewarden.core.events import Breaker, TradingState
from tradewarden.core.money import HUNDRED, ZERO
from tradewarden.core.orders import Order
from tradewarden.market.calendar import Hours
from tradewarden.risk.conduct import loss_pct
from tradewarden.trading.book import Book


class Position(Struct, frozen=True):
    symbol: str
    quantity: Decimal  # the deployment's own
    others: Decimal  # what a person holds besides
    average_price: Decimal
    last_price: Decimal | None


class LimitUse(Struct, frozen=True):
    key: str
    limit: Decimal
    used: Decimal

    @property
    def ratio(self) -> float:
        return float(self.used / self.limit) if self.limit else float(self.used > ZERO)


class Status(Struct, frozen=True, kw_only=True):
    deployment: str
    strategy: str
    mode: str
    broker: str
    symbols: tuple[str, ...]
    bar_seconds: int
    time: int
    leader: str | None  # the daemon's host and process id; None when none runs
    trouble: str  # why the daemon cannot trade now, if so
    state: TradingState
    reason: str  # for a state other than active
    breakers: dict[Breaker, int]  # those that are tripped, and when
    blocked: dict[str, str]  # why entries in a symbol, or in "*", are blocked
    account_time: int | None  # when the broker gave the figures that follow
    cash: Decimal | None
    equity: Decimal | None
    gross: Decimal | None
    day_start_equity: Decimal | None
    positions: list[Position]
    orders: list[Order]  # working, or of unknown outcome
    approvals: list[Order]
    policy: dict[str, Any]
    limits: list[LimitUse]
    last_bar: int | None
    next_wake: int | None
    model_spend_usd: Decimal  # today
    model_budget_usd: float


def describe(
    deployment: Deployment,
    book: Book,
    pulse: Pulse,
    hours: Hours,
    now: int,
    *,
    leader: str | None,
    model_spend_usd: Decimal,
) -> Status:
    """It shares nothing that `book` will change."""
    account = pulse.account
    working = [copy(order) for order in book.working.values()]
    tripped = ", ".join(f"the {name.replace('_', ' ')} limit was reached" for name in book.tripped)
    return Status(
        deployment=deployment.name,
        strategy=deployment.strategy,
        mode=deployment.mode,
        broker=broker_of(deployment.space),
        symbols=deployment.symbols,
        bar_seconds=deployment.bar_seconds,
        time=now,
        leader=leader,
        trouble=pulse.trouble if leader else "",
        state=book.state,
        reason=tripped if book.halt == "active" else book.halt_reason,
        breakers=dict(book.tripped),
        blocked=dict(book.blocked),
        account_time=pulse.time or None,
        cash=account.cash if account else None,
        equity=account.equity if account else None,
        gross=account.gross if account else None,
        day_start_equity=book.day_start_equity or book.closing_equity or None,
        positions=_positions(book, pulse),
        orders=[order for order in working if order.status != "pending_approval"],
        approvals=[o for o in working if o.status == "pending_approval" and now < o.deadline],
        policy=deployment.limits,
        limits=_limits_used(deployment, book, pulse, hours, now),
        last_bar=book.decided_bar or None,
        next_wake=(pulse.next_wake or None) if leader else None,
        model_spend_usd=model_spend_usd,
        model_budget_usd=deployment.daily_budget_usd,
    )


def _positions(book: Book, pulse: Pulse) -> list[Position]:
    others = book.others.holdings if book.others else {}
    held = pulse.account.positions if pulse.account else {}
    positions = []
    for symbol in sorted({*book.positions, *others}):
        holding = book.positions.get(symbol) or held.get(symbol)
        cost, theirs = holding.average_price if holding else ZERO, others.get(symbol, ZERO)
        positions.append(
            Position(symbol, book.owned(symbol), theirs, cost, pulse.prices.get(symbol))
        )
    return positions


def _limits_used(
    deployment: Deployment, book: Book, pulse: Pulse, hours: Hours, now: int
) -> list[LimitUse]:
    """The limits that are set and that use builds up against; the others bind order by order."""
    opened = hours.last_open(now)

    def rates(agent: str) -> dict[str, Decimal]:
        sent = book.sent_times.get(agent, ())
        return {
            "max_orders_per_minute": Decimal(len(sent) - bisect_left(sent, now - MINUTE + 1)),
            "max_orders_per_day": Decimal(len(sent) - bisect_left(sent, opened)),
        }

    used = rates("")
    if (account := pulse.account) and account.equity > ZERO:
        values = (abs(pulse.value(name, held.quantity)) for name, held in account.positions.items())
        used = {
            "max_position_pct": max(values, default=ZERO) / account.equity * HUNDRED,
            "max_gross_exposure_pct": account.gross / account.equity * HUNDRED,
            "max_daily_loss_pct": max(ZERO, loss_pct(book.day_start_equity, account.equity)),
            "max_drawdown_pct": max(ZERO, loss_pct(book.peak_equity, account.equity)),
            **used,
        }
    policy = deployment.policy
    overall = [
        LimitUse(key, limit, round(amount, 2))
        for key, amount in used.items()
        if (limit := getattr(policy, key)) is not None
    ]
    return overall + [
        LimitUse(f"agents.{agent}.{key}", limits[key], amount)
        for agent, limits in policy.agents.items()
        for key, amount in rates(agent).items()
        if limits.get(key) is not None
    ]
