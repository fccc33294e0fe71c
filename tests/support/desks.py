"""A desk with the paper broker on a hand-made market, moved on a bar at a time."""

from decimal import Decimal

from msgspec.json import encode

from tests.support.markets import FixedSource, daily
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.authority import STRATEGY_WAKE, acting_as
from tradewarden.core.clock import SimulatedClock
from tradewarden.core.errors import BrokerRejected, BrokerUnavailable, JournalError
from tradewarden.core.events import (
    EquityMarked,
    Fill,
    MemoryJournal,
    Note,
    dump_journal,
    load_journal,
)
from tradewarden.core.money import ZERO, Costs
from tradewarden.market.view import MarketView
from tradewarden.risk import gate
from tradewarden.risk.policy import build_policy, parse_limits
from tradewarden.trading.book import Book, fold
from tradewarden.trading.desk import Desk, DeskConfig
from tradewarden.trading.requests import make_request

NO_COSTS = Costs(ZERO, ZERO, ZERO)
RULE_LISTS = [name for name in vars(gate) if name.startswith("FOR_")]


class BreakableJournal(MemoryJournal):
    """Refuses one write, once `room` more have gone in."""

    room = None

    def append(self, event):
        if self.room == 0:
            self.room = None
            raise JournalError("the disk is full")
        self.room = self.room and self.room - 1
        super().append(event)


class Unreliable:
    """A `wrap` for a bench. `faults` holds one for each coming submit: drop, lose or reject."""

    def __init__(self, paper):
        self.paper, self.faults, self.sent = paper, [], []
        self.down = self.slow_cancels = self.blind = False
        self.cancels = []

    def __getattr__(self, name):
        if self.down:
            raise BrokerUnavailable("no answer")
        return getattr(self.paper, name)

    def submit(self, order):
        self.sent.append(order.id)
        fault = self.faults.pop(0) if self.faults else None
        if fault == "reject":
            raise BrokerRejected("no")
        reports = () if fault == "drop" or self.down else self.paper.submit(order)
        if fault or self.down:
            raise BrokerUnavailable("no answer")
        return reports

    def lookup(self, order_id):
        return () if self.blind else self.__getattr__("lookup")(order_id)

    def cancel(self, order):
        (self.cancels.append if self.slow_cancels else self.__getattr__("cancel"))(order)

    def land_cancels(self):
        self.slow_cancels = False
        while self.cancels:
            self.paper.cancel(self.cancels.pop(0))


class Bench:
    """Starts in the wake of bar `at`. `wrap` may put something between the desk and the broker."""

    def __init__(
        self,
        calendar,
        *series,
        at=1,
        cash=100_000,
        risk=None,
        rules=(),
        costs=NO_COSTS,
        wrap=None,
        **config,
    ):
        self.clock, self.journal = SimulatedClock(int(series[0].starts[0])), BreakableJournal()
        self.view = MarketView(self.clock, calendar, FixedSource(*series).load)
        symbols = [each.symbol for each in series]
        self.view.reload(symbols, series[0].seconds)
        self.hours = calendar.for_strategy(symbols)
        self.paper = PaperBroker(self.view, Decimal(cash), costs)
        self.broker = wrap(self.paper) if wrap else self.paper
        self.config = DeskConfig("test", costs, **{"volume_optional": True, **config})
        self.policy, self.rules = build_policy(symbols, parse_limits(risk or {}, "risk"), {}), rules
        self.start(Book())
        self.next(at)

    def start(self, book):
        self.book = book
        self.desk = Desk(self.config, self.view, self.broker, self.journal, book)
        self.desk.open(self.policy, self.hours, self.rules)
        self.enter_bar()

    def restart(self):
        """Start again from the journal's stored form, which must give the same book."""
        book = fold(load_journal(dump_journal(self.journal.events)))
        assert encode(book) == encode(self.book)
        self.start(book)

    def enter_bar(self):
        if bar := self.hours.bar_at(self.clock.now, self.view.bar_seconds):
            self.desk.survey.bar, self.desk.survey.bar_end = bar

    def tend(self):
        self.desk.settle()
        if self.policy.watches_losses:
            self.desk.controls.update_breakers()

    def close(self):
        """Move to the end of the bar."""
        self.clock.now = max(self.clock.now, self.desk.survey.bar_end)
        self.tend()
        if self.hours.bar_at(self.clock.now, 60) is None and self.book.closed_at < self.clock.now:
            account = self.desk.account()
            self.desk.record(
                EquityMarked(self.clock.now, account.cash, account.equity, account.gross)
            )

    def next(self, bars=1):
        for _ in range(bars):
            self.close()
            self.clock.now = max(
                self.clock.now, self.hours.bounds(self.hours.upcoming(self.clock.now))[0]
            )
            self.enter_bar()
            self.tend()

    def do(self, method, *arguments, caller=STRATEGY_WAKE, **keywords):
        with acting_as(caller):
            return getattr(self.desk, method)(*arguments, **keywords)

    def order(self, side, quantity=None, symbol="AAA", caller=STRATEGY_WAKE, **terms):
        return self.do("submit", make_request(symbol, side, quantity, **terms), caller=caller)

    def held(self, symbol="AAA"):
        return self.book.owned(symbol)

    @property
    def working(self):
        return [
            (o.request.side, o.remaining, o.request.limit_price, o.request.stop_price)
            for o in self.book.working.values()
        ]

    @property
    def alerts(self):
        notes = (event for event in self.journal.events if type(event) is Note)
        return [note.data["code"] for note in notes if note.kind == "alert"]

    @property
    def cash(self):
        return self.desk.account().cash

    @property
    def equity(self):
        return self.desk.account().equity

    @property
    def fills(self):
        return [
            (e.side, float(e.quantity), float(e.price))
            for e in self.journal.events
            if type(e) is Fill
        ]


def switch_off(monkeypatch, rule):
    for name in RULE_LISTS:
        monkeypatch.setattr(gate, name, tuple(r for r in getattr(gate, name) if r is not rule))


def codes(order):
    return [violation.code for violation in getattr(order, "verdict", order).violations]


def bench_of(calendar, bars=(100,) * 8, *, splits=None, dividends=None, volume=1e7, **options):
    """Daily bars of AAA, beside BBB at a steady 50, behind a broker that can be made to fail."""
    first = daily(calendar, "AAA", bars, splits=splits, dividends=dividends, volume=volume)
    second = daily(calendar, "BBB", [50] * (len(bars) + 5))
    return Bench(calendar, first, second, wrap=Unreliable, **options)


def agent(name="trader", *, may_trade=True, bar_end=0, within=STRATEGY_WAKE, **options):
    return within.as_agent(name, may_trade=may_trade, run_id="run", bar_end=bar_end, **options)
