import csv
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.model_server import API_KEY, Failure, ModelServer, Reply
from tests.support.sweeps import ASKING, TREND, InlineExecutor, strategy_file
from tests.support.universes import day_of, random_walks
from tradewarden import sweep
from tradewarden.app.settings import load_settings
from tradewarden.cli.grid import read_grid
from tradewarden.core.errors import InputError
from tradewarden.research.sweeps.host import shared_settings

pytestmark = pytest.mark.usefixtures("in_process")

HALF_YEAR = ("--start", "2024-01-02", "--end", "2024-06-28")
WEEK = {"start": "2024-03-04", "end": "2024-03-08"}


@pytest.fixture
def model(monkeypatch):
    with ModelServer(lambda request: "buy") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def test_each_trial_equals_a_plain_backtest_and_the_page_has_the_grid(ask):
    file = strategy_file(TREND)
    grid = ("--grid", "weight=0.5,0.9", "--grid", "window=10..30:10")
    result = ask("sweep", "--strategy", file, *grid, *HALF_YEAR, "--out", "out")
    alone = ask(
        *("--mode", "backtest", "--strategy", file, *HALF_YEAR, "--no-report"),
        *("--param", "window=30", "--param", "weight=0.5"),
    )
    assert result["runs"][2]["variant"] == {"weight": 0.5, "window": 30}
    assert result["runs"][2]["final_equity"] == alone["final_equity"]
    assert result["best"]["sharpe"] == max(run["sharpe"] for run in result["runs"])
    assert result["best"]["trials"] == alone["trials"] == 6  # the same backtest is no new trial
    assert len(list(csv.DictReader(Path("out/trials.csv").read_text().splitlines()))) == 6
    assert "weight=0.5" in Path("out/tearsheet.html").read_text()


def test_a_failed_trial_is_reported_and_only_it_runs_again(cli, ask):
    command = ("sweep", "--strategy", strategy_file(TREND), "--grid", "window=10,13,20", *HALF_YEAR)
    code, out, err = cli(*command)
    assert code == 0
    assert "1 of 3 trials failed" in out
    assert "unlucky" in out
    assert "[3/3]" in err
    again = ask(*command)
    assert (again["completed"], again["failed"], again["resumed"]) == (2, 1, 2)
    assert ask(*command, "--fresh")["resumed"] == 0


def test_an_unfinished_sweep_does_not_reuse_trials_after_code_or_bars_change():
    days = [f"2024-03-{day:02}" for day in (4, 5, 6, 7, 8)]

    def attempt(last_close, helper="WEIGHT = 1"):
        rows = [f"{day},10,20,5,{n + 10 if n < 4 else last_close}" for n, day in enumerate(days)]
        Path("DEMO.csv").write_text("\n".join(["Date,Open,High,Low,Close", *rows]))
        strategy_file(helper, "swept_helper.py")
        file = strategy_file(f"import swept_helper\n{TREND}")
        return sweep(file, {"window": [2, 13]}, data="DEMO.csv").resumed

    assert [attempt(11), attempt(11), attempt(12), attempt(12, "WEIGHT = 2")] == [0, 1, 0, 0]


def test_walk_forward_chooses_on_earlier_days_and_reports_later_ones_apart(ask):
    result = ask(
        *("sweep", "--strategy", strategy_file(TREND), "--grid", "window=3,10,60"),
        *("--walk-forward", 3, "--start", "2024-01-01"),
    )
    growth = 1
    for number, fold in enumerate(result["folds"], 1):
        runs = [run for run in result["runs"] if run["fold"] == number]
        training = [run for run in runs if run["phase"] == "train"]
        (test,) = (run for run in runs if run["phase"] == "test")
        assert test["variant"] == max(training, key=lambda run: run["sharpe"])["variant"]
        assert max(run["end"] for run in training) < test["start"] == fold["test"][0]
        growth *= 1 + test["total_return"]
    assert [fold["train"][1] for fold in result["folds"][1:]] == [
        fold["test"][1] for fold in result["folds"][:-1]
    ]
    assert result["out_of_sample"]["total_return"] == pytest.approx(growth - 1)
    assert result["best"]["sharpe"] == max(row["sharpe"] for row in result["variants"])
    assert result["out_of_sample"]["end"] == "2024-12-31"


def test_what_follows_a_training_window_does_not_change_its_choice(hours):
    (walk,), options = random_walks(hours, 1, 90, seed=1), {"walk_forward": 1, "data": "DEMO.csv"}
    results = []
    for later in (1, 1.02 ** np.arange(45)):
        closes = walk.values[3] * np.append(np.ones(45), np.ones(45) * later)
        rows = [f"{day_of(hours, n)},{c},{c},{c},{c}" for n, c in enumerate(closes)]
        Path("DEMO.csv").write_text("\n".join(["Date,Open,High,Low,Close", *rows]))
        results.append(sweep(strategy_file(TREND), {"window": [2, 5, 9]}, **options))
    calm, rising = results
    assert (calm.variants, calm.folds[0].chosen) == (rising.variants, rising.folds[0].chosen)
    assert calm.out_of_sample.total_return < rising.out_of_sample.total_return


def test_the_heat_map_stays_a_grid_whichever_axis_is_long():
    grid = {"weight": [0.5, 0.9], "window": range(14, 35)}
    result = sweep(strategy_file(TREND), grid, start="2024-10-01")
    heat = result.tear_sheet().partition('<table class="heat')[2].partition("</table>")[0]
    rows = [re.findall(r">([^<>]*)</t[hd]>", row) for row in heat.split("</tr>")[:-1]]
    assert (rows[0], len(rows)) == (["weight", "0.5", "0.9"], 22)
    assert rows[2] == ["window=15", *(f"{result.variants[n].sharpe:.2f}" for n in (1, 22))]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("10..30:10", [10, 20, 30]),
        ("0.1..0.3:0.1", [0.1, 0.2, 0.3]),
        ("1, 2.5, true", [1, 2.5, True]),
        ("[1,2],[3]", [[1, 2], [3]]),
        ("corr(close,shift(open,1),5), volume,", ["corr(close,shift(open,1),5)", "volume"]),
    ],
)
def test_grid_values_are_read_as_typed(text, values):
    assert list(read_grid([f"x={text}"])["x"]) == values


def test_a_sweep_warns_of_hindsight_and_shows_whose_agents_failed(model):
    turns = itertools.count()
    model.script = lambda request: Failure(400) if next(turns) == 1 else "buy"
    result = sweep(strategy_file(ASKING), models=["local/a", "local/b"], **WEEK)
    assert [row.agent_failures for row in result.variants] == [1, 0]
    assert "Failed agent runs" in result.tear_sheet()
    assert any("knowledge cutoff" in warning for warning in result.warnings)


def test_models_for_a_strategy_with_no_agent_are_said_to_be_idle():
    result = sweep(strategy_file(TREND), models=["local/a", "local/b"], **WEEK)
    assert "No agent ran" in result.warnings[0]


def test_a_rolling_training_window_keeps_its_length(hours):
    result = sweep(
        strategy_file(TREND), {"window": [5, 9]}, walk_forward=2, train_days=20, start="2024-09-03"
    )
    assert [fold.train for fold in result.folds] == [
        ("2024-09-03", "2024-09-30"),
        ("2024-10-17", "2024-11-13"),
    ]


def test_repeats_show_how_much_a_models_decisions_vary(model):
    turns = itertools.count()
    model.script = lambda request: "hold" if next(turns) in (1, 6, 7) else "buy"
    (row,) = sweep(strategy_file(ASKING), repeats=2, **WEEK).variants
    assert len(model.requests) == 10
    assert row.agreement == 3 / 4  # both hold on the second day; they differ on the third
    assert row.sharpe_std > 0


def test_models_and_prompts_are_swept_and_each_prompt_is_a_trial(model, ask):
    model.script = lambda request: "buy" if "Be bold" in request.system else "hold"
    Path("bold.txt").write_text("\ufeffBe bold.\r\n")
    Path("shy.txt").write_text("Be shy.")
    result = ask(
        *("sweep", "--strategy", strategy_file(ASKING), "--start", "2024-12-24"),
        *("--models", "local/a,local/b", "--prompts", "adviser=bold.txt,shy.txt"),
    )
    assert {request.model for request in model.requests} == {"a", "b"}
    assert [run["fills"] for run in result["runs"]] == [5, 0, 5, 0]
    assert result["best"]["trials"] == 4


def test_one_budget_binds_all_trials_and_is_remembered_when_the_sweep_resumes(model, cli, ask):
    model.script = lambda request: Reply("buy", input_tokens=100_000, output_tokens=0)  # one cent
    command = ("sweep", "--strategy", strategy_file(ASKING), "--grid", "size=1,2,3")
    command += ("--start", WEEK["start"], "--end", WEEK["end"])
    for _ in range(2):
        code, _, err = cli(*command, "--budget-usd", 0.07)
        assert (code, len(model.requests)) == (1, 7)
        assert "higher --budget-usd" in err
    result = ask(*command, "--budget-usd", 1)
    assert (result["completed"], result["resumed"], len(model.requests)) == (3, 1, 15)
    assert result["cost_usd"] == pytest.approx(0.15)


def test_no_key_travels_to_a_worker_or_into_the_log(model, home):
    executor, own_key = InlineExecutor(), "hardcoded0123456789"
    file = strategy_file(f'NEWS_API_KEY = "{own_key}"\n{ASKING}')
    result = sweep(file, {"size": [1]}, executor=executor, **WEEK)
    assert result.completed == 1
    assert API_KEY.encode() not in executor.sent[0]
    logged = (home / "experiments.db").read_bytes()
    assert API_KEY.encode() not in logged
    assert own_key.encode() not in logged
    remote = shared_settings(load_settings(), local=False)
    assert not [name for name in remote if name.endswith(("_url", "_key", "_home", "_secret"))]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "nothing to sweep"),
        (("--grid", "window"), "NAME=A,B"),
        (("--grid", "window=1", "--grid", "window=2"), "twice"),
        (("--grid", "window=9..1"), "from low to high"),
        (("--grid", "weight=0.1..0.9"), "0.1..0.5:0.1"),
        (("--grid", "window=1,2", "--param", "window=3"), "both --grid and --param"),
        (("--models", "local/a", "--model", "local/b"), "not both"),
        (("--grid", "windw=1,2"), "no parameter windw"),
        (("--grid", "window=1..999999999999"), "from 1 to 10,000 values"),
        (("--grid", "window=1..200", "--grid", "weight=1..200"), "at most 10,000 trials"),
        (("--grid", "window=1,2", "--repeats", 0), "at least 1"),
        (("--grid", "window=1,2", "--walk-forward", 400), "too few"),
        (("--grid", "window=1,2", "--train-days", 50), "needs --walk-forward"),
        (("--grid", "window=1,2", "--budget-usd", "nan"), "cannot be nan"),
        (("--grid", "window=1,2", "--symbols", "NONE"), "has no NONE"),
        (("--prompts", "trader=missing.txt"), "cannot read the prompt"),
    ],
)
def test_a_bad_sweep_exits_2_with_its_cause_and_leaves_no_folder(cli, arguments, cause):
    code, _, err = cli("sweep", "--strategy", strategy_file(TREND), *arguments)
    assert code == 2
    assert cause in err
    assert not Path("runs").exists()


def test_a_script_that_sweeps_without_a_main_guard_is_told_so(cli):
    file = strategy_file(
        f"{TREND}\nimport tradewarden\ntradewarden.sweep(Trend, {{'window': [2]}})"
    )
    code, _, err = cli("sweep", "--strategy", file, "--grid", "window=2")
    assert code == 2
    assert "__main__" in err


def test_an_edit_to_a_prompt_outside_the_strategy_file_is_another_trial(model, ask):
    file = strategy_file(ASKING.replace('"Say buy or hold."', 'open("prompt.txt").read()'))
    counts = []
    for text in ("Be bold.", "Be bold.", "Be very bold."):
        Path("prompt.txt").write_text(text)
        done = ask("--mode", "backtest", "--strategy", file, "--start", "2024-12-24", "--no-report")
        counts.append(done["trials"])
    assert counts == [1, 1, 2]


def test_prompts_for_an_agent_that_does_not_exist_are_refused(model):
    with pytest.raises(InputError, match="advisor"):
        sweep(strategy_file(ASKING), prompts={"advisor": ["Be bold.", "Be shy."]}, **WEEK)
