"""A desk with the paper broker on a hand-made market, moved on a bar at a time."""

from decimal import Decimal

from tests.support.markets import FixedSource
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.authority import STRATEGY_WAKE, acting_as
from tradewarden.core.clock import SimulatedClock
from tradewarden.core.events import EquityMarked, Fill, MemoryJournal
from tradewarden.core.money import ZERO, Costs
from tradewarden.market.view import MarketView
from tradewarden.risk.policy import build_policy, parse_limits
from tradewarden.trading.book import Book
from tradewarden.trading.desk import Desk, DeskConfig
from tradewarden.trading.requests import make_request

NO_COSTS = Costs(ZERO, ZERO, ZERO)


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
        self.clock, self.journal = SimulatedClock(int(series[0].starts[0])), MemoryJournal()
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

    def enter_bar(self):
        survey = self.desk.survey
        survey.bar, survey.bar_end = self.hours.bar_at(self.clock.now, self.view.bar_seconds)

    def tend(self):
        self.desk.settle()
        if self.policy.watches_losses:
            self.desk.controls.update_breakers()

    def close(self):
        """Move to the end of the bar."""
        self.clock.now = self.desk.survey.bar_end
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


def codes(order):
    return [violation.code for violation in getattr(order, "verdict", order).violations]
