"""Noticing an account that does not show a fill yet.

The gate would take it for the truth: it would deny the stop for shares just bought, and leave them
out of the limits.
"""

from tradewarden.core.account import Account
from tradewarden.core.clock import Clock
from tradewarden.core.events import Event, Fill
from tradewarden.core.money import ZERO
from tradewarden.core.orders import Side
from tradewarden.risk.snapshot import direction
from tradewarden.trading.book import Book
from tradewarden.trading.exits import unaccounted

_RECENT_SECS = 3  # after which a difference is reconciliation's concern


class RecentFills:
    def __init__(self, book: Book, clock: Clock) -> None:
        self._book, self._clock = book, clock
        self._latest: dict[str, tuple[Side, int]] = {}

    def hear(self, event: Event) -> None:
        if isinstance(event, Fill):
            self._latest[event.symbol] = event.side, self._clock.now

    def missing_from(self, account: Account) -> bool:
        since = self._clock.now - _RECENT_SECS
        self._latest = {name: fill for name, fill in self._latest.items() if fill[1] > since}
        return any(
            unaccounted(symbol, account, self._book) * direction(side) < ZERO
            for symbol, (side, _) in self._latest.items()
        )
