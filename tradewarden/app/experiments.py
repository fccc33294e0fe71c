"""Putting backtests in the experiment log, and judging a result by the trials that preceded it."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from tradewarden.agents.secrets import register_named_secrets, source_without_secrets
from tradewarden.app.data import VENDORS, source_spec
from tradewarden.app.options import RunOptions
from tradewarden.report.deflated import SIGNIFICANT, Moments, deflated_sharpe, moments_of
from tradewarden.state.experiments import DataUsed, Experiment, ExperimentLog, fingerprint

if TYPE_CHECKING:
    from tradewarden.app.settings import Settings
    from tradewarden.market.series import Floats

_TRIED = ("parameters", "symbols", "start", "end", "policy", "models", "prompts")


class Entry(NamedTuple):
    """The arguments of `ExperimentLog.save`."""

    experiment: Experiment
    data: DataUsed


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
    experiment, data = backtest_entry(pinned(options, settings), receipt, summary, equity)
    register_secrets_in([receipt["strategy"]["source"]], receipt["parameters"])
    experiment.inputs["policy"] = policy_text(options)
    with open_log(settings) as log:
        log.save(experiment, data)
        return {"experiment_id": experiment.id, **deflation(log, experiment)}


def backtest_entry(
    options: RunOptions, receipt: dict[str, Any], summary: dict[str, Any], equity: "Floats"
) -> Entry:
    data = DataUsed(options.data or receipt["data"]["source"], receipt["data"]["hashes"])
    per_year = summary["days_per_year"]
    moments = moments_of(np.append(options.cash, equity), per_year)
    chosen = {field.name: getattr(options, field.name) for field in fields(options)}
    amounts = [float(amount) for amount in (options.cash, *receipt["costs"].values())]
    tried = [receipt["strategy"]["source"], amounts, *(receipt[part] for part in _TRIED)]
    experiment = Experiment(
        kind="backtest",
        name=receipt["strategy"]["name"],
        key=fingerprint(tried),  # other bars make another trial only if they change its result
        data_hash=data.hash,
        first_day=summary["start"],
        last_day=summary["end"],
        sharpe=moments.sharpe if moments else None,
        years=len(equity) / per_year,
        results={**summary, "moments": msgspec.to_builtins(moments)},
        inputs={"options": chosen, "receipt": receipt},
    )
    return Entry(experiment, data)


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
    data = source_spec(options.data, settings)
    return replace(
        options,
        data=data if data in ("sample", *VENDORS) else str(Path(data).expanduser().resolve()),
        risk_file=options.risk_file.resolve() if options.risk_file else None,
    )


def policy_text(options: RunOptions) -> str | None:
    """The operator's file, which may well have changed by the time of a rerun."""
    return options.risk_file.read_text(encoding="utf-8-sig") if options.risk_file else None


def register_secrets_in(sources: Iterable[str], parameters: Mapping[str, Any]) -> None:
    """Have `redact` know the keys that a strategy holds, before its code goes into the log."""
    register_named_secrets(parameters)
    for source in sources:
        if re.search(r"(?i)key|token|secret|pass|pwd|auth|credential|cookie", source):
            with suppress(SyntaxError):
                source_without_secrets(ast.parse(source))
