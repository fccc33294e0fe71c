from datetime import date

import pytest

from tests.support.backtests import backtest
from tests.support.markets import daily, intraday
from tradewarden import Strategy
from tradewarden.core.errors import InputError

BARS = [(10, 12, 9, 11), (20, 22, 19, 21), (30, 32, 29, 31), (40, 42, 39, 41)]


def seen_by(read, *series, sleeptime="1D", **options):
    seen = []

    class Reader(Strategy):
        def initialize(self):
            self.sleeptime = sleeptime

        def on_trading_iteration(self):
            seen.append(read(self))

    backtest(Reader, *series, **options)
    return seen


def test_a_wake_sees_the_new_open_and_only_completed_bars(calendar):
    def read(self):
        closes = self.get_historical_prices("AAA", 2).close.tolist()
        return self.get_last_price("AAA"), closes, self.indicators.sma("AAA", 2)

    assert seen_by(read, daily(calendar, "AAA", BARS)) == [
        (10, [], None),
        (20, [11], None),
        (30, [11, 21], 16),
        (40, [21, 31], 26),
    ]


def test_start_and_end_are_inclusive_and_earlier_bars_are_history(calendar):
    def read(self):
        return str(self.get_datetime()), len(self.get_historical_prices("AAA", 9))

    window = {"start": date(2024, 1, 3), "end": date(2024, 1, 4)}
    assert seen_by(read, daily(calendar, "AAA", BARS), **window) == [
        ("2024-01-03 09:30:00-05:00", 1),
        ("2024-01-04 09:30:00-05:00", 2),
    ]


def test_history_is_a_copy_that_neither_holds_nor_changes_the_future(calendar):
    def read(self):
        bars = self.get_historical_prices("AAA", 9)
        largest = bars.close.base.size
        bars.close[:] = 0
        return largest, self.get_historical_prices("AAA", 9).df["close"].tolist()

    assert seen_by(read, daily(calendar, "AAA", BARS))[2] == (10, [11, 21])


def test_first_iteration_is_true_once(calendar):
    seen = seen_by(lambda self: self.first_iteration, daily(calendar, "AAA", BARS))
    assert seen == [True, False, False, False]


def test_symbols_are_read_in_any_letter_case(calendar):
    seen = seen_by(lambda self: self.get_last_price("aaa"), daily(calendar, "AAA", BARS))
    assert seen == [10, 20, 30, 40]


def test_a_longer_sleeptime_wakes_on_every_nth_session(calendar):
    series = daily(calendar, "AAA", BARS)
    assert seen_by(lambda self: self.get_last_price("AAA"), series, sleeptime="2D") == [10, 30]


def test_minutes_make_hourly_wakes_and_daily_history(calendar):
    def read(self):
        days = self.get_historical_prices("AAA", 5, "day").close.tolist()
        return f"{self.get_datetime():%H:%M}", self.get_last_price("AAA"), days

    seen = seen_by(read, intraday(calendar, "AAA", range(1, 781)), sleeptime="1H")
    assert seen[:2] == [("09:30", 1, []), ("10:30", 61, [])]
    assert seen[6:8] == [("15:30", 361, []), ("09:30", 391, [390])]


def test_daily_bars_cannot_serve_an_intraday_strategy(calendar):
    with pytest.raises(InputError, match="1D bars, which do not make 5M bars"):
        seen_by(lambda self: None, daily(calendar, "AAA", BARS), sleeptime="5M")


def test_crypto_wakes_every_utc_day_and_is_marked_at_its_own_close(calendar):
    class Hold(Strategy):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.submit_order(self.create_order("BTC/USD", 0.5, "buy"))

    series = daily(calendar, "BTC/USD", BARS, first=date(2024, 1, 5))
    result = backtest(Hold, series, end=date(2024, 1, 7))
    assert result.equity.tolist() == [100_000.5, 100_005.5, 100_010.5]
    assert result["days_per_year"] == 365
