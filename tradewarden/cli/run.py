"""`tradewarden --mode ...`: a backtest or the daemon."""

import gc
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Annotated, Literal

import typer

from tradewarden.cli import options as opt
from tradewarden.core.errors import InputError
from tradewarden.core.version import __version__

_BACKTEST_ONLY = ("start", "end", "check_lookahead")


def run(
    context: typer.Context,
    mode: Annotated[
        Literal["backtest", "paper", "live"] | None,
        typer.Option(help="Only live trades real money."),
    ] = None,
    strategy: opt.Strategy = None,
    symbols: opt.Symbols = None,
    param: opt.Params = None,
    start: opt.Start = None,
    end: opt.End = None,
    cash: opt.Cash = 100_000,
    data: opt.Data = None,
    risk: opt.Risk = None,
    model: opt.Model = None,
    replay: opt.Replay = "auto",
    check_lookahead: Annotated[
        bool, typer.Option("--check-lookahead", help="Test that no decision depends on later data.")
    ] = False,
    slippage_bps: opt.Slippage = 5,
    commission_per_share: opt.Commission = 0,
    borrow_fee_pct: opt.BorrowFee = 1,
    benchmark: opt.Benchmark = None,
    out: opt.Out = None,
    no_report: opt.NoReport = False,
    broker: opt.Broker = "alpaca",
    once: Annotated[
        bool, typer.Option("--once", help="Run the current bar if it is undecided, then exit.")
    ] = False,
    as_json: opt.Json = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Agents propose, the gate decides. Try: tradewarden --mode backtest"""
    if context.invoked_subcommand is not None:
        return
    if version:
        print(f"tradewarden {__version__}")
        return
    if mode is None:
        print(context.get_help())
        if strategy or symbols or data:
            raise InputError("nothing ran: add --mode backtest, --mode paper or --mode live")
        return
    misplaced = [name for name in _BACKTEST_ONLY if context.params[name]]
    if mode != "backtest" and misplaced:
        raise InputError(f"--{misplaced[0].replace('_', '-')} is for --mode backtest only")
    if mode == "backtest" and once:
        raise InputError("--once is for --mode paper and --mode live")

    from tradewarden.app.loading import load_strategy
    from tradewarden.app.options import options_from_keywords
    from tradewarden.app.settings import load_settings

    options = replace(
        options_from_keywords(opt.run_keywords(context)),
        mode=mode,
        strategy=strategy,
        check_lookahead=check_lookahead,
        out=out,
        report=not no_report,
        broker=broker,
        once=once,
    )
    settings = load_settings()
    if mode != "backtest":
        from tradewarden.daemon.service import run_daemon

        raise typer.Exit(run_daemon(load_strategy(strategy), options, settings))

    from tradewarden.app.launch import show_backtest
    from tradewarden.cli.output import print_json

    gc.freeze()  # the libraries are loaded; no collection need walk them again
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = show_backtest(load_strategy(strategy), options, settings)
    if as_json:
        print_json({**result.summary, "folder": result.folder})
