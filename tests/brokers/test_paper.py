"""The paper broker's fills, refusals and corporate actions."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.desks import NO_COSTS, Bench, agent, bench_of, codes
from tests.support.markets import daily, intraday
from tradewarden import Strategy
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.authority import STRATEGY_HOOK
from tradewarden.core.errors import BrokerRejected, InputError
from tradewarden.core.money import Costs
from tradewarden.core.orders import Order
from tradewarden.trading.requests import make_request

D = Decimal
SHORTS, GTC = {"allow_short": True}, {"time_in_force": "gtc"}
LOOSE = {"max_volume_pct": None}


def test_a_market_order_fills_at_the_open_with_slippage_and_commission(calendar):
    bench = bench_of(calendar, [1, (100, 150, 50, 120), 120], costs=Costs(D("0.0005"), D("0.01")))
    bench.order("buy", 10)
    assert (bench.fills, bench.cash) == ([("buy", 10, 100.05)], D("98999.40"))


def test_a_notional_buys_what_it_covers_in_fractions(calendar):
    bench = bench_of(calendar, [300] * 3)
    assert bench.order("buy", notional=1000).filled_quantity == D("3.333333333")


@pytest.mark.parametrize(
    ("side", "terms", "bars", "price"),
    [
        ("buy", {"limit_price": 105}, [100], 100),
        ("buy", {"limit_price": 95}, [(100, 101, 94, 99)], 95),
        ("buy", {"limit_price": 95}, [(100, 101, 95.01, 99)], None),
        ("buy", {"limit_price": 95}, [100, 90], 90),
        ("sell", {"limit_price": 105}, [(100, 106, 99, 99)], 105),
        ("sell", {"limit_price": 105}, [100, 111], 111),
        ("buy", {"stop_price": 105}, [(100, 108, 99, 99)], 105),
        ("buy", {"stop_price": 105}, [100, 111], 111),
        ("sell", {"stop_price": 95}, [(100, 101, 90, 99)], 95),
        ("buy", {"stop_price": 105, "limit_price": 106}, [(100, 108, 99, 99)], 105),
        ("buy", {"stop_price": 105, "limit_price": 106}, [100, 111], None),
        ("buy", {"stop_price": 105, "limit_price": 106}, [100, 111, (110, 110, 102, 103)], 106),
        ("sell", {"trail_percent": 10}, [100, 120, (115, 115, 100, 101)], 108),
        ("sell", {"trail_percent": 10}, [(100, 120, 100, 119)], None),
        ("sell", {"trail_percent": 10}, [(100, 120, 100, 105)], 108),
        ("buy", {"trail_percent": 10}, [100, 80, 95], 95),
    ],
)
def test_each_kind_of_order_fills_where_the_bars_allow(calendar, side, terms, bars, price):
    last = bars[-1] if isinstance(bars[-1], int) else bars[-1][3]
    bench = bench_of(calendar, [100, *bars, last], risk=SHORTS)
    bench.order(side, 10, **terms, **GTC)
    bench.next(len(bars))
    assert bench.fills == ([(side, 10, price)] if price else [])


def test_a_resting_order_does_not_see_its_bar_until_that_completes(calendar):
    bench = bench_of(calendar, [100, (100, 100, 90, 95), 95])
    order = bench.order("buy", 10, limit_price=95)
    bench.clock.now = bench.desk.survey.bar_end - 1
    bench.tend()
    assert order.status == "open"


def test_a_gap_through_a_stop_fills_at_the_open_less_slippage(calendar):
    bench = bench_of(calendar, [50, 50, 41], costs=Costs())
    bench.order("buy", 10, stop_loss_price=48)
    bench.next()
    assert bench.fills[-1] == ("sell", 10, 40.9795)


@pytest.mark.parametrize("as_oco", [False, True])
@pytest.mark.parametrize(
    ("bar", "price"),
    [
        ((29, 41, 28, 35), 29),
        ((35, 41, 28, 35), 30),
        ((42, 42, 28, 35), 42),
        ((35, 41, 31, 35), 40),
    ],
)
def test_of_a_stop_and_a_target_one_fills_and_in_doubt_the_stop(calendar, as_oco, bar, price):
    bench, legs = bench_of(calendar, [35, 35, bar, 35]), {"stop_loss_price": 30}
    legs["take_profit_price"] = 40
    bench.order("buy", 10, **({} if as_oco else legs))
    if as_oco:
        bench.order("sell", 10, **legs)
    bench.next(2)
    assert (bench.fills[1:], bench.working) == ([("sell", 10, price)], [])


def test_a_target_is_not_reached_by_a_high_that_may_have_come_before_the_entry(calendar):
    bench = bench_of(calendar, [100, (100, 120, 94, 96), 96])
    bench.order("buy", 10, limit_price=95, take_profit_price=110, stop_loss_price=80)
    bench.next()
    assert bench.fills == [("buy", 10, 95)]


@pytest.mark.parametrize(
    ("duration", "days", "status"),
    [("ioc", 0, "canceled"), ("day", 1, "expired"), ("gtc", 60, "open"), ("gtc", 64, "expired")],
)
def test_an_order_lasts_as_long_as_its_time_in_force(calendar, duration, days, status):
    bench = bench_of(calendar, [100] * 70)
    order = bench.order("buy", 10, limit_price=95, time_in_force=duration)
    bench.next(days)
    assert order.status == status


def test_a_bar_fills_a_quarter_of_past_volume_whatever_its_own_is(calendar):
    bars = [100, (100, 100, 100, 100, 400), (100, 100, 100, 100, 1e9), 100]
    bench = bench_of(calendar, bars, volume=400, risk=LOOSE)
    order = bench.order("buy", 150, **GTC)
    assert (order.status, bench.order("buy", 5).filled_quantity) == ("partially_filled", 0)
    bench.next()
    assert (order.status, bench.fills) == ("filled", [("buy", 100, 100), ("buy", 50, 100)])


def test_a_short_leaves_equity_unchanged(calendar):
    bench = bench_of(calendar, [50] * 3, risk=SHORTS)
    bench.order("sell", 100)
    assert (bench.equity, bench.cash) == (100_000, 105_000)


def test_a_short_pays_the_borrow_fee_for_each_night_weekends_included(calendar):
    bench = bench_of(calendar, risk=SHORTS, costs=Costs(D(0), D(0), D("0.036")))
    bench.order("sell", 100)
    bench.next(3)  # Wednesday to Monday
    bench.order("buy", 100)
    bench.next(2)
    assert bench.cash == 100_000 - 5


@pytest.mark.parametrize(
    ("symbol", "side", "quantity", "terms", "why"),
    [
        ("AAA", "sell", 11, {}, "insufficient qty"),
        ("AAA", "sell", 6, {"stop_price": 80}, "insufficient qty"),
        ("AAA", "buy", 1, {}, "wash trade"),
        ("AAA", "sell", 1, {"stop_loss_price": 110}, "must be an entry"),
        ("BBB", "sell", 1, {"stop_loss_price": 40, "take_profit_price": 60}, "must be an exit"),
        ("BBB", "buy", 1.5, GTC, "fractional"),
        ("BBB", "buy", 1.5, {"stop_loss_price": 40, "time_in_force": "day"}, "fractional"),
        ("BBB", "buy", 0.01, {}, "at least 1 dollar"),
        ("BBB", "sell", 1.5, {}, "sold short"),
        ("BBB", "buy", 1, {"limit_price": 49.995}, "sub-penny"),
        ("BBB", "buy", 1, {"stop_price": 55, "time_in_force": "ioc"}, "ioc"),
        ("BBB", "buy", 1, {"stop_loss_price": 50}, "stop loss must"),
        ("BBB", "buy", 1, {"take_profit_price": 49}, "take profit must"),
        ("BBB", "buy", 1, {"trail_percent": 5, "stop_loss_price": 40}, "trailing"),
        ("BBB", "buy", 2100, {}, "buying power"),
        ("ZZZ", "buy", 1, {}, "not tradable"),
        ("BTC/USD", "buy", 1, {"time_in_force": "day"}, "gtc or ioc"),
        ("BTC/USD", "buy", 1, {"stop_price": 200}, "market, limit or stop-limit"),
        ("BTC/USD", "sell", 1, {}, "sold short"),
    ],
)
def test_what_alpaca_refuses_is_refused(calendar, symbol, side, quantity, terms, why):
    prices = {"AAA": 100, "BBB": 50, "BTC/USD": 100}
    bench = Bench(calendar, *(daily(calendar, name, [p] * 5) for name, p in prices.items()))
    bench.order("buy", 10)
    bench.order("sell", 5, stop_price=90)
    if why == "buying power":  # a working entry holds its share
        bench.order("buy", 2000, "BBB", limit_price=49)
    order = Order("direct", make_request(symbol, side, quantity, **terms), "unknown", 0)
    with pytest.raises(BrokerRejected, match=why):
        bench.paper.submit(order)


def test_a_small_account_cannot_short(calendar):
    order = bench_of(calendar, cash=1999, risk=SHORTS).order("sell", 1)
    assert (order.status, order.note) == ("rejected", "an account needs 2,000 of equity to short")


def test_a_split_restates_the_position_and_its_stop_and_trips_no_breaker(calendar):
    limits = {"max_daily_loss_pct": 1, "max_drawdown_pct": 1}
    bench = bench_of(calendar, [1000, 1000, 100, 100], splits={2: 10}, risk=limits)
    bench.order("buy", 5, stop_loss_price=900)
    bench.next(2)
    assert (bench.held(), bench.working) == (50, [("sell", 50, None, 90)])
    assert (bench.equity, bench.book.state) == (100_000, "active")


def test_a_reverse_split_pays_for_the_fraction_and_cancels_what_comes_to_nothing(calendar):
    bench = bench_of(calendar, [1, 1, 100], splits={2: 0.01})
    bench.order("buy", 250)
    order, cash = bench.order("buy", 9, limit_price=0.95, **GTC), bench.cash
    bench.next()
    assert (bench.held(), bench.cash - cash, order.status) == (2, 50, "canceled")


def test_seven_for_one_is_exact(calendar):
    bench = bench_of(calendar, [700, 700, 100], splits={2: 7})
    bench.order("buy", 100)
    bench.next()
    assert str(bench.held()) == "700"


@pytest.mark.parametrize(("ratio", "price", "held"), [(2, 60, 302), (1.5, 80, 150)])
def test_a_partly_filled_order_goes_on_only_after_a_whole_split(calendar, ratio, price, held):
    bench = bench_of(calendar, [120, 120, price, price], splits={2: ratio}, volume=400, risk=LOOSE)
    bench.order("buy", 151, **GTC)
    bench.next(2)
    assert (bench.held(), bench.working, bench.equity) == (held, [], 100_000)


def test_a_trailing_stop_and_a_held_leg_follow_a_split(calendar):
    bench = bench_of(calendar, [100, 100, 50, 44, 39], splits={2: 2})
    bench.order("buy", 10)
    bench.order("sell", 10, trail_percent=10, **GTC)
    bench.order("buy", 3, limit_price=90, stop_loss_price=80)
    bench.next(3)
    assert bench.fills[1:] == [("sell", 20, 44), ("buy", 6, 44), ("sell", 6, 39)]


@pytest.mark.parametrize(("side", "paid"), [("buy", 50), ("sell", -50)])
def test_a_dividend_is_paid_or_owed_once_on_shares_held_at_the_last_close(calendar, side, paid):
    bench = bench_of(calendar, dividends={1: 9, 2: 0.5}, risk=SHORTS)
    bench.order(side, 100)
    bench.next()
    bench.order(side, 7)
    bench.next(3)
    assert bench.equity == 100_000 + paid


def test_when_data_ends_the_position_is_settled_at_the_last_close(calendar):
    bench = bench_of(calendar, [100, 100, (100, 100, 96, 97)])
    bench.order("buy", 10, stop_loss_price=90)
    bench.next(2)
    assert (bench.held(), bench.working, bench.cash) == (0, [], 99_970)
    assert "tradable" in codes(bench.order("buy", 1))


def test_on_a_missing_bar_an_entry_is_denied_and_an_exit_waits_for_a_price(calendar):
    bench = bench_of(calendar, [100, 100, None, 93])
    bench.order("buy", 10)
    bench.next()
    assert codes(bench.order("buy", 1)) == ["max_price_age_seconds"]
    assert (bench.order("sell", 10, **GTC).status, bench.equity) == ("open", 100_000)
    bench.next()
    assert bench.fills[-1] == ("sell", 10, 93)


@pytest.mark.parametrize("before_the_close", [300, 0, -3600])
def test_an_order_from_a_hook_fills_at_the_next_open(calendar, before_the_close):
    bench = bench_of(calendar, [100, (100, 100, 90, 95), 97])
    bench.clock.now = bench.desk.survey.bar_end - before_the_close
    bench.order("buy", 10, caller=STRATEGY_HOOK)
    bench.next()
    assert bench.fills == [("buy", 10, 97)]


def test_a_gap_after_a_hooks_order_fills_only_what_the_cash_covers(calendar):
    bench = bench_of(calendar, [100, 100, 125])
    bench.close()
    order = bench.order("buy", 1000, caller=STRATEGY_HOOK)
    bench.next()
    assert (bench.held(), bench.cash, order.note) == (800, 0, "not enough cash")


@pytest.mark.parametrize(("delay", "price"), [(0, 101), (20, 102), (60, 102), (61, 103)])
def test_decision_time_moves_the_fill_to_the_first_open_after_it(calendar, delay, price):
    bench = Bench(calendar, intraday(calendar, "AAA", [100, 101, 102, 103, 104]))
    bench.order("buy", 10, caller=agent(delay_secs=delay))
    bench.next(3)
    assert bench.fills == [("buy", 10, price)]


def test_a_strategy_on_hours_has_its_orders_matched_on_the_sources_minutes(calendar):
    minutes = [100] * 60 + [100, 111, 89] + [100] * 60
    bench = Bench(calendar, intraday(calendar, "AAA", minutes), at=0)
    bench.view.set_bar_seconds(3600)
    bench.enter_bar()
    bench.next()
    bench.order("buy", 10, take_profit_price=110, stop_loss_price=90)
    bench.next()
    assert bench.fills[-1] == ("sell", 10, 111)


def test_on_a_half_day_a_day_order_ends_at_one_o_clock(calendar):
    hours = intraday(calendar, "AAA", [100] * 4 + [90] * 2, seconds=3600, first=date(2026, 11, 27))
    bench = Bench(calendar, hours)
    order = bench.order("buy", 10, limit_price=95)
    bench.next(3)
    assert (order.status, bench.fills) == ("expired", [])


def test_crypto_trades_in_fractions_through_the_weekend(calendar):
    bars = daily(calendar, "BTC/USD", [40_000, 40_000, 39_000, 39_000], first=date(2024, 1, 5))
    bench = Bench(calendar, bars)
    bench.order("buy", 0.25, "BTC/USD")
    bench.order("buy", 0.125, "BTC/USD", limit_price=39_500.123)
    bench.next()
    assert bench.fills == [("buy", 0.25, 40_000), ("buy", 0.125, 39_000)]


def test_saved_books_carry_on_and_a_newer_format_is_refused(calendar):
    bench, saves = bench_of(calendar, [100, 100, 50, 40], splits={2: 2}), []
    bench.broker.paper = PaperBroker(bench.view, D(5000), NO_COSTS, save=saves.append)
    bench.order("buy", 10, stop_loss_price=90)
    bench.broker.paper = PaperBroker(bench.view, D(0), NO_COSTS, saved=saves[-1])
    bench.next(2)
    assert (bench.fills[-1], bench.cash) == (("sell", 20, 40), 4800)
    with pytest.raises(InputError, match="format 2"):
        PaperBroker(bench.view, D(0), NO_COSTS, saved=b'{"format": 2}')


def test_saved_books_keep_an_old_order_for_as_long_as_its_outcome_is_awaited(calendar):
    bench = bench_of(calendar)
    bench.broker.paper = PaperBroker(bench.view, D(5000), NO_COSTS, save=lambda content: None)
    bench.broker.faults, bench.broker.blind = ["lose"], True
    order = bench.order("buy", 10)
    bench.next(4)
    bench.broker.blind = False
    bench.next()
    assert (order.status, bench.broker.paper.list_orders(0)) == ("filled", [])


class TenApples(Strategy):
    symbols = ("AAPL",)

    def on_trading_iteration(self):
        if self.first_iteration:
            self.submit_order(self.create_order("AAPL", 10, "buy"))

    def on_strategy_end(self):
        assert self.get_position("AAPL").quantity == 280


def test_ten_real_apple_shares_of_2013_are_280_in_2020_with_their_dividends(shared):
    window = {"start": "2013-01-02", "end": "2020-09-01", "slippage_bps": 0}
    result = TenApples.backtest(shared / "data" / "raw", report=False, quiet=True, **window)
    assert result["final_equity"] == 133_328.70
