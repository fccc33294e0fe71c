"""Work is skipped while orders only rest. Without those short cuts the journal is the same."""

import random

import pytest

from tests.support.desks import Bench
from tests.support.markets import daily
from tradewarden import Strategy
from tradewarden.brokers.paper import PaperBroker
from tradewarden.market.view import MarketView
from tradewarden.trading import survey


class Restless(Strategy):
    """Keeps orders of every kind resting in several symbols, near the account's limits."""

    parameters = {"seed": 0, "sleeptime": "1D"}
    risk = {"allow_short": True}

    def initialize(self):
        self.sleeptime = self.parameters["sleeptime"]
        self.chance = random.Random(self.parameters["seed"])

    def on_trading_iteration(self):
        chance = self.chance
        for _ in range(chance.choice([0] * 6 + [1, 4])):
            symbol, (side, sign) = chance.choice(self.symbols), chance.choice(SIDES)
            price, reach = self.get_last_price(symbol), chance.choice([0.002, 0.02, 0.1])
            better, worse = price * (1 - sign * reach), price * (1 + sign * reach)
            terms = chance.choice(
                [
                    {},
                    {"limit_price": better},
                    {"stop_price": worse},
                    {"stop_price": worse, "limit_price": worse},
                    {"trail_percent": reach * 100},
                    {"stop_loss_price": better, "take_profit_price": worse},
                ]
            )
            size, duration = 1 + int(chance.uniform(0, 3e4) / price), chance.choice(["day", "gtc"])
            self.submit_order(
                self.create_order(symbol, size, side, time_in_force=duration, **terms)
            )
            if chance.random() < 0.2 and (orders := self.get_orders()):
                self.cancel_order(chance.choice(orders))
            elif chance.random() < 0.2:
                self.close_position(symbol)


SIDES = [("buy", 1), ("sell", -1)]


@pytest.mark.parametrize(
    ("seed", "sleeptime", "start"),
    [(1, "1D", "2016-01-04"), (2, "1D", "2016-01-04"), (3, "30M", "2024-08-01")],
)
def test_the_journal_is_the_same_without_short_cuts(seed, sleeptime, start, monkeypatch):
    def run():
        parameters = {"seed": seed, "sleeptime": sleeptime}
        return Restless.backtest("sample", start, parameters=parameters, report=False, quiet=True)

    quick = run()
    monkeypatch.setattr(MarketView, "moment", None)
    monkeypatch.setattr(MarketView, "calm_until", lambda *arguments: 0)
    monkeypatch.setattr(PaperBroker, "quiet_until", lambda self: 0)
    assert quick.events == run().events
    denials = {v.code for order in quick.orders for v in order.verdict.violations}
    assert quick["fills"] > 100 and "max_gross_exposure_pct" in denials


def test_no_order_values_all_the_others_again(calendar, monkeypatch):
    symbols, valued, claim = [f"S{number}" for number in range(30)], [], survey.claim
    bench = Bench(calendar, *(daily(calendar, symbol, [100] * 3) for symbol in symbols))
    orders = [bench.order("buy", 1, symbol, limit_price=90) for symbol in symbols]
    monkeypatch.setattr(survey, "claim", lambda *given: valued.append(1) or claim(*given))
    orders = [bench.do("modify", order.id, limit_price=91) for order in orders]
    bench.do("rebalance", dict.fromkeys(symbols, 0.01))
    for order in orders:
        bench.do("cancel", order.id)
    assert (len(bench.fills), bench.working) == (30, [])
    assert len(valued) < 10 * len(symbols)
