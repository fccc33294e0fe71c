"""Fresh prices for the daemon: one request for all symbols, reused for a moment."""

import time
from collections.abc import Callable, Sequence
from math import ceil
from threading import RLock

from tradewarden.core.clock import Clock
from tradewarden.market.calendar import Calendar
from tradewarden.market.vendor import check_symbol

Price = tuple[float, int]  # and its time

_REUSE_SECS = 1.0
_BATCH = 200


class BatchedQuotes:
    def __init__(
        self,
        fetch: Callable[[list[str]], dict[str, Price]],
        calendar: Calendar,
        clock: Clock,
        symbols: Sequence[str] = (),
        *,
        open_wait_secs: float = 30,
    ) -> None:
        """`fetch` gets symbols of one market. Those that it has once priced join `symbols`."""
        self._fetch, self._calendar, self._clock = fetch, calendar, clock
        self._open_wait_secs = open_wait_secs
        self._symbols = dict.fromkeys(symbols)
        self._prices: dict[str, tuple[Price | None, int, float]] = {}  # with when it was asked
        self._lock = RLock()

    def latest(self, symbol: str) -> Price | None:
        """Just after the open, wait a bounded time for a price from today."""
        price, now, hours = self._price(symbol), self._clock.now, self._calendar.for_symbol(symbol)
        opened = hours.last_open(now)
        left = opened + self._open_wait_secs - now
        if price and price[1] < opened and left > 0 and not hours.always_open:
            self._clock.wait_until(lambda: (self._price(symbol) or price)[1] >= opened, left)
            return self._price(symbol)
        return price

    def _price(self, symbol: str) -> Price | None:
        with self._lock:
            price, asked, ticks = self._prices.get(symbol, (None, 0, 0.0))
            if abs(self._clock.now - asked) > _REUSE_SECS or time.monotonic() > ticks + _REUSE_SECS:
                self._refresh(symbol)
                price = self._prices[symbol][0]
            return price

    def _refresh(self, symbol: str) -> None:
        check_symbol(symbol)
        market = self._calendar.for_symbol
        names = [name for name in {**self._symbols, symbol: None} if market(name) is market(symbol)]
        found: dict[str, Price] = {}
        asked, started = self._clock.now, time.monotonic()
        for at in range(0, len(names), _BATCH):
            found |= self._fetch(names[at : at + _BATCH])
        found = {name: price for name, price in found.items() if 0 < price[0] < float("inf")}
        self._symbols |= dict.fromkeys(found)
        # Not the clock's time, which may have jumped meanwhile, as when the machine slept.
        ticks = time.monotonic()
        now = min(self._clock.now, asked + ceil(ticks - started))
        self._prices |= {name: (found.get(name), now, ticks) for name in names}
