"""What a tool can reach while a run's actions are carried out."""

from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, datetime, time
from threading import Lock
from typing import TYPE_CHECKING, Any

from tradewarden.agents.tools.registry import Tool, ToolError, add_to_trace
from tradewarden.app.data import open_source
from tradewarden.app.options import parse_day, symbol_list
from tradewarden.core.clock import NEW_YORK
from tradewarden.core.errors import InputError
from tradewarden.evidence.checks import identifier
from tradewarden.market.calendar import Calendar, load_calendar
from tradewarden.market.series import BarSource
from tradewarden.research.agent.jobs import Job, Jobs
from tradewarden.research.agent.results import result_of, shared_log
from tradewarden.state.experiments import fingerprint

if TYPE_CHECKING:
    from tradewarden.research.agent.work import Work

BENCH: ContextVar["Bench"] = ContextVar("bench")


@dataclass
class Bench:
    work: "Work"
    closing: ExitStack
    asked: set[str] = field(default_factory=set)  # the keys of computations
    wanted: dict[str, Job] = field(default_factory=dict)  # those with no result yet
    _evidence: dict[tuple[str, ...], dict[str, Tool]] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def keep(self, kind: str, value: dict[str, Any], name: str = "") -> str:
        handle = f"{kind}_{name or fingerprint([self.work.run.root, value])[:8]}"
        self.work.transcript.handles.pop(handle, None)  # the newest comes last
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
        self, universe: str | None, symbols: list[str] | None, start: str = "", end: str = ""
    ) -> dict[str, Any]:
        """Symbols and days: those given, else the universe's, else the run's own.

        With no symbols, an empty `universe` means the one fetched last, and None means none.
        """
        scope, handles = self.work.run.scope, self.work.transcript.handles
        if universe == "" and not symbols:
            universe = next((name for name in reversed(handles) if name.startswith("universe")), "")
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
        self.asked.add(key)
        add_to_trace(job=key)
        if outcome is None or (outcome.error and key not in work.transcript.jobs):
            self.wanted[key] = Job(kind, arguments, run.scope, known=[*run.experiments])
            return {"deferred": True}  # the call is made again, so no model reads this
        if outcome.error:
            raise ToolError("computation_failed", outcome.error)
        found = self.experiment(experiment_id := outcome.experiment_id)
        run.experiments[experiment_id] = found["name"]
        run.warnings += [text for text in found["warnings"] if text not in run.warnings]
        return {"handle": self.keep("experiment", {"id": experiment_id}, experiment_id), **found}

    def experiment(self, experiment_id: str, *, whole: bool = False) -> dict[str, Any]:
        """Deflated by every trial so far, on whichever machine the run's were made."""
        work = self.work
        known = {experiment_id, *work.run.experiments}
        with shared_log(work.settings, work.store, known) as log:
            return result_of(log, experiment_id, whole=whole)

    def evidence_tool(self, name: str) -> Tool:
        """As of now, or of the end of the run's last day."""
        from tradewarden.agents.tools.evidence import evidence_tools
        from tradewarden.app.as_of import as_of

        work, scope = self.work, self.work.run.scope
        symbols: tuple[str, ...] = ()
        if name == "duckdb_query":  # the others load a symbol when they are asked for it
            held = (value.get("symbols", ()) for value in work.transcript.handles.values())
            symbols = tuple(sorted({*scope.symbols}.union(*held) or self.source()[0].symbols()))
        with self._lock:
            if symbols not in self._evidence:
                last = datetime.combine(scope.end or date(9000, 1, 1), time.max, NEW_YORK)
                moment = min(datetime.now(NEW_YORK), last).replace(microsecond=0)
                then = as_of(moment, scope.data, symbols, settings=work.settings)
                tools = evidence_tools(self.closing.enter_context(then).evidence)
                self._evidence[symbols] = {tool.name: tool for tool in tools}
        return self._evidence[symbols][name]

    def source(self, symbols: Sequence[str] = ()) -> tuple[BarSource, Calendar]:
        settings, calendar = self.work.settings, load_calendar(self.work.settings.cache_dir)
        return open_source(self.work.run.scope.data, settings, calendar, symbols), calendar
