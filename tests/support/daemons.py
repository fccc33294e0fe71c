"""The daemon against the Alpaca simulator and its data server, on a clock that the test moves.

with World(daily(calendar, "SPY", [100] * 30), now=...) as world:
    with world.leader(MyStrategy) as leader:     # no threads: the test calls each step
        world.wake(leader, bar)
    with world.running(MyStrategy) as service:   # the whole service, on threads
        eventually(lambda: world.sim.placed())
"""

import threading
import time
import urllib.request
from contextlib import ExitStack, closing, contextmanager
from urllib.error import HTTPError

from tests.support.alpaca_data import AlpacaDataServer
from tests.support.alpaca_sim import AlpacaSim
from tradewarden.app.live.deployment import LEADER, space_of
from tradewarden.app.live.operator import Operator
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings
from tradewarden.app.store import open_store
from tradewarden.core.clock import WallClock
from tradewarden.daemon.leader import Job, Leader
from tradewarden.daemon.metrics import Metrics
from tradewarden.daemon.service import open_service
from tradewarden.market.calendar import load_calendar
from tradewarden.state.heartbeat import Heartbeat

LATE = 2  # how long after its start a bar's wake finds the last bar published


def eventually(check, secs=60):
    assert HandClock(0, secs).wait_until(check, secs), "it never happened"


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


class HandClock:
    """Only the test moves it, but a wait is real, up to `patience` seconds."""

    def __init__(self, now, patience=0):
        self.now, self.patience = now, patience

    def wait_until(self, done, timeout_secs):
        deadline, pause = time.monotonic() + min(timeout_secs, self.patience), 0.001
        while not done():
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause := min(pause * 2, 0.05))
        return True


class World(ExitStack):
    def __init__(self, *series, now=0, clock=None, **settings):
        super().__init__()
        self.clock = clock or HandClock(now)
        self.data = self.enter_context(AlpacaDataServer(self.clock, dict(enumerate(series))))
        calendar = load_calendar(load_settings().cache_dir)
        self.hours = calendar.for_strategy(each.symbol for each in series)
        stocks = None if self.hours.always_open else self.hours
        self.sim = self.enter_context(AlpacaSim(self.clock, self._price, hours=stocks))
        self.overrides = {
            **self.sim.settings,
            "alpaca_data_url": self.data.url,
            "tradewarden_metrics_port": 0,
            "tradewarden_console": False,
            "tradewarden_poll_seconds": 0.02,
            **settings,
        }

    def _price(self, symbol, now):
        return (self.data.last_trade(symbol) or (None,))[0]

    @property
    def settings(self):
        return load_settings(**self.overrides)

    @property
    def env(self):
        return {name.upper(): str(value) for name, value in self.overrides.items()}

    def export(self, monkeypatch):
        """Make the command line see this world, and its clock."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(WallClock, "now", property(lambda _: self.clock.now))
        monkeypatch.setattr(WallClock, "wait_until", lambda _, *args: self.clock.wait_until(*args))

    @contextmanager
    def leader(self, strategy, **options):
        """Leaving is a crash, but for the lease: there is no last step and no snapshot."""
        options, settings = RunOptions(**{"mode": "paper", **options}), self.settings
        with (
            open_store(settings, space_of(options.mode, options.broker)) as store,
            Heartbeat(store, store.acquire(LEADER, "test", 600), 600) as heartbeat,
        ):
            self.metrics = Metrics("test", options.mode)
            job = Job(strategy, options, settings, store, self.clock)
            with closing(Leader(job, heartbeat, self.metrics)) as leader:
                yield leader

    def wake(self, leader, instant=None):
        """Move the clock to just after `instant`, and do all that is due."""
        if instant is not None:
            self.clock.now = int(instant) + LATE
        leader.tender.tend()
        while leader.wakes.step():
            pass
        leader.wakes.deliver()

    @contextmanager
    def running(self, strategy, **options):
        options, outcome = RunOptions(**{"mode": "paper", **options}), []
        with open_service(strategy, options, self.settings, self.clock) as service:
            thread = threading.Thread(target=lambda: outcome.append(service.run()), daemon=True)
            thread.start()
            try:
                eventually(lambda: service.ready()[0] or not thread.is_alive())
                yield service
            finally:
                service.stop()
                thread.join(60)
        assert outcome == [0]

    def operator(self, space="paper"):
        store = self.enter_context(open_store(self.settings, space))
        return Operator(self.settings, store, self.clock)

    def events(self, kind, space="paper"):
        return [event for event in self.operator(space).events() if isinstance(event, kind)]
