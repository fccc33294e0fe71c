"""The only code that sends to a broker: gate, journal, submit. Callers hold the desk's lock."""

import logging
from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from tradewarden.brokers.protocol import Broker
from tradewarden.core.account import Account
from tradewarden.core.authority import Caller
from tradewarden.core.clock import Clock
from tradewarden.core.errors import BrokerRejected, BrokerUnavailable, DataError
from tradewarden.core.events import OrderProposed, OrderUpdated, Plan
from tradewarden.core.money import ZERO
from tradewarden.core.orders import Order, OrderRequest, Status, Verdict, Violation
from tradewarden.core.text import redact
from tradewarden.risk.gate import Gate
from tradewarden.trading.ids import IdMaker
from tradewarden.trading.ledger import Ledger
from tradewarden.trading.survey import Survey

log = logging.getLogger(__name__)

NO_ANSWER = (BrokerUnavailable, DataError)
LONGEST_REASON = 2000
_RESEND_AFTER_SECS = 2
_LOOSE = frozenset({"unknown", "pending_cancel", "pending_approval"})


def denial(code: str, message: str) -> Verdict:
    return Verdict((Violation(code, message),), ZERO)


NOT_STARTED = denial("not_started", "orders cannot be placed or cancelled from initialize")


def author_of(origin: Order | Plan, *, deadline: int) -> Caller:
    """The authority under which something that is already journalled goes on."""
    return Caller(
        origin.author,
        may_trade=True,
        operator=origin.operator,
        agents=origin.agents,
        run_id=origin.run_id,
        deadline=deadline,
    )


class Door:
    def __init__(
        self,
        deployment: str,
        ledger: Ledger,
        survey: Survey,
        broker: Broker,
        clock: Clock,
        approval_secs: int | None,
    ) -> None:
        """`approval_secs` is how long a person has to approve; None approves automatically."""
        self.ledger, self.survey, self.clock, self.book = ledger, survey, clock, ledger.book
        self._broker, self._approval_secs = broker, approval_secs
        self._ids = IdMaker(deployment, ledger.book)
        self._spare_ids = IdMaker(deployment, ledger.book, "0")
        self._working = ledger.book.working.values()
        self._last_try: dict[str, int] = {}  # for orders whose outcome is unknown
        self._alerted: set[str] = set()
        self.gate, self.is_open = Gate(), False

    def next_id(self) -> str:
        return self._ids.next(self.survey.current_bar())

    def spare_id(self) -> str:
        """For what the broker's pace calls for, so that it does not shift a bar's other ids."""
        return self._spare_ids.next(self.survey.current_bar())

    def poll(self, deep: bool = False) -> None:
        """Book the broker's news. Raises if there is no answer."""
        if self.ledger.unbooked:
            self.ledger.apply(())
        if updates := self._broker.poll(self._working, deep):
            self.ledger.apply(updates)

    def fresh_account(self) -> Account | None:
        """Fills first: one that lands between the two reads is then counted twice, not missed."""
        try:
            self.poll()
        except NO_ANSWER as error:
            log.warning("the broker could not be polled: %s", error)
            return None
        return self.survey.account()

    def verdict(
        self,
        request: OrderRequest,
        caller: Caller,
        account: Account | None,
        ignoring: Collection[str] = (),
        *,
        counts_rate: bool = True,
        counts_duplicates: bool = True,
    ) -> Verdict:
        if not self.is_open:
            return NOT_STARTED
        snapshot = self.survey.snapshot(
            request, caller, account, ignoring, counts_rate, counts_duplicates
        )
        return self.gate.check(request, snapshot)

    def waits(self, verdict: Verdict) -> bool:
        """Whether an order with this verdict waits for a person."""
        return verdict.needs_approval and self._approval_secs is not None

    def place(
        self,
        request: OrderRequest,
        verdict: Verdict,
        caller: Caller,
        reason: str,
        order_id: str = "",
        plan: Plan | None = None,
        replaces: str = "",
    ) -> Order:
        """Journal a proposal with its verdict, and send it if it may go."""
        now, survey = self.clock.now, self.survey
        status: Status = "denied" if verdict.violations else "unknown"
        deadline = plan.deadline if plan else survey.deadline(caller)
        if verdict.needs_approval and self._approval_secs is not None:
            status, deadline = "pending_approval", now + self._approval_secs
        policy = survey.policy.for_agents(caller.agents) if caller.agents else survey.policy
        order = Order(
            order_id or self.next_id(),
            request,
            status,
            now,
            caller.name,
            reason and redact(reason[:LONGEST_REASON]),
            verdict,
            caller.run_id,
            caller.agents,
            plan.bar if plan else survey.bar if caller.in_wake else 0,
            policy.cash_only and not verdict.reduces,
            plan.not_before if plan else now + caller.delay_secs,
            deadline,
            "",
            plan.id if plan else "",
            operator=caller.operator,
            replaces=replaces,
        )
        self.ledger.record(OrderProposed(now, order))
        order = self.book.orders[order.id]
        if status == "unknown":
            self._send(order)
        return order

    def release(self, order: Order, deadline: int, note: str) -> None:
        """Run the gate again on an approved order, and send it under its own id or deny it."""
        verdict = self._second_verdict(order, deadline)
        if order.status != "pending_approval":
            return
        if not verdict.allowed:
            self.deny(order, verdict, note)
            return
        self.ledger.record(
            OrderUpdated(self.clock.now, order.id, "unknown", "", note, verdict, deadline)
        )
        self._send(order)

    def deny(self, order: Order, verdict: Verdict, note: str) -> None:
        """End an order that waited for approval."""
        self.ledger.record(OrderUpdated(self.clock.now, order.id, "denied", "", note, verdict))

    def cancel(self, order: Order, by: str) -> None:
        """Ask for a cancel that the gate has allowed. The order counts until it is final."""
        now, note = self.clock.now, f"cancelled by {by}"
        parent = self.book.working.get(order.parent_id)
        if parent is not None and parent.status in ("pending_approval", "unknown"):
            order = parent
        if order.status == "pending_approval":
            self.ledger.record(OrderUpdated(now, order.id, "canceled", note=note))
        elif order.status == "unknown":  # it is never sent again, and is cancelled if it turns up
            if not order.withdrawn_by:
                self.ledger.record(
                    OrderUpdated(now, order.id, "unknown", "", note, None, now, withdrawn_by=by)
                )
                with suppress(*NO_ANSWER):
                    self.ledger.apply(self._broker.lookup(order.id))
                if order.status != "unknown":
                    self.cancel(order, by)
        elif not order.is_final:
            if order.status != "pending_cancel":
                self.ledger.record(OrderUpdated(now, order.id, "pending_cancel", note=note))
            self._ask_to_cancel(order)

    def follow_up(self) -> bool:
        """Look for unknown orders and repeat lost cancels. Returns whether any needed a look."""
        now = self.clock.now
        loose = [order for order in self._working if order.status in _LOOSE or order.withdrawn_by]
        for order in loose:
            if order.status == "unknown":
                self._resolve(order, now)
            if order.status == "pending_cancel":
                if self._may_repeat(order, now):
                    self._ask_to_cancel(order)
            elif order.status == "pending_approval":
                self.expire_approval(order)
            elif order.withdrawn_by:
                self.cancel(order, order.withdrawn_by)
        if self._last_try or self._alerted:
            self._last_try = {k: t for k, t in self._last_try.items() if k in self.book.working}
            self._alerted &= self.book.working.keys()
        return bool(loose)

    def expire_approval(self, order: Order) -> None:
        if order.status == "pending_approval" and (now := self.clock.now) >= order.deadline:
            self.ledger.record(
                OrderUpdated(now, order.id, "expired", note="nobody approved it in time")
            )

    def _may_repeat(self, order: Order, now: int) -> bool:
        return now >= self._last_try.get(order.id, 0) + _RESEND_AFTER_SECS

    def _second_verdict(self, order: Order, deadline: int) -> Verdict:
        caller, account = author_of(order, deadline=deadline), self.fresh_account()
        return self.verdict(
            order.request, caller, account, (order.id,), counts_rate=False, counts_duplicates=False
        )

    def _resolve(self, order: Order, now: int) -> None:
        if found := self._broker.lookup(order.id):
            self.ledger.apply(found)
        elif now < order.deadline:
            if self._may_repeat(order, now):
                self._resend(order, now)
        elif order.id not in self._alerted:
            advice = f"check, then run: tradewarden resolve {order.id}"
            text = f"order {order.id} may not have reached the broker; {advice}"
            self.ledger.note("alert", text, code="unknown_order", order_id=order.id)
            self._alerted.add(order.id)

    def _resend(self, order: Order, now: int) -> None:
        self._last_try[order.id] = now
        verdict = self._second_verdict(order, order.deadline)
        unapproved = self.waits(verdict) and not order.verdict.needs_approval
        if order.status == "unknown" and verdict.allowed and not unapproved:
            kept = replace(verdict, needs_approval=order.verdict.needs_approval)
            self.ledger.record(
                OrderUpdated(now, order.id, "unknown", "", "sent again", kept, resent=True)
            )
            self._send(order)

    def _send(self, order: Order) -> None:
        try:
            reports = self._broker.submit(order)
        except BrokerRejected as error:
            # An earlier attempt may still have landed, so a refusal of a repeat proves nothing.
            if not order.resent:
                self.ledger.record(
                    OrderUpdated(self.clock.now, order.id, "rejected", note=redact(str(error)))
                )
        except NO_ANSWER as error:
            self._last_try[order.id] = self.clock.now
            log.warning("no answer to order %s: %s", order.id, error)
        else:
            self.ledger.apply(reports)

    def _ask_to_cancel(self, order: Order) -> None:
        self._last_try[order.id] = self.clock.now
        try:
            self._broker.cancel(order)
        except (BrokerRejected, *NO_ANSWER) as error:
            log.warning("the cancel of %s is unconfirmed: %s", order.id, error)
