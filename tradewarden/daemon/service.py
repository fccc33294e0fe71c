"""The daemon's process: stand by, lead while the lease is held, and stop on a signal."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tradewarden.app.live.alpaca import check_data_keys, check_keys
from tradewarden.app.live.deployment import LEADER, space_of
from tradewarden.app.live.operator import Operator
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.store import open_store
from tradewarden.app.wiring import create_strategy, operator_limits
from tradewarden.core.clock import Clock, WallClock
from tradewarden.core.errors import InputError, JournalError, RunError
from tradewarden.daemon import systemd
from tradewarden.daemon.alerts import Alerts
from tradewarden.daemon.crew import Crew
from tradewarden.daemon.leader import Job
from tradewarden.daemon.logs import configure_logs
from tradewarden.daemon.metrics import Metrics
from tradewarden.daemon.probes import ProbeServer
from tradewarden.market.calendar import load_calendar
from tradewarden.state.heartbeat import Heartbeat, process_name
from tradewarden.strategy.base import Strategy

log = logging.getLogger(__name__)

_TICK_SECS, _STANDBY_SECS, _CHORE_SECS = 0.05, 0.25, 1.0


def run_daemon(strategy_class: type[Strategy], options: RunOptions, settings: Settings) -> int:
    """Run until SIGTERM or Ctrl-C, or for one bar with `options.once`. Returns the exit code."""
    configure_logs(settings.tradewarden_log_format, settings.tradewarden_log_level)
    opening = open_service(strategy_class, options, settings, WallClock())
    with opening as service, _stopping_on_signals(service):
        return service.run()


@contextmanager
def open_service(
    strategy_class: type[Strategy], options: RunOptions, settings: Settings, clock: Clock
) -> Iterator["Service"]:
    """Whatever can be found wrong without leading is, so that a standby is fit to take over."""
    space = space_of(options.mode, options.broker)
    operator_limits(options)
    symbols = create_strategy(strategy_class, options).symbols
    zone = load_calendar(settings.cache_dir).for_strategy(symbols).zone
    with open_store(settings, space) as store:
        job = Job(strategy_class, options, settings, store, clock)
        deployment = job.deployment()
        if options.broker == "alpaca":
            if space == "paper" and not settings.alpaca_api_key:
                raise InputError(
                    "ALPACA_API_KEY is not set; put your paper keys in the environment or .env, "
                    "or use the built-in broker with --broker paper"
                )
            check_keys(settings, store, live=space == "live", clock=clock)
        elif deployment.data == "alpaca":
            check_data_keys(settings)
        name = deployment.name
        alerts = Alerts.from_settings(settings, f"{name} ({options.mode})", zone)
        try:
            yield Service(job, Metrics(name, options.mode), alerts)
        finally:
            alerts.close()


class Service:
    def __init__(self, job: Job, metrics: Metrics, alerts: Alerts) -> None:
        self._job, self._settings, self.metrics, self._alerts = job, job.settings, metrics, alerts
        self._servers = ExitStack()
        self._stops = 0  # a plain count, since a signal handler may take no lock
        self._state, self._chores_at = "starting", 0.0
        self._serving: dict[str, bool] = {}
        self._told_systemd = False
        self.crew: Crew | None = None

    def stop(self) -> None:
        """The first call lets the strategy finish its step; a second does not wait for it."""
        self._stops += 1

    def run(self) -> int:
        job, ttl = self._job, self._settings.tradewarden_lease_seconds
        give_up = time.monotonic() + ttl + 1  # by when a dead leader's lease has run out
        with self._servers:
            while not self._stops:
                try:
                    job.deployment()
                    if lease := job.store.acquire(LEADER, process_name(), ttl):
                        with Heartbeat(job.store, lease, ttl) as heartbeat:
                            return self._lead(heartbeat)
                    self._enter("standby")
                except JournalError as error:
                    if job.options.once:
                        raise
                    self._store_failed(error)
                if job.options.once and time.monotonic() > give_up:
                    log.info("another copy leads, and decides this bar")
                    break
                self._pause(_STANDBY_SECS)
        return 0

    def healthy(self) -> tuple[bool, str]:
        stuck = crew.stuck if (crew := self.crew) else []
        return not stuck, f"stuck: {', '.join(stuck)}" if stuck else "ok"

    def ready(self) -> tuple[bool, str]:
        """A standby is ready; a leader, once it has reconciled and while it can trade."""
        leader = crew.leader if (crew := self.crew) else None
        if self._stops or leader is None:
            state = "stopping" if self._stops else self._state
            return state == "standby", state
        trouble = leader.watch.trouble
        return not trouble, trouble or "leader"

    def _lead(self, heartbeat: Heartbeat) -> int:
        """Raises `JournalError` if the spell ends and the process should go on."""
        self._enter("recovering")
        crew = self.crew = Crew(self._job, heartbeat, self.metrics, self._alerts)
        self.metrics.leader.set(1)
        try:
            while crew.is_working and not self._stops:
                self._pause(_TICK_SECS)
            if self._stops:
                systemd.notify("STOPPING=1")
                log.info("stopping; working orders and protective stops stay at the broker")
            lease_held = heartbeat.held
        finally:
            crew.stop(self._settings.tradewarden_stop_seconds, lambda: self._stops > 1)
            self.crew = None
            self.metrics.leader.set(0)
        if crew.failure is not None:
            raise crew.failure
        if self._stops:
            return 0
        if not (crew.finished and crew.leader):
            failure = crew.leader.live.journal.failure if lease_held and crew.leader else None
            raise JournalError(failure or "the lease ran out")
        if crew.leader.wakes.last_outcome is None:
            log.info("no bar is due: the market is closed, or this bar is already decided")
        return RunError.exit_code if crew.leader.wakes.last_outcome == "failed" else 0

    def _store_failed(self, error: JournalError) -> None:
        self.metrics.store_errors.inc()
        if self._state != "no store":
            text = f"This copy cannot write the journal, so it sends nothing: {error}"
            log.error(text)
            self._alerts.send("store", text)
        self._state = "no store"

    def _enter(self, state: str) -> None:
        if state != self._state:
            self._state = state
            log.info(state, extra={"store": self._job.store.location, "holder": process_name()})

    def _pause(self, secs: float) -> None:
        """The main loop itself feeds the watchdog, and only while no thread is stuck."""
        is_ready, why = self.ready()
        self.metrics.ready.set(is_ready)
        leader = self.crew.leader if self.crew else None
        # A broker that is down is no reason for systemd to start us again.
        if not self._told_systemd and (is_ready or (leader and leader.tender.outage.trouble)):
            self._told_systemd = True
            systemd.notify("READY=1")
        if time.monotonic() >= self._chores_at:
            self._chores_at = time.monotonic() + _CHORE_SECS
            if self.healthy()[0]:
                systemd.notify(f"WATCHDOG=1\nSTATUS={why.splitlines()[0]}")
            if not self._job.options.once:
                self._serve(self._start_probes)
                if leader is not None:
                    self._serve(self._start_console)
        time.sleep(secs)

    def _serve(self, start: Callable[[], None]) -> None:
        """A standby on the leader's host finds its port taken, and gets it when that one dies."""
        if self._serving.get(name := start.__name__):
            return
        try:
            start()
        except (InputError, OSError) as error:  # no reason to leave positions unattended
            if name not in self._serving:
                log.warning(str(error))
            self._serving[name] = False
        else:
            self._serving[name] = True

    def _start_probes(self) -> None:
        host = self._settings.tradewarden_metrics_host
        if port := self._settings.tradewarden_metrics_port:
            server = ProbeServer(host, port, self.metrics.registry, self.healthy, self.ready)
            self._servers.enter_context(server)
            log.info("serving metrics", extra={"url": f"http://{host}:{port}/metrics"})

    def _start_console(self) -> None:
        if not self._settings.tradewarden_console:
            return
        from tradewarden.console.launch import start_console

        operator = Operator(self._settings, self._job.store, self._job.clock)
        if console := start_console(self._settings, operator):
            self._servers.callback(console.stop)
            log.info(f"console at {console.url}; sign in with `tradewarden console --link`")


@contextmanager
def _stopping_on_signals(service: Service) -> Iterator[None]:
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if on_main else ()
    before = [signal.signal(number, lambda *_: service.stop()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
