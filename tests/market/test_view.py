"""The series, its resampling, the as-of view and the indicators, on the synthetic market."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import talib
from hypothesis import given, settings
from hypothesis import strategies as st

from tradewarden.core.clock import DAY, HOUR, MINUTE, SimulatedClock, to_instant
from tradewarden.core.errors import InputError
from tradewarden.market.indicators import Indicators
from tradewarden.market.sample import SampleSource
from tradewarden.market.series import CLOSE, OPEN, VOLUME, make_series, resample
from tradewarden.market.view import MarketView

SPLIT = to_instant("2023-06-05 09:30")


def part(series, kept):
    values = np.ascontiguousarray(series.values[:, kept])
    return replace(series, starts=series.starts[kept], ends=series.ends[kept], values=values)


@pytest.fixture(scope="module")
def daily(calendar):
    return SampleSource(calendar).load(["GROWTH"], DAY, None, None)["GROWTH"]


@pytest.fixture(scope="module")
def minutes(calendar):
    return SampleSource(calendar).load(["GROWTH"], MINUTE, None, None)["GROWTH"]


@pytest.fixture(scope="module")
def view_at(calendar):
    def view_at(series, now, seconds=DAY):
        clock = SimulatedClock(to_instant(now) if isinstance(now, str) else now)
        return MarketView(clock, calendar, lambda *_: {"GROWTH": series}, bar_seconds=seconds)

    return view_at


def test_the_sample_market_is_the_same_every_time_and_says_that_it_is_made_up(calendar):
    source = SampleSource(calendar)
    first, again = (source.load(source.symbols(), DAY, None, None) for _ in range(2))
    assert [s.digest() for s in first.values()] == [s.digest() for s in again.values()]
    assert first["DEMO"].values[CLOSE, -1] == 152.08
    assert (source.synthetic, len(first["DEMO"].dividends)) == (True, 20)
    with pytest.raises(InputError, match=r"no SPY; its made-up tickers are DEMO.*--data yahoo"):
        source.load(["SPY"], DAY, None, None)


def test_minutes_add_up_to_the_days(calendar, daily, minutes):
    assert resample(minutes, DAY, calendar.stocks).digest() == daily.digest()


def test_hours_count_from_the_open_and_the_last_of_a_half_day_is_short(calendar, minutes):
    opened = to_instant("2023-11-24 09:30")
    day = part(minutes, (minutes.starts >= opened) & (minutes.starts < opened + DAY))
    hourly = resample(day, HOUR, calendar.stocks)
    assert (hourly.starts - opened).tolist() == [0, HOUR, 2 * HOUR, 3 * HOUR]
    assert hourly.ends[-1] == to_instant("2023-11-24 13:00")
    opens, highs, lows, closes, volumes = day.values[:, 60:120]
    expected = [opens[0], highs.max(), lows.min(), closes[-1], volumes.sum()]
    assert hourly.values[:, 1].tolist() == expected


def test_bars_cannot_be_made_finer(calendar, daily):
    with pytest.raises(InputError, match="1D bars, which do not make 5M bars"):
        resample(daily, 5 * MINUTE, calendar.stocks)


@pytest.mark.parametrize(("ratio", "whole"), [(7, (7, 1)), (0.3333, (1, 3)), (0.01, (1, 100))])
def test_a_split_is_whole_numbers_and_moves_to_the_next_open(calendar, ratio, whole):
    times, splits = np.array([to_instant("2024-03-08T00:00Z")]), [(date(2024, 3, 9), ratio)]
    series = make_series("X", calendar.stocks, DAY, times, np.ones((5, 1)), splits=splits)
    assert series.splits == ((to_instant("2024-03-11 09:30"), *whole),)


def test_a_wake_sees_completed_bars_and_the_new_bars_open(view_at, daily):
    view = view_at(daily, int(daily.starts[10]))
    np.testing.assert_array_equal(view.history("GROWTH", 99).values, daily.values[:, :10])
    assert view.price("GROWTH") == view.quote("GROWTH").price == daily.values[OPEN, 10]
    view.clock.now -= 1
    assert view.price("GROWTH") == daily.values[CLOSE, 9]
    assert not view.quote("GROWTH").tradable


def test_todays_daily_bar_is_hidden_from_an_intraday_strategy(view_at, minutes):
    bars = view_at(minutes, "2023-03-01 15:59", MINUTE).history("GROWTH", 1, DAY)
    assert bars.times.tolist() == [to_instant("2023-02-28 09:30")]


def test_changing_a_window_changes_no_later_read(view_at, daily):
    view = view_at(daily, "2022-01-05")
    view.history("GROWTH", 5).close[:] = 0
    assert view.history("GROWTH", 5).close.all()


def test_history_is_adjusted_only_once_the_split_has_happened(view_at, daily):
    view = view_at(daily, SPLIT - 1)
    before, volume = view.history("GROWTH", 30), view.average_daily_volume("GROWTH")
    assert view.actions("GROWTH", 0) == []
    view.clock.now = SPLIT
    np.testing.assert_allclose(view.history("GROWTH", 30).close, before.close / 4)
    assert view.average_daily_volume("GROWTH") == pytest.approx(volume * 4)
    assert view.actions("GROWTH", 0) == [(SPLIT, 4, 1)]


def test_a_day_with_no_bar_has_a_stale_price(view_at, daily):
    view = view_at(part(daily, np.arange(len(daily.starts)) != 10), int(daily.starts[10]))
    assert view.quote("GROWTH").age_secs >= DAY


def with_another_future(series, now):
    """Everything unknown at `now` is changed. The open of a bar that has begun is known."""
    values = series.values.copy()
    values[1:, series.ends > now] *= 1.37
    values[OPEN, series.starts > now] *= 0.61
    values[VOLUME, -1] = np.nan
    return replace(series, values=values, splits=tuple(s for s in series.splits if s.time <= now))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    now=st.integers(SPLIT - 6 * DAY, SPLIT + 6 * DAY) | st.sampled_from([SPLIT - 1, SPLIT]),
    seconds=st.sampled_from([MINUTE, 7 * MINUTE, HOUR, DAY]),
)
def test_no_read_depends_on_the_future(view_at, minutes, now, seconds):
    def reads(series):
        view = view_at(series, now, seconds)
        return (
            view.quote("GROWTH"),
            view.history("GROWTH", 10**6).values.tobytes(),
            view.history("GROWTH", 50, DAY).values.tobytes(),
            view.average_daily_volume("GROWTH"),
            view.actions("GROWTH", 0),
            Indicators(view).sma("GROWTH", 3),
        )

    near = part(minutes, np.abs(minutes.starts - SPLIT) < 14 * DAY)
    assert reads(near) == reads(with_another_future(near, now))


@pytest.mark.parametrize("now", ["2020-01-02 09:30", "2020-02-10 09:30", SPLIT - 1, SPLIT + DAY])
def test_no_indicator_depends_on_the_future(view_at, daily, now):
    now = view_at(daily, now).clock.now
    futures = daily, with_another_future(daily, now), part(daily, daily.ends <= now)
    real, *others = (Indicators(view_at(series, now)) for series in futures)
    assert len(real.names()) > 150
    for name in real.names():
        assert [other.get("GROWTH", name) for other in others] == [real.get("GROWTH", name)] * 2


def test_indicators_match_ta_lib_on_the_visible_bars_either_side_of_a_split(view_at, daily):
    view = view_at(daily, 0)
    read = Indicators(view)
    for view.clock.now in (SPLIT - DAY, SPLIT, SPLIT + 9 * DAY, SPLIT - DAY):
        _, high, low, close, volume = view.history("GROWTH", 10**4).values
        pairs = [
            (read.sma("GROWTH", 20), talib.SMA(close, 20)),
            (read.ema("GROWTH", 50), talib.EMA(close, 50)),
            (read.wma("GROWTH", 9), talib.WMA(close, 9)),
            (read.rsi("GROWTH"), talib.RSI(close)),
            (read.roc("GROWTH"), talib.ROC(close)),
            (read.stddev("GROWTH"), talib.STDDEV(close, 20)),
            (read.atr("GROWTH"), talib.ATR(high, low, close)),
            (read.adx("GROWTH"), talib.ADX(high, low, close)),
            (read.macd("GROWTH").signal, talib.MACD(close)[1]),
            (read.bbands("GROWTH", 10, 1.5).lower, talib.BBANDS(close, 10, 1.5, 1.5)[2]),
            (read.stoch("GROWTH").d, talib.STOCH(high, low, close, 14)[1]),
            (read.get("GROWTH", "OBV"), talib.OBV(close, volume)),
            (read.get("GROWTH", "aroon", 9)["aroonup"], talib.AROON(high, low, 9)[1]),
            (read.volatility("GROWTH"), [np.diff(np.log(close[-21:])).std(ddof=1) * 252**0.5]),
        ]
        assert [ours for ours, _ in pairs] == pytest.approx([theirs[-1] for _, theirs in pairs])


@pytest.mark.parametrize(("name", "bars"), [("ema", 5), ("rsi", 6), ("volatility", 6), ("sma", 5)])
def test_an_indicator_is_none_until_it_has_enough_bars(view_at, daily, name, bars):
    early, ready = (Indicators(view_at(daily, int(daily.starts[n]))) for n in (bars - 1, bars))
    assert getattr(early, name)("GROWTH", 5) is None
    assert getattr(ready, name)("GROWTH", 5) > 0
    assert early.get("GROWTH", "cdldoji") is None


def test_an_indicator_of_unknown_volume_is_none(view_at, daily):
    values = daily.values.copy()
    values[VOLUME, 50:] = np.nan
    read = Indicators(view_at(replace(daily, values=values), SPLIT))
    assert (read.get("GROWTH", "mfi"), read.get("GROWTH", "obv")) == (None, None)
    assert read.rsi("GROWTH") > 0


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("rsii", {}, "Did you mean rsi"),
        ("rsi", {"window": 3}, "no parameter 'window'; it takes timeperiod"),
        ("macd", {"length": 3}, "no parameter 'length'; it takes fastperiod"),
        ("rsi", {"length": 0}, "cannot be computed"),
        ("volatility", {"length": 1}, "cannot be computed"),
        ("bbands", {"matype": 99}, "cannot be computed"),
        ("rsi", {"length": 2.5}, "a whole number"),
        ("rsi", {"length": [1]}, "a whole number"),
        ("rsi", {"length": 10**400}, "up to 100000"),
    ],
)
def test_a_bad_indicator_request_names_the_cause(view_at, daily, name, parameters, cause):
    with pytest.raises(InputError, match=cause):
        Indicators(view_at(daily, SPLIT)).get("GROWTH", name, **parameters)
