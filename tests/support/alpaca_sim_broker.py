"""The real adapter against the simulator, for tests that need no daemon."""

from contextlib import closing, contextmanager
from decimal import Decimal
from functools import partial

from tests.support.alpaca_sim import KEY, SECRET
from tradewarden.brokers.alpaca.broker import AlpacaBroker
from tradewarden.brokers.alpaca.stream import TradeUpdates
from tradewarden.core.clock import WallClock
from tradewarden.core.orders import Order, OrderRequest
from tradewarden.market.alpaca_http import AlpacaHttp
from tradewarden.market.rate_limit import RateLimit


def http_for(sim, **options):
    """A client that never sleeps between attempts."""
    options = {"limit": RateLimit(10**6), "sleep": lambda secs: None, **options}
    return AlpacaHttp(sim.url, KEY, options.pop("secret", SECRET), **options)


@contextmanager
def connect(sim, since=None, **options):
    stream = partial(TradeUpdates, f"{sim.url.replace('http', 'ws')}/stream", KEY, SECRET)
    since = sim.clock.now if since is None else since
    with closing(AlpacaBroker(http_for(sim, **options), sim.clock, since, stream)) as broker:
        yield broker


def new_order(order_id, side, quantity, symbol="SPY", time_in_force="gtc", oco=False, **prices):
    amounts = {name: Decimal(str(value)) for name, value in prices.items()}
    request = OrderRequest(symbol, side, Decimal(str(quantity)), time_in_force, oco=oco, **amounts)
    return Order(order_id, request, "unknown", 0)


def with_legs(order):
    legs = order.request.legs()
    return [order, *(Order(order.id + s, leg, "held", 0, parent_id=order.id) for s, leg in legs)]


def statuses(reports):
    return {report.id: report.status for report in reports}


def eventually(condition):
    assert WallClock().wait_until(condition, 30)
