"""Finding the table in a CSV or Parquet file, and naming its columns by what they hold."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tradewarden.core.errors import InputError
from tradewarden.market.columns import PRICES, TEXTS, find_fields, plain_name

MAX_FILE_BYTES = 2**30
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET_SUFFIXES)
_HEAD_BYTES, _HEAD_LINES = 2**18, 60
_SEPARATORS = ",;\t|"
_ROW_TIME = r"\d[\d./: TZ+-]{5,}(\|\d+:[\d:]+(?=\|))?"  # of cells joined by |
_MORE_NAMES = {"dividend": {"amount": "dividend", "value": "dividend"}, "split": {"ratio": "split"}}


@dataclass(slots=True)
class Layout:
    titles: list[str]
    fields: dict[str, list[int]]  # the positions of each field's columns
    separator: str = ","
    skip: int = 0  # lines before the first row
    tickers: Sequence[str] = ()  # for each column, where symbols stand side by side


@dataclass(frozen=True, slots=True)
class Table:
    """Cells under field names, as text or already typed, with each row's place in `line`."""

    path: Path
    frame: pl.DataFrame
    titles: frozenset[str]  # the file's own column names, as `plain_name` spells them
    layout: Layout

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
    except (OSError, csv.Error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {path}: {cause[:200]}") from None
    titles = {plain_name(title) for title in layout.titles}
    if layout.tickers:
        titles.add("tickerrow")
    return Table(path, _named(frame, layout), frozenset(titles), layout)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def _read_parquet(path: Path, needs: Sequence[str]) -> tuple[Layout, pl.DataFrame]:
    frame = pl.read_parquet(path, glob=False)
    titles, tickers = _two_levels(frame.columns)
    layout = Layout(titles, find_fields(titles, _MORE_NAMES.get(needs[0], {})), tickers=tickers)
    if "time" not in layout.fields:  # an index that pandas saved without a name
        layout.fields["time"] = [at for at, kind in enumerate(frame.dtypes) if kind.is_temporal()]
    _require(path, layout, needs)
    frame.columns = [str(at) for at in range(frame.width)]
    return layout, frame.with_row_index("line", 1)


def _two_levels(names: list[str]) -> tuple[list[str], list[str]]:
    """Titles and any tickers. pandas saves yfinance's columns under names like ('Open', 'SPY')."""
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in names]
    if not any(pairs):
        return names, []
    levels = [[pair[level] if pair else "" for pair in pairs] for level in (1, 2)]
    titles, tickers = sorted(levels, key=lambda level: -len(find_fields(level, {})))
    return [title or name for title, name in zip(titles, names, strict=True)], tickers


def _read_csv(path: Path, needs: Sequence[str]) -> tuple[Layout, pl.DataFrame]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    if "\0" in head:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV (UTF-8) or Parquet")
    newline = "\n" if "\n" in head else "\r"
    layout = _find_layout(path, head.split(newline, _HEAD_LINES)[:_HEAD_LINES], needs)
    _require(path, layout, needs)
    width = len(layout.titles)
    numeric = {at for field, found in layout.fields.items() if field not in TEXTS for at in found}

    def read(numbers: pl.DataType) -> pl.DataFrame:
        # One column more than the header has shows the rows that a stray separator shifted.
        schema = {str(at): numbers if at in numeric else pl.String() for at in range(width + 1)}
        return pl.read_csv(
            path,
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
            glob=False,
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


def _find_layout(path: Path, lines: list[str], needs: Sequence[str]) -> Layout:
    """The first line that is a header or, in a file without one, a bar."""
    nearest = Layout([], {})
    for number, line in enumerate(lines):
        for separator in _SEPARATORS + " " * (needs == PRICES):
            cells = _cells(line, separator)
            fields = find_fields(cells, _MORE_NAMES.get(needs[0], {}))
            layout = Layout(cells, fields, separator, number + 1)
            dated = "time" in fields or needs == PRICES or cells[:1] == [""]
            if dated and len(cells) > 1 and not _missing(layout, needs):
                return _with_ticker_row(layout, lines)
            if len(fields) > max(1, len(nearest.fields)):
                nearest = layout
            if row := re.match(rf"{_ROW_TIME}(\|[$\d.,:]+){{{len(needs)}}}", "|".join(cells)):
                order = ["time", *["clock"] * bool(row[1]), *needs, "volume"][: len(cells)]
                titled = any(len(_cells(above, separator)) > len(needs) for above in lines[:number])
                if titled or (needs != PRICES and len(cells) > 2):
                    break  # the columns' order cannot be assumed
                fields = {field: [at] for at, field in enumerate(order)}
                return Layout([""] * len(cells), fields, separator, number)
    if nearest.fields:
        return _with_ticker_row(nearest, lines)
    if not "".join(lines).strip():
        if needs == PRICES:
            raise InputError(f"{path} is empty")
        return Layout(["", ""], {"time": [0], needs[0]: [1]}, skip=len(lines))
    raise InputError(
        f"{path} has no header in its first {_HEAD_LINES} lines; "
        f"name its columns date, {', '.join(needs)}"
    )


def _cells(line: str, separator: str) -> list[str]:
    rows = csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _with_ticker_row(layout: Layout, lines: list[str]) -> Layout:
    """Take in the rows that pandas writes round a header: tickers, and the index's name."""
    header = layout.skip - 1
    for number in range(max(0, header - 1), min(header + 3, len(lines))):
        first, *others = _cells(lines[number], layout.separator) or [""]
        if number != header and plain_name(first) in ("ticker", "symbols"):
            layout.tickers = ["", *others, *[""] * len(layout.titles)]
        elif number < layout.skip or any(others) or "time" not in find_fields([first], {}):
            continue
        layout.skip = max(layout.skip, number + 1)
    first_is_index = all(0 not in found for found in layout.fields.values())
    if layout.tickers or ("time" not in layout.fields and first_is_index):
        layout.fields["time"] = [0]
    return layout


def _missing(layout: Layout, needs: Sequence[str]) -> list[str]:
    if all(f"adj_{field}" in layout.fields for field in needs):
        return []
    return [field for field in needs if field not in layout.fields]


def _require(path: Path, layout: Layout, needs: Sequence[str]) -> None:
    if missing := ["date"] * (not layout.fields.get("time")) + _missing(layout, needs):
        raise InputError(
            f"{path} has no column for {', '.join(missing)}; "
            f"its columns are {', '.join(layout.titles)[:300]}"
        )
    for field, found in layout.fields.items():
        if len(found) > 1 and not layout.tickers:
            raise InputError(f"{path} has {len(found)} columns for {field}; keep one")


def _named(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """One long table, whether or not the file has its symbols side by side."""
    if not layout.tickers:
        columns = [frame[str(found[0])].alias(field) for field, found in layout.fields.items()]
        return pl.DataFrame([frame["line"], *columns])
    parts = [
        frame.select(
            "line",
            pl.lit(ticker).alias("symbol"),
            *(
                pl.col(str(at)).alias(field)
                for field, found in layout.fields.items()
                for at in found
                if field == "time" or layout.tickers[at] == ticker
            ),
        )
        for ticker in dict.fromkeys(filter(None, layout.tickers))
    ]
    return pl.concat(parts, how="diagonal")
