"""`tradewarden data`: fetch, list and check prices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from tradewarden.cli import options
from tradewarden.cli.options import read_day, read_symbols
from tradewarden.cli.output import print_json, print_table, say
from tradewarden.core.errors import InputError

if TYPE_CHECKING:
    from tradewarden.market.survey import Survey

app = Typer(help="Fetch, list and check prices.", no_args_is_help=True)

Symbols = Annotated[str | None, Option("--symbols", metavar="A,B", help="Which symbols.")]
Interval = Annotated[str, Option("--interval", metavar="1D|1H|5M|1M", help="The bar length.")]


@app.command()
def fetch(
    names: Annotated[list[str] | None, Argument(metavar="[SYMBOL]...")] = None,
    symbols: Symbols = None,
    data: Annotated[
        str | None, Option("--data", metavar="yahoo|alpaca", help="The vendor.")
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    interval: Interval = "1D",
    as_json: options.Json = False,
) -> None:
    """Download bars, splits and dividends into the cache, for use offline."""
    from tradewarden.app.data import VENDORS, source_spec
    from tradewarden.app.data_checks import survey_source
    from tradewarden.app.settings import load_settings

    settings = load_settings()
    if (vendor := source_spec(data, settings)) not in VENDORS:
        if data:
            raise InputError(
                f"there is nothing to fetch from {data}; use --data yahoo or --data alpaca"
            )
        vendor = "yahoo"
    if not (wanted := read_symbols(" ".join([*(names or ()), symbols or ""]))):
        raise InputError("name what to fetch, as in: tradewarden data fetch SPY QQQ")
    window = read_day(start), read_day(end)
    _show(*survey_source(vendor, settings, wanted, interval, window, fresh=True), as_json)


@app.command("list")
def list_prices(data: options.Data = None, as_json: options.Json = False) -> None:
    """List what the cache holds or, with --data, the symbols of that source."""
    from tradewarden.app.data_checks import list_source
    from tradewarden.app.settings import load_settings

    entries = list_source(data, load_settings())
    if as_json:
        print_json(entries)
    elif entries:
        print_table([name.title() for name in entries[0]], [list(e.values()) for e in entries])
    else:
        say("No prices yet. Try: tradewarden data fetch SPY")


@app.command()
def check(
    path: Annotated[str | None, Argument(metavar="[PATH]", help="Short for --data.")] = None,
    data: options.Data = None,
    symbols: Symbols = None,
    start: options.Start = None,
    end: options.End = None,
    interval: Interval = "1D",
    as_json: options.Json = False,
) -> None:
    """Read prices as a backtest would, and say what they hold and what is wrong with them."""
    from tradewarden.app.data_checks import survey_source
    from tradewarden.app.settings import load_settings

    wanted, window = read_symbols(symbols), (read_day(start), read_day(end))
    _show(*survey_source(path or data, load_settings(), wanted, interval, window), as_json)


def _show(surveys: Sequence["Survey"], faults: Sequence[str], as_json: bool) -> None:
    if surveys and as_json:
        print_json(surveys)
    elif surveys:
        print_table(
            ("Symbol", "Bars", "First", "Last", "Close", "Splits", "Dividends"),
            map(_row, surveys),
        )
        for found in surveys:
            for warning in found.warnings:
                say(f"warning: {warning}")
    if faults:
        raise InputError("\nerror: ".join(faults))


def _row(found: "Survey") -> tuple[object, ...]:
    """Intraday times take a second line, so that the table fits 80 columns."""
    gap = " " if found.interval == "1D" else "\n"
    paid = found.dividend_status == "paid"
    return (
        found.symbol,
        f"{found.bars:,}{gap}x {found.interval}",
        found.first.time[:16].replace("T", gap),
        found.last.time[:16].replace("T", gap),
        f"{found.last.close:.7g}",
        found.splits,
        found.dividends if paid else found.dividend_status.replace("_", " "),
    )
