import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support.sweeps import TREND, InlineExecutor, strategy_file
from tradewarden.app.experiments import open_log
from tradewarden.app.loading import load_strategy
from tradewarden.core.errors import InputError
from tradewarden.report.deflated import Moments, deflated_sharpe
from tradewarden.research.experiments import describe, tear_sheet
from tradewarden.research.sweeps.api import backtest_on, sweep
from tradewarden.state.experiments import DataUsed, Experiment, ExperimentLog

BACKTEST = ("--mode", "backtest", "--start", "2024-01-02", "--end", "2024-06-28", "--no-report")


def test_the_deflated_sharpe_ratio_of_bailey_and_lopez_de_prados_example():
    moments = Moments(sharpe=2.5, periods=1250, periods_per_year=250, skew=-3, kurtosis=10)
    assert deflated_sharpe(moments, trials=100, variance=0.5) == pytest.approx(0.9004, abs=5e-5)


def add(log, key, sharpe, digests, source="folder", days=("2020", "2024"), years=5):
    data = DataUsed(source, digests)
    first, last = days
    place = {"data_hash": data.hash, "first_day": first, "last_day": last}
    made = Experiment(kind="factor", name=key, key=key, sharpe=sharpe, years=years, **place)
    log.save(made, data)
    return made


def test_trials_are_those_that_share_a_series_and_a_day(tmp_path):
    with ExperimentLog(tmp_path / "log.db") as log:
        first = add(log, "first", 1.0, {"A": "a1", "B": "b1"})
        add(log, "first", 1.0, {"A": "a1", "B": "b1"})
        add(log, "fewer symbols", 0.5, {"A": "a1"})
        add(log, "a file that has grown", -0.2, {"B": "b2"})
        add(log, "a copy elsewhere", 0.1, {"B": "b1"}, source="copy")
        add(log, "other data under one name", 9, {"A": "zz"}, source="other")
        add(log, "other years", 9, {"A": "a1"}, days=("2010", "2014"))
        assert log.trials(first, 5) == (4, pytest.approx(np.var([1, 0.5, -0.2, 0.1], ddof=1)))


def test_a_one_week_trial_does_not_swamp_the_spread_of_five_year_ones(tmp_path):
    with ExperimentLog(tmp_path / "log.db") as log:
        long = add(log, "long", 0.5, {"A": "a"})
        add(log, "week", 8.0, {"A": "a"}, years=0.02)
        assert log.trials(long, 5).variance < 0.25


def test_many_writers_lose_nothing(tmp_path):
    def write(number):
        with ExperimentLog(tmp_path / "log.db") as log:
            add(log, str(number), number, {"A": "a"})

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(24)))
    with ExperimentLog(tmp_path / "log.db") as log:
        assert len(log.recent()) == 24


def test_a_newer_log_is_refused_and_a_broken_one_is_named(tmp_path, home, cli):
    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer tradewarden"):
        ExperimentLog(tmp_path / "log.db")
    (home / "experiments.db").write_text("not a database" * 100)
    code, _, err = cli("experiments")
    assert (code, "cannot use the experiment log" in err) == (1, True)


def test_factors_and_backtests_are_listed_shown_and_counted_together(ask, cli):
    factor = ask("factor", "momentum_20d")
    backtest = ask(*BACKTEST, "--strategy", strategy_file(TREND))
    assert [found["kind"] for found in ask("experiments")] == ["backtest", "factor"]
    shown = ask("experiments", "show", factor["experiment_id"][:8])
    assert shown["results"]["sharpe"] == factor["sharpe"]
    assert (factor["trials"], shown["results"]["trials"], backtest["trials"]) == (1, 2, 2)
    assert "momentum_20d" in cli("experiments")[1]
    assert "after 2 trials" in cli("experiments", "show", backtest["experiment_id"])[1]
    assert cli("experiments", "show", factor["experiment_id"], "--out", "again")[0] == 0
    assert "after 2 trials" in Path("again/tearsheet.html").read_text()
    assert cli("experiments", "show", "' OR 1 --")[0] == 2


def test_a_backtest_reruns_from_its_logged_code_and_policy_after_both_are_edited(ask):
    Path("risk.toml").write_text("max_position_pct = 95")
    command = (*BACKTEST, "--strategy", strategy_file(TREND), "--risk", "risk.toml")
    first = ask(*command)
    strategy_file(TREND.replace('"window": 20', '"window": 7'))
    assert ask(*command)["trials"] == 2
    Path("risk.toml").write_text("max_position_pct = 1")
    again = ask("experiments", "rerun", first["experiment_id"], "--no-report")
    assert (again["identical"], again["changes"], again["sharpe"]) == (True, [], first["sharpe"])
    assert ask("experiments", "show", again["experiment_id"])["results"]["trials"] == 2


def test_a_sweep_and_its_trials_rerun_after_the_file_is_gone(ask, cli, in_process):
    file = strategy_file(TREND)
    command = ("sweep", "--strategy", file, "--grid", "window=5,9", "--walk-forward", 2)
    result = ask(*command, "--start", "2024-07-01", "--no-report")
    file.unlink()
    assert len(ask("experiments", "--sweep", result["experiment_id"])) == 6
    assert "train 2" in cli("experiments", "--sweep", result["experiment_id"])[1]
    assert "train 2" not in cli("experiments")[1]
    assert "Out of sample" in cli("experiments", "show", result["experiment_id"])[1]
    for identifier in (result["experiment_id"], result["best"]["experiment_id"]):
        assert ask("experiments", "rerun", identifier, "--no-report")["identical"]


def test_a_rerun_of_a_factor_says_when_the_data_has_changed(ask):
    def write(symbol, closes):
        rows = [f"2024-03-{day:02},{c},{c},{c},{c}" for day, c in enumerate(closes, 4)]
        Path(f"bars/{symbol}.csv").write_text("\n".join(["Date,Open,High,Low,Close", *rows]))

    Path("bars").mkdir()
    write("A", [10, 11, 12, 11, 13])
    write("B", [9, 9, 8, 9, 7])
    identifier = ask("factor", "close", "--data", "bars")["experiment_id"]
    assert ask("experiments", "rerun", identifier)["identical"]
    with Path("bars/A.csv").open("a") as file:
        file.write("\n2024-03-11,9,9,9,9")
    grown = ask("experiments", "rerun", identifier)
    assert grown["identical"]
    assert ask("experiments", "show", grown["experiment_id"])["results"]["trials"] == 1
    write("B", [9, 9, 8, 9, 10])
    again = ask("experiments", "rerun", identifier)
    assert (again["identical"], again["changes"]) == (False, ["data"])


def test_a_backtest_is_logged_whatever_its_parameters_hold(ask):
    odd = "{1: {2, 3}}, 'b': numpy.arange(2), 'c': Path('x'), 'd': 10**30, 'e': len, 'f': b'x'"
    source = "import numpy\n" + TREND.replace('"gate": ""', f'"gate": "", "a": {odd}')
    identifier = ask(*BACKTEST, "--strategy", strategy_file(source))["experiment_id"]
    logged = ask("experiments", "show", identifier)["inputs"]["receipt"]["parameters"]
    assert (logged["a"], logged["b"], logged["c"]) == ({"1": [2, 3]}, [0, 1], "x")


def test_the_same_backtest_from_python_and_from_the_command_line_is_one_trial(ask):
    ask(*BACKTEST, "--strategy", file := strategy_file(TREND))
    again = load_strategy(str(file)).backtest(None, "2024-01-01", "2024-06-30", quiet=True)
    assert again["trials"] == 1


def test_a_backtest_on_an_executor_keeps_its_tear_sheet_and_reruns(settings, ask):
    made = backtest_on(InlineExecutor(), strategy_file(TREND), start="2024-10-01")
    with open_log(settings) as log:
        assert [experiment.kind for experiment in log.recent()] == ["backtest"]
        assert "1 trial" in tear_sheet(log, made.id)
    assert ask("experiments", "rerun", made.id, "--no-report")["identical"]


def test_another_log_adopts_a_sweep_whole_and_only_once(settings, tmp_path):
    options = {"executor": InlineExecutor(), "start": "2024-10-01"}
    identifier = sweep(strategy_file(TREND), {"window": [5, 9]}, **options).experiment_id
    with open_log(settings) as here, ExperimentLog(tmp_path / "there.db") as there:
        for _ in range(2):
            there.adopt(here.export(identifier))
        assert there.recent() == here.recent()
        assert describe(there, identifier)["results"]["best"]["trials"] == 2
        assert tear_sheet(there, identifier) == tear_sheet(here, identifier)
