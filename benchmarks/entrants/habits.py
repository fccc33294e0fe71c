"""Strategies that each lean on one feature, for `features.py`."""

from tradewarden import Strategy


class Habit(Strategy):
    parameters = {"sleeptime": "1D"}

    def initialize(self):
        self.sleeptime = self.parameters["sleeptime"]

    def at_the_open(self):
        now = self.get_datetime()
        return (now.hour, now.minute) == (9, 30)


class History(Habit):
    def on_trading_iteration(self):
        for symbol in self.symbols:
            self.get_historical_prices(symbol, 30).close.sum()


class Frames(Habit):
    def on_trading_iteration(self):
        for symbol in self.symbols:
            self.get_historical_prices(symbol, 30).df["close"]


class Indicators(Habit):
    def on_trading_iteration(self):
        for symbol in self.symbols:
            self.indicators.rsi(symbol)
            self.indicators.macd(symbol)


class Brackets(Habit):
    risk = {"max_orders_per_minute": 10_000, "max_orders_per_day": 10_000}

    def on_trading_iteration(self):
        for symbol in self.symbols:
            if self.get_position(symbol) is None:
                price = self.get_last_price(symbol)
                legs = {"stop_loss_price": price * 0.95, "take_profit_price": price * 1.05}
                self.submit_order(self.create_order(symbol, 10, "buy", **legs))


class Rebalance(Habit):
    def on_trading_iteration(self):
        if self.get_datetime().day == 15 and self.at_the_open():
            self.rebalance(dict.fromkeys(self.symbols, 0.9 / len(self.symbols)))


class Query(Habit):
    def on_trading_iteration(self):
        if self.at_the_open():
            self.query(
                "SELECT symbol, avg(close) AS mean FROM bars WHERE time > now() - INTERVAL 30 DAY "
                "GROUP BY symbol ORDER BY mean DESC LIMIT 5"
            )
