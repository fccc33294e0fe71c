"""Testing a factor, with the experiment log as its memory."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tradewarden.app.data import open_source
from tradewarden.app.experiments import open_log, pinned
from tradewarden.app.options import RunOptions, options_from_keywords
from tradewarden.app.settings import Settings, load_settings
from tradewarden.core.clock import to_datetime
from tradewarden.core.orders import is_crypto
from tradewarden.core.version import __version__
from tradewarden.market.calendar import load_calendar
from tradewarden.market.series import BarSource
from tradewarden.report.deflated import moments_of
from tradewarden.report.statistics import performance
from tradewarden.research.executors.protocol import Ask, Executor, result_of
from tradewarden.research.factors.book import Book
from tradewarden.research.factors.language import Node, parse
from tradewarden.research.factors.result import FactorResult, logged_factor
from tradewarden.research.factors.universe import Universe, load_universe
from tradewarden.state.experiments import DataUsed, Experiment, fingerprint

_OPTIONS = ("data", "start", "end", "slippage_bps", "commission_per_share", "borrow_fee_pct")


def factor(
    expression: str,
    *,
    data: str | Path | None = None,
    symbols: str | Iterable[str] = (),
    start: date | str | None = None,
    end: date | str | None = None,
    long_only: bool = False,
    quantiles: int = 5,
    rebalance_days: int = 1,
    slippage_bps: float = 5,
    commission_per_share: float = 0,
    borrow_fee_pct: float = 1,
    fresh: bool = False,
    settings: Settings | None = None,
    source: BarSource | None = None,
    executor: Executor | None = None,
) -> FactorResult:
    """Rank `symbols` (all that `data` has, by default) at each close and trade at the next open.

    A test that the log already holds, on the same data, is answered from it unless `fresh`.
    `source` supplies the bars in place of `data`, and an `executor` does the computing in place
    of this process. Raises `InputError` or `DataError`.
    """
    tree, book = parse(expression), Book(long_only, quantiles, rebalance_days)
    values = (data, start, end, slippage_bps, commission_per_share, borrow_fee_pct)
    options = options_from_keywords(dict(zip(_OPTIONS, values, strict=True), symbols=symbols))
    settings = settings or load_settings()
    calendar = load_calendar(settings.cache_dir)
    options = replace(options, data=source.name) if source else pinned(options, settings)
    source = source or open_source(options.data, settings, calendar)
    universe = load_universe(source, calendar, options.symbols, options.end, options.start)
    used = DataUsed(options.data or source.name, universe.digests)
    costs = [float(cost) for cost in msgspec.structs.astuple(options.costs)]
    key = fingerprint([tree, book, options.start, costs, universe.window_digests, __version__])
    expression = " ".join(expression.split())
    with open_log(settings) as log:
        if not fresh and (earlier := log.latest(key)):
            found = logged_factor(log, earlier, cached=True)
            warnings = _warnings(universe, book, found.rank_ic)
            return msgspec.structs.replace(found, expression=expression, warnings=warnings)
        job = tree, universe, book, options
        results, curves = result_of(executor.submit(_test, job)) if executor else _test(job)
        arguments = {name: getattr(options, name) for name in _OPTIONS}
        last_bar = max(int(one.starts[-1]) for one in universe.series)
        arguments["end"] = to_datetime(last_bar).date()  # a rerun leaves out later bars
        arguments |= {"expression": expression, "symbols": list(universe.digests)}
        experiment = Experiment(
            kind="factor",
            name=expression,
            key=key,
            data_hash=used.hash,
            first_day=results["start"],
            last_day=results["end"],
            sharpe=results["sharpe"],
            years=results["days"] / universe.days_per_year,
            results={"expression": expression, **results},
            inputs={"arguments": arguments | results["book"], "version": __version__},
        )
        log.save(experiment, used, curves)
        return logged_factor(log, experiment, cached=False)


def _warnings(universe: Universe, book: Book, rank_ic: float | None) -> list[str]:
    found = list(universe.warnings)
    if is_crypto(universe.series[0].symbol) and not book.long_only:
        found.append("Crypto cannot be sold short here, so only --long-only could be traded.")
    if rank_ic is None:
        found.append("There is no rank correlation: on no day do both signals and returns differ.")
    return found


def _test(
    job: tuple[Node, Universe, Book, RunOptions], _: Ask | None = None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    from tradewarden.research.factors.measure import measure

    tree, universe, book, options = job
    found = measure(tree, universe.series, book, options.costs, options.start)
    year = universe.days_per_year
    equity = np.append(1, found.growth)
    net = performance(equity, year)
    start, end = found.days[[0, -1]].astype("datetime64[D]").astype(str).tolist()
    results = {
        "book": book,
        "symbols": list(universe.digests),
        "start": start,
        "end": end,
        "days": len(found.days),
        "days_per_year": year,
        "total_return": net.total_return,
        "annual_return": net.cagr,
        "annual_volatility": net.volatility,
        "sharpe": net.sharpe,
        "sharpe_low": net.sharpe_low,
        "sharpe_high": net.sharpe_high,
        "sharpe_before_costs": performance(np.append(1, found.gross_growth), year).sharpe,
        "max_drawdown": net.max_drawdown,
        "rank_ic": found.decay[0].mean,
        "decay": found.decay,
        "quantile_returns": [None if x is None else x * year for x in found.quantile_returns],
        "turnover": found.turnover,
        "mean_symbols": found.mean_symbols,
        "warnings": _warnings(universe, book, found.decay[0].mean),
        "moments": moments_of(equity, year),
    }
    curves = {name: getattr(found, name).tobytes() for name in ("days", "growth", "gross_growth")}
    return msgspec.to_builtins(results), curves
