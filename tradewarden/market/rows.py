"""A file's rows of data: without what surrounds them, by symbol and in time order."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tradewarden.market.calendar import Ints
from tradewarden.market.columns import PRICES, TEXTS
from tradewarden.market.numbers import with_numbers
from tradewarden.market.table import Table, read_table
from tradewarden.market.tickers import symbol_of

_DATED = (
    r"(?i)^(\d|(mon|tue|wed|thu|fri|sat|sun|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d)"
)
_LABELS = r"(?i)^\W*((grand )?total|sum|average|date|time)"  # of a sum, or of a header repeated


def read_rows(path: Path, needs: tuple[str, ...] = PRICES) -> Table:
    """A file's rows with numbers parsed, without blank rows, notes or repeated headers."""
    table = read_table(path, needs)
    frame, main = table.frame, needs[-1]
    if main not in frame or needs[0] not in frame:  # a file of adjusted prices only
        frame = frame.with_columns(pl.col(f"adj_{name}").alias(name) for name in needs)
        table = replace(table, frame=frame, titles=table.titles | {"onlyadjusted"})
    ends_in_words = len(frame) and str(frame["time"][-1])[:1].isalpha()
    if ends_in_words or frame[main].null_count() or frame[main].dtype == pl.String:
        time, cell = (
            pl.col(x).cast(pl.String).str.strip_chars().fill_null("") for x in ("time", main)
        )
        has_no_date = (time == "") & ~cell.str.contains(r"\d")  # such as a row of units
        is_note = ~time.str.contains(_DATED) & ((cell == "") | time.str.contains(_LABELS))
        table = replace(table, frame=frame.filter(~(has_no_date | is_note)))
    return with_numbers(table)


def by_symbol(table: Table) -> dict[str, Table]:
    """A long table's parts, or nothing if it names no symbols."""
    if "symbol" not in table.frame:
        return {}
    written = pl.col("symbol").cast(pl.String)
    frame = table.frame.with_columns(written.str.strip_chars().str.to_uppercase().fill_null(""))
    if (blank := frame["symbol"] == "").all():
        return {}
    if blank.any():
        raise table.fault(blank.arg_true()[0], "the symbol is missing")
    tables: dict[str, Table] = {}
    for (name,), part in frame.partition_by("symbol", as_dict=True, include_key=False).items():
        if (symbol := symbol_of(name)) in tables:
            raise replace(table, frame=part).fault(
                0, f"{name} is another spelling of {symbol}, which has rows already; use one"
            )
        tables[symbol] = replace(table, frame=part, symbol=symbol)
    return tables


def in_order(table: Table, times: Ints) -> tuple[Table, Ints]:
    """Oldest first, with exact repeats dropped."""
    if (np.diff(times) > 0).all():
        return table, times
    order = np.argsort(times, kind="stable")
    table, times = replace(table, frame=table.frame[order]), times[order]
    repeats = np.flatnonzero(np.diff(times) == 0) + 1
    if not repeats.size:
        return table, times
    numbers = table.frame.drop("line", *TEXTS, strict=False)
    later, earlier = numbers[repeats].to_numpy(), numbers[repeats - 1].to_numpy()
    same = np.isclose(later, earlier, rtol=1e-9, atol=0, equal_nan=True).all(axis=1)
    if not same.all():
        row = int(repeats[same.argmin()])
        raise table.fault(
            row,
            f"{table.frame['time'][row]} is also at line {table.frame['line'][row - 1]} "
            "with other values; make the two rows one",
        )
    kept = np.delete(np.arange(len(times)), repeats)
    return replace(table, frame=table.frame[kept]), times[kept]
