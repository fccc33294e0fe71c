"""A sweep, from its arguments to its logged result."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from tradewarden.agents.budget import MemorySpend, Spend, spent_usd
from tradewarden.app.data import VENDORS
from tradewarden.app.experiments import (
    deflation,
    open_log,
    pinned,
    policy_text,
    register_secrets_in,
)
from tradewarden.app.loading import is_bundled, load_strategy
from tradewarden.app.options import RunOptions, options_from_keywords
from tradewarden.app.settings import Settings, load_settings
from tradewarden.app.wiring import create_strategy, operator_limits
from tradewarden.backtest.driver import choose_sessions
from tradewarden.core.clock import DAY
from tradewarden.core.errors import InputError
from tradewarden.research.executors.protocol import Executor, open_executor, result_of
from tradewarden.research.sweeps.bundle import bundle_of
from tradewarden.research.sweeps.host import Bars, Host, SweepSpend, shared_settings
from tradewarden.research.sweeps.plan import MODEL, Plan, Window, make_plan, split
from tradewarden.research.sweeps.result import SweepResult, logged_sweep
from tradewarden.research.sweeps.search import conclude, search
from tradewarden.research.sweeps.trials import Trial, Trials
from tradewarden.research.sweeps.worker import IN_TRIAL, Job, run_trial
from tradewarden.state.experiments import Experiment, ExperimentLog, fingerprint
from tradewarden.strategy.base import Strategy

_BUDGET = "tradewarden_backtest_budget_usd"


def sweep(
    strategy: type[Strategy] | str | Path | None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    models: Iterable[str] = (),
    prompts: Mapping[str, Mapping[str, str] | Iterable[str]] | None = None,
    repeats: int = 1,
    walk_forward: int = 0,
    train_days: int | None = None,
    budget_usd: float | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    fresh: bool = False,
    progress: Callable[[Trial, int], object] | None = None,
    executor: Executor | None = None,
    spend: Spend | None = None,
    settings: Settings | None = None,
    **options: Any,
) -> SweepResult:
    """Backtest every combination of `grid`'s parameters, `models` and each agent's `prompts`.

    `options` are a backtest's: `data`, `symbols`, `start`, `end`, `parameters` and so on. A sweep
    that was killed or had failures goes on from the log unless `fresh`. `progress` is given each
    trial as it ends, and the number of trials in all. A caller's own `executor` is left open, and
    a caller's own `spend` holds the count that `budget_usd` limits.

    A trial that fails is reported in the result. Raises `InputError` if none could start.
    """
    settings, grid = _with_budget(settings, budget_usd), dict(grid or {})
    strategy, base = _strategy_class(strategy), _base_options(options, settings)
    if MODEL in grid and MODEL not in strategy.parameters and not models:
        models = grid.pop(MODEL)
    plan = make_plan(grid, models, prompts or {}, repeats, walk_forward, train_days)
    if plan.models and base.model:
        raise InputError("give --model or --models, not both")
    if both := ", ".join(sorted(plan.grid.keys() & base.parameters.keys())):
        raise InputError(f"{both} is in both --grid and --param; give it once")
    example = create_strategy(strategy, plan.options(base, plan.variants()[0]))
    job, bars = _job(example, base, settings, local=executor.local if executor else cluster is None)
    folds = _folds(plan, example, base, bars)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(closing(open_executor(cluster, workers)))
        log = stack.enter_context(open_log(settings))
        record = _begin(log, strategy.__name__, plan, job, settings, fresh=fresh)
        own_spend = stack.enter_context(closing(SweepSpend(settings, record.id)))
        host, total = Host(bars, spend or own_spend, settings), plan.trial_count()
        trials = Trials(
            record, plan, job, log, bars, host, executor, lambda t: progress and progress(t, total)
        )
        fold_rows = search(trials, folds)
        # The counter also knows what failed and interrupted trials spent.
        paid = float(spent_usd(own_spend, "backtest")) if own_spend.used else None
        record = conclude(trials, fold_rows, paid, getattr(settings, _BUDGET))
        return logged_sweep(log, record)


def backtest_on(
    executor: Executor,
    strategy: type[Strategy] | str | Path | None,
    *,
    spend: Spend | None = None,
    budget_usd: float | None = None,
    settings: Settings | None = None,
    **options: Any,
) -> Experiment:
    """One backtest on a worker, logged here with its tear sheet. Raises what a backtest raises."""
    settings = _with_budget(settings, budget_usd)
    strategy, base = _strategy_class(strategy), _base_options(options, settings)
    job, bars = _job(create_strategy(strategy, base), base, settings, local=executor.local)
    host, saved = Host(bars, spend or MemorySpend(), settings), []

    def answer(request: Any) -> Any:
        if request[0] != "log":
            return host.answer(request)
        experiment, data = request[1]
        experiment.inputs.update(bundle=job.bundle, policy=job.policy)
        with open_log(settings) as log:
            log.save(experiment, data)
            saved.append(experiment)
            return {"experiment_id": experiment.id, **deflation(log, experiment)}

    _, detail = result_of(executor.submit(run_trial, replace(job, report=True), answer))
    with open_log(settings) as log:
        log.save(saved[-1], detail=detail)
        return log.get(saved[-1].id)


def _with_budget(settings: Settings | None, budget_usd: float | None) -> Settings:
    if budget_usd is not None and not 0 <= budget_usd < 1e9:
        raise InputError(f"--budget-usd cannot be {budget_usd}")
    update = {} if budget_usd is None else {_BUDGET: budget_usd}
    return (settings or load_settings()).model_copy(update=update)


def _strategy_class(strategy: type[Strategy] | str | Path | None) -> type[Strategy]:
    if IN_TRIAL.get():
        raise InputError('call sweep() under `if __name__ == "__main__":`; workers import the file')
    if isinstance(strategy, type):
        return strategy
    return load_strategy(None if strategy is None else str(strategy))


def _base_options(keywords: Mapping[str, Any], settings: Settings) -> RunOptions:
    options = pinned(options_from_keywords(keywords), settings)
    if options.data in VENDORS and options.start is None:
        return replace(options, start=(options.end or date.today()) - timedelta(365))
    return options


def _job(
    example: Strategy, options: RunOptions, settings: Settings, *, local: bool
) -> tuple[Job, Bars]:
    """What every trial is sent, and where its bars come from."""
    bundle = bundle_of(type(example))
    register_secrets_in(bundle.files.values(), example.parameters)
    operator_limits(options)
    bars = Bars(options.data, settings, example.symbols)
    shared, source = shared_settings(settings, local=local), bars.source
    return Job(bundle, options, shared, policy_text(options), source.name, source.synthetic), bars


def _begin(
    log: ExperimentLog, name: str, plan: Plan, job: Job, settings: Settings, *, fresh: bool
) -> Experiment:
    """The same sweep's unfinished record, or else a new one.

    The budget and the executor are not part of what makes it the same, so either may change.
    """
    behaviour = shared_settings(settings, local=False)
    for limit in (_BUDGET, "tradewarden_max_unpriced_tokens"):
        del behaviour[limit]
    key = fingerprint([plan, list(plan.axes()), replace(job, settings=behaviour, batch="")])
    if not fresh and (earlier := log.latest(key)) and earlier.status != "done":
        return earlier
    inputs = {"plan": plan, "options": job.options, "bundle": job.bundle, "policy": job.policy}
    record = Experiment(kind="sweep", name=name, status="unfinished", key=key, inputs=inputs)
    log.save(record)
    return record


def _folds(
    plan: Plan, strategy: Strategy, options: RunOptions, bars: Bars
) -> list[tuple[Window, Window]]:
    """Over the days on which the strategy's symbols have bars."""
    if not plan.folds:
        return []
    symbols = list(strategy.symbols)
    if not symbols or (
        bars.source.synthetic and is_bundled(type(strategy)) and not options.symbols
    ):
        symbols = bars.symbols()[:1] if bars.source.synthetic else bars.symbols()
    if not symbols:
        raise InputError("--walk-forward needs the symbols in advance: pass --symbols")
    series = bars.source.load(symbols, DAY, options.start, options.end).values()
    hours = bars.calendar.for_strategy(symbols)
    sessions = choose_sessions(hours, series, options.start, options.end)
    return split([hours.date_of(session) for session in sessions], plan.folds, plan.train_days)
