"""The moving-average cross on backtesting.py, which runs one symbol at a time."""

import time

import pandas as pd
from backtesting import Backtest, Strategy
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


seconds, fills, profit = 0, 0, 0
for frame in read_frames().values():
    test = Backtest(frame, Cross, cash=CASH)
    began = time.process_time()
    stats = test.run()
    seconds += time.process_time() - began
    fills += 2 * len(stats._strategy.closed_trades) + len(stats._strategy.trades)
    profit += stats["Equity Final [$]"] - CASH
report(engine_seconds=seconds, fills=fills, final_equity=CASH + profit)
