"""Yahoo and Alpaca through their real libraries, against loopback servers."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tests.support.alpaca_data import AlpacaDataServer
from tests.support.yahoo_data import YahooServer
from tradewarden.app import data
from tradewarden.app.settings import load_settings
from tradewarden.core.clock import DAY, HOUR, MINUTE, SimulatedClock, to_instant
from tradewarden.core.errors import DataError, InputError
from tradewarden.market import cache
from tradewarden.market.indicators import Indicators
from tradewarden.market.sample import SampleSource
from tradewarden.market.series import CLOSE, VOLUME
from tradewarden.market.view import MarketView

SPLIT_DAY = "2023-06-05"
alpaca_only = pytest.mark.parametrize("rig", ["alpaca"], indirect=True)
yahoo_only = pytest.mark.parametrize("rig", ["yahoo"], indirect=True)


def since_2023(series):
    kept = series.starts >= to_instant("2023-01-01")
    dividends = tuple(d for d in series.dividends if d.time >= to_instant("2023-01-01"))
    cut = {"starts": series.starts[kept], "ends": series.ends[kept], "dividends": dividends}
    return replace(series, values=series.values[:, kept], **cut)


@pytest.fixture(scope="module")
def truth(calendar):
    source = SampleSource(calendar)
    daily = source.load(["DEMO", "GROWTH", "PLAY/USD"], DAY, None, None)
    fine = source.load(["GROWTH"], 5 * MINUTE, None, None)
    return [{symbol: since_2023(s) for symbol, s in load.items()} for load in (daily, fine)]


class Rig:
    def __init__(self, name, server, settings, calendar):
        self.name, self.server, self.settings, self.calendar = name, server, settings, calendar
        self.clock = server.clock

    def at(self, moment):
        self.clock.now = to_instant(moment)
        return self

    def backtest(self, symbol, seconds=DAY, start=None, end=None):
        source = data.open_source(self.name, self.settings, self.calendar)
        return source.load([symbol], seconds, start, end)[symbol]

    def live(self):
        return data.open_source(self.name, self.settings, self.calendar, clock=self.clock)

    def quotes(self, *symbols):
        return data.open_quotes(self.name, self.settings, self.clock, symbols)

    def fail(self, status, body="no"):
        self.server.failures[:] = [(status, body)] * 50


@pytest.fixture(params=["yahoo", "alpaca"])
def rig(request, truth, calendar, tmp_path, monkeypatch):
    clock = SimulatedClock(to_instant("2023-07-10 18:00"))
    monkeypatch.setattr(data, "WallClock", lambda: clock)
    monkeypatch.setattr(data, "load_calendar", lambda folder: calendar)
    kind = YahooServer if request.param == "yahoo" else AlpacaDataServer
    with kind(clock, *truth) as server:
        settings = load_settings(
            tradewarden_home=tmp_path,
            tradewarden_yahoo_url=server.url,
            alpaca_data_url=server.url,
            alpaca_api_key="data-key-id",
            alpaca_api_secret="data-secret",
        )
        yield Rig(request.param, server, settings, calendar)
    if request.param == "yahoo":
        from yfinance.data import YfData

        YfData.cache_get.cache_clear()


def assert_as_quoted(series, truth):
    rows = np.searchsorted(truth.starts, series.starts)
    assert rows.tolist() == list(range(rows[0], rows[-1] + 1))
    np.testing.assert_array_equal(series.starts, truth.starts[rows])
    np.testing.assert_allclose(series.values, truth.values[:, rows], rtol=1e-7)


@pytest.mark.parametrize("symbol", ["DEMO", "GROWTH", "PLAY/USD"])
def test_daily_bars_come_as_quoted_with_their_actions(rig, truth, symbol):
    series, real = rig.backtest(symbol), truth[0][symbol]
    assert_as_quoted(series, real)
    assert len(series.starts) == np.searchsorted(real.ends, rig.clock.now)
    assert series.splits == real.splits
    assert series.dividends == tuple(d for d in real.dividends if d.time < rig.clock.now)
    assert (series.dividend_status, series.warnings) == ("paid", ())


def test_prices_cached_before_a_split_show_no_false_fall_after_it(rig, truth):
    assert rig.at("2023-05-31 18:00").backtest("GROWTH").splits == ()
    rig.server.requests.clear()
    series = rig.at("2023-06-20 18:00").backtest("GROWTH")
    assert_as_quoted(series, truth[0]["GROWTH"])
    assert np.abs(np.diff(np.log(series.total_return()))).max() < 0.1
    [query] = [query for path, query in rig.server.requests if "actions" not in path]
    since = to_instant(query["start"]) if "start" in query else int(query["period1"])
    assert since > to_instant("2023-05-10")


@yahoo_only
@pytest.mark.parametrize("lapse", ["lists_splits", "adjusts"])
def test_a_split_that_yahoo_only_half_shows_makes_no_false_fall(rig, truth, lapse):
    rig.at("2023-05-31 18:00").backtest("GROWTH")
    setattr(rig.server, lapse, False)
    series = rig.at(f"{SPLIT_DAY} 18:00").backtest("GROWTH")
    assert np.abs(np.diff(np.log(series.total_return()))).max() < 0.1
    setattr(rig.server, lapse, True)
    assert_as_quoted(rig.at("2023-06-07 18:00").backtest("GROWTH"), truth[0]["GROWTH"])


def test_a_cached_window_needs_no_request_and_no_keys(rig):
    first = rig.backtest("DEMO", end=date(2023, 6, 30))
    rig.server.requests.clear()
    rig.settings = rig.settings.model_copy(update={"alpaca_api_key": None})
    again = rig.at("2023-09-01").backtest("DEMO", end=date(2023, 6, 30))
    assert (again.digest(), rig.server.requests) == (first.digest(), [])
    assert again.ends[-1] == to_instant("2023-06-30 16:00")


def test_offline_only_a_backtest_with_no_last_day_makes_do_with_the_cache(rig):
    cached = rig.backtest("DEMO")
    live = rig.live()
    live.load(["DEMO"], DAY, None, None)
    rig.at("2023-08-01 12:00").fail(404 if rig.name == "alpaca" else 429)
    series = rig.backtest("DEMO")
    assert series.digest() == cached.digest()
    assert "cached up to 2023-07-10" in series.warnings[0]
    with pytest.raises(DataError):
        rig.backtest("DEMO", end=date(2023, 7, 20))
    with pytest.raises(DataError):
        live.load(["DEMO"], DAY, None, None)


@pytest.mark.parametrize(("status", "body"), [(429, "Too Many Requests"), (200, "[1]")])
def test_a_throttled_or_garbled_reply_is_an_error_and_is_not_cached(rig, status, body):
    rig.fail(status, body)
    with pytest.raises(DataError, match=f"(?i){rig.name}"):
        rig.backtest("DEMO")
    rig.server.failures.clear()
    assert len(rig.at("2023-07-10 18:01").backtest("DEMO").starts) > 100


def test_an_empty_reply_is_an_error_not_an_empty_market(rig):
    rig.at("2023-06-01 18:00").backtest("DEMO")
    del rig.server.series["DEMO"][DAY]
    rig.server.actions = lambda symbol: ([], [])
    with pytest.raises(DataError, match="sent no bars for DEMO"):
        rig.at("2023-07-10 18:00").backtest("DEMO", end=date(2023, 6, 30))


def test_missing_intraday_bars_on_days_that_traded_are_an_error(rig):
    with pytest.raises(DataError, match="sent no 5M bars for DEMO"):
        rig.backtest("DEMO", 5 * MINUTE, date(2023, 7, 3))


@pytest.mark.parametrize("lost", [("2023-06-12", "2023-06-17"), ("2023-07-10", "2023-07-11")])
def test_a_reply_with_a_hole_is_an_error_and_leaves_none_in_the_cache(rig, truth, lost):
    real, live = truth[1]["GROWTH"], rig.at("2023-07-10 11:00:02").live()
    if lost[0] == "2023-07-10":
        live.load(["GROWTH"], 5 * MINUTE, None, None)
    kept = (real.starts < to_instant(lost[0])) | (real.starts > to_instant(lost[1]))
    rig.server.add(
        replace(real, starts=real.starts[kept], ends=real.ends[kept], values=real.values[:, kept])
    )
    rig.at("2023-07-10 12:00:02")
    with pytest.raises(DataError, match="when it traded"):
        live.load(["GROWTH"], 5 * MINUTE, None, None)
    rig.at("2023-07-10 17:00").server.add(real)
    assert_as_quoted(live.load(["GROWTH"], 5 * MINUTE, None, None)["GROWTH"], real)


@pytest.mark.parametrize("symbol", ["NOPE", "../../etc", "A,B"])
def test_an_unknown_symbol_is_bad_input(rig, symbol):
    with pytest.raises(InputError, match="symbol"):
        rig.backtest(symbol)


def test_an_unfinished_day_is_neither_shown_nor_cached(rig, truth):
    live = rig.at("2023-07-10 11:00").live()
    assert live.load(["DEMO"], DAY, None, None)["DEMO"].ends[-1] == to_instant("2023-07-07 16:00")
    rig.at("2023-07-10 16:30")
    for source in (rig.live(), live):
        series = source.load(["DEMO"], DAY, None, None)["DEMO"]
        assert series.ends[-1] == to_instant("2023-07-10 16:00")
        assert_as_quoted(series, truth[0]["DEMO"])


def test_an_unfinished_crypto_day_is_not_cached(rig, truth):
    rig.backtest("PLAY/USD")
    held = data.open_cache(rig.name, rig.settings).read("PLAY/USD", DAY)
    assert held.times[-1] == to_instant("2023-07-09T00:00Z")


def test_the_daemon_learns_of_a_split_at_that_days_open(rig):
    live = rig.at(f"{SPLIT_DAY} 09:00").live()
    before = live.load(["GROWTH"], DAY, None, None)["GROWTH"]
    rig.at(f"{SPLIT_DAY} 09:30:02")
    series = live.load(["GROWTH"], DAY, None, None)["GROWTH"]
    assert [split[1:] for split in series.splits] == [(4, 1)]
    np.testing.assert_allclose(series.values, before.values)


def test_each_wake_asks_only_for_the_newest_bars(rig, truth):
    live = rig.at("2023-07-10 11:00:02").live()
    live.load(["GROWTH"], 5 * MINUTE, None, None)
    rig.server.requests.clear()
    live.load(["GROWTH"], 5 * MINUTE, None, None)
    assert rig.server.requests == []
    rig.at("2023-07-10 11:05:02")
    series = live.load(["GROWTH"], 5 * MINUTE, None, None)["GROWTH"]
    real = truth[1]["GROWTH"]
    assert series.ends[-1] == to_instant("2023-07-10 11:05")
    assert series.values[CLOSE, -1] == real.values[CLOSE, real.ends == series.ends[-1]]
    assert 1 <= len(rig.server.requests) <= 2
    for _, query in rig.server.requests:
        since = to_instant(query["start"]) if "start" in query else int(query["period1"])
        assert since >= rig.clock.now - HOUR


@pytest.mark.parametrize(
    ("rig", "adjusted"), [("alpaca", False), ("yahoo", False), ("yahoo", True)], indirect=["rig"]
)
def test_intraday_bars_are_as_quoted_across_a_split(rig, truth, adjusted):
    rig.server.adjusts_intraday = adjusted
    series = rig.backtest("GROWTH", 5 * MINUTE, date(2023, 5, 25), date(2023, 5, 31))
    assert_as_quoted(series, truth[1]["GROWTH"])
    series = rig.backtest("GROWTH", 5 * MINUTE, date(2023, 5, 25), date(2023, 6, 9))
    assert_as_quoted(series, truth[1]["GROWTH"])
    assert (series.ends[-1], len(series.splits)) == (to_instant("2023-06-09 16:00"), 1)


@pytest.mark.parametrize("seconds", [DAY, 5 * MINUTE])
def test_an_exponential_average_is_the_same_live_as_in_a_backtest(rig, truth, seconds):
    live, whole = rig.at("2023-07-10 11:00:02").live(), truth[seconds < DAY]
    values = []
    for load in (lambda names, n: live.load(names, n, None, None), lambda names, n: whole):
        view = MarketView(rig.clock, rig.calendar, load, bar_seconds=seconds)
        values.append(Indicators(view).ema("GROWTH", 100))
    assert values[0] == pytest.approx(values[1], rel=1e-9)


@yahoo_only
def test_a_start_before_yahoos_intraday_reach_is_refused(rig):
    with pytest.raises(InputError, match="5M bars only from 2023-05"):
        rig.backtest("GROWTH", 5 * MINUTE, date(2023, 2, 1))


@alpaca_only
def test_the_free_plan_gives_fresh_bars_but_never_iex_volume(rig, truth):
    live = rig.at("2023-07-10 11:00:02").live()
    fresh = live.load(["GROWTH"], 5 * MINUTE, None, None)["GROWTH"]
    assert np.isnan(fresh.values[VOLUME]).nonzero()[0].tolist() == [
        len(fresh.starts) - back for back in (4, 3, 2, 1)
    ]
    rig.at("2023-07-10 16:30")
    assert_as_quoted(live.load(["GROWTH"], 5 * MINUTE, None, None)["GROWTH"], truth[1]["GROWTH"])


@alpaca_only
def test_paging_starves_no_symbol(rig, truth):
    rig.server.page_size = 70
    loaded = rig.live().load(["DEMO", "GROWTH"], DAY, None, None)
    assert len(loaded["DEMO"].starts) == len(loaded["GROWTH"].starts) == 129
    assert sum(path.endswith("bars") for path, _ in rig.server.requests) == 4


@alpaca_only
def test_dividends_of_one_day_add_up_and_a_spin_off_is_reported(rig):
    day = {"ex_date": "2023-02-01", "process_date": "2023-02-15"}
    rig.server.more_actions += [
        ("cash_dividends", {"id": "a", "symbol": "GROWTH", "rate": 0.1, **day}),
        ("cash_dividends", {"id": "b", "symbol": "GROWTH", "rate": 0.2, **day}),
        ("stock_dividends", {"id": "c", "symbol": "GROWTH", "rate": 0.05, **day}),
        ("spin_offs", {"id": "d", "source_symbol": "GROWTH", "new_symbol": "SPROUT", **day}),
    ]
    series = rig.backtest("GROWTH")
    assert [str(dividend.amount) for dividend in series.dividends] == ["0.3"]
    assert series.splits[0][1:] == (21, 20)
    assert "spun off SPROUT" in series.warnings[0]


@alpaca_only
def test_a_paid_feed_on_the_free_plan_names_the_setting(rig):
    rig.settings = rig.settings.model_copy(update={"tradewarden_alpaca_feed": "sip"})
    with pytest.raises(DataError, match="TRADEWARDEN_ALPACA_FEED=iex"):
        rig.backtest("DEMO")


@alpaca_only
def test_a_recorded_reply_is_read(rig, shared):
    body = (shared / "data/responses/alpaca/market_data_2026/stocks_bars_sip.json").read_text()
    rig.at("2026-08-11 18:00").server.failures.append((200, body))
    series = rig.backtest("AAPL")
    assert series.starts[0] == to_instant("2026-08-10 09:30")
    assert series.values[:, -1].tolist() == [307.75, 309.97, 302.79, 304.91, 37688321]


@alpaca_only
def test_a_damaged_cache_file_is_fetched_again_and_a_newer_one_refused(rig, monkeypatch):
    digest = rig.backtest("DEMO").digest()
    [path] = rig.settings.cache_dir.glob("bars/**/*.parquet")
    path.write_bytes(path.read_bytes()[:100])
    with monkeypatch.context() as newer:
        newer.setattr(cache, "FORMAT_VERSION", 2)
        assert rig.backtest("DEMO").digest() == digest
    with pytest.raises(InputError, match="has format 2"):
        rig.backtest("DEMO")


def test_prices_of_many_symbols_take_one_request(rig):
    rig.at("2023-07-10 11:00")
    rig.server.trades["DEMO"] = 101.5, rig.clock.now
    quotes = rig.quotes("DEMO", "GROWTH")
    assert quotes.latest("DEMO") == (101.5, rig.clock.now)
    assert quotes.latest("GROWTH") == rig.server.last_trade("GROWTH")
    assert len(rig.server.requests) == 1
    assert quotes.latest("PLAY/USD") == rig.server.last_trade("PLAY/USD")
    assert quotes.latest("NOPE") is None
    rig.at("2023-07-10 11:01").fail(404 if rig.name == "alpaca" else 429)
    with pytest.raises(DataError):
        quotes.latest("DEMO")


@pytest.mark.parametrize(("first_trade", "waited", "price"), [(6, 6, 102), (99, 30, 100)])
def test_at_the_open_the_wait_for_todays_price_is_bounded(rig, first_trade, waited, price):
    opened = rig.at("2023-07-10 09:30").clock.now
    rig.server.trades["DEMO"] = 100, opened - 60

    class Ticking(SimulatedClock):
        def wait_until(self, done, timeout_secs):
            for self.now in range(self.now, self.now + int(timeout_secs) + 1, 6):  # noqa: B020
                if self.now >= opened + first_trade:
                    rig.server.trades["DEMO"] = 102, self.now
                if done():
                    return True
            return False

    rig.clock = Ticking(opened)
    assert rig.quotes().latest("DEMO")[0] == price
    assert rig.clock.now - opened == waited


@alpaca_only
@pytest.mark.parametrize(("ask", "price"), [(101.2, 101.1), (110, 100)])
def test_an_old_trade_gives_way_only_to_a_tight_quote(rig, ask, price):
    now = rig.at("2023-07-10 11:00").clock.now
    rig.server.trades["DEMO"], rig.server.quotes["DEMO"] = (100, now - 300), (101, ask, now)
    assert rig.quotes().latest("DEMO")[0] == price


@alpaca_only
def test_a_host_with_no_corporate_actions_warns_a_backtest_and_stops_the_daemon(rig):
    route = rig.server.route
    rig.server.route = lambda path, *rest: (404, "no") if "actions" in path else route(path, *rest)
    for _ in ("fetched", "cached"):
        series = rig.backtest("DEMO")
        assert series.dividend_status == "missing"
        assert "no splits or dividends for DEMO" in series.warnings[0]
    with pytest.raises(DataError):
        rig.live().load(["DEMO"], DAY, None, None)
