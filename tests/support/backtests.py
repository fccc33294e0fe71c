"""Runs a strategy on hand-made bars."""

import csv

from tests.support.markets import FixedSource
from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings


def backtest(strategy_class, *series, **options):
    options = RunOptions(**{"slippage_bps": 0, "report": False, **options})
    return run_backtest(strategy_class, options, load_settings(), source=FixedSource(*series))


def fills(result):
    return [(fill.side, float(fill.quantity), float(fill.price)) for fill in result.fills]


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
