"""A vendor's bars on disk: one Parquet file for each symbol and bar length, prices as quoted."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
import numpy as np
import polars as pl

from tradewarden.core.clock import format_interval, parse_interval
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.files import write_atomically
from tradewarden.market.adjustments import Actions
from tradewarden.market.calendar import Ints
from tradewarden.market.series import Floats
from tradewarden.market.tape import COLUMNS

FORMAT_VERSION = 1
NO_ACTIONS = date.min  # the date of the note that a host listed no actions at all
_KEY = "tradewarden"

log = logging.getLogger(__name__)

Span = tuple[int, int]  # from one instant up to another


@dataclass(slots=True)
class History:
    """Bars as `make_series` takes them, and the stretches of time of which no bar is missing."""

    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    values: Floats = field(default_factory=lambda: np.empty((5, 0)))
    splits: Actions = field(default_factory=dict)
    dividends: Actions = field(default_factory=dict)
    notes: dict[date, str] = field(default_factory=dict)  # events that a backtest cannot apply
    spans: list[Span] = field(default_factory=list)

    def gaps(self, since: int, until: int) -> list[Span]:
        """The parts of a stretch that are not held."""
        gaps = []
        for start, end in self.spans:
            gaps.append((since, min(start, until)))
            since = max(since, end)
        return [(start, end) for start, end in (*gaps, (since, until)) if start < end]

    def cover(self, since: int, until: int) -> None:
        spans: list[Span] = []
        for start, end in sorted([*self.spans, (since, max(since, until))]):
            if spans and start <= spans[-1][1]:
                start, earlier_end = spans.pop()
                end = max(end, earlier_end)
            spans.append((start, end))
        self.spans = spans

    def forget_before(self, since: int) -> None:
        first = np.searchsorted(self.times, since)
        self.times, self.values = self.times[first:], self.values[:, first:]
        self.spans = [(max(start, since), end) for start, end in self.spans if end > since]

    def add(self, newer: "History") -> None:
        """Where both have a bar or an action, the newer one stands."""
        if len(newer.times):
            low, high = np.searchsorted(self.times, [newer.times[0], newer.times[-1] + 1])
            self.times = np.concatenate([self.times[:low], newer.times, self.times[high:]])
            self.values = np.hstack([self.values[:, :low], newer.values, self.values[:, high:]])
        self.splits |= newer.splits
        self.dividends |= newer.dividends
        self.notes |= newer.notes


class _Version(msgspec.Struct):
    version: int


class _Header(_Version):
    spans: list[Span]
    splits: Actions
    dividends: Actions
    notes: dict[date, str]


class BarCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def entries(self) -> Iterator[tuple[str, int]]:
        """Each symbol and bar length that has a file."""
        for path in sorted(self.folder.glob("[0-9]*[MHD]/*.parquet")):
            yield unquote(path.stem), parse_interval(path.parent.name)

    def read(self, symbol: str, seconds: int) -> History:
        """A missing or damaged file is an empty history, to be fetched again."""
        path = self._path(symbol, seconds)
        try:
            content = path.read_bytes()
            text = pl.read_parquet_metadata(io.BytesIO(content))[_KEY]
            if (version := msgspec.json.decode(text, type=_Version).version) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version} and this version reads {FORMAT_VERSION}; "
                    "upgrade tradewarden or delete the file"
                )
            header = msgspec.json.decode(text, type=_Header)
            frame = pl.read_parquet(content)
            times, values = frame["time"].dt.epoch("s"), frame.select(COLUMNS).to_numpy().T
        except FileNotFoundError:
            return History()
        except (OSError, KeyError, msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
            log.warning("ignoring a damaged price cache file, %s: %s", path, error)
            return History()
        return History(
            times.to_numpy(), values, header.splits, header.dividends, header.notes, header.spans
        )

    def write(self, symbol: str, seconds: int, history: History) -> None:
        """Only the bars inside the spans are kept: the others may still change."""
        kept = np.searchsorted(history.times, history.spans[-1][1] if history.spans else 0)
        times = pl.Series("time", history.times[:kept] * 1000).cast(pl.Datetime("ms", "UTC"))
        frame = pl.DataFrame([times, *map(pl.Series, COLUMNS, history.values[:, :kept])])
        header = _Header(
            FORMAT_VERSION, history.spans, history.splits, history.dividends, history.notes
        )
        frame.write_parquet(
            content := io.BytesIO(), metadata={_KEY: msgspec.json.encode(header).decode()}
        )
        try:
            write_atomically(self._path(symbol, seconds), content.getvalue())
        except OSError as error:
            raise DataError(f"cannot write the price cache in {self.folder}: {error}") from None

    def _path(self, symbol: str, seconds: int) -> Path:
        return self.folder / format_interval(seconds) / f"{quote(symbol, safe='')}.parquet"
