"""Halts, loss breakers and approvals."""

from decimal import Decimal

import pytest

from tests.support.desks import bench_of, codes
from tradewarden.core.authority import OPERATOR, Caller
from tradewarden.core.errors import InputError
from tradewarden.core.events import CashMoved

ASKS = {"approval_above_notional": 5000}
STAGED = Caller("assistant", may_trade=True, staged=True)


@pytest.mark.parametrize("state", ["active", "reduce_only", "halted"])
def test_the_state_survives_a_restart_and_flatten_works_in_each(calendar, state):
    bench = bench_of(calendar)
    bench.order("buy", 100, stop_loss_price=90)
    if state != "active":
        bench.desk.controls.halt("test", state=state)
    bench.restart()
    assert codes(bench.order("buy", 1, "BBB")) == ([] if state == "active" else [state])
    assert codes(bench.order("sell", 1)) == (["halted"] if state == "halted" else [])
    bench.do("close_positions", caller=OPERATOR, cancel_entries=True)
    assert (bench.book.positions, bench.working) == ({}, [])


def test_a_halt_cancels_entries_with_their_legs_and_keeps_stops(calendar):
    bench = bench_of(calendar)
    bench.order("buy", 20, "BBB", stop_loss_price=45)
    bench.order("buy", 50)
    bench.order("buy", 10, limit_price=95, take_profit_price=120, stop_loss_price=90)
    bench.desk.controls.halt("test")
    assert bench.working == [("sell", 20, None, 45)]


def test_a_halt_protects_only_the_filled_part_of_a_bracket(calendar):
    bench = bench_of(calendar, volume=400, risk={"max_volume_pct": None})
    bench.order("buy", 40)
    bench.order("buy", 250, take_profit_price=120, stop_loss_price=90)
    bench.desk.controls.halt("test")
    assert (bench.held(), bench.working) == (100, [("sell", 60, 120, None), ("sell", 60, None, 90)])


def test_a_halt_takes_effect_with_the_broker_down_and_cancels_when_it_is_back(calendar):
    bench = bench_of(calendar)
    entry = bench.order("buy", 10, limit_price=95)
    bench.broker.down = True
    bench.desk.controls.halt("test")
    bench.broker.down = False
    bench.clock.now += 5
    bench.tend(), bench.tend()
    assert (bench.book.state, entry.status) == ("halted", "canceled")


def test_a_daily_loss_counts_the_gap_cancels_entries_and_ends_with_the_day(calendar):
    bench = bench_of(calendar, [100, 100, 90, 90], risk={"max_daily_loss_pct": 5})
    bench.order("buy", 600)
    entry = bench.order("buy", 1, "BBB", limit_price=46, time_in_force="gtc")
    bench.next()
    bench.desk.controls.resume("test")
    assert (entry.status, codes(bench.order("buy", 1))) == ("canceled", ["max_daily_loss_pct"])
    assert bench.order("sell", 100).status == "filled"
    bench.next()
    assert bench.order("buy", 1).status == "filled"


@pytest.mark.parametrize("pause", [None, 3])
def test_a_drawdown_holds_until_a_resume_which_resets_the_peak(calendar, pause):
    bars = [100, 100, 125, *[100] * 6]
    bench = bench_of(calendar, bars, risk={"max_drawdown_pct": 15}, resume_after_days=pause)
    bench.order("buy", 900)
    bench.next(4)
    bench.restart()
    assert codes(bench.order("buy", 1)) == ["max_drawdown_pct"]
    if pause is None:
        bench.desk.controls.resume("test")
    bench.next()
    assert (bench.order("buy", 1).status, bench.book.peak_equity) == ("filled", 100_000)


@pytest.mark.parametrize("amount", [-70_000, 70_000])
def test_a_transfer_neither_trips_a_breaker_nor_hides_a_loss(calendar, amount):
    limits = {"max_daily_loss_pct": 3, "max_drawdown_pct": 3}
    bench = bench_of(calendar, [100, 100, 90, 90], risk=limits)
    bench.order("buy", 200)
    bench.next()
    books = bench.paper._account
    books._move(CashMoved(bench.clock.now, "wire", "transfer", Decimal(amount)))
    bench.tend()
    assert bench.book.tripped == {}
    assert float(bench.equity / bench.book.peak_equity) == pytest.approx(0.98)


def test_a_large_order_waits_as_proposed_across_a_restart_and_is_sent_once(calendar):
    bench = bench_of(calendar, risk=ASKS)
    assert bench.order("buy", 50, "AAA").status == "filled"
    order = bench.order("buy", 60, stop_loss_price=90)
    assert (order.status, order.verdict.value) == ("pending_approval", 6000)
    bench.restart()
    approved = bench.desk.controls.approve(order.id, "me")
    assert (approved.status, approved.request) == ("filled", order.request)
    with pytest.raises(InputError, match="is filled"):
        bench.desk.controls.approve(order.id, "me")
    assert (bench.held(), bench.working) == (110, [("sell", 60, None, 90)])


def test_a_waiting_order_counts_and_approval_runs_the_gate_at_fresh_prices(calendar):
    limits = {**ASKS, "max_position_pct": 10}
    bench = bench_of(calendar, [100, 100, 150], risk=limits, approval_secs=10**6)
    order = bench.order("buy", 100)
    assert codes(bench.order("buy", 1)) == ["max_position_pct"]
    bench.next()
    bench.desk.controls.approve(order.id, "me")
    assert (order.status, codes(order), bench.broker.sent) == ("denied", ["max_position_pct"], [])


@pytest.mark.parametrize("ending", ["reject", "expire", "halt", "split"])
def test_a_waiting_order_that_has_ended_cannot_be_approved(calendar, ending):
    bars, seconds = [100, 100, 1000], 60 if ending == "expire" else 10**6
    bench = bench_of(calendar, bars, splits={2: 0.1}, risk=ASKS, approval_secs=seconds)
    bench.order("buy", 10)
    order, controls = bench.order("buy", 60, stop_loss_price=90), bench.desk.controls
    match ending:
        case "reject":
            controls.reject(order.id, "me")
        case "expire":
            bench.clock.now += 60
        case "halt":
            controls.halt("me")
        case "split":
            bench.next()
    with pytest.raises(InputError, match="not waiting"):
        controls.approve(order.id, "me")
    assert (bench.working, len(bench.broker.sent)) == ([], 1)


def test_a_backtest_approves_at_once_and_says_so(calendar):
    order = bench_of(calendar, risk=ASKS, approval_secs=None).order("buy", 60)
    assert (order.status, order.verdict.needs_approval) == ("filled", True)


def waiting_change(calendar, *bars):
    bench = bench_of(calendar, *bars, risk=ASKS, approval_secs=10**6)
    old = bench.order("buy", 10, limit_price=95, time_in_force="gtc")
    return bench, old, bench.do("modify", old.id, quantity=80)


def test_while_a_change_waits_and_after_it_is_rejected_the_old_order_works(calendar):
    bench, old, new = waiting_change(calendar)
    assert (old.status, new.status) == ("open", "pending_approval")
    bench.desk.controls.reject(new.id, "me")
    assert bench.working == [("buy", 10, 95, None)]


def test_an_approved_change_goes_once_the_old_order_is_cancelled(calendar):
    bench, old, new = waiting_change(calendar)
    bench.broker.slow_cancels = True
    bench.desk.controls.approve(new.id, "me")
    with pytest.raises(InputError, match="approved already"):
        bench.desk.controls.approve(new.id, "me")
    bench.restart()
    bench.broker.land_cancels()
    bench.tend()
    assert (bench.working, bench.broker.sent) == ([("buy", 80, 95, None)], [old.id, new.id])


def test_a_change_is_not_sent_if_the_old_order_filled_while_it_waited(calendar):
    bench, _, new = waiting_change(calendar, [100, 100, 94])
    bench.next()
    assert codes(bench.desk.controls.approve(new.id, "me")) == ["not_working"]
    assert bench.held() == 10


def test_a_staged_exit_frees_its_shares_only_once_it_is_approved(calendar):
    bench = bench_of(calendar)
    stop_id = bench.order("buy", 100, stop_loss_price=90).id + ".sl"
    assert codes(bench.do("cancel", stop_id, caller=STAGED)) == ["permission"]
    order = bench.order("sell", 30, caller=STAGED)
    assert (order.status, bench.desk.order(stop_id).status) == ("pending_approval", "open")
    bench.desk.controls.approve(order.id, "me")
    assert (order.status, bench.working) == ("filled", [("sell", 70, None, 90)])


def test_a_new_rebalance_supersedes_the_legs_that_still_wait(calendar):
    bench = bench_of(calendar, risk=ASKS, approval_secs=10**6)
    bench.do("rebalance", {"AAA": 0.3})
    bench.next()
    bench.do("rebalance", {"AAA": 0.3})
    for order in bench.desk.controls.approvals():
        bench.desk.controls.approve(order.id, "me")
    assert bench.held() == 300
