"""Research runs, printed."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tradewarden.agents.encoding import shorten
from tradewarden.cli.output import print_table, say
from tradewarden.core.clock import NEW_YORK
from tradewarden.report.figures import excerpt, moment, spend
from tradewarden.research.agent import view
from tradewarden.research.agent.results import headline
from tradewarden.state.runs import ACTIVE, Reply, Run, RunEvent
from tradewarden.state.store import Store

_MOST_LISTED = 50
_WHAT_WAS_TESTED = ("symbols", "start", "end", "parameters", "book", "best")
_SAID_ELSEWHERE = ("message", "answer", "failed", "question", "awaiting approval", "approved")


def tell(text: str) -> None:
    print(excerpt(text), file=sys.stderr, flush=True)


def _line(text: str, length: int) -> str:
    return shorten(" ".join(text.split()), length)


def _step(event: RunEvent, length: int) -> str:
    text = event.text.partition("\n")[0] if event.kind in view.CALL_EVENTS else event.text
    return f"{event.kind}: {_line(text, length)}" if text else event.kind


def print_progress(run: Run, events: Iterable[RunEvent]) -> None:
    who = f"[{run.id}] " if run.parent else ""
    for event in events:
        if event.kind not in _SAID_ELSEWHERE:
            tell(f"  {who}{_step(event, 120)}")


def print_runs(store: Store, runs: Sequence[Run]) -> None:
    rows = (
        [
            run.id,
            moment(run.created, NEW_YORK),
            view.state_of(run),
            f"{run.iterations}/{run.max_iterations}",
            spend(view.cost_of(store, run)),
            "  " * run.id.count(".") + _line(run.name, 70),
        ]
        for run in runs[:_MOST_LISTED]
    )
    print_table(["Id", "Created (New York)", "Status", "Iterations", "Cost", "Title"], rows)
    if len(runs) > _MOST_LISTED:
        say(f"These are the newest {_MOST_LISTED} of {len(runs):,}; --json lists all.")


def print_record(run: Run, events: Iterable[RunEvent]) -> None:
    say(f"Run {run.id} is {view.state_of(run)}: {_line(run.name, 200)}")
    say(f"Prompts: {', '.join(f'{name}@{at}' for name, at in run.prompts.items()) or 'none yet'}")
    for event in events:
        say(f"  {moment(event.time, NEW_YORK)}  {_step(event, 200)}")
    if run.status in ("failed", "stopped"):
        say(why_failed(run))
    say()


def print_outcome(store: Store, run: Run, sheets: Iterable[Path], *, hints: bool = True) -> None:
    """`hints` are the commands that would move it on."""
    if run.reply and (run.reply.text or run.reply.result is not None):
        _print_reply(run.reply)
        if hints and run.reply.action == "Ask Clarity":
            tell(f'To reply: tradewarden research --continue {run.id} "..."')
    elif run.answer and run.status == "done":
        _print_answer(run)
    elif run.status in ("failed", "stopped"):
        _print_caveats(run.warnings)
    for path in sheets:
        say(f"Tear sheet: {path}")
    waiting = view.parked(store, run)
    for each in waiting:
        say(each.awaited.text if each.awaited else "")
        if hints:
            say(f"To go on: {view.next_command(each)}")
    if run.status in ACTIVE and not waiting:
        say(f"Run {run.id} is with the workers. To watch: tradewarden research follow {run.id}")
    elif run.iterations and not waiting:
        cost = f"{spend(view.cost_of(store, run))} of {spend(run.max_cost_usd)}"
        tell(f"Run {run.id}: {run.iterations} of {run.max_iterations} iterations, {cost}.")


def why_failed(run: Run) -> str:
    if run.reply and run.reply.failed:
        return f"{run.reply.tool} failed: {run.reply.result['message']}"
    advice = "" if "research resume" in run.error else f"; to go on: {view.next_command(run)}"
    cause = f": {run.error}" if run.error else ""
    return f"run {run.id} {view.state_of(run)}{cause}{advice}"


def _print_reply(reply: Reply) -> None:
    if reply.failed:
        return
    if reply.text:
        say(reply.text)
    elif not isinstance(reply.result, dict):
        _print_lines(reply.result)
    elif "experiment_id" in reply.result:
        _print_experiment(reply.result)
    elif {"columns", "rows"} <= reply.result.keys():
        print_table(reply.result["columns"], reply.result["rows"])
        _print_lines({k: v for k, v in reply.result.items() if k not in ("columns", "rows")})
    else:
        _print_lines(reply.result)
    for suggestion in reply.suggestions:
        say(f"Next, you could ask: {_line(suggestion, 200)}")


def _print_lines(result: Any) -> None:
    for line in view.result_lines(result):
        say(line)


def _print_experiment(result: dict[str, Any]) -> None:
    name, figures = headline(result)
    _print_lines({name: figures})
    _print_lines({key: result[key] for key in _WHAT_WAS_TESTED if key in result})
    say(f"In full: tradewarden experiments show {result['experiment_id']}")
    _print_caveats(result["warnings"])


def _print_caveats(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Caveat: {warning}")


def _print_answer(run: Run) -> None:
    """Each figure is marked with its source, which is listed below."""
    marks: dict[str, int] = {}
    text = ""
    for before, figure in view.pieces(run):
        text += before
        if figure and figure.tool:
            source = figure.experiment_id or figure.tool
            text += f"{figure.text} [{marks.setdefault(source, len(marks) + 1)}]"
        elif figure:
            text += f"{figure.text} [unverified]"
    say(f"{text}\n")
    for source, mark in marks.items():
        if source in {figure.experiment_id for figure in run.figures}:
            name = _line(run.experiments.get(source, "a sweep's trial"), 80)
            say(f"[{mark}] {name}: tradewarden experiments show {source}")
        else:
            say(f"[{mark}] returned by {source}")
    if unverified := [figure.text for figure in run.figures if not figure.tool]:
        say(f"Unverified: no tool returned {', '.join(unverified)}.")
    _print_caveats(run.warnings)
