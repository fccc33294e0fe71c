"""Agents wired as the daemon wires them: a store, a daily budget and day folders."""

import pytest

from tests.support.desks import Bench
from tests.support.markets import daily
from tests.support.model_server import Reply, call
from tradewarden import Strategy
from tradewarden.agents.records import AgentRecords
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings
from tradewarden.app.wiring import RunContext
from tradewarden.state.sqlite_store import SqliteStore


@pytest.fixture
def bench(calendar):
    return Bench(calendar, daily(calendar, "AAA", [100] * 12))


@pytest.fixture
def start(lab, bench, tmp_path):
    """Each call is a new process on the same store and folder."""
    with SqliteStore(tmp_path / "state.sqlite") as store:

        def started(script, **settings):
            lab.server.script = script
            settings, strategy = load_settings(**lab.server.settings, **settings), Strategy()
            parts = (strategy, bench.view, bench.desk, tmp_path / "agents")
            context = RunContext(
                settings, RunOptions(mode="paper"), *parts, simulated=False, store=store
            )
            context.on_agent_run = lab.results.append
            strategy._attach(context)
            strategy.agents.create("analyst")
            return strategy.agents

        yield started


def test_the_days_budget_survives_a_restart_and_starts_anew_next_day(lab, bench, start):
    def restarted():
        agents = start(
            lambda r: Reply("Hold.", input_tokens=100_000), tradewarden_daily_budget_usd=0.01
        )
        return agents["analyst"].run()

    restarted(), restarted()
    bench.next()
    restarted()
    assert [run.error_code for run in lab.results] == ["", "budget", ""]
    assert len(lab.requests) == 2 and len({run.run_id for run in lab.results}) == 3


def test_live_memory_persists_and_is_bounded_by_the_clock(bench, start):
    standby = start([])
    start([call("memory_write", text="Gaps fade."), "Noted."])["analyst"].run()
    assert [entry.author for entry in standby.memory.search("gaps")] == ["analyst"]
    bench.clock.now -= 1
    assert start([]).memory.search("gaps") == []


def test_day_folders_are_bundled_and_kept_for_the_retention(lab, bench, start, tmp_path):
    agents = start(lambda request: "Hold.", tradewarden_trace_retention_days=1)
    for _ in range(3):
        agents["analyst"].run()
        bench.next()
    folder = tmp_path / "agents"
    assert [path.parent.name for path in folder.glob("*/agent_detail.parquet")] == ["20240104"]
    agents.close()
    assert len([*folder.glob("*/agent_traces.zip")]) == 2
    records = AgentRecords(folder)
    assert records.summaries() == lab.results[1:] and records.summaries(last=1) == lab.results[2:]
    assert [bool(records.trace(run.run_id)) for run in lab.results] == [False, True, True]


def test_a_line_torn_by_a_crash_spoils_no_later_summary(start, tmp_path):
    start(lambda request: "Hold.")["analyst"].run()
    with next(tmp_path.glob("agents/*/agent_run_summaries.jsonl")).open("a") as file:
        file.write('{"format":1,"run_')
    start(lambda request: "Hold.")["analyst"].run()
    assert len(AgentRecords(tmp_path / "agents").summaries()) == 2


def test_a_shutdown_ends_a_run_before_its_tools(lab, start):
    def script(request):
        agents.stop()
        return call("memory_write", text="Too late.")

    agents = start(script)
    assert agents["analyst"].run().payload["error_code"] == "stopped"
    assert len(agents.memory) == 0
