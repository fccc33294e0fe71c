"""Splits and dividends: what a source has already worked into its prices, and undoing that."""

from collections.abc import Mapping
from datetime import date, timedelta
from fractions import Fraction

import numpy as np

from tradewarden.core.clock import DAY
from tradewarden.market.calendar import FIRST_DAY, Ints, day_number
from tradewarden.market.series import CLOSE, OPEN, VOLUME, BarSeries, Floats

Actions = dict[date, float]  # by ex-date: new shares per old one, or cash per share

_CLEAR_SPLIT = np.log(1.19)  # a smaller one cannot be told from an ordinary night's move
_LIKELY_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])


def date_of(midnight: int) -> date:
    return FIRST_DAY + timedelta(int(midnight) // DAY)


def _first_bar_of(day: date, times: Ints) -> int:
    return int(np.searchsorted(times, day_number(day) * DAY))


def within(actions: Mapping[date, float], times: Ints) -> Actions:
    """Those that fall between two of the bars."""
    first, last = date_of(times[0]), date_of(times[-1])
    return {day: value for day, value in actions.items() if first < day <= last}


def split_jumps(times: Ints, values: Floats, splits: Actions) -> dict[date, float]:
    """How much of each clear split its night's move shows: 1 in raw prices, 0 in adjusted ones."""
    jumps = {}
    for day, ratio in splits.items():
        if abs(size := np.log(ratio)) > _CLEAR_SPLIT:
            at = _first_bar_of(day, times)
            jumps[day] = float(np.log(values[CLOSE, at - 1] / values[OPEN, at]) / size)
    return jumps


def undo_splits(
    times: Ints, values: Floats, splits: Actions, dividends: Actions
) -> tuple[Floats, Actions]:
    """Split-adjusted bars and dividends as they were really quoted and paid."""
    values, dividends = values.copy(), dict(dividends)
    for ex_date, ratio in splits.items():
        before = _first_bar_of(ex_date, times)
        values[:VOLUME, :before] *= ratio
        values[VOLUME, :before] /= ratio
        dividends.update({d: round(x * ratio, 8) for d, x in dividends.items() if d < ex_date})
    return values, dividends


def implied_actions(
    times: Ints, closes: Floats, adjusted: Floats, shown_splits: Actions
) -> tuple[Actions, Actions]:
    """The further splits, and the dividends, that explain an adjusted close."""
    factors = adjusted / closes
    steps = factors[1:] / factors[:-1]
    ratios = np.ones(len(steps))
    for day, ratio in shown_splits.items():
        ratios[_first_bar_of(day, times) - 1] = ratio
    noise = 1e-5 + _last_digit(adjusted) / adjusted[:-1] + _last_digit(closes) / closes[:-1]
    splits: Actions = {}
    dividends: Actions = {}
    for at in np.flatnonzero(np.abs(steps / ratios - 1) > noise):
        day, step, ratio = date_of(times[at + 1]), float(steps[at]), float(ratios[at])
        if ratio == 1 and (found := _simple_ratio(step)):
            splits[day] = ratio = found
        if step / ratio - 1 > noise[at]:
            dividends[day] = round(float(closes[at]) * (1 / ratio - 1 / step), 4)
    return splits, dividends


def _last_digit(prices: Floats) -> float:
    """The unit that prices were rounded to; a cent at most."""
    for decimals in range(2, 7):
        if np.allclose(prices, prices.round(decimals), rtol=1e-12, atol=0, equal_nan=True):
            return 10.0**-decimals
    return 0.0


def _simple_ratio(step: float) -> float | None:
    """The split that a step stands for, allowing for a dividend on the same day."""
    size = max(step, 1 / step)
    ratio = float(Fraction(size).limit_denominator(4 if size < 3 else 1))
    if ratio == 1 or abs(size / ratio - 1) > 0.02:
        return step if step < 0.9 else None  # no dividend lowers the factor
    return ratio if step > 1 else 1 / ratio


def unlisted_splits(series: BarSeries) -> list[str]:
    """A warning about overnight jumps that are the size of a split that nobody listed."""
    jumps = series.values[CLOSE, :-1] / series.values[OPEN, 1:]
    if series.splits:
        factors = series.split_factors()
        jumps *= factors[:-1] / factors[1:]
    days = [
        str(date_of(series.starts[at + 1]))
        for at in np.flatnonzero((jumps > 1.85) | (jumps < 1 / 1.85))
        if np.abs(max(jumps[at], 1 / jumps[at]) / _LIKELY_RATIOS - 1).min() < 0.07
        and not _is_news(series, int(at) + 1)
    ]
    if not days:
        return []
    return [
        f"{series.symbol} jumps overnight as if it had split on {', '.join(days[:5])}, but the "
        "data lists no split there, so the jump counts as a gain or loss"
    ]


def _is_news(series: BarSeries, at: int) -> bool:
    """A split leaves the money traded about the same. A crash or a takeover multiplies it."""
    turnover = np.prod(series.values[CLOSE:, max(0, at - 20) : at + 1], axis=0)
    return bool(turnover[-1] > 5 * np.median(turnover[:-1]))
