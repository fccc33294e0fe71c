"""What `agent.run` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tradewarden.agents.records import RunWarning, ToolCall, Trace, Usage
from tradewarden.core.orders import Order


@dataclass(frozen=True, slots=True, repr=False)
class AgentResult:
    """Check `error` before acting on it: a run that failed has decided nothing."""

    trace: Trace
    trace_path: Path
    parsed: Any = None  # the answer as its `output_schema`, or None
    parse_error: str | None = None

    @property
    def summary(self) -> str:
        """The answer. After a failure it says so instead, and lists any orders already placed."""
        return self.trace.run.summary

    @property
    def text(self) -> str:
        """The answer as the model wrote it; empty after a failure."""
        return self.trace.text

    @property
    def error(self) -> str | None:
        return self.trace.run.error or None

    @property
    def cache_hit(self) -> bool:
        """Whether every model call was replayed."""
        return self.trace.run.cache_hit

    @property
    def warnings(self) -> list[RunWarning]:
        return list(self.trace.run.warnings)

    @property
    def warning_messages(self) -> list[str]:
        return [f"{warning.code}: {warning.message}" for warning in self.trace.run.warnings]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.trace.calls

    @property
    def tool_results(self) -> list[Any]:
        """What the model was given for each of `tool_calls`, parsed."""
        return [msgspec.json.decode(call.result or "null") for call in self.trace.calls]

    @property
    def orders(self) -> list[Order]:
        """The orders that the run proposed, as they stood when it ended."""
        return list(self.trace.orders)

    @property
    def usage(self) -> Usage:
        return self.trace.run.usage

    @property
    def payload(self) -> dict[str, Any]:
        run = self.trace.run
        return {
            "trace_path": str(self.trace_path),
            "run_id": run.run_id,
            "model": run.model,
            "cost_usd": run.cost_usd,
            "error_code": run.error_code or None,
        }

    def for_model(self) -> Any:
        """What another agent reads when this result is in its context."""
        return self.summary if self.parsed is None else self.parsed

    def __repr__(self) -> str:
        return f"AgentResult({self.trace.run.agent!r}, summary={self.summary!r})"
