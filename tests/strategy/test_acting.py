import threading
from datetime import date

import pytest

from tests.support.backtests import backtest, fills
from tests.support.markets import daily, intraday
from tradewarden import Strategy
from tradewarden.core.errors import InputError

BARS = [(10, 12, 9, 11), (20, 22, 19, 21), (30, 32, 29, 31), (40, 42, 39, 41)]


class Base(Strategy):
    symbols = ["AAA"]

    def trade(self, side, quantity, **terms):
        return self.submit_order(self.create_order("AAA", quantity, side, **terms))


@pytest.fixture
def series(calendar):
    return daily(calendar, "AAA", BARS)


def test_a_market_order_fills_at_once_with_costs_in_plain_floats(series):
    seen = []

    class Buy(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                order = self.trade("buy", 100)
                seen.extend([order.status, order.avg_fill_price, self.cash, self.portfolio_value])
                seen.append(self.get_position("AAA").quantity)
                assert order.is_filled() and self.get_last_prices(["AAA"]) == {"AAA": 10}
                assert [self.get_cash(), self.get_portfolio_value()] == seen[2:4]
                assert self.get_parameters() == {}

    result = backtest(Buy, series, slippage_bps=10, commission_per_share=0.01)
    assert seen == ["filled", 10.01, 98_998.0, 99_998.0, 100.0]
    assert all(type(value) is float for value in seen[1:])
    assert result["final_equity"] == 98_998 + 100 * 41


def test_a_denial_is_returned_with_its_reasons_and_told_to_the_callback(series):
    seen = []

    class TooMuch(Base):
        risk = {"max_position_pct": 1}

        def on_trading_iteration(self):
            if self.first_iteration:
                order = self.trade("buy", 101)
                seen.append((order.status, order.max_quantity, order.reasons[0].split(":")[0]))

        def on_denied_order(self, order):
            seen.append(order.quantity)

    assert fills(backtest(TooMuch, series)) == []
    assert seen == [101, ("denied", 100, "max_position_pct")]


def test_each_fill_callback_sees_the_position_after_that_fill(series):
    seen = []

    class RoundTrip(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.trade("buy", 12)
                self.trade("sell", 12)

        def on_filled_order(self, position, order, price, quantity, multiplier):
            own = self.get_position("AAA")
            seen.append((order.side, price, quantity, position and position.quantity, bool(own)))

    backtest(RoundTrip, series)
    assert seen == [("buy", 10, 12, 12, True), ("sell", 10, 12, None, False)]


def test_an_order_from_a_fill_callback_fills_at_the_next_open(series):
    class Answer(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.trade("buy", 1)

        def on_filled_order(self, position, order):
            if order.side == "buy":
                self.trade("sell", 1)

    assert fills(backtest(Answer, series)) == [("buy", 1, 10), ("sell", 1, 20)]


@pytest.mark.parametrize(
    ("hook", "time", "sees", "fills_at"),
    [
        ("before_market_opens", "08:30", 11, 20),
        ("before_market_closes", "15:55", 20, 30),
        ("after_market_closes", "16:00", 21, 30),
    ],
)
def test_an_order_from_a_hook_fills_at_the_next_open(series, hook, time, sees, fills_at):
    seen = []

    def act(self):
        if not seen:
            seen.append((f"{self.get_datetime():%H:%M}", self.get_last_price("AAA")))
            self.trade("buy", 1)

    result = backtest(type("Hooked", (Base,), {hook: act}), series, start=date(2024, 1, 3))
    assert seen == [(time, sees)]
    assert fills(result) == [("buy", 1, fills_at)]


def test_closing_hooks_move_with_a_half_day(calendar):
    seen = []

    class Timed(Base):
        sleeptime = "1H"

        def note(self):
            seen.append(f"{self.get_datetime():%H:%M}")

        on_trading_iteration = before_market_closes = after_market_closes = note

    backtest(Timed, intraday(calendar, "AAA", [10] * 210, first=date(2026, 11, 27)))
    assert seen == ["09:30", "10:30", "11:30", "12:30", "12:55", "13:00"]


def test_a_handle_follows_its_order_through_a_change_and_a_cancel(series):
    seen = []

    class Resting(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                order = self.trade("buy", 5, limit_price=5, time_in_force="gtc")
                self.modify_order(order, limit_price=6)
                seen.append([(o.id == order.id, o.limit_price) for o in self.get_orders()])
                seen.extend([self.cancel_order(order), order.status, self.get_orders()])

        def on_canceled_order(self, order):
            seen.append(order.limit_price)

    backtest(Resting, series)
    assert seen == [5, [(True, 6)], 6, True, "canceled", []]


def test_sell_all_closes_positions_and_cancels_entries(series):
    class Leave(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.rebalance({"AAA": 0.5})
                self.trade("buy", 5, limit_price=5, time_in_force="gtc")
            else:
                self.sell_all()
                assert (self.get_positions(), self.get_orders()) == ([], [])

    assert fills(backtest(Leave, series)) == [("buy", 5000, 10), ("sell", 5000, 20)]


def test_neither_initialize_nor_a_bare_thread_may_trade(series):
    class Early(Base):
        def initialize(self):
            self.trade("buy", 1)

        def on_trading_iteration(self):
            if self.first_iteration:
                thread = threading.Thread(target=self.trade, args=("buy", 2))
                thread.start()
                thread.join()

    orders = backtest(Early, series).orders
    assert [order.verdict.violations[0].code for order in orders] == ["not_started", "permission"]


def test_the_policy_is_fixed_after_initialize(series):
    class Loosen(Base):
        risk = {"max_position_pct": 1}

        def on_trading_iteration(self):
            self.risk["max_position_pct"] = 100
            self.trade("buy", 500)

    assert fills(backtest(Loosen, series)) == []
    assert Loosen.risk == {"max_position_pct": 1}


def test_a_denial_callback_that_orders_again_cannot_loop(series):
    class Stubborn(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.trade("sell", 1)

        def on_denied_order(self, order):
            self.trade("sell", 1)

    assert 1 < backtest(Stubborn, series)["orders_denied"] < 30


def test_an_order_with_no_meaning_names_the_fault(series):
    class Sideways(Base):
        def on_trading_iteration(self):
            self.trade("hold", 1)

    with pytest.raises(InputError, match="not 'hold'"):
        backtest(Sideways, series)


@pytest.mark.parametrize(("stop", "sold"), [(9.5, [("sell", 5, 9.5)]), (8, [])])
def test_a_stop_that_is_moved_before_the_close_has_met_the_days_prices(series, stop, sold):
    class Trail(Base):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.trade("buy", 5)
                self.stop = self.trade("sell", 5, stop_price=stop, time_in_force="gtc")

        def before_market_closes(self):
            if self.stop.is_active():
                self.modify_order(self.stop, stop_price=self.stop.stop_price + 0.01)
            assert len(self.get_orders()) == len(self.get_positions())

    assert fills(backtest(Trail, series)) == [("buy", 5, 10), *sold]
