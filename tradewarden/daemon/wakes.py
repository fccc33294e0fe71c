"""The strategy's side of the daemon: working out what is due now, and doing only that.

Nothing is queued, so wakes can neither overlap nor pile up.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct

from tradewarden.app.live.deployment import load, saving
from tradewarden.app.live.desk import LiveDesk
from tradewarden.app.wiring import Assembly
from tradewarden.core.clock import MINUTE
from tradewarden.core.errors import JournalError
from tradewarden.core.events import BarDecided, FirstIterationDone, Note
from tradewarden.core.orders import is_crypto
from tradewarden.daemon.metrics import Metrics
from tradewarden.daemon.outage import Backoff, Outage
from tradewarden.daemon.tending import Tender
from tradewarden.daemon.timetable import Timetable
from tradewarden.state.store import Store
from tradewarden.strategy.failures import describe_failure
from tradewarden.trading.cycle import hook_times

log = logging.getLogger(__name__)

Outcome = Literal["done", "failed"]

_OPENING, _CLOSING, _CLOSED = range(3)
_LATEST_CLOSE_SECS = 5 * MINUTE  # into the next session; any later, equity is not the close's
_MOST_SKIPS = 100


class DayProgress(Struct, frozen=True, order=True):
    """The last of a day's hooks that was begun. Hooks can trade, so a restart repeats none."""

    opened: int = 0
    stage: int = _CLOSED


class Threshold:
    """Tells the strategy's thread when the cycle has reconciled, and strategy code comes next."""

    def __init__(self, reconcile: Callable[[], None]) -> None:
        self._reconcile, self._local = reconcile, threading.local()

    def __call__(self) -> None:
        self._reconcile()
        self.cross()

    def expect(self, action: Callable[[], None] | None) -> None:
        self._local.action = action

    @property
    def is_crossed(self) -> bool:
        return self._local.action is None

    def cross(self) -> None:
        if action := getattr(self._local, "action", None):
            self._local.action = None
            action()


class Wakes:
    """For the strategy's thread alone. Only a failure of the journal or the account passes out."""

    def __init__(
        self,
        live: LiveDesk,
        store: Store,
        assembly: Assembly,
        threshold: Threshold,
        tender: Tender,
        metrics: Metrics,
    ) -> None:
        self._live, self._threshold, self._tender = live, threshold, tender
        self._desk, self._book, self._clock = live.desk, live.desk.book, live.desk.clock
        self._cycle, self._symbols, self._metrics = assembly.cycle, assembly.symbols, metrics
        self._progress = load(store, DayProgress) or DayProgress()
        self._closed_pause, self._why_not = Backoff(), ""
        self._last_failure = ""
        self.timetable = Timetable(assembly.hours, assembly.sleep_secs)
        self.data = Outage("the price source", live.desk)
        self.last_outcome: Outcome | None = None

    def step(self) -> bool:
        """Do the next thing that is due, in a backtest's order. False if there is none to do."""
        now, hours, progress = self._clock.now, self.timetable.hours, self._progress
        if progress.stage != _CLOSED:
            begun = hours.latest(progress.opened)
            close, next_open = hours.bounds(begun)[1], hours.bounds(begun + 1)[0]
            if close <= now < next_open + _LATEST_CLOSE_SECS:
                closing = partial(self._cycle.close_day, close)
                return self._day_step(DayProgress(progress.opened, _CLOSED), closing)
        session = hours.upcoming(now)
        opened, (early, late) = hours.bounds(session)[0], hook_times(hours, session)
        if now >= early and progress < (opening := DayProgress(opened, _OPENING)):
            return self._day_step(opening, partial(self._cycle.hook, "before_market_opens"))
        bar = self.timetable.due(now, self._book.decided_bar)
        if bar and bar[0] <= late:
            return self._wake(*bar)
        if now >= late and progress < (ending := DayProgress(opened, _CLOSING)):
            return self._day_step(ending, partial(self._cycle.hook, "before_market_closes"))
        return self._wake(*bar) if bar else False

    def deliver(self) -> None:
        """Run the callbacks for fills, cancels and denials that came between wakes."""
        try:
            self._cycle.deliver()
        except JournalError:
            raise
        except (Exception, SystemExit) as error:
            # Variables that cannot be saved fail in the same way at every try.
            if (failure := describe_failure(error)) != self._last_failure:
                self._last_failure = failure
                self._alert(failure)

    def _day_step(self, progress: DayProgress, run: Callable[[], None]) -> bool:
        def begin() -> None:
            self._live.journal.commit(saving(progress))
            self._progress = progress

        if not self._prepared() or (failure := self._attempt(run, begin)) is None:
            return False
        if failure:
            self._alert(failure)
        return True

    def _wake(self, bar: int, end: int) -> bool:
        if not (self._prepared() and self._broker_is_open()):
            return False
        if self.timetable.due(self._clock.now, self._book.decided_bar) != (bar, end):
            return True  # it ended meanwhile, or recovery found that it has an order
        self._record_skips(bar)
        self._end_first_iteration_if_it_traded()
        started = time.monotonic()

        def begin() -> None:
            self._metrics.wake_delay.observe(self._clock.now - bar)

        failure = self._attempt(partial(self._cycle.wake, bar, end), begin)
        if failure is None:
            return False
        self.last_outcome, now = "failed" if failure else "done", self._clock.now
        self._desk.record(BarDecided(now, bar, self.last_outcome, failure))
        self._metrics.cycle_time.observe(time.monotonic() - started)
        if not failure:
            self._metrics.last_good_cycle.set(now)
        return True

    def _attempt(self, run: Callable[[], None], begin: Callable[[], None]) -> str | None:
        """How the strategy failed, or "". None if it was never reached, and may be tried again."""
        self._threshold.expect(begin)
        try:
            run()
            self._threshold.cross()  # a hook that the user did not write reconciles nothing
        except JournalError:
            raise
        except (Exception, SystemExit) as error:
            if self._threshold.is_crossed or isinstance(error, SystemExit):
                return describe_failure(error)
            self._tender.failed(error)
            return None
        finally:
            self._threshold.expect(None)
        return ""

    def _prepared(self) -> bool:
        if self._closed_pause.holds(self._clock.now):
            return False
        if not self._tender.recover():
            self._why_not = self._tender.outage.trouble
            return False
        if self.data.waiting:
            return False
        try:
            self._live.refresh(self._symbols)
        except Exception as error:
            self.data.failed(error)
            self._why_not = self.data.trouble
            return False
        self.data.passed()
        return True

    def _broker_is_open(self) -> bool:
        """The calendar cannot know of a sudden closure, and our clock may be a moment ahead."""
        stock = next((symbol for symbol in self._symbols if not is_crypto(symbol)), None)
        try:
            with self._desk.lock:
                is_open = stock is None or self._desk.broker.is_open(stock)
        except Exception as error:
            self._tender.failed(error)
            return False
        if is_open:
            self._closed_pause.clear()
            return True
        if not self._closed_pause.until:
            log.warning("the calendar says open, but the broker says closed; waiting")
        self._why_not = "the broker said that the market was closed"
        self._closed_pause.extend(self._clock.now)
        return False

    def _record_skips(self, bar: int) -> None:
        """One event a bar, though after a long absence only for the latest."""
        numbered = enumerate(self.timetable.missed(self._book.decided_bar, bar))
        why, self._why_not = self._why_not or "the daemon was busy or not running", ""
        for index, (earlier, start) in enumerate(deque(numbered, _MOST_SKIPS)):
            more = f"; so were the {earlier:,} before it" if earlier and not index else ""
            self._desk.record(BarDecided(self._clock.now, start, "skipped", why + more))

    def _end_first_iteration_if_it_traded(self) -> None:
        """One that crashed or raised after its order must not be had again."""
        book = self._book
        with self._desk.lock:
            if not book.started and (
                any(plan.bar for plan in book.plans.values())
                or any(order.bar and order.status != "denied" for order in book.orders.values())
            ):
                self._desk.record(FirstIterationDone(self._clock.now))

    def _alert(self, failure: str) -> None:
        text = f"The strategy failed in a hook: {failure}"
        self._desk.record(Note(self._clock.now, "alert", text, {"code": "hook_failed"}))
