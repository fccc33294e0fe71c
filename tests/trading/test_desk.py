"""Orders, exits and changes through the desk, and whose authority they carry."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support.desks import agent, bench_of, codes
from tradewarden.core.authority import OPERATOR, STRATEGY_HOOK
from tradewarden.core.errors import InputError
from tradewarden.trading.book import Book
from tradewarden.trading.desk import Desk
from tradewarden.trading.requests import make_request

THIN = {"volume": 400, "risk": {"max_volume_pct": None}}  # a bar fills 100 shares


def guarded(calendar, *bars, **options):
    """100 shares under a stop at 90."""
    bench = bench_of(calendar, *bars, **options)
    bench.order("buy", 100)
    return bench, bench.order("sell", 100, stop_price=90, time_in_force="gtc")


def test_of_twenty_copies_of_an_order_one_is_sent_and_the_next_bar_may_repeat_it(calendar):
    bench = bench_of(calendar)
    orders = [bench.order("buy", 10, caller=agent()) for _ in range(20)]
    assert [codes(order) for order in orders] == [[], *[["duplicate"]] * 19]
    bench.next()
    assert (bench.order("buy", 10).status, bench.held()) == ("filled", 20)


def test_a_dry_run_gives_the_verdict_and_leaves_no_trace(calendar):
    bench = bench_of(calendar, risk={"max_position_pct": 10})
    events = len(bench.journal.events)
    verdict = bench.do("check", make_request("AAA", "buy", 500))
    assert len(bench.journal.events) == events
    assert verdict == bench.order("buy", 500).verdict
    assert (verdict.max_quantity, bench.held()) == (100, 0)


def test_parallel_callers_cannot_share_the_same_room(calendar):
    bench, ready = bench_of(calendar, risk={"max_position_pct": 10}), Barrier(8)

    def buy(number):
        ready.wait()
        return bench.order("buy", 40, limit_price=99 - number / 100, caller=agent(f"a{number}"))

    with ThreadPoolExecutor(8) as pool:
        orders = list(pool.map(buy, range(8)))
    assert sorted(order.status for order in orders) == ["denied"] * 6 + ["open"] * 2
    assert len({order.id for order in orders}) == 8


def test_a_read_only_agent_cannot_trade_nor_can_an_agent_that_it_starts(calendar):
    bench, stop = guarded(calendar)
    reader = agent("reader", may_trade=False)
    for caller in (reader, agent("helper", within=reader)):
        orders = [
            bench.order("sell", 5, caller=caller),
            bench.do("modify", stop.id, stop_price=10, caller=caller),
            *bench.do("close_positions", caller=caller),
            *bench.do("rebalance", {}, caller=caller),
        ]
        assert [(o.author, codes(o)) for o in orders] == [(caller.name, ["permission"])] * 4
        assert codes(bench.do("cancel", stop.id, caller=caller)) == ["permission"]
    assert (bench.held(), stop.status) == (100, "open")


def test_a_bare_thread_has_no_authority(calendar):
    with ThreadPoolExecutor(1) as pool:
        order = pool.submit(bench_of(calendar).desk.submit, make_request("AAA", "buy", 1)).result()
    assert codes(order) == ["permission"]


def test_an_agents_own_limits_and_rate_bind_only_that_agent(calendar):
    limits = {"max_order_notional": 500, "max_orders_per_day": 1}
    bench = bench_of(calendar, risk={"agents": {"trader": limits}})
    assert codes(bench.order("buy", 6, caller=agent())) == ["max_order_notional"]
    assert bench.order("buy", 6).status == bench.order("buy", 5, caller=agent()).status == "filled"
    assert codes(bench.order("buy", 4, caller=agent())) == ["max_orders_per_day"]


def test_a_decision_that_outlives_its_bar_is_denied(calendar):
    bench = bench_of(calendar)
    slow = agent(bar_end=bench.desk.survey.bar_end)
    bench.next()
    assert codes(bench.order("buy", 1, caller=slow)) == ["superseded"]


def test_the_policy_is_set_once_and_nothing_trades_before_it_is(calendar):
    bench, stop = guarded(calendar)
    with pytest.raises(InputError, match="cannot be changed"):
        bench.desk.open(bench.policy, bench.hours)
    bench.desk = Desk(bench.config, bench.view, bench.broker, bench.journal, bench.book)
    outcomes = [*bench.do("close_positions"), *bench.do("rebalance", {}), bench.order("sell", 1)]
    assert [codes(each) for each in (*outcomes, bench.do("cancel", stop.id))] == [
        ["not_started"]
    ] * 4


def test_a_persons_holding_counts_towards_limits_and_is_never_sold(calendar):
    bench = bench_of(calendar, risk={"max_position_pct": 10})
    bench.order("buy", 80)
    bench.start(Book())
    bench.next()
    assert bench.order("buy", 50).verdict.max_quantity == 20
    assert "not_ours" in codes(bench.order("sell", 5))
    assert bench.do("close_positions", caller=OPERATOR) == []


@pytest.mark.parametrize(("side", "sent"), [("buy", "58.33"), ("sell", "58.34")])
def test_a_limit_moves_onto_a_tick_in_the_orders_favour(calendar, side, sent):
    bench = bench_of(calendar, [58] * 3, risk={"allow_short": True})
    assert str(bench.order(side, 1, limit_price=58.335).request.limit_price) == sent


def test_an_exit_cancels_the_stop_sells_and_protects_the_remainder(calendar):
    bench, stop = guarded(calendar)
    assert bench.order("sell", 30).status == "filled"
    assert (stop.status, bench.working) == ("canceled", [("sell", 70, None, 90)])
    assert [order.status for order in bench.do("close_positions", ["AAA"])] == ["filled"]
    assert (bench.held(), bench.working) == (0, [])


def test_an_oversized_exit_is_told_that_the_whole_position_would_pass(calendar):
    bench, stop = guarded(calendar)
    assert (bench.order("sell", 150).verdict.max_quantity, stop.status) == (100, "open")


def test_the_remainder_of_a_bracket_keeps_its_target_and_its_stop(calendar):
    bench = bench_of(calendar, [100, 100, 100, 80])
    bench.order("buy", 100, take_profit_price=120, stop_loss_price=90)
    bench.order("sell", 30)
    assert bench.working == [("sell", 70, 120, None), ("sell", 70, None, 90)]
    bench.next(2)
    assert (bench.fills[-1], bench.working) == (("sell", 70, 80), [])


def test_an_exit_waits_for_the_cancel_and_sells_nothing_if_the_stop_filled_first(calendar):
    bench, _ = guarded(calendar, [100, (100, 100, 85, 88), 88])
    bench.broker.slow_cancels = True
    order = bench.order("sell", 100)
    assert order.status == "held"
    assert codes(bench.order("sell", 100)) == ["duplicate"]
    bench.close()
    assert codes(bench.desk.order(order.id)) == ["nothing_left"]
    assert bench.fills == [("buy", 100, 100), ("sell", 100, 90)]


def test_two_exits_that_wait_for_one_cancel_both_go_and_the_rest_is_protected_once(calendar):
    bench, _ = guarded(calendar)
    bench.broker.slow_cancels = True
    bench.order("sell", 30), bench.order("sell", 20)
    bench.broker.land_cancels()
    bench.tend()
    assert (bench.held(), bench.working) == (50, [("sell", 50, None, 90)])


def test_when_the_broker_rejects_an_exit_the_stop_is_put_back(calendar):
    bench, _ = guarded(calendar)
    bench.broker.faults = ["reject"]
    assert bench.order("sell", 100).status == "rejected"
    assert bench.working == [("sell", 100, None, 90)]


@pytest.mark.parametrize(("next_open", "protected"), [(95, [70, 30]), (100, [70])])
def test_shares_that_a_limit_exit_leaves_unsold_get_their_stop_back(calendar, next_open, protected):
    bench, _ = guarded(calendar, [100, 100, next_open, next_open])
    bench.close()
    bench.order("sell", 30, limit_price=100, caller=STRATEGY_HOOK)
    assert bench.working == [("sell", 30, 100, None), ("sell", 70, None, 90)]
    bench.restart()
    bench.next(2)
    assert (bench.working, bench.book.plans) == ([("sell", n, None, 90) for n in protected], {})


def test_a_stop_that_cannot_be_put_back_raises_an_alert(calendar):
    bench, _ = guarded(calendar)
    bench.broker.faults = [None, "reject"]
    bench.order("sell", 30)
    assert bench.alerts == ["unprotected"]


def test_an_exit_queued_over_a_split_is_protected_in_the_new_shares(calendar):
    bench, _ = guarded(calendar, [100, 100, 50, 50], splits={2: 2})
    bench.close()
    bench.order("sell", 30, caller=STRATEGY_HOOK)
    bench.next()
    assert (bench.held(), bench.working) == (140, [("sell", 140, None, 45)])


def test_selling_all_closes_positions_and_cancels_entries(calendar):
    bench = bench_of(calendar)
    bench.order("buy", 10, take_profit_price=120, stop_loss_price=90)
    bench.order("buy", 5, limit_price=95, take_profit_price=120, stop_loss_price=90)
    bench.order("buy", 5, "BBB", limit_price=48)
    orders = bench.do("close_positions", cancel_entries=True)
    assert [(order.request.quantity, order.status) for order in orders] == [(10, "filled")]
    assert (bench.book.positions, bench.working, bench.book.plans) == ({}, [], {})


def test_a_fractional_holding_is_closed_exactly(calendar):
    bench = bench_of(calendar)
    bench.order("buy", 0.41836)
    assert str(bench.do("close_positions")[0].filled_quantity) == "0.41836"


def test_the_shares_that_a_bracket_has_bought_so_far_belong_to_its_legs(calendar):
    bench = bench_of(calendar, **THIN)
    bench.order("buy", 250, take_profit_price=120, stop_loss_price=90)
    assert codes(bench.order("sell", 100, limit_price=105)) == ["shares_reserved"]


def test_cancelling_a_partly_filled_bracket_protects_the_part(calendar):
    bench = bench_of(calendar, **THIN)
    entry = bench.order("buy", 250, take_profit_price=120, stop_loss_price=90)
    assert codes(bench.do("modify", entry.id, quantity=300)) == ["not_working"]
    bench.do("cancel", entry.id)
    assert bench.working == [("sell", 100, 120, None), ("sell", 100, None, 90)]


def test_a_bracket_that_expires_partly_filled_raises_an_alert(calendar):
    bench = bench_of(calendar, **THIN)
    bench.order("buy", 250, stop_loss_price=90, time_in_force="day")
    bench.next()
    assert (bench.held(), bench.alerts) == (100, ["unprotected"])


def test_a_change_is_checked_like_a_new_order_and_if_denied_the_old_one_stays(calendar):
    bench = bench_of(calendar, risk={"max_position_pct": 10})
    old = bench.order("buy", 100, limit_price=95)
    assert codes(bench.do("modify", old.id, quantity=200)) == ["max_position_pct"]
    assert old.status == "open"
    bench.do("modify", old.id, limit_price=99)
    assert (old.status, bench.working) == ("canceled", [("buy", 100, 99, None)])


def test_changing_an_unfilled_bracket_puts_no_exits_on_shares_held_before(calendar):
    bench = bench_of(calendar)
    bench.order("buy", 50)
    entry = bench.order("buy", 10, limit_price=95, take_profit_price=120, stop_loss_price=90)
    new = bench.do("modify", entry.id + ".sl", stop_price=92)
    assert [order.id for order in bench.book.working.values()] == [
        new.id + suffix for suffix in ("", ".tp", ".sl")
    ]
    assert bench.working[-1] == ("sell", 10, None, 92)


def test_a_partly_filled_order_is_replaced_by_what_is_left(calendar):
    bench = bench_of(calendar, **THIN)
    old = bench.order("buy", 180, limit_price=100)
    assert bench.do("modify", old.id, limit_price=98).request.quantity == 80


def test_an_order_that_is_being_replaced_cannot_be_replaced_again(calendar):
    bench = bench_of(calendar)
    old = bench.order("buy", 10, limit_price=95)
    bench.broker.slow_cancels = True
    new = bench.do("modify", old.id, limit_price=96)
    for order in (old, new):
        assert codes(bench.do("modify", order.id, limit_price=97)) == ["not_working"]
    bench.broker.land_cancels()
    bench.tend()
    assert bench.working == [("buy", 10, 96, None)]
