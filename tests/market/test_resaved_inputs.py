"""A backtest from a bar file, a policy file and `.env`, each saved as editors save them."""

from pathlib import Path

import pytest

STRATEGY = """
from tradewarden import Strategy

class Buyer(Strategy):
    symbols = ["X"]

    def on_trading_iteration(self):
        self.submit_order(self.create_order("X", 10, "buy"))
"""
CLEAN = {
    "my bars.csv": "date,open,high,low,close\n"
    + "".join(f"2024-03-{day},{day}.5,20,9,{day}.25\n" for day in (11, 12, 13)),
    "policy.toml": "max_order_notional = 130\nallow_short = false\n",
    ".env": "BACKTESTING_DATA_SOURCE=my bars.csv\n",
}
EDITORS = {
    "clean": lambda text: text,
    "notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "loose": lambda text: "# März\n\n" + text.replace("\n", "  \n\n").replace("=", " = "),
}


@pytest.fixture
def backtest(cli):
    def run(name, content):
        Path("buyer.py").write_text(STRATEGY)
        for each, text in CLEAN.items():
            Path(each).write_bytes(content if each == name else text.encode())
        options = "--strategy buyer.py --risk policy.toml --slippage-bps 0 --out out --no-report"
        return cli("--mode", "backtest", *options.split())

    return run


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, save(text)) for name, text in CLEAN.items() for save in EDITORS.values()),
        ("my bars.csv", CLEAN["my bars.csv"].replace(",", ";").replace(".", ",")),
        (".env", 'export backtesting_data_source="my bars.csv" # mine'),
    ],
)
def test_a_resaved_input_gives_the_same_trades(backtest, name, text):
    code, _, err = backtest(name, text.encode())
    assert code == 0, err
    fills = Path("out/trades.csv").read_text().splitlines()[1:]
    assert [float(fill.split(",")[4]) for fill in fills] == [11.5, 12.5]


@pytest.mark.parametrize("name", CLEAN)
def test_an_input_saved_as_utf_16_is_refused_by_name(backtest, name):
    code, _, err = backtest(name, CLEAN[name].encode("utf-16"))
    assert code == 2
    assert name in err and "UTF-8" in err
