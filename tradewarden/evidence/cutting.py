"""Data as it would stand if the world had stopped at one instant."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tradewarden.core.clock import DAY, HOUR, MINUTE
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import Hours, Ints
from tradewarden.market.columns import PRICES
from tradewarden.market.reader import read_rows
from tradewarden.market.series import CLOSE, OPEN, VOLUME, BarSeries, BarSource
from tradewarden.market.stamps import read_stamps

PARQUET_SUFFIXES = (".parquet", ".pq")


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
    """A file of bars, dividends or splits, with the instant at which each row was known."""

    path: Path
    lines: Ints  # counted from 1
    known_at: Ints

    def write_cut(self, instant: int, target: Path) -> None:
        """A copy in the file's own format, without its later rows."""
        later = self.lines[self.known_at > instant] - 1
        if self.path.suffix.lower() in PARQUET_SUFFIXES:
            frame = pl.read_parquet(self.path, glob=False)
            kept = frame.filter(~np.isin(np.arange(len(frame)), later))
            kept.write_parquet(target, metadata=_pandas_metadata(self.path))
        else:
            lines, dropped = self.path.read_bytes().splitlines(keepends=True), set(later.tolist())
            target.write_bytes(b"".join(x for at, x in enumerate(lines) if at not in dropped))


def read_dated_file(path: Path, hours: Hours) -> DatedFile | None:
    """None for a file that holds something else."""
    actions = [(field,) for field in ("dividend", "split") if field in path.stem.lower()]
    for needs in (PRICES, *actions):
        with suppress(InputError):
            table = read_rows(path, needs)
            lines = table.frame["line"].to_numpy().astype(np.int64)
            if not len(lines):
                return DatedFile(path, lines, lines)
            stamps = read_stamps(table)
            gaps = np.diff(np.unique(stamps.written))
            if (stamps.written % DAY).any() and (not gaps.size or gaps.min() < 20 * HOUR):
                length = gaps.min() if gaps.size else MINUTE
                return DatedFile(path, lines, stamps.instants(hours.zone) + length)
            sessions = np.searchsorted(hours.days[:-1], stamps.dates(hours.zone) // DAY)
            return DatedFile(
                path, lines, (hours.closes if needs == PRICES else hours.opens)[sessions]
            )
    return None


def _pandas_metadata(path: Path) -> dict[str, str]:
    """What tells pandas which column is the index."""
    return {key: text for key, text in pl.read_parquet_metadata(path).items() if key == "pandas"}
