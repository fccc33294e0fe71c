"""Price charts with the fills and denials marked on them."""

from collections import defaultdict

import numpy as np
from markupsafe import Markup

from tradewarden.core.clock import DAY
from tradewarden.report import wording
from tradewarden.report.charts import Line, Mark, line_chart
from tradewarden.report.figures import day, excerpt
from tradewarden.report.folder import Closes, RunFolder
from tradewarden.report.history import OrderStory

_MOST_SYMBOLS = 30
_MOST_MARKS = 12_000


def price_charts(run: RunFolder) -> tuple[dict[str, Markup], int]:
    """Charts of the symbols with the most orders, and how many more symbols have orders."""
    by_symbol: dict[str, list[OrderStory]] = defaultdict(list)
    for story in run.history.orders.values():
        if story.order.request.symbol in run.closes:
            by_symbol[story.order.request.symbol].append(story)
    charts: dict[str, Markup] = {}
    room = _MOST_MARKS
    for symbol in sorted(by_symbol, key=lambda name: -len(by_symbol[name]))[:_MOST_SYMBOLS]:
        closes = run.closes[symbol]
        adjustment = closes.split_factor / closes.split_factor[-1]
        marks = _marks(run, by_symbol[symbol], closes, adjustment.tolist())
        line = Line(symbol, closes.close * adjustment, "muted")
        charts[symbol] = line_chart(closes.times, [line], unit="money", marks=marks)
        if (room := room - len(marks)) <= 0:
            break
    return charts, len(by_symbol) - len(charts)


def _marks(
    run: RunFolder, stories: list[OrderStory], closes: Closes, adjustment: list[float]
) -> list[Mark]:
    """The first buy, sale and denial of each day. A denial sits on the day's close."""
    days = closes.times // DAY
    marks: dict[tuple[int, str], Mark] = {}

    def mark(story: OrderStory, time: int, kind: str, price: float | None, label: str) -> None:
        row = min(int(np.searchsorted(days, time // DAY)), len(days) - 1)
        value = (float(closes.close[row]) if price is None else price) * adjustment[row]
        label = excerpt(f"{day(time, run.zone)} {label}", 160)
        marks[time // DAY, kind] = Mark(int(closes.times[row]), value, kind, label, story.order.id)

    for story in stories:
        order = story.order
        if story.status == "denied" and (order.time // DAY, "denied") not in marks:
            codes = ", ".join(violation.code for violation in story.latest.verdict.violations)
            label = f"Denied: {wording.trade(order.request)} ({codes})"
            mark(story, order.time, "denied", None, label)
        for fill in story.fills:
            if (fill.time // DAY, fill.side) not in marks:
                mark(story, fill.time, fill.side, float(fill.price), wording.filled(fill))
    return list(marks.values())
