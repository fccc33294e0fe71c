"""The moving-average cross, for the `tradewarden` command or to run as a script."""

import sys

from tradewarden import Strategy


class Cross(Strategy):
    parameters = {"sleeptime": "1D"}

    def initialize(self):
        self.sleeptime = self.parameters["sleeptime"]

    def on_trading_iteration(self):
        for symbol in self.symbols:
            fast, slow = self.indicators.sma(symbol, 10), self.indicators.sma(symbol, 30)
            if slow is None:
                continue
            if self.get_position(symbol) is None:
                if fast > slow:
                    self.submit_order(self.create_order(symbol, 10, "buy"))
            elif fast <= slow:
                self.submit_order(self.create_order(symbol, 10, "sell"))


if __name__ == "__main__":
    options = {"cash": 10_000_000, "slippage_bps": 0, "report": False}
    Cross.backtest(sys.argv[1], parameters={"sleeptime": sys.argv[2]}, **options)
