"""Data as it would stand if the world had stopped at one instant."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tradewarden.core.clock import DAY, HOUR, MINUTE
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import Hours, Ints
from tradewarden.market.columns import PRICES, TEXTS
from tradewarden.market.layout import Layout
from tradewarden.market.rows import read_rows
from tradewarden.market.series import CLOSE, OPEN, VOLUME, BarSeries, BarSource
from tradewarden.market.stamps import read_stamps
from tradewarden.market.table import is_parquet


def cut_series(series: BarSeries, instant: int) -> BarSeries:
    """Nothing after `instant` but one flat bar, so that the symbol does not look delisted.

    That bar is at its own open if it has begun, and at the last close if it has not.
    """
    complete = int(np.searchsorted(series.ends, instant, side="right"))
    count = complete + 1
    values = series.values[:, :count].copy()
    if complete < len(series.starts):
        last_close = values[CLOSE, complete - 1] if complete else 1.0
        price = values[OPEN, complete] if series.starts[complete] <= instant else last_close
        values[:VOLUME, complete], values[VOLUME, complete] = price, 0
    return replace(
        series,
        starts=series.starts[:count].copy(),
        ends=series.ends[:count].copy(),
        values=values,
        splits=tuple(split for split in series.splits if split.time <= instant),
        dividends=tuple(dividend for dividend in series.dividends if dividend.time <= instant),
    )


class CutSource:
    """`source` up to `instant`, or all of it while that is None."""

    def __init__(self, source: BarSource) -> None:
        self._source, self.name, self.synthetic = source, source.name, source.synthetic
        self._loaded: dict[tuple[str, int], BarSeries] = {}
        self.instant: int | None = None

    def symbols(self) -> list[str]:
        return self._source.symbols()

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        """Each series is loaded once, so every cut is of the same bars."""
        if new := [symbol for symbol in symbols if (symbol, seconds) not in self._loaded]:
            for symbol, series in self._source.load(new, seconds, start, end).items():
                self._loaded[symbol, seconds] = series
        whole = {symbol: self._loaded[symbol, seconds] for symbol in symbols}
        if self.instant is None:
            return whole
        return {symbol: cut_series(series, self.instant) for symbol, series in whole.items()}


class DatedFile(NamedTuple):
    """A file of prices, dividends or splits, with the instant at which each row was known."""

    path: Path
    layout: Layout
    lines: Ints  # counted from 1
    starts: Ints  # when each bar's open was known
    known_at: Ints

    def write_cut(self, instant: int, target: Path) -> None:
        """A copy in the file's own format, without its later rows.

        The next bar stays, made flat, because honest code looks up a signal under today's date.
        """
        later = self.known_at > instant
        kept: set[int] = set()
        begun = False
        if later.any() and "close" in self.layout.fields:
            start = self.starts[later].min()
            kept, begun = set((self.lines[self.starts == start] - 1).tolist()), start <= instant
        dropped = set((self.lines[later] - 1).tolist()) - kept
        if is_parquet(self.path):
            frame = pl.read_parquet(self.path, glob=False)
            for row in kept:
                for at, cell in self._flat(frame.row(row), begun).items():
                    if frame.dtypes[at].is_numeric():
                        frame[row, at] = cell
            frame = frame.filter(~np.isin(np.arange(len(frame)), list(dropped)))
            frame.write_parquet(target, metadata=_pandas_metadata(self.path))
        else:
            lines = self.path.read_bytes().splitlines(keepends=True)
            for row in kept:
                lines[row] = self._flat_line(lines[row].decode("latin-1"), begun).encode("latin-1")
            target.write_bytes(b"".join(x for at, x in enumerate(lines) if at not in dropped))

    def _flat(self, cells: Sequence[Any], begun: bool) -> dict[int, Any]:
        """New cells by position: prices at the open, or 1 if that is unknown, and the rest 0."""
        fields = self.layout.fields
        known = {at for field in (*TEXTS, "dividend", "split") for at in fields.get(field, ())}
        flat: dict[int, Any] = {at: 0 for at in range(len(cells)) if at not in known}
        opens = [cells[at] for at in fields.get("open", ()) if begun and at < len(cells)]
        for field, positions in fields.items():
            if field.removeprefix("adj_") in PRICES:  # one column for each symbol
                flat |= zip(positions, opens or [1] * len(positions), strict=False)
        return flat

    def _flat_line(self, line: str, begun: bool) -> str:
        separator, ending = self.layout.separator, line[len(line.rstrip("\r\n")) :]
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
        flat, text = self._flat(cells, begun), io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator=ending)
        writer.writerow(flat.get(at, cell) if cell else "" for at, cell in enumerate(cells))
        return text.getvalue()


def read_dated_file(path: Path, hours: Hours) -> DatedFile | None:
    """None for a file that holds something else."""
    actions = [(field,) for field in ("dividend", "split") if field in path.stem.lower()]
    for needs in (PRICES, *actions, ("close",)):
        with suppress(InputError):
            table = read_rows(path, needs)
            lines = table.frame["line"].to_numpy().astype(np.int64)
            if needs == ("close",) and not table.titles & {"close", "adjclose"}:
                return None  # a plain "price" may be the user's own, such as a planned limit
            if not len(lines):
                return DatedFile(path, table.layout, lines, lines, lines)
            stamps = read_stamps(table)
            gaps = np.diff(np.unique(stamps.written))
            if (stamps.written % DAY).any() and (not gaps.size or gaps.min() < 20 * HOUR):
                starts = stamps.instants(hours.zone)
                ends = starts + (gaps.min() if gaps.size else MINUTE)
            else:
                sessions = np.searchsorted(hours.days[:-1], stamps.dates(hours.zone) // DAY)
                starts = hours.opens[sessions]
                ends = hours.closes[sessions] if "close" in needs else starts
            return DatedFile(path, table.layout, lines, starts, ends)
    return None


def _pandas_metadata(path: Path) -> dict[str, str]:
    """What tells pandas which column is the index."""
    return {key: text for key, text in pl.read_parquet_metadata(path).items() if key == "pandas"}
