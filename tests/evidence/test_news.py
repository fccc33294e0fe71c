import pytest

from tests.support.evidence_servers import recorded_world
from tradewarden.core.errors import InputError, RunError


def headlines(evidence, *arguments, **options):
    return [story["headline"] for story in evidence.news.get_news(*arguments, **options)]


def test_at_ten_only_the_story_from_before_ten_is_shown(at, server):
    server.world.report("09:59", "2024-06-03T13:59:00Z")
    server.world.report("10:00", "2024-06-03T14:00:00Z")
    server.world.report("10:01", "2024-06-03T14:01:00Z")
    server.world.report("undated", None)
    assert headlines(at("2024-06-03 10:00"), "ACME") == ["09:59"]
    assert headlines(at("2024-06-03 10:02"), "ACME") == ["10:01", "10:00", "09:59"]


def test_a_story_edited_later_is_hidden_until_the_edit(at, server):
    server.world.report("edited", "2024-06-03T20:00:00Z", created="2024-06-03T12:00:00Z")
    assert headlines(at("2024-06-03 10:00"), "ACME") == []
    assert headlines(at("2024-06-04 10:00"), "ACME") == ["edited"]


def test_days_limit_and_symbol_narrow_the_stories(at, server):
    server.page_size = 2
    for hour in range(10, 15):
        server.world.report(f"at {hour}", f"2024-06-03T{hour}:00:00Z")
    server.world.report("old", "2024-05-30T00:00:00Z")
    server.world.report("coin", "2024-06-03T09:00:00Z", symbol="BTCUSD")
    evidence = at("2024-06-04 09:30")
    assert headlines(evidence, "acme", limit=2) == ["at 14", "at 13"]
    assert headlines(evidence, "ACME", days=1) == ["at 14"]
    assert headlines(evidence, "ACME")[-2:] == ["at 10", "old"]
    assert headlines(evidence, "BTC/USD") == ["coin"]
    assert len(headlines(evidence)) == 7


def test_news_repeats_offline(at, server):
    server.world.report("one", "2024-06-03T12:00:00Z")
    online = at("2024-06-04 09:30").news.get_news("ACME")
    server.stop()
    assert at("2024-06-04 09:30").news.get_news("ACME") == online != []


def test_a_refusal_is_an_error_and_not_a_quiet_day(at, server):
    server.faults = [(403, {"message": "forbidden"})]
    with pytest.raises(RunError, match="403"):
        headlines(at("2024-06-04"), "ACME")


def test_missing_keys_are_named(at):
    with pytest.raises(InputError, match="ALPACA_API_KEY"):
        headlines(at("2024-06-04", alpaca_api_secret=None), "ACME")


def test_a_recorded_story_is_plain_text_with_new_york_time(at, server, shared):
    server.world = recorded_world(shared)
    (story,) = at("2025-06-30 21:30").news.get_news(days=1)
    assert story["time"] == "2025-06-30T21:14:42-04:00"
    assert story["summary"].startswith("Mark Zuckerberg's")
