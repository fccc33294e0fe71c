"""What happened, read from journal events and agent records: orders, decisions and equity."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from tradewarden.agents.records import RunSummary
from tradewarden.core import events
from tradewarden.core.orders import Order, Status
from tradewarden.report.wording import Happening, happening
from tradewarden.trading.book import Book

# Warnings that some strategies earn on every run, and so single out no decision.
_EVERYDAY = frozenset({"no_tool_calls", "unknown_price"})


def notable_warnings(run: RunSummary) -> int:
    return sum(warning.code not in _EVERYDAY for warning in run.warnings)


class OrderStory(Struct, gc=False):
    """An order as it was proposed, and what became of it."""

    order: Order
    latest: Order  # the book's copy, which later events change
    sequel: list[events.OrderUpdated | events.Fill] = []

    @property
    def status(self) -> Status:
        return self.latest.status

    @property
    def fills(self) -> list[events.Fill]:
        return [event for event in self.sequel if isinstance(event, events.Fill)]


class Decision(Struct, gc=False):
    """One wake, or one moment between wakes: who was asked, and what was ordered."""

    time: int
    orders: list[OrderStory] = []
    runs: list[RunSummary] = []
    happenings: list[Happening] = []

    @property
    def denied(self) -> bool:
        return any(story.status in ("denied", "rejected") for story in self.orders)

    @property
    def failed(self) -> bool:
        return any(run.error for run in self.runs)

    @property
    def warned(self) -> bool:
        return any(map(notable_warnings, self.runs))

    @property
    def troubled(self) -> bool:
        if self.runs and (self.failed or self.warned):
            return True
        return any(told.tone in ("bad", "warn") for told in self.happenings)

    @property
    def headline(self) -> str:
        """The one text that best says why."""
        texts = (
            *(story.order.reason for story in self.orders),
            *(run.error for run in self.runs),
            *(run.summary for run in reversed(self.runs)),
            *(told.text for told in self.happenings),
            *(v.message for story in self.orders for v in story.latest.verdict.violations[:1]),
        )
        return next(filter(None, texts), "")

    def about(self, target: str) -> "Decision | None":
        """The part that concerns an order id or a symbol, if any does."""
        orders = [
            story
            for story in self.orders
            if target in (story.order.id, story.order.parent_id, story.latest.broker_id)
            or story.order.request.symbol.upper() == target.upper()
        ]
        return Decision(self.time, orders, self.runs, self.happenings) if orders else None


class History:
    """A fold over events. With `keep`, it holds only so many of the latest orders and notes."""

    def __init__(self, journal: Iterable[events.Event] = (), keep: int | None = None) -> None:
        self.orders: dict[str, OrderStory] = {}
        self.marks: list[events.EquityMarked] = []
        self.happenings: deque[Happening] = deque(maxlen=keep)
        self._wakes: deque[tuple[int, int]] = deque(maxlen=keep)  # a live bar, and when it ended
        self._keep, self._book = keep, Book()
        for event in journal:
            self.add(event)

    def add(self, event: events.Event) -> None:
        if type(event) is events.OrderProposed:
            self._book.apply(event)
            self._begin(event.order)
        elif type(event) is events.Fill or type(event) is events.OrderUpdated:
            self._book.apply(event)
            if story := self.orders.get(event.order_id):
                story.sequel.append(event)
        elif type(event) is events.EquityMarked:
            self.marks.append(event)
            if self._keep:
                self._book.prune(event.time)
        elif type(event) is events.BarDecided and event.outcome == "done":
            self._wakes.append((event.bar, event.time))
        elif told := happening(event):
            self.happenings.append(told)
            if type(event) is events.BarDecided and event.outcome == "failed":
                self._wakes.append((event.bar, event.time))

    def _begin(self, order: Order) -> None:
        booked = self._book.orders
        self.orders[order.id] = OrderStory(order, booked[order.id])
        if order.request.stop_loss_price or order.request.take_profit_price:
            for suffix, _ in order.request.legs():
                if leg := booked.get(order.id + suffix):
                    self.orders[leg.id] = OrderStory(leg, leg)
        while self._keep and len(self.orders) > self._keep:
            del self.orders[next(iter(self.orders))]

    def decisions(self, runs: Iterable[RunSummary] = ()) -> list[Decision]:
        """Oldest first. A live wake takes time, so all that falls within one is put together."""
        runs, wakes = list(runs), sorted(self._wakes)

        def bar_at(time: int) -> int:
            index = bisect_right(wakes, time, key=lambda wake: wake[0]) - 1
            return wakes[index][0] if index >= 0 and time <= wakes[index][1] else 0

        began: dict[int, int] = {}  # by bar: its first run or order, later if the wake was late
        moments = [(run.time, bar_at(run.time)) for run in runs]
        moments += [(story.order.time, story.order.bar) for story in self.orders.values()]
        for time, bar in sorted(moments, reverse=True):
            began[bar] = time
        found: dict[int, Decision] = {}

        def at(time: int, bar: int) -> Decision:
            time = min(time, began.get(bar, time)) if bar else time
            return found.get(time) or found.setdefault(time, Decision(time))

        homes = {run.run_id: at(run.time, bar_at(run.time)) for run in runs}
        for run in runs:
            homes[run.run_id].runs.append(run)
        for story in self.orders.values():
            order = story.order
            (homes.get(order.run_id) or at(order.time, order.bar)).orders.append(story)
        for told in self.happenings:
            at(told.time, bar_at(told.time)).happenings.append(told)
        return [found[time] for time in sorted(found)]
