"""Small seeded universes of daily bars, for factor tests."""

from datetime import date

import numpy as np

from tradewarden.core.clock import DAY
from tradewarden.market.series import make_series

FIRST_DAY = date(2015, 1, 2)


class MemorySource:
    synthetic = False

    def __init__(self, series, name="memory"):
        self.series, self.name = {one.symbol: one for one in series}, name

    def symbols(self):
        return list(self.series)

    def load(self, symbols, seconds, start, end):
        return {symbol: self.series[symbol] for symbol in symbols}


def day_of(hours, row):
    return hours.date_of(hours.between(FIRST_DAY, date.max).start + row)


def bars(hours, symbol, closes, opens=None, *, first=0, volumes=1e9, **actions):
    """Bars from the `first`th session of 2015 on. A NaN close is a day with no bar."""
    closes = np.asarray(closes, dtype=float)
    opens = closes if opens is None else np.asarray(opens, dtype=float)
    start = hours.between(FIRST_DAY, date.max).start + first
    times, kept = hours.days[start : start + len(closes)] * DAY, ~np.isnan(closes)
    high, low = np.maximum(opens, closes), np.minimum(opens, closes)
    values = np.stack([opens, high, low, closes, np.broadcast_to(volumes, closes.shape)])
    return make_series(
        symbol, hours, DAY, times[kept], values[:, kept], dividend_status="paid", **actions
    )


def random_walks(hours, symbols, days, seed, carry=0.0):
    """Each day's move repeats `carry` of the previous day's; with none, nothing is predictable."""
    random = np.random.default_rng(seed)
    gaps, moves = random.normal(0, [[[0.004]], [[0.015]]], (2, days, symbols))
    for day in range(1, days):
        moves[day] += carry * moves[day - 1]
    closes = 100 * np.cumprod((1 + gaps) * (1 + moves), axis=0)
    opens, volumes = closes / (1 + moves), random.lognormal(20, 0.3, closes.shape).round()
    return [
        bars(hours, f"S{n:02}", closes[:, n], opens[:, n], volumes=volumes[:, n])
        for n in range(symbols)
    ]
