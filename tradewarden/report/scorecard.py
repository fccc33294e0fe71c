"""A run's figures as labelled rows, for the tear sheet and for `compare`."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tradewarden.agents.records import RunSummary
from tradewarden.core.text import some
from tradewarden.report.figures import MISSING, money, number, percent, spend
from tradewarden.report.folder import RunFolder
from tradewarden.report.history import notable_warnings
from tradewarden.report.narrative import run_cost
from tradewarden.report.statistics import Performance, performance

Rows = dict[str, str]


def measure(run: RunFolder, days: slice = slice(None)) -> Performance:
    """The strategy's performance, over a slice of `run.equity`."""
    benchmark = None if run.benchmark is None else run.benchmark[days]
    return performance(run.equity[days], run.summary.days_per_year, benchmark)


def measure_benchmark(run: RunFolder, days: slice = slice(None)) -> Performance:
    levels = np.array([]) if run.benchmark is None else run.benchmark[days]
    return performance(levels[np.isfinite(levels)], run.summary.days_per_year)


def model_spend(run: RunFolder) -> float:
    return sum(map(run_cost, run.runs))


def sharpe_interval(result: Performance) -> str:
    if result.sharpe_low is None:
        return MISSING
    return f"{number(result.sharpe_low)} to {number(result.sharpe_high)}"


def performance_rows(result: Performance) -> Rows:
    return {
        "Total return": percent(result.total_return),
        "CAGR": percent(result.cagr),
        "Volatility": percent(result.volatility),
        "Sharpe": number(result.sharpe),
        "Sharpe, 95% interval": sharpe_interval(result),
        "Sortino": number(result.sortino),
        "Max drawdown": percent(result.max_drawdown),
        "Alpha, a year": percent(result.alpha),
        "Beta": number(result.beta),
    }


def trading_rows(run: RunFolder) -> Rows:
    trading, cash = run.trading, run.summary.initial_cash
    orders = [story for story in run.history.orders.values() if not story.order.parent_id]
    years = max(1, len(run.times)) / run.summary.days_per_year
    turnover = trading.turnover(float(run.equity.mean()), years)
    rows = {
        "Orders proposed": f"{len(orders):,}",
        "Denied by the gate": f"{sum(story.status == 'denied' for story in orders):,}",
        "Fills": f"{trading.fills:,}",
        "Closed trades": f"{len(trading.gains):,}",
        "Win rate": percent(trading.win_rate, 1),
        "Average win": money(trading.average(winning=True)),
        "Average loss": money(trading.average(winning=False)),
        "Turnover, a year": percent(turnover, 0),
        "Commissions and fees": money(trading.fees),
        "Dividends": money(trading.dividends),
    }
    if run.runs:
        rows["Model spend"] = spend(model_spend(run))
        rows["Return after model spend"] = percent((run.equity[-1] - model_spend(run)) / cash - 1)
    return rows


def setup_rows(run: RunFolder) -> Rows:
    """What was run, from the receipt."""
    receipt = run.receipt
    costs, limits = receipt["costs"], receipt["policy"] | {"symbols": None}

    def listed(values: dict[str, Any]) -> str:
        shown = (
            f"{k} = {json.dumps(v, ensure_ascii=False)}"
            for k, v in values.items()
            if v not in (None, {})
        )
        return ", ".join(shown) or "None"

    return {
        "Symbols": some(receipt["symbols"], 20),
        "Prices": Path(receipt["data"]["source"]).name,  # a page is shared; a path is private
        "Sleeptime": receipt["sleeptime"],
        "Parameters": listed(receipt["parameters"]),
        "Costs": f"{costs['slippage_bps']:g} basis points of slippage, "
        f"${costs['commission_per_share']:g} a share, "
        f"{costs['borrow_fee_pct']:g}% a year on shorts",
        "Limits": listed(limits),
    }


AGENT_COLUMNS = ("Agent", "Model", "Runs", "Failed", "Warnings", "Replayed", "Tokens", "Spend")


def agent_rows(run: RunFolder) -> list[list[str]]:
    by_agent: dict[tuple[str, str], list[RunSummary]] = defaultdict(list)
    for ran in run.runs:
        by_agent[ran.agent, ran.model].append(ran)
    return [
        [
            *names,
            f"{len(runs):,}",
            f"{sum(bool(ran.error) for ran in runs):,}",
            f"{sum(map(notable_warnings, runs)):,}",
            f"{sum(ran.cache_hit for ran in runs):,}",
            f"{sum(ran.usage.total_tokens for ran in runs):,}",
            spend(sum(map(run_cost, runs))),
        ]
        for names, runs in by_agent.items()
    ]


def beside(*columns: Rows) -> list[list[str]]:
    """One row for each label, with each column's value."""
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, MISSING) for column in columns)] for label in labels]
