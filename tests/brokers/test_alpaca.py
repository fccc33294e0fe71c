"""What is particular to Alpaca. What every broker must do is in test_contract.py."""

from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.support.alpaca_sim_broker import connect, eventually, new_order, statuses, with_legs
from tradewarden.core.clock import DAY, to_instant
from tradewarden.core.errors import BrokerRejected, BrokerUnavailable
from tradewarden.core.events import CashMoved, SplitApplied

BRACKET = {"take_profit_price": 110, "stop_loss_price": 90}


def send(broker, order):
    """Submit, and return the order and its legs as a desk would then hold them."""
    reports = {report.id: report for report in broker.submit(order)}
    return [
        replace(o, status=reports[o.id].status, broker_id=reports[o.id].broker_id)
        for o in with_legs(order)
    ]


def test_a_repeat_that_is_refused_for_lack_of_cash_is_looked_up_not_rejected(sim, alpaca):
    order = new_order("a", "buy", 1500)
    alpaca.submit(order)
    with connect(sim) as restarted:
        assert statuses(restarted.submit(order)) == {"a": "filled"}


@pytest.mark.parametrize("quantity", [10, 1500])
def test_a_refused_repeat_whose_first_copy_does_not_show_yet_stays_unknown(sim, alpaca, quantity):
    order = new_order("a", "buy", quantity)
    sim.hidden.add("a")
    alpaca.submit(order)
    with connect(sim) as restarted:
        assert not restarted.lookup("a")
        with pytest.raises(BrokerUnavailable, match="earlier copy"):
            restarted.submit(order)


def test_a_refusal_after_a_429_is_certain(sim, alpaca):
    order = new_order("a", "buy", 9000)
    sim.fail("POST", "429")
    with pytest.raises(BrokerUnavailable):
        alpaca.submit(order)
    assert not alpaca.lookup("a")
    with pytest.raises(BrokerRejected, match="insufficient buying power"):
        alpaca.submit(order)


def test_an_id_that_another_order_has_is_rejected(sim, alpaca):
    sim.place("QQQ", "buy", 1, client_order_id="a")
    with pytest.raises(BrokerRejected, match="another order"):
        alpaca.submit(new_order("a", "buy", 1))


def test_wrong_keys_are_named(sim):
    with connect(sim, secret="not-the-secret") as broker:
        with pytest.raises(BrokerUnavailable, match="ALPACA_API_KEY"):
            broker.account()
        with pytest.raises(BrokerRejected, match="ALPACA_API_KEY"):
            broker.submit(new_order("a", "buy", 1))


def test_tiny_amounts_are_sent_without_an_exponent(sim, alpaca):
    alpaca.submit(new_order("a", "buy", "1E-5", "BTC/USD", limit_price="4E+4"))
    assert (sim.posted[0]["qty"], sim.posted[0]["limit_price"]) == ("0.00001", "40000")


def test_crypto_positions_get_their_slash_back(sim, alpaca):
    sim.give("BTC/USD", "0.5")
    assert alpaca.account().positions["BTC/USD"].quantity == Decimal("0.5")
    assert alpaca.asset("BTC/USD").min_quantity == Decimal("0.00001")


def test_what_cannot_be_borrowed_is_not_shortable(sim, alpaca):
    sim.assets["QQQ"] = {"borrow_status": "hard_to_borrow", "fractionable": False}
    assert (alpaca.asset("QQQ").shortable, alpaca.asset("QQQ").lot) == (False, 1)
    assert alpaca.asset("SPY").shortable
    sim.account_fields["shorting_enabled"] = False
    alpaca.account()
    assert not alpaca.asset("SPY").shortable


@pytest.mark.parametrize(
    "fields", [{"trading_blocked": True}, {"trade_suspended_by_user": True}, {"status": "LIMITED"}]
)
def test_a_blocked_account_says_so(sim, alpaca, fields):
    sim.account_fields = fields
    assert alpaca.account().blocked


@pytest.mark.parametrize("cash", [None, "", "NaN"])
def test_an_account_without_cash_is_no_account(sim, alpaca, cash):
    sim.account_fields["cash"] = cash
    with pytest.raises(BrokerUnavailable, match="cash"):
        alpaca.account()


def test_the_account_is_kept_only_until_something_happens(sim, alpaca):
    alpaca.account()
    alpaca.submit(new_order("a", "buy", 10))
    assert alpaca.account().cash == 99_000
    sim.post("CSD", 500)
    sim.clock.now += 1
    assert alpaca.account().cash == 99_500


def test_the_brokers_clock_and_calendar_know_an_early_close(sim, alpaca, calendar):
    sim.hours = calendar.stocks
    opens, closes = to_instant("2026-11-27T09:30"), to_instant("2026-11-27T13:00")
    assert alpaca.calendar(date(2026, 11, 26), date(2026, 11, 29)) == [(opens, closes)]
    for sim.clock.now in (opens - 1, opens, closes - 10, closes):
        assert alpaca.is_open("SPY") == (opens <= sim.clock.now < closes)
        assert alpaca.is_open("BTC/USD")


def test_a_leg_is_cancelled_after_a_restart_even_without_its_broker_id(sim, alpaca):
    order = new_order("a", "buy", 10, stop_loss_price=90)
    alpaca.submit(order)
    with connect(sim) as restarted:
        restarted.cancel(with_legs(order)[1])
    assert not sim.working


def test_a_cancel_whose_reply_is_lost_is_no_error(sim, alpaca):
    working = send(alpaca, new_order("a", "buy", 10, limit_price=95))
    sim.fail("DELETE", "lost_reply")
    alpaca.cancel(working[0])
    assert statuses(alpaca.poll(working, deep=False)) == {"a": "canceled"}


def test_a_replaced_order_is_followed_and_its_split_comes_first(sim, alpaca):
    working = send(alpaca, new_order("a", "buy", 80, limit_price=90))
    sim.fill("a", 15, 90)
    sim.clock.now += DAY
    sim.split("SPY", 10)
    sim.set_price("SPY", 9)
    with connect(sim, since=sim.clock.now - DAY) as restarted:
        split, report = restarted.poll(working, deep=False)
    assert (split.symbol, split.new, split.old) == ("SPY", 10, 1)
    assert (report.id, report.status) == ("a", "filled")
    assert (report.filled_quantity, report.filled_value) == (800, 7200)


def test_replaced_legs_keep_their_ids_and_can_be_cancelled(sim, alpaca):
    working = send(alpaca, new_order("a", "buy", 10, **BRACKET))
    sim.split("SPY", 2)
    with connect(sim) as restarted:
        listed = {report.id: report for report in restarted.list_orders()}
    assert statuses(listed.values()) == {"a": "filled", "a.tp": "open", "a.sl": "open"}
    assert (listed["a.sl"].request.quantity, listed["a.sl"].request.stop_price) == (20, 45)
    alpaca.cancel(working[2])
    assert not sim.working


@pytest.mark.parametrize(
    ("held", "new", "old"), [(100, 7, 1), (-100, 2, 1), (5, 3, 2), (300, 1, 3)]
)
def test_a_splits_ratio_is_read_from_its_two_rows(sim, alpaca, held, new, old):
    sim.give("SPY", held)
    sim.split("SPY", new, old)
    assert alpaca.poll([], deep=True) == [
        SplitApplied(sim.clock.now, "split:SPY:2024-03-15", "SPY", new, old)
    ]


def test_activities_come_under_stable_ids_and_only_from_the_journals_start(sim):
    sim.post("CSD", 1000)
    sim.clock.now += 10
    sim.post("DIV", "12.5", symbol="SPY")
    sim.post("CSW", -300)
    sim.post("DIV", 1, status="canceled")
    sim.post("SOMETHING_NEW")
    for _ in range(150):
        sim.post("FEE", "-0.01")
    with connect(sim) as broker:
        updates = broker.poll([], deep=True)
        assert broker.poll([], deep=True) == updates
    assert all(isinstance(update, CashMoved) for update in updates)
    assert [(u.kind, u.amount) for u in updates[:2]] == [("dividend", 12.5), ("transfer", -300)]
    assert len({update.id for update in updates}) == len(updates) == 152


def test_a_listing_goes_past_one_page(sim, alpaca):
    sim.hold_fills = True
    ids = [f"o{n}" for n in range(520)]
    for order_id in ids:
        sim.place("SPY", "buy", 1, client_order_id=order_id, limit_price=1)
    assert [report.id for report in alpaca.list_orders(since=sim.clock.now)] == ids


def test_an_order_that_a_person_changed_many_times_costs_few_requests(sim, alpaca):
    first = order = sim.place("SPY", "buy", 1, limit_price=90)
    for _ in range(150):
        order = sim.amend(order)
    with sim.lock:
        sim.end(order, "canceled")
    assert statuses(alpaca.list_orders(0)) == {first.client_order_id: "canceled"}
    assert sim.requests["GET /v2/orders"] <= 3


def test_a_poll_of_many_resting_brackets_is_one_request(sim, alpaca):
    working = []
    for n in range(10):
        working += send(alpaca, new_order(f"o{n}", "buy", 1, **BRACKET))[1:]
    alpaca.poll(working, deep=False)
    sim.requests.clear()
    assert set(statuses(alpaca.poll(working, deep=False)).values()) == {"open"}
    assert not alpaca.poll([], deep=False)
    assert sim.requests.total() == 1


@pytest.fixture
def news(sim, alpaca):
    heard = []
    alpaca.listen(lambda: heard.append(True))
    eventually(lambda: heard)
    return heard


def test_with_a_stream_resting_orders_cost_nothing_until_an_event(sim, alpaca, news):
    working = send(alpaca, new_order("a", "buy", 10, limit_price=95))
    eventually(lambda: len(news) == 2)
    alpaca.poll(working, deep=False)
    sim.requests.clear()
    assert not alpaca.poll(working, deep=False)
    assert not sim.requests
    sim.set_price("SPY", 95)
    eventually(lambda: len(news) == 3)
    assert statuses(alpaca.poll(working, deep=False)) == {"a": "filled"}


@pytest.mark.parametrize(("deep", "wait"), [(True, 0), (False, 5)])
def test_a_fill_whose_event_is_missing_is_found_by_polling(sim, alpaca, news, deep, wait):
    sim.event_fate = lambda message: "drop"
    working = send(alpaca, new_order("a", "buy", 10, limit_price=95))
    alpaca.poll(working, deep=False)
    sim.set_price("SPY", 95)
    sim.clock.now += wait
    assert statuses(alpaca.poll(working, deep)) == {"a": "filled"}


def test_a_stream_that_reconnects_asks_for_a_poll(sim, alpaca, news):
    sim.drop_streams()
    eventually(lambda: len(news) == 2)
    alpaca.close()
    eventually(lambda: not sim.listeners)
