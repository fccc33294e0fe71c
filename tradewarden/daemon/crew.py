"""A leader's threads. The strategy has one to itself, so a slow model holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable

from tradewarden.app.live.deployment import WrongAccount
from tradewarden.core.clock import HOUR, MINUTE
from tradewarden.core.errors import JournalError, RunError
from tradewarden.core.events import Event
from tradewarden.daemon.leader import Job, Leader
from tradewarden.daemon.metrics import Metrics
from tradewarden.daemon.timetable import alarm
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.store import StoreError

log = logging.getLogger(__name__)

_COMMAND_SECS, _WATCH_SECS, _IDLE_SECS = 0.1, 0.5, 1.0
_STUCK_SECS = 10 * MINUTE  # and for the strategy, a bar on top
_WRAP_UP_SECS = 15


class Crew:
    """It starts at once. The first error that a thread cannot deal with ends up in `failure`."""

    def __init__(
        self, job: Job, heartbeat: Heartbeat, metrics: Metrics, alerts: Callable[[Event], None]
    ) -> None:
        self._job, self._heartbeat, self._metrics, self._alerts = job, heartbeat, metrics, alerts
        self._strategy_ends, self._chores_end = threading.Event(), threading.Event()
        self._rouse, self._news = threading.Event(), threading.Event()
        self._busy_until: dict[str, float] = {}  # when each thread will count as stuck
        self._chores: list[threading.Thread] = []
        self._farewell = self.finished = False
        self.leader: Leader | None = None
        self.failure: BaseException | None = None
        self._strategy = self._spawn("strategy", self._run_strategy)

    @property
    def is_working(self) -> bool:
        journal_failed = self.leader is not None and self.leader.live.journal.failure
        broken = self.failure or journal_failed or not self._heartbeat.held
        return not broken and self._strategy.is_alive()

    @property
    def stuck(self) -> list[str]:
        now = time.monotonic()
        return [name for name, until in tuple(self._busy_until.items()) if now > until]

    def stop(self, patience_secs: float, hurry: Callable[[], bool]) -> None:
        """Let the strategy finish its step, then the desk its order. Nothing is cancelled."""
        deadline = time.monotonic() + patience_secs
        self._farewell = self.is_working
        self._strategy_ends.set()
        self._rouse.set()
        while self.is_working and time.monotonic() < deadline and not hurry():
            self._strategy.join(0.05)
        self._end_chores(0 if self._strategy.is_alive() else _WRAP_UP_SECS)
        if (leader := self.leader) is not None:
            lock = leader.live.desk.lock
            held = self._heartbeat.held and lock.acquire(timeout=_WRAP_UP_SECS)
            leader.interrupt()
            if held:
                lock.release()

    def _run_strategy(self) -> None:
        self._busy_until["strategy"] = time.monotonic() + HOUR
        leader = Leader(
            self._job, self._heartbeat, self._metrics, self._alerts, lambda _: self._rouse.set()
        )
        try:
            self.leader = leader
            self._start_chores(leader)
            if self._job.options.once:
                self._run_once(leader)
            else:
                self._run_on(leader)
            self._end_chores(_WRAP_UP_SECS)
            leader.watch.read_account_soon()
            leader.watch.update()
            leader.live.save_snapshot()
            self.finished = True
        finally:
            leader.close()

    def _run_once(self, leader: Leader) -> None:
        leader.tender.recover()
        while not self._strategy_ends.is_set() and leader.wakes.last_outcome is None:
            if not self._step(leader):
                break
        leader.wakes.deliver()
        if leader.wakes.last_outcome is None and leader.watch.trouble:
            raise RunError(leader.watch.trouble)

    def _run_on(self, leader: Leader) -> None:
        leader.live.listen(self._news.set)
        with alarm(leader.wakes.timetable, self._rouse.set):
            while not self._strategy_ends.is_set():
                self._rouse.clear()
                if not self._step(leader):
                    leader.wakes.deliver()
                    self._rouse.wait(min(_IDLE_SECS, self._job.settings.tradewarden_poll_seconds))
        if self._farewell:
            leader.say_goodbye()

    def _step(self, leader: Leader) -> bool:
        allowed = leader.wakes.timetable.length + _STUCK_SECS
        self._busy_until["strategy"] = time.monotonic() + allowed
        return leader.wakes.step()

    def _start_chores(self, leader: Leader) -> None:
        poll_secs = self._job.settings.tradewarden_poll_seconds
        for name, chore, pause_secs, prompt in (
            ("commands", leader.serve_commands, _COMMAND_SECS, self._chores_end),
            ("tender", leader.tender.tend, poll_secs, self._news),
            ("watch", leader.watch.update, _WATCH_SECS, self._chores_end),
        ):
            self._chores.append(self._spawn(name, self._repeat, name, chore, pause_secs, prompt))

    def _end_chores(self, patience_secs: float) -> None:
        deadline = time.monotonic() + patience_secs
        self._chores_end.set()
        self._news.set()
        for thread in tuple(self._chores):
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(
        self, name: str, chore: Callable[[], None], pause_secs: float, prompt: threading.Event
    ) -> None:
        while not self._chores_end.is_set():
            self._busy_until[name] = time.monotonic() + _STUCK_SECS
            try:
                chore()
            except StoreError:
                pass  # if it matters, the journal or the lease ends the spell
            except (JournalError, WrongAccount):
                raise
            except Exception:
                log.exception(f"the {name} thread failed, and carries on")
            if prompt.wait(pause_secs) and prompt is self._news:
                prompt.clear()

    def _spawn(self, name: str, work: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                if not (isinstance(error, JournalError) and self._strategy_ends.is_set()):
                    self.failure = self.failure or error

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread
