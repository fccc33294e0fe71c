"""Experiments as the agent sees them, and their way from a worker's log to the asker's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tradewarden.app.settings import Settings
from tradewarden.report.figures import number, percent
from tradewarden.state.experiments import ExperimentLog
from tradewarden.state.store import Put, Store

MAIN_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "Return": ("total_return", percent),
    "Sharpe": ("sharpe", number),
    "Drawdown": ("max_drawdown", percent),
    "Deflated Sharpe": ("deflated_sharpe", number),
}
_SHARED = "experiments"
_MOST_VARIANTS, _MOST_SYMBOLS = 30, 20

# An old result is sent as its first few hundred characters, so the order matters.
_HEADLINE = (
    *("sharpe", "total_return", "max_drawdown", "annual_return", "cagr", "benchmark"),
    *("benchmark_return", "final_equity", "fills", "rank_ic", "turnover", "best", "out_of_sample"),
    *("completed", "failed", "sharpe_low", "sharpe_high", "trials", "deflated_sharpe"),
    *("significant", "start", "end"),
)
_LEFT_OUT = ("runs", "doubts", "format", "engine_seconds", "experiment_id", "cached")


@contextmanager
def shared_log(settings: Settings, store: Store, ids: Iterable[str]) -> Iterator[ExperimentLog]:
    """This machine's log, with those of `ids` that another machine computed brought into it."""
    from tradewarden.app.experiments import open_log

    with open_log(settings) as log:
        for experiment_id in ids if settings.redis_url else ():
            if record := store.get(_SHARED, experiment_id):
                log.adopt(record.value)
        yield log


def sharing(settings: Settings, log: ExperimentLog, experiment_id: str) -> list[Put]:
    """Workers on SQLite are on one machine, and have one log already."""
    return [Put(_SHARED, experiment_id, log.export(experiment_id))] if settings.redis_url else []


def headline(result: dict[str, Any]) -> tuple[str, dict[str, str]]:
    """A `result_of` for a person: what its main figures are of, and those that it has."""
    name, figures = result["name"], result
    if unseen := result.get("out_of_sample"):
        name, figures = f"{name}, out of sample", unseen
    elif best := result.get("best"):
        name, figures = f"{name}, best trial", best
    return name, {
        label: shown(figures[key])
        for label, (key, shown) in MAIN_FIGURES.items()
        if figures.get(key) is not None
    }


def result_of(log: ExperimentLog, experiment_id: str, *, whole: bool = False) -> dict[str, Any]:
    """Its headline figures, or all of them. Never its paths or its code."""
    from tradewarden.research.experiments import describe

    found = describe(log, experiment_id)
    results = found["results"]
    names = [name for name in _HEADLINE if name in results]
    if whole:
        names += [name for name in results if name not in (*names, *_LEFT_OUT)]
    shown = {name: results[name] for name in names}
    if "variants" in shown:
        ranked = sorted(shown["variants"], key=lambda row: -(row["sharpe"] or -1e9))
        shown["variants"] = ranked[:_MOST_VARIANTS]
    tested = found["inputs"].get("receipt") or results  # a backtest's, or else a factor's
    shown |= {name: tested[name] for name in ("parameters", "book") if name in tested}
    if symbols := tested.get("symbols"):
        shown["symbols"] = symbols if len(symbols) <= _MOST_SYMBOLS else len(symbols)
    doubts = [doubt["text"] for doubt in results.get("doubts", ())]
    return {
        "experiment_id": found["id"],
        "name": found["name"],
        **shown,
        **({"confidence": "95%"} if "sharpe_low" in shown else {}),
        "warnings": [*results.get("warnings", ()), *doubts],
    }
