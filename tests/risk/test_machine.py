"""Hypothesis throws arbitrary moves at the desk. `world.py` holds the moves and the checks."""

import time
from collections import Counter
from random import Random

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.risk.world import CHOICES, MOVES, World
from tests.support.desks import switch_off
from tradewarden.risk import conduct, form, sizing

seeds = st.integers(0, 2**32)


def run_machine(calendar, tally, *, examples, number=0):
    class Machine(RuleBasedStateMachine):
        world = None

        @initialize(market=seeds)
        def begin(self, market):
            self.world = World(calendar, market, tally)

        @rule(move=st.sampled_from([*MOVES]), details=seeds)
        def one_move(self, move, details):
            self.world.play(move, Random(details))

        @rule(count=st.integers(5, 25), details=seeds)
        def a_run_of_moves(self, count, details):
            rng = Random(details)
            for _ in range(count):
                self.world.play(None, rng)

        def teardown(self):
            if self.world is not None:
                self.world.finish()

    chosen = settings(max_examples=examples, stateful_step_count=30)
    run_state_machine_as_test(seed(number)(Machine), settings=chosen)


def test_no_accepted_order_breaks_the_policy_and_the_books_balance(calendar):
    run_machine(calendar, tally := Counter(), examples=60)
    assert tally["steps"] > 5000
    assert tally["fills"] > 300


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_the_same_holds_for_a_million_steps(calendar):
    tally, number, began = Counter(), 0, time.process_time()
    while tally["steps"] < 1_000_000:
        run_machine(calendar, tally, examples=200, number=(number := number + 1))
    print(f"{time.process_time() - began:.0f} CPU-seconds: {dict(tally)}")


@pytest.mark.parametrize(
    ("missing", "objection"),
    [
        (conduct.permission, "may not trade"),
        (conduct.halted, "halted"),
        (conduct.superseded, "superseded"),
        (conduct.duplicate, "duplicate"),
        (conduct.reduce_only, "entries are stopped"),
        (conduct.max_orders_per_minute, "this minute"),
        (conduct.max_orders_per_day, "today"),
        (form.price_collar_pct, "collar"),
        (form.self_cross, "crosses our own"),
        (form.max_price_age_seconds, "stale"),
        (conduct.max_daily_loss_pct, "lost too much"),
        (conduct.max_drawdown_pct, "too deep"),
        (form.allow_short, "a short"),
        (form.crosses_zero, "crosses zero"),
        (sizing.max_order_notional, "order is too large"),
        (sizing.max_position_pct, "position is too large"),
        (sizing.max_gross_exposure_pct, "gross exposure"),
        (sizing.max_volume_pct, "volume"),
    ],
)
def test_the_oracle_notices_a_rule_that_is_switched_off(calendar, monkeypatch, missing, objection):
    switch_off(monkeypatch, missing)
    key = missing.__name__
    tight = {key: CHOICES[key][0]} if key.startswith("max_") and key in CHOICES else {}
    with pytest.raises(AssertionError, match=rf"^\[[^]]*{objection}"):
        for market in range(200):
            world, rng = World(calendar, market, **tight), Random(market)
            for _ in range(100):
                world.play(None, rng)
