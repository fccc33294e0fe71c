"""The deployment's state: a fold over the journal, and its own snapshot."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tradewarden.core import events as ev
from tradewarden.core.account import Holdings, add_to_holding, split_holding, split_quantity
from tradewarden.core.clock import DAY
from tradewarden.core.money import ZERO
from tradewarden.core.orders import FINAL, Order

_KEEP_ORDERS, _KEEP_ACTIVITIES = 3 * DAY, 45 * DAY


class Book(Struct):
    orders: dict[str, Order] = {}
    working: dict[str, Order] = {}  # the orders that are not final
    working_in: dict[str, dict[str, Order]] = {}  # the same, by symbol
    positions: Holdings = {}  # what this deployment bought or adopted
    plans: dict[str, ev.Plan] = {}
    halt: ev.TradingState = "active"  # as a person or recovery set it; see `state`
    halt_reason: str = ""
    tripped: dict[ev.Breaker, int] = {}  # and when
    blocked: dict[str, str] = {}  # why entries in a symbol, or in "*", are blocked
    others: ev.OthersMarked | None = None
    day: int = 0
    day_start_equity: Decimal = ZERO
    peak_equity: Decimal = ZERO
    transferred: Decimal = ZERO  # deposits less withdrawals since those two were set
    closed_at: int = 0
    closing_equity: Decimal = ZERO
    started: bool = False  # the first iteration has run
    decided_bar: int = 0  # the latest bar that was decided or produced an order
    saved_vars: str = ""
    sent_times: dict[str, list[int]] = {}  # for the rate limits: by agent, and "" for all
    sent_ids: dict[str, list[str]] = {}  # by symbol, oldest first
    activities: dict[str, int] = {}  # the ids that are booked, and their times

    def __post_init__(self) -> None:
        self.working, self.working_in = {}, {}
        for order in self.orders.values():
            if not order.is_final:
                _start_working(self, order)

    @property
    def state(self) -> ev.TradingState:
        return "reduce_only" if self.tripped and self.halt == "active" else self.halt

    def owned(self, symbol: str) -> Decimal:
        holding = self.positions.get(symbol)
        return holding.quantity if holding else ZERO

    def working_orders(self, symbol: str) -> list[Order]:
        return [*orders.values()] if (orders := self.working_in.get(symbol)) else []

    def plans_to_cancel(self, order: Order) -> bool:
        return any(order.id in plan.cancels for plan in self.plans.values())

    def apply(self, event: ev.Event) -> None:
        if fold := _FOLDS.get(type(event)):
            fold(self, event)

    def prune(self, now: int) -> None:
        """Forget what no decision needs any more; the journal still has it."""
        # Until the books have agreed with the broker, it may still list older orders as news.
        oldest = min(now, self.others.time if self.others else now) - _KEEP_ORDERS
        needed = {order.parent_id for order in self.working.values()}
        needed.update(key for plan in self.plans.values() for key in (*plan.cancels, *plan.awaits))
        needed.update(step.order_id for plan in self.plans.values() for step in plan.steps)
        for order in tuple(self.orders.values()):
            if order.time < oldest and order.is_final and order.id not in needed:
                del self.orders[order.id]
        self.sent_times = {k: [t for t in v if t >= oldest] for k, v in self.sent_times.items()}
        self.sent_ids = {k: [i for i in v if i in self.orders] for k, v in self.sent_ids.items()}
        self.activities = {k: t for k, t in self.activities.items() if t >= now - _KEEP_ACTIVITIES}


def fold(events: Iterable[ev.Event]) -> Book:
    book = Book()
    for event in events:
        book.apply(event)
    return book


def _start_working(book: Book, order: Order) -> None:
    book.working[order.id] = book.working_in.setdefault(order.request.symbol, {})[order.id] = order


def _stop_working(book: Book, order: Order) -> None:
    if book.working.pop(order.id, None) is not None:
        others = book.working_in[order.request.symbol]
        del others[order.id]
        if not others:
            del book.working_in[order.request.symbol]


def _count(book: Book, time: int, agents: tuple[str, ...], bar: int) -> None:
    book.sent_times.setdefault("", []).append(time)
    for agent in agents:
        book.sent_times.setdefault(agent, []).append(time)
    if bar > book.decided_bar:
        book.decided_bar = bar


def _proposed(book: Book, event: ev.OrderProposed) -> None:
    order = book.orders[event.order.id] = replace(event.order)
    if order.status == "denied":
        return
    if order.status not in FINAL:
        _start_working(book, order)
    book.sent_ids.setdefault(order.request.symbol, []).append(order.id)
    if not order.plan_id:
        _count(book, order.time, order.agents, order.bar)
    if order.request.stop_loss_price or order.request.take_profit_price:
        for suffix, request in order.request.legs():
            leg = replace(order)
            leg.id, leg.request, leg.parent_id = order.id + suffix, request, order.id
            leg.broker_id = leg.replaces = leg.withdrawn_by = ""
            leg.status, leg.filled_quantity, leg.filled_value, leg.fee = "held", ZERO, ZERO, ZERO
            book.orders[leg.id] = leg
            _start_working(book, leg)


def _updated(book: Book, event: ev.OrderUpdated) -> None:
    if (order := book.orders.get(event.order_id)) is None:
        return
    unsent = order.status in ("unknown", "pending_approval")
    order.status = event.status
    if event.broker_id:
        order.broker_id = event.broker_id
    if event.note:
        order.note = event.note
    if event.verdict is not None:
        order.verdict = event.verdict
    if event.deadline:
        order.deadline = event.deadline
    if event.resent:
        order.resent = True
    if event.withdrawn_by:
        order.withdrawn_by = event.withdrawn_by
    if event.status in FINAL:
        _stop_working(book, order)
        if unsent and event.status != "filled" and not order.filled_quantity:
            for leg in book.working_orders(order.request.symbol):
                if leg.parent_id == order.id:
                    leg.status = "canceled"  # it never reached the broker
                    _stop_working(book, leg)


def _filled(book: Book, fill: ev.Fill) -> None:
    change = fill.quantity if fill.side == "buy" else -fill.quantity
    add_to_holding(book.positions, fill.symbol, change, fill.price)
    if order := book.orders.get(fill.order_id):
        order.filled_quantity += fill.quantity
        order.filled_value += fill.quantity * fill.price
        order.fee += fill.fee


def _split(book: Book, event: ev.SplitApplied) -> None:
    book.activities[event.id] = event.time
    split_holding(book.positions, event.symbol, event.new, event.old)
    if book.others is not None and (theirs := book.others.holdings.get(event.symbol)):
        scaled = {event.symbol: split_quantity(theirs, event.new, event.old)}
        book.others = replace(book.others, holdings=book.others.holdings | scaled)
    # A plan works out what is left to do from the sizes of its orders, also of those that ended.
    planned = (key for plan in book.plans.values() for key in (*plan.cancels, *plan.awaits))
    for key in {*book.working_in.get(event.symbol, ()), *planned}:
        order = book.orders[key]
        if order.request.symbol == event.symbol and order.status != "pending_approval":
            order.request = order.request.after_split(event.new, event.old)
            order.filled_quantity = order.filled_quantity * event.new / event.old
    for plan in tuple(book.plans.values()):
        steps, protections = _split_steps(plan.steps, event), _split_steps(plan.protections, event)
        book.plans[plan.id] = replace(plan, steps=steps, protections=protections)


def _split_steps(steps: tuple[ev.Step, ...], split: ev.SplitApplied) -> tuple[ev.Step, ...]:
    return tuple(
        replace(step, request=step.request.after_split(split.new, split.old))
        if step.request.symbol == split.symbol
        else step
        for step in steps
    )


def _cash_moved(book: Book, event: ev.CashMoved) -> None:
    book.activities[event.id] = event.time
    if event.kind == "transfer":  # a deposit is no gain, and a withdrawal no loss
        if book.day:
            book.day_start_equity += event.amount
            book.peak_equity += event.amount
            book.transferred += event.amount
        book.closing_equity += event.amount


def _adjusted(book: Book, event: ev.PositionAdjusted) -> None:
    book.activities[event.id] = event.time
    if event.quantity:
        add_to_holding(book.positions, event.symbol, event.quantity, event.price)


def _plan_started(book: Book, event: ev.PlanStarted) -> None:
    plan = book.plans[event.plan.id] = event.plan
    if plan.steps:
        _count(book, event.time, plan.agents, plan.bar)


def _plan_ended(book: Book, event: ev.PlanEnded) -> None:
    book.plans.pop(event.plan_id, None)


def _halt_changed(book: Book, event: ev.HaltChanged) -> None:
    book.halt, book.halt_reason = event.state, event.reason


def _breaker_changed(book: Book, event: ev.BreakerChanged) -> None:
    if event.tripped:
        book.tripped[event.breaker] = event.time
    else:
        book.tripped.pop(event.breaker, None)


def _baseline_set(book: Book, event: ev.BaselineSet) -> None:
    book.day, book.day_start_equity, book.peak_equity = event.day, event.day_start, event.peak
    book.transferred = ZERO


def _marked(book: Book, event: ev.EquityMarked) -> None:
    book.closed_at, book.closing_equity = event.time, event.equity


def _blocked(book: Book, event: ev.EntriesBlocked) -> None:
    if event.reason:
        book.blocked[event.symbol] = event.reason
    else:
        book.blocked.pop(event.symbol, None)


def _others_marked(book: Book, event: ev.OthersMarked) -> None:
    book.others = event


def _started(book: Book, event: ev.FirstIterationDone) -> None:
    book.started = True


def _decided(book: Book, event: ev.BarDecided) -> None:
    book.decided_bar = max(book.decided_bar, event.bar)


def _vars_saved(book: Book, event: ev.VarsSaved) -> None:
    book.saved_vars = event.encoded


_FOLDS: dict[type, Callable[[Book, Any], None]] = {
    ev.OrderProposed: _proposed,
    ev.OrderUpdated: _updated,
    ev.Fill: _filled,
    ev.SplitApplied: _split,
    ev.CashMoved: _cash_moved,
    ev.PositionAdjusted: _adjusted,
    ev.PlanStarted: _plan_started,
    ev.PlanEnded: _plan_ended,
    ev.HaltChanged: _halt_changed,
    ev.BreakerChanged: _breaker_changed,
    ev.BaselineSet: _baseline_set,
    ev.EquityMarked: _marked,
    ev.EntriesBlocked: _blocked,
    ev.OthersMarked: _others_marked,
    ev.FirstIterationDone: _started,
    ev.BarDecided: _decided,
    ev.VarsSaved: _vars_saved,
}
