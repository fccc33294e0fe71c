"""A run as people see it, in the terminal and in the console."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tradewarden.app.settings import Settings
from tradewarden.core.clock import to_datetime
from tradewarden.core.files import results_folder, write_atomically
from tradewarden.research.agent.results import headline, shared_log
from tradewarden.research.agent.spending import tree_cost_usd
from tradewarden.research.agent.transcript import Transcript
from tradewarden.state.runs import HELD, Figure, Run, Runs
from tradewarden.state.store import Store

CALL_EVENTS = ("tool", "computing", "arguments")  # a line, and perhaps a result under it
_INTERNAL = ("before", "approved", "format", "events", "awaited")


def state_of(run: Run) -> str:
    if run.error_code == HELD:
        return HELD
    if run.status == "waiting":
        return "waiting for subagents" if run.pending == "children" else "computing"
    return run.status.replace("_", " ")


def cost_of(store: Store, run: Run) -> float:
    """A root's cost is its whole tree's, with the calls of steps that were never committed."""
    return run.cost_usd if run.parent else tree_cost_usd(store, run.id)


def has_failed(run: Run) -> bool:
    """Whether the last thing that was asked of it came to nothing."""
    if run.reply and run.reply.one_shot and run.before is None:
        return run.reply.failed or (run.status == "failed" and bool(run.error))
    return run.status in ("failed", "stopped")


def next_command(run: Run) -> str:
    """What a person can type to move it on."""
    if run.status == "awaiting_approval" and run.awaited:
        return f"tradewarden research approve {run.id} {run.awaited.code}"
    if run.status == "awaiting_answer":
        return f'tradewarden research answer {run.id} "..."'
    ended_early = run.status in ("failed", "stopped")
    return f"tradewarden research resume {run.id}" if ended_early else ""


def parked(store: Store, run: Run) -> list[Run]:
    """The runs of its tree that wait for a person."""
    return [each for each in Runs(store).tree(run.id) if each.status.startswith("awaiting")]


def pieces(run: Run) -> Iterator[tuple[str, Figure | None]]:
    """The answer, cut at each figure: the text before it, and the figure."""
    at = 0
    for figure in run.figures:
        yield run.answer[at : figure.end - len(figure.text)], figure
        at = figure.end
    yield run.answer[at:], None


def result_lines(value: Any, name: str = "", indent: str = "") -> Iterator[str]:
    """The whole of a tool's result, as an outline."""
    label = f"{indent}{name}{name and ': '}"
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = {str(number): item for number, item in enumerate(value, 1)}
    if isinstance(value, dict) and value:
        if name:
            yield label.rstrip()
        for key, item in value.items():
            if key != "handle":
                yield from result_lines(item, key, indent + (name and "  "))
    elif value not in (None, "", [], {}):
        items = value if isinstance(value, list) else [value]
        text = ", ".join(f"{item:.8g}" if type(item) is float else str(item) for item in items)
        yield label + text.replace("\n", f"\n{indent}  ")


def headlines(store: Store, run: Run) -> dict[str, tuple[str, dict[str, str]]]:
    """Its experiments as its tree's tools gave them, by id."""
    transcripts = (Transcript.load(store, each.id) for each in Runs(store).tree(run.root))
    calls = (call for each in transcripts for call in each.calls() if "job" in call.detail)
    results = (msgspec.json.decode(call.result or "{}") for call in calls)
    found = {result.get("experiment_id"): result for result in results}
    return {key: headline(found.get(key, {"name": name})) for key, name in run.experiments.items()}


def outline(store: Store, run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "created": to_datetime(run.created).isoformat(),
        "title": run.name,
        "status": run.status,
        "parent": run.parent or None,
        "iterations": run.iterations,
        "max_iterations": run.max_iterations,
        "cost_usd": cost_of(store, run),
    }


def describe(store: Store, run: Run) -> dict[str, Any]:
    fields = msgspec.structs.asdict(run)
    return {
        **{name: value for name, value in fields.items() if name not in _INTERNAL},
        **outline(store, run),
        "unverified_figures": [figure.text for figure in run.figures if not figure.tool],
        "awaiting": [
            {"id": each.id, "status": each.status, **msgspec.structs.asdict(each.awaited)}
            for each in parked(store, run)
            if each.awaited
        ],
    }


def collect(settings: Settings, store: Store, run: Run, out: Path | None) -> list[Path]:
    """Bring its experiments into this machine's log, and write the tear sheets that it made."""
    if not run.experiments:
        return []
    from tradewarden.research.experiments import tear_sheet

    with shared_log(settings, store, run.experiments) as log:
        if not run.tear_sheets:
            return []
        with results_folder(out or Path("runs", f"research-{run.id}"), "") as folder:
            paths = [folder / f"tearsheet-{each}.html" for each in run.tear_sheets]
            for path, experiment_id in zip(paths, run.tear_sheets, strict=True):
                write_atomically(path, tear_sheet(log, experiment_id).encode())
            return paths
