"""The moving-average cross on LumiBot."""

import time

from common import read_frames, report
from lumibot.strategies import Strategy
from lumibot_setup import run


class Cross(Strategy):
    fills = 0

    def initialize(self):
        self.sleeptime = "1M" if self.parameters["step"] == "minute" else "1D"
        self.minutes_before_closing = 0
        self.began = time.process_time()

    def on_trading_iteration(self):
        for symbol in self.parameters["symbols"]:
            bars = self.get_historical_prices(symbol, 30, self.parameters["step"])
            if bars is None or len(closes := bars.df["close"].to_numpy()) < 30:
                continue
            rising, position = closes[-10:].mean() > closes.mean(), self.get_position(symbol)
            if rising != bool(position and position.quantity):
                self.submit_order(self.create_order(symbol, 10, "buy" if rising else "sell"))

    def on_filled_order(self, position, order, price, quantity, multiplier):
        self.fills += 1

    def on_strategy_end(self):
        self.ended = time.process_time()


strategy = run(Cross, read_frames())
seconds = strategy.ended - strategy.began
report(engine_seconds=seconds, fills=strategy.fills, final_equity=strategy.get_portfolio_value())
