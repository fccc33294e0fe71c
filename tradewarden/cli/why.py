"""`tradewarden why`."""

from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec.structs import asdict
from typer import Argument, Option

from tradewarden.agents.records import AgentRecords
from tradewarden.cli.options import Json, WhichBroker
from tradewarden.cli.output import print_json, say
from tradewarden.core.errors import InputError
from tradewarden.core.text import some
from tradewarden.report.figures import count
from tradewarden.report.folder import RunFolder, find_runs
from tradewarden.report.history import Decision, History
from tradewarden.report.terminal import BRIEF, show, show_decision


class _Source(NamedTuple):
    name: str
    decisions: list[Decision]
    records: AgentRecords
    zone: tzinfo


def why(
    target: Annotated[str, Argument(metavar="ORDER_ID|SYMBOL")],
    folder: Annotated[Path | None, Argument(help="A backtest's results folder.")] = None,
    out: Annotated[
        Path | None, Option("--out", "--run", metavar="DIR", help="The same, as an option.")
    ] = None,
    mode: Annotated[
        Literal["backtest", "paper", "live"] | None,
        Option(help="A deployment's journal, or the newest backtest."),
    ] = None,
    broker: WhichBroker = None,
    last: Annotated[int, Option(min=1, help="How many of a symbol's decisions to show.")] = 5,
    full: Annotated[bool, Option("--full", help="Do not cut long texts.")] = False,
    as_json: Json = False,
) -> None:
    """Tell who asked for an order and why, what the gate said, and how it filled.

    With no folder it looks in the deployment's journal, then in the newest backtest under ./runs.
    """
    target, searched = target.strip(), []
    for source in _sources(folder or out, mode, broker):
        if target and (found := [part for d in source.decisions if (part := d.about(target))]):
            break
        searched.append(f"{source.name} ({_what_it_has(source)})")
    else:
        if not searched:
            raise InputError("there is no deployment and no backtest in ./runs; name a folder")
        named = folder or out or mode in ("paper", "live")
        hint = "" if named else "; for another backtest, name its folder"
        raise InputError(
            f"no order has the id or symbol {target!r} in {' or '.join(searched)}{hint}"
        )
    if as_json:
        shown = [decision_as_data(decision, source.records) for decision in found[-last:]]
        print_json({"source": source.name, "total": len(found), "decisions": shown})
        return
    part_of = f"the last {last} of " if len(found) > last else ""
    say(f"{target} in {source.name}: {part_of}{count(len(found), 'decision')}\n")
    for decision in found[-last:]:
        limit = None if full else BRIEF
        show(show_decision(decision, source.records, source.zone, limit=limit))


def _sources(folder: Path | None, mode: str | None, broker: str | None) -> Iterator[_Source]:
    deployed = mode in ("paper", "live") or broker is not None
    if folder and deployed:
        raise InputError("name either a results folder or a deployment, not both")
    if folder is None and mode != "backtest":
        from tradewarden.app.live.operator import Operator
        from tradewarden.app.settings import load_settings

        if operator := Operator.open_if_any(load_settings(), mode, broker):
            with operator:
                records, history = AgentRecords(operator.agents_folder), History(operator.events())
                name = f"the {operator.deployment.mode} journal of {operator.deployment.name}"
                zone = operator.hours.zone
            yield _Source(name, history.decisions(records.summaries()), records, zone)
    if not deployed:
        for run in map(RunFolder, [folder] if folder else find_runs(Path("runs"))[:1]):
            yield _Source(str(run.path), run.decisions, run.records, run.zone)


def _what_it_has(source: _Source) -> str:
    orders = [story.order for decision in source.decisions for story in decision.orders]
    if not orders:
        return "it has no orders"
    symbols = sorted({order.request.symbol[:20] for order in orders})
    return f"it has orders in {some(symbols)}; the last is {orders[-1].id}"


def decision_as_data(decision: Decision, records: AgentRecords) -> dict[str, Any]:
    return {
        "time": decision.time,
        "orders": [{**asdict(story.latest), "events": story.sequel} for story in decision.orders],
        "agent_runs": [records.trace(run.run_id) or {"run": run} for run in decision.runs],
        "events": [{"label": told.label, "text": told.text} for told in decision.happenings],
    }
