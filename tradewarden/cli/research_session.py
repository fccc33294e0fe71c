"""Driving one research conversation from the terminal. Progress goes to standard error."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tradewarden.app.research import named_strategy, new_run
from tradewarden.app.settings import Settings
from tradewarden.cli import research_output as output
from tradewarden.cli.output import print_json, say
from tradewarden.core.errors import InputError, RunError
from tradewarden.research.agent import view
from tradewarden.research.agent.control import Control
from tradewarden.research.agent.jobs import JOBS
from tradewarden.state.heartbeat import process_name
from tradewarden.state.runs import QUEUE, Run, Runs, Scope
from tradewarden.state.store import Store

_POLL_SECS = 0.2
_QUIET_SECS = 3  # then a wait is explained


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
    _talking: bool = False  # a person is at the prompt, and needs no commands
    _explain_at: float = math.inf

    def __post_init__(self) -> None:
        self.runs, self.control = Runs(self.store), Control(self.store)

    def prepare(self, scope: Scope, strategies: list[str], **limits: Any) -> None:
        """Bad input is refused here, before anything is stored or paid for."""
        from tradewarden.app.data import open_source
        from tradewarden.app.loading import load_strategy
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
        if scope.data == "sample":
            output.tell("Prices are the made-up sample market. For real ones: --data yahoo|PATH")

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
        self._talking = True
        if self.run_id:
            output.print_outcome(self.store, self.runs.get(self.run_id), (), hints=False)
        while True:
            asker = self._asker()
            if (line := _read(_prompt(asker))) is None:
                break
            try:
                if line and asker:
                    self._reply_to(asker, line)
                elif line:
                    self.ask(line)
            except (InputError, RunError) as error:
                if not sys.stdin.isatty():
                    raise
                output.tell(f"error: {error}")
        if self.run_id:
            output.tell(f"Saved. To go on: tradewarden research --continue {self.run_id}")

    def reject(self, run_id: str, reason: str) -> None:
        run = self.control.reject(run_id, reason)
        if run.parent or run.status != "stopped":
            return self.finish()
        hint = f' For another: tradewarden research --continue {run.id} "..."'
        return self._confirm(run, f"The plan is rejected.{'' if self._talking else hint}")

    def stop(self, run_id: str) -> None:
        run = self.control.stop(run_id)
        if run.status != "stopped":
            return self._confirm(run, f"Run {run.id} is not at work ({view.state_of(run)}).")
        return self._confirm(run, f"Run {run.id} is stopped. To go on: {view.next_command(run)}")

    def _confirm(self, run: Run, text: str) -> None:
        if self.as_json:
            print_json(view.describe(self.store, run))
        else:
            say(text)

    def finish(self) -> None:
        """Wait until the tree has ended or needs a person, and print how it stands."""
        if self.wait:
            self._wait()
        run = self.runs.get(self.run_id)
        sheets = view.collect(self.settings, self.store, run, self.out)
        if self.as_json:
            print_json(view.describe(self.store, run) | {"tear_sheets": sheets})
        else:
            output.print_outcome(self.store, run, sheets, hints=not self._talking)
        if view.has_failed(run):
            raise RunError(output.why_failed(run))

    def show(self, run: Run) -> None:
        sheets = view.collect(self.settings, self.store, run, self.out)
        events = self.runs.events(run.id)
        if self.as_json:
            print_json(view.describe(self.store, run) | {"tear_sheets": sheets, "events": events})
        else:
            output.print_record(run, events)
            output.print_outcome(self.store, run, sheets)

    def list_runs(self) -> None:
        runs = self.runs.all()
        if self.as_json:
            print_json([view.outline(self.store, run) for run in runs])
        elif runs:
            output.print_runs(self.store, runs)
        else:
            say('No runs yet. Try: tradewarden research "Does momentum work here?"')

    def waiting_in(self, run: Run) -> Run:
        """`run`, unless one of its subagents is the only one that waits for a person."""
        parked = view.parked(self.store, run)
        if len(parked) > 1 and run not in parked:
            raise InputError(f"say which subagent: {', '.join(each.id for each in parked)}")
        return parked[0] if parked else run

    def skip_past_events(self) -> None:
        self._seen = {run.id: run.events for run in self.runs.tree(self.run_id)}

    def _wait(self) -> None:
        self._explain_at = time.monotonic() + _QUIET_SECS
        try:
            if self.work:
                from tradewarden.research.agent.worker import Worker

                worker = Worker(
                    self.settings,
                    self.store,
                    tree=self.run_id,
                    cluster=self.cluster,
                    processes=self.processes,
                )
                worker.work_while(self._moving)
            while self._moving():
                time.sleep(_POLL_SECS)
        except KeyboardInterrupt:
            if self.work:
                self.control.stop(self.run_id)
            verb = "resume" if self.work else "follow"
            command = f"tradewarden research {verb} {self.run_id}"
            raise RunError(f"interrupted; to go on: {command}") from None

    def _moving(self) -> bool:
        moving = self.control.is_moving(self.run_id)
        for run in self.runs.tree(self.run_id):
            if run.events > (seen := self._seen.get(run.id, 0)):
                events = self.runs.events(run.id, seen)
                self._seen[run.id] = seen + len(events)
                output.print_progress(run, events)
        if moving and time.monotonic() > self._explain_at:
            self._explain_at = math.inf
            self._explain_wait()
        return moving

    def _explain_wait(self) -> None:
        """Said once, so that a dead or a missing worker does not look like a slow model."""
        waiting = [
            f"{queue}/{record.key}"
            for queue in (QUEUE, JOBS)
            for record in self.store.scan(queue)
            if record.key.startswith(self.run_id)
        ]
        holders = {lease.holder for lease in map(self.store.holder, waiting) if lease}
        if self.work and (others := ", ".join(holders - {process_name()})):
            secs = self.settings.tradewarden_research_lease_seconds
            output.tell(f"Worker {others} has it. If that died, this takes over in {secs:g} s.")
        elif waiting and not (self.work or holders):
            output.tell("No worker has taken it up. `tradewarden worker` starts one.")

    def _asker(self) -> Run | None:
        """Who wants an approval, or a subagent with a question. The root's goes to the router."""
        parked = view.parked(self.store, self.runs.get(self.run_id)) if self.run_id else []
        return next((r for r in parked if r.parent or r.status == "awaiting_approval"), None)

    def _reply_to(self, run: Run, line: str) -> None:
        assert run.awaited is not None
        self.skip_past_events()
        word = line.lower().rstrip(".!")
        if run.status == "awaiting_answer":
            self.control.answer(run.id, line)
        elif word in ("y", "yes"):
            self.control.approve(run.id, run.awaited.code)
        elif word in ("n", "no"):
            return self.reject(run.id, "")
        elif run.pending == "actions" or run.parent:
            return self.reject(run.id, line)
        else:  # the router makes another plan, or another call
            return self.ask(line)
        return self.finish()


def _prompt(asker: Run | None) -> str:
    if asker is None:
        return "> "
    who = f"[{asker.id}] " if asker.parent else ""
    asks = asker.status == "awaiting_answer"
    return f"{who}{'Your answer' if asks else 'Approve? yes, no, or what to change'}: "


def _read(prompt: str) -> str | None:
    """A line, or None when the person has gone."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (it gives `input` its arrow keys and history)
    else:
        print(prompt if sys.stdin.isatty() else "", end="", file=sys.stderr, flush=True)
        prompt = ""
    try:
        line = input(prompt).strip()
    except (EOFError, KeyboardInterrupt):
        return None
    return None if line.lower() in ("exit", "quit") else line
