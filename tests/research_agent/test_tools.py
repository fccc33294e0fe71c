import json
from pathlib import Path

import pytest

from tests.support.daemons import World
from tests.support.markets import daily
from tests.support.research import STOCKS, act, comparing, factor_call, final, in_order
from tests.support.sweeps import ASKING, TREND, InlineExecutor, strategy_file
from tradewarden import Strategy
from tradewarden.state.runs import Runs

QUESTION = "Compare 20-day momentum with 5-day reversal on AAPL, MSFT and NVDA in 2023"
YEAR = {"start": "2023-01-01", "end": "2023-12-31"}


@pytest.fixture
def executor(monkeypatch):
    inline = InlineExecutor()
    monkeypatch.setattr("tradewarden.research.agent.worker.open_executor", lambda *_: inline)
    return inline


def results_of(lab, *batches, arguments=()):
    lab.agent = in_order(*batches, final("Done."))
    run = lab.research("Go", *arguments)
    return run, lab.asked("agent")[-1].results


def on_first_result(tool):
    return lambda request: act((tool, {"handle": request.results[0]["handle"]}))


@pytest.mark.parametrize("real", [False, True])
def test_the_answers_figures_equal_those_of_the_factor_command(lab, cli, request, real):
    data = request.getfixturevalue("shared") / "data" / "daily" if real else "sample"
    symbols = ["AAPL", "MSFT", "NVDA"] if real else STOCKS
    lab.agent = comparing(symbols)
    run = lab.research(QUESTION, "--data", data)
    assert run["unverified_figures"] == [] and len(run["figures"]) == 4
    for figure in run["figures"]:
        logged = json.loads(cli("experiments", "show", figure["experiment_id"], "--json")[1])
        window = ("--start", "2023-01-01", "--end", "2023-12-31", "--symbols", ",".join(symbols))
        _, out, _ = cli("factor", logged["name"], "--data", data, *window, "--fresh", "--json")
        assert figure["value"] == json.loads(out)[figure["field"]]
    assert {*run["experiments"].values()} == {"momentum_20d", "mean_reversion_5d"}
    assert not any(str(data).encode() in r.raw for r in lab.requests if real)


def test_an_invented_figure_is_flagged_beside_the_linked_ones(lab, cli):
    lab.agent = in_order(
        act(factor_call()), lambda r: final(f"Sharpe {r.results[0]['sharpe']:.2f}, alpha 77.7%.")
    )
    code, out, _ = cli("research", "Go")
    assert code == 0
    assert " [1], alpha 77.7% [unverified]." in out
    assert "[1] momentum_20d: tradewarden experiments show" in out
    assert "Caveat: These prices are synthetic" in out


def test_one_backtest_in_two_spellings_is_launched_once(lab, executor):
    call = ("backtest_strategy", {"strategy": "Trend", **YEAR})
    again = ("backtest_strategy", {"strategy": "Trend", "parameters": {"window": 20}, **YEAR})
    sheet = on_first_result("make_tear_sheet")
    arguments = ("--strategy", strategy_file(TREND))
    run, results = results_of(lab, act(call, call), act(again), sheet, arguments=arguments)
    assert len(executor.sent) == len(run["experiments"]) == 1
    assert results[0] == results[1] == results[2] and results[0]["fills"] > 0
    assert "Trend" in Path(run["tear_sheets"][0]).read_text()


def test_a_sweep_runs_in_other_processes_and_is_read_back(lab, store):
    call = ("sweep", {"strategy": "Trend", "grid": {"window": [10, 20]}, **YEAR})
    read = on_first_result("read_experiment")
    arguments = ("--strategy", strategy_file(TREND), "--workers", 1)
    run, (swept, whole) = results_of(lab, act(call), read, arguments=arguments)
    assert swept["completed"] == len(whole["variants"]) == 2
    kinds = [event.kind for event in Runs(store).events(run["id"])]
    assert kinds[kinds.index("computing") + 1] == "tool"


def test_a_walk_forward_sweep_is_headed_by_its_out_of_sample_result(lab, cli, executor):
    given = {"strategy": "Trend", "grid": {"window": [10, 20]}, "walk_forward": 2, **YEAR}
    lab.router = {"action": "Call Tool", "toolName": "sweep", "input": given}
    run = lab.research("Sweep it", "--strategy", strategy_file(TREND))
    sharpe = run["reply"]["result"]["out_of_sample"]["sharpe"]
    shown = cli("research", "show", run["id"])[1].partition("Trend, out of sample:\n")[2]
    assert f"  Sharpe: {sharpe:.2f}\n" in shown


def test_a_backtests_own_agents_spend_from_the_runs_ceiling(lab, executor, store):
    lab.other = "hold"
    days = {"start": "2023-03-01", "end": "2023-03-03"}
    call = ("backtest_strategy", {"strategy": "Asking", **days})
    run, _ = results_of(lab, act(call), arguments=("--strategy", strategy_file(ASKING)))
    assert len(lab.asked("other")) == 3
    assert run["cost_usd"] > Runs(store).get(run["id"]).cost_usd * 1.01


def test_paths_and_other_runs_handles_are_refused(lab):
    _, (theirs, tested) = results_of(lab, act(("fetch_bars", {"symbols": STOCKS}), factor_call()))
    _, refused = results_of(
        lab,
        act(
            ("backtest_factor", {"factor": "returns", "universe": theirs["handle"]}),
            ("read_experiment", {"handle": tested["handle"]}),
            ("backtest_strategy", {"strategy": str(strategy_file(TREND))}),
            ("fetch_bars", {"symbols": ["../DEMO"]}),
            ("orders_submit_order", {"symbol": "DEMO"}),
        ),
    )
    codes = "unknown_handle unknown_handle unknown_strategy invalid_arguments unknown_tool"
    assert [result["error"] for result in refused] == codes.split()


def test_plain_text_input_becomes_validated_arguments_by_the_tools_own_prompt(lab):
    lab.other = lambda r: {"factor": "returns", "symbols": STOCKS} if r.steps else {"factor": 3}
    _, (result,) = results_of(lab, act(("backtest_factor", "yesterday's return on the stocks")))
    assert result["name"] == "returns"
    first, retry = lab.asked("other")
    assert "tool backtest_factor" in first.system and "yesterday's return" in first.prompt
    assert "not of type 'string'" in retry.results[0]


def test_plain_text_that_never_fits_runs_nothing(lab):
    lab.other = "I cannot."
    run, (result,) = results_of(lab, act(("backtest_factor", "something")))
    assert result["error"] == "invalid_arguments" and run["experiments"] == {}


def test_old_payloads_stay_out_of_later_prompts_but_keep_their_handles(lab):
    _, results = results_of(lab, *(act(factor_call(f"momentum_{n}d")) for n in range(5, 10)))
    assert [[*result] == ["excerpt"] for result in results] == [True, True, False, False, False]
    assert results[0]["excerpt"].startswith('{"handle":"experiment_')


def test_no_tool_reads_past_the_runs_end(lab):
    late = {"symbols": STOCKS, "end": "2024-12-31"}
    _, (bars, values, tested, rows) = results_of(
        lab,
        act(
            ("fetch_bars", late),
            ("compute_factor", {"expression": "momentum_20d"}),
            factor_call(end="2024-12-31"),
            ("duckdb_query", {"sql": "select max(time)::date::text from bars"}),
        ),
        arguments=("--end", "2022-06-30", "--symbols", ",".join(STOCKS)),
    )
    last = (bars["coverage"]["GROWTH"]["last"], values["day"], tested["end"], rows["rows"][0][0])
    assert last == ("2022-06-30",) * 4


def test_a_factors_handle_carries_its_universe(lab):
    _, results = results_of(
        lab,
        act(("fetch_bars", {"symbols": STOCKS, **YEAR})),
        lambda r: act(
            ("compute_factor", {"expression": "returns", "universe": r.results[0]["handle"]})
        ),
        lambda r: act(("backtest_factor", {"factor": r.results[1]["handle"]})),
    )
    assert sorted(results[1]["values"]) == STOCKS
    assert (results[2]["start"], results[2]["end"]) == ("2023-01-03", "2023-12-29")


class Idle(Strategy):
    symbols = ["SPY"]
    risk = {"max_order_notional": 5000}

    def on_trading_iteration(self):
        pass


def test_a_staged_order_waits_for_a_person_and_the_gate(lab, cli, calendar, monkeypatch):
    series = daily(calendar, "SPY", [100] * 30)
    bar = int(series.starts[-1])
    with World(series, now=bar - 60) as world:
        with world.leader(Idle) as leader:
            world.wake(leader, bar)
        world.export(monkeypatch)
        order = {"symbol": "SPY", "side": "buy", "quantity": 10, "reason": "asked"}
        run, (staged, again, too_big, portfolio) = results_of(
            lab,
            act(
                ("stage_order", order),
                ("stage_order", order),
                ("stage_order", order | {"quantity": 500}),
                ("read_portfolio", {}),
            ),
        )
        assert staged == again and staged["status"] == "pending_approval"
        assert too_big["status"] == "denied"
        assert staged["note"] in run["warnings"][0] and "(denied)" in run["warnings"][1]
        assert [each["status"] for each in portfolio["orders"]] == ["pending_approval"]
        assert world.sim.placed() == []
        assert cli("approve", staged["note"].partition(":")[0])[0] == 0
        assert len(world.sim.placed()) == 1


def test_a_batch_uses_the_last_universe_and_counts_all_its_trials(lab):
    _, (_, first, second) = results_of(
        lab,
        act(("fetch_bars", {"symbols": STOCKS, **YEAR})),
        act(*(("backtest_factor", {"factor": name}) for name in ("returns", "momentum_5d"))),
    )
    assert (first["symbols"], first["end"]) == (STOCKS, "2023-12-29")
    assert first["trials"] == second["trials"] == 2


def test_a_failed_computation_is_reported_and_may_be_tried_again(lab, executor):
    call = act(("backtest_strategy", {"strategy": "Trend", "parameters": {"window": 13}}))
    _, results = results_of(lab, call, call, arguments=("--strategy", strategy_file(TREND)))
    assert all("unlucky" in result["message"] for result in results)
    assert len(executor.sent) == 2


def test_sql_sees_the_whole_source_when_no_universe_is_named(lab):
    sql = "select count(distinct symbol) > 3 from bars"
    assert results_of(lab, act(("duckdb_query", {"sql": sql})))[1][0]["rows"] == [[True]]
