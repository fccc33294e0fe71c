"""Between wakes: booking fills, reconciling, and recovering after a start or an outage."""

import logging
import threading
import time

from tradewarden.app.live.deployment import WrongAccount
from tradewarden.app.live.desk import LiveDesk
from tradewarden.core.errors import BrokerError, BrokerUnavailable, JournalError, TradewardenError
from tradewarden.daemon.outage import Outage
from tradewarden.trading.cycle import Cycle
from tradewarden.trading.exits import is_entry

log = logging.getLogger(__name__)


class Tender:
    """Any thread may call it. Only `JournalError` and `WrongAccount` pass through."""

    def __init__(self, live: LiveDesk, cycle: Cycle, reconcile_secs: float) -> None:
        self._live, self._cycle, self._reconcile_secs = live, cycle, reconcile_secs
        self._lock = threading.Lock()
        self._recovered, self._reconcile_at = False, 0.0
        self.outage = Outage("the broker", live.desk)
        self.has_reconciled = False
        live.broker.listeners.append(self._doubt)

    def recover(self) -> bool:
        """Whether the books are known to agree with the broker's, after trying to make them."""
        if self._recovered:
            return True
        with self._lock:
            if self._recovered or self.outage.waiting:
                return self._recovered
            try:
                self._live.reconcile()  # before the cycle finishes any plan or repeats any order
                self._cancel_entries_if_halted()
                self._cycle.tend()
            except Exception as error:
                self.failed(error)
                return False
            self._recovered = self.has_reconciled = True
            self._reconcile_at = time.monotonic() + self._reconcile_secs
            self.outage.passed()
            return True

    def tend(self) -> None:
        if not self.recover():
            return
        try:
            if time.monotonic() >= self._reconcile_at:
                self._reconcile_at = time.monotonic() + self._reconcile_secs
                self._cycle.tend()
            else:
                self._live.desk.settle(deep=False)
        except Exception as error:
            self.failed(error)

    def failed(self, error: Exception) -> None:
        if isinstance(error, JournalError | WrongAccount):
            raise error
        if not isinstance(error, TradewardenError):
            log.error("the books could not be brought up to date", exc_info=error)
        self._recovered = False
        self.outage.failed(error)

    def _doubt(self, error: BrokerError) -> None:
        if isinstance(error, BrokerUnavailable):
            self._recovered = False

    def _cancel_entries_if_halted(self) -> None:
        """A halt may have been journalled by a process that could not reach the broker."""
        desk, book = self._live.desk, self._live.desk.book
        with desk.lock:
            ending = {key for plan in book.plans.values() for key in plan.cancels}
            working = (order for order in book.working.values() if order.id not in ending)
            if book.halt == "halted" and any(is_entry(order, book) for order in working):
                desk.controls.halt("recovery", book.halt_reason)
