"""A desk and its reconciler on the Alpaca simulator, in-process and with no daemon."""

import numpy as np

from tests.support.alpaca_sim_broker import http_for
from tradewarden.brokers.alpaca.broker import AlpacaBroker
from tradewarden.core.authority import STRATEGY_WAKE, acting_as
from tradewarden.core.clock import DAY, MINUTE
from tradewarden.core.events import Fill, MemoryJournal, Note, dump_journal, load_journal
from tradewarden.market.series import BarSeries
from tradewarden.market.view import MarketView
from tradewarden.risk.policy import Policy
from tradewarden.trading.book import fold
from tradewarden.trading.desk import Desk, DeskConfig
from tradewarden.trading.reconcile import Reconciler
from tradewarden.trading.requests import make_request


class SimFeed:
    def __init__(self, sim):
        self._sim = sim

    def latest(self, symbol):
        price = self._sim.price(symbol)
        return None if price is None else (float(price), self._sim.clock.now)


def view_of(sim, calendar):
    """The simulator's prices, after three weeks of daily bars with ample volume."""
    first_day = sim.clock.now

    def series(symbol):
        hours = calendar.for_symbol(symbol)
        days = slice(hours.latest(first_day) - 20, hours.latest(first_day))
        values = np.array([[100.0] * 20] * 4 + [[1e9] * 20])
        return BarSeries(symbol, DAY, hours.opens[days], hours.closes[days], values)

    def load(symbols, seconds):
        return {symbol: series(symbol) for symbol in symbols}

    return MarketView(sim.clock, calendar, load, feed=SimFeed(sim))


class Deployment:
    def __init__(self, sim, calendar, name="trend", broker=None, **limits):
        self.sim, self.calendar, self.name, self.limits = sim, calendar, name, limits
        self._other_broker = broker
        self.since, self.journal = sim.clock.now, MemoryJournal()
        self.restart()

    def restart(self, keep=None):
        """A new process, whose journal holds the first `keep` events, by default all."""
        sim, events = self.sim, load_journal(dump_journal(self.journal.events[:keep]))
        self.journal.events, self.book = events, fold(events)
        self.broker = self._other_broker or AlpacaBroker(http_for(sim), sim.clock, self.since)
        view = view_of(sim, self.calendar)
        self.desk = Desk(DeskConfig(self.name), view, self.broker, self.journal, self.book)
        for last in events[-1:]:
            self.desk.pick_up_after(last)
        self.desk.open(Policy(**self.limits), self.calendar.stocks)
        self.reconciler = Reconciler(self.desk)
        self.wake(after=0)

    def wake(self, after=MINUTE):
        self.sim.clock.now += after
        bar = self.sim.clock.now // MINUTE * MINUTE
        self.desk.survey.bar, self.desk.survey.bar_end = bar, bar + MINUTE
        self.desk.settle()
        self.reconciler.run()

    def order(self, side, quantity, symbol="SPY", **terms):
        with acting_as(STRATEGY_WAKE):
            return self.desk.submit(make_request(symbol, side, quantity, **terms))

    def cancel(self, order_id):
        with acting_as(STRATEGY_WAKE):
            return self.desk.cancel(order_id)

    def close(self, *symbols):
        with acting_as(STRATEGY_WAKE):
            return self.desk.close_positions(symbols or None)

    def events(self, kind):
        return [event for event in self.journal.events if isinstance(event, kind)]

    @property
    def fills(self):
        return [(fill.side, fill.quantity) for fill in self.events(Fill)]

    @property
    def alerts(self):
        return [note.data["code"] for note in self.events(Note) if note.kind == "alert"]


def denied_for(order):
    return [violation.code for violation in order.verdict.violations]
