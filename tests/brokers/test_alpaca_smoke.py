"""Against a real paper account: pytest -m optin tests/brokers/test_alpaca_smoke.py

It reads the keys from the environment or .env, and never uses the real-money host. It places one
bracket order for one share of SPY, at a limit far too low to fill, and cancels it.
"""

import uuid
from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.support.alpaca_sim_broker import eventually, new_order, statuses, with_legs
from tradewarden.app.live.alpaca import open_alpaca
from tradewarden.app.settings import load_settings
from tradewarden.core.clock import DAY, WallClock
from tradewarden.core.orders import FINAL


def walk_through(settings):
    clock, heard = WallClock(), []
    order = new_order(
        f"smoke-{uuid.uuid4()}",
        "buy",
        1,
        limit_price=50,
        take_profit_price=5000,
        stop_loss_price=40,
    )
    family = with_legs(order)
    with closing(open_alpaca(settings, live=False, clock=clock, since=clock.now - DAY)) as broker:
        assert not broker.account().blocked
        assert broker.asset("SPY").tradable
        assert not broker.asset("NOSUCHSYMBOL").tradable
        assert abs(broker.market_clock().now - clock.now) < 10
        assert broker.calendar(date.today(), date.today() + timedelta(10))
        broker.listen(lambda: heard.append(True))
        eventually(lambda: heard)
        try:
            first, again = broker.submit(order), broker.submit(order)
            assert first[0].broker_id == again[0].broker_id
            assert statuses(first).keys() == {member.id for member in family}
            assert statuses(first).keys() <= statuses(broker.list_orders()).keys()
        finally:
            broker.cancel(order)
        eventually(lambda: set(statuses(broker.lookup(order.id)).values()) <= FINAL)
        assert statuses(broker.poll(family, deep=True))[order.id] == "canceled"
        eventually(lambda: len(heard) > 1)


@pytest.mark.optin
def test_a_paper_account_takes_finds_and_cancels_a_bracket(pytestconfig):
    settings = load_settings(_env_file=pytestconfig.rootpath / ".env")
    if not settings.alpaca_api_key:
        pytest.skip("set ALPACA_API_KEY and ALPACA_API_SECRET to paper keys")
    walk_through(settings)


def test_the_same_steps_pass_against_the_simulator(sim, calendar):
    sim.clock, sim.hours = WallClock(), calendar.stocks
    walk_through(load_settings(**sim.settings))
    assert len(sim.placed()) == 1
