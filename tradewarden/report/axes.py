"""Where a chart's ticks go, and what they say."""

import math
from bisect import bisect_left, bisect_right
from datetime import date, timedelta
from typing import Literal

Unit = Literal["number", "money", "percent"]

_EPOCH = date(1970, 1, 1)


def value_ticks(low: float, high: float, unit: Unit) -> list[tuple[float, str]]:
    """Round values that enclose `low` to `high`, with their labels."""
    if high - low <= abs(high) * 1e-9:
        room = abs(high) * 0.01 or 0.01
        low, high = low - room, high + room
    magnitude = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(s * magnitude for s in (1, 2, 5, 10) if (high - low) / (s * magnitude) <= 5.5)
    steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return [(n * step, _label(n * step, step, max(abs(low), abs(high)), unit)) for n in steps]


def log_ticks(low: float, high: float, unit: Unit) -> list[tuple[float, str]]:
    """As `value_ticks`, for positive values on a logarithmic scale. Each is at its logarithm."""
    ratio = high / low
    leads = (1, 2, 5) if ratio < 100 else (1, 3) if ratio < 3_000 else (1,)
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    rounds = [lead * 10.0**power for power in powers for lead in leads]
    enclosing = rounds[bisect_right(rounds, low) - 1 : bisect_left(rounds, high) + 1]
    return [(math.log10(value), _label(value, value, value, unit)) for value in enclosing]


def snug(
    ticks: list[tuple[float, str]], least: float, most: float
) -> tuple[list[tuple[float, str]], float, float]:
    """The ticks to draw and the axis's two ends, without an outer tick far beyond the values."""
    room = (most - least) * 0.06
    low, high = max(ticks[0][0], least - room), min(ticks[-1][0], most + room)
    inside = [tick for tick in ticks if low <= tick[0] <= high]
    return (inside, low, high) if len(inside) > 3 else (ticks, ticks[0][0], ticks[-1][0])


def _label(value: float, step: float, largest: float, unit: Unit) -> str:
    scale, suffix = _scale(step, largest, unit)
    digits = max(0, -math.floor(math.log10(step * scale) + 1e-9))
    if unit == "money" and not suffix and digits == 1:
        digits = 2
    if not value:
        digits, suffix = 0, "%" * (unit == "percent")
    prefix = ("-" if value < 0 else "") + ("$" if unit == "money" else "")
    return f"{prefix}{abs(value) * scale:,.{digits}f}{suffix}"


def _scale(step: float, largest: float, unit: Unit) -> tuple[float, str]:
    if unit == "percent":
        return 100, "%"
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if largest >= size and step >= size / 10:
            return 1 / size, suffix
    return 1, ""


def day_ticks(first: int, last: int) -> list[tuple[int, str]]:
    """At most eight round dates between two day numbers: years, months or days."""
    start, end = _EPOCH + timedelta(first), _EPOCH + timedelta(last)
    if last - first < 80:
        days = range(first, last + 1, next(s for s in (1, 2, 7, 14) if (last - first) / s < 8))
        return [(n, f"{(when := _EPOCH + timedelta(n)):%b} {when.day}") for n in days]
    months = range(start.year * 12 + start.month - (start.day == 1), end.year * 12 + end.month)
    step = next((s for s in (1, 2, 3, 6, 12, 24, 60) if len(months) / s <= 8), 240)
    dates = [date(month // 12, month % 12 + 1, 1) for month in months if month % step == 0]
    return [((d - _EPOCH).days, f"{d:%Y}" if step >= 12 else f"{d:%b %Y}") for d in dates]
