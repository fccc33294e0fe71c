"""Backtests of small agent strategies against a scripted model."""

import itertools
from datetime import date

import pytest

from tests.support.markets import FixedSource, daily
from tests.support.model_server import ModelServer
from tradewarden import Strategy
from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings


class Lab:
    """`AAA` costs 100 on the first bar and a dollar more on each later one."""

    def __init__(self, calendar, server, folder):
        self.calendar, self.server, self._folder, self._numbers = (
            calendar,
            server,
            folder,
            itertools.count(),
        )
        self.requests, self.results = server.requests, []

    def one_agent(self, context=None, risk=None, **create):
        """A strategy that runs an agent named trader on every bar."""
        results = self.results

        class One(Strategy):
            symbols = ("AAA",)

            def initialize(self):
                self.risk = risk or {}
                self.agents.create(**{"name": "trader", "allow_trading": True, **create})

            def on_trading_iteration(self):
                results.append(self.agents["trader"].run(context=context))

        return One

    def run(self, strategy, script=None, *, bars=1, series=None, settings=None, **options):
        """`requests` and `results` then hold this backtest's only. `out` is its folder."""
        self.server.script = script or self.server.script
        self.requests.clear()
        self.results.clear()
        series = series or [daily(self.calendar, "AAA", [100 + n for n in range(bars + 1)])]
        self.out = self._folder / f"out{next(self._numbers)}"
        options = {"start": date(2024, 1, 3), "report": False, "slippage_bps": 0, **options}
        return run_backtest(
            strategy,
            RunOptions(out=self.out, **options),
            load_settings(**{**self.server.settings, **(settings or {})}),
            source=FixedSource(*series),
            log=lambda *_: {},
        )


@pytest.fixture
def lab(calendar, tmp_path):
    with ModelServer([]) as server:
        yield Lab(calendar, server, tmp_path)
