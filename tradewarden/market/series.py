"""One symbol's whole history, on its market's hours. Only the as-of view hands it out."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tradewarden.core.clock import DAY, MINUTE, format_interval
from tradewarden.core.errors import InputError
from tradewarden.core.money import to_decimal
from tradewarden.market.calendar import Hours, Ints, day_number

Floats = NDArray[np.float64]
OPEN, HIGH, LOW, CLOSE, VOLUME = range(5)

# Dividends are "paid" as cash, already "in_prices", or "missing" from the returns.
DividendStatus = Literal["paid", "in_prices", "missing"]


class Split(NamedTuple):
    time: int  # the open of the ex-date
    new: int
    old: int


class Dividend(NamedTuple):
    time: int  # the open of the ex-date
    amount: Decimal  # per share as of that day, after any split of the same day


@dataclass(frozen=True, slots=True)
class BarSeries:
    """Bars in time order. Prices and volumes are as quoted; an unknown volume is NaN."""

    symbol: str
    seconds: int  # the bar length; DAY for daily bars
    starts: Ints  # a daily bar starts at the session's open
    ends: Ints  # when each bar is complete; never after the close
    values: Floats  # five rows: OPEN, HIGH, LOW, CLOSE, VOLUME
    splits: tuple[Split, ...] = ()
    dividends: tuple[Dividend, ...] = ()
    dividend_status: DividendStatus = "missing"
    warnings: tuple[str, ...] = ()  # what a reader of the report should know about this data

    def split_factors(self) -> Floats:
        """For each bar, what one share from before the first split had become by then."""
        factors = np.ones(len(self.starts))
        for split in self.splits:
            factors[np.searchsorted(self.starts, split.time) :] *= split.new / split.old
        return factors

    def total_return(self) -> Floats:
        """At each close, the worth of one original share with its dividends reinvested."""
        closes, growth = self.values[CLOSE], np.ones(len(self.starts))
        at = self.starts.searchsorted([dividend.time for dividend in self.dividends])
        amounts = np.array([float(dividend.amount) for dividend in self.dividends])
        within = (at > 0) & (at < len(closes))
        np.add.at(growth, at[within], amounts[within] / closes[at[within]])
        worth: Floats = closes * self.split_factors() * np.cumprod(growth)
        return worth

    def digest(self) -> str:
        content = hashlib.sha256(repr((self.seconds, self.splits, self.dividends)).encode())
        content.update(self.starts.tobytes())
        content.update(self.values.tobytes())
        return content.hexdigest()


class BarSource(Protocol):
    """Where bars come from: files, a vendor or the synthetic market."""

    @property
    def name(self) -> str: ...

    @property
    def synthetic(self) -> bool: ...

    def symbols(self) -> list[str]:
        """All that it has, or nothing if it cannot list them."""

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        """Bars no longer than `seconds` where it has them, with history from before `start`.

        Raises `InputError` for an unknown symbol and `DataError` when a vendor fails.
        """


def make_series(
    symbol: str,
    hours: Hours,
    seconds: int,
    times: Ints,
    values: Floats,
    *,
    splits: Iterable[tuple[date, float]] = (),
    dividends: Iterable[tuple[date, float]] = (),
    dividend_status: DividendStatus = "missing",
    warnings: Iterable[str] = (),
) -> BarSeries:
    """Put sorted bars on `hours`, leaving out those outside the regular session.

    `times` are the bars' starts; for daily bars, midnight UTC of each date. A split's ratio is
    new shares per old one.
    """
    if seconds == DAY:
        session = np.searchsorted(hours.days, times // DAY).clip(max=len(hours.days) - 1)
        regular = hours.days[session] == times // DAY
        starts, ends = hours.opens[session], hours.closes[session]
    else:
        session = sessions_of(times, hours)
        regular = (session >= 0) & (times < hours.closes[session])
        starts, ends = times, np.minimum(times + seconds, hours.closes[session])
    if not regular.all():
        starts, ends, values = starts[regular], ends[regular], values[:, regular]

    def ex_open(day: date) -> int:
        return hours.around(day_number(day) * DAY + DAY // 2)[0]  # no session is over by noon UTC

    return BarSeries(
        symbol,
        seconds,
        starts,
        ends,
        np.ascontiguousarray(values, dtype=np.float64),
        tuple(sorted(Split(ex_open(day), *_whole_ratio(ratio)) for day, ratio in splits)),
        tuple(sorted(Dividend(ex_open(day), to_decimal(amount)) for day, amount in dividends)),
        dividend_status,
        tuple(warnings),
    )


def sessions_of(times: Ints, hours: Hours) -> Ints:
    """For each time, the session that opened last."""
    return np.searchsorted(hours.opens, times, side="right") - 1


def session_seconds(hours: Hours) -> int:
    """The length of a session that does not close early."""
    return DAY if hours.always_open else 390 * MINUTE


def _whole_ratio(ratio: float) -> tuple[int, int]:
    """The simplest new-for-old that a ratio printed to a few digits stands for."""
    for largest in (10, 100, 1000, 10**6):
        fraction = Fraction(ratio).limit_denominator(largest)
        if abs(fraction / ratio - 1) < 2e-4:
            break
    return fraction.numerator, fraction.denominator


def resample(series: BarSeries, seconds: int, hours: Hours) -> BarSeries:
    """Longer bars, counted from each session's open. The last of a day may be short."""
    if seconds == series.seconds:
        return series
    if seconds % series.seconds:
        raise InputError(
            f"{series.symbol} has {format_interval(series.seconds)} bars, which do not make "
            f"{format_interval(seconds)} bars; use finer data or a longer sleeptime"
        )
    if not len(series.starts):
        return replace(series, seconds=seconds)
    session = sessions_of(series.starts, hours)
    buckets = series.starts - (series.starts - hours.opens[session]) % seconds
    first = np.flatnonzero(np.diff(buckets, prepend=-1))
    last = np.append(first[1:], len(buckets)) - 1
    fine = series.values
    values = [
        fine[OPEN, first],
        np.maximum.reduceat(fine[HIGH], first),
        np.minimum.reduceat(fine[LOW], first),
        fine[CLOSE, last],
        np.add.reduceat(fine[VOLUME], first),
    ]
    ends = np.minimum(buckets[first] + seconds, hours.closes[session[first]])
    ends = np.maximum(ends, series.ends[last])  # a source bar may straddle the boundary
    return replace(
        series, seconds=seconds, starts=buckets[first], ends=ends, values=np.stack(values)
    )
