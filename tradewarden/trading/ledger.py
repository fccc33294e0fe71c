"""The one way that state changes: journal an event, fold it, tell the listeners."""

import logging
from collections import deque
from collections.abc import Callable, Iterable

from tradewarden.brokers.protocol import Update
from tradewarden.core.clock import Clock
from tradewarden.core.errors import JournalError
from tradewarden.core.events import (
    AccountActivity,
    Event,
    Fill,
    Journal,
    Note,
    OrderUpdated,
    SplitApplied,
)
from tradewarden.core.money import ZERO
from tradewarden.core.orders import TRANSITIONS, OrderReport
from tradewarden.core.text import redact
from tradewarden.trading.book import Book
from tradewarden.trading.exits import guards_a_part

log = logging.getLogger(__name__)

_CUT_SHORT, _UNASKED = ("canceled", "expired"), ("unknown", "open", "partially_filled")


class Ledger:
    def __init__(self, journal: Journal, book: Book, clock: Clock) -> None:
        self.journal, self.book, self._clock = journal, book, clock
        self.listeners: list[Callable[[Event], None]] = []
        self.unbooked: deque[Update] = deque()
        self.settled_until = 0  # settling finds nothing to do before then, or before an event

    def record(self, event: Event) -> None:
        """If the journal refuses, this raises and nothing has changed."""
        self.settled_until = 0
        self.journal.append(event)
        self.book.apply(event)
        for listener in self.listeners:
            try:
                listener(event)
            except Exception:
                log.exception("a listener failed")

    def note(self, kind: str, text: str, **data: object) -> None:
        self.record(Note(self._clock.now, kind, redact(text), data or None))

    def apply(self, updates: Iterable[Update]) -> None:
        """Book what is new in a broker's updates. What the journal refuses is tried next time."""
        unbooked = self.unbooked
        unbooked += updates
        while unbooked:
            update = unbooked.popleft()
            try:
                if isinstance(update, OrderReport):
                    self._apply_report(update)
                elif update.id not in self.book.activities:
                    self._apply_activity(update)
            except JournalError:
                unbooked.appendleft(update)
                raise

    def _apply_activity(self, activity: AccountActivity) -> None:
        if isinstance(activity, SplitApplied):  # nobody should approve a size in the old shares
            for order in self.book.working_orders(activity.symbol):
                if order.status == "pending_approval":
                    note = "the shares have split since it was proposed"
                    self.record(OrderUpdated(activity.time, order.id, "expired", note=note))
        self.record(activity)

    def _apply_report(self, report: OrderReport) -> None:
        order = self.book.orders.get(report.id)
        if order is None:
            return
        quantity, request = report.filled_quantity - order.filled_quantity, order.request
        if quantity:
            value = report.filled_value - order.filled_value
            if quantity < ZERO or value <= ZERO:
                return  # older than what is booked, or in the shares of the other side of a split
            price, fee = value / quantity, report.fee - order.fee
            self.record(
                Fill(report.time, order.id, request.symbol, request.side, quantity, price, fee)
            )
        status = report.status if report.status in TRANSITIONS[order.status] else order.status
        broker_id = "" if report.broker_id == order.broker_id else report.broker_id
        if status != order.status or broker_id:
            if status in _CUT_SHORT and order.status in _UNASKED and guards_a_part(order):
                text = (
                    f"{order.id} ended with {order.filled_quantity} filled, and its exits with it; "
                    "they are placed again while the market is open"
                )
                self.note("alert", text, code="unprotected", order_id=order.id)
            self.record(OrderUpdated(report.time, order.id, status, broker_id, report.note))
