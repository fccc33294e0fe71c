import pytest

from tests.support.alpaca_sim import AlpacaSim
from tests.support.alpaca_sim_broker import connect
from tradewarden.core.clock import SimulatedClock, to_instant


@pytest.fixture
def sim():
    clock = SimulatedClock(to_instant("2024-03-15T10:00"))
    with AlpacaSim(clock, {"SPY": 100, "QQQ": 200, "BTC/USD": 50_000}) as sim:
        yield sim


@pytest.fixture
def alpaca(sim):
    with connect(sim) as broker:
        yield broker
