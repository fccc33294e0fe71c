"""The whole service: its start, its probes, a standby, and its end."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.daemon.strategies import buy, buy_first, scripted
from tests.support.daemons import World, eventually, get
from tests.support.markets import daily
from tests.support.model_server import ModelServer
from tests.support.redis_server import RedisServer, free_port
from tradewarden.core.clock import DAY, WallClock, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.core.events import BarDecided, Fill, Note

BUYER = """
import os
from tradewarden import Strategy

class Buyer(Strategy):
    symbols = ["{symbol}"]
    sleeptime = "1D"

    def on_trading_iteration(self):
        self.log_message("my key is " + os.environ["ALPACA_API_SECRET"])
        self.submit_order(self.create_order("{symbol}", 10, "buy"))
        {then}
"""
LIVE_POLICY = """max_position_pct = 20
max_order_notional = 5000
max_daily_loss_pct = 3
max_drawdown_pct = 10
"""


def write_strategy(name="buyer.py", symbol="SPY", then=""):
    Path(name).write_text(BUYER.format(symbol=symbol, then=then))
    return "--strategy", name


def samples(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {
        (sample.name.removeprefix("tradewarden_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def once(world, cli, monkeypatch):
    world.export(monkeypatch)
    return lambda *options, mode="paper": cli("--mode", mode, "--once", *options)


def test_once_decides_the_current_bar_once_and_logs_json_without_secrets(world, once):
    code, _, logs = once(*write_strategy())
    assert (code, once(*write_strategy())[0], world.sim.position("SPY")) == (0, 0, 10)
    lines = [json.loads(line) for line in logs.splitlines()]
    assert {"order allowed", "fill", "bar done"} <= {line["event"] for line in lines}
    assert "my key is [redacted]" in logs
    assert world.operator().status().cash == 99_000


def test_settings_are_read_as_people_paste_them(world, once, monkeypatch):
    monkeypatch.setenv("ALPACA_DATA_URL", f"{world.data.url}/v2/ ")
    monkeypatch.setenv("TRADEWARDEN_LOG_LEVEL", "WARNING")
    code, _, logs = once(*write_strategy())
    assert (code, world.sim.position("SPY"), "bar done" in logs) == (0, 10, False)


def test_once_does_nothing_on_a_saturday(world, once):
    world.clock.now += DAY
    code, _, logs = once(*write_strategy())
    assert (code, world.sim.placed()) == (0, [])
    assert "no bar is due" in logs


def test_once_fails_when_the_strategy_or_the_broker_does(world, once):
    world.sim.down = True
    code, _, err = once(*write_strategy(then="1 / 0"))
    assert code == 1 and "error: the broker is not usable" in err
    world.sim.down = False
    code, _, err = once(*write_strategy(then="1 / 0"))
    assert code == 1 and "ZeroDivisionError" in err


def test_refused_keys_end_a_start_with_2_but_are_an_outage_later(world, once, cli, monkeypatch):
    with world.running(scripted()) as service:
        monkeypatch.setattr("tests.support.alpaca_sim.SECRET", "revoked")
        world.clock.now += 300
        eventually(lambda: "ALPACA_API_KEY" in service.ready()[1])
    monkeypatch.setenv("TRADEWARDEN_REPLACES", "strategies.py:Scripted")
    code, _, err = cli("--mode", "paper", *write_strategy())
    assert code == 2 and "ALPACA_API_KEY and ALPACA_API_SECRET" in err
    world.data.failures.append((403, {"message": "forbidden."}))
    code, _, err = once(*write_strategy(), "--broker", "paper")
    assert code == 2 and "ALPACA_API_KEY and ALPACA_API_SECRET" in err


def test_a_standby_with_another_accounts_keys_does_not_start(world):
    with world.running(scripted()):
        world.sim.account_id = "another"
        with (
            pytest.raises(InputError, match="opens the account another"),
            world.running(scripted()),
        ):
            pass


def test_another_strategy_exits_2_and_names_the_holder_unless_it_replaces_it(once, monkeypatch):
    once(*write_strategy())
    code, _, err = once(*write_strategy("other.py"))
    assert code == 2 and "belongs to buyer.py:Buyer" in err
    monkeypatch.setenv("TRADEWARDEN_REPLACES", "buyer.py:Buyer")
    assert once("--strategy", "other.py")[0] == 0


def test_a_start_that_fails_does_not_claim_the_store(once):
    code, _, err = once(*write_strategy("typo.py", "SPYY"))
    assert code == 2 and "SPYY" in err
    assert once(*write_strategy())[0] == 0


def test_live_needs_the_four_keys_and_shares_no_state_with_paper(world, once):
    strategy = write_strategy()
    Path("risk.toml").write_text(LIVE_POLICY.replace("max_drawdown_pct = 10", ""))
    code, _, err = once(*strategy, "--risk", "risk.toml", mode="live")
    assert code == 2 and "max_drawdown_pct" in err
    Path("risk.toml").write_text(LIVE_POLICY)
    live = (*strategy, "--risk", "risk.toml")
    assert once(*live, "--broker", "paper", mode="live")[0] == 2
    assert once(*live, "--data", "sample", mode="live")[0] == 2
    assert not world.sim.requests
    assert once(*live, mode="live")[0] == 0
    assert (len(world.events(Fill, "live")), len(world.events(Fill, "paper"))) == (1, 0)


def test_a_slow_model_holds_up_no_fill_no_metric_and_no_halt(world):
    thinking, answer, port = threading.Event(), threading.Event(), free_port()

    def script(request):
        thinking.set()
        answer.wait(60)
        return "Buy."

    def on_bar(self):
        buy(self, limit_price=99)
        self.agents["slow"].run()
        buy(self, 5)

    strategy = scripted(on_bar, initialize=lambda self: self.agents.create("slow", "Think."))
    with ModelServer(script) as model:
        world.overrides |= {name.lower(): value for name, value in model.env.items()}
        world.overrides["tradewarden_metrics_port"] = port
        with world.running(strategy):
            assert thinking.wait(60)
            world.sim.set_price("SPY", 99)
            eventually(lambda: samples(port).get(("gross_exposure_dollars",)) == 990)
            assert world.operator().halt("ann").message.startswith("Halted. ")
            assert (get(port, "/healthz"), get(port, "/readyz")) == (
                (200, "ok\n"),
                (200, "leader\n"),
            )
            answer.set()
            eventually(lambda: samples(port)["cycles_total", "done"])
            eventually(lambda: samples(port)["trading_state", "halted"])
            seen = samples(port)
    assert world.sim.position("SPY") == 10
    assert seen["denials_total", "halted"] == seen["fills_total", "buy"] == seen["leader",] == 1
    assert seen["model_latency_seconds_count", "openai/gpt-6-luna"] == 1
    assert seen["limit_used_ratio", "max_orders_per_day"] == 1 / 500
    assert not any("SPY" in label for key in seen for label in key)


def test_a_failing_agent_raises_an_alert(world):
    strategy = scripted(
        lambda self: self.agents["mute"].run(),
        initialize=lambda self: self.agents.create("mute", "Think."),
    )
    with ModelServer(lambda request: "") as model:
        world.overrides |= {name.lower(): value for name, value in model.env.items()}
        with world.leader(strategy) as leader:
            world.wake(leader)
    assert [note.data["code"] for note in world.events(Note)] == ["agent_failed"]


def test_a_stop_finishes_the_step_keeps_the_stop_and_hands_over_to_the_standby(world):
    def on_bar(self):
        in_step.set()
        assert go_on.wait(60)
        buy_first(self, stop_loss_price=95)

    in_step, go_on, last_words = threading.Event(), threading.Event(), []
    strategy = scripted(on_bar, on_strategy_end=lambda self: last_words.extend(self.sell_all()))
    world.overrides["tradewarden_metrics_port"] = port = free_port()
    with world.running(strategy) as first, world.running(strategy) as second:
        assert in_step.wait(60)
        assert second.ready() == (True, "standby")
        first.stop()
        assert get(port, "/readyz") == (503, "stopping\n")
        go_on.set()
        eventually(lambda: get(port, "/readyz") == (200, "leader\n"))
        world.clock.now += 300
        eventually(lambda: len(world.events(BarDecided)) == 2)
    assert [order.status for order in last_words] == ["denied", "denied"]
    assert world.sim.position("SPY") == 10
    assert [order.type for order in world.sim.working.values()] == ["stop"]


def test_a_step_that_outlasts_the_stop_can_send_nothing_and_its_bar_stays_undecided(world):
    def on_bar(self):
        in_step.set()
        assert go_on.wait(60)
        try:
            buy(self)
        finally:
            tried.set()

    in_step, go_on, tried = (threading.Event() for _ in range(3))
    world.overrides["tradewarden_stop_seconds"] = 0
    with world.running(scripted(on_bar)):
        assert in_step.wait(60)
    go_on.set()
    assert tried.wait(60)
    assert not world.sim.posted and not world.events(BarDecided)


def test_a_thread_that_is_stuck_fails_the_health_check(world, monkeypatch):
    monkeypatch.setattr("tradewarden.daemon.crew._STUCK_SECS", 0.2)
    with world.running(scripted()) as service:
        with service.crew.leader.live.desk.lock:
            eventually(lambda: "tender" in service.healthy()[1])
            assert not service.healthy()[0]
        eventually(lambda: service.healthy() == (True, "ok"))


def test_a_redis_that_comes_back_empty_leads_to_a_rebuild_and_a_halt(world, tmp_path):
    with RedisServer(tmp_path / "first") as redis:
        world.overrides |= {"redis_url": redis.url, "tradewarden_lease_seconds": 2}
        with world.running(scripted(buy)) as service:
            eventually(lambda: world.events(BarDecided))
            redis.kill()
            eventually(lambda: not service.ready()[0])
            redis.settings["dir"] = tmp_path
            redis.start()
            eventually(lambda: service.ready() == (True, "leader"))
            assert world.operator().status().state == "halted"
    assert world.sim.position("SPY") == 10


@pytest.fixture
def processes(calendar):
    """Starts real daemons on the wall clock, at whose every hour a coin trades."""
    started, clock = [], WallClock()
    coin = daily(calendar, "BTC/USD", [100] * 32, first=to_datetime(clock.now - 30 * DAY).date())
    with World(coin, clock=clock) as world:
        world.data.trades["BTC/USD"] = 100, clock.now

        def start(then="", **env):
            command = [sys.executable, "-m", "tradewarden", "--mode", "paper"]
            command += write_strategy(symbol="BTC/USD", then=then)
            started.append(subprocess.Popen(command, env=os.environ | world.env | env))
            return started[-1]

        yield world, start
        for process in started:
            process.kill()
            process.wait()


def test_under_systemd_it_reports_ready_feeds_the_watchdog_and_ends_on_sigterm(processes):
    world, start = processes
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(60)
        daemon, heard = start(NOTIFY_SOCKET="notify"), set()
        while not {"READY=1", "WATCHDOG=1"} <= heard:
            heard.update(systemd.recv(1000).decode().splitlines())
        eventually(lambda: world.events(BarDecided))
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0
        while "STOPPING=1" not in heard:
            heard.update(systemd.recv(1000).decode().splitlines())
    assert world.operator().status().leader is None


def test_ctrl_c_lets_a_step_that_uses_polars_finish(processes):
    """Importing polars puts its own handler on SIGINT."""
    world, start = processes
    interrupted = "import polars, signal; signal.raise_signal(2); polars.LazyFrame([1]).collect()"
    assert start(then=interrupted).wait(60) == 0
    assert [event.outcome for event in world.events(BarDecided)] == ["done"]


@pytest.mark.long
@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_a_standby_takes_over_under_the_default_lease(processes, tmp_path, store, sign):
    (world, start), ports = processes, (free_port(), free_port())
    with RedisServer(tmp_path / "redis") as redis:
        world.overrides |= {"redis_url": redis.url} if store == "redis" else {}
        leader = start(TRADEWARDEN_METRICS_PORT=str(ports[0]))
        eventually(lambda: world.events(BarDecided))
        start(TRADEWARDEN_METRICS_PORT=str(ports[1]))
        eventually(lambda: get(ports[1], "/readyz")[1] == "standby\n")
        leader.send_signal(sign)
        stopped = time.monotonic()
        while get(ports[1], "/readyz")[1] != "leader\n":
            time.sleep(0.02)
        print(f"{store}, {sign.name}: took over in {time.monotonic() - stopped:.1f} s")
        if sign == signal.SIGSTOP:
            leader.send_signal(signal.SIGCONT)
            eventually(lambda: get(ports[0], "/readyz")[1] == "standby\n")
    assert len(world.sim.placed()) == 1
