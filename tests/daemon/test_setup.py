"""`init` and `doctor`. Every address that the doctor is given is on loopback."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.model_server import Failure, ModelServer
from tests.support.redis_server import RedisServer
from tradewarden.app.loading import load_strategy


def test_init_writes_files_that_run_and_never_overwrites(cli):
    code, out, _ = cli("init")
    assert code == 0
    assert Path(".env").stat().st_mode & 0o077 == 0
    backtest = next(line for line in out.splitlines() if "backtest" in line)
    code, summary, _ = cli(*shlex.split(backtest)[1:], "--no-report", "--json")
    assert code == 0 and json.loads(summary)["fills"] > 0
    Path(".env").write_text("OPENAI_API_KEY=mine\n")
    assert json.loads(cli("init", "--json")[1])["written"] == []
    assert Path(".env").read_text() == "OPENAI_API_KEY=mine\n"
    assert cli("init", "risk.toml")[0] == 2


@pytest.fixture
def doctor(world, cli, monkeypatch):
    cli("init")
    with ModelServer(lambda request: replies[-1]) as model:
        replies = ["OK"]
        world.overrides |= {name.lower(): value for name, value in model.env.items()}
        world.export(monkeypatch)

        def examine(*options, reply="OK"):
            replies.append(reply)
            files = ("--strategy", "strategy.py", "--risk", "risk.toml")
            code, out, _ = cli("doctor", "--json", *files, *options)
            return code, {check.pop("name"): check for check in json.loads(out)["checks"]}

        yield examine


def test_a_sound_setup_passes_for_live_and_nothing_is_traded(world, doctor):
    code, checks = doctor("--mode", "live")
    assert code == 0
    assert {name for name, check in checks.items() if check["result"] != "ok"} == {"alerts"}
    assert not world.sim.posted


def test_each_fault_is_named_with_its_fix(world, doctor, monkeypatch, tmp_path):
    world.sim.clock_skew_secs = 90
    with RedisServer(tmp_path, appendonly="no") as redis:
        monkeypatch.setenv("REDIS_URL", redis.url)
        code, checks = doctor("--symbols", "NOPE", reply=Failure(401, "bad key"))
    assert code == 1
    for name, words in {
        "store": "appendonly yes",
        "broker": "does not trade NOPE",
        "clock": "90 s behind",
        "data": "NOPE",
        "model": "OPENAI_API_KEY was refused",
    }.items():
        assert checks[name]["result"] == "failed" and checks[name]["fix"]
        assert words in checks[name]["detail"]


def test_wrong_and_missing_keys_are_told_apart_and_never_shown(doctor, cli, monkeypatch):
    monkeypatch.setenv("ALPACA_API_SECRET", "not-the-secret")
    checks = doctor()[1]
    assert "paper and live keys differ" in checks["broker"]["detail"]
    assert "not-the-secret" not in json.dumps(checks)
    monkeypatch.delenv("ALPACA_API_SECRET")
    code, out, _ = cli("doctor")
    assert code == 1
    assert "failed   keys" in out and "skipped  broker" in out and "fix: put the paper" in out


def test_a_store_that_belongs_to_another_strategy_fails(world, doctor):
    with world.leader(load_strategy("sma_cross"), symbols=("SPY",)):
        pass
    code, checks = doctor()
    assert code == 1 and "belongs to sma_cross.py" in checks["store"]["detail"]
