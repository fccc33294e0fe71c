import csv
from pathlib import Path

import numpy as np
import pytest

import tradewarden
from tests.support.universes import random_walks


def equity(folder):
    rows = csv.DictReader(Path(folder, "equity.csv").read_text().splitlines())
    return {row["time"][:10]: float(row["equity"]) for row in rows}


def largest_gap(ask, factor_options, *options):
    """Between a factor's equity and its exported strategy's, on any day, as a fraction."""
    factor = ask("factor", *factor_options, *options, "--export", "exported.py", "--no-report")
    engine = ask("--mode", "backtest", "--strategy", "exported.py", *options, "--no-report")
    ours, theirs = equity(factor["folder"]), equity(engine["folder"])
    assert engine["orders_denied"] == 0
    assert engine["fills"] > 10
    assert list(ours) == list(theirs)
    return np.abs(np.divide([*ours.values()], [*theirs.values()]) - 1).max()


def test_the_command_prints_figures_and_writes_a_tear_sheet(cli, ask):
    code, out, _ = cli("factor", "-returns", "--out", "out")
    assert code == 0
    assert "only survivors" in out
    result = ask("factor", "-returns")
    assert result["cached"]
    assert tradewarden.factor("-returns").experiment_id == result["experiment_id"]
    assert f"{result['sharpe']:.2f}" in out
    page = Path("out/tearsheet.html").read_text()
    assert "only survivors" in page
    assert "Rank correlation and its decay" in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("shift(close, -1)",), "Columns: open, high, low, close, volume"),
        (("close", "--quantiles", 1), "--quantiles"),
        (("close", "--slippage-bps", -1), "--slippage-bps"),
        (("close", "--symbols", "DEMO"), "from 2"),
        (("close", "--start", "2030-01-01"), "on no day"),
        (("close", "--data", "nowhere"), "no file or folder"),
        (("close", "--export", "notes.txt"), ".py file"),
    ],
)
def test_bad_input_exits_2_and_leaves_no_folder(cli, arguments, cause):
    code, _, err = cli("factor", *arguments)
    assert code == 2
    assert cause in err
    assert not Path("runs").exists()


def test_an_export_does_not_overwrite_another_file(cli):
    Path("mine.py").write_text("# my work")
    assert cli("factor", "close", "--export", "mine.py")[0] == 2
    assert Path("mine.py").read_text() == "# my work"


@pytest.mark.parametrize(
    ("factor_options", "tolerance"),
    [
        (("momentum_20d", "--long-only"), 0.001),
        (("-rank(close)", "--long-only", "--quantiles", 2, "--rebalance-days", 5), 0.001),
        (("mean_reversion_5d",), 0.005),  # shorts are whole shares
    ],
)
def test_an_exported_strategy_follows_its_factor_through_a_split(ask, factor_options, tolerance):
    window = ("--start", "2023-03-01", "--end", "2023-09-29", "--commission-per-share", 0.005)
    assert largest_gap(ask, factor_options, *window) < tolerance


def write_bars(hours, names, missing=0.0):
    Path("bars").mkdir()
    random = np.random.default_rng(2)
    for name, one in zip(names, random_walks(hours, len(names), 60, seed=2), strict=True):
        days = one.starts.astype("datetime64[s]").astype("datetime64[D]")
        rows = [",".join(map(str, row)) for row in zip(days, *one.values, strict=True)]
        kept = [row for n, row in enumerate(rows) if n > 50 or random.random() >= missing]
        Path(f"bars/{name}.csv").write_text("\n".join(["date,open,high,low,close,volume", *kept]))


def test_an_exported_strategy_follows_its_factor_through_halts(ask, hours):
    write_bars(hours, "ABCDEFGHIJ", missing=0.1)
    options = ("--data", "bars", "--start", "2015-01-20")
    assert largest_gap(ask, ("momentum_5d", "--long-only"), *options) < 0.0005


def test_a_crypto_factor_with_shorts_is_flagged_and_not_exported(cli, hours):
    write_bars(hours, ["BTC-USD", "ETH-USD"])
    assert "cannot be sold short" in cli("factor", "close", "--data", "bars")[1]
    code, _, err = cli("factor", "close", "--data", "bars", "--export", "coins.py")
    assert (code, "--long-only" in err, Path("coins.py").exists()) == (2, True, False)


def test_a_long_only_factor_and_its_strategy_agree_on_real_prices(ask, shared):
    options = ("--data", shared / "data/daily", "--start", "2021-01-04")
    assert largest_gap(ask, ("momentum_20d", "--long-only"), *options) < 0.0005
