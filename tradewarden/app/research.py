"""Starting research runs. This only stores them; a worker does the rest."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradewarden.agents.budget import day_period
from tradewarden.agents.encoding import safe_text
from tradewarden.app.loading import is_bundled, source_of
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.store import open_store
from tradewarden.core.clock import NEW_YORK, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.state.experiments import fingerprint
from tradewarden.state.prompts import RESEARCH_PREFIX, PromptStore
from tradewarden.state.runs import HELD, Draft, Run, Runs, Scope
from tradewarden.state.store import Conflict, Store

if TYPE_CHECKING:
    from tradewarden.app.wiring import RunContext
    from tradewarden.strategy.base import Strategy

LONGEST_MESSAGE = 20_000
MOST_ITERATIONS = 1000
_BACKTEST_OPTIONS = ("cash", "slippage_bps", "commission_per_share", "borrow_fee_pct", "risk_file")


def clean_message(text: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError("the message is empty; say what you want to know")
    if len(text) > LONGEST_MESSAGE:
        raise InputError(f"a message has at most {LONGEST_MESSAGE:,} characters, not {len(text):,}")
    return safe_text(text.strip())


def check_limits(max_iterations: int | None, max_cost_usd: float | None) -> None:
    if max_iterations is not None and not 1 <= max_iterations <= MOST_ITERATIONS:
        raise InputError(f"max-iterations is from 1 to {MOST_ITERATIONS}, not {max_iterations}")
    if max_cost_usd is not None and not 0 <= max_cost_usd < 1e9:
        raise InputError(f"max-cost-usd cannot be {max_cost_usd}")


def scope_of(options: RunOptions, settings: Settings, **overrides: Any) -> Scope:
    from tradewarden.app.experiments import pinned

    options = pinned(options, settings)
    costs = {name: getattr(options, name) for name in _BACKTEST_OPTIONS}
    fields = {name: getattr(options, name) for name in ("data", "symbols", "start", "end", "model")}
    fields["options"] = costs | {"risk_file": options.risk_file and str(options.risk_file)}
    return Scope(**fields | overrides)


def named_strategy(strategy: "type[Strategy]") -> tuple[str, str]:
    """The name that a model calls it by, and a spec that loads it from any folder."""
    if is_bundled(strategy):
        example = strategy.__module__.rpartition(".")[2]
        return example, example
    return strategy.__name__, f"{source_of(strategy)[0]}:{strategy.__name__}"


def new_run(
    settings: Settings,
    store: Store,
    request: str,
    scope: Scope,
    *,
    semi_automated: bool = False,
    max_iterations: int | None = None,
    max_cost_usd: float | None = None,
) -> Run:
    """Not stored yet. It keeps to the prompt versions that are newest now."""
    check_limits(max_iterations, max_cost_usd)
    stored = PromptStore(store).latest()
    if max_cost_usd is None:
        max_cost_usd = settings.tradewarden_research_max_cost_usd
    return Run(
        request=clean_message(request),
        scope=scope,
        semi_automated=semi_automated,
        max_iterations=max_iterations or settings.tradewarden_research_max_iterations,
        max_cost_usd=max_cost_usd,
        prompts={name: at for name, at in stored.items() if name.startswith(RESEARCH_PREFIX)},
    )


def launch_run(
    context: "RunContext",
    question: str,
    *,
    semi_automated: bool = False,
    max_iterations: int | None = None,
    max_cost_usd: float | None = None,
) -> str:
    """Store a run for a strategy, and return its id. The same question in one bar is one run.

    A backtest's run is held until a person resumes it, so that a backtest spends nothing outside
    its own budget. It then reads nothing from the simulated day on, and sees no deployment. The
    id depends on no folder and no stored state, so a replay gets the same one.
    """
    settings, by = context.settings, context.desk.config.deployment
    scope, bar = _strategy_scope(context), context.clock.now // context.view.bar_seconds
    with open_store(settings, "research") as store:
        run = new_run(
            settings,
            store,
            question,
            scope,
            semi_automated=semi_automated,
            max_iterations=max_iterations,
            max_cost_usd=max_cost_usd,
        )
        asked = [by, context.options.mode, bar, run.request, Path(scope.data).name, scope.symbols]
        run.id, run.by, run.pending = fingerprint(asked)[:10], by, "plan"
        draft, runs = Draft(run), Runs(store)
        if runs.exists(run.id):
            return run.id
        most = settings.tradewarden_research_launches_per_day
        if context.simulated:
            # By the real day: years of bars must not leave thousands of runs behind.
            if not _count(store, f"backtests/{by}/{date.today()}", most):
                return run.id
            _hold(run, "a backtest launched it, so it is held until a person resumes it")
        elif not _count(store, day_period(context.clock.now), most):
            _hold(run, f"strategies start {most} a day (TRADEWARDEN_RESEARCH_LAUNCHES_PER_DAY)")
        draft.note("launched", f"by {by}")
        with suppress(Conflict):  # another trial of a sweep asked the same
            runs.commit(draft)
    return run.id


def _strategy_scope(context: "RunContext") -> Scope:
    settings, options, strategy = context.settings, context.options, type(context.strategy)
    if context.simulated:
        end, deployment = to_datetime(context.clock.now, NEW_YORK).date() - timedelta(1), None
    else:
        from tradewarden.app.live.desk import live_data

        options = replace(options, data=live_data(options, settings))
        end, deployment = None, (options.mode, options.broker)
    return scope_of(
        options,
        settings,
        strategies=dict([named_strategy(strategy)] if source_of(strategy)[0] else []),
        symbols=tuple(context.strategy.symbols or context.view.symbols),
        start=None,
        end=end,
        deployment=deployment,
    )


def _count(store: Store, period: str, most: int) -> bool:
    """Count a launch, unless the period has had its `most`."""
    return store.add(f"launches/{period}", Decimal(1), Decimal(most)) is not None


def _hold(run: Run, reason: str) -> None:
    run.status, run.error, run.error_code = "stopped", reason, HELD
