import logging
from datetime import date, timedelta

import pytest

from tests.support.evidence_servers import FRED_KEY, recorded_world
from tradewarden.core.errors import DataError, InputError


@pytest.fixture(autouse=True)
def releases(server):
    server.world.publish("JOBS", "2024-05-03", "2024-04-01", 100)
    server.world.publish("JOBS", "2024-06-07", "2024-05-01", 110)
    server.world.publish("JOBS", "2024-06-07", "2024-04-01", 95)
    server.world.publish("JOBS", "2024-07-05", "2024-06-01", ".")


def values(series):
    return {row["date"]: row["value"] for row in series["observations"]}


def test_a_release_and_its_revision_count_from_the_next_day(at):
    assert values(at("2024-06-07 15:59").macro.get_series("JOBS")) == {"2024-04-01": 100}
    after = at("2024-06-08 00:00").macro.get_series("jobs")
    assert values(after) == {"2024-04-01": 95, "2024-05-01": 110}
    assert after["vintage"] == "2024-06-07"


def test_dates_from_the_future_show_nothing_more(at):
    macro = at("2024-06-03 09:30").macro
    assert values(macro.get_series("JOBS", end="2099-01-01")) == {"2024-04-01": 100}
    assert values(macro.get_series("JOBS", start=date(2024, 5, 1), end="2099-01-01")) == {}


def test_a_missing_value_is_left_out_and_the_limit_keeps_the_newest(at):
    macro = at("2025-01-01 09:30").macro
    assert macro.get_latest("JOBS") == {"date": "2024-05-01", "value": 110}
    assert values(macro.get_series("JOBS", end="2024-04-30")) == {"2024-04-01": 95}


def test_a_series_that_starts_later_looks_like_one_that_does_not_exist(at):
    macro, messages = at("2024-02-01").macro, []
    for name in ("JOBS", "NOPE"):
        with pytest.raises(InputError, match="no vintage") as raised:
            macro.get_series(name)
        messages.append(str(raised.value).replace(name, ""))
    assert messages[0] == messages[1]


def test_one_request_serves_a_year_and_then_works_offline(at, server):
    days = [date(2024, 6, 1) + timedelta(n) for n in range(0, 200, 20)]
    online = [at(day).macro.get_series("JOBS") for day in days]
    with pytest.raises(InputError, match="no vintage"):
        at(days[0]).macro.get_series("NOPE")
    assert len(server.requests) == 2
    server.stop()
    assert [at(day).macro.get_series("JOBS") for day in days] == online
    with pytest.raises(InputError, match="no vintage"):
        at(days[0]).macro.get_series("NOPE")


def test_the_current_year_is_asked_for_with_no_end(at, server):
    today = date.today()
    server.world.publish("JOBS", str(today - timedelta(3)), "2024-07-01", 120)
    assert at(today).macro.get_latest("JOBS")["value"] == 120


def test_pages_are_followed(at, server):
    server.page_size = 1
    for n in range(45):
        server.world.publish("LONG", "2024-01-02", str(date(2023, 1, 1) + timedelta(n)), n)
    assert list(values(at("2024-02-01").macro.get_series("LONG")).values()) == list(range(45))


def test_a_series_outside_the_catalogue_is_described_by_fred(at):
    macro = at("2024-06-03").macro
    assert macro.describe("JOBS") == "A made-up series, Widgets, Monthly"
    topics = {"rates", "inflation", "labour", "growth", "liquidity", "credit"}
    assert set(macro.list_series()) == topics


def test_a_throttled_request_is_tried_again(at, server):
    server.faults = [(429, b"slow down")]
    assert at("2024-06-03").macro.get_latest("JOBS")["value"] == 100


@pytest.mark.parametrize("fault", [(200, b""), (200, b"<html>"), (200, b"{}"), (404, b"gone")])
def test_a_bad_reply_is_an_error_and_is_not_cached(at, server, fault):
    server.faults = [fault]
    with pytest.raises(DataError):
        at("2024-06-03").macro.get_series("JOBS")
    assert at("2024-06-03").macro.get_latest("JOBS")["value"] == 100


def test_the_key_reaches_no_log_error_or_cache_file(at, server, caplog, home):
    caplog.set_level(logging.DEBUG)
    server.faults = [(404, f"no page for key {FRED_KEY}".encode())]
    with pytest.raises(DataError) as raised:
        at("2024-06-03").macro.get_series("JOBS")
    at("2024-06-03").macro.get_series("JOBS")
    assert "series_id=JOBS" in caplog.text
    assert FRED_KEY not in caplog.text + str(raised.value)
    files = [path for path in home.rglob("*") if path.is_file()]
    assert files and not any(FRED_KEY.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize("key", [None, "a-wrong-key-for-fred"])
def test_a_missing_or_wrong_key_is_named(at, key):
    with pytest.raises(InputError, match="FRED_API_KEY"):
        at("2024-06-03", fred_api_key=key).macro.get_series("JOBS")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"series_id": "JOBS&x=1"}, "not a FRED series id"),
        ({"series_id": "JOBS", "start": "last week"}, "not a date"),
        ({"series_id": "JOBS", "limit": 0}, "limit must be"),
    ],
)
def test_bad_arguments_are_named(at, arguments, message):
    with pytest.raises(InputError, match=message):
        at("2024-06-03").macro.get_series(**arguments)


def test_recorded_gdp_is_the_first_estimate_until_it_is_revised(at, server, shared):
    server.world = recorded_world(shared)
    assert at("1992-04-28 09:30").macro.get_latest("GDP")["date"] == "1991-10-01"
    assert at("1992-04-29").macro.get_latest("GDP") == {"date": "1992-01-01", "value": 5809.3}
    assert at("1992-06-01").macro.get_latest("GDP")["value"] != 5809.3
