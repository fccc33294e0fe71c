"""Reading the experiment log, by id."""

from typing import TYPE_CHECKING, Any

from tradewarden.app.experiments import deflation
from tradewarden.core.clock import to_datetime
from tradewarden.core.errors import InputError
from tradewarden.state.experiments import Experiment, ExperimentLog

if TYPE_CHECKING:
    from tradewarden.research.factors.result import FactorResult
    from tradewarden.research.sweeps.result import SweepResult


def outline(experiment: Experiment) -> dict[str, Any]:
    """One line of a listing."""
    return {
        "id": experiment.id,
        "created": to_datetime(experiment.created).isoformat(),
        "kind": experiment.kind,
        "name": experiment.name,
        "status": experiment.status,
        "parent": experiment.parent,
        "start": experiment.first_day or None,
        "end": experiment.last_day or None,
        "sharpe": experiment.sharpe,
        "data_hash": experiment.data_hash or None,
    }


def describe(log: ExperimentLog, identifier: str) -> dict[str, Any]:
    """An experiment's inputs and results, deflated by the trials that have been made by now."""
    experiment = log.get(identifier)
    results = dict(experiment.results)
    if experiment.kind == "sweep" and "runs" in results:
        results = load_result(log, experiment.id).summary
    elif experiment.years:
        results |= deflation(log, experiment)
    results.pop("moments", None)
    return {**outline(experiment), "inputs": experiment.inputs, "results": results}


def load_result(log: ExperimentLog, identifier: str) -> "FactorResult | SweepResult":
    """A factor test or a sweep as it was returned, ready for `tear_sheet` or `write`."""
    experiment = log.get(identifier)
    if experiment.kind == "factor":
        from tradewarden.research.factors.result import logged_factor

        return logged_factor(log, experiment, cached=True)
    if experiment.kind == "sweep" and "runs" in experiment.results:
        from tradewarden.research.sweeps.result import logged_sweep

        return logged_sweep(log, experiment)
    raise InputError(
        f"the log holds no report for {experiment.id}; "
        f"`tradewarden experiments rerun {experiment.id}` makes one"
    )


def tear_sheet(log: ExperimentLog, identifier: str) -> str:
    """The page of a factor test, a sweep, or a backtest that ran on an executor."""
    experiment = log.get(identifier)
    if experiment.kind == "backtest" and (detail := log.detail(experiment.id)):
        return str(detail["page"])
    return load_result(log, experiment.id).tear_sheet()
