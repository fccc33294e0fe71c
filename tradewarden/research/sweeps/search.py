"""The order of a sweep's work, and its conclusion."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tradewarden.core.errors import InputError
from tradewarden.report.deflated import moments_of
from tradewarden.research.sweeps import analysis
from tradewarden.research.sweeps.plan import Window
from tradewarden.research.sweeps.result import Best, Fold, SweepResult
from tradewarden.research.sweeps.trials import Slot, Trials
from tradewarden.state.experiments import Experiment


def search(trials: Trials, folds: Sequence[tuple[Window, Window]]) -> list[Fold]:
    """Run the grid; with folds, on each training window, and then only its winner on the test."""
    variants, repeats = trials.plan.variants(), range(trials.plan.repeats)
    if not folds:
        window = Window(trials.job.options.start, trials.job.options.end)
        trials.run(Slot(variant, repeat, window) for variant in variants for repeat in repeats)
        return []
    numbered = list(enumerate(folds, 1))
    training = trials.run(
        Slot(variant, repeat, train, "train", fold)
        for fold, (train, _) in numbered
        for variant in variants
        for repeat in repeats
    )
    winners = {n: analysis.best_of(t for t in training if t.slot.fold == n) for n, _ in numbered}
    tests = trials.run(
        Slot(winner.slot.variant, repeat, test, "test", fold)
        for fold, (_, test) in numbered
        for winner in winners[fold][:1]
        for repeat in repeats
    )
    return [
        analysis.fold_row(windows, winners[fold], [t for t in tests if t.slot.fold == fold])
        for fold, windows in numbered
    ]


def conclude(trials: Trials, folds: list[Fold], paid: float | None, budget: float) -> Experiment:
    """Log the sweep's result. One with failures stays open, so that running it again resumes."""
    log, plan, record, finished = trials.log, trials.plan, trials.sweep, trials.finished
    failed = [trial for trial in finished if trial.error]
    if len(failed) == len(finished) and all(t.experiment.results["bad_input"] for t in failed):
        log.save(
            msgspec.structs.replace(record, status="failed", results={"error": failed[0].error})
        )
        raise InputError(f"no trial could start: {failed[0].error}")

    seen = [t for t in finished if t.slot.phase != "test" and t.slot.fold == plan.folds]
    tests = [trial for trial in finished if trial.slot.phase == "test"]
    best, curve, scope = None, analysis.joined(log, []), {}
    if winners := analysis.best_of(seen):
        typical = analysis.median_of(winners)
        curve, shown = analysis.joined(log, [typical]), typical.experiment
        sharpe = analysis.mean_of(winners, "sharpe")
        best = Best(variant=dict(typical.slot.variant), experiment_id=shown.id, sharpe=sharpe)
        scope = {name: getattr(shown, name) for name in ("data_hash", "first_day", "last_day")}
        scope["sharpe"] = sharpe

    warnings, unseen, moments = analysis.doubts_of(finished), None, None
    if found := analysis.out_of_sample(log, tests, plan.folds):
        unseen, curve = found
        year = next(t for t in tests if not t.error).experiment.results["days_per_year"]
        moments = moments_of(np.append(1, curve.growth), year)
        scope |= {"first_day": unseen.start, "last_day": unseen.end, "sharpe": unseen.sharpe}
    elif plan.folds:
        warnings.insert(0, "There is no out-of-sample result, because not every fold completed.")
    asked = (t.error or t.experiment.results["agent_runs"] for t in finished)
    if plan.models and not any(asked):
        warnings.insert(0, "No agent ran, so the choice of model made no difference.")
    if failed:
        warnings.insert(0, f"{len(failed)} of {len(finished)} trials failed.")

    runs = [analysis.trial_row(trial) for trial in finished]
    result = SweepResult(
        experiment_id=record.id,
        strategy=record.name,
        axes=plan.axes(),
        start=min((run.start for run in runs if run.start), default=None),
        end=max((run.end for run in runs if run.end), default=None),
        repeats=plan.repeats,
        completed=len(finished) - len(failed),
        failed=len(failed),
        resumed=sum(trial.resumed for trial in finished),
        cost_usd=sum(run.cost_usd or 0.0 for run in runs) if paid is None else paid,
        budget_usd=budget,
        best=best,
        out_of_sample=unseen,
        folds=folds,
        variants=[analysis.variant_row(log, group) for group in analysis.by_variant(seen)],
        runs=runs,
        warnings=warnings,
    )
    results = {**result.summary, "moments": msgspec.to_builtins(moments)}
    status = "unfinished" if failed else "done"
    record = msgspec.structs.replace(record, status=status, results=results, **scope)
    log.save(record, detail=(curve.times, curve.growth.tolist()))
    return log.get(record.id)
