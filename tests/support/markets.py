"""Small hand-made markets."""

from datetime import date

import numpy as np

from tradewarden.core.clock import DAY
from tradewarden.core.errors import InputError
from tradewarden.market.series import make_series

FIRST = date(2024, 1, 2)


def rows_of(bars, volume):
    """A bar is a price, or (open, high, low, close) with an optional volume, or None for none."""
    full = ((bar,) * 4 if np.isscalar(bar) else bar for bar in bars if bar is not None)
    return np.array([(*bar, volume)[:5] for bar in full], dtype=float).reshape(-1, 5).T


def daily(calendar, symbol, bars, *, first=FIRST, volume=1e7, splits=None, dividends=None):
    """Bars on consecutive sessions. `splits` and `dividends` are keyed by a bar's index."""
    hours = calendar.for_symbol(symbol)
    start = hours.between(first, date(2059, 1, 1))[0]
    days = [hours.days[start + index] for index, bar in enumerate(bars) if bar is not None]
    return make_series(
        symbol,
        hours,
        DAY,
        np.array(days, dtype=np.int64) * DAY,
        rows_of(bars, volume),
        splits=[(hours.date_of(start + at), ratio) for at, ratio in (splits or {}).items()],
        dividends=[(hours.date_of(start + at), cash) for at, cash in (dividends or {}).items()],
        dividend_status="paid",
    )


def intraday(calendar, symbol, bars, *, seconds=60, first=FIRST, volume=1e6):
    """Bars that follow one another through as many sessions as they fill."""
    hours = calendar.for_symbol(symbol)
    session, starts = hours.between(first, date(2059, 1, 1))[0], []
    while len(starts) < len(bars):
        starts += hours.wakes(session, seconds)
        session += 1
    times = np.array([t for t, bar in zip(starts, bars, strict=False) if bar is not None])
    return make_series(symbol, hours, seconds, times, rows_of(bars, volume), dividend_status="paid")


class FixedSource:
    name, synthetic = "fixed", False

    def __init__(self, *series):
        self.series = {each.symbol: each for each in series}

    def symbols(self):
        return list(self.series)

    def load(self, symbols, seconds, start=None, end=None):
        if unknown := set(symbols) - set(self.series):
            raise InputError(f"no bars for {', '.join(unknown)}")
        return {symbol: self.series[symbol] for symbol in symbols}
