"""No order is doubled or lost, whatever dies and whenever."""

import pytest

from tests.daemon.chaos import Chaos
from tests.support.redis_server import RedisServer

CLEAN = {
    "doubled": [],
    "lost": [],
    "unjournalled": [],
    "short_bars": [],
    "positions_agree": True,
    "state": ("active", {}),
}


def check(audit, faults):
    print(audit)
    assert sum(audit["faults"].values()) >= faults
    assert {key: audit[key] for key in CLEAN} == CLEAN


def test_a_few_faults_of_every_kind_on_redis(calendar, home):
    with RedisServer(home / "redis") as redis:
        audit = Chaos(calendar, home, 0, 8, redis).run()
    check(audit, 8)
    assert set(audit["faults"]) == {"kill", "pause", "redis", "broker"}


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", range(1, 7))
def test_a_thousand_faults_in_eight_runs_six_on_redis(calendar, home, seed):
    with RedisServer(home / "redis") as redis:
        check(Chaos(calendar, home, seed, 125, redis).run(), 125)


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", [7, 8])
def test_a_thousand_faults_in_eight_runs_two_on_sqlite(calendar, home, seed):
    check(Chaos(calendar, home, seed, 125).run(), 125)
