"""What stops and starts trading: an operator's halt, resume and approvals, and the breakers."""

from threading import RLock

from msgspec.structs import replace

from tradewarden.core.authority import OPERATOR
from tradewarden.core.errors import InputError
from tradewarden.core.events import HaltChanged, OrderUpdated, Step, TradingState
from tradewarden.core.orders import Order
from tradewarden.core.text import redact
from tradewarden.trading.breakers import Breakers
from tradewarden.trading.changes import why_unchangeable
from tradewarden.trading.door import Door, author_of, denial
from tradewarden.trading.exits import in_the_way, is_entry, with_family
from tradewarden.trading.plans import PlanKind, Plans


class Controls:
    def __init__(
        self, door: Door, plans: Plans, lock: RLock, resume_after_days: int | None
    ) -> None:
        self._door, self._plans, self._lock = door, plans, lock
        self._book, self._ledger, self._clock = door.book, door.ledger, door.clock
        self._breakers = Breakers(door.ledger, door.survey, resume_after_days)

    def halt(self, by: str, reason: str = "", state: TradingState = "halted") -> None:
        """Takes effect even with the broker down. Entries are cancelled; protective exits stay."""
        with self._lock:
            self._ledger.record(HaltChanged(self._clock.now, state, by, reason))
            self._cancel_entries(f"{state} by {by}")

    def resume(self, by: str) -> None:
        """Ends a halt and a drawdown pause. A daily loss holds until the next trading day."""
        with self._lock:
            if "drawdown" in self._book.tripped:
                if (account := self._door.fresh_account()) is None:
                    raise InputError("the broker must be reachable to reset the peak; try again")
                self._breakers.resume(account.equity, self._clock.now, f"resumed by {by}")
            self._ledger.record(HaltChanged(self._clock.now, "active", by))

    def update_breakers(self) -> None:
        """Call it right after a deep settle, so that deposits and withdrawals are booked."""
        with self._lock:
            account = self._door.survey.account()
            if account is not None and self._breakers.update(account.equity, self._clock.now):
                self._cancel_entries("a loss breaker tripped")

    def approvals(self) -> list[Order]:
        with self._lock:
            return [o for o in self._book.working.values() if o.status == "pending_approval"]

    def approve(self, order_id: str, by: str) -> Order:
        """Run the gate again at fresh prices, and send the order at most once."""
        door, book = self._door, self._book
        with self._lock:
            door.fresh_account()
            order, note = self._pending(order_id), f"approved by {by}"
            self._ledger.note("approval", note, order_id=order.id, by=by)
            caller = author_of(order, deadline=0)
            if order.replaces:
                replaced = book.orders.get(order.replaces)
                blockers = with_family([replaced], book) if replaced else []
                why = why_unchangeable(replaced, blockers, book) if replaced else "it has ended"
                if why or any(member.filled_quantity for member in blockers):
                    text = f"{order.replaces} cannot be changed: {why or 'it has filled in part'}"
                    door.deny(order, denial("not_working", text), note)
                    return order
            else:
                blockers = in_the_way(order.request, book, door.survey, order.id)
            if not blockers:
                door.release(order, door.survey.deadline(caller), note)
                return order
            # Nothing is cancelled for an order that would not pass.
            ids, account = [order.id, *(each.id for each in blockers)], door.survey.account()
            verdict = door.verdict(
                order.request, caller, account, ids, counts_rate=False, counts_duplicates=False
            )
            if verdict.allowed:
                step = Step(order.id, order.request, "reduce" if verdict.reduces else "fixed")
                kind: PlanKind = "change" if order.replaces else "exit"
                self._plans.start(kind, [step], blockers, caller, note)
            else:
                door.deny(order, verdict, note)
            return order

    def reject(self, order_id: str, by: str, reason: str = "") -> Order:
        with self._lock:
            order, note = self._pending(order_id), f"rejected by {by}{reason and ': '}{reason}"
            ended = OrderUpdated(self._clock.now, order.id, "canceled", note=redact(note))
            self._ledger.record(ended)
            return order

    def _pending(self, order_id: str) -> Order:
        order = self._book.orders.get(order_id)
        if order is None:
            raise InputError(f"there is no order {order_id!r}")
        self._door.expire_approval(order)
        if (
            order.status == "pending_approval"
            and order.id in self._book.plans
            and not order.plan_id
        ):
            raise InputError(f"order {order_id} is approved already, and waits for a cancel")
        if order.status != "pending_approval":
            raise InputError(f"order {order_id} is {order.status}, not waiting for approval")
        return order

    def _cancel_entries(self, reason: str) -> None:
        book = self._book
        if entries := [order for order in book.working.values() if is_entry(order, book)]:
            self._plans.start(
                "exit", [], with_family(entries, book), replace(OPERATOR, name="gate"), reason
            )
