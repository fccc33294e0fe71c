"""What the desk may count on, from the paper broker and from Alpaca alike."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.support.alpaca_sim_broker import new_order, statuses, with_legs
from tests.support.alpaca_sim_desk import view_of
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.errors import BrokerRejected
from tradewarden.core.money import Costs
from tradewarden.core.orders import FINAL, OrderReport

BRACKET = {"take_profit_price": 110, "stop_loss_price": 90}


class Client:
    """Keeps the latest report on each order, as a desk would."""

    def __init__(self, broker, sim):
        self.broker, self.sim, self.orders, self.reports = broker, sim, {}, {}

    def send(self, *args, **terms):
        order = new_order(*args, **terms)
        reports = self.broker.submit(order)
        self.orders |= {member.id: member for member in with_legs(order)}
        self.hear(reports)
        self.poll()
        return order

    def hear(self, updates):
        for report in (update for update in updates if isinstance(update, OrderReport)):
            self.reports[report.id] = report
            self.orders[report.id] = replace(
                self.orders[report.id],
                status=report.status,
                broker_id=report.broker_id,
                filled_quantity=report.filled_quantity,
            )

    def poll(self):
        self.hear(self.broker.poll([o for o in self.orders.values() if not o.is_final], False))

    def move(self, *prices):
        for price in prices:
            self.sim.clock.now += 60
            self.sim.set_price("SPY", price)
            self.poll()

    def cancel(self, order_id):
        self.broker.cancel(self.orders[order_id])
        self.poll()

    @property
    def statuses(self):
        return statuses(self.reports.values())

    @property
    def held(self):
        return {symbol: h.quantity for symbol, h in self.broker.account().positions.items()}


@pytest.fixture(params=["paper", "alpaca"])
def client(request, sim, calendar):
    sim.hours, sim.crypto_fee = calendar.stocks, 0
    if request.param == "alpaca":
        return Client(request.getfixturevalue("alpaca"), sim)
    free = Costs(Decimal(0), Decimal(0), Decimal(0))
    return Client(PaperBroker(view_of(sim, calendar), Decimal(100_000), free), sim)


@pytest.mark.parametrize(
    ("symbol", "quantity", "time_in_force", "cost"),
    [
        ("SPY", "10", "day", 1000),
        ("SPY", "0.41836", "day", "41.836"),
        ("BTC/USD", "0.02", "gtc", 1000),
    ],
)
def test_a_market_order_fills_and_moves_the_account(client, symbol, quantity, time_in_force, cost):
    client.send("a", "buy", quantity, symbol, time_in_force)
    report, account = client.reports["a"], client.broker.account()
    assert (report.status, report.filled_value) == ("filled", Decimal(cost))
    assert client.held == {symbol: report.filled_quantity} == {symbol: Decimal(quantity)}
    assert account.cash == 100_000 - Decimal(cost)
    assert (round(account.equity, 6), round(account.gross, 6)) == (100_000, Decimal(cost))


def test_a_short_is_negative_and_adds_to_gross_exposure(client):
    client.send("a", "sell", 10)
    account = client.broker.account()
    assert (client.held, account.equity, account.gross) == ({"SPY": -10}, 100_000, 1000)


def test_an_id_is_taken_once_and_can_be_looked_up(client):
    order = client.send("a", "buy", 10)
    assert statuses(client.broker.submit(order)) == {"a": "filled"}
    assert statuses(client.broker.lookup("a")) == {"a": "filled"}
    assert (client.held, list(client.broker.lookup("b"))) == ({"SPY": 10}, [])


@pytest.mark.parametrize(
    ("side", "terms", "resting_at", "filling_at"),
    [
        ("buy", {"limit_price": 95}, [96], 94),
        ("sell", {"limit_price": 105}, [104], 106),
        ("buy", {"stop_price": 105}, [104], 107),
        ("sell", {"stop_price": 95}, [96], 91),
        ("sell", {"stop_price": 95, "limit_price": 94}, [96, 90], 97),
        ("sell", {"trail_percent": 10}, [120, 109], 107),
    ],
)
def test_each_kind_rests_until_its_price_comes(client, side, terms, resting_at, filling_at):
    client.send("a", side, 10, **terms)
    client.move(*resting_at)
    assert client.statuses == {"a": "open"}
    client.move(filling_at)
    assert (client.statuses, client.reports["a"].filled_value) == ({"a": "filled"}, filling_at * 10)


def test_an_immediate_order_that_cannot_fill_ends_at_once(client):
    client.send("a", "buy", 10, time_in_force="ioc", limit_price=95)
    assert (client.statuses["a"] in FINAL, client.held) == (True, {})


def test_a_day_order_ends_with_its_day_and_a_gtc_order_does_not(client):
    client.send("day", "buy", 10, time_in_force="day", limit_price=95)
    client.send("gtc", "buy", 10, limit_price=95)
    client.sim.clock.now += 8 * 3600
    client.poll()
    assert client.statuses == {"day": "expired", "gtc": "open"}
    assert (client.broker.is_open("SPY"), client.broker.is_open("BTC/USD")) == (False, True)


def test_a_cancel_is_final_and_a_late_one_is_no_error(client):
    client.send("a", "buy", 10, limit_price=95)
    client.send("b", "buy", 10)
    for order_id in "aab":
        client.cancel(order_id)
    client.move(90)
    assert (client.statuses, client.held) == ({"a": "canceled", "b": "filled"}, {"SPY": 10})


@pytest.mark.parametrize(("price", "filled", "other"), [(111, "tp", "sl"), (89, "sl", "tp")])
def test_a_brackets_legs_wait_for_the_entry_and_one_ends_the_other(client, price, filled, other):
    client.send("a", "buy", 10, limit_price=95, **BRACKET)
    assert client.statuses == {"a": "open", "a.tp": "held", "a.sl": "held"}
    client.move(95)
    assert client.statuses == {"a": "filled", "a.tp": "open", "a.sl": "open"}
    client.move(price)
    assert client.statuses == {"a": "filled", f"a.{filled}": "filled", f"a.{other}": "canceled"}
    assert client.held == {}


@pytest.mark.parametrize(("price", "filled", "other"), [(111, "x", "x.sl"), (89, "x.sl", "x")])
def test_one_side_of_an_oco_exit_ends_the_other(client, price, filled, other):
    client.send("a", "buy", 10)
    client.send("x", "sell", 10, oco=True, limit_price=110, stop_loss_price=90)
    assert client.statuses == {"a": "filled", "x": "open", "x.sl": "open"}
    client.move(price)
    assert client.statuses == {"a": "filled", filled: "filled", other: "canceled"}


@pytest.mark.parametrize(("entry", "cancelled"), [(95, "a"), (100, "a.tp"), (100, "a.sl")])
def test_cancelling_one_of_a_bracket_cancels_what_is_left_of_it(client, entry, cancelled):
    client.send("a", "buy", 10, limit_price=entry, **BRACKET)
    client.cancel(cancelled)
    assert (client.statuses["a.tp"], client.statuses["a.sl"]) == ("canceled", "canceled")
    assert not client.broker.list_orders()


def test_a_listing_describes_open_orders_and_with_since_closed_ones(client):
    client.send("old", "buy", 5)
    client.move(100)
    since = client.sim.clock.now
    closed = client.send("closed", "buy", 5)
    bracket = client.send("a", "buy", 10, limit_price=95, **BRACKET)
    listed = client.broker.list_orders(since)
    assert [report.id for report in listed] == ["closed", "a", "a.tp", "a.sl"]
    assert [r.request for r in listed] == [o.request for o in (closed, *with_legs(bracket))]
    assert [report.id for report in client.broker.list_orders()] == ["a", "a.tp", "a.sl"]


@pytest.mark.parametrize(
    ("side", "quantity", "terms"),
    [
        ("buy", 10_000, {"symbol": "QQQ"}),
        ("sell", 5, {}),
        ("buy", 1, {}),
        ("buy", 1, {"symbol": "QQQ", "limit_price": "58.335"}),
        ("buy", "0.5", {"symbol": "QQQ"}),
        ("sell", 1, {"symbol": "BTC/USD"}),
        ("buy", 1, {"symbol": "QQQ", "stop_price": 1}),
    ],
    ids=["cash", "reserved", "wash", "sub-penny", "fractional gtc", "crypto short", "passed stop"],
)
def test_a_rejected_order_leaves_no_trace(client, side, quantity, terms):
    client.send("a", "buy", 10)
    client.send("stop", "sell", 10, stop_price=90)
    with pytest.raises(BrokerRejected):
        client.send("b", side, quantity, **terms)
    assert (list(client.broker.lookup("b")), client.held) == ([], {"SPY": 10})
