"""A universe's daily bars, laid out for computing across symbols."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tradewarden.core.clock import DAY
from tradewarden.market.calendar import Ints
from tradewarden.market.series import CLOSE, OPEN, BarSeries, Floats

Mask = NDArray[np.bool_]


class Panel:
    """A column has one value for each bar, symbol after symbol. A grid is days by symbols."""

    def __init__(self, series: Sequence[BarSeries]) -> None:
        self.series = series
        self.lengths = [len(one.starts) for one in series]
        days = np.concatenate([one.starts for one in series]) // DAY
        traded = np.bincount(days) > 0
        self.days: Ints = np.flatnonzero(traded)  # counted from 1970
        self.day: Ints = (np.cumsum(traded) - 1)[days]  # each bar's row in a grid
        self.symbol: Ints = np.repeat(np.arange(len(series)), self.lengths)

    def column(self, field: int) -> Floats:
        """As quoted."""
        return _joined(one.values[field] for one in self.series)

    @cached_property
    def adjustment(self) -> Floats:
        """What multiplies a price to make it continuous through splits and dividends so far."""
        return _joined(one.total_return() / one.values[CLOSE] for one in self.series)

    @cached_property
    def splits(self) -> Floats:
        return _joined(one.split_factors() for one in self.series)

    def grid(self, column: Floats) -> Floats:
        """NaN where a symbol has no bar."""
        grid = np.full((len(self.days), len(self.series)), np.nan)
        grid.ravel()[self._cells] = column
        return grid

    def prices(self) -> tuple[Floats, Floats, Mask]:
        """Adjusted opens and closes, and where there was a bar.

        A day with no bar has the last close as both its prices; before the first bar they are 1.
        """
        opens = self.grid(self.column(OPEN) * self.adjustment)
        closes = self.grid(self.column(CLOSE) * self.adjustment)
        absent = np.isnan(closes)
        for day in np.flatnonzero(absent.any(axis=1)):
            np.copyto(closes[day], closes[day - 1] if day else 1.0, where=absent[day])
        np.copyto(opens, closes, where=absent)
        return opens, closes, ~absent

    def listed(self) -> Mask:
        """From each symbol's first bar to its last."""
        stops, rows = np.cumsum(self.lengths), np.arange(len(self.days))[:, None]
        listed: Mask = (self.day[stops - self.lengths] <= rows) & (rows <= self.day[stops - 1])
        return listed

    @cached_property
    def _cells(self) -> Ints:
        return self.day * len(self.series) + self.symbol


def _joined(parts: Iterable[Floats]) -> Floats:
    return np.concatenate(list(parts))
