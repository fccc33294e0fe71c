import json
import shutil

import pytest

WINDOW = ("--start", "2015-01-02", "--end", "2024-12-31", "--slippage-bps", 0)


@pytest.mark.parametrize(
    ("files", "equity"), [(["SPY.csv", "SPY_dividends.csv"], 102_541.45), (["SPY.csv"], 102_142.60)]
)
def test_the_average_cross_on_spy_gives_the_known_result(cli, shared, tmp_path, files, equity):
    for name in files:
        shutil.copy(shared / "data" / "daily" / name, tmp_path)
    run = ("--mode", "backtest", "--strategy", "sma_cross", "--symbols", "SPY", "--data", tmp_path)
    summary = json.loads(cli(*run, *WINDOW, "--no-report", "--json")[1])
    assert (summary["fills"], summary["final_equity"]) == (78, equity)
    missing = "missing_dividends" in [doubt["code"] for doubt in summary["doubts"]]
    assert missing == (len(files) == 1)
