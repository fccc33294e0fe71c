"""A seeded synthetic market with made-up tickers, for trying the product with no data."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np

from tradewarden.core.clock import DAY, MINUTE
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import Calendar, Hours
from tradewarden.market.series import BarSeries, Floats, make_series, resample

FIRST_DAY, LAST_DAY = date(2020, 1, 1), date(2024, 12, 31)
_QUARTER = 63  # sessions


class Profile(NamedTuple):
    """Rates are fractions a year."""

    price: float
    drift: float
    volatility: float
    dividend_yield: float
    volume: float
    split: tuple[date, int] | None = None


PROFILES = {
    "DEMO": Profile(100, 0.10, 0.15, 0.016, 40e6),
    "GROWTH": Profile(180, 0.22, 0.30, 0, 12e6, (date(2023, 6, 5), 4)),
    "STEADY": Profile(55, 0.07, 0.11, 0.035, 6e6),
    "CYCLIC": Profile(40, 0.03, 0.26, 0.02, 4e6),
    "FADING": Profile(90, -0.12, 0.28, 0, 3e6),
    "CASHLIKE": Profile(50, 0.03, 0.003, 0.03, 8e6),
    "PLAY/USD": Profile(2000, 0.25, 0.55, 0, 2e5),
}


class SampleSource:
    """The same prices on every run. Intraday bars add up to the daily ones."""

    name = "sample"
    synthetic = True

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar

    def symbols(self) -> list[str]:
        return list(PROFILES)

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        if unknown := [symbol for symbol in symbols if symbol not in PROFILES]:
            raise InputError(
                f"the sample market has no {', '.join(unknown)}; its made-up tickers are "
                f"{', '.join(PROFILES)}. For real prices use --data yahoo, --data alpaca "
                "or --data with a file or folder of bars"
            )
        return {symbol: self._series(symbol, seconds) for symbol in symbols}

    def _series(self, symbol: str, seconds: int) -> BarSeries:
        hours = self._calendar.for_symbol(symbol)
        random = np.random.RandomState(zlib.crc32(symbol.encode()))  # a stream that never changes
        daily = _daily(symbol, hours, random)
        return daily if seconds >= DAY else resample(_minutes(daily, random), seconds, hours)


def _daily(symbol: str, hours: Hours, random: np.random.RandomState) -> BarSeries:
    profile, sessions = PROFILES[symbol], hours.between(FIRST_DAY, LAST_DAY)
    count, year = len(sessions), hours.days_per_year
    sigma = profile.volatility / year**0.5

    # Rises of a few months take turns with shorter, steeper dips.
    rising = np.arange(count) % 2 == 0
    lengths = np.where(rising, random.randint(40, 110, count), random.randint(12, 40, count))
    trend = np.repeat(np.where(rising, 0.13, -0.36), lengths)[:count]
    gaps = 0.4 * sigma * random.standard_normal(count)
    moves = sigma * (trend + 0.85 * random.standard_normal(count))
    moves += profile.drift / year - (gaps + moves).mean()
    ex_days = np.arange(_QUARTER - 10, count if profile.dividend_yield else 0, _QUARTER)
    gaps[ex_days] -= profile.dividend_yield / 4

    closes = profile.price * np.exp(np.cumsum(gaps + moves))
    opens = closes / np.exp(moves)
    reach = np.exp(0.4 * sigma * np.abs(random.standard_normal((2, count))))
    highs, lows = np.maximum(opens, closes) * reach[0], np.minimum(opens, closes) / reach[1]
    volumes = profile.volume * random.lognormal(0, 0.25, count) * (0.7 + np.abs(moves) / sigma / 3)
    values = np.stack([opens, highs, lows, closes, volumes])
    if profile.split:
        day, ratio = profile.split
        after = hours.between(day, day).start - sessions.start
        values[:4, after:] /= ratio
        values[4, after:] *= ratio
    values[:4], values[4] = values[:4].round(2), values[4].round()
    quarterly = profile.dividend_yield / 4
    return make_series(
        symbol,
        hours,
        DAY,
        hours.days[sessions.start : sessions.stop] * DAY,
        values,
        splits=[profile.split] if profile.split else [],
        dividends=[
            (hours.date_of(sessions[at]), round(float(closes[at - 1]) * quarterly, 2))
            for at in ex_days
        ],
        dividend_status="paid",
    )


def _minutes(daily: BarSeries, random: np.random.RandomState) -> BarSeries:
    """A random path through each day, from its open to its close, that touches both extremes."""
    counts = -((daily.starts - daily.ends) // MINUTE)
    firsts = np.cumsum(counts) - counts
    day = np.repeat(np.arange(len(counts)), counts)
    minute = np.arange(len(day)) - firsts[day]
    progress = (minute + 1) / counts[day]
    opening, high, low, closing, volume = daily.values[:, day]

    steps = random.standard_normal(len(day))
    walk = np.cumsum(steps)
    walk -= (walk - steps)[firsts][day]
    walk -= progress * walk[firsts + counts - 1][day]
    path = opening + progress * (closing - opening) + walk * (high - low) / (2 * counts[day] ** 0.5)
    closes = np.clip(path, low, high).round(2)
    opens = np.roll(closes, 1)
    opens[firsts] = opening[firsts]

    def stretched(pick: np.ufunc, extreme: Floats) -> Floats:
        edge: Floats = pick(opens, closes)
        return np.where(edge == pick.reduceat(edge, firsts)[day], extreme, edge)

    traded = np.round(volume * progress) - np.round(volume * (minute / counts[day]))
    values = [opens, stretched(np.maximum, high), stretched(np.minimum, low), closes, traded]
    starts = daily.starts[day] + minute * MINUTE
    ends = np.minimum(starts + MINUTE, daily.ends[day])
    return replace(daily, seconds=MINUTE, starts=starts, ends=ends, values=np.stack(values))
