"""A real daemon in this process, trading the synthetic market and serving its console."""

import socket
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2

from tests.support.daemons import LATE, HandClock, World, eventually
from tradewarden.app.data import open_source
from tradewarden.app.settings import load_settings
from tradewarden.core.clock import DAY, to_instant
from tradewarden.core.events import BarDecided
from tradewarden.market.calendar import load_calendar

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def daemon_with_console(strategy, at="2024-03-15 09:30", model=None, **overrides):
    """Yields once the first bar is decided."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, plain = f"http://127.0.0.1:{port}", load_settings()
    source = open_source("sample", plain, load_calendar(plain.cache_dir), strategy.symbols)
    world = World(
        *source.load(strategy.symbols, DAY, None, None).values(),
        clock=HandClock(to_instant(at) + LATE, patience=10),
        tradewarden_console=True,
        tradewarden_console_port=port,
        tradewarden_console_token=TOKEN,
        **overrides,
    )
    with (
        world,
        world.running(strategy, model=model) as service,
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as http,
    ):
        operator = world.operator()
        eventually(lambda: service.crew.leader.wakes.last_outcome and _listens(port))
        assert [bar.note for bar in world.events(BarDecided)] == [""]
        eventually(lambda: (operator.status().next_wake or 0) > world.clock.now)
        eventually(lambda: operator.status().equity)
        yield SimpleNamespace(url=url, http=http, operator=operator, world=world, stop=service.stop)
