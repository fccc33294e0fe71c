"""The moving-average cross on backtrader."""

import time

import backtrader as bt
from common import CASH, has_minutes, read_frames, report


class Cross(bt.Strategy):
    def __init__(self):
        self.fills = 0
        self.averages = [
            (feed, bt.ind.SMA(feed, period=10), bt.ind.SMA(feed, period=30)) for feed in self.datas
        ]

    def next(self):
        for feed, fast, slow in self.averages:
            if not self.getposition(feed):
                if fast[0] > slow[0]:
                    self.buy(feed, size=10)
            elif fast[0] <= slow[0]:
                self.sell(feed, size=10)

    def notify_order(self, order):
        self.fills += order.status == order.Completed


frames, engine = read_frames(), bt.Cerebro(stdstats=False)
timeframe = bt.TimeFrame.Minutes if has_minutes(frames) else bt.TimeFrame.Days
for frame in frames.values():
    engine.adddata(bt.feeds.PandasData(dataname=frame, timeframe=timeframe))
engine.broker.setcash(CASH)
engine.addstrategy(Cross)
began = time.process_time()
(strategy,) = engine.run()
seconds = time.process_time() - began
report(engine_seconds=seconds, fills=strategy.fills, final_equity=engine.broker.getvalue())
