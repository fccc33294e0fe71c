"""Yahoo's prices, through yfinance, which is imported only when a request is due."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tradewarden.core.clock import DAY, HOUR, MINUTE, to_datetime
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.orders import is_crypto
from tradewarden.core.text import redact, terminal_safe
from tradewarden.market.adjustments import date_of, split_jumps, undo_splits, within
from tradewarden.market.cache import History, Span
from tradewarden.market.quotes import Price
from tradewarden.market.rate_limit import RateLimit
from tradewarden.market.series import CLOSE, VOLUME

_REQUESTS_PER_MINUTE = 120  # Yahoo publishes no limit
_QUOTE_URL = "https://query1.finance.yahoo.com/v7/finance/quote"
_US_ZONES = ("America/New_York", "America/Chicago")

# By bar length: Yahoo's name for it, the days that it keeps, and the days in one request.
_INTERVALS = {
    DAY: ("1d", 40_000, 40_000),
    HOUR: ("1h", 729, 729),
    15 * MINUTE: ("15m", 59, 59),
    5 * MINUTE: ("5m", 59, 59),
    MINUTE: ("1m", 29, 7),
}


class YahooData:
    name = "yahoo"
    batch = 1

    def __init__(self, folder: Path, url: str | None = None, timeout_secs: float = 20) -> None:
        """`folder` takes yfinance's own small caches. `url` replaces every one of Yahoo's hosts."""
        self._folder, self._url, self._timeout_secs = folder, url, timeout_secs
        self._limit = RateLimit(_REQUESTS_PER_MINUTE)

    def bar_seconds(self, wanted: int) -> int:
        return next(seconds for seconds in _INTERVALS if wanted % seconds == 0)

    def earliest(self, seconds: int, now: int) -> int:
        return max(DAY, (now // DAY + 1 - _INTERVALS[seconds][1]) * DAY)

    def fetch(
        self, symbols: Sequence[str], seconds: int, span: Span, daily: Mapping[str, History]
    ) -> dict[str, History]:
        [symbol], history, step = symbols, History(), _INTERVALS[seconds][2] * DAY
        for since in range(*span, step):
            with self._request(symbol):
                history.add(self._chart(symbol, seconds, (since, min(since + step, span[1]))))
        if not (history.values[VOLUME] > 0).any():
            history.values[VOLUME] = np.nan
        if len(history.times) and seconds == DAY:
            _restore_quoted(history)
        elif daily[symbol].splits:
            _match_daily(history, daily[symbol])
        return {symbol: history}

    def prices(self, symbols: list[str]) -> dict[str, Price]:
        from yfinance.data import YfData

        names = {_spelt(symbol): symbol for symbol in symbols}
        with self._request("prices"):
            query = {"symbols": ",".join(names), "formatted": "false"}
            reply = YfData(self._session).get_raw_json(_QUOTE_URL, query, self._timeout_secs)
            return {
                names[q["symbol"]]: (float(q["regularMarketPrice"]), int(q["regularMarketTime"]))
                for q in reply["quoteResponse"]["result"]
                if q["symbol"] in names and q.get("regularMarketPrice")
            }

    def _chart(self, symbol: str, seconds: int, span: Span) -> History:
        import yfinance

        try:
            frame = yfinance.Ticker(_spelt(symbol), self._session).history(
                interval=_INTERVALS[seconds][0],
                start=to_datetime(span[0]),
                end=to_datetime(span[1]),
                auto_adjust=False,
                timeout=self._timeout_secs,
            )
        except yfinance.exceptions.YFTzMissingError:
            raise InputError(f"Yahoo does not know {symbol}; check the symbol") from None
        except yfinance.exceptions.YFPricesMissingError:
            frame = None
        if frame is None or frame.empty:
            if seconds == DAY:
                raise DataError(f"Yahoo sent no bars for {symbol}; try again later")
            return History()
        if not is_crypto(symbol) and str(frame.index.tz) not in _US_ZONES:
            raise InputError(
                f"{symbol} trades in the zone {frame.index.tz}; only US listings and crypto "
                "pairs, spelt like BTC/USD, have a calendar here"
            )
        values = frame[["Open", "High", "Low", "Close", "Volume"]].to_numpy(np.float64).T.copy()
        if seconds < DAY:
            times = frame.index.as_unit("s").asi8
            whole = times % MINUTE == 0  # the latest trade comes as a row of its own
            return History(times[whole], values[:, whole])
        splits, dividends = (
            {moment.date(): float(amount) for moment, amount in frame[name].items() if amount > 0}
            for name in ("Stock Splits", "Dividends")
        )
        times = frame.index.tz_localize(None).normalize().as_unit("s").asi8
        return History(times, values, splits, dividends)

    @cached_property
    def _session(self) -> Any:
        import requests
        import yfinance

        yfinance.set_tz_cache_location(str(self._folder))
        yfinance.config.debug.hide_exceptions = False  # or a failure looks like an empty market
        logging.getLogger("yfinance").setLevel(logging.CRITICAL)  # failures are raised here
        if self._url is None:
            return None
        base = self._url.rstrip("/")

        class Redirected(requests.Session):
            def request(self, method: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
                path = re.sub(r"^https?://[^/]+", "", url)
                return super().request(method, base + path, *args, **kwargs)

        return Redirected()

    @contextmanager
    def _request(self, what: str) -> Iterator[None]:
        from yfinance.exceptions import YFRateLimitError

        self._limit.acquire()
        try:
            yield
        except (InputError, DataError):
            raise
        except YFRateLimitError:
            raise DataError(f"Yahoo is throttling requests ({what}); try again later") from None
        except Exception as error:  # yfinance lets through whatever its HTTP client and pandas do
            if getattr(getattr(error, "response", None), "status_code", None) == 404:
                raise InputError(f"Yahoo does not know {what}; check the symbol") from None
            cause = terminal_safe(redact(f"{type(error).__name__}: {error}"))[:200]
            raise DataError(f"no usable reply from Yahoo for {what}: {cause}") from None


def _restore_quoted(history: History) -> None:
    """Yahoo adjusts daily bars for every split, though on the day it may not have yet."""
    jumps = split_jumps(history.times, history.values, within(history.splits, history.times))
    adjusted = {day: ratio for day, ratio in history.splits.items() if jumps.get(day, 0) < 0.5}
    history.values, history.dividends = undo_splits(
        history.times, history.values, adjusted, history.dividends
    )


def _match_daily(history: History, daily: History) -> None:
    """Only some intraday bars come adjusted, so each day is put in its daily bar's shares."""
    days, firsts = np.unique(history.times // DAY * DAY, return_index=True)
    for day, first, end in zip(days, firsts, [*firsts[1:], None], strict=False):
        later = [ratio for ex_date, ratio in sorted(daily.splits.items()) if ex_date > date_of(day)]
        scales, bars = np.cumprod([1, *later]), history.values[:, first:end]
        quoted = daily.values[CLOSE, max(0, np.searchsorted(daily.times, day, "right") - 1)]
        scale = scales[np.abs(scales * bars[CLOSE, -1] / quoted - 1).argmin()]
        bars[:VOLUME] *= scale
        bars[VOLUME] /= scale


def _spelt(symbol: str) -> str:
    """Yahoo writes BTC-USD and BRK-B."""
    return re.sub(r"/|\.(?=[ABC]$)", "-", symbol)
