"""Charts, drawn here as SVG that stretches to its card and takes its colours from the theme."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeGuard

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from tradewarden.core.clock import DAY
from tradewarden.report import figures
from tradewarden.report.axes import Unit, day_ticks, log_ticks, snug, value_ticks
from tradewarden.report.pages import empty, part
from tradewarden.report.statistics import Floats

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    values: Floats  # one for each of the chart's times; NaN where there is none
    colour: str = "accent"  # accent, muted, good, bad, warn or violet
    filled: bool = False  # shade down, or up, to zero


class Mark(NamedTuple):
    day: float  # since 1970; a whole number is that day's close
    value: float
    kind: str  # buy, sell or denied
    label: str
    order_id: str = ""


def line_chart(
    times: ArrayLike,
    lines: Sequence[Line],
    *,
    unit: Unit = "number",
    short: bool = False,
    marks: Sequence[Mark] = (),
    dividers: Sequence[tuple[int, str]] = (),
) -> Markup:
    """Daily values against instants. `dividers` are labelled vertical rules.

    Positive values that vary more than tenfold get a logarithmic scale, unless they are rates.
    """
    days = np.asarray(times, dtype=np.int64) // DAY
    lines = [line for line in lines if np.isfinite(line.values).any()]
    if len(days) < 2 or not lines:
        return empty("There is too little data to draw yet.")
    first, span = int(days[0]), max(1, int(days[-1] - days[0]))
    floors = [0.0] if any(line.filled for line in lines) else []
    values = np.concatenate([*(line.values for line in lines), [m.value for m in marks], floors])
    values = values[np.isfinite(values)]
    least, most = float(values.min()), float(values.max())
    logarithmic = unit != "percent" and 0 < least < most / 10
    ticks = (log_ticks if logarithmic else value_ticks)(least, most, unit)
    level = np.log10 if logarithmic else np.positive
    ticks, low, high = snug(ticks, float(level(least)), float(level(most)))
    # Points keep their real values, times a power of ten, so the page can read them back.
    scale = 10.0 ** (2 - math.floor(math.log10(max(abs(low), abs(high)))))

    def across(day: float) -> float:
        return round((day - first) / span * 100, 3)

    def down(value: float) -> float:
        return round((high - value) / (high - low) * 100, 2)

    return part(
        "line_chart",
        lines=[(line, *_points(days - first, level(line.values) * -scale)) for line in lines],
        box=f"0 {-high * scale:.9g} {span} {(high - low) * scale:.9g}",
        first=first,
        scale=scale,
        logarithmic=logarithmic,
        unit=unit,
        short=short,
        rows=[(down(value), label) for value, label in ticks],
        columns=[(across(day), label) for day, label in day_ticks(first, first + span)],
        marks=[
            (across(max(mark.day, first)), down(float(level(mark.value))), mark) for mark in marks
        ],
        kinds=sorted({mark.kind for mark in marks}),
        dividers=[(across(time // DAY), label) for time, label in dividers],
    )


def _points(xs: ArrayLike, ys: Floats) -> tuple[Markup, int, int]:
    """A polyline's points, and the first and last x."""
    known = np.isfinite(ys)
    across = np.asarray(xs)[known].tolist()
    points = " ".join(map("{},{:.8g}".format, across, ys[known].tolist()))
    return Markup(points), across[0], across[-1]


def bar_chart(
    labels: Sequence[str], values: Sequence[float | None], *, unit: Unit = "number"
) -> Markup:
    """A few labelled bars, up or down from zero."""
    known = [value for value in values if _is_known(value)]
    if not known:
        return empty("There is too little data to draw.")
    ticks = value_ticks(min(0, *known), max(0, *known), unit)
    low, high = ticks[0][0], ticks[-1][0]
    show = _SHOW[unit]

    def down(value: float) -> float:
        return round((high - value) / (high - low) * 100, 2)

    slot = 100 / len(labels)
    bars = [
        ((n + 0.5) * slot, down(max(value, 0)), abs(down(value) - down(0)), value, show(value))
        for n, value in enumerate(values)
        if _is_known(value)
    ]
    return part(
        "bar_chart",
        bars=bars,
        width=slot * 0.6,
        rows=[(down(value), label) for value, label in ticks],
        columns=[((n + 0.5) * slot, label) for n, label in enumerate(labels)],
    )


def heat_map(
    rows: Sequence[str],
    columns: Sequence[str],
    values: Sequence[Sequence[float | None]],
    *,
    unit: Unit = "number",
    corner: str = "",
    totals: bool = False,
) -> Markup:
    """A grid shaded by sign and size. With `totals`, the last column stands apart, unshaded."""
    shaded = [value for row in values for value in (row[:-1] if totals else row)]
    largest = max((abs(value) for value in shaded if _is_known(value) and value), default=1)
    digits = 2 if largest < 0.02 else 1

    def cell(value: float | None) -> tuple[str, str, int]:
        if not _is_known(value):
            return "", "", 0
        text = figures.percent(value, digits) if unit == "percent" else _SHOW[unit](value)
        return text, figures.tone(value), round(min(1, abs(value) / largest) ** 0.8 * 45)

    grid = [(name, [cell(value) for value in row]) for name, row in zip(rows, values, strict=True)]
    return part("heat_map", corner=corner, columns=columns, grid=grid, totals=totals)


def monthly_returns(times: ArrayLike, equity: Floats) -> Markup:
    """Returns by month and year. `equity` is the opening cash, then a value for each time."""
    months = np.asarray(times, dtype="datetime64[s]").astype("datetime64[M]").astype(np.int64)
    if not len(months):
        return empty("No trading day has closed yet.")
    by_month, by_year = _returns_by(months, equity), _returns_by(months // 12, equity)
    return heat_map(
        [str(1970 + year) for year in by_year],
        [*MONTHS, "Year"],
        [[*(by_month.get(year * 12 + m) for m in range(12)), by_year[year]] for year in by_year],
        unit="percent",
        totals=True,
    )


def _returns_by(periods: ArrayLike, equity: Floats) -> dict[int, float | None]:
    names, starts = np.unique(periods, return_index=True)
    opening, closing = equity[starts].tolist(), equity[[*starts[1:], -1]].tolist()
    return {
        name: end / start - 1 if start > 0 else None
        for name, start, end in zip(names.tolist(), opening, closing, strict=True)
    }


def _is_known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


_SHOW: dict[Unit, Callable[[float], str]] = {
    "number": figures.number,
    "money": figures.money,
    "percent": figures.percent,
}
