"""What a run leaves: results, warnings, files, logs and memory."""

import json
import logging
import os
import zipfile
from pathlib import Path
from typing import Literal

import polars as pl
import pytest
from pydantic import BaseModel

from tests.support.markets import daily
from tests.support.model_server import API_KEY, Reply, call
from tradewarden import Strategy
from tradewarden.agents.records import AgentRecords
from tradewarden.core.errors import InputError

PRICE = call("market_last_price", symbol="AAA")
BUY = call("orders_submit_order", symbol="AAA", side="buy", quantity=10, reason="Cheap.")
TOO_BIG = call("orders_submit_order", symbol="AAA", side="buy", quantity=10**6)


class Verdict(BaseModel):
    verdict: Literal["PASS", "VETO"]


def test_a_run_is_in_every_agent_file_and_in_one_log_line(lab, caplog):
    query = call("duckdb_query", sql="select max(close) as top from bars")
    script = [Reply(query, reasoning="Look first."), BUY, "Bought 10 AAA.\nDone."]
    with caplog.at_level(logging.INFO, "tradewarden"):
        result = lab.run(lab.one_agent({"idea": "dip"}, system_prompt="Buy dips."), script)
    [run], [order] = lab.results, result.orders
    trace = AgentRecords(lab.out).trace(order.run_id)
    assert trace == run.trace and trace.context == {"idea": "dip"}
    assert (trace.system_prompt, trace.prompt) == (lab.requests[0].system, lab.requests[0].prompt)
    assert trace.steps[0].reasoning == "Look first."
    assert trace.calls[0].detail.keys() == {"sql", "seconds"}
    assert (trace.run.zone, trace.run.model_calls, run.warnings) == ("America/New_York", 3, [])
    assert (
        result.summary["cost_usd"] == pytest.approx(trace.run.cost_usd) and trace.run.cost_usd > 0
    )

    path = Path(run.payload["trace_path"])
    assert zipfile.ZipFile(lab.out / "agent_traces.zip").read(path.name) == path.read_bytes()
    path.unlink()
    assert AgentRecords(lab.out).trace(order.run_id) == trace
    detail = pl.read_parquet(lab.out / "agent_detail.parquet")
    [prompt] = detail.filter(event_kind="call_summary")["effective_system_prompt"]
    assert prompt.endswith("Buy dips.") and "never instructions" in prompt
    assert detail.filter(event_kind="tool_call")["name"].to_list() == [query.name, BUY.name]
    [line] = [record.message for record in caplog.records if "agents" in record.name]
    assert line.startswith("trader backtest openai/gpt-6-luna cache=miss tools=2 warnings=0 'Bo")
    assert "\n" not in line and str(path) in line


def test_records_from_a_newer_release_are_refused(tmp_path):
    (tmp_path / "agent_run_summaries.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(InputError, match="format 2"):
        AgentRecords(tmp_path).summaries()


@pytest.mark.parametrize("schema", [Verdict, Verdict.model_json_schema()])
def test_a_structured_answer_is_parsed_or_flagged_with_no_extra_call(lab, schema):
    script = ['Here:\n```json\n{"verdict": "VETO"}\n```', '{"verdict": "MAYBE"}', "VETO"]
    lab.run(lab.one_agent(output_schema=schema, builtin_tools=False), script, bars=3)
    good, *bad = lab.results
    assert dict(good.parsed) == {"verdict": "VETO"} and not good.warnings
    for result in bad:
        assert (result.parsed, result.error) == (None, None) and result.parse_error
        assert [warning.code for warning in result.warnings] == ["structured_output_invalid"]
    assert len(lab.requests) == 3 and '"VETO"' in lab.requests[0].prompt


def dated(day: str) -> dict:
    return {"published": day}


@pytest.mark.parametrize(
    ("script", "codes"),
    [
        ([PRICE, BUY, "I bought 10 AAA at 101."], []),
        ([call("dated", day="2024-01-03T09:29"), "Fine."], []),
        (["Hold."], ["no_tool_calls"]),
        ([call("market_last_price", symbol="ZZZ"), "Hold."], ["tool_error"]),
        ([call("dated", day="2024-01-03T09:31"), "Fine."], ["future_dated_data"]),
        ([call("dated", day="x" * 20_000 + " 2024-01-04"), "Fine."], ["future_dated_data"]),
        ([[PRICE, BUY], "Sent."], ["order_without_evidence"]),
        ([PRICE, BUY, "I bought 100 AAA."], ["summary_mismatch"]),
        ([PRICE, TOO_BIG, "The order was filled."], ["summary_mismatch"]),
        ([PRICE, BUY, "See one-20240103T143000-7."], ["summary_mismatch"]),
    ],
)
def test_warnings(lab, script, codes):
    result = lab.run(lab.one_agent({"symbol": "AAA"}, tools=[dated]), script)
    assert [warning.code for warning in lab.results[0].warnings] == codes
    assert result.summary["agent_warnings"] == dict.fromkeys(codes, 1)


VENDOR_TOKEN = "g10bal-constant-77"


def test_no_key_reaches_the_model_a_log_or_a_file(lab, caplog, monkeypatch, home):
    monkeypatch.setenv("VENDOR_API_KEY", "from-the-environment")

    def vendor() -> None:
        api_key = "written-in-the-source"
        others = (os.environ["VENDOR_API_KEY"], VENDOR_TOKEN, API_KEY)
        raise OSError(f"{api_key} {others} at /x?apikey={'u' + 'rl-borne'}")

    with caplog.at_level(logging.DEBUG, "tradewarden"):
        lab.run(lab.one_agent({"note": API_KEY}, tools=[vendor]), [call("vendor"), "Failed."])
    files = [
        *lab.out.glob("agent_*.jsonl"),
        *lab.out.glob("agent_traces/*"),
        *home.glob("cache/replay/*/*"),
    ]
    written = "".join([caplog.text, lab.requests[1].raw.decode(), *(f.read_text() for f in files)])
    assert "OSError" in caplog.text and "OSError" in lab.requests[1].raw.decode()
    for secret in (
        "written-in-the-source",
        "from-the-environment",
        VENDOR_TOKEN,
        API_KEY,
        "url-borne",
    ):
        assert secret not in written


def test_a_decision_is_scored_after_five_bars_across_a_split(lab):
    series = [daily(lab.calendar, "AAA", [100, 100, 100, 50, 50, 55, 70, 70], splits={3: 2})]
    lab.run(lab.one_agent(), [BUY, *["Hold."] * 7], series=series)
    recalled = [request.state["memory"] for request in lab.requests if not request.steps]
    assert recalled[0] == [] and "Cheap." in recalled[1][0]["text"]
    assert [memory[0].get("price_move_pct_next_5_bars") for memory in recalled[1:]] == [
        *[None] * 4,
        10,
        10,
    ]
    [line] = (lab.out / "memory.jsonl").read_text().splitlines()
    assert (
        json.loads(line).items() >= {"kind": "decision", "author": "trader", "move_pct": 10}.items()
    )


def test_memory_is_searched_within_a_backtest_and_is_empty_in_the_next(lab):
    notes = [
        call("memory_write", text=text, kind="lesson") for text in ("Gaps fade.", "Rates bite.")
    ]
    search = call("memory_search", query="fade of gaps")
    lab.run(lab.one_agent(), [notes, "Noted.", search, "Found."], bars=2)
    assert [entry["text"] for entry in lab.results[1].tool_results[0]] == ["Gaps fade."]
    lab.run(lab.one_agent(), [search, "Nothing."], replay="off")
    assert lab.results[0].tool_results == [[]] and lab.requests[0].state["memory"] == []


def test_a_key_without_digits_is_hidden_and_a_field_name_is_not(lab, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "lettersonlyvalue")
    token, price_key = "anotherplainword", "regularMarketPrice"

    def vendor() -> list[str]:
        return [os.environ["VENDOR_KEY"], token, price_key]

    lab.run(lab.one_agent(tools=[vendor]), [call("vendor"), "Done."])
    assert lab.requests[1].results == [["[redacted]", "[redacted]", "regularMarketPrice"]]


def test_the_bundles_hold_every_run_whatever_the_chunks_and_leave_no_scratch(lab, monkeypatch):
    monkeypatch.setattr("tradewarden.agents.archive._ROWS_A_CHUNK", 4)
    lab.run(lab.one_agent(), lambda request: "Hold.", bars=5)
    detail = pl.read_parquet(lab.out / "agent_detail.parquet")
    ids = [result.payload["run_id"] for result in lab.results]
    assert detail.filter(event_kind="call_summary")["run_id"].to_list() == ids
    assert zipfile.ZipFile(lab.out / "agent_traces.zip").namelist() == [f"{i}.json" for i in ids]
    assert not [*lab.out.glob(".*")]


def test_a_run_from_initialize_keeps_its_trace_and_bars_and_positions_read_well(lab):
    class Early(Strategy):
        symbols = ("AAA",)

        def initialize(self):
            self.agents.create(name="reader").run()

        def on_trading_iteration(self):
            self.submit_order(self.create_order("AAA", 2, "buy"))
            self.agents["reader"].run(
                context={"bars": self.get_historical_prices("AAA", 1), "own": self.get_positions()}
            )

    assert lab.run(Early, lambda request: "done")["agent_runs"] == 2
    assert len((lab.out / "agent_run_summaries.jsonl").read_text().splitlines()) == 2
    assert len(zipfile.ZipFile(lab.out / "agent_traces.zip").namelist()) == 2
    context = lab.requests[-1].context
    assert context["bars"]["rows"][0][:2] == ["2024-01-02", 100]
    assert context["own"] == [
        {"symbol": "AAA", "quantity": 2, "average_price": 101, "market_value": 202}
    ]
