"""Decisions for the terminal. All text goes out as `Text`, which rich never reads as markup."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from tradewarden.agents.records import AgentRecords, RunSummary, Trace
from tradewarden.report import narrative, wording
from tradewarden.report.figures import count, excerpt, moment
from tradewarden.report.history import Decision
from tradewarden.report.narrative import Told

BRIEF = 400  # characters of each text, unless the whole is asked for
_MOST_ORDERS = 10

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "violet": "magenta", "accent": "blue"}


def show(*parts: RenderableType) -> None:
    """In a pipe it is wide, so that an id or a reason stays on one line, and is not padded."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    with console.capture() as captured:
        console.print(*parts, sep="\n")
    print("\n".join(line.rstrip() for line in captured.get().split("\n")), end="")


def show_decision(
    decision: Decision,
    records: AgentRecords,
    zone: tzinfo,
    *,
    limit: int | None = BRIEF,
    title: str = "",
) -> RenderableType:
    """With no `limit`, every order and the whole of every text."""
    heading = Text(excerpt(title) or f"{moment(decision.time, zone)} {zone}", "bold")
    parts: list[RenderableType] = [Rule(heading, align="left", style="dim")]
    orders = decision.orders[: _MOST_ORDERS if limit else None]
    for story in orders:
        status = wording.status_name(story.status), _style(wording.status_tone(story.status))
        trade = excerpt(wording.trade(story.order.request)), "bold"
        parts.append(Text.assemble(trade, "  ", status, "  ", (excerpt(story.order.id), "dim")))
        parts.append(_lines(narrative.order_lines(story, zone), limit))
    if not decision.orders:
        parts.append(Text("No such order\n", "bold"))
    elif more := len(decision.orders) - len(orders):
        parts.append(Text(f"And {count(more, 'more order')}; --json has them all.\n", "bold"))
    for run in decision.runs:
        name, facts = excerpt(f"Agent {run.agent}"), excerpt(narrative.run_facts(run))
        parts.append(Text.assemble((name, "bold"), "  ", (facts, "dim")))
        parts.append(_lines(_run_lines(run, records.trace(run.run_id)), limit))
    if decision.happenings:
        parts.append(_lines((Told(*told[1:]) for told in decision.happenings), limit))
    return Group(*parts)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: bool) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2))
    for at, name in enumerate(header):
        table.add_column(
            Text(excerpt(name)), justify="right" if at and numbers else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(excerpt(cell)) for cell in row))
    return table


def _run_lines(run: RunSummary, trace: Trace | None) -> Iterator[Told]:
    if trace:
        for given in narrative.run_inputs(trace):
            yield Told("Given", f"{given.label}: {given.text}")
        for step in trace.steps:
            if step.reasoning:
                yield Told("Thought", step.reasoning, "muted")
            for call in step.calls:
                yield Told("Called", narrative.call_text(call), "warn" if call.error else "")
                yield Told("", narrative.result_text(call), "muted")
    yield from narrative.run_outcome(run)


def _lines(lines: Iterable[Told], limit: int | None) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=10)
    grid.add_column(overflow="fold")
    for label, text, tone in lines:
        grid.add_row(Text(excerpt(label)), Text(excerpt(text, limit), _style(tone)))
    return Group(Padding(grid, (0, 0, 0, 2), expand=False), "")


def _style(tone: str) -> str:
    return "dim" if tone == "muted" else _STYLES.get(tone, "")
