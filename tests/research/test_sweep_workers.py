"""Sweeps on real worker processes, which are killed midway."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.support.dask_cluster import DaskCluster
from tests.support.model_server import ModelServer, Reply
from tests.support.sweeps import ASKING, TREND, InlineExecutor, figures, strategy_file
from tradewarden import sweep
from tradewarden.core.clock import WallClock
from tradewarden.research.executors import cluster as dask_executor
from tradewarden.research.executors.protocol import ExecutorLost

WINDOW = {"start": "2024-01-02", "end": "2024-06-28"}
# A test runner in the background may have been started with SIGINT ignored.
_MAIN = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from tradewarden.cli.main import main
main()
"""
PROGRAM = [sys.executable, "-c", _MAIN]


def wait_until(done):
    assert WallClock().wait_until(done, 120)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def waiting_trial(gate):
    """The process of the trial that waits at the gate, and that process's parent."""
    wait_until(gate.with_suffix(".waiting").exists)
    return map(int, gate.with_suffix(".waiting").read_text().split())


def cluster_with_calendar(folder, home, env=None):
    cluster = DaskCluster(folder, env=env)
    for worker in folder.glob("worker*"):
        shutil.copytree(home / "cache", worker / "cache")
    return cluster


def test_a_killed_sweep_leaves_no_worker_behind_and_resumes(ask, tmp_path):
    gate, file = tmp_path / "gate", strategy_file(TREND)
    command = ["sweep", "--strategy", file, "--grid", "window=10,20,30,40", "--workers", "1"]
    command += ["--param", f"gate={gate}", "--start", WINDOW["start"], "--end", WINDOW["end"]]
    with subprocess.Popen([*PROGRAM, *command], stderr=subprocess.DEVNULL) as first:
        try:
            trial, _ = waiting_trial(gate)
            wait_until(lambda: len(ask("experiments", "--kind", "trial")) == 2)
        finally:
            first.kill()
    wait_until(lambda: is_gone(trial))
    gate.touch()
    resumed = ask(*command)
    assert (resumed["completed"], resumed["resumed"], resumed["best"]["trials"]) == (4, 2, 4)
    whole = sweep(file, {"window": [10, 20, 30, 40]}, executor=InlineExecutor(), **WINDOW)
    assert figures(resumed) == figures(whole.summary)


def test_ctrl_c_stops_a_sweep_whose_trials_are_all_busy(tmp_path):
    gate = tmp_path / "gate"
    file = strategy_file(f"import polars  # it changes how signals interrupt a wait\n{TREND}")
    command = ["sweep", "--strategy", file, "--grid", "window=30", "--param", f"gate={gate}"]
    with subprocess.Popen([*PROGRAM, *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            trial, _ = waiting_trial(gate)
            process.send_signal(signal.SIGINT)
            assert "same command to resume" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert is_gone(trial)


def test_a_dask_sweep_equals_the_local_one_also_when_a_worker_is_killed(tmp_path, home):
    gate, grid = tmp_path / "gate", {"window": [5, 10, 20, 30, 40, 50]}
    strategy_file("from tradewarden import Strategy", "code/beside_trend.py")
    source = TREND.replace("from tradewarden import", "from beside_trend import")
    file = strategy_file(source, "code/trend.py")
    local = sweep(file, grid, workers=2, **WINDOW).summary
    with cluster_with_calendar(tmp_path, home) as cluster, ThreadPoolExecutor() as threads:
        assert figures(sweep(file, grid, cluster=cluster.address, **WINDOW).summary) == figures(
            local
        )

        options = {"cluster": cluster.address, "parameters": {"gate": str(gate)}, **WINDOW}
        running = threads.submit(sweep, file, grid, **options)
        try:
            trial, parent = waiting_trial(gate)
            shutil.rmtree(file.parent)  # from here on, only what was sent exists
            (doomed,) = (worker for worker in cluster.workers if worker.pid == parent)
            doomed.kill()
            wait_until(lambda: is_gone(trial))
        finally:
            gate.touch()
        assert figures(running.result().summary) == figures(local)
    assert not list(tmp_path.glob("worker*/experiments.db"))


def test_a_result_that_dies_with_its_dask_worker_is_computed_again(tmp_path, home, monkeypatch):
    file, fetch = strategy_file(TREND), dask_executor._fetch
    with cluster_with_calendar(tmp_path, home) as cluster:

        def fetch_too_late(remote):
            (holder,) = remote.client.who_has([remote])[remote.key]
            os.kill(remote.client.run(os.getpid)[holder], signal.SIGKILL)
            return fetch(remote)

        monkeypatch.setattr(dask_executor, "_fetch", fetch_too_late)
        result = sweep(file, {"window": [10]}, cluster=cluster.address, **WINDOW)
    assert result.summary["completed"] == 1


@pytest.mark.long
def test_a_sweep_that_loses_its_scheduler_stops_and_resumes_locally(tmp_path, home):
    gate, file, grid = tmp_path / "gate", strategy_file(TREND), {"window": [10, 20, 30]}
    options = {"parameters": {"gate": str(gate)}, **WINDOW}
    with cluster_with_calendar(tmp_path, home) as cluster, ThreadPoolExecutor() as threads:
        running = threads.submit(sweep, file, grid, cluster=cluster.address, **options)
        try:
            waiting_trial(gate)
            cluster.processes[0].kill()
            with pytest.raises(ExecutorLost, match="again to resume"):
                running.result()
        finally:
            gate.touch()
    resumed = sweep(file, grid, executor=InlineExecutor(), **options)
    assert (resumed.completed, resumed.failed) == (3, 0)
    assert resumed.resumed


@pytest.mark.long
def test_one_budget_and_one_replay_cache_serve_dask_workers_with_their_own_keys(tmp_path, home):
    file, grid = strategy_file(ASKING), {"size": [1, 2, 3, 4]}
    one_cent = Reply("buy", input_tokens=100_000, output_tokens=0)
    with (
        ModelServer(lambda request: one_cent) as server,
        cluster_with_calendar(tmp_path, home, server.env) as cluster,
    ):
        options = {"cluster": cluster.address, "start": "2024-03-04", "end": "2024-03-08"}
        assert sweep(file, grid, budget_usd=0.07, **options).failed
        assert 7 <= len(server.requests) <= 8  # the other worker may have had a call under way
        result = sweep(file, grid, budget_usd=1, **options)
        assert (result.completed, len(server.requests)) == (4, 20)
        assert sweep(file, grid, **options).cost_usd == 0
        assert len(server.requests) == 20
    assert not list(Path(tmp_path).glob("worker*/cache/replay"))
