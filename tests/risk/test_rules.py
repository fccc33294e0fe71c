"""Each rule alone: an order that breaks only that rule, and passes once it is switched off."""

from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.desks import NO_COSTS, RULE_LISTS, codes, switch_off
from tradewarden.core.account import Account, Asset, Holding
from tradewarden.core.authority import NOBODY, OPERATOR, STRATEGY_WAKE
from tradewarden.core.money import Costs
from tradewarden.core.orders import Violation
from tradewarden.risk import form, gate
from tradewarden.risk.gate import Gate
from tradewarden.risk.policy import build_policy, parse_limits
from tradewarden.risk.sizing import claim
from tradewarden.risk.snapshot import Rate, Snapshot, Working
from tradewarden.trading.requests import make_request

D = Decimal


def order(side="buy", quantity=10, symbol="AAA", **terms):
    return make_request(symbol, side, quantity, **terms)


def resting(side, quantity, symbol="AAA", **terms):
    return Working("other", order(side, quantity, symbol, **terms), D(quantity), D(100))


def world(risk=None, owned=0, cash=None, **changes):
    """Equity of 100,000, with AAA at 100."""
    positions = {"AAA": Holding(D(owned), D(100))} if owned else {}
    cash = D(100_000 - owned * 100 if cash is None else cash)
    snapshot = Snapshot(
        now=1000,
        caller=STRATEGY_WAKE,
        policy=build_policy(["AAA", "BBB"], parse_limits(risk or {}, "risk"), {}),
        costs=NO_COSTS,
        account=Account(cash, D(100_000), D(abs(owned) * 100), positions),
        asset=Asset(),
        price=D(100),
        owned=D(owned),
        held=D(owned),
        average_volume=D(10**6),
    )
    return replace(snapshot, **changes)


SHORTS = {"allow_short": True}
RULES = {rule.__name__: rule for name in RULE_LISTS for rule in getattr(gate, name)}
# The order, its world, then the limit, the observed value and the largest quantity that passes.
CASES = {
    "permission": (order(), world(caller=NOBODY), "may trade", "may not trade", 0),
    "halted": (order(), world(state="halted"), "active", "halted", 0),
    "superseded": (order(), world(deadline=997), 0, 3, 0),
    "market_closed": (order(), world(broker_open=False), "open", "closed", 0),
    "tradable": (order(), world(asset=Asset(tradable=False)), "tradable", "AAA", 0),
    "missing_account": (order("sell"), world(owned=10, account=None), "known", "unknown", 0),
    "duplicate": (order(), world(sent_this_bar=(order(),)), 1, 2, 0),
    "tick_size": (order(limit_price=99.995), world(), 0.01, 99.995, 0),
    "lot_size": (order(quantity=2.5), world(asset=Asset(lot=D(1))), 1, 2.5, 2),
    "price_collar_pct": (order(limit_price=111), world(), 10, 11, 0),
    "self_cross": (
        order(),
        world(owned=5, working=(resting("sell", 5, stop_price=90),)),
        "no opposing order",
        "other",
        0,
    ),
    "order_class": (order("sell", stop_loss_price=110), world(owned=10), "an entry", "an exit", 0),
    "symbols": (order(symbol="ZZZ"), world(), "AAA, BBB", "ZZZ", 0),
    "reduce_only": (order(), world(state="reduce_only"), "active", "reduce_only", 0),
    "unreconciled": (order(), world(blocked="why"), "books agree", "books differ", 0),
    "max_daily_loss_pct": (
        order(),
        world({"max_daily_loss_pct": 20}, day_start_equity=D(125_000)),
        20,
        20,
        0,
    ),
    "max_drawdown_pct": (order(), world({"max_drawdown_pct": 9}, peak_equity=D(200_000)), 9, 50, 0),
    "max_orders_per_minute": (order(), world(rates=(Rate("", 100, 100),)), 100, 101, 0),
    "max_orders_per_day": (order(), world(rates=(Rate("", 0, 500),)), 500, 501, 0),
    "not_ours": (order("sell"), world(SHORTS, held=D(50)), 0, 10, 0),
    "allow_short": (order("sell"), world(), 0, 10, 0),
    "crosses_zero": (order("sell"), world(SHORTS, owned=4), 4, 10, 4),
    "shares_reserved": (
        order("sell", limit_price=120),
        world(owned=10, working=(resting("sell", 7, stop_price=90),)),
        "free shares",
        10,
        3,
    ),
    "missing_price": (order(), world(price=None), "known", "unknown", 0),
    "max_price_age_seconds": (order(), world(price_age_secs=121), 120, 121, 0),
    "max_order_notional": (
        order(limit_price=105),
        world({"max_order_notional": 1020}),
        1020,
        1050,
        9,
    ),
    "max_position_pct": (
        order(quantity=50),
        world({"max_position_pct": 10}, owned=30, working=(resting("buy", 40, limit_price=100),)),
        10,
        12,
        30,
    ),
    "max_gross_exposure_pct": (
        order("sell", 60),
        world({**SHORTS, "max_gross_exposure_pct": 5}),
        5,
        6,
        50,
    ),
    "cash": (order(), world(cash=950), 950, 1000, 9),
    "max_volume_pct": (order(), world(average_volume=D(80)), 10, 12.5, 8),
}


def test_every_rule_has_a_case_and_a_row_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "risk.md").read_text()
    assert RULES.keys() == CASES.keys()
    assert [code for code in RULES if f"\n| `{code}` |" not in manual] == []


@pytest.mark.parametrize("code", CASES)
def test_a_denial_has_the_code_the_limit_the_observed_value_and_what_would_pass(code):
    request, snapshot, limit, observed, largest = CASES[code]
    verdict = Gate().check(request, snapshot)
    assert [(v.code, v.limit, v.observed) for v in verdict.violations] == [(code, limit, observed)]
    assert verdict.max_quantity == largest
    assert not largest or Gate().check(replace(request, quantity=D(largest)), snapshot).allowed


@pytest.mark.parametrize("code", CASES)
def test_switching_a_rule_off_fails_its_case(monkeypatch, code):
    switch_off(monkeypatch, RULES[code])
    with pytest.raises(AssertionError):
        test_a_denial_has_the_code_the_limit_the_observed_value_and_what_would_pass(code)


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), 1e300, "ten", True])
@pytest.mark.parametrize(
    "field", ["quantity", "notional", "limit_price", "stop_price", "trail_percent"]
)
def test_a_number_that_is_not_sane_is_denied(field, value):
    terms = {"quantity": None if field == "notional" else 10, field: value}
    assert codes(Gate().check(order(**terms), world())) == ["sane_numbers"]


def test_switching_off_the_check_of_numbers_fails_its_test(monkeypatch):
    monkeypatch.setattr(form, "sane_numbers", lambda request: None)
    with pytest.raises(AssertionError):
        test_a_number_that_is_not_sane_is_denied("limit_price", -1)


def test_a_verdict_lists_every_broken_rule_and_the_quantity_that_passes_them_all():
    limits = {"max_order_notional": 50_000, "max_position_pct": 10}
    verdict = Gate().check(order(quantity=10_000), world(limits))
    assert codes(verdict) == [*limits, "max_gross_exposure_pct", "cash"]
    assert verdict.max_quantity == 100


@pytest.mark.parametrize(
    ("missing", "code"),
    [
        ("account", "missing_account"),
        ("asset", "missing_account"),
        ("price", "missing_price"),
        ("average_volume", "max_volume_pct"),
        ("broker_open", "market_closed"),
    ],
)
def test_an_entry_with_a_missing_input_is_denied(missing, code):
    assert codes(Gate().check(order(), world(**{missing: None}))) == [code]


def test_with_no_volume_history_a_backtest_reports_the_rule_as_not_applied():
    verdict = Gate().check(order(), world(average_volume=None, volume_optional=True))
    assert (verdict.allowed, verdict.not_applied) == (True, ("max_volume_pct",))


@pytest.mark.parametrize("owned", [500, -500])
@pytest.mark.parametrize("price", [D(100), None])
def test_an_exit_passes_size_loss_and_rate_limits_a_stale_price_and_approval(owned, price):
    limits = {"max_order_notional": 1, "max_position_pct": 1, "approval_above_notional": 0}
    snapshot = world(
        {**limits, "symbols": ["BBB"], "max_daily_loss_pct": 1},
        owned,
        price=price,
        price_age_secs=10**6,
        average_volume=D(1),
        state="reduce_only",
        tripped={"daily_loss": 1, "drawdown": 1},
        rates=(Rate("", 999, 999),),
        blocked="a difference",
    )
    verdict = Gate().check(order("sell" if owned > 0 else "buy", 500), snapshot)
    assert (verdict.allowed, verdict.reduces, verdict.needs_approval) == (True, True, False)


@pytest.mark.parametrize("terms", [{"stop_price": 40}, {"stop_price": 40, "limit_price": 30}])
def test_a_protective_stop_far_from_the_price_is_no_collar_breach(terms):
    assert Gate().check(order("sell", **terms), world(owned=10)).allowed


@pytest.mark.parametrize(
    ("terms", "worth"),
    [
        ({}, 1010),
        ({"limit_price": 90}, 900),
        ({"stop_price": 120}, 1212),
        ({"trail_percent": 10}, 1111),
        ({"side": "sell", "limit_price": 95}, 1000),
        ({"side": "sell", "limit_price": 130}, 1300),
    ],
)
def test_an_order_is_valued_at_its_worst_price(terms, worth):
    snapshot = world({**SHORTS, "max_order_notional": 1}, costs=Costs(D("0.01")))
    assert Gate().check(order(**terms), snapshot).violations[0].observed == worth


def test_a_working_short_in_another_symbol_counts_towards_gross_exposure():
    short = resting("sell", 40, "BBB", limit_price=100)
    snapshot = world({**SHORTS, "max_gross_exposure_pct": 5}, elsewhere=claim([short], 0, NO_COSTS))
    assert Gate().check(order(quantity=11), snapshot).max_quantity == 10


def test_a_short_is_covered_in_whole_shares():
    verdict = Gate().check(order("buy", 2.5), world(SHORTS, owned=-5))
    assert (codes(verdict), verdict.max_quantity) == (["lot_size"], 2)


def test_an_oco_order_cannot_open_a_position():
    request = order("sell", take_profit_price=110, stop_loss_price=90)
    assert codes(Gate().check(request, world(SHORTS))) == ["order_class"]


def no_big_lots(order, snapshot):
    return "at most 5 at a time" if order.quantity > 5 else None


def test_a_users_rule_denies_under_its_own_name():
    assert Gate([no_big_lots]).check(order(quantity=5), world()).allowed
    (violation,) = Gate([no_big_lots]).check(order(), world()).violations
    assert (violation.code, violation.message) == ("no_big_lots", "at most 5 at a time")


def test_a_users_rule_may_say_what_would_pass():
    def small(order, snapshot):
        return Violation("small", "too many", max_quantity=D(5)) if order.quantity > 5 else None

    assert Gate([small]).check(order(), world()).max_quantity == 5


@pytest.mark.parametrize("rule", [lambda o, s: 1 / 0, lambda o, s: True, lambda o, s: False, len])
def test_a_rule_that_raises_or_answers_strangely_denies(rule):
    assert codes(Gate([rule]).check(order(), world())) == ["rule_error"]


def test_no_users_rule_and_no_halt_stops_an_operators_exit():
    snapshot = world(owned=10, caller=OPERATOR, state="halted")
    assert Gate([no_big_lots]).check(order("sell"), snapshot).allowed
    assert "halted" in codes(Gate().check(order("buy"), snapshot))
