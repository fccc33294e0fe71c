"""No agent: hold each symbol while its fast average is above its slow one."""

from tradewarden import Strategy


class SmaCross(Strategy):
    symbols = ["SPY"]
    parameters = {"fast": 10, "slow": 30, "quantity": 10}

    def initialize(self) -> None:
        self.sleeptime = "1D"

    def on_trading_iteration(self) -> None:
        fast_length, slow_length = self.parameters["fast"], self.parameters["slow"]
        for symbol in self.symbols:
            fast = self.indicators.sma(symbol, fast_length)
            slow = self.indicators.sma(symbol, slow_length)
            if fast is None or slow is None:
                continue
            position = self.get_position(symbol)
            if fast > slow and position is None:
                self.submit_order(self.create_order(symbol, self.parameters["quantity"], "buy"))
            elif fast <= slow and position is not None:
                self.close_position(symbol)
