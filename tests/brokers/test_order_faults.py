"""Faults with orders and broker state that users of other systems have met, through the desk."""

from decimal import Decimal

import pytest

from tests.support.alpaca_sim_broker import connect, eventually
from tests.support.alpaca_sim_desk import Deployment, denied_for
from tradewarden.core.authority import STRATEGY_WAKE, acting_as
from tradewarden.core.clock import DAY
from tradewarden.core.events import Fill


@pytest.fixture
def us(sim, calendar):
    return Deployment(sim, calendar)


@pytest.mark.parametrize("fault", ["lost_reply", "504", "garbage", "lost_request", "429"])
def test_a_submit_with_no_answer_ends_as_one_order(sim, us, fault):
    sim.fail("POST", fault)
    order = us.order("buy", 10)
    us.wake(after=3)
    us.wake(after=3)
    assert (order.status, us.fills, len(sim.placed())) == ("filled", [("buy", 10)], 1)


def test_a_duplicate_id_error_leads_to_a_look_up_never_to_rejected(sim, us):
    sim.on_request = lambda stage, request, body: body and sim.hidden.add(body["client_order_id"])
    sim.fail("POST", "504")
    order = us.order("buy", 10)
    us.wake(after=3)
    assert (order.status, len(sim.posted)) == ("unknown", 2)
    sim.hidden.clear()
    us.wake(after=3)
    assert (order.status, sim.position("SPY"), us.alerts) == ("filled", 10, [])


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request"])
def test_a_restart_in_the_bar_of_a_lost_submit_resolves_the_saved_order(sim, us, fault):
    sim.on_request = lambda stage, request, body: setattr(sim, "down", sim.down or bool(body))
    sim.fail("POST", fault)
    assert us.order("buy", 10).status == "unknown"
    sim.on_request, sim.down = lambda *request: None, False
    us.restart()
    us.wake(after=3)
    assert us.book.decided_bar == us.desk.survey.bar  # so the model is not asked again
    assert us.book.owned("SPY") == sim.position("SPY") == 10


def test_a_resting_order_is_counted_after_a_restart(sim, calendar):
    us = Deployment(sim, calendar, max_position_pct=Decimal(10))
    us.order("buy", 90, limit_price=95, time_in_force="gtc")
    us.restart()
    assert denied_for(us.order("buy", 20)) == ["max_position_pct"]


def test_the_second_fill_of_a_round_trip_sees_no_position(us):
    seen = []
    us.desk.listeners.append(lambda e: isinstance(e, Fill) and seen.append(us.book.owned("SPY")))
    us.order("buy", 12)
    us.order("sell", 12)
    assert (seen, us.desk.account().positions) == ([12, 0], {})


def test_a_changed_exit_waits_for_its_cancel_and_is_for_what_is_left(sim, us):
    us.order("buy", 80)
    order = us.order("sell", 80, limit_price=105)
    sim.fill(order.id, 10)
    sim.hold_cancels = True
    with acting_as(STRATEGY_WAKE):
        us.desk.modify(order.id, limit_price=104)
    sim.fill(order.id, 5)
    us.wake(after=3)
    assert len(sim.placed()) == 2
    sim.hold_cancels = False
    us.wake(after=3)
    assert [(o.qty, o.limit_price) for o in sim.working.values()] == [(65, 104)]


@pytest.mark.parametrize("fate", ["send", "repeat", "late", "drop"])
def test_after_a_malformed_event_a_fill_in_parts_is_booked_once(sim, us, caplog, fate):
    order, heard = us.order("buy", 10, limit_price=95), []
    with connect(sim) as broker:

        def settle():
            us.desk.apply(*broker.poll(list(us.book.working.values()), deep=False))
            heard.append(True)

        broker.listen(settle)
        eventually(lambda: heard)
        sim.send_event(b"{not JSON")
        sim.send_event({"stream": "trade_updates", "data": {"event": "fill", "order": None}})
        eventually(lambda: len(heard) == 2)
        sim.event_fate, sim.fill_parts = lambda message: fate, 2
        sim.set_price("SPY", 95)
        sim.release_events()
        eventually(lambda: len(heard) == {"drop": 2, "repeat": 6}.get(fate, 4))
    assert order.status == ("open" if fate == "drop" else "filled")
    us.wake()
    assert us.fills == [("buy", 10)]
    assert "malformed trade update" in caplog.text


def test_a_reply_with_few_fields_and_a_new_status_loads_and_still_counts(sim, us):
    needed = ("id", "client_order_id", "created_at", "filled_qty", "symbol", "side", "qty")

    def sparse(request, reply):
        if isinstance(reply, dict) and "client_order_id" in reply:
            return {name: reply[name] for name in needed} | {"status": "pending_teleport", "x": 1}
        return reply

    sim.rewrite = sparse
    order = us.order("buy", 900, limit_price=99)
    us.desk.settle()
    assert order.status == "open"
    assert "cash" in denied_for(us.order("buy", 100, "QQQ"))


def test_without_cash_in_the_reply_nothing_is_traded(sim, us):
    sim.rewrite = lambda request, r: {"id": "1", "equity": "1e5"} if "cash" in r else r
    sim.clock.now += 1
    assert denied_for(us.order("buy", 1)) == ["missing_account"]
    assert not sim.posted


def test_a_fractional_holding_is_closed_exactly(sim, us):
    us.order("buy", 0.41836)
    us.close("SPY")
    assert (sim.posted[-1]["qty"], sim.positions) == ("0.41836", {})


@pytest.mark.parametrize(
    ("side", "last", "limit", "sent"),
    [("buy", 59, 58.335, "58.33"), ("sell", 58, 58.335, "58.34"), ("buy", 0.42, 0.4127, "0.4127")],
)
def test_a_limit_goes_to_the_tick_that_is_no_worse(sim, us, side, last, limit, sent):
    sim.set_price("SPY", last)
    us.order("buy", 10)
    assert us.order(side, 10, limit_price=limit).status == "open"
    assert sim.posted[-1]["limit_price"] == sent


@pytest.mark.parametrize(("entry", "kind"), [({}, "market"), ({"limit_price": 99}, "limit")])
@pytest.mark.parametrize(("target", "order_class"), [(None, "oto"), (110, "bracket")])
def test_an_entry_with_exits_keeps_its_own_type(sim, us, entry, kind, target, order_class):
    us.order("buy", 10, stop_loss_price=90, take_profit_price=target, **entry)
    (taken,) = sim.placed()
    assert (taken.order_class, taken.type, taken.legs[-1].stop_price) == (order_class, kind, 90)


def test_a_bracket_held_overnight_still_has_its_stop(sim, us, calendar):
    sim.hours = calendar.stocks
    order = us.order("buy", 10, take_profit_price=110, stop_loss_price=90)
    sim.clock.now += 3 * DAY
    us.restart()
    stop = f"{order.id}.sl"
    assert stop in {report.id for report in us.broker.list_orders()}
    assert us.book.orders[stop].status == "open"
    sim.set_price("SPY", 89)
    us.wake()
    assert (us.fills, us.book.working, us.alerts) == ([("buy", 10), ("sell", 10)], {}, [])


def test_nothing_is_sent_while_the_broker_is_down_and_its_fills_are_booked_after(sim, us):
    us.order("buy", 10, stop_loss_price=90)
    sim.down = True
    sim.set_price("SPY", 89)
    assert "missing_account" in denied_for(us.order("buy", 5))
    sim.down = False
    us.wake(after=600)
    assert (us.book.positions, len(sim.posted), us.alerts) == ({}, 1, [])


def test_when_the_calendar_says_open_and_the_broker_closed_there_are_no_orders(sim, us):
    sim.market_open = False
    assert denied_for(us.order("buy", 10)) == ["market_closed"]
    assert not sim.posted
