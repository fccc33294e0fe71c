"""What working orders in other symbols claim, without going through them all for each order."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tradewarden.core.account import Holdings
from tradewarden.core.events import Event, Fill, OrderProposed, OrderUpdated, PlanEnded, PlanStarted
from tradewarden.risk.snapshot import NO_CLAIM, Claim
from tradewarden.trading.book import Book


class Claims:
    """Keeps each symbol's claim for as long as the moment lasts and nothing touches the symbol."""

    def __init__(self, book: Book) -> None:
        self._orders = book.orders
        self._by_symbol: dict[str, Claim] = {}
        self._total = NO_CLAIM
        self._touched: set[str] = set()
        self._moment: object = None

    def outside(
        self, symbol: str, symbols: Iterable[str], claim_of: Callable[[str], Claim], moment: object
    ) -> Claim:
        """The claims of `symbols` less that of `symbol`. A `moment` of None is never reused."""
        if moment is None or moment != self._moment:
            self._by_symbol, self._total, self._touched = {}, NO_CLAIM, set(symbols)
        self._moment = None  # until the sum is whole again
        for name in sorted(self._touched):
            before = self._by_symbol.get(name, NO_CLAIM)
            after = self._by_symbol[name] = claim_of(name)
            self._total = self._total.less(before).plus(after)
        self._touched.clear()
        self._moment = moment
        return self._total.less(self._by_symbol.get(symbol, NO_CLAIM))

    def touch(self, symbol: str) -> None:
        self._touched.add(symbol)

    def hear(self, event: Event) -> None:
        if isinstance(event, OrderProposed):
            self.touch(event.order.request.symbol)
        elif isinstance(event, OrderUpdated | Fill) and event.order_id in self._orders:
            self.touch(self._orders[event.order_id].request.symbol)
        elif not isinstance(event, PlanStarted | PlanEnded):
            self._moment = None


class Supposed(NamedTuple):
    """Stands in for the book while a plan is checked ahead of its fills."""

    positions: Holdings
    claims: Claims
