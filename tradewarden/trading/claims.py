"""What working orders in other symbols claim, without going through them all for each order."""

from collections.abc import Callable, Iterable

from tradewarden.core.events import Event, Fill, OrderProposed, OrderUpdated
from tradewarden.risk.snapshot import NO_CLAIM, Claim
from tradewarden.trading.book import Book


class Claims:
    """Keeps each symbol's claim for as long as prices stand still and no event touches it."""

    def __init__(self, book: Book, listeners: list[Callable[[Event], None]]) -> None:
        self._orders = book.orders
        self._by_symbol: dict[str, Claim] = {}
        self._total = NO_CLAIM
        self._touched: set[str] = set()
        self._moment: object = None
        listeners.insert(0, self._hear)

    def outside(
        self, symbol: str, symbols: Iterable[str], claim_of: Callable[[str], Claim], moment: object
    ) -> Claim:
        """The claims of `symbols` less that of `symbol`. A `moment` of None is never reused."""
        if moment is None or moment != self._moment:
            self._by_symbol, self._total, self._touched = {}, NO_CLAIM, set(symbols)
        self._moment = None  # until the sum is whole again
        for name in sorted(self._touched):
            before, self._by_symbol[name] = self._by_symbol.get(name, NO_CLAIM), claim_of(name)
            self._total = self._total.less(before).plus(self._by_symbol[name])
        self._touched.clear()
        self._moment = moment
        return self._total.less(self._by_symbol.get(symbol, NO_CLAIM))

    def _hear(self, event: Event) -> None:
        if isinstance(event, OrderProposed):
            self._touched.add(event.order.request.symbol)
        elif isinstance(event, OrderUpdated | Fill) and event.order_id in self._orders:
            self._touched.add(self._orders[event.order_id].request.symbol)
        else:
            self._moment = None
