"""Price charts with the fills and denials marked on them."""

from bisect import bisect_left
from collections import defaultdict
from datetime import tzinfo
from typing import NamedTuple

from markupsafe import Markup

from tradewarden.core.clock import DAY
from tradewarden.core.events import Fill
from tradewarden.report import wording
from tradewarden.report.charts import Line, Mark, line_chart
from tradewarden.report.figures import count, excerpt, moment
from tradewarden.report.folder import Closes, RunFolder
from tradewarden.report.history import OrderStory

_MOST_SYMBOLS = 30
_MOST_MARKS = 12_000
_MOST_ON_A_CHART = 1_000  # past this, a chart has one mark of each kind a day


class _Moment(NamedTuple):
    """A fill or a denial."""

    time: int
    kind: str
    story: OrderStory
    fill: Fill | None = None


def price_charts(run: RunFolder) -> tuple[dict[str, Markup], str]:
    """Charts of the symbols with the most orders, and a note of what they leave out."""
    by_symbol: dict[str, list[OrderStory]] = defaultdict(list)
    for story in run.history.orders.values():
        by_symbol[story.order.request.symbol].append(story)
    charts: dict[str, Markup] = {}
    room, notes = _MOST_MARKS, []
    for symbol in sorted(by_symbol, key=lambda name: -len(by_symbol[name]))[:_MOST_SYMBOLS]:
        if room <= 0 or (closes := run.closes(symbol)) is None:
            continue
        moments = _moments(by_symbol[symbol])
        if len(moments) > _MOST_ON_A_CHART:
            moments = list({(m.time // DAY, m.kind): m for m in reversed(moments)}.values())
            notes = ["A busy symbol shows only the first buy, sale and denial of each day."]
        adjustment = closes.split_factor / closes.split_factor[-1]
        line = Line(symbol, closes.close * adjustment, "muted")
        marks = _marks(moments, closes, adjustment.tolist(), run.zone)
        charts[symbol] = line_chart(closes.times, [line], unit="money", marks=marks)
        room -= len(marks)
    if uncharted := len(by_symbol) - len(charts):
        notes.append(f"Not drawn: {count(uncharted, 'other symbol')} with orders.")
    return charts, " ".join(notes)


def _moments(stories: list[OrderStory]) -> list[_Moment]:
    found = []
    for story in stories:
        if story.status == "denied":
            found.append(_Moment(story.order.time, "denied", story))
        found += [_Moment(fill.time, fill.side, story, fill) for fill in story.fills]
    return found


def _marks(
    moments: list[_Moment], closes: Closes, adjustment: list[float], zone: tzinfo
) -> list[Mark]:
    """A day's close is drawn on that day, and a mark as long before it as it happened."""
    times, marks = closes.times.tolist(), []
    for time, kind, story, fill in moments:
        row = min(bisect_left(times, time), len(times) - 1)
        if fill:
            price, label = float(fill.price), wording.filled(fill)
        else:
            codes = ", ".join(violation.code for violation in story.latest.verdict.violations)
            price = float(closes.close[row])
            label = f"Denied: {wording.trade(story.order.request)} ({codes})"
        day = times[row] // DAY - min(max(times[row] - time, 0) / DAY, 1)
        label = excerpt(f"{moment(time, zone)} {label}", 160)
        marks.append(Mark(day, price * adjustment[row], kind, label, story.order.id))
    return marks
