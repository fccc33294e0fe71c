"""The one way that state changes: journal an event, fold it, tell the listeners."""

import logging
from collections.abc import Callable, Iterable

from tradewarden.brokers.protocol import Update
from tradewarden.core.clock import Clock
from tradewarden.core.events import Event, Fill, Journal, Note, OrderUpdated
from tradewarden.core.money import ZERO
from tradewarden.core.orders import TRANSITIONS, OrderReport
from tradewarden.core.text import redact
from tradewarden.trading.book import Book

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, journal: Journal, book: Book, clock: Clock) -> None:
        self.journal, self.book, self._clock = journal, book, clock
        self.listeners: list[Callable[[Event], None]] = []

    def record(self, event: Event) -> None:
        """If the journal refuses, this raises and nothing has changed."""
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
        """Book what is new in a broker's updates."""
        for update in updates:
            if isinstance(update, OrderReport):
                self._apply_report(update)
            elif update.id not in self.book.activities:
                self.record(update)

    def _apply_report(self, report: OrderReport) -> None:
        order = self.book.orders.get(report.id)
        if order is None:
            return
        quantity = report.filled_quantity - order.filled_quantity
        if quantity < ZERO:
            return  # older than what is booked
        if quantity:
            price, request = (report.filled_value - order.filled_value) / quantity, order.request
            fee = report.fee - order.fee
            self.record(
                Fill(report.time, order.id, request.symbol, request.side, quantity, price, fee)
            )
        status = report.status if report.status in TRANSITIONS[order.status] else order.status
        broker_id = "" if report.broker_id == order.broker_id else report.broker_id
        if status != order.status or broker_id:
            self.record(OrderUpdated(report.time, order.id, status, broker_id, report.note))
