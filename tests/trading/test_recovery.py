"""Lost replies, crashes and a journal that cannot be written."""

from decimal import Decimal

import pytest

from tests.support.desks import bench_of, codes
from tradewarden.core.authority import OPERATOR, Caller
from tradewarden.core.errors import JournalError
from tradewarden.core.orders import OrderReport

NAMESAKE = Caller("operator", may_trade=True)  # the name gives no authority


def after(bench, seconds):
    bench.clock.now += seconds
    bench.tend()


def lost(bench, fault, side="buy", quantity=10, **terms):
    bench.broker.faults, bench.broker.blind = [fault], True
    return bench.order(side, quantity, **terms)


def test_a_lost_reply_is_looked_up_and_the_order_is_not_sent_again(calendar):
    bench = bench_of(calendar)
    bench.broker.faults = ["lose"]
    order = bench.order("buy", 10)
    assert (order.status, bench.held(), bench.broker.sent) == ("filled", 10, [order.id])


def test_an_unknown_order_counts_and_is_sent_again_under_its_id_within_the_bar(calendar):
    bench = bench_of(calendar, risk={"max_position_pct": 10})
    order = lost(bench, "drop", quantity=100)
    assert (order.status, codes(bench.order("buy", 1))) == ("unknown", ["max_position_pct"])
    bench.restart()
    bench.tend()
    assert (bench.held(), bench.broker.sent) == (100, [order.id] * 2)


def test_a_repeat_of_an_order_that_did_land_doubles_nothing(calendar):
    bench = bench_of(calendar)
    order = lost(bench, "lose")
    after(bench, 5)
    assert (order.status, bench.paper.account().positions["AAA"].quantity) == ("filled", 10)


def test_a_refusal_of_a_repeat_proves_nothing_even_after_a_restart(calendar):
    bench = bench_of(calendar)
    order = lost(bench, "drop")
    bench.broker.faults = ["reject"] * 2
    after(bench, 5)
    bench.restart()
    after(bench, 5)
    assert (len(bench.broker.sent), bench.desk.order(order.id).status) == (3, "unknown")


def test_after_its_bar_an_unknown_order_is_never_sent_and_one_alert_goes_out(calendar):
    bench = bench_of(calendar)
    order = lost(bench, "drop")
    bench.next(2)
    assert (order.status, bench.broker.sent) == ("unknown", [order.id])
    assert bench.alerts == ["unknown_order"]


@pytest.mark.parametrize("bars_later", [0, 1])
def test_an_unknown_order_that_was_cancelled_is_cancelled_when_it_turns_up(calendar, bars_later):
    bench = bench_of(calendar)
    order = lost(bench, "lose", limit_price=95, time_in_force="gtc")
    bench.next(bars_later)
    bench.do("cancel", order.id)
    bench.restart()
    bench.desk.apply(*bench.paper.lookup(order.id))  # as a stream would bring it
    after(bench, 5), after(bench, 5)
    assert (bench.desk.order(order.id).status, bench.paper.list_orders()) == ("canceled", [])


def test_an_entry_that_may_never_have_arrived_does_not_trap_the_position(calendar):
    bench = bench_of(calendar)
    bench.order("buy", 50)
    lost(bench, "drop")
    bench.do("close_positions", caller=OPERATOR, cancel_entries=True)
    after(bench, 5)
    assert (bench.held(), len(bench.broker.sent)) == (0, 3)


@pytest.mark.parametrize(("caller", "tries"), [(OPERATOR, 2), (NAMESAKE, 1)])
def test_in_a_halt_only_an_operators_exit_is_sent_again(calendar, caller, tries):
    bench = bench_of(calendar)
    bench.order("buy", 50)
    order = lost(bench, "drop", "sell", 50, caller=caller)
    bench.desk.controls.halt("test")
    after(bench, 5)
    assert bench.broker.sent.count(order.id) == tries


def test_a_fill_whose_reply_was_lost_is_booked_before_a_later_split(calendar):
    bench = bench_of(calendar, [100, 100, 50, 50], splits={2: 2})
    lost(bench, "lose")
    bench.next()
    assert bench.held() == bench.paper.account().positions["AAA"].quantity == 20


def test_a_fill_that_comes_after_the_cancel_is_booked_once(calendar):
    bench = bench_of(calendar)
    order = bench.order("buy", 10, limit_price=95)
    bench.do("cancel", order.id)
    late = OrderReport(order.id, "filled", bench.clock.now, Decimal(10), Decimal(950))
    bench.desk.apply(late, late)
    assert (order.status, bench.fills) == ("filled", [("buy", 10, 95)])


def test_if_the_journal_cannot_be_written_nothing_is_sent(calendar):
    bench = bench_of(calendar)
    bench.journal.room = 0
    with pytest.raises(JournalError):
        bench.order("buy", 10)
    assert (bench.broker.sent, bench.book.orders) == ([], {})


def test_a_fill_that_the_journal_refused_is_booked_when_it_recovers(calendar):
    bench = bench_of(calendar, [100, (100, 100, 90, 95), 95])
    bench.order("buy", 10, limit_price=95)
    bench.journal.room = 0
    with pytest.raises(JournalError):
        bench.close()
    bench.tend()
    assert bench.fills == [("buy", 10, 95)]


def cut_short(calendar, writes):
    """A rebalance from AAA under a stop into BBB, which stops after so many journal writes."""
    bench = bench_of(calendar)
    bench.order("buy", 1000)
    bench.order("sell", 1000, stop_price=90, time_in_force="gtc")
    bench.journal.room = writes
    with pytest.raises(JournalError):
        bench.do("rebalance", {"AAA": 0.4, "BBB": 0.6})
    bench.restart()
    bench.desk.apply(*bench.paper.list_orders(0))  # as reconciliation does
    return bench


@pytest.mark.parametrize("writes", range(1, 12))
def test_a_rebalance_cut_short_at_any_step_is_finished_once_within_its_bar(calendar, writes):
    bench = cut_short(calendar, writes)
    bench.tend(), bench.tend()
    assert bench.fills[1:] == [("sell", 600, 100), ("buy", 1200, 50)]
    assert (bench.working, bench.book.plans) == ([("sell", 400, None, 90)], {})


def test_after_its_bar_a_cut_rebalance_trades_no_more_but_puts_the_stop_back(calendar):
    bench = cut_short(calendar, 3)
    bench.next()
    assert (len(bench.fills), bench.working) == (1, [("sell", 1000, None, 90)])


def test_after_a_restart_no_id_of_a_waiting_plan_is_given_out_again(calendar):
    bench = cut_short(calendar, 1)
    (plan,) = bench.book.plans.values()
    planned = {step.order_id for step in (*plan.steps, *plan.protections)}
    assert bench.order("buy", 0).id not in planned
