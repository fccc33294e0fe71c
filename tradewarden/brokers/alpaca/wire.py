"""Alpaca's replies, read leniently: only the fields that we use, and any value for an enum."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tradewarden.core.errors import BrokerUnavailable
from tradewarden.market.alpaca_http import AlpacaError, AlpacaHttp

T = TypeVar("T")

_CLOSED = frozenset({"filled", "canceled", "expired", "rejected", "replaced"})
_QUOTE_CURRENCIES = ("USDT", "USDC", "USDG", "USD", "BTC")


class KeysRefused(BrokerUnavailable):
    """An outage to a daemon that is running, since it can pass; a bad setting at a start."""


class Reply(Struct, frozen=True):
    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if isinstance(value, Decimal) and not value.is_finite():
                raise ValueError(f"{name} is {value}")


class WireOrder(Reply, frozen=True):
    id: str
    client_order_id: str
    status: str
    created_at: datetime
    filled_qty: Decimal
    symbol: str | None = None  # a multi-leg option order has neither symbol nor side
    side: str | None = None
    type: str | None = None
    time_in_force: str | None = None
    order_class: str | None = None
    asset_class: str | None = None
    qty: Decimal | None = None
    notional: Decimal | None = None
    filled_avg_price: Decimal | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    trail_percent: Decimal | None = None
    updated_at: datetime | None = None
    filled_at: datetime | None = None
    replaces: str | None = None
    replaced_by: str | None = None
    legs: "tuple[WireOrder, ...] | None" = None

    @property
    def is_closed(self) -> bool:
        return self.status in _CLOSED

    @property
    def is_grouped(self) -> bool:
        return self.order_class in ("bracket", "oto", "oco")

    @property
    def changed_at(self) -> datetime:
        return self.updated_at or self.created_at


class WireAccount(Reply, frozen=True):
    id: str
    cash: Decimal
    equity: Decimal
    status: str = "ACTIVE"
    trading_blocked: bool | None = None
    account_blocked: bool | None = None
    trade_suspended_by_user: bool | None = None
    shorting_enabled: bool | None = None


class WirePosition(Reply, frozen=True):
    symbol: str
    qty: Decimal
    avg_entry_price: Decimal
    market_value: Decimal | None = None
    side: str | None = None
    asset_class: str | None = None


class WireAsset(Reply, frozen=True):
    symbol: str
    tradable: bool
    status: str = "active"
    shortable: bool | None = None
    fractionable: bool | None = None
    borrow_status: str | None = None
    min_order_size: Decimal | None = None
    min_trade_increment: Decimal | None = None
    price_increment: Decimal | None = None


class WireActivity(Reply, frozen=True):
    id: str
    activity_type: str
    date: str | None = None
    created_at: datetime | None = None
    status: str | None = None
    symbol: str | None = None
    qty: Decimal | None = None
    net_amount: Decimal | None = None


class WireClock(Reply, frozen=True):
    timestamp: datetime
    is_open: bool
    next_open: datetime
    next_close: datetime


class WireDay(Reply, frozen=True):
    date: str
    open: str
    close: str


def parse(reply: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(reply, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BrokerUnavailable(f"Alpaca sent a reply that cannot be used: {error}") from None


def unavailable(error: AlpacaError) -> BrokerUnavailable:
    if error.status in (401, 403):
        advice = "check ALPACA_API_KEY and ALPACA_API_SECRET (paper and live keys differ)"
        return KeysRefused(f"{error}; {advice}")
    return BrokerUnavailable(str(error))


class Reader:
    """Typed reads. Every failure is a `BrokerUnavailable`."""

    def __init__(self, http: AlpacaHttp) -> None:
        self._http = http

    def get(self, path: str, kind: type[T], params: Mapping[str, Any] | None = None) -> T:
        try:
            return parse(self._http.get(path, params), kind)
        except AlpacaError as error:
            raise unavailable(error) from None

    def find(self, path: str, kind: type[T], params: Mapping[str, Any] | None = None) -> T | None:
        """Like `get`, but what Alpaca does not know is None."""
        try:
            return parse(self._http.get(path, params), kind)
        except AlpacaError as error:
            if error.status == 404:
                return None
            raise unavailable(error) from None


def our_symbol(symbol: str, asset_class: str | None) -> str:
    """Positions spell a crypto pair without its slash."""
    if asset_class == "crypto" and "/" not in symbol:
        for quote in _QUOTE_CURRENCIES:
            if symbol.endswith(quote):
                return f"{symbol.removesuffix(quote)}/{quote}"
    return symbol
