"""What all of a strategy's agents share, as the wiring hands it over."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Protocol

from tradewarden.agents.archive import Archive
from tradewarden.agents.budget import Limits
from tradewarden.agents.grants import Grants
from tradewarden.agents.loop import ToolFormat
from tradewarden.agents.memory import Memory
from tradewarden.agents.models.model import Model
from tradewarden.agents.prompts import StoredPrompt
from tradewarden.agents.records import RunSummary
from tradewarden.agents.replay import Recordings
from tradewarden.agents.tools.registry import Tool
from tradewarden.core.clock import DAY, to_datetime
from tradewarden.core.events import Event, OrderProposed, PlanStarted
from tradewarden.market.view import MarketView
from tradewarden.trading.desk import Desk

_SHARE_OF_BAR = 0.8


class Owner(Protocol):
    """The strategy, as its agents read it."""

    @property
    def parameters(self) -> object: ...

    @property
    def symbols(self) -> object: ...

    @property
    def vars(self) -> object: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentConfig:
    mode: str  # only a label, for logs and records
    max_steps: int
    max_tokens: int
    timeout_secs: float | None  # None fits it to the bar
    tool_format: ToolFormat = "native"
    parallel_reads: bool = True
    decision_time_secs: int = 0  # applied to intraday bars only
    stop_on_failures: bool = False  # raise `RunStopped` rather than carry on without decisions
    point_in_time_only: bool = False  # refuse MCP servers that know only the present
    prompts: Mapping[str, str] = field(default_factory=dict)  # overrides, by agent
    knowledge_cutoffs: Mapping[str, date] = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class Runtime:
    config: AgentConfig
    desk: Desk
    view: MarketView
    memory: Memory
    archive: Archive
    strategy: Owner
    open_model: Callable[[str, str | None, str | None], Model]  # agent, model, effort
    more_tools: Callable[[], Sequence[Tool]]  # evidence and notifications
    stored_prompt: Callable[[str], StoredPrompt]
    recordings: Recordings | None = None
    on_run: Callable[[RunSummary], object] | None = None

    def __post_init__(self) -> None:
        self.stopping = threading.Event()
        self.grants = Grants(self.desk.lock)
        self.events = 0  # journalled since the agents were built
        self.runs_started = 0
        self.totals: Counter[str] = Counter()
        self.warnings: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._second = 0
        self._numbers: Counter[str] = Counter()  # of that second's runs, by the stem of their ids
        self._order_ids: dict[str, dict[str, None]] = {}  # of the runs in progress
        self._served_by: dict[str, str] = {}  # by model: what first answered to that name
        self.desk.listeners.append(self._on_event)

    @property
    def decision_time_secs(self) -> int:
        return self.config.decision_time_secs if self.view.bar_seconds < DAY else 0

    def default_timeout_secs(self) -> float:
        fitted = _SHARE_OF_BAR * self.view.bar_seconds
        return self.config.timeout_secs or min(Limits().timeout_secs, fitted)

    def begin_run(self, agent: str, now: int) -> str:
        """A new run's id, which a repeated backtest gives to the same run."""
        stem = f"{to_datetime(now):%Y%m%d-%H%M%S}-{re.sub('[^a-z0-9_]', '_', agent.lower())}"
        with self._lock:
            if now != self._second:
                self._second, self._numbers = now, Counter()
            self._numbers[stem] += 1
            while self.archive.is_taken(run_id := f"{stem}-{self._numbers[stem]}"):
                self._numbers[stem] += 1
            self.runs_started += 1
            self._order_ids[run_id] = {}
        return run_id

    def end_run(self, run_id: str) -> list[str]:
        """The ids of the orders that the run proposed."""
        with self.desk.lock:
            self.grants.revoke(run_id)
            return list(self._order_ids.pop(run_id))

    def first_served_by(self, model: str, served_by: str) -> str:
        return self._served_by.setdefault(model, served_by)

    def count(self, run: RunSummary) -> None:
        with self._lock:
            self.totals.update(
                agent_runs=1,
                agent_failures=1 if run.error else 0,
                model_calls=run.model_calls,
                replayed_runs=1 if run.cache_hit else 0,
                input_tokens=run.usage.input_tokens,
                output_tokens=run.usage.output_tokens,
                cost_nano_usd=round(run.cost_usd * 1e9),
            )
            self.warnings.update(warning.code for warning in run.warnings)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, OrderProposed):
            self._note_orders(event.order.run_id, [event.order.id])
        elif isinstance(event, PlanStarted):
            self._note_orders(event.plan.run_id, [step.order_id for step in event.plan.steps])
        self.events += 1

    def _note_orders(self, run_id: str, order_ids: list[str]) -> None:
        if (known := self._order_ids.get(run_id)) is not None:
            known.update(dict.fromkeys(order_ids))
