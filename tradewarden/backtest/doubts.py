"""Whatever should make a reader doubt a backtest, gravest first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tradewarden.core.clock import NEW_YORK, to_datetime
from tradewarden.core.events import BreakerChanged, Event, PositionAdjusted
from tradewarden.core.orders import Order
from tradewarden.market.series import BarSeries


class Doubt(NamedTuple):
    code: str
    text: str


def order_doubts(orders: Sequence[Order]) -> Iterator[Doubt]:
    entries = [order for order in orders if not order.verdict.reduces and not order.parent_id]
    denied = [order for order in orders if order.status == "denied"]
    if denied:
        codes = Counter(v.code for order in denied for v in order.verdict.violations)
        codes.pop("plan_denied", None)
        rule = max(codes, key=codes.__getitem__, default="plan_denied")
        example = next(v.message for o in denied for v in o.verdict.violations if v.code == rule)
        others = _some(code for code in codes if code != rule)
        why = f"{rule} ({example})" + (f", and also by {others}" if others else "")
        if entries and all(order.status == "denied" for order in entries):
            yield Doubt("all_denied", f"Every entry was denied, all {len(entries)}, by {why}.")
        else:
            yield Doubt(
                "denials", f"The gate denied {len(denied)} of {len(orders)} orders, by {why}."
            )
    if rejected := [order for order in orders if order.status == "rejected"]:
        yield Doubt(
            "rejections", f"The broker rejected {len(rejected)} orders: {rejected[0].note}."
        )
    if cut := sum(order.note == "not enough cash" for order in orders):
        yield Doubt(
            "cut_short", f"{cut} buys were cut short because the price gapped past the cash."
        )
    if skipped := Counter(code for order in orders for code in order.verdict.not_applied):
        for code, count in skipped.items():
            yield Doubt(
                "rule_not_applied",
                f"{code} was not applied to {count} orders, for want of history.",
            )
    if approved := sum(order.verdict.needs_approval for order in orders):
        yield Doubt(
            "auto_approved",
            f"{approved} orders that need approval got it automatically.",
        )


def event_doubts(events: Iterable[Event], resume_after_days: int) -> Iterator[Doubt]:
    trips: dict[str, list[BreakerChanged]] = {}
    for event in events:
        if type(event) is BreakerChanged and event.tripped:
            trips.setdefault(event.breaker, []).append(event)
        elif type(event) is PositionAdjusted and event.kind == "delisted":
            text = f"{event.symbol}'s data had ended by {_day(event.time)}"
            yield Doubt("data_ended", f"{text}, so the position was settled at its last close.")
    for breaker, tripped in trips.items():
        pause = (
            f"{resume_after_days} trading days" if breaker == "drawdown" else "the rest of the day"
        )
        days = _some(_day(event.time) for event in tripped)
        yield Doubt(
            "breaker",
            f"The max_{breaker}_pct breaker tripped on {days}, and paused entries for {pause}.",
        )


def data_doubts(series: Sequence[BarSeries]) -> Iterator[Doubt]:
    stocks = (each for each in series if "/" not in each.symbol)
    if missing := _some(each.symbol for each in stocks if each.dividend_status == "missing"):
        yield Doubt(
            "missing_dividends", f"Returns leave out dividends: the data lists none for {missing}."
        )
    for warning in [warning for each in series for warning in each.warnings][:10]:
        yield Doubt("data", warning)


def _day(instant: int) -> str:
    return to_datetime(instant, NEW_YORK).date().isoformat()


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5} more" if len(listed) > 5 else "")
