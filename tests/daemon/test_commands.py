"""An operator's commands, through the command line, with the daemon up and with it down."""

import json
from contextlib import contextmanager

import pytest

from tests.daemon.strategies import buy, buy_first, scripted
from tests.support.daemons import eventually
from tradewarden.app.live.deployment import LEADER
from tradewarden.app.live.inbox import Command, Inbox
from tradewarden.core.errors import RunError
from tradewarden.core.events import BarDecided, HaltChanged, OrderProposed
from tradewarden.core.orders import OrderRequest

BIG_ORDERS_WAIT = {"approval_above_notional": 500}


@pytest.fixture(autouse=True)
def _in_the_world(world, monkeypatch):
    world.export(monkeypatch)
    monkeypatch.setenv("SUDO_USER", "ann")


@pytest.fixture(params=["up", "down"])
def deployed(request, world):
    """Runs the first bar of a strategy, and leaves its daemon up or not."""

    @contextmanager
    def deploy(strategy):
        if request.param == "up":
            with world.running(strategy):
                eventually(lambda: world.events(BarDecided))
                yield
        else:
            first_bar(world, strategy)
            yield

    return deploy


def first_bar(world, strategy, **options):
    with world.leader(strategy, **options) as leader:
        world.wake(leader)
        leader.watch.update()


def status(cli, *options):
    return json.loads(cli("status", "--json", *options)[1])


def working(world):
    return sorted(order.type for order in world.sim.working.values())


def stop_and_entry(self):
    if self.first_iteration:
        buy(self, stop_loss_price=95)
        buy(self, symbol="QQQ", limit_price=98, time_in_force="gtc")


def test_a_halt_cancels_entries_keeps_stops_and_lasts_until_resume(world, deployed, cli):
    with deployed(scripted(stop_and_entry, symbols=["SPY", "QQQ"])):
        assert working(world) == ["limit", "stop"]
        code, out, _ = cli("halt", "--reason", "odd \x1b[31mnews")
        assert (code, working(world)) == (0, ["stop"])
        assert "Buy 10 QQQ is canceled" in out
        assert "halted: odd [31mnews" in cli("status")[1]
        assert json.loads(cli("resume", "--json")[1])["state"] == "active"
    assert [(e.state, e.by) for e in world.events(HaltChanged)] == [
        ("halted", "ann"),
        ("active", "ann"),
    ]


def test_flatten_closes_only_what_is_ours_until_the_rest_is_adopted(world, deployed, cli):
    world.sim.give("SPY", 7)
    with deployed(scripted(stop_and_entry, symbols=["SPY", "QQQ"])):
        code, out, _ = cli("flatten")
        assert (code, world.sim.position("SPY"), working(world)) == (0, 7, [])
        assert "Halted and flat" in out
        assert status(cli)["state"] == "halted"
        assert cli("adopt", "spy")[0] == cli("flatten")[0] == 0
        assert world.sim.position("SPY") == 0
        code, _, err = cli("adopt", "SPY")
        assert code == 2 and "holds none" in err


def test_flatten_after_the_close_queues_its_sale_and_is_no_failure(world, cli):
    first_bar(world, scripted(stop_and_entry, symbols=["SPY", "QQQ"]))
    world.clock.now += 8 * 3600
    for _ in range(2):
        code, out, _ = cli("flatten")
        assert (code, working(world)) == (0, ["market"])
        assert "It holds 10 SPY until these orders fill" in out


@pytest.mark.parametrize("fault", ["cancel", "sale"])
def test_flatten_fails_while_a_cancel_or_its_sale_is_unconfirmed(world, cli, fault):
    first_bar(world, scripted(lambda self: buy(self, stop_loss_price=95)))
    world.sim.hold_cancels = fault == "cancel"
    world.sim.fail("POST /v2/orders", "lost_request")
    code, _, err = cli("flatten")
    assert code == 1 and "not flat: it holds 10 SPY" in err
    assert ("is pending cancel" if fault == "cancel" else "is unknown") in err


def test_an_order_waits_for_approval_and_is_sent_at_most_once(world, deployed, cli):
    def two_orders(self):
        buy(self, 10)
        buy(self, 20)

    with deployed(scripted(two_orders, risk=BIG_ORDERS_WAIT)):
        first, second = (order["id"] for order in json.loads(cli("approvals", "--json")[1]))
        assert first in cli("approvals")[1] and not world.sim.placed()
        assert "is filled" in cli("approve", first)[1]
        assert cli("reject", second, "--reason", "too big")[0] == 0
        assert [cli("approve", key)[0] for key in (first, second, "nonsense")] == [2, 2, 2]
        assert cli("approvals")[1] == "No order waits for approval.\n"
    assert world.sim.position("SPY") == 10


def test_approval_meets_the_gate_again_at_fresh_prices(world, cli):
    first_bar(world, scripted(buy, risk=BIG_ORDERS_WAIT | {"max_order_notional": 1100}))
    world.data.trades["SPY"] = (120, world.clock.now)
    code, _, err = cli("approve", status(cli)["approvals"][0]["id"])
    assert (code, world.sim.placed()) == (2, [])
    assert "denied" in err


def test_an_approval_outlasts_a_broker_outage_but_not_its_time(world, cli):
    first_bar(world, scripted(buy, risk=BIG_ORDERS_WAIT))
    order_id, world.sim.down = status(cli)["approvals"][0]["id"], True
    assert cli("approve", order_id)[0] == 1
    assert status(cli)["approvals"]
    world.sim.down = False
    world.clock.now += 3600
    assert not status(cli)["approvals"]
    assert "expired" in cli("approve", order_id)[2]


def test_with_rules_of_its_own_a_strategy_must_be_running_for_an_approval(world, cli):
    first_bar(world, scripted(buy, risk=BIG_ORDERS_WAIT, rules=[lambda order, snapshot: None]))
    assert "start the daemon" in cli("approve", status(cli)["approvals"][0]["id"])[2]
    assert not world.sim.placed()


def test_a_staged_order_waits_for_a_person_however_small(world):
    first_bar(world, scripted())
    [order] = world.operator().stage(OrderRequest("SPY", "buy", 1), "research", "cheap").orders
    assert (order.status, order.author, world.sim.placed()) == ("pending_approval", "research", [])
    world.operator().approve(order.id, "ann")
    assert world.sim.position("SPY") == 1


def test_a_difference_blocks_entries_until_it_is_resolved(world, cli):
    first_bar(world, scripted(buy))
    world.sim.give("SPY", -4)
    first_bar(world, scripted(buy))
    assert "Blocked SPY" in cli("status")[1]
    assert "now holds 6" in cli("resolve", "SPY")[1]
    assert status(cli)["blocked"] == {}


def test_a_halt_takes_effect_with_the_broker_down_and_cancels_when_it_is_back(world, deployed, cli):
    strategy = scripted(stop_and_entry, symbols=["SPY", "QQQ"])
    with deployed(strategy):
        world.sim.down = True
        code, out, _ = cli("halt")
        assert (code, status(cli)["state"]) == (0, "halted")
        assert "Not every cancel is confirmed" in out
        code, _, err = cli("flatten")
        assert code == 1 and "halted, but nothing was closed" in err
        world.sim.down = False
    world.clock.now += 60
    first_bar(world, strategy)
    first_bar(world, strategy)
    assert (working(world), world.sim.position("SPY")) == (["stop"], 10)


def test_a_halt_needs_no_keys(world, cli, monkeypatch):
    first_bar(world, strategy := scripted(stop_and_entry, symbols=["SPY", "QQQ"]))
    monkeypatch.delenv("ALPACA_API_KEY")
    code, out, _ = cli("halt")
    assert (code, status(cli)["state"]) == (0, "halted")
    assert "ALPACA_API_KEY" in out
    first_bar(world, strategy)
    assert working(world) == ["stop"]


def test_a_halt_binds_before_a_busy_daemon_has_read_it(world):
    with world.leader(scripted(buy)) as leader:
        operator = world.operator()
        operator.halt_patience_secs = operator.patience_secs = 0
        assert "busy" in operator.halt("ann").message
        assert operator.status().state == "halted"
        world.wake(leader)
        assert world.events(OrderProposed) and not world.sim.posted
        leader.serve_commands()
    assert world.events(HaltChanged)[0].by == "ann"


def test_a_command_that_got_no_answer_does_not_run_later_but_a_flatten_still_halts(world):
    with world.leader(scripted(buy_first)) as leader:
        world.wake(leader)
        operator = world.operator()
        operator.patience_secs = 0
        for action in (operator.flatten, operator.resume):
            with pytest.raises(RunError, match="was not done"):
                action("ann")
        Inbox(operator.store).post(Command("resume", "killed while waiting", sent=0))
        leader.serve_commands()
    assert (operator.status().state, world.sim.position("SPY")) == ("halted", 10)
    assert operator.store.holder(LEADER) is None


def test_status_shows_positions_and_limits_without_asking_the_broker(world, cli):
    first_bar(world, scripted(buy, risk={"max_position_pct": 4}))
    world.sim.requests.clear()
    now = status(cli)
    assert (now["equity"], now["cash"], now["leader"]) == (100_000, 99_000, None)
    assert now["limits"][0] == {"key": "max_position_pct", "limit": 4, "used": 1}
    assert "25%" in cli("status")[1]
    assert not world.sim.requests


def test_status_shows_an_agents_own_order_limit(world, cli):
    first_bar(world, scripted(buy, risk={"agents": {"research": {"max_orders_per_day": 4}}}))
    world.operator().stage(OrderRequest("SPY", "buy", 1), "research")
    key = "agents.research.max_orders_per_day"
    assert status(cli)["limits"][-1] == {"key": key, "limit": 4, "used": 1}


def test_with_no_deployment_or_with_two_the_commands_say_so(world, cli, home):
    code, _, err = cli("halt")
    assert code == 2 and "no deployment has run" in err
    assert not (home / "state").exists()
    first_bar(world, scripted())
    first_bar(world, scripted(), broker="paper")
    code, _, err = cli("halt")
    assert code == 2 and "--broker paper" in err
    assert cli("halt", "--broker", "paper")[0] == 0
    assert [status(cli, "--broker", b)["state"] for b in ("alpaca", "paper")] == [
        "active",
        "halted",
    ]
    assert cli("status", "--mode", "live")[0] == 2
