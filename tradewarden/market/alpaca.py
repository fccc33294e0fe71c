"""Alpaca's market data: bars, corporate actions and fresh prices, on the free plan or a paid one.

The free plan has consolidated (SIP) bars once they are 15 minutes old, and only the IEX
exchange's before that. IEX's prices are near enough; its volume is a sliver, and is never used.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from tradewarden.core.clock import DAY, HOUR, MINUTE, Clock, to_datetime, to_instant
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.orders import is_crypto
from tradewarden.market.adjustments import date_of
from tradewarden.market.cache import NO_ACTIONS, History, Span
from tradewarden.market.calendar import Calendar
from tradewarden.market.quotes import Price
from tradewarden.market.series import VOLUME, make_series, resample
from tradewarden.market.vendor import SETTLE_SECS

if TYPE_CHECKING:
    from tradewarden.market.alpaca_http import AlpacaHttp

_STOCKS, _CRYPTO = "/v2/stocks", "/v1beta3/crypto/us"
_FIRST_BAR = to_instant("2016-01-01", UTC)
_ACTION_TYPES = "forward_split,reverse_split,stock_dividend,cash_dividend,spin_off"
_ACTION_MARGIN = timedelta(120)  # actions are filed under the day they are processed, not ex-date
_OLD_TRADE_SECS = 30  # after which the middle of a tight quote is the better price
_TIGHT_SPREAD = 0.005


class AlpacaData:
    name = "alpaca"
    batch = 20

    def __init__(
        self,
        connect: Callable[[], "AlpacaHttp"],
        calendar: Calendar,
        clock: Clock,
        feed: str,
        *,
        actions_optional: bool = False,
    ) -> None:
        """`connect` is called only for a request, so a run from the cache needs no keys.

        With `actions_optional`, a host that has bars but no corporate actions gets a warning.
        """
        self._actions_optional = actions_optional
        self._connect, self._calendar, self._clock, self._feed = connect, calendar, clock, feed

    def bar_seconds(self, wanted: int) -> int:
        # Hourly bars start on the hour, so the first would mix in trades from before the open.
        return next(n * MINUTE for n in (30, 15, 5, 1) if wanted % (n * MINUTE) == 0)

    def earliest(self, seconds: int, now: int) -> int:
        return _FIRST_BAR

    def fetch(
        self, symbols: Sequence[str], seconds: int, span: Span, daily: Mapping[str, History]
    ) -> dict[str, History]:
        names = {_spelt(symbol): symbol for symbol in symbols}
        with _as_data_errors():
            if is_crypto(symbols[0]):
                found = self._crypto_bars(list(names), seconds, span)
            else:
                found = self._stock_bars(list(names), seconds, span)
                if seconds == DAY:
                    self._add_actions(found, span)
        return {symbol: found[name] for name, symbol in names.items()}

    def prices(self, symbols: list[str]) -> dict[str, Price]:
        names = {_spelt(symbol): symbol for symbol in symbols}
        with _as_data_errors():
            trades = self._latest("trades", list(names))
            prices = {name: (float(t["p"]), to_instant(t["t"])) for name, t in trades.items() if t}
        now = self._clock.now
        old = [name for name in names if now - prices.get(name, (0, 0))[1] > _OLD_TRADE_SECS]
        if old and self._calendar.for_symbol(symbols[0]).is_open(now):
            with suppress(DataError, InputError), _as_data_errors():  # the gate judges the age
                for name, quote in self._latest("quotes", old).items():
                    bid, ask, time = quote["bp"], quote["ap"], to_instant(quote["t"])
                    newer = time > prices.get(name, (0, 0))[1]
                    if newer and 0 < bid <= ask <= bid * (1 + _TIGHT_SPREAD):
                        prices[name] = round((bid + ask) / 2, 10), time
        return {symbol: prices[name] for name, symbol in names.items() if name in prices}

    def _latest(self, kind: str, names: list[str]) -> dict[str, Any]:
        query = {"symbols": ",".join(names)}
        if is_crypto(names[0]):
            reply = self._connect().get(f"{_CRYPTO}/latest/{kind}", query)
        else:
            reply = self._connect().get(f"{_STOCKS}/{kind}/latest", {**query, "feed": self._feed})
        return reply[kind] or {}

    def _stock_bars(self, names: list[str], seconds: int, span: Span) -> dict[str, History]:
        (since, until), frame = span, "1Day" if seconds == DAY else f"{seconds // MINUTE}Min"
        free = until if self._feed == "sip" else self._clock.now - SETTLE_SECS
        if seconds < DAY and free < until:
            free -= free % seconds
        query = {"timeframe": frame, "adjustment": "raw"}
        found = self._bars(_STOCKS, names, (since, min(until, free)), {**query, "feed": "sip"})
        if seconds == DAY:
            for history in found.values():
                history.times = history.times // DAY * DAY  # from midnight in New York
        elif free < until:
            recent = self._bars(_STOCKS, names, (max(since, free), until), {**query, "feed": "iex"})
            for name, history in recent.items():
                history.values[VOLUME] = np.nan
                found[name].add(history)
        return found

    def _crypto_bars(self, names: list[str], seconds: int, span: Span) -> dict[str, History]:
        if seconds < DAY:
            return self._bars(_CRYPTO, names, span, {"timeframe": f"{seconds // MINUTE}Min"})
        # Days are made from hours, so that they are UTC days whichever midnight Alpaca counts from.
        hours, days = self._calendar.crypto, {}
        for name, found in self._bars(_CRYPTO, names, span, {"timeframe": "1Hour"}).items():
            daily = resample(make_series(name, hours, HOUR, found.times, found.values), DAY, hours)
            days[name] = History(daily.starts, daily.values)
        return days

    def _bars(
        self, root: str, names: list[str], span: Span, query: dict[str, str]
    ) -> dict[str, History]:
        chunks = {name: [np.empty((0, 6))] for name in names}
        start, end = (f"{to_datetime(x):%Y-%m-%dT%H:%M:%SZ}" for x in (span[0], span[1] - 1))
        window = {"symbols": ",".join(names), "start": start, "end": end, "limit": 10_000}
        for page in self._pages(f"{root}/bars", query | window) if start <= end else ():
            for name in names:
                bars = (page["bars"] or {}).get(name, ())
                rows = [(to_instant(b["t"]), b["o"], b["h"], b["l"], b["c"], b["v"]) for b in bars]
                chunks[name].append(np.array(rows, np.float64).reshape(-1, 6))
        tables = {name: np.concatenate(parts).T for name, parts in chunks.items()}
        return {name: History(rows[0].astype(np.int64), rows[1:]) for name, rows in tables.items()}

    def _add_actions(self, found: dict[str, History], span: Span) -> None:
        from tradewarden.market.alpaca_http import AlpacaError

        first, last = date_of(span[0]), date_of(span[1])
        query = {
            "symbols": ",".join(found),
            "types": _ACTION_TYPES,
            "start": str(first - _ACTION_MARGIN),
            "end": str(last + _ACTION_MARGIN),
            "limit": 1000,
        }
        try:
            pages = list(self._pages("/v1/corporate-actions", query))
        except AlpacaError as error:
            if error.status != 404 or not self._actions_optional:
                raise
            for name, bars in found.items():
                bars.notes[NO_ACTIONS] = (
                    f"the host in ALPACA_DATA_URL listed no splits or dividends for {name}, so a "
                    "split counts as a gain or loss; delete its cached bars to fetch them again"
                )
            return
        actions = {
            action.get("id") or repr(action): (kind, action)
            for page in pages
            for kind, listed in (page["corporate_actions"] or {}).items()
            for action in listed or ()
        }
        for kind, action in actions.values():
            history = found.get(action.get("symbol") or action.get("source_symbol"))
            day = date.fromisoformat(action.get("ex_date") or str(date.max))
            if history and first <= day <= last:
                _apply(history, kind, day, action)

    def _pages(self, path: str, query: Mapping[str, Any]) -> Iterator[Any]:
        tokens: list[str | None] = [None]
        while True:
            page = self._connect().get(path, {**query, "page_token": tokens[-1]})
            yield page
            if not (token := page.get("next_page_token")):
                return
            if token in tokens:
                raise DataError(f"Alpaca GET {path}: the pages go round in a circle")
            tokens.append(token)


def _apply(history: History, kind: str, day: date, action: dict[str, Any]) -> None:
    if kind == "cash_dividends":
        history.dividends[day] = round(history.dividends.get(day, 0) + float(action["rate"]), 10)
    elif kind in ("forward_splits", "reverse_splits"):
        history.splits[day] = float(action["new_rate"]) / float(action["old_rate"])
    elif kind == "stock_dividends":
        rate = float(action["rate"])  # given as the shares added, or as the shares afterwards
        history.splits.setdefault(day, rate if rate > 1 else 1 + rate)
    elif kind == "spin_offs":
        history.notes[day] = (
            f"{action['source_symbol']} spun off {action['new_symbol']} on {day}; the new shares "
            "are not credited, so the fall in price counts as a loss"
        )


def _spelt(symbol: str) -> str:
    """Alpaca writes a share class after a dot."""
    return symbol.replace("-", ".")


@contextmanager
def _as_data_errors() -> Iterator[None]:
    from tradewarden.market.alpaca_http import AlpacaError

    try:
        yield
    except InputError:
        raise
    except AlpacaError as error:
        if "subscription" in error.message:
            raise DataError(f"{error}; on the free plan set TRADEWARDEN_ALPACA_FEED=iex") from None
        if error.status in (401, 403):
            raise DataError(f"{error}; check ALPACA_API_KEY and ALPACA_API_SECRET") from None
        raise (InputError if error.status in (400, 422) else DataError)(str(error)) from None
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise DataError(f"Alpaca sent market data that cannot be read: {error!r}") from None
