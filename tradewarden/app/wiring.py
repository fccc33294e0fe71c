"""Puts a strategy, a desk and a cycle together. Every mode comes through here."""

import copy
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

from tradewarden.app.options import RunOptions, symbol_list
from tradewarden.app.settings import Settings
from tradewarden.core.authority import STRATEGY_HOOK, acting_as
from tradewarden.core.clock import DAY, Clock, parse_interval
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import Hours
from tradewarden.market.indicators import Indicators
from tradewarden.market.view import MarketView
from tradewarden.risk.policy import (
    Limits,
    build_policy,
    parse_limits,
    read_policy_file,
    require_live_keys,
)
from tradewarden.strategy.base import Strategy
from tradewarden.strategy.failures import as_failure
from tradewarden.strategy.runner import Runner
from tradewarden.strategy.slips import check_hooks, check_settings
from tradewarden.strategy.variables import restore_vars
from tradewarden.trading.cycle import Cycle
from tradewarden.trading.desk import Desk

if TYPE_CHECKING:
    from tradewarden.agents.budget import Spend
    from tradewarden.agents.manager import Agents
    from tradewarden.agents.records import RunSummary
    from tradewarden.agents.replay_cache import ReplayCache
    from tradewarden.evidence.facade import Evidence
    from tradewarden.state.store import Store


@dataclass
class RunContext:
    """The parts of one run. Agents and evidence are built when they are first asked for."""

    settings: Settings
    options: RunOptions
    strategy: Strategy
    view: MarketView
    desk: Desk
    folder: Path  # where the agents' files go
    simulated: bool
    store: "Store | None" = None
    spend: "Spend | None" = None  # a durable or shared count of model money
    replay_cache: "ReplayCache | None" = None  # another cache than the home folder's
    on_agent_run: "Callable[[RunSummary], object] | None" = None
    built_agents: "Agents | None" = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.indicators = Indicators(self.view)
        self._evidence: Evidence | None = None
        self._lock = RLock()

    @property
    def clock(self) -> Clock:
        return self.view.clock

    def agents(self) -> "Agents":
        with self._lock:
            if self.built_agents is None:
                from tradewarden.app.agents import build_agents

                self.built_agents = build_agents(self)
            return self.built_agents

    def evidence(self) -> "Evidence":
        with self._lock:
            if self._evidence is None:
                from tradewarden.app.evidence import build_evidence

                self._evidence = build_evidence(self.settings, self.view)
            return self._evidence

    def research(self, question: str, **limits: Any) -> str:
        from tradewarden.app.research import launch_run

        return launch_run(self, question, **limits)

    def close(self) -> None:
        try:
            if self.built_agents is not None:
                self.built_agents.close()
        finally:
            if self._evidence is not None:
                self._evidence.close()


@dataclass(frozen=True, slots=True)
class Assembly:
    cycle: Cycle
    symbols: tuple[str, ...]
    hours: Hours
    sleep_secs: int  # over a day, the strategy wakes on every so many sessions


def create_strategy(strategy_class: type[Strategy], options: RunOptions) -> Strategy:
    """An instance with the user's overrides, not yet initialised."""
    try:
        strategy = strategy_class()
    except Exception as error:
        raise as_failure(error, "when it was created") from error
    check_hooks(strategy)
    declared = strategy.parameters
    if unknown := sorted(options.parameters.keys() - declared.keys()):
        known = ", ".join(declared) or "none; declare them in `parameters`"
        raise InputError(
            f"{strategy_class.__name__} has no parameter {', '.join(unknown)}; it has {known}"
        )
    strategy.parameters = {**copy.deepcopy(dict(declared)), **options.parameters}
    strategy.symbols = list(symbol_list(options.symbols or strategy.symbols))
    strategy.risk = copy.deepcopy(strategy.risk)
    return strategy


def operator_limits(options: RunOptions) -> Limits:
    limits = read_policy_file(options.risk_file) if options.risk_file else {}
    if options.mode == "live":
        require_live_keys(limits)
    return limits


def assemble(
    context: RunContext,
    reconcile: Callable[[], object] | None = None,
    *,
    every_symbol: Callable[[], Iterable[str]] = tuple,
) -> Assembly:
    """Run `initialize`, fix the policy and make the cycle. The caller loads the bars.

    `every_symbol` says what to run on when neither the strategy nor its policy lists any.
    """
    strategy, desk, view, options = context.strategy, context.desk, context.view, context.options
    limits = operator_limits(options)
    strategy._attach(context)
    restore_vars(strategy.vars, desk.book.saved_vars)
    try:
        with acting_as(STRATEGY_HOOK):
            named = inspect.signature(strategy.initialize).parameters
            strategy.initialize(**{k: v for k, v in strategy.parameters.items() if k in named})
    except Exception as error:
        raise as_failure(error, "in initialize") from error
    restore_vars(strategy.vars, desk.book.saved_vars)  # they outrank the defaults just set
    check_settings(strategy)

    own = parse_limits(strategy.risk, f"{type(strategy).__name__}.risk")
    strategy.symbols = list(symbol_list(options.symbols or strategy.symbols))
    policy = build_policy(strategy.symbols, own, limits)
    strategy.symbols = strategy.symbols or sorted(policy.symbols or ()) or [*every_symbol()]
    symbols = tuple(strategy.symbols)
    if not symbols:
        raise InputError(
            "paper and live runs need a list of symbols: set `symbols` or pass --symbols"
        )
    if not all(map(callable, strategy.rules)):
        raise InputError("`rules` must be a list of functions of an order and a snapshot")
    _check_agent_names("the policy has limits", policy.agents, context.built_agents)
    _check_agent_names("a prompt is given", options.prompts, context.built_agents)

    hours = view.calendar.for_strategy(symbols)
    sleep_secs = parse_interval(strategy.sleeptime)
    view.set_bar_seconds(min(sleep_secs, DAY))
    desk.open(policy, hours, strategy.rules)
    return Assembly(Cycle(desk, Runner(strategy, desk), reconcile), symbols, hours, sleep_secs)


def _check_agent_names(what: str, names: Iterable[str], agents: "Agents | None") -> None:
    """A misspelt name would leave an agent without what was meant for it."""
    if agents is not None and agents.models and (unknown := set(names) - set(agents.models)):
        raise InputError(
            f"{what} for the agent {', '.join(sorted(unknown))}, "
            f"but the agents are {', '.join(agents.models)}"
        )
