"""Choosing where prices come from."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tradewarden.app.settings import Settings
from tradewarden.core.clock import Clock, WallClock
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import Calendar, load_calendar
from tradewarden.market.series import BarSource
from tradewarden.market.view import QuoteFeed

if TYPE_CHECKING:
    from tradewarden.market.alpaca import AlpacaData
    from tradewarden.market.alpaca_http import AlpacaHttp
    from tradewarden.market.cache import BarCache
    from tradewarden.market.yahoo import YahooData

VENDORS = ("yahoo", "alpaca")


def source_spec(spec: str | None, settings: Settings) -> str:
    """The word "sample", a vendor or a path. None means the configured source."""
    spec = spec or settings.backtesting_data_source or "sample"
    return spec.lower() if spec.lower() in ("sample", *VENDORS) else spec


def open_source(
    spec: str | None,
    settings: Settings,
    calendar: Calendar,
    symbols: Sequence[str] = (),
    *,
    clock: Clock | None = None,
    offline_ok: bool = True,
) -> BarSource:
    """Bars for a backtest or, given its `clock`, for the daemon.

    A backtest gets settled days, and if `offline_ok` ends with the cache when the vendor is down.
    The daemon gets every bar that is complete by the clock, or else a `DataError`.
    """
    spec = source_spec(spec, settings)
    if spec == "sample":
        from tradewarden.market.sample import SampleSource

        return SampleSource(calendar)
    if spec not in VENDORS:
        from tradewarden.market.files import FileSource

        return FileSource(Path(spec).expanduser(), calendar, symbols)
    from tradewarden.market.vendor import VendorSource

    live, clock = clock is not None, clock or WallClock()
    return VendorSource(
        _vendor(spec, settings, calendar, clock, live=live),
        open_cache(spec, settings, live=live),
        calendar,
        clock,
        live=live,
        offline_ok=offline_ok and not live,
        progress=None if live else lambda text: print(text, file=sys.stderr),
    )


def open_quotes(
    spec: str | None, settings: Settings, clock: Clock, symbols: Sequence[str] = ()
) -> QuoteFeed:
    """Fresh prices. Those of `symbols` are asked for together from the first request on."""
    from tradewarden.market.quotes import BatchedQuotes

    if (spec := source_spec(spec, settings)) not in VENDORS:
        raise InputError(f"{spec} has no fresh prices; use --data yahoo or --data alpaca")
    calendar, wait = load_calendar(settings.cache_dir), settings.tradewarden_open_wait_seconds
    prices = _vendor(spec, settings, calendar, clock).prices
    return BatchedQuotes(prices, calendar, clock, symbols, open_wait_secs=wait)


def open_cache(vendor: str, settings: Settings, *, live: bool = False) -> "BarCache":
    """The daemon drops bars that it no longer reads, so it does not share the backtests' files."""
    from tradewarden.market.cache import BarCache

    return BarCache(settings.cache_dir / ("live-bars" if live else "bars") / vendor)


def alpaca_data_http(settings: Settings) -> "AlpacaHttp":
    """The process's one client for Alpaca's data host, so that all share its rate limit."""
    return _alpaca_http(
        settings.alpaca_data_url,
        settings.alpaca_keys(),
        settings.tradewarden_alpaca_requests_per_minute,
        settings.tradewarden_alpaca_timeout_seconds,
    )


@cache
def _alpaca_http(url: str | None, keys: tuple[str, str], rate: int, timeout: float) -> "AlpacaHttp":
    from tradewarden.market.alpaca_http import DATA_URL, AlpacaHttp
    from tradewarden.market.rate_limit import RateLimit

    return AlpacaHttp(url or DATA_URL, *keys, limit=RateLimit(rate), timeout_secs=timeout)


def _vendor(
    name: str, settings: Settings, calendar: Calendar, clock: Clock, *, live: bool = True
) -> "AlpacaData | YahooData":
    if name == "alpaca":
        from tradewarden.market.alpaca import AlpacaData

        return AlpacaData(
            lambda: alpaca_data_http(settings),
            calendar,
            clock,
            settings.tradewarden_alpaca_feed,
            actions_optional=bool(settings.alpaca_data_url) and not live,
        )
    from tradewarden.market.yahoo import YahooData

    url, timeout = settings.tradewarden_yahoo_url, settings.tradewarden_yahoo_timeout_seconds
    return YahooData(settings.cache_dir / "yfinance", url, timeout)
