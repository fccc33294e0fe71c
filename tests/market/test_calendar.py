import time
from datetime import date

import pytest

from tradewarden.core.clock import DAY, HOUR, MINUTE, to_instant


def session_of(hours, day):
    [session] = hours.between(day, day)
    return session


@pytest.mark.parametrize(
    ("day", "opens"),
    [(date(2026, 3, 6), "14:30"), (date(2026, 3, 9), "13:30"), (date(2026, 11, 2), "14:30")],
)
def test_the_open_follows_the_clock_change_with_one_wake_a_day(calendar, day, opens):
    wakes = calendar.stocks.wakes(session_of(calendar.stocks, day), DAY)
    assert list(wakes) == [to_instant(f"{day}T{opens}Z")]


def test_a_half_day_has_no_bar_after_its_close(calendar):
    stocks, close = calendar.stocks, to_instant("2026-11-27 13:00")
    assert stocks.wakes(session_of(stocks, date(2026, 11, 27)), HOUR)[-1] == close - 30 * MINUTE
    assert stocks.bar_at(close - 1, HOUR) == (close - 30 * MINUTE, close)
    assert stocks.bar_at(close, HOUR) is None
    assert stocks.is_open(close - 1)
    assert not stocks.is_open(close)


@pytest.mark.parametrize("day", ["2024-03-29", "2025-01-09", "2001-09-11", "2024-03-09"])
def test_holidays_closures_and_weekends_have_no_session_except_for_crypto(calendar, day):
    day = date.fromisoformat(day)
    assert not calendar.for_symbol("SPY").between(day, day)
    assert calendar.for_symbol("BTC/USD").date_of(session_of(calendar.crypto, day)) == day


def test_the_hosts_zone_changes_nothing(calendar, monkeypatch):
    try:
        with monkeypatch.context() as host:
            host.setenv("TZ", "Asia/Singapore")
            time.tzset()
            friday = to_instant("2024-03-15 15:18")
            assert friday == to_instant("2024-03-15T19:18Z")
            assert calendar.stocks.is_open(friday)
            assert calendar.stocks.date_of(calendar.stocks.latest(friday)) == date(2024, 3, 15)
    finally:
        time.tzset()


def test_elapsed_time_counts_only_open_hours(calendar):
    friday, monday = to_instant("2024-03-08 15:59"), to_instant("2024-03-11 09:32")
    assert calendar.stocks.elapsed(friday, monday) == 3 * MINUTE
    assert calendar.stocks.elapsed(friday + HOUR, monday - HOUR) == 0
    assert calendar.stocks.elapsed(monday, friday) == 0


def test_only_an_all_crypto_strategy_wakes_round_the_clock(calendar):
    assert calendar.for_strategy(["BTC/USD", "ETH/USD"]) is calendar.crypto
    assert calendar.for_strategy(["BTC/USD", "SPY"]) is calendar.stocks
    assert calendar.for_strategy([]) is calendar.stocks
