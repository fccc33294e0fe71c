"""Concludes a backtest: its summary, its receipt, and the files that hold them."""

import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from tradewarden.app.loading import source_of
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.wiring import RunContext
from tradewarden.backtest.doubts import Doubt, data_doubts, event_doubts, order_doubts
from tradewarden.backtest.results import (
    BacktestResult,
    daily_closes,
    write_closes,
    write_json,
    write_tables,
)
from tradewarden.core.clock import DAY, format_interval
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.events import EquityMarked, Event, Fill
from tradewarden.core.version import RESULTS_FORMAT, __version__
from tradewarden.market.series import BarSeries, BarSource, Floats
from tradewarden.market.view import Loader
from tradewarden.report.statistics import performance

# Takes a finished backtest's receipt, summary and equity, and gives what to add to the summary.
Log = Callable[[Settings, RunOptions, dict[str, Any], dict[str, Any], Floats], dict[str, Any]]

_NO_AGENTS = {"agent_runs": 0, "agent_failures": 0, "model_calls": 0, "cost_usd": 0.0}
_LIBRARIES = ("numpy", "polars", "pandas", "openai", "duckdb")


@dataclass
class Outcome:
    context: RunContext
    source: BarSource
    events: Sequence[Event]
    sessions: range
    sleep_secs: int
    status: str = "completed"
    error: str | None = None
    engine_seconds: float = 0
    benchmark: BarSeries = field(init=False)

    def load_benchmark(self, load: Loader) -> None:
        """The one that was asked for; else the only symbol, else SPY, else the first symbol."""
        view, asked = self.context.view, self.context.options.benchmark
        own = view.loaded()
        default = view.symbols[0] if len(view.symbols) == 1 else "SPY"
        name = asked.strip().upper() if asked else default
        try:
            self.benchmark = own.get(name) or load([name], view.bar_seconds)[name]
        except (InputError, DataError):
            if asked:
                raise
            self.benchmark = own[view.symbols[0]]

    @property
    def shown(self) -> dict[str, BarSeries]:
        return {**self.context.view.loaded(), self.benchmark.symbol: self.benchmark}

    @property
    def stand_in(self) -> bool:
        agents = self.context.built_agents
        return agents is not None and agents.uses_stand_in

    @property
    def window(self) -> tuple[str, str]:
        hours = self.context.desk.survey.hours
        return str(hours.date_of(self.sessions[0])), str(hours.date_of(self.sessions[-1]))

    def banner(self) -> str:
        symbols = self.context.view.symbols
        traded = ", ".join(symbols) if len(symbols) <= 6 else f"{len(symbols)} symbols"
        what = f"{type(self.context.strategy).__name__} on {traded}, {' to '.join(self.window)}."
        return " ".join([*(doubt.text for doubt in self.make_believe()), what])

    def make_believe(self) -> Iterator[Doubt]:
        if self.source.synthetic:
            yield Doubt("synthetic", "The prices are synthetic and the tickers made up.")
        if self.stand_in:
            yield Doubt("stand_in", "No LLM ran: a rule-following stand-in took the model's place.")


def conclude(outcome: Outcome, log: Log) -> BacktestResult:
    context, events = outcome.context, outcome.events
    folder, view, hours = context.folder, context.view, context.desk.survey.hours
    orders = list(context.desk.book.orders.values())
    marks = [event for event in events if type(event) is EquityMarked]
    times = np.array([mark.time for mark in marks], dtype=np.int64)
    equity = np.array([float(mark.equity) for mark in marks])
    write_tables(folder, events, orders, hours.zone)
    context.close()

    first_open, _ = hours.bounds(outcome.sessions[0])
    last_close = marks[-1].time if marks else 0
    closes = {
        name: daily_closes(series, view.calendar, first_open, last_close)
        for name, series in outcome.shown.items()
    }
    write_closes(folder, closes)
    benchmark = _levels(closes[outcome.benchmark.symbol], first_open, times)
    summary = _summary(outcome, equity, benchmark)
    receipt = _receipt(outcome)
    if outcome.status == "completed":
        summary |= log(context.settings, context.options, receipt, summary, equity)
    write_json(folder / "receipt.json", receipt)
    write_json(folder / "summary.json", summary)
    if context.options.report:
        from tradewarden.report.tearsheet import write_tearsheet

        write_tearsheet(folder)
    return BacktestResult(summary, folder, events, orders, times, equity)


def _levels(closes: dict[str, Any], first_open: int, times: NDArray[np.int64]) -> Floats:
    """The benchmark at the first open and at each close, NaN before it begins."""
    latest = closes["time"].searchsorted(np.append(first_open, times), "right")
    levels: Floats = np.append(np.nan, closes["total_return"])[latest]
    return levels


def _summary(outcome: Outcome, equity: Floats, benchmark: Floats) -> dict[str, Any]:
    context, agents = outcome.context, outcome.context.built_agents
    cash, hours, orders = context.options.cash, context.desk.survey.hours, context.desk.book.orders
    final = float(equity[-1]) if len(equity) else cash
    totals = {**_NO_AGENTS, **(agents.totals() if agents else {})}
    known = benchmark[~np.isnan(benchmark)]
    start, end = outcome.window
    return {
        "format": RESULTS_FORMAT,
        "strategy": type(context.strategy).__name__,
        "status": outcome.status,
        "error": outcome.error,
        "start": start,
        "end": end,
        "initial_cash": cash,
        "final_equity": round(final, 2),
        **asdict(performance(np.append(cash, equity), hours.days_per_year, benchmark)),
        "total_return": final / cash - 1,
        "benchmark": outcome.benchmark.symbol,
        "benchmark_return": float(known[-1] / known[0] - 1) if len(known) else None,
        "fills": sum(type(event) is Fill for event in outcome.events),
        "orders": len(orders),
        "orders_denied": sum(order.status == "denied" for order in orders.values()),
        **totals,
        "engine_seconds": outcome.engine_seconds,
        "days_per_year": hours.days_per_year,
        "zone": str(hours.zone),
        "synthetic": outcome.source.synthetic,
        "stand_in": outcome.stand_in,
        "models": agents.models if agents else {},
        "doubts": [doubt._asdict() for doubt in _doubts(outcome, totals)],
    }


def _doubts(outcome: Outcome, totals: dict[str, Any]) -> Iterator[Doubt]:
    context, agents = outcome.context, outcome.context.built_agents
    orders = list(context.desk.book.orders.values())
    yield from order_doubts(orders)
    yield from outcome.make_believe()
    if failures := totals["agent_failures"]:
        yield Doubt(
            "agent_failures",
            f"{failures} of {totals['agent_runs']} agent runs failed; a failure is not a hold.",
        )
    if agents is not None and agents.models and not agents.any_may_trade and not orders:
        yield Doubt(
            "no_trader",
            "No agent may trade and no order was placed; set allow_trading=True on one.",
        )
    if agents is not None and agents.any_may_trade and outcome.sleep_secs < DAY:
        yield Doubt(
            "decision_time",
            f"Agents' orders were delayed by a decision time of {agents.decision_time_secs} s.",
        )
    pause, zone = context.desk.config.resume_after_days or 0, context.desk.survey.hours.zone
    yield from event_doubts(outcome.events, pause, zone)
    yield from data_doubts(list(outcome.shown.values()))


def _receipt(outcome: Outcome) -> dict[str, Any]:
    context = outcome.context
    options, agents = context.options, context.built_agents
    start, end = outcome.window
    file, source = source_of(type(context.strategy))
    loaded = (name for name in _LIBRARIES if name in sys.modules)
    return {
        "format": RESULTS_FORMAT,
        "strategy": {"name": type(context.strategy).__name__, "file": file, "source": source},
        "parameters": dict(context.strategy.parameters),
        "symbols": list(context.view.symbols),
        "sleeptime": format_interval(outcome.sleep_secs),
        "start": start,
        "end": end,
        "cash": options.cash,
        "costs": {
            name: getattr(options, name)
            for name in ("slippage_bps", "commission_per_share", "borrow_fee_pct")
        },
        "policy": context.desk.policy.describe(),
        "data": {
            "source": outcome.source.name,
            "hashes": {name: series.digest() for name, series in context.view.loaded().items()},
        },
        "models": agents.models if agents else {},
        "prompts": {name: agents[name].system_prompt for name in agents} if agents else {},
        "versions": {
            "tradewarden": __version__,
            "python": platform.python_version(),
            **{name: sys.modules[name].__version__ for name in loaded},
        },
    }
