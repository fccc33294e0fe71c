"""Running a logged experiment again, and saying what has changed."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tradewarden.app.experiments import open_log
from tradewarden.app.options import RunOptions, options_from_keywords
from tradewarden.app.settings import Settings
from tradewarden.core.errors import InputError
from tradewarden.core.text import REDACTED
from tradewarden.state.experiments import Experiment

if TYPE_CHECKING:
    from tradewarden.strategy.base import Strategy

_SWEEP_OPTIONS = (
    *("symbols", "parameters", "start", "end", "cash", "data", "risk_file", "model", "replay"),
    *("slippage_bps", "commission_per_share", "borrow_fee_pct", "benchmark"),
)
_OUTCOME = ("total_return", "max_drawdown", "fills", "orders_denied", "completed")
_RECEIPT = ("parameters", "policy", "models", "prompts")


class Rerun(msgspec.Struct, frozen=True):
    original_id: str
    experiment_id: str
    identical: bool  # in its results
    changes: list[str]  # in its inputs, such as "data"
    original_sharpe: float | None
    sharpe: float | None
    folder: str


def rerun(
    identifier: str, settings: Settings, folder: Path, *, report: bool = True, **executor: Any
) -> Rerun:
    """With the logged code, options and policy, on the data as it is now.

    `executor` takes a sweep's `workers` or `cluster`.
    """
    with open_log(settings) as log, tempfile.TemporaryDirectory(prefix="tradewarden-") as scratch:
        old = log.get(identifier)
        if old.kind == "factor":
            new_id = _factor(old, settings, folder, report)
        elif old.kind == "sweep":
            new_id = _sweep(old, settings, folder, report, Path(scratch), executor)
        else:
            code = log.get(old.parent) if old.parent else old
            options = replace(_options(old, code, Path(scratch)), out=folder, report=report)
            new_id = _backtest(code, options, settings, Path(scratch))
        new = log.get(new_id)
    receipts = [experiment.inputs.get("receipt", {}) for experiment in (old, new)]
    changes = [part for part in _RECEIPT if receipts[0] and receipts[0][part] != receipts[1][part]]
    changes += ["data"] if old.data_hash and old.data_hash != new.data_hash else []
    identical = _outcome(old) == _outcome(new)
    return Rerun(old.id, new.id, identical, changes, old.sharpe, new.sharpe, str(folder))


def _factor(old: Experiment, settings: Settings, folder: Path, report: bool) -> str:
    from tradewarden.research.factors.api import factor

    result = factor(**old.inputs["arguments"], fresh=True, settings=settings)
    result.write(folder, report=report)
    return result.experiment_id


def _sweep(
    old: Experiment,
    settings: Settings,
    folder: Path,
    report: bool,
    scratch: Path,
    executor: dict[str, Any],
) -> str:
    from tradewarden.research.sweeps.api import sweep

    plan, options = old.inputs["plan"], _options(old, old, scratch)
    result = sweep(
        _strategy(old, scratch),
        plan["grid"],
        models=plan["models"],
        prompts=plan["prompts"],
        repeats=plan["repeats"],
        walk_forward=plan["folds"],
        train_days=plan["train_days"],
        budget_usd=old.results.get("budget_usd"),
        fresh=True,
        settings=settings,
        **executor,
        **{name: getattr(options, name) for name in _SWEEP_OPTIONS},
    )
    result.write(folder, report=report)
    return result.experiment_id


def _backtest(code: Experiment, options: RunOptions, settings: Settings, scratch: Path) -> str:
    from tradewarden.app.backtest import run_backtest

    return str(run_backtest(_strategy(code, scratch), options, settings)["experiment_id"])


def _options(old: Experiment, code: Experiment, scratch: Path) -> RunOptions:
    """Held to the days that it ran on, since the data may have grown."""
    from tradewarden.research.sweeps.bundle import policy_file

    logged = old.inputs["options"] | {"risk_file": policy_file(code.inputs["policy"], scratch)}
    runs = [run for run in old.results.get("runs", [old.results]) if run.get("start")]
    if runs:
        logged |= {"start": min(r["start"] for r in runs), "end": max(r["end"] for r in runs)}
    # A secret was not logged, so the strategy's own default stands in for it.
    logged["parameters"] = {k: v for k, v in logged["parameters"].items() if v != REDACTED}
    return options_from_keywords(logged | {"strategy": None})


def _strategy(code: Experiment, scratch: Path) -> "type[Strategy]":
    from tradewarden.research.sweeps.bundle import Bundle

    if "bundle" in code.inputs:
        return msgspec.convert(code.inputs["bundle"], Bundle).load(scratch)
    logged = code.inputs["receipt"]["strategy"]
    file = Path(logged["file"])
    if not logged["source"]:
        raise InputError(f"{logged['name']} was not defined in a file, so it cannot be rerun")
    if file.parent.parts[-2:] == ("tradewarden", "examples"):
        return Bundle(file.stem).load(scratch)
    bundle = Bundle(
        f"{file.name}:{logged['name']}", str(file.parent), {file.name: logged["source"]}
    )
    return bundle.load(scratch)


def _outcome(experiment: Experiment) -> list[Any]:
    runs = [run["final_equity"] for run in experiment.results.get("runs", [])]
    return [experiment.sharpe, *map(experiment.results.get, _OUTCOME), *runs]
