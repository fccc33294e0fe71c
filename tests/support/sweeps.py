"""Strategies to sweep, and an executor that needs no processes."""

import pickle
from concurrent.futures import Future
from pathlib import Path

TREND = """
import os
import time
from pathlib import Path

from tradewarden import Strategy


class Trend(Strategy):
    symbols = ["DEMO"]
    parameters = {"window": 20, "weight": 0.9, "gate": ""}

    def initialize(self):
        if self.parameters["window"] == 13:
            raise ValueError("unlucky")
        # With a gate, the trial of window 30 says where it runs and waits to be let through.
        if (gate := self.parameters["gate"]) and self.parameters["window"] == 30:
            Path(gate + ".draft").write_text(f"{os.getpid()} {os.getppid()}")
            os.replace(gate + ".draft", gate + ".waiting")
            while not os.path.exists(gate):
                time.sleep(0.02)

    def on_trading_iteration(self):
        average = self.indicators.sma("DEMO", self.parameters["window"])
        rising = average is not None and self.get_last_price("DEMO") > average
        if rising != bool(self.get_position("DEMO")):
            self.rebalance({"DEMO": self.parameters["weight"]} if rising else {})
"""

ASKING = """
from tradewarden import Strategy


class Asking(Strategy):
    symbols = ["DEMO"]
    parameters = {"size": 1}

    def initialize(self):
        self.agents.create(name="adviser", system_prompt="Say buy or hold.")

    def on_trading_iteration(self):
        if self.agents["adviser"].run(context=dict(self.parameters)).text == "buy":
            self.submit_order(self.create_order("DEMO", self.parameters["size"], "buy"))
"""


def strategy_file(source, name="strategy.py"):
    (path := Path(name).resolve()).parent.mkdir(exist_ok=True)
    path.write_text(source)
    return path


def figures(result):
    """All of a sweep's summary that should not depend on where or when it ran."""
    runs = [{**run, "experiment_id": None} for run in result["runs"]]
    return runs, result["variants"], result["folds"], result["best"]["variant"]


class InlineExecutor:
    local = True

    def __init__(self, *_):
        self.sent = []

    def submit(self, task, argument, answer=None):
        self.sent.append(pickle.dumps(argument))
        future = Future()
        try:
            future.set_result(task(pickle.loads(self.sent[-1]), answer))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self):
        pass
