"""The cells of a CSV or Parquet file, with its columns named by what they hold."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from tradewarden.core.errors import InputError
from tradewarden.market.columns import PRICES, TEXTS, plain_name
from tradewarden.market.layout import (
    HEAD_LINES,
    Layout,
    csv_layout,
    parquet_layout,
    require_columns,
)

MAX_FILE_BYTES = 2**30
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET_SUFFIXES)
_HEAD_BYTES = 2**18


@dataclass(frozen=True, slots=True)
class Table:
    """Cells under field names, as text or already typed, with each row's place in `line`."""

    path: Path
    frame: pl.DataFrame
    titles: frozenset[str]  # the file's own column names, as `plain_name` spells them
    layout: Layout
    symbol: str | None = None  # of one symbol's rows, where the file names it

    def fault(self, row: int, cause: str) -> InputError:
        unit = "row" if is_parquet(self.path) else "line"
        return InputError(f"{self.path}, {unit} {self.frame['line'][int(row)]}: {cause}")


def read_table(path: Path, needs: Sequence[str] = PRICES) -> Table:
    """The rows of a file that must have a time and the fields in `needs`."""
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is {size / 2**30:.1f} GiB and the limit is {MAX_FILE_BYTES >> 30} GiB; "
                "split it by symbol, or save it as Parquet"
            )
        layout, frame = (_read_parquet if is_parquet(path) else _read_csv)(path, needs)
        frame = _named(frame, layout)
    except (OSError, csv.Error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {path}: {cause[:200]}") from None
    titles = {plain_name(title) for title in layout.titles}
    if layout.tickers:
        titles.add("tickerrow")
    return Table(path, frame, frozenset(titles), layout)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def _read_parquet(path: Path, needs: Sequence[str]) -> tuple[Layout, pl.DataFrame]:
    frame = pl.read_parquet(path, glob=False)
    layout = parquet_layout(frame.columns, needs)
    if "time" not in layout.fields:  # an index that pandas saved without a name
        layout.fields["time"] = [at for at, kind in enumerate(frame.dtypes) if kind.is_temporal()]
    require_columns(path, layout, needs)
    frame.columns = [str(at) for at in range(frame.width)]
    return layout, frame.with_row_index("line", 1)


def _read_csv(path: Path, needs: Sequence[str]) -> tuple[Layout, pl.DataFrame]:
    content = path.read_bytes()
    first_lines = b"".join(islice(io.BytesIO(content), HEAD_LINES))
    head = first_lines[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    if "\0" in head:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV (UTF-8) or Parquet")
    newline = "\n" if "\n" in head else "\r"
    layout = csv_layout(path, head.split(newline, HEAD_LINES)[:HEAD_LINES], needs)
    require_columns(path, layout, needs)
    width = len(layout.titles)
    numeric = {at for field, found in layout.fields.items() if field not in TEXTS for at in found}

    def read(numbers: pl.DataType) -> pl.DataFrame:
        # One column more than the header has shows the rows that a stray separator shifted.
        schema = {str(at): numbers if at in numeric else pl.String() for at in range(width + 1)}
        return pl.read_csv(
            content,
            has_header=False,
            schema=schema,
            separator=layout.separator,
            eol_char=newline,
            skip_lines=layout.skip,
            encoding="utf8-lossy",
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )

    try:
        frame = read(pl.Float64())
    except pl.exceptions.ComputeError:
        frame = read(pl.String())
    frame = frame.with_row_index("line", layout.skip + 1)
    if (extra := frame[str(width)]).null_count() < len(frame):
        for line in frame["line"].filter(extra.str.strip_chars() != "").head(1):
            raise InputError(
                f"{path}, line {line}: more cells than the header's {width}; "
                f"put quotes round any number that contains {layout.separator!r}"
            )
    return layout, frame


def _named(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """One long table, whether or not the file has its symbols side by side."""
    if not layout.tickers:
        columns = [frame[str(found[0])].alias(field) for field, found in layout.fields.items()]
        return pl.DataFrame([frame["line"], *columns])
    dates = [frame["line"], frame[str(layout.fields["time"][0])].alias("time")]
    by_ticker: dict[str, list[pl.Series]] = {ticker: [] for ticker in layout.tickers if ticker}
    for field, found in layout.fields.items():
        for at in found:
            if field != "time" and layout.tickers[at]:
                by_ticker[layout.tickers[at]].append(frame[str(at)].alias(field))
    parts = (
        pl.DataFrame([*dates, *columns]).with_columns(symbol=pl.lit(ticker))
        for ticker, columns in by_ticker.items()
    )
    return pl.concat(parts, how="diagonal_relaxed")
