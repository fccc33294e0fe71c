import json
from pathlib import Path

import pytest

from tests.support.evidence_servers import EvidenceServer, World, recorded_world
from tests.support.model_server import Failure, ModelServer, call
from tradewarden.agents.records import AgentRecords
from tradewarden.core.events import Note, load_journal

ROLES = ["evidence_researcher", "bull_researcher", "bear_researcher", "portfolio_manager"]
DAY = ("--start", "2024-03-04", "--end", "2024-03-04")


@pytest.fixture
def backtest(cli, monkeypatch):
    def run(example, *arguments, servers=(), out="out"):
        for server in servers:
            for name, value in server.settings.items():
                monkeypatch.setenv(name.upper(), value)
        code, _, err = cli(
            "--mode", "backtest", "--strategy", example, "--out", out, "--no-report", *arguments
        )
        assert code == 0, err
        return json.loads(Path(out, "summary.json").read_text())

    return run


def traces(out="out"):
    records = AgentRecords(Path(out))
    return [records.trace(run.run_id) for run in records.summaries()]


@pytest.mark.parametrize(
    "example", ["sma_cross", "analyst_veto", "macro_allocator", "investment_committee"]
)
def test_an_example_trades_the_sample_market_with_no_keys(example, backtest):
    summary = backtest(example, "--start", "2024-01-02", "--end", "2024-02-29")
    assert summary["fills"] > 0
    assert summary["orders_denied"] == summary["agent_failures"] == summary["model_calls"] == 0


def test_an_example_with_rules_for_a_model_passes_the_look_ahead_check(cli):
    arguments = ("--strategy", "macro_allocator", "--no-report", "--check-lookahead")
    code, out, _ = cli("--mode", "backtest", *arguments)
    assert code == 0 and "Look-ahead check passed" in out


def test_sma_cross_gives_the_known_result_on_ten_years_of_spy(backtest, shared):
    window = ("--start", "2015-01-02", "--end", "2024-12-31", "--slippage-bps", 0)
    summary = backtest("sma_cross", "--data", shared / "data" / "daily", *window)
    assert (summary["fills"], summary["final_equity"]) == (78, pytest.approx(102_541.45, abs=0.01))


@pytest.mark.parametrize(
    ("answer", "buys"),
    [
        ({"verdict": "PASS", "reason": "Fine."}, True),
        ({"verdict": "VETO", "reason": "Stretched."}, False),
        ("I would PASS on this one.", False),
    ],
)
def test_only_a_structured_pass_lets_a_purchase_through(answer, buys, backtest):
    window = ("--symbols", "GROWTH", "--start", "2024-12-05", "--end", "2024-12-06")
    with ModelServer(lambda request: answer) as model:
        summary = backtest("analyst_veto", *window, servers=[model])
    assert summary["agent_runs"] > 0 and summary["fills"] == buys
    assert "orders_submit_order" not in model.requests[0].tools


def test_the_allocator_turns_to_cash_once_bad_news_is_published(backtest):
    world = World()
    for series in ("UNRATE", "BAA10Y", "T10Y2Y", "CPIAUCSL"):
        world.publish(series, "2023-02-03", "2023-01-01", 3.5)
    world.publish("UNRATE", "2024-02-01", "2024-01-01", 6)  # on the day of February's meeting
    with EvidenceServer(world) as server:
        backtest(
            "macro_allocator", "--start", "2024-01-02", "--end", "2024-03-04", servers=[server]
        )
    assert [trace.text.split()[0] for trace in traces()] == ["GROWTH", "GROWTH", "CASHLIKE"]
    assert Path("out/trades.csv").read_text().count(",sell,") == 1


def test_the_allocator_needs_two_funds(cli):
    code, _, err = cli("--mode", "backtest", "--strategy", "macro_allocator", "--symbols", "DEMO")
    assert code == 2 and "a growth fund, then a cash-like fund" in err


def test_each_role_has_its_own_model_and_hears_all_who_spoke_before(backtest):
    names = ("RESEARCH", "BULL", "BEAR", "TRADER")
    Path(".env").write_text("".join(f"COMMITTEE_{name}_MODEL=local/{name}\n" for name in names))
    with ModelServer([f"note {turn}" for turn in range(6)]) as model:
        backtest("investment_committee", *DAY, "--param", "rebuttal_rounds=1", servers=[model])
    assert [r.model for r in model.requests] == ["RESEARCH", *["BULL", "BEAR"] * 2, "TRADER"]
    for turn, request in enumerate(model.requests):
        assert [n["note"] for n in request.context["notes"]] == [f"note {n}" for n in range(turn)]
        assert ("orders_submit_order" in request.tools) == (turn == 5)


@pytest.mark.parametrize("rounds", ["-1", "two", "1.5"])
def test_rounds_of_rebuttal_must_be_a_count(rounds, cli):
    arguments = ("--strategy", "investment_committee", "--param", f"rebuttal_rounds={rounds}")
    code, _, err = cli("--mode", "backtest", *arguments)
    assert code == 2 and "rebuttal_rounds" in err


def test_the_manager_cannot_sell_short(backtest):
    short = call("orders_submit_order", symbol="GROWTH", side="sell", quantity=5)
    with ModelServer(["facts", "bull", "bear", short, "It was denied."]) as model:
        summary = backtest("investment_committee", *DAY, servers=[model])
    assert (summary["fills"], summary["orders_denied"]) == (0, 1)


def test_no_decision_is_made_on_half_a_debate(backtest):
    with ModelServer(["facts", "bull", Failure(400)]) as model:
        summary = backtest("investment_committee", *DAY, servers=[model])
    assert [trace.run.agent for trace in traces()] == ROLES[:3] and summary["agent_failures"] == 1


def committee(request):
    """Buys once the evidence shows the year to September 2024."""
    notes = request.context["notes"]
    if not notes:
        income, risks, gdp, _, _ = yield [
            call("sec_statement", symbol="AAPL", statement="income", period="annual", limit=1),
            call("sec_read_filing", symbol="AAPL", query="tariffs China"),
            call("fred_series", series_id="GDP", limit=1),
            call("alpaca_news", symbol="AAPL", days=1),
            call("duckdb_query", sql="SELECT max(time), count(*) FROM bars"),
        ]
        risk = risks["passages"][0]["section"] if "passages" in risks else None
        return {"revenue": income["statements"][0]["revenue"], "risk": risk, "gdp": gdp["rows"][0]}
    if len(notes) == 3 and "391035" in notes[0]["note"] and not request.state["positions"]:
        yield call("orders_submit_order", symbol="AAPL", side="buy", quantity=50, reason="Growth.")
        return "Bought on the annual report."
    return "Nothing to add."


def test_the_committee_meets_for_a_month_on_recorded_evidence_then_replays_offline(
    backtest, shared
):
    month = ("--data", shared / "data" / "daily", "--start", "2024-10-15", "--end", "2024-11-14")
    with EvidenceServer(recorded_world(shared)) as server, ModelServer(committee) as model:
        first = backtest("investment_committee", *month, servers=[server, model])
    assert (first["agent_runs"], first["agent_failures"], first["fills"]) == (23 * 4, 0, 1)
    notes = {t.run.run_id[:8]: json.loads(t.text) for t in traces() if t.run.agent == ROLES[0]}
    assert notes["20241030"]["gdp"][0] == "2024-04-01"  # the next estimate came out that morning
    assert notes["20241031"]["gdp"] == ["2024-07-01", 29349.924]
    assert (notes["20241101"]["revenue"], notes["20241101"]["risk"]) == (383_285_000_000, None)
    assert (notes["20241104"]["revenue"], notes["20241104"]["risk"]) == (391_035_000_000, "1A")
    trades = Path("out/trades.csv").read_text()
    assert "2024-11-04T09:30" in trades
    assert "Bought on the annual report" in Path("out/memory.jsonl").read_text()
    events = load_journal(Path("out/journal.jsonl").read_bytes())
    (sent,) = (e for e in events if isinstance(e, Note) and e.kind == "notification")
    assert "buy AAPL: filled" in sent.text

    again = backtest("investment_committee", *month, "--replay", "only", out="again")
    assert (again["model_calls"], again["agent_runs"]) == (0, first["agent_runs"])
    assert Path("again/trades.csv").read_text() == trades
