from decimal import Decimal

import numpy as np
import pytest

from tests.support.desks import Bench, Unreliable, agent, bench_of, codes
from tests.support.markets import daily, intraday
from tradewarden.core.authority import STRATEGY_HOOK
from tradewarden.core.clock import SimulatedClock
from tradewarden.core.events import OrderProposed, PlanStarted
from tradewarden.core.money import Costs

COSTLY = Costs(Decimal("0.002"), Decimal("0.02"))


def test_the_plan_is_journalled_first_and_sales_go_before_purchases(calendar):
    bench = bench_of(calendar)
    bench.do("rebalance", {"BBB": 1})
    seen = len(bench.journal.events)
    bench.do("rebalance", {"AAA": 0.75, "BBB": 0.25})
    plan = bench.journal.events[seen]
    assert type(plan) is PlanStarted and len(plan.plan.steps) == 2
    assert bench.fills[1:] == [("sell", 1500, 50), ("buy", 750, 100)]


def test_one_denied_leg_denies_the_plan_and_nothing_is_sent(calendar):
    bench = bench_of(calendar, risk={"max_position_pct": 50})
    bench.order("buy", 100, "BBB")
    orders = bench.do("rebalance", {"AAA": 0.8})
    assert [codes(order) for order in orders] == [["plan_denied"], ["max_position_pct"]]
    assert len(bench.fills) == 1


@pytest.mark.parametrize(
    ("weights", "code"),
    [
        ({"AAA": float("nan")}, "sane_numbers"),
        ({"AAA": 60, "BBB": 40}, "max_position_pct"),
        ({"AAA": 0.7, "BBB": 0.7}, "max_gross_exposure_pct"),
        ({"AAA": -0.1}, "allow_short"),
        ({"ZZZ": 0.1}, "symbols"),
    ],
)
def test_bad_weights_are_denied_and_never_scaled(calendar, weights, code):
    bench = bench_of(calendar)
    assert code in codes(bench.do("rebalance", weights)[-1])
    assert bench.fills == []


def test_a_weight_at_the_position_limit_passes_with_costs(calendar):
    bench = bench_of(calendar, risk={"max_position_pct": 10}, costs=COSTLY)
    assert {o.status for o in bench.do("rebalance", {"AAA": 0.1, "BBB": 0.1})} == {"filled"}


def test_a_change_of_side_closes_first_and_shorts_whole_shares(calendar):
    bench = bench_of(calendar, risk={"allow_short": True})
    bench.order("buy", 10.5)
    bench.do("rebalance", {"AAA": -0.1005})
    assert bench.fills[1:] == [("sell", 10.5, 100), ("sell", 100, 100)]


def test_from_a_hook_it_trades_at_the_next_open_and_a_gap_borrows_nothing(calendar):
    bench = bench_of(calendar, [100, 100, 80, 80])
    bench.do("rebalance", {"AAA": 1})
    bench.close()
    sale, purchase = bench.do("rebalance", {"BBB": 1}, caller=STRATEGY_HOOK)
    assert (sale.status, purchase.status) == ("open", "held")
    assert codes(bench.do("rebalance", {"BBB": 1}, caller=STRATEGY_HOOK)[0]) == ["orders_in_flight"]
    bench.next()
    assert bench.fills[1:] == [("sell", 1000, 80), ("buy", 1600, 50)]
    assert "cut from 2000" in bench.desk.order(purchase.id).reason


def test_with_decision_time_both_legs_fill_at_the_next_bar(calendar):
    pair = (intraday(calendar, "AAA", [100, 100, 100, 102]), intraday(calendar, "BBB", [50] * 4))
    bench = Bench(calendar, *pair)
    bench.do("rebalance", {"AAA": 1})
    bench.next()
    bench.do("rebalance", {"BBB": 1}, caller=agent(delay_secs=20))
    assert len(bench.fills) == 1
    bench.next()
    assert bench.fills[1:] == [("sell", 1000, 102), ("buy", 2000, 50)]


@pytest.mark.parametrize("costs", [Costs(), COSTLY], ids=["default", "costly"])
@pytest.mark.parametrize(
    ("count", "days", "weights"),
    [
        (1, 30, lambda day: [1] if day == 0 else None),
        (2, 30, lambda day: [0.6, 0.4]),
        (2, 30, lambda day: [day % 2, 1 - day % 2]),
        (200, 5, lambda day: [1 / 200] * 200),
    ],
    ids=["buy and hold", "60/40", "all-in switch", "200 equal weights"],
)
def test_ordinary_strategies_meet_no_denial_by_default(calendar, count, days, weights, costs):
    rng = np.random.default_rng(1)
    prices = rng.uniform(5, 500, (count, 1)) * np.cumprod(rng.normal(1, 0.02, (count, days + 2)), 1)
    series = [daily(calendar, f"S{n}", row.round(2)) for n, row in enumerate(prices)]
    bench = Bench(calendar, *series, costs=costs)
    for day in range(days):
        if wanted := weights(day):
            bench.do("rebalance", {f"S{n}": weight for n, weight in enumerate(wanted)})
            assert 0 <= bench.cash < bench.equity / 200
        bench.next()
    proposed = [e.order for e in bench.journal.events if type(e) is OrderProposed]
    assert {(bench.desk.order(o.id).status, o.reason) for o in proposed} == {("filled", "")}


@pytest.mark.parametrize("halts", [False, True])
def test_at_a_slow_broker_a_long_plan_goes_on_in_turns_that_let_a_halt_in(calendar, halts):
    class Slow(Unreliable):
        def submit(self, order):
            bench.clock.now += 1
            return super().submit(order)

    class Clock(SimulatedClock):
        __slots__ = ()

        def wait_until(self, done, timeout_secs):
            if halts and bench.book.halt == "active":  # the lock is free, as for another thread
                bench.desk.controls.halt("test")
            return done()

    bench = Bench(calendar, *(daily(calendar, f"S{n}", [10] * 3) for n in range(9)), wrap=Slow)
    bench.clock.__class__ = Clock
    orders = bench.do("rebalance", {f"S{n}": 0.1 for n in range(9)})
    assert len(bench.broker.sent) == (2 if halts else 9)
    assert codes(orders[-1]) == (["halted"] if halts else [])
