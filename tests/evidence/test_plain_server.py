"""A server that ignores the query, and sends the future with the past, still shows none of it."""

import json

import pytest

import tradewarden
from tests.support.evidence_servers import recorded_world
from tradewarden.app.settings import Settings
from tradewarden.core.errors import InputError


def serve(server, replies):
    """The same reply for a path, whatever is asked."""
    server.answer = lambda path, *_: (200, replies[path]) if path in replies else (404, b"none")


def test_a_page_of_news_that_repeats_is_read_once(at, server):
    server.world.report("earlier", "2024-06-03T12:00:00Z")
    server.world.report("later", "2024-06-03T15:00:00Z")
    serve(server, {"/v1beta1/news": {"news": server.world.stories, "next_page_token": "more"}})
    assert [s["headline"] for s in at("2024-06-03 10:00").news.get_news("ACME")] == ["earlier"]


def test_one_days_vintage_stands_in_for_no_other_day(at, server):
    row = {"realtime_start": "2024-06-03", "realtime_end": "2024-06-03", "date": "2024-01-01"}
    serve(server, {"/fred/series/observations": {"observations": [row | {"value": "1"}]}})
    assert at("2024-06-04").macro.get_latest("GDP")["value"] == 1
    for day in ("2024-06-03", "2024-06-05"):
        with pytest.raises(InputError, match="no vintage"):
            at(day).macro.get_series("GDP")


def test_recorded_replies_give_only_what_was_known(at, server, shared):
    world, folder = recorded_world(shared), shared / "data/responses/alpaca"
    serve(
        server,
        {
            **world.files,
            "/fred/series/observations": {"observations": world.vintages["GDP"]},
            "/v1beta1/news": (folder / "news_2025.json").read_bytes(),
            "/v2/stocks/bars": (folder / "market_data_2026/stocks_bars_sip.json").read_bytes(),
        },
    )
    then = at("2020-07-15 10:00")
    assert then.macro.get_series("GDP", end="2030-01-01")["observations"][-1] == {
        "date": "2020-01-01",
        "value": 21539.689,
    }
    assert then.filings.get_statement("AAPL", "income")[0]["end"] == "2020-03-28"
    assert then.filings.get_filings("AAPL") == then.news.get_news() == []
    assert len(at("2025-06-30 21:30").news.get_news()) == 1

    bars = json.loads((folder / "market_data_2026/stocks_bars_sip.json").read_bytes())["bars"]
    settings = Settings(**server.settings)
    with tradewarden.as_of("2026-08-11 12:00", "alpaca", ["AAPL"], settings=settings) as then:
        assert then.get_historical_prices("AAPL", 5).close.tolist() == [bars["AAPL"][0]["c"]]
        assert then.get_last_price("AAPL") == bars["AAPL"][1]["o"]
