"""Two real daemon processes on one store, and a seeded fault in every bar.

The processes are forked from a server that has done the imports, and read a shared clock.
"""

import multiprocessing
import os
import random
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress

from tests.support.daemons import LATE, HandClock, World
from tests.support.markets import intraday
from tradewarden import Strategy
from tradewarden.app.live.deployment import LEADER, load_book
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings
from tradewarden.brokers.alpaca.broker import AlpacaBroker
from tradewarden.core import events
from tradewarden.daemon.logs import configure_logs
from tradewarden.daemon.service import open_service
from tradewarden.state.journal import StoredJournal
from tradewarden.state.store import StoreError
from tradewarden.trading.book import fold
from tradewarden.trading.ids import parse_id

BAR, WARM_UP = 1800, 26
STEPS = ("VarsSaved", "PlanStarted", "OrderProposed", "Fill", "OrderUpdated", "BarDecided")
# Inside the process. "before send" is past the last check of the lease.
POINTS = [*(f"{when} {step}" for step in STEPS for when in ("before", "after")), "before send"]
STAGES = ("received", "done")  # at the broker
BROKER_FAULTS = ("lost_request", "lost_reply", "429", "500", "504", "504_unsent", "garbage")

FORKS = multiprocessing.get_context("forkserver")


class Fickle(Strategy):
    """Like a model, it never decides the same way twice, so a second decision would show."""

    symbols = ("AAA", "BBB")
    sleeptime = "30M"

    def on_trading_iteration(self):
        self.vars.whim = whim = random.SystemRandom().random()
        bar = int(self.get_datetime().timestamp()) // BAR
        if is_rebalance(bar * BAR):
            more, less = self.symbols if bar % 4 == 1 else reversed(self.symbols)
            self.rebalance({more: 0.3 + whim / 10, less: 0.1})
        else:
            self.submit_order(self.create_order("AAA", 1 + int(whim * 20), "buy"))


def is_rebalance(bar):
    return bar // BAR % 2


class SharedClock(HandClock):
    def __init__(self, value):
        self.value, self.patience = value, 0.3

    now = property(lambda self: self.value.value)


def daemon_process(overrides, now, trap, log):
    """`trap` holds an index into POINTS, or -1, and the signal to take there."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    append, submit = StoredJournal.append, AlpacaBroker.submit

    def passing(point):
        if trap[0] >= 0 and POINTS[trap[0]] == point:
            trap[0] = -1
            os.kill(os.getpid(), trap[1])

    def trapped_append(self, event):
        passing(f"before {type(event).__name__}")
        append(self, event)
        passing(f"after {type(event).__name__}")

    def trapped_submit(self, order):
        passing("before send")
        return submit(self, order)

    StoredJournal.append, AlpacaBroker.submit = trapped_append, trapped_submit
    configure_logs("json", "info")
    settings, options = load_settings(**overrides), RunOptions("paper")
    with open_service(Fickle, options, settings, SharedClock(now)) as service:
        service.run()


class Chaos:
    def __init__(self, calendar, home, seed, faults, redis=None):
        FORKS.set_forkserver_preload(
            [__name__, "alpaca.common.rest", "alpaca.trading.stream", "redis", "tenacity"]
        )
        self.rng, self.faults, self.redis, self.log = (
            random.Random(seed),
            faults,
            redis,
            home / "log",
        )
        bars = [100] * (WARM_UP + 3 * faults + 20)
        series = [intraday(calendar, symbol, bars, seconds=BAR) for symbol in Fickle.symbols]
        self.bars = series[0].starts[WARM_UP:].tolist()
        self.now, self.trap = FORKS.RawValue("q", self.bars[0] - 1), FORKS.RawArray("i", [-1, 0])
        self.world = World(
            *series,
            clock=SharedClock(self.now),
            tradewarden_home=home,
            tradewarden_lease_seconds=0.5 if redis is None else 1,
            **({"redis_url": redis.url} if redis else {}),
        )
        self.daemons, self.fired, self.played = [], Counter(), []

    def run(self):
        with self.world:
            self.store = self.world.operator().store
            try:
                plan = self.every_kind()
                for bar in self.bars:
                    if self.fired.total() >= self.faults:
                        break
                    fault = plan.pop() if plan else self.rng.choice(self.every_kind())
                    if not self.play(bar, *fault) and len(self.played) < self.faults:
                        plan.insert(0, fault)  # this bar had no such step
                return self.audit()
            finally:
                for daemon in self.daemons:
                    daemon.kill()
                    daemon.join()

    def every_kind(self):
        """Shuffled within each kind, and the kinds in turn, so that a short run has them all."""
        kinds = [
            [("kill", where) for where in (*POINTS, *STAGES)],
            [("broker", fault) for fault in BROKER_FAULTS * 2],
            [("pause", where) for where in ("after OrderProposed", "before send", *STAGES)],
            [("redis", stage) for stage in STAGES if self.redis],
        ]
        ranked = [
            (-rank, fault)
            for kind in kinds
            for rank, fault in enumerate(self.rng.sample(kind, len(kind)))
        ]
        return [fault for _, fault in sorted(ranked)]

    def play(self, bar, kind, detail):
        """Run one bar with one fault, and return whether the fault was met."""
        sim, met = self.world.sim, []
        sign = signal.SIGKILL if kind == "kill" else signal.SIGSTOP

        def on_request(stage, request, body):
            if request != "POST /v2/orders" or met or (kind != "broker" and stage != detail):
                return None
            met.append(True)
            if kind == "redis":
                self.redis.kill()
                self.redis.start()
            elif kind != "broker":
                holder = self.store.holder(LEADER)
                for daemon in self.daemons:
                    if holder and holder.holder.endswith(f":{daemon.pid}"):
                        os.kill(daemon.pid, sign)
            return detail if kind == "broker" else None

        sim.on_request, sim.fill_parts = on_request, self.rng.choice((1, 1, 3))
        sim.fill_delay_secs = self.rng.choice((0, 0.01))
        event_fate = self.rng.choice(("send", "drop", "repeat", "late"))
        sim.event_fate = lambda message: event_fate
        self.trap[:] = POINTS.index(detail) if detail in POINTS else -1, sign
        self.now.value = bar + LATE
        self.settle(bar)
        if was_met := bool(met) or (detail in POINTS and self.trap[0] < 0):
            self.fired[kind] += 1
        self.trap[0] = -1
        self.wake_the_paused()
        sim.release_events()
        self.played.append(bar)
        return was_met

    def settle(self, bar):
        started = time.monotonic()
        while not self.is_settled(bar):
            self.keep_two_daemons()
            waited = time.monotonic() - started
            assert waited < 120, f"bar {bar} never settled; see {self.log}"
            if waited > 10 or (waited > 3 and not self.redis):
                self.wake_the_paused()  # it may have been stopped with SQLite's lock in hand
            self.now.value = bar + LATE + int(waited * 10)
            time.sleep(0.03)

    def is_settled(self, bar):
        try:
            if not hasattr(self, "book"):
                self.book, self.position = load_book(self.store)
            for entry in self.store.read("journal", self.position):
                self.book.apply(event := events.decode_event(entry))
                self.position += 1
                if isinstance(event, events.BarDecided):
                    self.finished = event.bar
        except StoreError:
            return False
        book = self.book
        if book.decided_bar < bar or book.working or book.plans:
            return False
        # A bar whose leader died after an order is decided with no event of its own.
        return getattr(self, "finished", 0) >= bar or self.now.value > bar + LATE + 5

    def keep_two_daemons(self):
        for daemon in self.daemons:
            # One that starts while Redis is away exits with 1, for its supervisor to restart.
            assert daemon.exitcode in (None, -signal.SIGKILL) or self.fired["redis"] or self.redis
        self.daemons = [daemon for daemon in self.daemons if daemon.exitcode is None]
        while len(self.daemons) < 2:
            arguments = (self.world.overrides, self.now, self.trap, self.log)
            daemon = FORKS.Process(target=daemon_process, args=arguments)
            daemon.start()
            self.daemons.append(daemon)

    def wake_the_paused(self):
        for daemon in self.daemons:
            if daemon.is_alive():
                with suppress(ProcessLookupError):  # its death has yet to be reported
                    os.kill(daemon.pid, signal.SIGCONT)

    def audit(self):
        time.sleep(0.5)  # for a leader that has just woken to do its worst
        sim, book = self.world.sim, fold(self.world.operator().events())
        at_broker = {order.client_order_id: order for order in sim.placed()}
        journalled = {key: order for key, order in book.orders.items() if order.status != "denied"}
        by_bar = defaultdict(list)
        for key, order in at_broker.items():
            by_bar[parse_id(key).bar // BAR * BAR].append(order.symbol)
        expected = {bar: 2 if is_rebalance(bar) else 1 for bar in self.played}
        ours = {symbol: holding.quantity for symbol, holding in book.positions.items()}
        return {
            "faults": dict(self.fired),
            "bars": len(self.played),
            "orders": len(at_broker),
            "doubled": [bar for bar, names in by_bar.items() if len(set(names)) < len(names)],
            "lost": sorted(journalled.keys() - at_broker.keys()),
            "unjournalled": sorted(at_broker.keys() - journalled.keys()),
            "short_bars": [bar for bar, count in expected.items() if len(by_bar[bar]) < count],
            "positions_agree": ours == {name: sim.position(name) for name in Fickle.symbols},
            "state": (book.state, book.blocked),
        }
