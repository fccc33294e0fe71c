"""Carries out journalled plans. Any stage can be picked up again after a crash."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.authority import Caller
from tradewarden.core.events import Plan, PlanEnded, PlanStarted, Step
from tradewarden.core.money import ONE, ZERO, round_to
from tradewarden.core.orders import Order, OrderRequest, is_crypto
from tradewarden.core.text import redact
from tradewarden.risk.snapshot import reducible
from tradewarden.trading.door import LONGEST_REASON, Door, author_of, denial
from tradewarden.trading.exits import in_flight, protections

PlanKind = Literal["rebalance", "exit", "change"]
_FAILED = ("denied", "rejected")


class Plans:
    def __init__(self, door: Door) -> None:
        self._door, self._book, self._survey = door, door.book, door.survey

    def start(
        self,
        kind: PlanKind,
        steps: Sequence[Step],
        cancels: list[Order],
        caller: Caller,
        reason: str,
    ) -> Plan:
        """Journal a plan that the gate has passed as a whole, and take it as far as it goes."""
        door, now = self._door, self._door.clock.now
        plan = Plan(
            steps[0].order_id if steps else door.next_id(),
            kind,
            caller.name,
            redact(reason[:LONGEST_REASON]),
            self._survey.deadline(caller),
            tuple(steps),
            tuple(order.id for order in cancels),
            tuple(Step(door.next_id(), request) for request in protections(cancels, self._book)),
            caller.run_id,
            caller.agents,
            caller.operator,
            self._survey.bar if caller.in_wake else 0,
            now + caller.delay_secs,
        )
        door.ledger.record(PlanStarted(now, plan))
        self.advance(plan)
        return plan

    def advance(self, plan: Plan) -> None:
        if self._cancel(plan) and self._send_steps(plan) and self._protect(plan):
            self._door.ledger.record(PlanEnded(self._door.clock.now, plan.id))

    def free_shares(
        self, request: OrderRequest, account: Account | None, ignoring: Sequence[str] = ()
    ) -> Decimal:
        """How much of our position `request` could close without meeting another order's claim."""
        symbol, owned = request.symbol, self._book.owned(request.symbol)
        holding = account.positions.get(symbol) if account else self._book.positions.get(symbol)
        held = holding.quantity if holding else ZERO
        owned = self._survey.within_reach(symbol, owned, held)
        return reducible(symbol, request.side, owned, held, self._survey.working(ignoring, symbol))

    def _cancel(self, plan: Plan) -> bool:
        working = self._book.working
        waiting = [working[key] for key in plan.cancels if key in working]
        if not waiting:
            return True
        for order in waiting:
            # A broker cancels the rest of a family with its first member.
            first = next(
                o for o in waiting if (o.parent_id or o.id) == (order.parent_id or order.id)
            )
            if order is first and order.status != "pending_cancel":
                self._door.cancel(order, plan.author)
        self._door.fresh_account()
        return not any(key in working for key in plan.cancels)

    def _send_steps(self, plan: Plan) -> bool:
        door, caller = self._door, author_of(plan, deadline=plan.deadline)
        for step in plan.steps:
            if step.order_id in self._book.orders:
                continue
            in_time = door.clock.now < plan.deadline
            if step.size == "fixed" and in_time and self._exits_in_flight(plan):
                return False  # an entry needs the cash that they raise
            account = door.fresh_account()
            if account is None and in_time:
                return False
            self._send_step(plan, step, caller, account)
        return True

    def _send_step(self, plan: Plan, step: Step, caller: Caller, account: Account | None) -> None:
        door, request, reason = self._door, step.request, plan.reason
        size = request.quantity
        if plan.kind == "change":
            size -= sum(self._book.orders[key].filled_quantity for key in plan.cancels)
        if step.size != "fixed":
            free = self.free_shares(request, account)
            size = free if step.size == "close" else min(size, free)
        if size <= ZERO:
            if request.quantity:
                gone = denial("nothing_left", "it had all filled before the cancel took effect")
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
        door, orders = self._door, self._book.orders
        if not plan.protections:
            return True
        if door.clock.now < plan.deadline and self._exits_in_flight(plan):
            return False
        if plan.kind == "change" and plan.steps[0].size == "reduce":
            changed = orders.get(plan.steps[0].order_id)
            if changed is not None and changed.status not in _FAILED:
                return True
        caller = replace(author_of(plan, deadline=0), operator=True)  # it passes a halt, too
        for step in plan.protections:
            if step.order_id in orders:
                continue
            if (account := door.fresh_account()) is None:
                return False
            size = min(step.request.quantity, self.free_shares(step.request, account))
            lasting = step.request.time_in_force != "day" or step.request.oco
            if lasting and not is_crypto(step.request.symbol):
                size = round_to(size, ONE)  # brokers take fractions in simple day orders only
            if size:
                request = replace(step.request, quantity=size)
                verdict = door.verdict(
                    request, caller, account, counts_rate=False, counts_duplicates=False
                )
                order = door.place(
                    request, verdict, caller, "protects what remains", step.order_id, plan
                )
                if order.status in _FAILED:
                    door.ledger.note(
                        "alert",
                        f"{size} {request.symbol} could not be protected again: see order {order.id}",
                        code="unprotected",
                    )
        return True

    def _exits_in_flight(self, plan: Plan) -> bool:
        return any(
            order.plan_id == plan.id and order.verdict.reduces and in_flight(order)
            for order in self._book.working.values()
        )
