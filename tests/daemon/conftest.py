import logging
from datetime import date

import pytest
import tenacity

from tests.support.daemons import World
from tests.support.markets import daily, intraday
from tradewarden.core.clock import to_instant


@pytest.fixture(autouse=True)
def _logging_restored():
    """The daemon takes over the root logger, which other tests capture."""
    root, ours = logging.getLogger(), logging.getLogger("tradewarden")
    before = root.handlers[:], root.level, ours.level
    yield
    root.handlers[:], root.level, ours.level = before


@pytest.fixture
def quick_retries(monkeypatch):
    """The HTTP client pauses in real time between its own few tries."""
    for name in ("wait_exponential", "wait_random"):
        monkeypatch.setattr(tenacity, name, lambda *_, **__: tenacity.wait_none())


@pytest.fixture
def world(calendar, quick_retries):
    """SPY and QQQ at 100 in 5-minute bars, just after the open of Friday 2024-01-05."""
    series = [intraday(calendar, name, [100] * 78 * 7, seconds=300) for name in ("SPY", "QQQ")]
    with World(*series, now=to_instant("2024-01-05T09:30:02")) as made:
        yield made


@pytest.fixture
def long_world(calendar):
    """For dates of the test's choosing in 2026."""

    def make(symbol="SPY", seconds=1800, first="2026-03-02", days=8):
        first = date.fromisoformat(first)
        if seconds == 86400:
            return World(daily(calendar, symbol, [100] * days, first=first))
        bars = [100] * (days * (86400 if "/" in symbol else 23400) // seconds)
        return World(intraday(calendar, symbol, bars, seconds=seconds, first=first))

    return make
