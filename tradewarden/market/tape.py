"""A series with a cursor: the one place that decides how much of it is known."""

from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tradewarden.market.calendar import Hours, Ints
from tradewarden.market.series import (
    CLOSE,
    HIGH,
    LOW,
    OPEN,
    VOLUME,
    BarSeries,
    Dividend,
    Floats,
    Split,
)

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("open", "high", "low", "close", "volume")
NEVER = 2**62
VOLUME_WINDOW = 20


@dataclass(slots=True)
class Bars:
    """Completed bars, oldest first, adjusted for the splits known so far. A private copy."""

    symbol: str
    times: Ints  # the start of each bar
    values: Floats
    zone: tzinfo
    seconds: int  # the length of a bar

    def __len__(self) -> int:
        return len(self.times)

    @property
    def open(self) -> Floats:
        return self.values[OPEN, :]

    @property
    def high(self) -> Floats:
        return self.values[HIGH, :]

    @property
    def low(self) -> Floats:
        return self.values[LOW, :]

    @property
    def close(self) -> Floats:
        return self.values[CLOSE, :]

    @property
    def volume(self) -> Floats:
        return self.values[VOLUME, :]

    @property
    def df(self) -> "pd.DataFrame":
        import pandas as pd

        index = pd.DatetimeIndex(self.times.view("datetime64[s]"), tz="UTC", name="time")
        return pd.DataFrame(self.values.T, index.tz_convert(self.zone), _column_index().copy())


@cache
def _column_index() -> "pd.Index[str]":
    """Building it costs as much as the rest of a frame."""
    import pandas as pd

    return pd.Index(COLUMNS)


class Tape:
    """After `seek(now)`, the first `count` bars are complete and `factor` holds the splits."""

    __slots__ = (
        "_factors",
        "actions",
        "closes",
        "count",
        "derived",
        "ends",
        "factor",
        "hours",
        "in_todays_shares",
        "opens",
        "over_at",
        "series",
        "starts",
        "time",
    )

    def __init__(self, series: BarSeries, hours: Hours) -> None:
        self.series, self.hours = series, hours
        # Memory views give plain numbers by index, far quicker than arrays do.
        self.starts: Any = np.append(series.starts, NEVER).data
        self.ends: Any = np.append(series.ends, NEVER).data
        self.opens: Any = series.values[OPEN].data
        self.closes: Any = series.values[CLOSE].data
        self._factors = series.split_factors() if series.splits else None
        actions: list[Split | Dividend] = [*series.splits, *series.dividends]
        self.actions = sorted(actions, key=lambda action: action.time)  # a day's split is first
        self.derived: dict[Hashable, Any] = {}  # values computed once for the whole series
        self.in_todays_shares: dict[Hashable, Any] = {}  # the same, but dropped at each split
        self.time, self.count, self.factor = -1, 0, 1.0
        # The first open after the very last bar.
        last = hours.latest(self.starts[-2]) if len(series.starts) else None
        self.over_at = NEVER if last is None else hours.bounds(last + 1)[0]

    def seek(self, now: int) -> None:
        """A repeat is harmless, so callers test `time` by identity, which is quickest.

        Threads may race here: each sets what any other would.
        """
        count, ends = self.count, self.ends
        if now < self.time:
            self.count = bisect_right(ends, now)
        elif ends[count] <= now:
            self.count = count + 1 if now < ends[count + 1] else bisect_right(ends, now)
        if self._factors is not None:
            factor = 1.0
            for split in self.series.splits:
                if split.time <= now:
                    factor *= split.new / split.old
            if factor != self.factor:
                self.in_todays_shares, self.factor = {}, factor
        self.time = now

    def continuous(self) -> Floats:
        """The whole series in shares from before any split; a bar depends on nothing later.

        Divide a price by `factor`, or multiply a volume by it, for today's shares.
        """
        if self._factors is None:
            return self.series.values
        return _adjust(self.series.values.copy(), self._factors)

    def last_close(self) -> float | None:
        if not self.count:
            return None
        close: float = self.closes[self.count - 1]
        if self._factors is None:
            return close
        return close * float(self._factors[self.count - 1] / self.factor)

    def window(self, length: int) -> Bars:
        series, count = self.series, self.count
        known = slice(count - length if count > length else 0, count)
        values = series.values[:, known].copy()
        if self._factors is not None:
            _adjust(values, self._factors[known] / self.factor)
        return Bars(
            series.symbol, series.starts[known].copy(), values, self.hours.zone, series.seconds
        )

    def average_volume(self, count: int) -> float | None:
        """Of the known volumes among the 20 bars before bar `count`, in today's shares."""
        averages = self.derived.get("volume")
        if averages is None:
            volume = self.continuous()[VOLUME]
            known = ~np.isnan(volume)
            with np.errstate(invalid="ignore"):
                means = _trailing_sums(np.where(known, volume, 0)) / _trailing_sums(known)
            averages = self.derived["volume"] = means.data
        average: float = averages[count]
        return average * self.factor if average == average else None


def _trailing_sums(values: Any) -> Floats:
    """Item `n` is the sum of the window that ends before value `n`."""
    sums = np.zeros(VOLUME_WINDOW + 1 + len(values))
    np.cumsum(values, out=sums[VOLUME_WINDOW + 1 :])
    return sums[VOLUME_WINDOW:] - sums[:-VOLUME_WINDOW]


def _adjust(values: Floats, factors: Floats) -> Floats:
    values[:VOLUME] *= factors
    values[VOLUME] /= factors
    return values
