"""The daemon's Prometheus metrics. No label holds a symbol, an order id or free text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tradewarden.core.events import BarDecided, Event, Fill, OrderProposed, OrderUpdated
from tradewarden.core.orders import Side, Status, Verdict
from tradewarden.core.version import __version__

if TYPE_CHECKING:
    from tradewarden.agents.records import RunSummary

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_MOST_NAMES = 20  # of models, and of agents; any more are counted as "other"


class Metrics:
    def __init__(self, deployment: str, mode: str) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._names: dict[str, set[str]] = {"model": set(), "agent": set()}
        gauge, counter, histogram = self._gauge, self._counter, self._histogram

        info = gauge("info", "Always 1.", "deployment", "mode", "version")
        info.labels(deployment, mode, __version__).set(1)
        self.leader = gauge("leader", "1 while this process holds the lease.")
        self.ready = gauge("ready", "1 while /readyz passes.")
        self.store_errors = counter("store_errors", "Times that the store failed.")
        self.broker_up = gauge("broker_up", "1 if the leader's last broker call was answered.")
        self.broker_errors = counter("broker_errors", "Broker calls that failed.", "kind")

        self.trading_state = gauge("trading_state", "1 for the state in force.", "state")
        self.breaker_tripped = gauge("breaker_tripped", "1 while it is tripped.", "breaker")
        self.entry_blocks = gauge("entry_blocks", "Differences that wait for `resolve`.")
        self.equity = gauge("equity_dollars", "The account's equity.")
        self.cash = gauge("cash_dollars", "The account's cash.")
        self.gross = gauge("gross_exposure_dollars", "The sum of absolute position values.")
        self.limit_used = gauge("limit_used_ratio", "Use of a policy limit; 1 is all.", "limit")

        self.open_orders = gauge("open_orders", "Orders that are not final.", "status")
        self.orders = counter("orders", "Orders that reached each status.", "status")
        self.denials = counter("denials", "Rules that denied an order.", "rule")
        self.fills = counter("fills", "Fills that were booked.", "side")

        self.market_open = gauge("market_open", "1 while the calendar says so.")
        self.bar_seconds = gauge("bar_seconds", "The time between wakes.")
        self.next_wake = gauge("next_wake_timestamp_seconds", "The next undecided bar's start.")
        self.last_good_cycle = gauge(
            "last_good_cycle_timestamp_seconds", "When a bar was last decided without a failure."
        )
        self.cycles = counter("cycles", "Bars, by how they ended.", "outcome")
        self.wake_delay = histogram("wake_delay_seconds", "From a bar's start to its cycle.")
        self.cycle_time = histogram("cycle_seconds", "The length of a cycle.")

        self.agent_runs = counter("agent_runs", "Agent runs.", "agent", "outcome")
        self.model_tokens = counter("model_tokens", "Tokens used.", "model", "kind")
        self.model_cost = counter("model_cost_dollars", "Model spend.", "model")
        self.model_latency = histogram("model_latency_seconds", "Time a model call took.", "model")

        # A series that starts at zero lets `increase()` see its first event.
        _start_at_zero(self.orders, get_args(Status))
        _start_at_zero(self.fills, get_args(Side))
        _start_at_zero(self.cycles, ("done", "failed", "skipped"))
        _start_at_zero(self.broker_errors, ("unavailable", "rejected"))

    def count(self, event: Event) -> None:
        """A listener for the desk."""
        if isinstance(event, OrderProposed):
            self._count_order(event.order.status, event.order.verdict)
        elif isinstance(event, OrderUpdated):
            self._count_order(event.status, event.verdict)
        elif isinstance(event, Fill):
            self.fills.labels(event.side).inc()
        elif isinstance(event, BarDecided):
            self.cycles.labels(event.outcome).inc()

    def count_agent_run(self, run: "RunSummary") -> None:
        agent, model = self._bounded("agent", run.agent), self._bounded("model", run.model)
        self.agent_runs.labels(agent, "failed").inc(bool(run.error))
        self.agent_runs.labels(agent, "done").inc(not run.error)
        self.model_tokens.labels(model, "input").inc(run.usage.input_tokens)
        self.model_tokens.labels(model, "output").inc(run.usage.output_tokens)
        self.model_cost.labels(model).inc(run.cost_usd)
        for seconds in run.model_seconds:
            self.model_latency.labels(model).observe(seconds)

    def _count_order(self, status: Status, verdict: Verdict | None) -> None:
        self.orders.labels(status).inc()
        for violation in verdict.violations if verdict else ():
            self.denials.labels(violation.code).inc()

    def _bounded(self, label: str, name: str) -> str:
        seen = self._names[label]
        if len(seen) < _MOST_NAMES:
            seen.add(name)
        return name if name in seen else "other"

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(name, text, labels, "tradewarden", registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, "tradewarden", registry=self.registry)

    def _histogram(self, name: str, text: str, *labels: str) -> Histogram:
        return Histogram(
            name, text, labels, "tradewarden", registry=self.registry, buckets=_SECONDS
        )


def _start_at_zero(counter: Counter, values: Iterable[str]) -> None:
    for value in values:
        counter.labels(value)
