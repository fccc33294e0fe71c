"""`tradewarden compare`."""

from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import asdict
from typer import Argument

from tradewarden.cli.options import Json
from tradewarden.cli.output import print_json, say
from tradewarden.cli.why import decision_as_data
from tradewarden.report import comparison, scorecard
from tradewarden.report.doubts import doubts_of
from tradewarden.report.figures import moment, money, percent
from tradewarden.report.folder import RunFolder
from tradewarden.report.terminal import show, show_decision, show_table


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
                "first_difference": _parting_as_data(parting, a, b) if parting else None,
                "agents_first_differ": disagreement.time if disagreement else None,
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


def _parting_as_data(parting: comparison.Parting, a: RunFolder, b: RunFolder) -> dict[str, Any]:
    return {
        "time": parting.time,
        "a": decision_as_data(parting.first, a.records),
        "b": decision_as_data(parting.second, b.records),
    }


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
