"""`tradewarden experiments`."""

from typing import Annotated, Any, Literal

import typer

from tradewarden.cli import options as opt
from tradewarden.cli.output import print_json, print_table, say
from tradewarden.cli.sweep import show_sweep

app = typer.Typer(help="List, show and rerun the factor tests, backtests and sweeps in the log.")

Identifier = Annotated[str, typer.Argument(metavar="ID", help="An id, or its first characters.")]
Kind = Annotated[
    Literal["factor", "backtest", "trial", "sweep"] | None, typer.Option(help="Only this kind.")
]
Sweep = Annotated[str | None, typer.Option(metavar="ID", help="Only this sweep's trials.")]
Limit = Annotated[int | None, typer.Option(min=1, help="By default 50, or all with --json.")]

_LISTED = 50


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    kind: Kind = None,
    sweep: Sweep = None,
    limit: Limit = None,
    as_json: opt.Json = False,
) -> None:
    if context.invoked_subcommand is None:
        list_experiments(kind, sweep, limit, as_json)


@app.command("list")
def list_experiments(
    kind: Kind = None,
    sweep: Sweep = None,
    limit: Limit = None,
    as_json: opt.Json = False,
) -> None:
    """List experiments, newest first. This is the default."""
    from tradewarden.app.experiments import open_log
    from tradewarden.app.settings import load_settings
    from tradewarden.report.figures import excerpt, number
    from tradewarden.research.experiments import outline

    with open_log(load_settings()) as log:
        parent = log.get(sweep).id if sweep else None
        most, trials = limit or (-1 if as_json else _LISTED), bool(as_json or kind or sweep)
        found = log.recent(kind=kind, parent=parent, limit=most, trials=trials)
    if as_json:
        print_json([outline(experiment) for experiment in found])
    elif not found:
        say("No experiments yet. Try: tradewarden factor momentum_20d")
    else:
        rows = [
            [e.id, e.kind, excerpt(e.name, 60), e.first_day, e.last_day, number(e.sharpe), e.status]
            for e in found
        ]
        print_table(["Id", "Kind", "Name", "From", "To", "Sharpe", "Status"], rows)
        if len(found) == _LISTED and not limit:
            say(f"These are the newest {_LISTED}; --limit shows more.")
        if not trials and any(experiment.kind == "sweep" for experiment in found):
            say("--sweep ID lists a sweep's trials.")


@app.command()
def show(
    identifier: Identifier,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write a factor's or a sweep's files again.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Show an experiment's inputs and results, deflated by the trials made up to now."""
    from tradewarden.app.experiments import open_log
    from tradewarden.app.settings import load_settings
    from tradewarden.report.deflated import verdict
    from tradewarden.research.experiments import describe, load_result
    from tradewarden.research.sweeps.result import logged_sweep

    with open_log(load_settings()) as log:
        found = describe(log, identifier)
        if out is not None:
            load_result(log, identifier).write(out)
        if as_json:
            print_json(found)
            return
        results = found.pop("results")
        _print_tree(found if "runs" in results else found | {"results": results})
        if "runs" in results:
            show_sweep(logged_sweep(log, log.get(identifier)))
        elif "trials" in results:
            say(verdict(results["deflated_sharpe"], results["trials"]))


@app.command()
def rerun(
    identifier: Identifier,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    out: opt.Out = None,
    no_report: opt.NoReport = False,
    as_json: opt.Json = False,
) -> None:
    """Run an experiment again from its logged code and options, and compare the results."""
    from tradewarden.app.settings import load_settings
    from tradewarden.core.files import results_folder
    from tradewarden.report.figures import number
    from tradewarden.research import rerun as reruns

    with results_folder(out, "rerun") as folder:
        done = reruns.rerun(
            identifier,
            load_settings(),
            folder,
            report=not no_report,
            workers=workers,
            cluster=cluster,
        )
    if as_json:
        print_json(done)
        return
    outcome = "the same results" if done.identical else "different results"
    say(f"Reran {done.original_id} as {done.experiment_id}, with {outcome}.")
    say(f"Sharpe ratio: {number(done.original_sharpe)} then, {number(done.sharpe)} now.")
    if done.changes:
        say(f"Changed since then: {', '.join(done.changes)}.")
    say(f"Results: {folder}")


def _print_tree(values: dict[str, Any], indent: str = "") -> None:
    """Empty values are left out, and long ones cut: --json has them whole."""
    from tradewarden.report.figures import excerpt

    for name, value in values.items():
        if isinstance(value, dict) and 0 < len(value) <= _LISTED:
            say(f"{indent}{name}:")
            _print_tree(value, indent + "  ")
        elif value not in (None, "", [], {}):
            text = f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split())
            say(f"{indent}{name}: {excerpt(text, 160)}")
