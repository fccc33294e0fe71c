"""Many accelerated bars: nothing grows but the journal, and a restart reads only its tail."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest

from tests.daemon.strategies import buy, scripted
from tests.support.consoles import BEARER, TOKEN
from tests.support.daemons import World, eventually, get
from tests.support.markets import intraday
from tests.support.redis_server import free_port
from tradewarden.app.live import desk
from tradewarden.app.live.deployment import SNAPSHOT
from tradewarden.app.loading import load_strategy
from tradewarden.core.clock import DAY, MINUTE, WallClock, to_datetime
from tradewarden.state.journal import load_snapshot
from tradewarden.trading.book import Book

STRATEGY = """
from tradewarden import Strategy

class Churn(Strategy):
    symbols = ["BTC/USD"]
    sleeptime = "1M"
    risk = {"max_daily_loss_pct": 50, "max_drawdown_pct": 90}

    def on_trading_iteration(self):
        self.vars.bars = self.vars.get("bars", 0) + 1
        self.vars.average = self.indicators.sma("BTC/USD", 30)
        if self.vars.bars % 10 == 0 and not self.close_position("BTC/USD"):
            self.submit_order(self.create_order("BTC/USD", 1, "buy"))

    def on_filled_order(self, position, order):
        self.vars.fills = self.vars.get("fills", 0) + 1
"""


class RecentBars:
    """Like a vendor, it gives the daemon a window that ends with the bar in progress."""

    def __init__(self, series, clock):
        self.series, self.clock = series, clock

    def load(self, symbols, seconds, start, end):
        whole = self.series
        last = int(whole.starts.searchsorted(self.clock.now, "right"))
        window = slice(max(0, last - 3000), last)
        columns = whole.values[:, window].copy()
        cut = replace(whole, starts=whole.starts[window], ends=whole.ends[window], values=columns)
        return {whole.symbol: cut}


def resident_mb():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_a_hundred_thousand_bars_hold_memory_flat(calendar, monkeypatch):
    count, now = 100_000, WallClock().now
    first = to_datetime(now - count * MINUTE - 3 * DAY).date()
    series = intraday(calendar, "BTC/USD", [100] * (count + 6 * 1440), first=first)
    last = int(series.starts.searchsorted(now - MINUTE))
    bars, memory = series.starts[last - count : last].tolist(), []
    Path("churn.py").write_text(STRATEGY)
    rows = (f"{to_datetime(start).isoformat()},100,100,100,100,1000" for start in bars[-3000:])
    Path("bars.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))

    with World(series, now=bars[0]) as world:
        monkeypatch.setattr(desk, "open_source", lambda *_, clock: RecentBars(series, clock))
        with world.leader(load_strategy("churn.py"), broker="paper", data="bars.csv") as leader:
            operator, started = world.operator("paper-builtin"), time.process_time()
            for index, bar in enumerate(bars, 1):
                world.wake(leader, bar)
                if index % 10 == 0:
                    leader.serve_commands()
                    leader.watch.update()
                    operator.status()
                if index % 10_000 == 0:
                    memory.append(round(resident_mb(), 1))
            saved = dict(json.loads(leader.live.desk.book.saved_vars))
        events = operator.journal_length()
        print(f"MB at every 10,000 bars: {memory}; {events:,} events")
        print(f"{(time.process_time() - started) / count * 1000:.2f} ms of CPU a bar")
        assert saved["bars"] == count
        assert saved["fills"] == count // 10 - 1  # the last order waits for the next open
        assert memory[-1] - memory[1] < 5
        assert events - load_snapshot(operator.store, SNAPSHOT, Book).position < 2100

        port, started = free_port(), time.monotonic()
        serving = {
            "TRADEWARDEN_METRICS_PORT": str(port),
            "TRADEWARDEN_CONSOLE": "true",
            "TRADEWARDEN_CONSOLE_PORT": str(console_port := free_port()),
            "TRADEWARDEN_CONSOLE_TOKEN": TOKEN,
        }
        options = ["--broker", "paper", "--data", "bars.csv", "--strategy", "churn.py"]
        daemon = subprocess.Popen(
            [sys.executable, "-m", "tradewarden", "--mode", "paper", *options],
            env=os.environ | world.env | serving,
        )
        try:
            while get(port, "/readyz")[1] != "leader\n":
                assert daemon.poll() is None
                time.sleep(0.02)
            print(f"ready {time.monotonic() - started:.1f} s after a restart")
            eventually(lambda: get(console_port, "/")[0])
            with httpx2.Client(headers=BEARER, trust_env=False, timeout=60) as http:
                pages = [http.get(f"http://127.0.0.1:{console_port}/") for _ in range(11)]
            assert all("BTC/USD" in page.text for page in pages)
            first, *later = (page.elapsed.total_seconds() * 1000 for page in pages)
            print(f"the console: {first:.0f} ms at first, then {statistics.median(later):.0f} ms")
        finally:
            daemon.kill()
            daemon.wait()


@pytest.mark.long
@pytest.mark.parametrize("count", [1, 100])
def test_every_wake_reaches_the_broker_and_how_soon(calendar, count):
    symbols, delays = [f"S{number}" for number in range(count)], []
    series = [intraday(calendar, name, [100] * 78 * 5, seconds=300) for name in symbols]
    bars = series[0].starts[-70:-10].tolist()

    def on_request(stage, request, body):
        if (stage, request) == ("received", "POST /v2/orders"):
            delays.append((time.perf_counter() - started) * 1000)

    strategy = scripted(lambda self: buy(self, 1, "S0"), symbols=symbols)
    with World(*series, now=bars[0]) as world, world.leader(strategy) as leader:
        world.sim.on_request = on_request
        for bar in bars:
            started = time.perf_counter()
            world.wake(leader, bar)
        requests = (world.sim.requests.total() + len(world.data.requests)) / len(bars)
    assert len(delays) == len(bars)
    median, worst = statistics.median(delays), max(delays[1:])
    print(f"{count} symbols: {median:.0f} ms, at worst {worst:.0f}; {requests:.1f} requests a bar")
