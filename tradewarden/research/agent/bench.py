"""What a tool can reach while a run's actions are carried out."""

from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, datetime, time
from threading import Lock
from typing import TYPE_CHECKING, Any

from tradewarden.agents.tools.registry import Tool, ToolError
from tradewarden.app.options import parse_day, symbol_list
from tradewarden.core.clock import NEW_YORK
from tradewarden.core.errors import InputError
from tradewarden.evidence.checks import identifier
from tradewarden.research.agent.jobs import Job, Jobs
from tradewarden.state.experiments import fingerprint

if TYPE_CHECKING:
    from tradewarden.research.agent.work import Work

DEFERRED = {"deferred": True}  # stands for a computation's result, and never reaches a model

BENCH: ContextVar["Bench"] = ContextVar("bench")


@dataclass
class Bench:
    work: "Work"
    closing: ExitStack
    wanted: dict[str, Job] = field(default_factory=dict)  # computations with no result yet
    _evidence: dict[str, Tool] | None = None
    _lock: Lock = field(default_factory=Lock)

    def keep(self, kind: str, value: dict[str, Any], name: str = "") -> str:
        handle = f"{kind}_{name or fingerprint([self.work.run.root, value])[:8]}"
        self.work.transcript.handles[handle] = value
        return handle

    def held(self, kind: str, handle: str) -> dict[str, Any]:
        """What a handle of this run stands for."""
        handles = self.work.transcript.handles
        handle = f"{kind}_{handle.strip().removeprefix(f'{kind}_')}"
        if handle not in handles:
            known = [name for name in handles if name.startswith(kind)]
            raise ToolError("unknown_handle", f"this run has no {handle[:60]}", handles=known)
        return handles[handle]

    def window(
        self, universe: str, symbols: list[str] | None, start: str = "", end: str = ""
    ) -> dict[str, Any]:
        """Symbols and days: those given, else the handle's, else the run's own."""
        scope = self.work.run.scope
        base = self.held("universe", universe) if universe else {}
        names = symbols or base.get("symbols") or scope.symbols
        first = parse_day(text) if (text := start or base.get("start")) else scope.start
        last = parse_day(text) if (text := end or base.get("end")) else scope.end
        last = min(last, scope.end) if last and scope.end else last
        if first and last and first > last:
            raise InputError(f"the window would start on {first}, after its end on {last}")
        return {
            "symbols": list(symbol_list([identifier("symbol", name) for name in names])),
            "start": first and first.isoformat(),
            "end": last and last.isoformat(),
        }

    def computed(self, kind: str, arguments: dict[str, Any], sameness: Any) -> dict[str, Any]:
        """The result of a long computation, which a tree launches once for each `sameness`."""
        work, run = self.work, self.work.run
        key = f"{run.root}/{fingerprint([kind, sameness])[:16]}"
        outcome = Jobs(work.store).outcome(key)
        if outcome is None or (outcome.error and key not in work.transcript.jobs):
            self.wanted[key] = Job(kind, arguments, run.scope, known=[*run.experiments])
            return DEFERRED
        if outcome.error:
            raise ToolError("computation_failed", outcome.error)
        found = outcome.result
        experiment_id = found["experiment_id"]
        run.experiments[experiment_id] = found["name"]
        run.warnings += [text for text in found["warnings"] if text not in run.warnings]
        return {"handle": self.keep("experiment", {"id": experiment_id}, experiment_id), **found}

    def evidence_tool(self, name: str) -> Tool:
        """Over the run's symbols, as of now or of the end of its last day."""
        from tradewarden.agents.tools.evidence import evidence_tools
        from tradewarden.app.evidence import as_of

        work, scope = self.work, self.work.run.scope
        with self._lock:
            if self._evidence is None:
                held = (value.get("symbols", ()) for value in [*work.transcript.handles.values()])
                symbols = sorted({*scope.symbols}.union(*held))
                last = datetime.combine(scope.end or date(9000, 1, 1), time.max, NEW_YORK)
                moment = min(datetime.now(NEW_YORK), last).replace(microsecond=0)
                then = as_of(moment, scope.data, symbols, settings=work.settings)
                tools = evidence_tools(self.closing.enter_context(then)._evidence)
                self._evidence = {tool.name: tool for tool in tools}
        return self._evidence[name]
