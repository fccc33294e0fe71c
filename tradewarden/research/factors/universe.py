"""Choosing and loading the symbols of a factor test, and what to doubt about them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np

from tradewarden.core.clock import DAY
from tradewarden.core.errors import InputError
from tradewarden.core.orders import is_crypto
from tradewarden.core.text import some
from tradewarden.market.calendar import Calendar, day_number
from tradewarden.market.series import BarSeries, BarSource, resample
from tradewarden.research.factors.ranks import MAX_SYMBOLS

_STALE_SECS = 10 * DAY  # a file that stops a few days short was only downloaded earlier


class Universe(NamedTuple):
    series: list[BarSeries]  # daily, in order of symbol, with nothing after the window
    digests: dict[str, str]  # of each symbol's whole history
    window_digests: dict[str, str]  # of `series`, which later bars do not change
    days_per_year: int
    warnings: list[str]


def load_universe(
    source: BarSource,
    calendar: Calendar,
    symbols: Sequence[str],
    end: date | None,
    start: date | None = None,
) -> Universe:
    """With no `symbols`, all that the source has: its stocks, if it has crypto as well."""
    names, warnings = sorted(set(symbols or source.symbols())), []
    coins = [name for name in names if is_crypto(name)]
    if 0 < len(coins) < len(names):
        if symbols:
            raise InputError("stocks and crypto close at different times: rank one kind at a time")
        warnings.append(f"Left out {some(coins)}: crypto is not ranked against stocks.")
        names = [name for name in names if name not in coins]
    if not 2 <= len(names) <= MAX_SYMBOLS:
        raise InputError(
            f"a factor ranks from 2 to {MAX_SYMBOLS:,} symbols against each other, not "
            f"{len(names)}; name them with --symbols A,B,C or give --data a folder of bar files"
        )
    hours, loaded = calendar.for_strategy(names), source.load(names, DAY, None, end)
    whole = [resample(loaded[name], DAY, hours) for name in names]
    cutoff = (day_number(end or date.max) + 1) * DAY
    series = [cut for one in whole if len((cut := known_before(one, cutoff)).starts)]
    if len(series) < 2:
        raise InputError(f"fewer than two of the symbols have bars{f' by {end}' if end else ''}")

    if source.synthetic:
        warnings.append("These prices are synthetic, so the result says nothing of real markets.")
    if _only_survivors(whole, start):
        warnings.append(
            "The universe holds only survivors: no symbol's history ends early. Those that failed "
            "or were delisted are missing, and survivorship bias can flatter the result."
        )
    if unpaid := [one.symbol for one in series if one.dividend_status == "missing" and not coins]:
        warnings.append(f"The data lists no dividends for {some(unpaid)}, so returns lack them.")
    warnings += [warning for one in series for warning in one.warnings]
    digests = {one.symbol: loaded[one.symbol].digest() for one in series}
    within = {one.symbol: one.digest() for one in series if one is not loaded[one.symbol]}
    return Universe(series, digests, digests | within, hours.days_per_year, warnings)


def known_before(series: BarSeries, instant: int) -> BarSeries:
    """The bars that were complete by `instant`."""
    stop = int(np.searchsorted(series.ends, instant, side="right"))
    if stop == len(series.starts):
        return series
    last = int(series.starts[stop - 1]) if stop else 0
    return replace(
        series,
        starts=series.starts[:stop],
        ends=series.ends[:stop],
        values=series.values[:, :stop],
        splits=tuple(split for split in series.splits if split.time <= last),
        dividends=tuple(paid for paid in series.dividends if paid.time <= last),
    )


def _only_survivors(series: Sequence[BarSeries], start: date | None) -> bool:
    """Of those still there at `start`. A few files that were downloaded later prove nothing."""
    ends = np.array([one.starts[-1] for one in series if len(one.starts)])
    ends = ends[ends >= (day_number(start) * DAY if start else 0)]
    return not ends.size or np.quantile(ends, 0.75, method="higher") - ends.min() < _STALE_SECS
