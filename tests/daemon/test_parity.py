"""One strategy over the same 60 bars, in a backtest and in the daemon against the simulator."""

import random
from decimal import Decimal

import pytest

from tests.support.daemons import World
from tests.support.markets import FixedSource, daily
from tradewarden import Strategy
from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions
from tradewarden.core.events import Fill, OrderProposed
from tradewarden.trading.book import fold

WARM_UP, BARS = 10, 60


class Rotate(Strategy):
    """Sells to buy within a wake, sizes from its cash, rests stops and meets a limit."""

    symbols = ("AAA", "BBB")
    risk = {"max_order_notional": 60_000}

    def on_trading_iteration(self):
        def strength(symbol):
            return self.get_last_price(symbol) / self.indicators.sma(symbol, 5)

        worst, best = sorted(self.symbols, key=strength)
        if self.get_position(best):
            return
        self.close_position(worst)
        price = self.get_last_price(best)
        for share in (0.9, 0.5):
            size, stop = int(self.cash * share / price), round(price * 0.98, 2)
            self.submit_order(self.create_order(best, size, "buy", stop_loss_price=stop))


def walk(seed):
    rng, close, bars = random.Random(seed), 100, []
    for _ in range(WARM_UP + BARS):
        opened = round(close * rng.gauss(1, 0.005), 2)
        close = round(opened * rng.gauss(1, 0.015), 2)
        bars.append((opened, max(opened, close) + 0.5, min(opened, close) - 0.5, close))
    return bars


def orders_of(events):
    return [
        (order.id, order.request, order.status, order.filled_quantity, round(order.filled_value, 2))
        for order in fold(events).orders.values()
    ]


@pytest.mark.parametrize(("parts", "delay_secs"), [(1, 0), (3, 0.005)])
def test_the_daemon_places_the_orders_of_the_backtest(calendar, tmp_path, parts, delay_secs):
    bars = {"AAA": walk(1), "BBB": walk(2)}
    series = [daily(calendar, symbol, rows) for symbol, rows in bars.items()]
    hours = calendar.stocks
    first = hours.latest(int(series[0].starts[WARM_UP]))
    with World(*series, now=hours.bounds(first)[0]) as world:
        options = RunOptions(start=hours.date_of(first), out=tmp_path, report=False)
        backtest = run_backtest(Rotate, options, world.settings, source=FixedSource(*series))

        world.sim.slippage = Decimal("0.0005")
        with world.leader(Rotate) as leader:
            for index in range(BARS):
                opened, close = hours.bounds(first + index)
                world.sim.fill_parts, world.sim.fill_delay_secs = parts, delay_secs
                world.clock.patience = 10
                world.wake(leader, opened)
                world.sim.fill_parts, world.sim.fill_delay_secs = 1, 0
                for symbol, rows in bars.items():
                    world.sim.play_bar(symbol, *rows[WARM_UP + index])
                world.wake(leader, close)
        events = world.operator().events()

    assert orders_of(events) == orders_of(backtest.events)
    proposals = [event.order for event in events if isinstance(event, OrderProposed)]
    fills = [event for event in events if isinstance(event, Fill)]
    assert len(proposals) > 30
    assert any(order.status == "denied" for order in proposals)
    assert any(fill.order_id.endswith(".sl") for fill in fills)
    assert (len(fills) > len(backtest.fills)) == (parts > 1)
