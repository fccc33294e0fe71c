import json
from datetime import datetime

import pytest

import tradewarden
from tradewarden.agents.records import ToolCall
from tradewarden.agents.tools.evidence import evidence_tools
from tradewarden.agents.tools.registry import RUNNING_CALL, RunningCall, ToolError
from tradewarden.core.errors import InputError

KEYLESS = {"get_indicators", "docs_search", "duckdb_query"}


def tools_of(evidence):
    return {tool.name: tool for tool in evidence_tools(evidence)}


@pytest.fixture
def then():
    with tradewarden.as_of("2023-06-05 09:30", "sample", ["growth"]) as moment:
        yield moment


def test_only_sources_with_keys_are_offered_and_all_are_brief_reads(at):
    keyless = at("2024-01-02", fred_api_key=None, sec_user_agent=None, alpaca_api_key=None)
    assert set(tools_of(keyless)) == KEYLESS
    tools = tools_of(at("2024-01-02")).values()
    assert len(tools) == 9 and {tool.effect for tool in tools} == {"read"}
    assert len(json.dumps([(t.name, t.description, t.parameters) for t in tools])) < 5000


def test_another_program_reads_as_of_a_moment(then):
    bars = then.get_historical_prices("GROWTH", 20)
    assert then.get_datetime().isoformat() == "2023-06-05T09:30:00-04:00"
    assert then.get_last_price("GROWTH") == pytest.approx(bars.close[-1], rel=0.1)  # split today
    assert then.indicators.sma("GROWTH", 20) == pytest.approx(bars.close.mean())
    assert then.query("SELECT max(time) AS t FROM bars") == [{"t": datetime(2023, 6, 2, 9, 30)}]
    with pytest.raises(InputError, match="FRED_API_KEY"):
        then.macro.get_series("GDP")


@pytest.mark.parametrize("moment", ["yesterday", "1800-01-01"])
def test_a_bad_moment_is_refused(moment):
    with pytest.raises(InputError, match=moment):
        tradewarden.as_of(moment)


def test_indicators_are_named_with_their_parameters(then):
    run = tools_of(then.evidence)["get_indicators"].run
    names = ["EMA(5)", "macd_5_10_3", "bbands_10_2.5_2.5", "sma_5000", "ht_trendline"]
    found = run({"symbol": "growth", "names": names})
    assert found["EMA(5)"] == pytest.approx(then.indicators.ema("GROWTH", 5))
    assert found["macd_5_10_3"]["macd"] == pytest.approx(
        then.indicators.macd("GROWTH", 5, 10, 3)[0]
    )
    assert max(found[names[2]].values()) == pytest.approx(
        then.indicators.bbands("GROWTH", 10, 2.5)[0]
    )
    assert found["sma_5000"] is None and found["ht_trendline"] > 0
    assert None not in run({"symbol": "GROWTH"}).values()
    with pytest.raises(InputError, match="Did you mean rsi"):
        run({"symbol": "GROWTH", "names": ["rsii_14"]})
    with pytest.raises(ToolError, match="rsi takes: timeperiod"):
        run({"symbol": "GROWTH", "names": ["rsi_14_3"]})


def test_sql_reads_stored_results_of_any_shape_and_is_traced(then):
    run, call = tools_of(then.evidence)["duckdb_query"].run, ToolCall("1", "duckdb_query", {})
    shapes = [
        {"symbol": "X", "columns": ["value"], "rows": [[1], [2]]},
        {"news": [{"value": 1}, {"value": 2}], "tags": []},
        {"value": [1, 2], "other": ["a", "b"]},
        [1, 2],
        {"value": 3},
    ]
    stored = {f"result_{at}": json.dumps(shape) for at, shape in enumerate(shapes)}
    token = RUNNING_CALL.set(RunningCall(call, stored, None))
    try:
        for handle in stored:
            assert run({"sql": f"SELECT sum(value) FROM {handle}"})["rows"] == [[3]]
        cut = run({"sql": "SELECT close FROM bars"})
    finally:
        RUNNING_CALL.reset(token)
    assert len(cut["rows"]) == 200 and cut["truncated"]
    assert call.detail["sql"] == "SELECT close FROM bars" and "seconds" in call.detail


def test_a_long_filing_is_read_in_pages(at, server):
    html = f"<p>Item 1. Business</p><p>{'anvil ' * 1500}the end</p>"
    server.world.file("10-K", "2024-02-15", ("2023-01-01", "2023-12-31"), html=html)
    run = tools_of(at("2024-03-01"))["sec_read_filing"].run
    assert [section["id"] for section in run({"symbol": "ACME"})["sections"]] == ["1"]
    last = run({"symbol": "ACME", "section": "business", "page": 2})
    assert last["pages"] == 2 and last["text"].endswith("the end")
    with pytest.raises(InputError, match="from 1 to 2"):
        run({"symbol": "ACME", "section": "1", "page": 3})


def test_the_macro_tool_gives_a_catalogue_or_a_table(at, server):
    server.world.publish("UNRATE", "2024-02-02", "2024-01-01", 3.7)
    run = tools_of(at("2024-02-05"))["fred_series"].run
    assert "UNRATE" in run({})["labour"]
    assert run({"series_id": "UNRATE"})["rows"] == [["2024-01-01", 3.7]]
