"""Putting backtests in the experiment log, and judging a result by the trials that preceded it."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from tradewarden.app.options import RunOptions
from tradewarden.core.orders import is_crypto
from tradewarden.report.deflated import SIGNIFICANT, Moments, deflated_sharpe, moments_of
from tradewarden.state.experiments import DataUsed, Experiment, ExperimentLog, fingerprint

if TYPE_CHECKING:
    from tradewarden.app.settings import Settings
    from tradewarden.market.series import Floats

# Options that say where and how a backtest ran, and not what was tried.
_INCIDENTAL = frozenset(
    ("strategy", "data", "risk_file", "out", "report", "replay", "check_lookahead", "repeat")
)


class Entry(NamedTuple):
    """The arguments of `ExperimentLog.save`."""

    experiment: Experiment
    data: DataUsed
    detail: Any


def open_log(settings: "Settings") -> ExperimentLog:
    return ExperimentLog(settings.home / "experiments.db")


def log_backtest(
    settings: "Settings",
    options: RunOptions,
    receipt: dict[str, Any],
    summary: dict[str, Any],
    equity: "Floats",
) -> dict[str, Any]:
    """Log a finished backtest. `equity` has one value for each day's close."""
    entry = backtest_entry(pinned(options, settings), receipt, summary, equity)
    with open_log(settings) as log:
        log.save(*entry)
        return {"experiment_id": entry.experiment.id, **deflation(log, entry.experiment)}


def backtest_entry(
    options: RunOptions, receipt: dict[str, Any], summary: dict[str, Any], equity: "Floats"
) -> Entry:
    data = DataUsed(options.data or receipt["data"]["source"], receipt["data"]["hashes"])
    per_year = 365 if all(map(is_crypto, data.digests)) else 252
    moments = moments_of(np.append(options.cash, equity), per_year)
    chosen = {field.name: getattr(options, field.name) for field in fields(options)}
    tried = [
        {name: value for name, value in chosen.items() if name not in _INCIDENTAL},
        receipt["strategy"]["source"],
        [receipt.get(part) for part in ("parameters", "policy", "models", "prompts")],
    ]
    experiment = Experiment(
        kind="backtest",
        name=receipt["strategy"]["name"],
        key=fingerprint([tried, data.hash]),
        data_hash=data.hash,
        first_day=str(summary["start"])[:10],
        last_day=str(summary["end"])[:10],
        sharpe=moments.sharpe if moments else None,
        years=len(equity) / per_year,
        results={**summary, "moments": msgspec.to_builtins(moments)},
        inputs={"options": chosen, "receipt": receipt},
    )
    return Entry(experiment, data, None)


def deflation(log: ExperimentLog, experiment: Experiment) -> dict[str, Any]:
    """`trials`, `deflated_sharpe` and `significant`, by the log as it stands now."""
    moments = msgspec.convert(experiment.results.get("moments"), Moments | None)
    trials = log.trials(experiment, moments.years if moments else 0)
    probability = deflated_sharpe(moments, *trials) if moments else None
    return {
        "trials": trials.total,
        "deflated_sharpe": probability,
        "significant": probability is not None and probability >= SIGNIFICANT,
    }


def pinned(options: RunOptions, settings: "Settings") -> RunOptions:
    """`options` that mean the same from any folder, and whatever the default source becomes."""

    def absolute(text: str | None) -> str | None:
        named = text and text not in ("sample", "yahoo", "alpaca")
        return str(Path(text).expanduser().resolve()) if text and named else text

    return replace(
        options,
        data=absolute(options.data or settings.backtesting_data_source),
        risk_file=options.risk_file.resolve() if options.risk_file else None,
    )
