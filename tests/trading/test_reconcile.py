import random
from decimal import Decimal

import pytest

from tests.support.alpaca_sim import AlpacaSim
from tests.support.alpaca_sim_desk import Deployment, denied_for, view_of
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.clock import DAY, HOUR, SimulatedClock, to_instant
from tradewarden.core.errors import InputError
from tradewarden.core.events import HaltChanged, OrderProposed, OthersMarked
from tradewarden.core.money import Costs
from tradewarden.trading.reconcile import Reconciler

BRACKET = {"take_profit_price": 110, "stop_loss_price": 90}


@pytest.fixture
def sim():
    clock = SimulatedClock(to_instant("2024-03-11T10:00"))
    with AlpacaSim(clock, {"SPY": 100, "QQQ": 200, "BTC/USD": 50_000}) as sim:
        yield sim


@pytest.fixture
def us(sim, calendar):
    return Deployment(sim, calendar)


def test_a_persons_holding_counts_towards_limits_and_is_never_sold(sim, calendar):
    sim.place("SPY", "buy", 50)
    us = Deployment(sim, calendar, max_position_pct=Decimal(6), allow_short=True)
    assert denied_for(us.order("buy", 11)) == ["max_position_pct"]
    us.order("buy", 9)
    assert us.order("sell", 20).status == "denied"
    us.close()
    assert us.order("sell", 1).status == "denied"
    us.wake()
    assert (sim.position("SPY"), us.alerts) == (50, [])


@pytest.mark.parametrize("size", [{"qty": 50, "limit_price": 99}, {"notional": 5000}])
def test_a_persons_working_order_counts_until_it_ends(sim, calendar, size):
    us = Deployment(sim, calendar, max_position_pct=Decimal(6))
    sim.hold_fills = True
    theirs = sim.place("SPY", "buy", time_in_force="day", **size)
    us.wake()
    assert denied_for(us.order("buy", 20)) == ["max_position_pct"]
    sim.cancel(theirs)
    us.wake()
    assert us.order("buy", 20).verdict.allowed


def test_a_persons_target_and_stop_reserve_their_shares_once(sim, us):
    us.order("buy", 10)
    exits = {"take_profit": {"limit_price": 110}, "stop_loss": {"stop_price": 90}}
    sim.place("SPY", "buy", 50, order_class="bracket", **exits)
    us.wake()
    assert [order.status for order in us.close()] == ["filled"]


def test_a_persons_trades_explain_themselves_even_across_a_restart(sim, us):
    us.order("buy", 10)
    sim.place("SPY", "buy", 30)
    sim.place("SPY", "buy", 20, limit_price=95)
    us.wake()
    us.wake(after=DAY)
    sim.set_price("SPY", 95)
    sim.place("SPY", "sell", 5)
    sim.clock.now += HOUR
    us.restart()
    assert (us.alerts, us.book.owned("SPY"), us.book.others.holdings) == ([], 10, {"SPY": 45})


@pytest.mark.parametrize(("change", "ours"), [(-4, 6), (-30, 0), (7, 10)])
def test_an_unexplained_difference_blocks_its_symbol_until_resolved(sim, us, change, ours):
    sim.place("SPY", "buy", 50)
    us.order("buy", 10)
    us.wake()
    sim.give("SPY", change)
    us.restart()
    us.wake()
    assert us.alerts == ["unexplained_difference"]
    assert denied_for(us.order("buy", 1)) == ["unreconciled"]
    assert us.order("buy", 1, "QQQ").status == "filled"

    assert f"now holds {ours}" in us.reconciler.resolve("spy")
    us.restart()
    assert (us.book.owned("SPY"), len(us.alerts)) == (ours, 1)
    assert us.order("buy", 1).status == "filled"


def test_an_exit_during_a_shortfall_leaves_a_persons_shares(sim, us):
    sim.place("SPY", "buy", 50)
    us.order("buy", 10)
    us.wake()
    sim.give("SPY", -4)
    us.wake()
    us.close()
    assert sim.position("SPY") == 50


def test_what_a_person_buys_after_selling_our_shares_is_theirs(sim, us):
    us.order("buy", 10)
    sim.place("SPY", "sell", 10)
    us.wake()
    sim.place("SPY", "buy", 25)
    us.wake()
    us.close()
    assert (sim.position("SPY"), us.alerts) == (25, ["closed_by_hand"])
    assert denied_for(us.order("buy", 1)) == ["unreconciled"]


def test_a_fill_between_two_reads_is_no_alarm(sim, us):
    order = us.order("buy", 10, limit_price=95)

    def fill_late(stage, request, body):
        if request == "GET /v2/positions" and sim.working:
            sim.fill(order.id)

    sim.on_request = fill_late
    us.wake()
    assert (us.alerts, us.book.owned("SPY")) == ([], 10)


def test_positions_that_trail_a_fill_are_no_alarm(sim, us):
    us.order("buy", 10)
    stale = iter([[], []])
    sim.rewrite = lambda request, reply: next(stale, reply) if "positions" in request else reply
    us.wake()
    assert (us.alerts, us.book.owned("SPY")) == ([], 10)


def test_a_split_of_a_shared_position_is_no_alarm(sim, us):
    sim.place("SPY", "buy", 3)
    us.order("buy", 5, stop_loss_price=90)
    us.wake()
    sim.split("SPY", 10)
    us.wake(after=DAY)
    (stop,) = us.book.working.values()
    assert (us.alerts, us.book.owned("SPY")) == ([], 50)
    assert (stop.request.quantity, stop.request.stop_price) == (50, 9)
    sim.set_price("SPY", 8)
    us.wake()
    assert (us.alerts, us.book.owned("SPY"), sim.position("SPY")) == ([], 0, 30)


def test_a_start_books_a_split_before_the_fills_that_came_after_it(sim, us):
    us.order("buy", 5)
    us.order("buy", 8, limit_price=95, time_in_force="gtc")
    sim.clock.now += DAY
    sim.split("SPY", 2)
    sim.set_price("SPY", 47)
    Reconciler(us.desk).run()
    assert (us.alerts, us.book.owned("SPY")) == ([], 26)


@pytest.mark.parametrize("published_late", [False, True])
def test_a_split_that_replaces_part_filled_orders_books_no_phantom_fill(sim, us, published_late):
    theirs = sim.place("SPY", "buy", 9, limit_price=94)
    order = us.order("buy", 8, limit_price=95, time_in_force="gtc")
    sim.fill(theirs.client_order_id, 4)
    sim.fill(order.id, 3)
    us.wake()
    sim.clock.now += DAY
    sim.split("SPY", 2)
    if published_late:
        rows, sim.activities = sim.activities, []
        us.desk.settle()
        sim.activities = rows
    us.wake()
    assert (us.alerts, us.fills, us.book.owned("SPY")) == ([], [("buy", 3)], 6)
    sim.set_price("SPY", 47)
    us.wake()
    assert (us.alerts, us.book.owned("SPY"), us.book.others.holdings) == ([], 16, {"SPY": 18})


def test_a_reverse_split_that_cancels_a_part_filled_order_books_no_phantom_fill(sim, us):
    order = us.order("buy", 500, limit_price=95, time_in_force="gtc")
    sim.fill(order.id, 200)
    us.wake()
    sim.rewrite = lambda request, r: r | {"filled_at": None} if "filled_at" in r else r
    sim.clock.now += HOUR
    sim.split("SPY", 1, 100)
    us.wake()
    assert (us.alerts, us.fills, us.book.owned("SPY")) == ([], [("buy", 200)], 2)


@pytest.mark.parametrize("rate", ["0.0025", "0.0015", "0"])
def test_crypto_fees_are_booked_once_and_come_out_of_the_right_coins(sim, us, rate):
    sim.crypto_fee = Decimal(rate)
    sim.place("BTC/USD", "buy", "0.2")
    theirs = sim.position("BTC/USD")
    us.wake()
    us.order("buy", "0.4", "BTC/USD")
    assert us.book.owned("BTC/USD") == Decimal("0.399")  # at once, so it can all be sold
    us.wake()
    sim.post_crypto_fees()
    us.wake()
    us.close()
    assert (us.alerts, us.book.positions, sim.position("BTC/USD")) == ([], {}, theirs)


def test_adopt_makes_a_persons_holding_ours(sim, us):
    sim.place("SPY", "buy", 50)
    us.order("buy", 10)
    assert "adopted 50 SPY" in us.reconciler.adopt("spy", "pat")
    for symbol, why in (("SPY", "ours already"), ("QQQ", "holds none")):
        with pytest.raises(InputError, match=why):
            us.reconciler.adopt(symbol)
    us.restart()
    us.close()
    assert (us.alerts, sim.positions) == ([], {})


def test_another_deployments_new_order_blocks_all_entries_but_no_exit(sim, calendar):
    other = Deployment(sim, calendar, "other")
    other.order("buy", 5, "QQQ")
    us = Deployment(sim, calendar)
    assert us.order("buy", 10).status == "filled"
    other.order("buy", 6, "QQQ")
    us.wake()
    us.wake()
    assert us.alerts == ["other_deployment"]
    assert denied_for(us.order("buy", 1)) == ["unreconciled"]
    assert us.order("sell", 10).status == "filled"
    us.reconciler.resolve("*")
    us.restart()
    assert us.order("buy", 1).status == "filled"


@pytest.mark.parametrize("journal", ["empty", "behind"])
def test_a_lost_journal_is_rebuilt_from_open_and_closed_orders_and_starts_halted(sim, us, journal):
    sim.place("SPY", "buy", 50)
    us.order("buy", 30)
    kept = len(us.journal.events) if journal == "behind" else 0
    us.wake(after=DAY)
    us.order("sell", 12)
    us.order("buy", 5, "QQQ", take_profit_price=220, stop_loss_price=180)
    us.wake(after=7 * DAY)
    us.order("buy", 7, limit_price=95, time_in_force="gtc")
    positions, working = dict(us.book.positions), {k: o.request for k, o in us.book.working.items()}

    us.restart(keep=kept)
    assert (us.book.state, us.alerts) == ("halted", ["journal_rebuilt"])
    assert us.book.positions == positions
    assert {key: order.request for key, order in us.book.working.items()} == working
    assert us.book.decided_bar == us.desk.survey.bar

    us.desk.controls.resume("pat")
    assert us.order("buy", 1).status == "filled"  # under an id that was not used before
    us.restart()
    assert (us.book.state, us.book.owned("SPY"), len(sim.placed())) == ("active", 19, 6)


def test_a_crash_at_any_point_of_a_rebuild_ends_in_the_same_halted_books(sim, us):
    us.order("buy", 30)
    us.order("buy", 5, "QQQ", take_profit_price=220, stop_loss_price=180)
    us.restart(keep=0)
    whole, positions, working = us.journal.events, us.book.positions, set(us.book.working)
    for written in range(len(whole)):
        us.journal.events = whole
        us.restart(keep=written)
        assert (us.book.state, us.book.positions) == ("halted", positions)
        assert (set(us.book.working), len(sim.placed())) == (working, 2)


def test_orders_that_the_book_has_forgotten_are_not_booked_again(sim, us):
    us.order("buy", 10, **BRACKET)
    us.order("buy", 5, "QQQ")
    us.wake(after=7 * DAY)
    us.book.prune(sim.clock.now)
    us.wake()
    sim.set_price("SPY", 111)
    us.wake()
    us.book.prune(sim.clock.now)
    us.wake()
    assert us.fills == [("buy", 10), ("buy", 5), ("sell", 10)]
    assert not us.events(HaltChanged)


def test_a_prune_after_days_without_the_broker_forgets_nothing_that_it_will_list(sim, us):
    us.order("buy", 10)
    sim.clock.now += 7 * DAY
    us.book.prune(sim.clock.now)
    us.wake()
    assert (us.fills, us.alerts) == ([("buy", 10)], [])


def test_an_order_that_never_arrived_counts_until_it_is_resolved(sim, us):
    sim.fail("POST", "lost_request")
    order = us.order("buy", 10, **BRACKET)
    us.wake()
    assert (order.status, us.alerts) == ("unknown", ["unknown_order"])
    with pytest.raises(InputError, match=order.id):
        us.reconciler.resolve("SPY")
    assert "does not have it" in us.reconciler.resolve(order.id)
    us.wake()
    assert (us.book.working, sim.placed()) == ({}, [])


def test_an_order_that_turns_up_after_it_was_resolved_counts_again(sim, us):
    sim.on_request = lambda stage, request, body: body and sim.hidden.add(body["client_order_id"])
    sim.fail("POST", "lost_reply")
    order = us.order("buy", 10, **BRACKET)
    us.wake()
    assert not us.book.blocked  # the fill could be this order's
    us.reconciler.resolve(order.id)
    us.wake()
    sim.hidden.clear()
    us.wake()
    assert us.alerts == ["unknown_order", "unexplained_difference", "order_turned_up"]
    us.reconciler.resolve("SPY")
    assert (us.book.owned("SPY"), len(us.book.working), us.book.blocked) == (10, 2, {})


@pytest.mark.parametrize(("lost", "stops"), [(4, [6]), (10, [])])
def test_resolving_a_shortfall_cuts_our_stop_to_what_is_left(sim, us, lost, stops):
    sim.place("SPY", "buy", 50)
    us.order("buy", 10, **BRACKET)
    us.wake()
    sim.give("SPY", -lost)
    us.wake()
    with pytest.raises(InputError, match="what does: SPY"):
        us.reconciler.resolve("QQQ")
    us.reconciler.resolve("SPY")
    assert [order.qty for order in sim.working.values() if order.stop_price == 90] == stops
    sim.set_price("SPY", 89)
    us.wake()
    assert (sim.position("SPY"), us.book.positions, len(us.alerts)) == (50, {}, 1)


def test_a_change_in_a_symbol_that_we_do_not_trade_is_no_alarm(sim, calendar):
    us = Deployment(sim, calendar, symbols=frozenset({"SPY"}))
    sim.give("QQQ", 5)
    us.wake()
    assert us.alerts == []


def test_the_built_in_broker_reconciles_without_alarms(sim, calendar):
    view = view_of(sim, calendar)
    us = Deployment(sim, calendar, broker=PaperBroker(view, Decimal(100_000), Costs()))
    us.order("buy", 10, **BRACKET)
    us.order("buy", "0.1", "BTC/USD")
    us.wake()
    sim.set_price("SPY", 111)
    us.wake()
    us.restart()
    assert (us.alerts, list(us.book.positions), len(us.events(OrderProposed))) == (
        [],
        ["BTC/USD"],
        2,
    )


def test_a_quiet_account_costs_few_requests_and_no_journal_space(sim, us):
    us.order("buy", 10, **BRACKET)
    us.wake(after=HOUR)
    marks = len(us.events(OthersMarked))
    sim.requests.clear()
    for _ in range(5):
        sim.clock.now += 60
        us.reconciler.run()
    assert (sim.requests.total(), len(us.events(OthersMarked))) == (5 * 4, marks)


@pytest.mark.parametrize("seed", range(3))
def test_shared_trading_with_restarts_never_alarms_nor_sells_a_persons_shares(sim, us, seed):
    chance, theirs = random.Random(seed), []
    for _ in range(40):
        price, size = int(sim.price("SPY")), chance.randint(1, 9)
        exits = {"take_profit_price": price + 3, "stop_loss_price": price - 3}
        match chance.randrange(7):
            case 0:
                us.order("buy", size, **exits)
            case 1:
                us.close()
            case 2:
                stop = {"order_class": "oto", "stop_loss": {"stop_price": price - 4}}
                theirs.append(sim.place("SPY", "buy", size, limit_price=price - 1, **stop))
            case 3:
                us.restart()
            case _:
                sim.set_price("SPY", price + chance.randint(-3, 3))
        us.wake(after=chance.choice([60, 400]))
        held = sum(o.filled_qty * o.sign for order in theirs for o in order.family)
        assert (us.alerts, sim.position("SPY") - us.book.owned("SPY")) == ([], held)
        assert us.book.owned("SPY") >= 0
