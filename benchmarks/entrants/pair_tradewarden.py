"""The two agents on tradewarden."""

import sys
from pathlib import Path

from pair import SYMBOL, Pair, time_backtest

from tradewarden import Strategy


class Agents(Pair, Strategy):
    symbols = [SYMBOL]


# LumiBot first wakes on the second bar.
second_day = Path(sys.argv[1], f"{SYMBOL}.csv").read_text().splitlines()[2][:10]
time_backtest(lambda: Agents.backtest(sys.argv[1], second_day, slippage_bps=0, report=False))
