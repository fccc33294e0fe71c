"""The account, its assets and the market's clock, each kept for as long as is safe."""

import time
from datetime import date
from typing import NamedTuple
from urllib.parse import quote

from tradewarden.brokers.alpaca.wire import (
    Reader,
    WireAccount,
    WireAsset,
    WireClock,
    WireDay,
    WirePosition,
    our_symbol,
)
from tradewarden.core.account import Account, Asset, Holding
from tradewarden.core.clock import HOUR, MINUTE, Clock, to_instant
from tradewarden.core.money import ONE, SMALLEST_LOT, ZERO
from tradewarden.core.orders import is_crypto

_ACCOUNT_SECS = 1.0
_ASSET_SECS = HOUR
_OPEN_SECS = MINUTE
_TRADING_STATUSES = ("ACTIVE", "PAPER_ONLY")


class MarketClock(NamedTuple):
    now: int
    is_open: bool
    next_open: int
    next_close: int


class AccountReader:
    def __init__(self, reader: Reader, clock: Clock) -> None:
        self._reader, self._clock = reader, clock
        self._account: tuple[Account, int, float] | None = None
        self._assets: dict[str, Asset] = {}
        self._assets_until = self._open_until = 0
        self._shorting_enabled = True

    def changed(self) -> None:
        """Something happened to an order, so the account must be read again."""
        self._account = None

    def account(self) -> Account:
        """Without cash or equity there is no account, and so nothing is traded."""
        now, ticks = self._clock.now, time.monotonic()
        if (kept := self._account) and kept[1] == now and ticks - kept[2] < _ACCOUNT_SECS:
            return kept[0]
        rows = self._reader.get("/v2/positions", list[WirePosition])
        totals = self._reader.get("/v2/account", WireAccount)
        if self._shorting_enabled == (totals.shorting_enabled is False):
            self._shorting_enabled, self._assets_until = not self._shorting_enabled, 0
        account = Account(
            totals.cash,
            totals.equity,
            sum((abs(row.market_value or row.qty * row.avg_entry_price) for row in rows), ZERO),
            {our_symbol(row.symbol, row.asset_class): _holding(row) for row in rows if row.qty},
            _why_blocked(totals),
        )
        self._account = account, now, ticks
        return account

    def account_id(self) -> str:
        return self._reader.get("/v2/account", WireAccount).id

    def asset(self, symbol: str) -> Asset:
        if self._clock.now >= self._assets_until:
            self._assets, self._assets_until = {}, self._clock.now + _ASSET_SECS
        if symbol not in self._assets:
            found = self._reader.find(f"/v2/assets/{quote(symbol, safe='')}", WireAsset)
            # Alpaca also answers to ids and to BTCUSD, whose fills would come under another name.
            known = found is not None and found.symbol == symbol
            self._assets[symbol] = self._asset(found) if found and known else Asset(tradable=False)
        return self._assets[symbol]

    def _asset(self, asset: WireAsset) -> Asset:
        borrowable = asset.borrow_status != "hard_to_borrow" and self._shorting_enabled
        return Asset(
            tradable=asset.tradable and asset.status == "active",
            shortable=bool(asset.shortable) and borrowable,
            lot=asset.min_trade_increment or (SMALLEST_LOT if asset.fractionable else ONE),
            min_quantity=asset.min_order_size or ZERO,
            price_step=asset.price_increment,
        )

    def is_open(self, symbol: str) -> bool:
        """Only "open" is remembered: at the bell, "closed" can be a moment out of date."""
        if is_crypto(symbol) or self._clock.now < self._open_until:
            return True
        asked, market = self._clock.now, self.market_clock()
        if market.is_open:
            self._open_until = asked + min(_OPEN_SECS, market.next_close - market.now - 1)
        return market.is_open

    def market_clock(self) -> MarketClock:
        found = self._reader.get("/v2/clock", WireClock)
        now, opens, closes = map(to_instant, (found.timestamp, found.next_open, found.next_close))
        return MarketClock(now, found.is_open, opens, closes)

    def calendar(self, first: date, last: date) -> list[tuple[int, int]]:
        """The open and close of each stock session from `first` to `last`, both inclusive."""
        days = self._reader.get("/v2/calendar", list[WireDay], {"start": first, "end": last})
        return [(to_instant(f"{d.date}T{d.open}"), to_instant(f"{d.date}T{d.close}")) for d in days]


def _holding(row: WirePosition) -> Holding:
    return Holding(-abs(row.qty) if row.side == "short" else row.qty, row.avg_entry_price)


def _why_blocked(account: WireAccount) -> str:
    if account.status not in _TRADING_STATUSES:
        return f"the account's status at Alpaca is {account.status}"
    if account.trading_blocked or account.account_blocked:
        return "Alpaca has blocked the account"
    return "trading is suspended in Alpaca's settings" if account.trade_suspended_by_user else ""
