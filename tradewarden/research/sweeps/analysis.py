"""From trials to findings: the best variant, the spread of repeats, the out-of-sample curve."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tradewarden.market.series import Floats
from tradewarden.report.statistics import performance
from tradewarden.research.sweeps.result import Fold, OutOfSample, TrialRow, VariantRow
from tradewarden.research.sweeps.trials import Slot, Trial, detail_of
from tradewarden.state.experiments import ExperimentLog, fingerprint


class Curve(NamedTuple):
    times: list[int]
    growth: Floats  # from 1, which is left out


def by_variant(trials: Iterable[Trial]) -> list[list[Trial]]:
    return _grouped(trials, lambda slot: fingerprint(slot.variant))


def best_of(trials: Iterable[Trial]) -> list[Trial]:
    """The repeats of the variant with the best mean Sharpe ratio; the first, of equals.

    A variant that never traded has no Sharpe ratio, and counts as 0.
    """
    completed = by_variant(trial for trial in trials if not trial.error)
    return max(completed, key=lambda group: statistics.fmean(map(_sharpe, group)), default=[])


def median_of(repeats: Sequence[Trial]) -> Trial:
    return sorted(repeats, key=_sharpe)[(len(repeats) - 1) // 2]


def mean_of(trials: Iterable[Trial], figure: str) -> float | None:
    values = [trial.experiment.results[figure] for trial in trials if not trial.error]
    known = any(value is not None for value in values)
    return statistics.fmean(value or 0 for value in values) if known else None


def trial_row(trial: Trial) -> TrialRow:
    place = {"experiment_id": trial.experiment.id, **trial.slot._asdict()}
    return msgspec.convert(trial.experiment.results | place, TrialRow)


def variant_row(log: ExperimentLog, trials: Sequence[Trial]) -> VariantRow:
    completed = [trial for trial in trials if not trial.error]
    repeated = len(completed) > 1
    return VariantRow(
        variant=dict(trials[0].slot.variant),
        completed=len(completed),
        failed=len(trials) - len(completed),
        sharpe=mean_of(trials, "sharpe"),
        total_return=mean_of(trials, "total_return"),
        max_drawdown=mean_of(trials, "max_drawdown"),
        agent_failures=sum(trial.experiment.results["agent_failures"] for trial in completed),
        sharpe_std=statistics.stdev(map(_sharpe, completed)) if repeated else None,
        agreement=statistics.fmean(_agreements(log, completed) or [True]) if repeated else None,
    )


def fold_row(windows: Sequence[Any], chosen: Sequence[Trial], tests: Sequence[Trial]) -> Fold:
    train, test = ((str(start), str(end)) for start, end in windows)
    return Fold(
        train=train,
        test=test,
        chosen=dict(chosen[0].slot.variant) if chosen else None,
        train_sharpe=mean_of(chosen, "sharpe"),
        test_sharpe=mean_of(tests, "sharpe"),
        test_return=mean_of(tests, "total_return"),
    )


def joined(log: ExperimentLog, trials: Iterable[Trial]) -> Curve:
    """Their equity curves, each going on from where the last ended."""
    times, growth = [], np.ones(1)
    for trial in trials:
        detail, cash = detail_of(log, trial.experiment), trial.experiment.results["initial_cash"]
        times += detail.days
        growth = np.append(growth, detail.curve / cash * growth[-1])
    return Curve(times, growth[1:])


def out_of_sample(
    log: ExperimentLog, tests: Sequence[Trial], folds: int
) -> tuple[OutOfSample, Curve] | None:
    """None unless some repeat completed every fold: a curve with a hole could hide its loss."""
    completed = (trial for trial in tests if not trial.error)
    whole = [run for run in _grouped(completed, lambda slot: slot.repeat) if len(run) == folds]
    if not whole:
        return None
    first, last = (whole[0][at].experiment.results for at in (0, -1))
    curves = [joined(log, run) for run in whole]
    rated = [(performance(np.append(1, c.growth), first["days_per_year"]), c) for c in curves]
    figures, curve = sorted(rated, key=lambda pair: pair[0].sharpe or 0)[(len(rated) - 1) // 2]
    found = OutOfSample(
        start=first["start"],
        end=last["end"],
        sharpe=figures.sharpe,
        sharpe_low=figures.sharpe_low,
        sharpe_high=figures.sharpe_high,
        total_return=figures.total_return,
        annual_return=figures.cagr,
        max_drawdown=figures.max_drawdown,
    )
    return found, curve


def doubts_of(trials: Iterable[Trial]) -> list[str]:
    """The trials' own doubts, one of each kind."""
    completed = [trial.experiment.results["doubts"] for trial in trials if not trial.error]
    texts: dict[str, list[str]] = {}
    for doubts in completed:
        for code, text in {doubt["code"]: doubt["text"] for doubt in doubts}.items():
            texts.setdefault(code, []).append(text)
    return [
        said[0]
        if said == said[:1] * len(completed)
        else f"In {len(said)} of {len(completed)} trials, for example: {said[0]}"
        for said in texts.values()
    ]


def _agreements(log: ExperimentLog, repeats: Sequence[Trial]) -> list[bool]:
    decided = [dict(detail_of(log, trial.experiment).decisions) for trial in repeats]
    return [len({run.get(bar) for run in decided}) == 1 for bar in set().union(*decided)]


def _sharpe(trial: Trial) -> float:
    return trial.experiment.results["sharpe"] or 0.0


def _grouped(trials: Iterable[Trial], key: Callable[[Slot], object]) -> list[list[Trial]]:
    groups: dict[object, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(key(trial.slot), []).append(trial)
    return list(groups.values())
