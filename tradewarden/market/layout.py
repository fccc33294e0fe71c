"""Where a file's header is, and which of its columns holds what."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tradewarden.core.errors import InputError
from tradewarden.market.columns import PRICES, find_fields, plain_name

HEAD_LINES = 60
_SEPARATORS = ",;\t|"
_ROW_TIME = r"\d[\d./: TZ+-]{5,}(?P<clock>\|\d+:[\d:]+(?=\|))?"  # of cells joined by |
_MORE_NAMES = {"dividend": {"amount": "dividend", "value": "dividend"}, "split": {"ratio": "split"}}


@dataclass(slots=True)
class Layout:
    titles: list[str]
    fields: dict[str, list[int]]  # the positions of each field's columns
    separator: str = ","
    skip: int = 0  # lines before the first row
    tickers: Sequence[str] = ()  # for each column, where symbols stand side by side


def parquet_layout(names: list[str], needs: Sequence[str]) -> Layout:
    titles, tickers = _two_levels(names)
    return Layout(titles, find_fields(titles, _MORE_NAMES.get(needs[0], {})), tickers=tickers)


def _two_levels(names: list[str]) -> tuple[list[str], list[str]]:
    """Titles and any tickers. pandas saves yfinance's columns under names like ('Open', 'SPY')."""
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in names]
    if not any(pairs):
        return names, []
    levels = [[pair[level] if pair else "" for pair in pairs] for level in (1, 2)]
    titles, tickers = sorted(levels, key=lambda level: -len(find_fields(level, {})))
    return [title or name for title, name in zip(titles, names, strict=True)], tickers


def csv_layout(path: Path, lines: list[str], needs: Sequence[str]) -> Layout:
    """The first line that is a header or, in a file without one, a bar."""
    nearest = Layout([], {})
    separators = _SEPARATORS + " " if needs == PRICES else _SEPARATORS
    for number, line in enumerate(lines):
        for separator in separators:
            cells = _cells(line, separator)
            fields = find_fields(cells, _MORE_NAMES.get(needs[0], {}))
            layout = Layout(cells, fields, separator, number + 1)
            dated = "time" in fields or needs == PRICES or cells[:1] == [""]
            if dated and len(cells) > 1 and not _missing(layout, needs):
                return _with_ticker_row(layout, lines)
            if len(fields) > max(1, len(nearest.fields)):
                nearest = layout
            if order := _usual_order(cells, needs):
                titled = any(len(_cells(above, separator)) > len(needs) for above in lines[:number])
                if titled or (needs != PRICES and len(cells) > 2):
                    break  # the columns' order cannot be assumed
                return Layout([""] * len(cells), order, separator, number)
    if nearest.fields:
        return _with_ticker_row(nearest, lines)
    if not "".join(lines).strip():
        if needs == PRICES:
            raise InputError(f"{path} is empty")
        return Layout(["", ""], {"time": [0], needs[0]: [1]}, skip=len(lines))
    raise InputError(
        f"{path} has no header in its first {HEAD_LINES} lines; "
        f"name its columns date, {', '.join(needs)}"
    )


def _usual_order(cells: list[str], needs: Sequence[str]) -> dict[str, list[int]]:
    """Where the fields would be with no header, if `cells` are a row of data."""
    row = re.match(rf"{_ROW_TIME}(\|[$\d.,:]+){{{len(needs)}}}", "|".join(cells))
    if not row:
        return {}
    times = ["time", "clock"] if row["clock"] else ["time"]
    return {field: [at] for at, field in enumerate([*times, *needs, "volume"][: len(cells)])}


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


def require_columns(path: Path, layout: Layout, needs: Sequence[str]) -> None:
    missing = _missing(layout, needs)
    if not layout.fields.get("time"):
        missing.insert(0, "date")
    if missing:
        raise InputError(
            f"{path} has no column for {', '.join(missing)}; "
            f"its columns are {', '.join(layout.titles)[:300]}"
        )
    for field, found in layout.fields.items():
        if len(found) > 1 and not layout.tickers:
            raise InputError(f"{path} has {len(found)} columns for {field}; keep one")
