"""Wiring the Alpaca broker from the settings."""

from contextlib import closing
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tradewarden.app.data import alpaca_data_http
from tradewarden.app.live.deployment import is_pinned
from tradewarden.app.settings import Settings
from tradewarden.core.clock import Clock
from tradewarden.core.errors import BrokerUnavailable, InputError
from tradewarden.market.rate_limit import RateLimit
from tradewarden.state.store import Store

if TYPE_CHECKING:
    from tradewarden.brokers.alpaca.broker import AlpacaBroker

PAPER_HOST, LIVE_HOST = "paper-api.alpaca.markets", "api.alpaca.markets"


def trading_url(settings: Settings, *, live: bool) -> str:
    """Where orders go. Only `live` can select the real-money host.

    Whatever is at another remote address could be that host under another name, so without `live`
    ALPACA_TRADING_URL may name only the paper host or this machine.
    """
    if not (url := settings.alpaca_trading_url):
        return f"https://{LIVE_HOST if live else PAPER_HOST}"
    host = _host_of(url)
    if _is_loopback(host):
        return url
    if not url.lower().startswith("https://"):
        raise InputError("ALPACA_TRADING_URL must start with https://, or the keys travel in clear")
    if live and host == PAPER_HOST:
        raise InputError("ALPACA_TRADING_URL is the paper host; unset it, or use --mode paper")
    if not live and host != PAPER_HOST:
        raise InputError(
            f"ALPACA_TRADING_URL names {host}, which could trade real money; without --mode live "
            f"it may name only {PAPER_HOST} or this machine"
        )
    return url


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        # Parsers disagree on which side of an "@" or a backslash the host is.
        plain = not set(url) & set("@\\?# ") and url.isprintable() and parts.port != 0
        if plain and parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname.rstrip(".")
    except ValueError:
        pass
    raise InputError(f"ALPACA_TRADING_URL is not a plain URL such as https://{PAPER_HOST}")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def open_alpaca(
    settings: Settings, *, live: bool, clock: Clock, since: int | None = None
) -> "AlpacaBroker":
    """The broker, with nothing sent yet. `since` is when the journal began; None means now."""
    url, (key, secret) = trading_url(settings, live=live), settings.alpaca_keys()

    from tradewarden.brokers.alpaca.broker import AlpacaBroker
    from tradewarden.brokers.alpaca.stream import TradeUpdates
    from tradewarden.market.alpaca_http import AlpacaHttp

    http = AlpacaHttp(
        url,
        key,
        secret,
        limit=RateLimit(settings.tradewarden_alpaca_requests_per_minute),
        timeout_secs=settings.tradewarden_alpaca_timeout_seconds,
    )
    open_stream = partial(TradeUpdates, f"ws{url[len('http') :]}/stream", key, secret)
    return AlpacaBroker(
        http,
        clock,
        clock.now if since is None else since,
        open_stream if settings.tradewarden_alpaca_stream else None,
    )


def check_keys(settings: Settings, store: Store, *, live: bool, clock: Clock) -> None:
    """Raises `InputError` if Alpaca refuses them, or they open another account than the store's.

    An outage proves nothing about them, and is left for the daemon to outlast.
    """
    from tradewarden.brokers.alpaca.wire import KeysRefused

    with closing(open_alpaca(settings, live=live, clock=clock)) as alpaca:
        try:
            is_pinned(store, alpaca.account_id())
        except KeysRefused as error:
            raise InputError(str(error)) from None
        except BrokerUnavailable:
            return


def check_data_keys(settings: Settings) -> None:
    """The same for a run that takes only its prices from Alpaca."""
    from tradewarden.market.alpaca_http import AlpacaError

    try:
        alpaca_data_http(settings).get(
            "/v2/stocks/trades/latest", {"symbols": "SPY", "feed": "iex"}
        )
    except AlpacaError as error:
        if error.status in (401, 403):
            raise InputError(f"{error}; check ALPACA_API_KEY and ALPACA_API_SECRET") from None
