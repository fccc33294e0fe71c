"""`tradewarden factor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tradewarden.cli import options as opt


def factor(
    expression: Annotated[
        str, Argument(help='Such as momentum_20d or "close / shift(close, 20) - 1".')
    ],
    data: opt.Data = None,
    symbols: Annotated[
        str | None, Option(metavar="A,B", help="The universe; by default all that --data has.")
    ] = None,
    start: opt.Start = None,
    end: opt.End = None,
    long_only: Annotated[
        bool, Option("--long-only", help="Hold the top quantile, and short nothing.")
    ] = False,
    quantiles: Annotated[int, Option(help="5 trades the top and bottom fifths.")] = 5,
    rebalance_days: Annotated[int, Option(help="Trading days between rebalances.")] = 1,
    cash: opt.Cash = 100_000,
    slippage_bps: opt.Slippage = 5,
    commission_per_share: opt.Commission = 0,
    borrow_fee_pct: opt.BorrowFee = 1,
    export: Annotated[
        Path | None, Option(metavar="FILE.py", help="Also write the factor as a strategy.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Compute it even if the log has it.")] = False,
    out: opt.Out = None,
    no_report: opt.NoReport = False,
    as_json: opt.Json = False,
) -> None:
    """Rank symbols by an expression at each close, and trade the ranks at the next open."""
    from tradewarden.research.factors.language import parse

    parse(expression)  # a mistake in it should not wait for the imports below

    from tradewarden.app.options import RunOptions
    from tradewarden.cli.output import print_json, say
    from tradewarden.core.files import results_folder
    from tradewarden.research.factors import api
    from tradewarden.research.factors.sheet import factor_lines

    cash = RunOptions(cash=cash).cash
    with results_folder(out, "factor") as folder:
        result = api.factor(
            expression,
            data=data,
            symbols=symbols or (),
            start=start,
            end=end,
            long_only=long_only,
            quantiles=quantiles,
            rebalance_days=rebalance_days,
            slippage_bps=slippage_bps,
            commission_per_share=commission_per_share,
            borrow_fee_pct=borrow_fee_pct,
            fresh=fresh,
        )
        exported = export and result.export(export)
        result.write(folder, report=not no_report, cash=cash)
    if as_json:
        print_json({**result.summary, "folder": folder, "strategy_file": exported})
        return
    say("\n".join(factor_lines(result)))
    say(f"\nResults: {folder if no_report else folder / 'tearsheet.html'}")
    if exported:
        say(f"Strategy: {exported}")
