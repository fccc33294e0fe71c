"""Crashes, lost journals, outages and a store that fails."""

import shutil
from decimal import Decimal

import pytest

from tests.daemon.strategies import buy, buy_first, scripted
from tests.support.model_server import ModelServer, call
from tradewarden.app.live.deployment import WrongAccount
from tradewarden.core.errors import InputError, JournalError
from tradewarden.core.events import BarDecided, Note, OrderProposed
from tradewarden.state.store import StoreError


class Crash(BaseException):
    pass


def crash_before(leader, condition):
    """The process dies instead of writing the first event that meets `condition`."""
    append = leader.live.journal.append

    def dying(event):
        if condition(event):
            leader.live.journal.close()
            raise Crash
        append(event)

    leader.live.journal.append = dying
    return pytest.raises((Crash, JournalError))


def alerts(world):
    return [note.data["code"] for note in world.events(Note) if note.kind == "alert"]


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request"])
def test_after_a_timeout_and_a_restart_the_model_is_not_asked_again(world, fault):
    def initialize(self):
        self.agents.create("trader", "Buy.", allow_trading=True, builtin_tools=[tool])

    tool = "orders_submit_order"
    strategy = scripted(lambda self: self.agents["trader"].run(), initialize=initialize)
    moves = [call(tool, symbol="SPY", side="buy", quantity=10, reason="up"), "Bought."]
    with ModelServer(moves * 2) as model:
        world.overrides |= {name.lower(): value for name, value in model.env.items()}
        world.sim.fail("POST /v2/orders", fault)
        world.sim.fail("GET /v2/orders:by_client_order_id", "503", 50)
        with world.leader(strategy) as leader:
            with crash_before(leader, lambda event: isinstance(event, BarDecided)):
                world.wake(leader)
            assert [order.status for order in leader.live.desk.book.working.values()] == ["unknown"]
        world.sim.clear_faults()
        with world.leader(strategy) as leader:
            world.wake(leader, world.clock.now + 10)
            assert leader.live.desk.book.owned("SPY") == world.sim.position("SPY") == 10
        assert len(model.requests) == 2


def test_an_unknown_order_is_never_sent_after_its_bar_and_waits_for_resolve(world):
    world.sim.fail("POST /v2/orders", "lost_request")
    with world.leader(scripted(buy_first)) as leader:
        world.wake(leader)
    with world.leader(scripted(buy_first)) as leader:
        world.wake(leader, world.clock.now + 300)
    assert (world.sim.placed(), alerts(world)) == ([], ["unknown_order"])
    [order] = world.operator().status().orders
    assert "does not have it" in world.operator().resolve(order.id, "ann").message
    assert world.operator().status().orders == []


def test_a_crash_before_any_order_leaves_the_bar_to_be_decided(world):
    with world.leader(scripted(buy)) as leader:
        with crash_before(leader, lambda event: isinstance(event, OrderProposed)):
            world.wake(leader)
        assert not world.sim.placed()
    with world.leader(scripted(buy)) as leader:
        world.wake(leader)
    assert world.sim.position("SPY") == 10


def test_a_first_iteration_that_traded_and_then_raised_is_not_had_again(world):
    with world.leader(scripted(lambda self: (buy_first(self), 1 / 0))) as leader:
        world.wake(leader)
        world.wake(leader, world.clock.now + 300)
    assert world.sim.position("SPY") == 10


@pytest.mark.parametrize(("delay", "bought"), [(10, 100), (300, 0)])
def test_a_rebalance_that_a_crash_cut_short_is_finished_only_within_its_bar(world, delay, bought):
    def on_bar(self):
        if len(self.wakes()) < 3:
            self.rebalance({"SPY" if self.first_iteration else "QQQ": 0.1})

    def is_the_purchase(event):
        return isinstance(event, OrderProposed) and event.order.request.symbol == "QQQ"

    strategy = scripted(on_bar, symbols=["SPY", "QQQ"])
    with world.leader(strategy) as leader:
        world.wake(leader)
        with crash_before(leader, is_the_purchase):
            world.wake(leader, world.clock.now + 300)
    with world.leader(strategy) as leader:
        world.wake(leader, world.clock.now + delay)
    assert world.sim.position("SPY") == 0
    assert world.sim.position("QQQ") == pytest.approx(bought, abs=1)


def test_a_resting_order_and_vars_are_known_before_the_first_wake_after_a_restart(world):
    def on_bar(self):
        self.vars.count = self.vars.get("count", 0) + 1
        orders.append(buy(self, 100, limit_price=99, time_in_force="gtc"))
        counts.append(self.vars.count)

    orders, counts, strategy = [], [], scripted(on_bar, risk={"max_position_pct": 15})
    for bar in range(2):
        with world.leader(strategy) as leader:
            world.wake(leader, world.clock.now + 300 * bar)
            leader.live.save_snapshot()
    assert counts == [1, 2]
    assert (len(world.sim.placed()), orders[1].status) == (1, "denied")


def test_a_lost_journal_is_rebuilt_quietly_and_starts_halted(world, home):
    fills = []
    strategy = scripted(buy_first, on_filled_order=lambda self, *fill: fills.append(fill))
    with world.leader(strategy) as leader:
        world.wake(leader)
    shutil.rmtree(home / "state")
    with world.leader(strategy) as leader:
        world.wake(leader, world.clock.now + 300)
    status = world.operator().status()
    assert (status.state, status.positions[0].quantity) == ("halted", 10)
    assert (len(world.sim.placed()), len(fills), alerts(world)) == (1, 1, ["journal_rebuilt"])


def test_ten_minutes_without_a_broker_back_off_alert_once_and_end_with_a_reconciliation(world):
    with world.leader(strategy := scripted(buy)) as leader:
        world.wake(leader)
        world.sim.down, start = True, world.clock.now
        world.sim.requests.clear()
        leader.tender.failed = count_calls(leader.tender.failed, tries := [])
        for second in range(300, 900, 3):
            world.wake(leader, start + second)
        assert 15 < len(tries) < 30
        assert (len(strategy.wakes()), alerts(world)) == (1, ["outage"])
        assert "broker" in leader.watch.trouble
        world.sim.down = False
        world.sim.give("SPY", -4)
        world.wake(leader, start + 930)
        assert leader.watch.trouble == ""
    assert len(strategy.wakes()) == 2
    assert world.events(OrderProposed)[-1].order.verdict.violations[0].code == "unreconciled"


def count_calls(function, calls):
    return lambda *arguments: (calls.append(arguments), function(*arguments))


def test_a_price_outage_delays_the_bar_rather_than_costing_it(world):
    with world.leader(strategy := scripted()) as leader:
        world.wake(leader)
        world.data.failures += [(400, {"message": "no"})] * 5
        world.wake(leader, world.clock.now + 300)
        assert len(strategy.wakes()) == 1
        world.data.failures.clear()
        world.wake(leader, world.clock.now + 5)
    assert len(strategy.wakes()) == 2


def test_if_the_journal_cannot_be_written_nothing_is_sent_even_by_a_strategy_that_insists(world):
    def on_bar(self):
        leader.live.journal._store = Full()
        for _ in range(2):
            with pytest.raises(JournalError):
                buy(self)

    class Full:
        def commit(self, *changes, fence):
            raise StoreError("the disk is full")

    with (
        world.leader(scripted(on_bar)) as leader,
        pytest.raises(JournalError, match="disk is full"),
    ):
        world.wake(leader)
    assert not world.sim.posted


def test_the_keys_of_another_account_are_refused(world):
    with world.leader(scripted()) as leader:
        world.wake(leader)
    world.sim.account_id = "another"
    with world.leader(scripted(buy)) as leader, pytest.raises(WrongAccount, match="another"):
        world.wake(leader, world.clock.now + 300)
    assert not world.sim.posted


def test_the_built_in_brokers_books_survive_a_restart_and_are_not_alpacas(world):
    for bar in range(2):
        with world.leader(scripted(buy), broker="paper", cash=5000) as leader:
            world.wake(leader, world.clock.now + 300 * bar)
            account = leader.live.desk.account()
    assert (account.positions["SPY"].quantity, account.cash) == (20, 2999)
    assert not world.sim.requests
    assert world.operator("paper").journal_length() == 0


def test_an_agent_that_may_think_for_longer_than_its_bar_is_refused(world):
    def initialize(self):
        self.agents.create("slow", "Think.", model="local/any", timeout_secs=301)

    world.overrides["local_model_url"] = world.sim.url
    refused = pytest.raises(InputError, match="longer than a 5M bar")
    with refused, world.leader(scripted(initialize=initialize)):
        pass


def test_positions_that_trail_a_fill_neither_deny_its_stop_nor_hide_it_from_the_limits(world):
    def on_bar(self):
        buy(self, 10)
        stale.extend([[], []])
        outcomes.append(buy(self, 11))
        stale.extend([[], []])
        world.clock.now += 1  # so that the account is read again
        outcomes.append(self.submit_order(self.create_order("SPY", 10, "sell", stop_price=90)))

    stale, outcomes, world.clock.patience = [], [], 5
    world.sim.rewrite = lambda request, reply: (
        stale.pop() if stale and "positions" in request else reply
    )
    with world.leader(scripted(on_bar, risk={"max_position_pct": 1.5})) as leader:
        world.wake(leader)
    assert ([order.status for order in outcomes], stale) == (["denied", "open"], [])


def test_an_exit_outlasts_shares_that_alpaca_is_slow_to_free(world, monkeypatch):
    def on_bar(self):
        buy(self, stop_loss_price=95)
        monkeypatch.setattr(world.sim, "available", available)
        self.close_position("SPY")

    def available(symbol):
        return world.sim.position(symbol) if len(world.sim.posted) > 3 else Decimal(0)

    world.clock.patience = 5
    with world.leader(scripted(on_bar)) as leader:
        world.wake(leader)
    assert (world.sim.position("SPY"), len(world.sim.placed())) == (0, 2)
