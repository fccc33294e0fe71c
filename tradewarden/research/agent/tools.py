"""The research tools. They take and give handles: no model sees a row of bars or names a file.

Every word of a tool's docstring is sent with every request.
"""

import math
from datetime import date
from typing import Any

from tradewarden.agents.tools.registry import ToolError
from tradewarden.app.options import parse_day
from tradewarden.core.clock import DAY, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.research.agent.bench import BENCH
from tradewarden.research.factors.language import parse

MOST_TRIALS = 200
_MOST_LISTED = 20

Scalar = bool | int | float | str


def fetch_bars(symbols: list[str] | None = None, start: str = "", end: str = "") -> Any:
    """Fetch daily bars for a universe, and get its handle. Dates are like 2023-01-31, inclusive.
    With no symbols: the user's, or else all that the data has."""
    import numpy as np

    from tradewarden.core.clock import to_instant
    from tradewarden.market.series import resample

    bench = BENCH.get()
    window = bench.window(None, symbols, start, end)
    source, calendar = bench.source(window["symbols"])
    names = window["symbols"] or source.symbols()
    if not names:
        raise InputError("this data source has no list of symbols; name them")
    first, last = _days(window)
    loaded, hours, coverage = source.load(names, DAY, first, last), calendar.for_strategy(names), {}
    for name in names:
        starts = resample(loaded[name], DAY, hours).starts
        since = to_instant(first, hours.zone) if first else -math.inf
        until = to_instant(last, hours.zone) + DAY if last else math.inf
        if len(inside := np.compress((starts >= since) & (starts < until), starts)):
            days = (to_datetime(int(at), hours.zone).date() for at in inside[[0, -1]])
            coverage[name] = dict(zip(("first", "last"), days, strict=True), bars=len(inside))
    if not coverage:
        raise InputError("none of these symbols has a bar in that window")
    return {
        "handle": bench.keep("universe", window | {"symbols": names if symbols else [*coverage]}),
        "count": len(coverage),
        "synthetic": source.synthetic,
        "coverage": dict([*coverage.items()][:_MOST_LISTED]),
        "without_bars": [name for name in names if name not in coverage][:_MOST_LISTED],
    }


def compute_factor(expression: str, universe: str = "") -> Any:
    """Compute a factor over a universe: its handle, and the highest and lowest latest values."""
    from tradewarden.research.factors.panel import Panel
    from tradewarden.research.factors.signal import compute_signal
    from tradewarden.research.factors.universe import load_universe

    bench, tree = BENCH.get(), parse(expression)
    window = bench.window(universe, None)
    series = load_universe(*bench.source(), window["symbols"], _days(window)[1]).series
    panel = Panel(series)
    latest = zip((one.symbol for one in series), compute_signal(tree, panel)[-1], strict=True)
    ranked = sorted((pair for pair in latest if not math.isnan(pair[1])), key=lambda p: -p[1])
    return {
        "handle": bench.keep("factor", {"expression": expression, "over": window}),
        "day": to_datetime(int(panel.days[-1]) * DAY).date(),
        "ranked": len(ranked),
        "values": dict(ranked[: _MOST_LISTED // 2] + ranked[-_MOST_LISTED // 2 :]),
    }


def backtest_factor(
    factor: str,
    universe: str = "",
    symbols: list[str] | None = None,
    start: str = "",
    end: str = "",
    long_only: bool = False,
    quantiles: int = 5,
    rebalance_days: int = 1,
) -> Any:
    """Rank symbols by a factor (an expression or a handle) at each close; buy the top quantile
    and short the bottom at the next open, after costs. Give a universe, or symbols and dates."""
    from tradewarden.research.factors.book import Book

    bench, book = BENCH.get(), Book(long_only, quantiles, rebalance_days)
    if factor.startswith("factor_"):
        held = bench.held("factor", factor)
        factor, universe = held["expression"], universe or bench.keep("universe", held["over"])
    window = bench.window(universe, symbols, start, end)
    window["symbols"].sort()
    rules = {"long_only": long_only, "quantiles": quantiles, "rebalance_days": rebalance_days}
    arguments = {"expression": factor, **window, **rules}
    return bench.computed("factor", arguments, [parse(factor), window, book])


def list_strategies() -> Any:
    """The strategies that can be backtested or swept, with their parameters."""
    from tradewarden.agents.secrets import register_named_secrets
    from tradewarden.app.loading import load_strategy

    found = {name: load_strategy(spec) for name, spec in _strategies().items()}
    for strategy in found.values():
        register_named_secrets(strategy.parameters)
    return {name: {"symbols": s.symbols, "parameters": s.parameters} for name, s in found.items()}


def backtest_strategy(
    strategy: str,
    universe: str = "",
    symbols: list[str] | None = None,
    start: str = "",
    end: str = "",
    parameters: dict[str, Scalar] | None = None,
) -> Any:
    """Backtest a strategy, by its name, through the risk gate."""
    window = BENCH.get().window(universe, symbols, start, end)
    return _launch("backtest", strategy, window, parameters or {})


def sweep(
    strategy: str,
    grid: dict[str, list[Scalar]],
    universe: str = "",
    symbols: list[str] | None = None,
    start: str = "",
    end: str = "",
    walk_forward: int = 0,
) -> Any:
    """Backtest every combination of a strategy's parameters. walk_forward is a number of folds,
    and gives an out-of-sample result."""
    from tradewarden.research.sweeps.plan import make_plan

    if (trials := make_plan(grid, (), {}, 1, walk_forward, None).trial_count()) > MOST_TRIALS:
        raise InputError(f"a sweep here has at most {MOST_TRIALS} trials, not {trials}")
    window = BENCH.get().window(universe, symbols, start, end)
    return _launch("sweep", strategy, window | {"grid": grid, "walk_forward": walk_forward}, {})


def read_experiment(handle: str) -> Any:
    """Every figure of one of this run's backtests or sweeps."""
    bench = BENCH.get()
    return bench.experiment(bench.held("experiment", handle)["id"], whole=True)


def make_tear_sheet(handle: str) -> Any:
    """Attach an experiment's tear sheet to your answer, for the user."""
    bench = BENCH.get()
    experiment_id, run = bench.held("experiment", handle)["id"], bench.work.run
    if experiment_id not in run.tear_sheets:
        run.tear_sheets.append(experiment_id)
    return {"attached": handle}


def _strategies() -> dict[str, str]:
    from tradewarden.app.loading import example_names

    return {name: name for name in example_names()} | BENCH.get().work.run.scope.strategies


def _launch(kind: str, name: str, arguments: dict[str, Any], parameters: dict[str, Any]) -> Any:
    from tradewarden.app.loading import load_strategy
    from tradewarden.research.sweeps.bundle import bundle_of

    if name not in (known := _strategies()):
        raise ToolError("unknown_strategy", f"there is no strategy {name!r}", strategies=[*known])
    strategy = load_strategy(known[name])
    if unknown := {*parameters, *arguments.get("grid", ())} - strategy.parameters.keys():
        message = f"{name} has no parameter {', '.join(sorted(unknown))}"
        raise ToolError("invalid_arguments", message, parameters=[*strategy.parameters])
    sameness = [bundle_of(strategy), arguments, {**strategy.parameters, **parameters}]
    given = {"strategy": known[name], "parameters": parameters, **arguments}
    return BENCH.get().computed(kind, given, sameness)


def _days(window: dict[str, Any]) -> tuple[date | None, date | None]:
    first, last = (window[key] and parse_day(window[key]) for key in ("start", "end"))
    return first, last
