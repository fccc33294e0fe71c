"""Shares keep their stop, whatever ends it and whatever Alpaca then refuses."""

import pytest

from tests.support.alpaca_sim import AlpacaSim
from tests.support.alpaca_sim_desk import Deployment
from tests.support.desks import Bench, agent, bench_of
from tests.support.markets import daily
from tests.trading.test_desk import THIN, guarded
from tradewarden.core.authority import STRATEGY_HOOK
from tradewarden.core.clock import DAY, SimulatedClock, to_instant

BRACKET = {"take_profit_price": 110, "stop_loss_price": 90}


@pytest.fixture
def sim(calendar):
    clock = SimulatedClock(to_instant("2024-03-11T10:00"))
    with AlpacaSim(clock, {"SPY": 100}, hours=calendar.stocks) as sim:
        yield sim


@pytest.fixture
def us(sim, calendar):
    return Deployment(sim, calendar)


def resting(sim):
    return sorted((order.type, order.left) for order in sim.working.values())


def end_at_broker(sim, order, status="canceled"):
    with sim.lock:
        sim.end(sim.by_client_id[order.id], status)


def part_filled(us, **terms):
    entry = us.order("buy", 10, limit_price=99, **terms)
    us.sim.fill(entry.id, 4)
    us.wake()
    return entry


def resting_limit_exit(calendar):
    """30 of 100 shares are on offer at 100, and their stop waits for that to end."""
    bench, _ = guarded(calendar, [100, 100, 95, 95, 95])
    bench.close()
    return bench, bench.order("sell", 30, limit_price=100, caller=STRATEGY_HOOK)


def stopped(bench):
    return sum(size for _, size, _, stop in bench.working if stop == 90)


@pytest.mark.parametrize("quantity", [30, 10])
def test_a_changed_limit_exit_still_gives_its_shares_their_stop_back(calendar, quantity):
    bench, order = resting_limit_exit(calendar)
    for price in (101, 102):
        order = bench.do(
            "modify", order.id, limit_price=price, quantity=quantity, caller=STRATEGY_HOOK
        )
        assert stopped(bench) == 100 - quantity
        bench.restart()
    bench.next(2)
    assert (order.id in bench.book.working, stopped(bench), bench.book.plans) == (False, 100, {})


def test_a_limit_exit_that_takes_anothers_place_leaves_the_stop_not_the_first_limit(sim, us):
    us.order("buy", 10, stop_loss_price=90)
    sim.hold_fills = True
    for price in (100, 99):
        us.order("sell", 10, limit_price=price)
    us.wake(after=DAY)
    assert (resting(sim), us.book.plans) == ([("stop", 10)], {})


def test_a_limit_exit_that_fills_between_two_reads_costs_the_rest_no_stop(sim, us):
    def fill_before_the_positions(stage, request, body):
        if "positions" in request and len(sim.placed()) == 2:
            sim.hold_fills = False

    us.order("buy", 10, stop_loss_price=90)
    sim.hold_fills, sim.on_request = True, fill_before_the_positions
    us.order("sell", 3, limit_price=100)
    us.wake()
    assert (resting(sim), us.book.plans) == ([("stop", 7)], {})


def test_what_a_sale_after_the_close_leaves_has_its_stop_that_night(calendar):
    bench, _ = guarded(calendar)
    bench.close()
    bench.order("sell", 30, caller=STRATEGY_HOOK)
    assert stopped(bench) == 70
    bench.next()
    assert (bench.held(), stopped(bench), bench.book.plans) == (70, 70, {})


def test_a_change_that_the_broker_rejects_keeps_the_stop_waiting(calendar):
    bench, order = resting_limit_exit(calendar)
    bench.broker.faults = ["reject"]
    bench.do("modify", order.id, limit_price=101, caller=STRATEGY_HOOK)
    assert ("sell", 30, 100, None) in bench.working
    bench.next(2)
    assert (stopped(bench), bench.book.plans) == (100, {})


def test_a_bracket_that_expires_partly_filled_is_protected_from_the_next_open(calendar):
    bench = bench_of(calendar, **THIN)
    bench.order("buy", 250, stop_loss_price=90, time_in_force="day")
    bench.close()
    assert (bench.held(), bench.working) == (100, [])
    bench.restart()
    bench.next()
    assert (bench.working, bench.book.plans) == ([("sell", 100, None, 90)], {})


def test_a_bracket_that_alpaca_ends_partly_filled_gets_exits_for_that_part_only(sim, us):
    us.order("buy", 7)
    end_at_broker(sim, part_filled(us, **BRACKET))
    us.restart()
    assert resting(sim) == [("limit", 4), ("stop", 4)]
    sim.set_price("SPY", 89)
    us.wake()
    assert (us.book.owned("SPY"), resting(sim), us.book.plans) == (7, [], {})


def test_a_part_whose_stop_the_strategy_cancelled_stays_without_one(sim, us):
    entry = part_filled(us, **BRACKET)
    us.cancel(entry.id + ".sl")
    us.wake()
    assert (resting(sim), us.book.plans) == ([], {})


@pytest.mark.parametrize("published", [True, False])
def test_a_reverse_split_never_leaves_a_stop_at_the_old_price(sim, us, published):
    part_filled(us, stop_loss_price=90)
    us.wake(after=DAY // 2)
    sim.split("SPY", 1, 2)
    if not published:
        sim.activities.clear()
    us.wake()
    us.wake(after=DAY // 2)
    stops = [(order.left, order.stop_price) for order in sim.working.values()]
    assert (stops, sim.position("SPY")) == ([(2, 180)] if published else [], 2)


@pytest.mark.parametrize("terms", [{"stop_loss_price": 90}, BRACKET])
def test_a_stop_that_the_price_passed_while_it_was_off_sells_at_market(sim, us, terms):
    us.order("buy", 10, **terms)
    sim.on_request = lambda stage, request, body: body and sim.set_price("SPY", 89)
    us.order("sell", 3)
    us.wake()
    assert (sim.position("SPY"), us.alerts) == (0, [])


def test_a_stop_waits_for_a_broker_whose_clock_is_out_of_reach(sim, us):
    us.order("buy", 10, stop_loss_price=90)
    sim.hold_fills = True
    sale = us.order("sell", 10)
    sim.fill(sale.id, 3)
    end_at_broker(sim, sale)
    sim.fail("GET /v2/clock", "503", 3)
    us.wake(after=120)
    assert resting(sim) == []
    us.wake()
    assert (resting(sim), us.alerts) == ([("stop", 7)], [])


@pytest.mark.parametrize(
    ("terms", "renewed"),
    [({"stop_loss_price": 90}, [("stop", 10)]), (BRACKET, [("limit", 10), ("stop", 10)])],
)
def test_exits_that_lapse_after_ninety_days_are_renewed(sim, us, terms, renewed):
    us.order("buy", 10, **terms)
    for _ in range(2):
        us.wake(after=90 * DAY)
        with sim.lock:
            sim.end(next(iter(sim.working.values())), "expired")
        us.restart()
        assert (resting(sim), us.alerts) == (renewed, [])


def test_a_crash_just_after_a_stop_lapses_does_not_cost_its_renewal(sim, us):
    us.order("buy", 10)
    us.order("sell", 10, stop_price=90, time_in_force="gtc")
    us.wake(after=90 * DAY)
    before, written = resting(sim), len(us.journal.events)
    with sim.lock:
        sim.end(next(iter(sim.working.values())), "expired")
    us.desk.apply(*us.broker.poll(us.book.working.values(), True))
    us.restart(keep=written + 1)
    assert (resting(sim), us.journal.events[written].status) == (before, "expired")


def test_a_stop_that_a_person_cancels_raises_one_alert_and_stays_cancelled(sim, us):
    us.order("buy", 10)
    end_at_broker(sim, us.order("sell", 10, stop_price=90, time_in_force="gtc"))
    us.wake(), us.wake()
    assert (resting(sim), us.alerts) == ([], ["unprotected"])


def test_exits_that_end_as_they_should_raise_no_alert(sim, us):
    us.order("buy", 5)
    us.cancel(us.order("buy", 10, **BRACKET).id + ".tp")
    us.order("sell", 5, stop_price=90)  # for the day
    us.order("buy", 3, **BRACKET)
    sim.set_price("SPY", 111)
    us.wake(after=DAY)
    assert (resting(sim), us.book.owned("SPY"), us.alerts) == ([], 15, [])


def test_a_rebuild_brings_back_no_exit_that_ended_long_ago(sim, us):
    end_at_broker(sim, part_filled(us, **BRACKET))
    sim.clock.now += 100 * DAY
    us.restart(keep=0)
    us.wake()
    assert (resting(sim), us.book.plans) == ([], {})


def test_a_cancel_that_alpaca_leaves_pending_alerts_once_and_is_not_repeated(sim, us):
    us.order("buy", 10, stop_loss_price=90)
    sim.hold_cancels = True
    us.close()
    for _ in range(3):
        us.wake()
    assert (us.alerts, sim.requests["DELETE /v2/orders"]) == (["cancel_stuck"], 1)


def test_an_entry_that_would_keep_a_stop_from_being_put_back_is_cancelled(calendar):
    bench = bench_of(calendar, [100, (100, 100, 98, 100), 100, 100])
    _, lower = (bench.order("buy", 10, limit_price=at, stop_loss_price=90) for at in (99, 95))
    bench.next()
    bench.order("sell", 4, limit_price=100)
    assert (lower.status, bench.working) == ("canceled", [("sell", 6, None, 90)])
    assert (bench.alerts, bench.book.plans) == ([], {})


@pytest.mark.parametrize("weights", [{"BBB": 0.01}, {"BBB": 0.01, "CCC": 0.1}])
def test_a_sale_that_cannot_fill_keeps_no_other_symbol_from_its_stop(calendar, weights):
    bars = {"AAA": [100, 100, None, 100], "BBB": [100, 100, (100, 100, 80, 100), 100]}
    bars["CCC"] = [100] * 4
    bench = Bench(calendar, *(daily(calendar, *each) for each in bars.items()))
    for symbol in ("AAA", "BBB"):
        bench.order("buy", 100, symbol, stop_loss_price=90)
    bench.next()
    bench.do("rebalance", weights)
    bench.close()
    assert ("sell", 10, 90) in bench.fills
    assert (bench.held("BBB"), stopped(bench), bench.book.plans) == (0, 100, {})


def test_what_a_delayed_sale_leaves_is_stopped_within_that_bar(calendar):
    bench, _ = guarded(calendar, [100, (100, 100, 80, 100), 100])
    bench.order("sell", 30, caller=agent(delay_secs=30))
    bench.next()
    assert bench.fills[1:] == [("sell", 70, 90), ("sell", 30, 100)]


def test_a_delayed_sale_that_is_cancelled_gets_its_stop_back_at_once(calendar):
    bench, _ = guarded(calendar)
    bench.do("cancel", bench.order("sell", 100, caller=agent(delay_secs=30)).id)
    assert (stopped(bench), bench.book.plans) == (100, {})


def test_each_of_two_resting_exits_gives_its_shares_their_stop_back_as_it_ends(calendar):
    bench, _ = guarded(calendar)
    bench.close()
    bench.order("sell", 100, limit_price=100, caller=STRATEGY_HOOK)
    second = bench.order("sell", 40, limit_price=99, caller=STRATEGY_HOOK)
    bench.do("cancel", second.id, caller=STRATEGY_HOOK)
    assert bench.working == [("sell", 60, 100, None), ("sell", 40, None, 90)]


def test_the_sale_for_a_passed_stop_works_on_like_the_stop(calendar):
    bench, _ = guarded(calendar, [100, 100, 85, None, 80, 80])
    bench.close()
    bench.order("sell", 100, limit_price=100, caller=STRATEGY_HOOK)
    bench.next(3)
    assert (bench.held(), bench.fills[-1]) == (0, ("sell", 100, 80))


def test_a_stop_goes_back_alone_when_its_pair_is_refused(calendar):
    bench = bench_of(calendar, [100, 100, 90.005, 95])
    bench.order("buy", 100, **BRACKET)
    bench.next()
    bench.order("sell", 30)
    assert (bench.working, bench.alerts) == ([("sell", 70, None, 90)], [])


def test_a_stop_that_lapses_on_the_weekend_before_a_split_covers_the_new_shares(calendar):
    bench = bench_of(calendar, [100] * 66 + [50] * 3, splits={66: 2}, at=4)
    bench.order("buy", 100, stop_loss_price=90)
    bench.next(62)
    assert bench.working == [("sell", 200, None, 45)]
    bench.restart()


def test_the_filled_part_of_a_bracket_is_protected_in_the_shares_after_a_split(calendar):
    bench = bench_of(calendar, [100, 100, 50, 50], splits={2: 2}, **THIN)
    bench.order("buy", 250, stop_loss_price=90, time_in_force="day")
    bench.next()
    assert (bench.held(), bench.working) == (200, [("sell", 200, None, 45)])


def test_a_symbol_whose_data_end_raises_no_alert_for_its_stop(calendar):
    bench, _ = guarded(calendar, [100] * 3)
    bench.next(3)
    assert (bench.held(), bench.working, bench.alerts) == (0, [], [])
