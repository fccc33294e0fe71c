"""Driving one research conversation from the terminal. Progress goes to standard error."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tradewarden.app.loading import load_strategy
from tradewarden.app.research import named_strategy, new_run
from tradewarden.app.settings import Settings
from tradewarden.cli import research_output as output
from tradewarden.cli.output import print_json, say
from tradewarden.core.errors import InputError, RunError
from tradewarden.research.agent import view
from tradewarden.research.agent.control import Control
from tradewarden.state.runs import Run, Runs, Scope
from tradewarden.state.store import Store

_POLL_SECS = 0.2


@dataclass
class Session:
    settings: Settings
    store: Store
    as_json: bool
    wait: bool
    work: bool  # whether this process runs a worker
    out: Path | None
    cluster: str | None
    processes: int | None
    run_id: str = ""
    _new_run: Callable[[str], Run] | None = None
    _seen: dict[str, int] = field(default_factory=dict)  # events, by run

    def __post_init__(self) -> None:
        self.runs, self.control = Runs(self.store), Control(self.settings, self.store)

    def prepare(self, scope: Scope, strategies: list[str], **limits: Any) -> None:
        """Bad input is refused here, before anything is stored or paid for."""
        from tradewarden.app.data import open_source
        from tradewarden.market.calendar import load_calendar
        from tradewarden.risk.policy import read_policy_file

        open_source(
            scope.data, self.settings, load_calendar(self.settings.cache_dir), scope.symbols
        )
        if policy := scope.options["risk_file"]:
            read_policy_file(Path(policy))
        scope = replace(
            scope, strategies=dict(named_strategy(load_strategy(s)) for s in strategies)
        )
        self._new_run = lambda text: new_run(self.settings, self.store, text, scope, **limits)
        self.check_model(self._new_run("?"))

    def check_model(self, run: Run) -> None:
        from tradewarden.app.agents import open_model
        from tradewarden.research.executors.protocol import open_executor
        from tradewarden.research.prompts.shipped import AGENT
        from tradewarden.state.prompts import SHIPPED, PromptStore

        stored = PromptStore(self.store).get(AGENT, run.prompts.get(AGENT, SHIPPED))
        name = run.scope.model or (stored and stored.model)
        name = name or self.settings.tradewarden_research_model
        open_model(self.settings, name, offline=not self.work).close()
        if self.work and (self.cluster or self.processes is not None):
            open_executor(self.cluster, self.processes).close()

    def ask(self, message: str) -> None:
        if self.run_id:
            self.check_model(self.runs.get(self.run_id))
            self.skip_past_events()
            self.control.send(self.run_id, message)
        else:
            assert self._new_run is not None
            self.run_id = self.control.start(self._new_run(message)).id
            output.tell(f"Run {self.run_id}")
        self.finish()

    def converse(self) -> None:
        """At a terminal a failure is reported and the talk goes on. From a pipe it ends it."""
        if not self.wait:
            raise InputError("--no-wait needs a question")
        output.tell("Ask about factors, strategies or the portfolio. Ctrl-D or `exit` ends it.")
        while (line := _read("> ")) not in (None, "exit", "quit"):
            try:
                if line:
                    self.ask(line)
                    self._settle_with_person()
            except (InputError, RunError) as error:
                if not sys.stdin.isatty():
                    raise
                output.tell(f"error: {error}")
        if self.run_id:
            output.tell(f"Saved. To go on: tradewarden research --continue {self.run_id}")

    def finish(self) -> None:
        """Wait until the tree has ended or needs a person, and print how it stands."""
        if self.wait:
            self._wait()
        run = self.runs.get(self.run_id)
        sheets = view.collect(self.settings, self.store, run, self.out)
        if self.as_json:
            print_json(view.describe(self.store, run) | {"tear_sheets": sheets})
        else:
            output.print_outcome(self.store, run, sheets)
        if view.has_failed(run):
            raise RunError(output.why_failed(run))

    def show(self, run: Run) -> None:
        sheets = view.collect(self.settings, self.store, run, self.out)
        events = self.runs.events(run.id)
        if self.as_json:
            print_json(view.describe(self.store, run) | {"tear_sheets": sheets, "events": events})
        else:
            output.print_record(self.store, run, events)
            output.print_outcome(self.store, run, sheets)

    def list_runs(self) -> None:
        runs = sorted(self.runs.all(), key=lambda run: -run.created)
        if self.as_json:
            print_json([view.outline(self.store, run) for run in runs])
        elif runs:
            output.print_runs(self.store, runs)
        else:
            say('No runs yet. Try: tradewarden research "Does momentum work here?"')

    def skip_past_events(self) -> None:
        self._seen = {run.id: run.events for run in self.runs.tree(self.run_id)}

    def _wait(self) -> None:
        try:
            if self.work:
                from tradewarden.research.agent.worker import Worker

                where: dict[str, Any] = {"cluster": self.cluster, "processes": self.processes}
                Worker(self.settings, self.store, tree=self.run_id, **where).work_while(
                    self._moving
                )
            while self._moving():
                time.sleep(_POLL_SECS)
        except KeyboardInterrupt:
            if self.work:
                self.control.stop(self.run_id)
            verb = "resume" if self.work else "follow"
            raise RunError(f"interrupted; `tradewarden research {verb} {self.run_id}`") from None

    def _moving(self) -> bool:
        moving = self.control.is_moving(self.run_id)
        for run in self.runs.tree(self.run_id):
            if run.events > (seen := self._seen.get(run.id, 0)):
                events = self.runs.events(run.id, seen)
                self._seen[run.id] = seen + len(events)
                output.print_progress(run, events)
        return moving

    def _settle_with_person(self) -> None:
        """Approvals, and subagents' questions. The root's own is answered by the next message."""
        while waiting := [
            run
            for run in view.parked(self.store, self.runs.get(self.run_id))
            if run.parent or run.status == "awaiting_approval"
        ]:
            for run in waiting:
                asks = run.status == "awaiting_answer"
                line = _read(
                    f"Answer {run.id}: " if asks else f"Approve {run.id}? yes, or why not: "
                )
                if not line or run.awaited is None:
                    return
                if asks:
                    self.control.answer(run.id, line)
                elif line.lower() in ("y", "yes"):
                    self.control.approve(run.id, run.awaited.code)
                else:
                    self.control.reject(run.id, line)
            self.finish()


def _read(prompt: str) -> str | None:
    """A line, or None when the person has gone."""
    if sys.stdin.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    try:
        return input().strip()
    except (EOFError, KeyboardInterrupt):
        return None
