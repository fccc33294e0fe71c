"""Where a chart's ticks go, and what they say."""

import math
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
    scale, suffix = _scale(step, max(abs(low), abs(high)), unit)
    digits = max(0, -math.floor(math.log10(step * scale) + 1e-9))
    prefix = "$" if unit == "money" else ""
    return [
        (n * step, f"{'-' if n < 0 else ''}{prefix}{abs(n) * step * scale:,.{digits}f}{suffix}")
        for n in steps
    ]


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
