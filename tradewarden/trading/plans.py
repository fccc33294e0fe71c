"""Carries out journalled plans. Any stage can be picked up again after a crash."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.authority import Caller
from tradewarden.core.events import Plan, PlanEnded, PlanStarted, Step
from tradewarden.core.money import ZERO
from tradewarden.core.orders import Order, OrderRequest
from tradewarden.core.text import redact
from tradewarden.risk.snapshot import reducible
from tradewarden.trading.door import LONGEST_REASON, Door, author_of, denial
from tradewarden.trading.exits import in_flight, is_entry, protections
from tradewarden.trading.protection import Protection

PlanKind = Literal["rebalance", "exit", "change"]
_STUCK_CANCEL_SECS = 60
_TURN_SECS = 2  # a long plan at a slow broker gives up the lock this often, so that a halt gets in


class Plans:
    def __init__(self, door: Door) -> None:
        self._door, self._book, self._survey = door, door.book, door.survey
        self.protection = Protection(door, self.free_shares, self._clear_away)
        self._alert_at: dict[str, int] = {}  # by plan; 0 once its stuck cancel has been told

    def start(
        self,
        kind: PlanKind,
        steps: Sequence[Step],
        cancels: list[Order],
        caller: Caller,
        reason: str,
    ) -> Plan:
        """Journal a plan that the gate has passed as a whole, and take it as far as it goes."""
        plan = self._journal(kind, steps, cancels, caller, reason)
        self._advance(plan)
        if self._book.plans:
            self._advance_dormant()
        return plan

    def _clear_away(self, orders: list[Order], caller: Caller, reason: str) -> None:
        """Cancel `orders` on behalf of a plan that is being advanced."""
        self._advance(self._journal("exit", [], orders, caller, reason))

    def _journal(
        self,
        kind: PlanKind,
        steps: Sequence[Step],
        cancels: list[Order],
        caller: Caller,
        reason: str,
    ) -> Plan:
        door, now = self._door, self._door.clock.now
        plan = Plan(
            steps[0].order_id if steps else door.next_id(),
            kind,
            caller.name,
            redact(reason[:LONGEST_REASON]),
            self._survey.deadline(caller),
            tuple(steps),
            tuple(order.id for order in cancels),
            tuple(
                Step(door.next_id(), request, entry_id=entry_id)
                for request, entry_id in protections(cancels, self._book)
            ),
            caller.run_id,
            caller.agents,
            caller.operator,
            self._survey.bar if caller.in_wake else 0,
            now + caller.delay_secs,
        )
        door.ledger.record(PlanStarted(now, plan))
        return plan

    def advance_all(self) -> None:
        for plan in self.active():
            self._advance(plan)
        self._advance_dormant()

    def active(self) -> list[Plan]:
        """Those with something to do now, as opposed to when a resting exit ends."""
        return [plan for plan in self._book.plans.values() if not plan.awaits]

    def _advance_dormant(self) -> None:
        book, now = self._book, self._door.clock.now
        busy = {key for plan in self.active() for key in plan.cancels}
        working = book.working.keys()
        for plan in tuple(book.plans.values()):
            if working >= set(plan.awaits) or now < plan.not_before:
                continue
            # An entry's legs end with it, though a broker may tell of them later.
            lingers = plan.protections[0].entry_id and not working.isdisjoint(plan.awaits)
            if not lingers and busy.isdisjoint(plan.awaits):
                self._advance(plan)

    def _advance(self, plan: Plan) -> None:
        if not self._cancel(plan):
            return
        if not self._send_steps(plan):
            # A sale that drags on must not keep the stops off all the while.
            self.protection.restore(plan, self._symbols_sent(plan))
        elif not plan.protections or self._protect(plan):
            self._door.ledger.record(PlanEnded(self._door.clock.now, plan.id))
            self._alert_at.pop(plan.id, None)

    def unsent(self, order_id: str) -> Order | None:
        """A step that waits for its turn, shown as an order that is held."""
        for plan in self._book.plans.values():
            for step in plan.steps:
                if step.order_id == order_id:
                    who = (self._door.clock.now, plan.author, plan.reason)
                    note = "waits for an earlier sale or cancel"
                    return Order(order_id, step.request, "held", *who, note=note)
        return None

    def free_shares(
        self, request: OrderRequest, account: Account | None, ignoring: Sequence[str] = ()
    ) -> Decimal:
        """How much of our position `request` could close without meeting another order's claim."""
        symbol, owned = request.symbol, self._book.owned(request.symbol)
        holding = account.positions.get(symbol) if account else self._book.positions.get(symbol)
        held = holding.quantity if holding else ZERO
        owned = self._survey.within_reach(symbol, owned, held)
        return reducible(request.side, owned, held, self._survey.working(ignoring, symbol))

    def _cancel(self, plan: Plan) -> bool:
        """Whether what stood in the plan's way is gone."""
        if not (heads := self._heads(plan)):
            return True
        if unasked := [order for order in heads if order.status != "pending_cancel"]:
            for order in unasked:
                self._door.cancel(order, plan.author)
            self._door.fresh_account()
        self._watch_cancels(plan)
        # An order that may never have arrived gives no final status. It stays counted, and only
        # one that reserves shares is waited for, while there is time.
        late = self._door.clock.now >= plan.deadline
        return all(
            order.status == "unknown" and (late or is_entry(order, self._book))
            for order in self._heads(plan)
        )

    def _watch_cancels(self, plan: Plan) -> None:
        """A broker can leave a cancel pending for hours, and the plan's orders wait for it."""
        now = self._door.clock.now
        stuck = [order.id for order in self._heads(plan) if order.status == "pending_cancel"]
        if stuck and 0 < self._alert_at.setdefault(plan.id, now + _STUCK_CANCEL_SECS) <= now:
            self._alert_at[plan.id] = 0
            text = f"the broker has not confirmed the cancel of {', '.join(stuck)}"
            text += "; the orders that are to follow it wait" if plan.steps else ""
            self._door.ledger.note("alert", text, code="cancel_stuck", order_id=stuck[0])

    def _heads(self, plan: Plan) -> list[Order]:
        """The first working member of each family to cancel; a broker ends the rest with it."""
        heads: dict[str, Order] = {}
        for key in plan.cancels:
            if order := self._book.working.get(key):
                heads.setdefault(order.parent_id or key, order)
        return list(heads.values())

    def _send_steps(self, plan: Plan) -> bool:
        door, caller = self._door, author_of(plan, deadline=plan.deadline)
        pause_at, has_cash = door.clock.now + _TURN_SECS, False
        for index, step in enumerate(plan.steps):
            order = self._book.orders.get(step.order_id)
            if order is not None:
                if order.status == "pending_approval" and not order.plan_id:
                    self._release(plan, order)
                continue
            if (now := door.clock.now) >= pause_at:
                return False
            in_time = now < plan.deadline
            if step.size == "fixed" and in_time and not has_cash:
                if self._exits_in_flight(plan):
                    return False  # the entries, which come last, need the cash that these raise
                has_cash = True
            account = door.fresh_account()
            if account is None and in_time:
                return False
            # From the book, where a split that has just been booked has restated it.
            self._send_step(plan, self._book.plans[plan.id].steps[index], caller, account)
        return True

    def _release(self, plan: Plan, order: Order) -> None:
        """Send an approved order exactly as it was proposed, now that its way is clear."""
        if order.replaces and self._filled(plan):
            moved = denial("not_working", f"{order.replaces} filled before it could be replaced")
            self._door.deny(order, moved, plan.reason)
        else:
            self._door.release(order, plan.deadline, plan.reason)

    def _filled(self, plan: Plan) -> Decimal:
        return sum((self._book.orders[key].filled_quantity for key in plan.cancels), ZERO)

    def _send_step(self, plan: Plan, step: Step, caller: Caller, account: Account | None) -> None:
        door, request, reason = self._door, step.request, plan.reason
        size = request.quantity
        if plan.kind == "change":
            size -= self._filled(plan)
        if step.size != "fixed":
            free = self.free_shares(request, account)
            size = free if step.size == "close" else min(size, free)
        if size <= ZERO:
            if request.quantity:
                gone = denial("nothing_left", "other orders have filled it, or claim its shares")
                door.place(request, gone, caller, reason, step.order_id, plan)
            return
        request = replace(request, quantity=size)
        verdict = door.verdict(request, caller, account, counts_rate=False, counts_duplicates=False)
        if plan.kind == "rebalance" and verdict.max_quantity:  # prices have moved since the plan
            reason = (
                f"{reason} (cut from {size} to stay within {verdict.violations[0].code})".strip()
            )
            request = replace(request, quantity=verdict.max_quantity)
            verdict = door.verdict(
                request, caller, account, counts_rate=False, counts_duplicates=False
            )
        door.place(request, verdict, caller, reason, step.order_id, plan)

    def _protect(self, plan: Plan) -> bool:
        if plan.kind == "change" and plan.steps[0].size == "reduce":
            changed = self._book.orders.get(plan.steps[0].order_id)
            if changed is not None and (changed.filled_quantity or not changed.is_final):
                return True  # the new exit has taken the old one's place
        return self.protection.restore(plan, {step.request.symbol for step in plan.protections})

    def _symbols_sent(self, plan: Plan) -> set[str]:
        """Those that are held, and in which the plan has nothing more to send."""
        unsent = (step for step in plan.steps if step.order_id not in self._book.orders)
        return self._book.positions.keys() - {step.request.symbol for step in unsent}

    def _exits_in_flight(self, plan: Plan) -> bool:
        exits = (self._book.working.get(step.order_id) for step in plan.steps)
        return any(order and order.verdict.reduces and in_flight(order) for order in exits)
