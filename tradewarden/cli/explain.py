"""`tradewarden why` and `tradewarden compare`."""

from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from msgspec.structs import asdict
from typer import Argument, Option

from tradewarden.agents.records import AgentRecords
from tradewarden.cli.options import Json
from tradewarden.cli.output import print_json, say
from tradewarden.core.errors import InputError
from tradewarden.report import comparison, scorecard
from tradewarden.report.doubts import doubts_of
from tradewarden.report.figures import count, moment, money, percent, some
from tradewarden.report.folder import RunFolder, find_runs
from tradewarden.report.history import Decision, History
from tradewarden.report.terminal import BRIEF, show, show_decision, show_table

if TYPE_CHECKING:
    from tradewarden.app.live.operator import Operator
    from tradewarden.app.settings import Settings

ModeChoice = Annotated[
    Literal["paper", "live"] | None, Option("--mode", help="Which deployment, of several.")
]
BrokerChoice = Annotated[
    Literal["alpaca", "paper"] | None, Option("--broker", help="Which paper deployment.")
]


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
    broker: BrokerChoice = None,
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
        hint = (
            ""
            if folder or out or mode in ("paper", "live")
            else "; for another backtest, name its folder"
        )
        raise InputError(
            f"no order has the id or symbol {target!r} in {' or '.join(searched)}{hint}"
        )
    if as_json:
        shown = [_as_data(decision, source.records) for decision in found[-last:]]
        print_json({"source": source.name, "total": len(found), "decisions": shown})
        return
    part_of = f"the last {last} of " if len(found) > last else ""
    say(f"{target} in {source.name}: {part_of}{count(len(found), 'decision')}\n")
    for decision in found[-last:]:
        limit = None if full else BRIEF
        show(show_decision(decision, source.records, source.zone, limit=limit))


def compare(
    first: Annotated[Path, Argument(metavar="A", help="A results folder.")],
    second: Annotated[Path, Argument(metavar="B", help="Another.")],
    as_json: Json = False,
) -> None:
    """Set two backtests side by side, and show the first decision where they part."""
    a, b = RunFolder(first), RunFolder(second)
    differences, parting = comparison.differences(a, b), comparison.first_parting(a, b)
    disagreement, shared = comparison.first_disagreement(a, b), comparison.shared_days(a, b)
    if as_json:
        print_json(
            {
                "a": _figures(a),
                "b": _figures(b),
                "differences": [{"name": n, "a": x, "b": y} for n, x, y in differences],
                "overlap": shared is not None,
                "first_difference": parting
                and {
                    "time": parting.time,
                    "a": _as_data(parting.first, a.records),
                    "b": _as_data(parting.second, b.records),
                },
                "agents_first_differ": disagreement and disagreement.time,
            }
        )
        return
    for name, run in (("A", a), ("B", b)):
        say(f"{name}: {run.path} ({run.summary.strategy}, {run.window})")
        for doubt in doubts_of(run):
            say(f"   ! {doubt}")
    if a.window != b.window:
        say("They cover different days, so their figures are not like for like.")
    columns = _column(a), _column(b)
    show("", show_table(["", "A", "B"], scorecard.beside(*columns), numbers=True), "")
    if differences:
        show(show_table(["Set differently", "A", "B"], differences, numbers=False), "")
    if disagreement and (parting is None or disagreement.time < parting.time):
        say(f"Their agents first say different things at {moment(disagreement.time, a.zone)}.")
    if parting is None:
        same = "They make the same orders on every day that both cover."
        say(same if shared else "They have no day in common.")
        return
    say(f"They first part at {moment(parting.time, a.zone)}.\n")
    show(show_decision(parting.first, a.records, a.zone, title="A"))
    show(show_decision(parting.second, b.records, b.zone, title="B"))


def open_deployment(
    settings: "Settings", mode: str | None, broker: str | None
) -> "Operator | None":
    """The deployment, or None when there is none and none was asked for."""
    from tradewarden.app.live.operator import NoDeployment, Operator

    try:
        return Operator.open(settings, mode, broker)
    except NoDeployment:
        if mode or broker:
            raise
        return None


def _sources(folder: Path | None, mode: str | None, broker: str | None) -> Iterator[_Source]:
    deployed = mode in ("paper", "live") or broker is not None
    if folder and deployed:
        raise InputError("name either a results folder or a deployment, not both")
    if folder is None and mode != "backtest":
        from tradewarden.app.settings import load_settings

        if operator := open_deployment(load_settings(), mode, broker):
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


def _column(run: RunFolder) -> scorecard.Rows:
    held = percent(scorecard.measure_benchmark(run).total_return)
    return {
        "Final equity": money(run.equity[-1]),
        **scorecard.performance_rows(scorecard.measure(run)),
        "Benchmark, held": f"{run.summary.benchmark} {held}",
        **scorecard.trading_rows(run),
    }


def _figures(run: RunFolder) -> dict[str, Any]:
    return {
        "folder": run.path,
        "strategy": run.summary.strategy,
        "final_equity": float(run.equity[-1]),
        **asdict(scorecard.measure(run)),
        "fills": run.trading.fills,
        "win_rate": run.trading.win_rate,
        "model_spend_usd": scorecard.model_spend(run),
        "doubts": doubts_of(run),
    }


def _as_data(decision: Decision, records: AgentRecords) -> dict[str, Any]:
    return {
        "time": decision.time,
        "orders": [{**asdict(story.latest), "events": story.sequel} for story in decision.orders],
        "agent_runs": [records.trace(run.run_id) or {"run": run} for run in decision.runs],
        "events": [{"label": told.label, "text": told.text} for told in decision.happenings],
    }
