"""The reasons for doubt that a backtest writes into its summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

from tradewarden.core.events import BreakerChanged, Event, PositionAdjusted
from tradewarden.core.orders import Order
from tradewarden.core.text import some
from tradewarden.market.series import BarSeries
from tradewarden.report.figures import count, day

_MOST_DATA_WARNINGS = 10


class Doubt(NamedTuple):
    code: str
    text: str


def order_doubts(orders: Sequence[Order]) -> Iterator[Doubt]:
    asked = [order for order in orders if not order.parent_id]  # a leg repeats its entry's verdict
    if denied := [order for order in asked if order.status == "denied"]:
        entries, why = [order for order in asked if not order.verdict.reduces], _why_denied(denied)
        if entries and all(order.status == "denied" for order in entries):
            yield Doubt("all_denied", f"Every entry was denied, all {len(entries):,}, by {why}.")
        else:
            share = f"{len(denied):,} of {count(len(asked), 'order')}"
            yield Doubt("denials", f"The gate denied {share}, by {why}.")
    if rejected := [order for order in orders if order.status == "rejected"]:
        text = f"The broker rejected {count(len(rejected), 'order')}: {rejected[0].note}."
        yield Doubt("rejections", text)
    if cut := sum(order.note == "not enough cash" for order in asked):
        text = f"The price gapped past the cash, which cut {count(cut, 'buy')} short."
        yield Doubt("cut_short", text)
    for code, times in Counter(c for order in asked for c in order.verdict.not_applied).items():
        text = f"{code} was not applied to {count(times, 'order')}, for want of history."
        yield Doubt("rule_not_applied", text)
    if approved := sum(order.verdict.needs_approval for order in asked):
        text = f"The backtest approved {count(approved, 'order')} that would wait for a person."
        yield Doubt("auto_approved", text)


def _why_denied(denied: Sequence[Order]) -> str:
    """The rule that was broken most often, with an example, and then the others."""
    broken = [violation for order in denied for violation in order.verdict.violations]
    codes = Counter(violation.code for violation in broken if violation.code != "plan_denied")
    rule, *others = [code for code, _ in codes.most_common()] or ["plan_denied"]
    example = next(violation.message for violation in broken if violation.code == rule)
    return f"{rule} ({example})" + (f", and also by {some(others)}" if others else "")


def event_doubts(events: Iterable[Event], resume_after_days: int, zone: tzinfo) -> Iterator[Doubt]:
    trips: dict[str, list[str]] = {}
    ended = []
    for event in events:
        if type(event) is BreakerChanged and event.tripped:
            trips.setdefault(event.breaker, []).append(day(event.time, zone))
        elif type(event) is PositionAdjusted and event.kind == "delisted":
            ended.append(f"{event.symbol} (by {day(event.time, zone)})")
    for breaker, days in trips.items():
        pause = (
            f"{resume_after_days} trading days" if breaker == "drawdown" else "the rest of the day"
        )
        text = f"The max_{breaker}_pct breaker tripped on {some(days)}"
        yield Doubt("breaker", f"{text}, and paused entries for {pause}.")
    if ended:
        text = f"The data ended for {some(ended)}"
        yield Doubt("data_ended", f"{text}, so what was held was settled at its last close.")


def data_doubts(series: Sequence[BarSeries]) -> Iterator[Doubt]:
    stocks = (each for each in series if "/" not in each.symbol)
    if missing := some([each.symbol for each in stocks if each.dividend_status == "missing"]):
        text = f"Returns leave out dividends: the data lists none for {missing}."
        yield Doubt("missing_dividends", text)
    warnings = [warning for each in series for warning in each.warnings]
    for warning in warnings[:_MOST_DATA_WARNINGS]:
        yield Doubt("data", warning)
    if more := len(warnings[_MOST_DATA_WARNINGS:]):
        yield Doubt("data", f"The data has {count(more, 'more warning')}.")
