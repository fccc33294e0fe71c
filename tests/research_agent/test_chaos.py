"""Real worker processes, killed and paused while they work."""

import itertools
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.model_server import Reply
from tests.support.redis_server import RedisServer
from tests.support.research import (
    CREATE,
    act,
    command,
    endless,
    factor_call,
    final,
    in_order,
    kind_of,
)
from tradewarden.app.options import RunOptions
from tradewarden.app.research import new_run, scope_of
from tradewarden.app.settings import load_settings
from tradewarden.app.store import open_store
from tradewarden.research.agent.control import Control
from tradewarden.research.agent.jobs import JOBS
from tradewarden.state.runs import QUEUE, Runs

LEASE_SECS = 1
OUTPUT_TOKENS, CALLS_ALLOWED, CEILING = 8000, 10, 0.04  # each call costs $0.004
FETCH = act(("fetch_bars", {"symbols": ["DEMO"]}))
STUDY = in_order(FETCH, act(factor_call()), lambda r: final(f"{r.results[1]['sharpe']:.4f}"))
STUDY_EVENTS = ["plan", "thought", "tool", "thought", "computing", "tool", "thought", "answer"]


def decide(request):
    if "child studies" in request.prompt or "plain" in request.prompt:
        return STUDY(request)
    if "child" in request.prompt or request.steps:
        return endless(request) if "greedy" in request.prompt else final("Both agree.")
    tree = tree_of(request)
    task = f"{tree} greedy child" if "greedy" in request.prompt else f"{tree} child studies"
    return command("createSubagents", [task, task])


def tree_of(request):
    return re.search(r"tree-\d+", request.prompt)[0]


class Crew:
    """Each process has its own key, so the model's server knows who is calling."""

    def __init__(self):
        self.alive, self.paused, self.done = {}, set(), Counter()
        self._keys, self._lock = itertools.count(), threading.RLock()

    def start(self):
        key = f"worker-key-{next(self._keys)}"
        self.alive[key] = subprocess.Popen(
            [sys.executable, "-m", "tradewarden", "worker", "--concurrency", "2"],
            env=os.environ | {"OPENAI_API_KEY": key, "TRADEWARDEN_LOG_LEVEL": "error"},
        )

    def kill(self, key):
        with self._lock:
            if key not in self.paused and (process := self.alive.pop(key, None)):
                process.kill()
                process.wait()
                self.done["kills"] += 1
                self.start()

    def pause(self, key):
        """For longer than its claims last."""
        with self._lock:
            if not self.paused and (process := self.alive.get(key)):
                self.paused.add(key)
                process.send_signal(signal.SIGSTOP)
                threading.Timer(LEASE_SECS * 2, self._wake, (process,)).start()

    def _wake(self, process):
        process.send_signal(signal.SIGCONT)
        self.done["pauses"] += 1
        self.paused.clear()

    def close(self):
        with self._lock:
            while self.alive:
                _, process = self.alive.popitem()
                process.kill()
                process.wait()


@contextmanager
def backend(name, monkeypatch, folder):
    with ExitStack() as stack:
        if name == "redis":
            monkeypatch.setenv("REDIS_URL", stack.enter_context(RedisServer(folder / "redis")).url)
        monkeypatch.setenv("TRADEWARDEN_RESEARCH_LEASE_SECONDS", str(LEASE_SECS))
        yield stack.enter_context(open_store(load_settings(), "research"))


def endure(lab, store, runs, workers, strike_every, strike_secs):
    """Every `strike_every`th model call kills or pauses its caller, and so does a random timer."""
    settings, crew, lock = load_settings(), Crew(), threading.Lock()
    calls, numbers, strikes = (
        Counter(),
        itertools.count(1),
        itertools.cycle([Crew.pause, Crew.kill]),
    )

    def model(request):
        with lock:
            calls[tree_of(request)] += 1
            if next(numbers) % strike_every == 0:
                next(strikes)(crew, request.headers["authorization"].removeprefix("Bearer "))
        move = CREATE if kind_of(request) == "router" else decide(request)
        return Reply(move, input_tokens=0, output_tokens=OUTPUT_TOKENS)

    lab.router = lab.agent = model
    control, scope, ids = Control(store), scope_of(RunOptions(), settings), {}
    for number, kind in zip(range(runs), itertools.cycle(["plain", "family", "greedy", "plain"])):
        ceiling = CEILING if kind == "greedy" else 1
        run = new_run(settings, store, f"tree-{number} {kind}", scope, max_cost_usd=ceiling)
        ids[control.start(run).id] = f"tree-{number}", kind

    chance, began = random.Random(9), time.monotonic()
    try:
        for _ in range(workers):
            crew.start()
        while any(store.scan(queue) for queue in (JOBS, QUEUE, JOBS, QUEUE)) or crew.paused:
            time.sleep(0.05)
            if strike_secs and chance.random() < 0.05 / strike_secs:
                chance.choice([crew.kill, crew.pause])(chance.choice([*crew.alive]))
        assert all(process.poll() is None for process in crew.alive.values())
    finally:
        crew.close()

    stored, committed = Runs(store), 0
    for run_id, (tree, kind) in ids.items():
        family = [*stored.tree(run_id)]
        committed += 1 + sum(run.iterations for run in family)
        for run in family:
            events = [event.kind for event in stored.events(run.id)]
            assert len(events) == run.events and events.count("thought") == run.iterations
            if kind == "greedy":
                assert (run.status, run.error_code) == ("failed", "budget")
            elif run.children:
                assert (run.answer, len(run.children), run.iterations) == ("Both agree.", 2, 2)
            else:
                # A sibling may have finished the backtest that both wanted.
                shared = run.parent and [name for name in STUDY_EVENTS if name != "computing"]
                assert (events if run.parent else events[2:]) in (STUDY_EVENTS, shared)
                assert [bool(figure.experiment_id) for figure in run.figures] == [True]
        assert kind != "greedy" or calls[tree] <= CALLS_ALLOWED
    assert crew.done["kills"] and crew.done["pauses"] and calls.total() > committed
    print(
        f"\n{runs} trees, {len(stored.all())} runs, {crew.done['kills']} kills, "
        f"{crew.done['pauses']} pauses, {calls.total()} model calls of which {committed} "
        f"committed, {time.monotonic() - began:.0f} s"
    )


def test_a_kill_and_a_late_waker_lose_no_run_and_commit_no_step_twice(lab, monkeypatch, tmp_path):
    with backend("sqlite", monkeypatch, tmp_path) as store:
        endure(lab, store, runs=3, workers=2, strike_every=10, strike_secs=None)


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("name", ["sqlite", "redis"])
def test_three_workers_finish_100_runs_under_random_kills(lab, monkeypatch, tmp_path, name):
    with backend(name, monkeypatch, tmp_path) as store:
        endure(lab, store, runs=100, workers=3, strike_every=25, strike_secs=2)
