"""Options that several commands share, and the reading of their values."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

from tradewarden.core.errors import InputError

Strategy = Annotated[
    str | None, Option("--strategy", metavar="FILE.py[:Class]|EXAMPLE", help="What to run.")
]
Symbols = Annotated[
    str | None, Option("--symbols", metavar="A,B", help="Override the strategy's symbols.")
]
Params = Annotated[
    list[str] | None,
    Option("--param", metavar="KEY=VALUE", help="Override a parameter; repeatable."),
]
Start = Annotated[
    str | None, Option("--start", metavar="DATE", help="The first day, as 2024-01-02.")
]
End = Annotated[str | None, Option("--end", metavar="DATE", help="The last day, inclusive.")]
Cash = Annotated[float, Option("--cash", help="Opening cash.")]
Data = Annotated[
    str | None, Option("--data", metavar="sample|yahoo|alpaca|PATH", help="Where prices come from.")
]
Risk = Annotated[Path | None, Option("--risk", metavar="FILE.toml", help="The operator's policy.")]
Model = Annotated[
    str | None, Option("--model", metavar="PROVIDER/NAME", help="The model for every agent.")
]
Replay = Annotated[
    Literal["auto", "only", "off"], Option("--replay", help="Use of the replay cache.")
]
Slippage = Annotated[float, Option("--slippage-bps", help="Slippage, in basis points.")]
Commission = Annotated[float, Option("--commission-per-share", help="Commission, in dollars.")]
BorrowFee = Annotated[float, Option("--borrow-fee-pct", help="The yearly fee on shorts.")]
Benchmark = Annotated[
    str | None, Option("--benchmark", metavar="SYMBOL", help="What to compare with.")
]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Where results go; a new folder under ./runs.")
]
NoReport = Annotated[bool, Option("--no-report", help="Skip the tear sheet.")]
Broker = Annotated[
    Literal["alpaca", "paper"],
    Option("--broker", help="For --mode paper: Alpaca's paper account or the built-in broker."),
]
WhichMode = Annotated[
    Literal["paper", "live"] | None,
    Option("--mode", help="Which deployment, if there is more than one."),
]
WhichBroker = Annotated[
    Literal["alpaca", "paper"] | None,
    Option("--broker", help="Which paper deployment, if there are two."),
]
Workers = Annotated[int | None, Option(help="Local processes; by default one for each core.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

_OF_A_RUN = (
    *("symbols", "start", "end", "cash", "data", "risk", "model", "replay", "benchmark"),
    *("slippage_bps", "commission_per_share", "borrow_fee_pct"),
)


def run_keywords(context: Context) -> dict[str, Any]:
    """The options that a command shares with a backtest, for `options_from_keywords`."""
    given = {name: context.params[name] for name in _OF_A_RUN}
    return given | {"parameters": read_params(context.params["param"])}


def read_symbols(text: str | None) -> tuple[str, ...]:
    from tradewarden.app.options import symbol_list

    return symbol_list(text or "")


def read_day(text: str | None) -> date | None:
    from tradewarden.app.options import parse_day

    return None if text is None else parse_day(text)


def read_value(text: str) -> Any:
    """A number, a boolean, null or other JSON as that; anything else as text."""
    spellings = {"True": "true", "False": "false", "None": "null"}
    with suppress(ValueError):
        return json.loads(spellings.get(text, text))
    if text.lstrip("+-").startswith("."):  # as in .5, which is not JSON
        with suppress(ValueError):
            return float(text)
    return text


def read_params(pairs: Iterable[str] | None) -> dict[str, Any]:
    parameters = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--param takes key=value, not {pair!r}")
        parameters[key.strip()] = read_value(value.strip())
    return parameters
