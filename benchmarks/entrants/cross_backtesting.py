"""The moving-average cross on backtesting.py, which runs one symbol at a time."""

import time

import pandas as pd
from backtesting import Backtest, Strategy
from backtesting import backtesting as engine
from common import CASH, read_frames, report


def average(values, length):
    return pd.Series(values).rolling(length).mean()


class Cross(Strategy):
    def init(self):
        self.fast = self.I(average, self.data.Close, 10)
        self.slow = self.I(average, self.data.Close, 30)

    def next(self):
        if not self.position:
            if self.fast[-1] > self.slow[-1]:
                self.buy(size=10)
        elif self.fast[-1] <= self.slow[-1]:
            self.position.close()


def timed_statistics(*arguments, **keywords):
    began = time.process_time()
    stats = compute_stats(*arguments, **keywords)
    in_statistics.append(time.process_time() - began)
    return stats


# `run` ends by computing its statistics, so the loop is also reported without them.
compute_stats, engine.compute_stats = engine.compute_stats, timed_statistics
seconds, fills, profit, in_statistics = 0, 0, 0, []
for frame in read_frames().values():
    test = Backtest(frame, Cross, cash=CASH)
    began = time.process_time()
    stats = test.run()
    seconds += time.process_time() - began
    fills += 2 * len(stats._strategy.closed_trades) + len(stats._strategy.trades)
    profit += stats["Equity Final [$]"] - CASH
loop = seconds - sum(in_statistics)
report(engine_seconds=seconds, loop_seconds=loop, fills=fills, final_equity=CASH + profit)
