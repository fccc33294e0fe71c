"""The moving-average cross on NautilusTrader."""

import time

from common import CASH, has_minutes, read_frames, report
from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
from nautilus_trader.config import LoggingConfig
from nautilus_trader.indicators import SimpleMovingAverage
from nautilus_trader.model import Bar, BarType, InstrumentId, Money, Price, Quantity, Symbol, Venue
from nautilus_trader.model.currencies import USD
from nautilus_trader.model.enums import AccountType, OmsType, OrderSide
from nautilus_trader.model.instruments import Equity
from nautilus_trader.trading.strategy import Strategy

VENUE = Venue("SIM")


class Cross(Strategy):
    def __init__(self, bar_types, last_time):
        super().__init__()
        self.last_time, self.fills, self.profit = last_time, 0, 0.0
        self.averages = {k: (SimpleMovingAverage(10), SimpleMovingAverage(30)) for k in bar_types}

    def on_start(self):
        for bar_type, averages in self.averages.items():
            for average in averages:
                self.register_indicator_for_bars(bar_type, average)
            self.subscribe_bars(bar_type)

    def on_bar(self, bar):
        fast, slow = self.averages[bar.bar_type]
        instrument = bar.bar_type.instrument_id
        if bar.ts_event == self.last_time:  # elsewhere, an order on the last close cannot fill
            self.profit += float(self.portfolio.net_position(instrument)) * float(bar.close)
        elif slow.initialized and (fast.value > slow.value) == self.portfolio.is_flat(instrument):
            side = OrderSide.BUY if fast.value > slow.value else OrderSide.SELL
            self.submit_order(self.order_factory.market(instrument, side, Quantity.from_int(10)))

    def on_order_filled(self, fill):
        self.fills += 1
        self.profit += float(fill.last_qty) * float(fill.last_px) * (-1 if fill.is_buy else 1)


frames = read_frames()
engine = BacktestEngine(BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True)))
engine.add_venue(VENUE, OmsType.NETTING, AccountType.CASH, [Money(CASH, USD)], base_currency=USD)
bar_types = []
for name, frame in frames.items():
    identity, tick = InstrumentId(Symbol(name), VENUE), Price.from_str("0.0001")
    engine.add_instrument(Equity(identity, Symbol(name), USD, 4, tick, Quantity.from_int(1), 0, 0))
    kind = BarType.from_str(
        f"{identity}-1-{'MINUTE' if has_minutes(frames) else 'DAY'}-LAST-EXTERNAL"
    )
    times = frame.index.as_unit("ns").asi8.tolist()
    bars = [
        Bar(kind, *(Price(price, 4) for price in row[:4]), Quantity(row[4], 0), at, at)
        for at, row in zip(times, frame.to_numpy().tolist(), strict=True)
    ]
    engine.add_data(bars, sort=False)
    bar_types.append(kind)
engine.sort_data()
engine.add_strategy(strategy := Cross(bar_types, times[-1]))
began = time.process_time()
engine.run()
seconds = time.process_time() - began
report(engine_seconds=seconds, fills=strategy.fills, final_equity=CASH + strategy.profit)
