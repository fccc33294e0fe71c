"""`tradewarden sweep`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from tradewarden.cli import options as opt
from tradewarden.cli.grid import read_grid, read_prompts, read_words
from tradewarden.cli.output import print_json, print_table, say
from tradewarden.core.errors import InputError, RunError

if TYPE_CHECKING:
    from tradewarden.research.sweeps.result import SweepResult
    from tradewarden.research.sweeps.trials import Trial

_SHOWN_ROWS = 20


def sweep(
    context: Context,
    strategy: opt.Strategy = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="A parameter's values, or a range as 10..50:5; repeatable."),
    ] = None,
    models: Annotated[str | None, Option(metavar="A,B", help="Models to compare.")] = None,
    prompts: Annotated[
        list[str] | None,
        Option(metavar="AGENT=FILE,FILE", help="An agent's system prompts to compare; repeatable."),
    ] = None,
    repeats: Annotated[int, Option(help="Runs of each variant, to see a model's spread.")] = 1,
    walk_forward: Annotated[
        int, Option(metavar="FOLDS", help="Choose on earlier days and test on later ones.")
    ] = 0,
    train_days: Annotated[
        int | None, Option(help="A rolling training window; by default it grows.")
    ] = None,
    budget_usd: Annotated[
        float | None, Option(help="For models, over the whole sweep; by default one backtest's.")
    ] = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    fresh: Annotated[bool, Option("--fresh", help="Do not resume an unfinished sweep.")] = False,
    symbols: opt.Symbols = None,
    param: opt.Params = None,
    start: opt.Start = None,
    end: opt.End = None,
    cash: opt.Cash = 100_000,
    data: opt.Data = None,
    risk: opt.Risk = None,
    model: opt.Model = None,
    replay: opt.Replay = "auto",
    slippage_bps: opt.Slippage = 5,
    commission_per_share: opt.Commission = 0,
    borrow_fee_pct: opt.BorrowFee = 1,
    benchmark: opt.Benchmark = None,
    out: opt.Out = None,
    no_report: opt.NoReport = False,
    as_json: opt.Json = False,
) -> None:
    """Backtest a strategy over parameters, models or prompts. Run it again to resume."""
    if not (grid or models or prompts or walk_forward) and repeats == 1:
        raise InputError("there is nothing to sweep: give --grid, --models, --prompts or --repeats")

    from tradewarden.core.files import results_folder
    from tradewarden.research.sweeps import api

    with results_folder(out, "sweep") as folder, _progress() as progress:
        result = api.sweep(
            strategy,
            read_grid(grid),
            models=read_words(models or ""),
            prompts=read_prompts(prompts),
            repeats=repeats,
            walk_forward=walk_forward,
            train_days=train_days,
            budget_usd=budget_usd,
            workers=workers,
            cluster=cluster,
            fresh=fresh,
            progress=progress,
            **opt.run_keywords(context),
        )
        result.write(folder, report=not no_report)
    if as_json:
        print_json({**result.summary, "folder": folder})
    else:
        show_sweep(result)
        say(f"\nResults: {folder if no_report else folder / 'tearsheet.html'}")
    if result.failed and 0 < result.cost_usd >= result.budget_usd:
        raise RunError("the model budget is spent; run again with a higher --budget-usd to go on")
    if not result.completed:
        raise RunError(f"every trial failed; the first: {result.runs[0].error}")


def show_sweep(result: "SweepResult") -> None:
    from tradewarden.report.figures import count, spend
    from tradewarden.research.sweeps.sheet import findings, tables

    resumed = f", {result.resumed} of them earlier" if result.resumed else ""
    cost = f" Models cost {spend(result.cost_usd)}." if result.cost_usd else ""
    trials = count(result.completed, "trial")
    say(f"Sweep {result.experiment_id} of {result.strategy}: {trials} completed{resumed}.{cost}")
    say("".join(f"{warning}\n" for warning in result.warnings))
    for title, header, rows in tables(result):
        if rows:
            cut = f" (the first {_SHOWN_ROWS} of {len(rows)})" if len(rows) > _SHOWN_ROWS else ""
            print_table(header, rows[:_SHOWN_ROWS], title + cut)
    say("\n".join(findings(result)))


@contextmanager
def _progress() -> Iterator[Callable[["Trial", int], None]]:
    """A bar in a terminal, and otherwise a line for each trial; both on standard error."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from tradewarden.report.figures import excerpt, number

    columns, drawn = (*Progress.get_default_columns(), MofNCompleteColumn()), sys.stderr.isatty()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("Trials", total=None)

    def advance(trial: "Trial", total: int) -> None:
        bar.update(task, total=total, advance=1)
        if trial.error or not drawn:
            sharpe = number(trial.experiment.sharpe)
            outcome = f"failed: {trial.error}" if trial.error else f"Sharpe {sharpe}"
            line = f"{trial.experiment.name}: {outcome}"
            print(f"[{bar.tasks[0].completed:.0f}/{total}] {excerpt(line, 600)}", file=sys.stderr)

    try:
        if drawn:
            bar.start()
        yield advance
    except KeyboardInterrupt:
        raise RunError("interrupted; run the same command to resume") from None
    finally:
        if drawn:
            bar.stop()
