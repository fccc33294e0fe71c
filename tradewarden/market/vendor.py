"""Bars from a vendor, through the cache: only what is missing is asked for."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from threading import RLock
from typing import Protocol

import numpy as np

from tradewarden.core.clock import DAY, HOUR, MINUTE, Clock, format_interval, to_instant
from tradewarden.core.errors import DataError, InputError
from tradewarden.market.adjustments import date_of, unlisted_splits
from tradewarden.market.cache import NO_ACTIONS, BarCache, History, Span
from tradewarden.market.calendar import Calendar, Hours
from tradewarden.market.series import (
    CLOSE,
    HIGH,
    LOW,
    VOLUME,
    BarSeries,
    make_series,
    session_seconds,
)

SETTLE_SECS = 16 * MINUTE  # a younger bar may be revised, and free plans withhold it
WARM_UP_BARS = 3000  # after which the seed of a 200-bar exponential average has faded away
_PUBLISH_SECS = 2  # how long after its end a vendor has a bar
_OVERLAP_SECS = 14 * DAY  # of daily bars asked for again, to find late actions and revisions
_DEFAULT_WINDOW_SECS = 30 * DAY  # of intraday bars, when no start is given
_SYMBOL = re.compile(r"\^?[A-Z0-9][A-Z0-9.=-]{0,19}(/[A-Z]{2,6})?")

log = logging.getLogger(__name__)


class Vendor(Protocol):
    name: str
    batch: int  # the most symbols in one `fetch`

    def bar_seconds(self, wanted: int) -> int:
        """The length of its own intraday bars from which `wanted` can be made."""

    def earliest(self, seconds: int, now: int) -> int:
        """How far back it has bars of this length."""

    def fetch(
        self, symbols: Sequence[str], seconds: int, span: Span, daily: Mapping[str, History]
    ) -> dict[str, History]:
        """Bars as quoted, an unfinished one included, and with daily bars their actions.

        `symbols` share a market, and `daily` are their daily bars and actions so far.
        """


def check_symbol(symbol: str) -> None:
    if not _SYMBOL.fullmatch(symbol):
        raise InputError(f"{symbol[:40]!r} is not a symbol; write one like SPY, BRK.B or BTC/USD")


class VendorSource:
    """A series depends only on what is asked for, never on what else the cache holds."""

    synthetic = False

    def __init__(
        self,
        vendor: Vendor,
        cache: BarCache,
        calendar: Calendar,
        clock: Clock,
        *,
        live: bool,
        offline_ok: bool,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        """When `live`, the newest bars count before they have settled."""
        self._offline_ok = offline_ok
        self.name, self._vendor, self._cache = vendor.name, vendor, cache
        self._calendar, self._clock, self._live = calendar, clock, live
        self._progress = progress or (lambda text: None)
        self._held: dict[tuple[str, int], History] = {}
        self._asked: dict[tuple[str, int], int] = {}  # when each was last brought up to now
        self._saved: dict[tuple[str, int], int] = {}
        self._lock = RLock()

    def symbols(self) -> list[str]:
        return []

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        markets: dict[Hours, list[str]] = {}
        for symbol in dict.fromkeys(symbols):
            check_symbol(symbol)
            markets.setdefault(self._calendar.for_symbol(symbol), []).append(symbol)
        loaded: dict[str, BarSeries] = {}
        with self._lock:
            for hours, names in markets.items():
                loaded |= self._load(names, hours, min(seconds, DAY), start, end)
        return {symbol: loaded[symbol] for symbol in symbols}

    def _load(
        self, symbols: list[str], hours: Hours, wanted: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        seconds = DAY if wanted == DAY else self._vendor.bar_seconds(wanted)
        if self._live:
            ready = _frontier(hours, self._clock.now, seconds) + _PUBLISH_SECS
            self._clock.wait_until(lambda: self._clock.now >= ready, _PUBLISH_SECS)
        now = self._clock.now
        latest = now if self._live else _frontier(hours, now - SETTLE_SECS, DAY)
        until = min(latest, to_instant(end, hours.zone) + DAY - 1) if end else latest
        first = to_instant(start, hours.zone) if start else until - _DEFAULT_WINDOW_SECS
        since = 0 if seconds == DAY else _warm_up(hours, until if self._live else first, wanted)
        if seconds < DAY and start:
            since = min(since, first)
        warnings: list[str] = []
        try:
            self._update_daily(symbols, hours, until, now)
            if seconds < DAY:
                self._update_intraday(symbols, hours, seconds, (since, until), now)
        except DataError as error:
            # A backtest with no last day may end where the cache does.
            ends = [self._held_until(symbol, seconds, max(since, first)) for symbol in symbols]
            if not self._offline_ok or until < latest or not all(ends):
                raise
            until = min(until, *ends)
            warnings.append(f"{error}; using the prices cached up to {date_of(until)}")
        if start and seconds < DAY:
            self._require_reach(symbols, hours, seconds, (first, until))
        return {s: self._series(s, hours, seconds, (since, until), warnings) for s in symbols}

    def _history(self, symbol: str, seconds: int) -> History:
        if (symbol, seconds) not in self._held:
            self._held[symbol, seconds] = self._cache.read(symbol, seconds)
        return self._held[symbol, seconds]

    def _held_until(self, symbol: str, seconds: int, first: int) -> int:
        """The end of the cached stretch that reaches `first`, or 0."""
        spans = self._history(symbol, seconds).spans
        return next((end for start, end in spans if seconds == DAY or start <= first < end), 0)

    def _gaps(self, symbol: str, hours: Hours, seconds: int, span: Span) -> list[Span]:
        gaps = self._history(symbol, seconds).gaps(*span)
        return [gap for gap in gaps if hours.elapsed(*gap)]

    def _update_daily(self, symbols: list[str], hours: Hours, until: int, now: int) -> None:
        """The whole history is kept, and each request runs up to now, to learn of every split."""

        def phase(moment: int) -> tuple[int, ...]:
            """Changes at each open, each hour of a session, and when a day has settled."""
            hour = moment // HOUR if hours.is_open(moment) else 0
            return hours.latest(moment), hour, _frontier(hours, moment - SETTLE_SECS, DAY)

        wanted: dict[Span, list[str]] = {}
        for symbol in symbols:
            asked, history = self._asked.get((symbol, DAY)), self._history(symbol, DAY)
            nothing_new = asked and phase(asked) == phase(now)
            if not nothing_new and self._gaps(symbol, hours, DAY, (0, until)):
                since = int(history.times[-1]) - _OVERLAP_SECS if len(history.times) else 0
                wanted.setdefault((since, now), []).append(symbol)
        for symbol, span, fetched in self._fetch(wanted, DAY):
            if span[0] and _restated(self._history(symbol, DAY), fetched):
                [(_, _, fetched)] = self._fetch({(0, now): [symbol]}, DAY)
                if len(fetched.times):
                    self._held[symbol, DAY] = History()
            self._keep_daily(symbol, hours, fetched, now)

    def _keep_daily(self, symbol: str, hours: Hours, fetched: History, now: int) -> None:
        history = self._history(symbol, DAY)
        if not len(fetched.times):
            if len(history.times):
                raise DataError(f"{self.name} sent no bars for {symbol}; try again later")
            raise InputError(f"{self.name} has no bars for {symbol}; check the symbol")
        history.add(fetched)
        settled = _frontier(hours, now - SETTLE_SECS, DAY)
        last_day = date_of(history.times[-1])
        _, last_close = hours.bounds(hours.between(last_day, last_day).stop - 1)
        if last_close < settled < last_close + _OVERLAP_SECS:
            settled = last_close  # the newest bar is late, so it will be asked for again
            log.warning("%s has no bar for %s after %s", self.name, symbol, date_of(last_close))
        else:
            self._asked[symbol, DAY] = now
        history.cover(0, settled)
        self._save(symbol, DAY, now)

    def _update_intraday(
        self, symbols: list[str], hours: Hours, seconds: int, span: Span, now: int
    ) -> None:
        oldest = span[0]
        span = max(span[0], self._vendor.earliest(seconds, now)), span[1]
        wanted: dict[Span, list[str]] = {}
        for symbol in symbols:
            if self._asked.get((symbol, seconds), -1) < _frontier(hours, now, seconds):
                gaps = self._gaps(symbol, hours, seconds, span)
            else:
                gaps = self._gaps(symbol, hours, seconds, (span[0], min(span[1], now - DAY)))
            for gap in gaps:
                wanted.setdefault(gap, []).append(symbol)
        if wanted:
            self._update_daily(symbols, hours, now, now)
        settled = _frontier(hours, now - SETTLE_SECS, seconds)
        for symbol, (since, until), fetched in self._fetch(wanted, seconds):
            history, daily = self._history(symbol, seconds), self._history(symbol, DAY)
            if _has_hole(fetched, (since, until), hours, history, daily):
                raise DataError(
                    f"{self.name} sent no {format_interval(seconds)} bars for {symbol} for times "
                    f"when it traded, from {date_of(since)} to {date_of(until)}; try again later"
                )
            history.add(fetched)
            history.cover(since, min(until, settled))
            if self._live:  # a daemon keeps its own files, and only what it still reads
                history.forget_before(oldest)
            if until == now:
                self._asked[symbol, seconds] = now
            self._save(symbol, seconds, now)

    def _fetch(
        self, wanted: dict[Span, list[str]], seconds: int
    ) -> Iterator[tuple[str, Span, History]]:
        total, done, size = sum(map(len, wanted.values())), 0, self._vendor.batch
        for (since, until), symbols in wanted.items():
            for batch in (symbols[at : at + size] for at in range(0, len(symbols), size)):
                done += len(batch)
                self._progress(
                    f"Fetching {format_interval(seconds)} bars for {', '.join(batch)} "
                    f"from {self.name} ({done}/{total})"
                )
                daily = {symbol: self._history(symbol, DAY) for symbol in batch}
                span = max(since, self._vendor.earliest(seconds, until)), until
                fetched = self._vendor.fetch(batch, seconds, span, daily)
                for symbol in batch:
                    yield symbol, (since, until), _sound(fetched.get(symbol, History()))

    def _save(self, symbol: str, seconds: int, now: int) -> None:
        """A daemon on short bars writes once an hour, not at every wake."""
        if seconds == DAY or not self._live or now - self._saved.get((symbol, seconds), 0) >= HOUR:
            self._cache.write(symbol, seconds, self._history(symbol, seconds))
            self._saved[symbol, seconds] = now

    def _require_reach(self, symbols: list[str], hours: Hours, seconds: int, span: Span) -> None:
        earliest = self._vendor.earliest(seconds, self._clock.now)
        for symbol in symbols:
            if gaps := self._gaps(symbol, hours, seconds, (span[0], min(span[1], earliest))):
                raise InputError(
                    f"{self.name} has {format_interval(seconds)} bars only from "
                    f"{date_of(earliest + DAY)}, and the cache has none for {symbol} on "
                    f"{date_of(gaps[0][0])}; start later, or use longer bars or another source"
                )

    def _series(
        self, symbol: str, hours: Hours, seconds: int, span: Span, warnings: list[str]
    ) -> BarSeries:
        history, daily = self._history(symbol, seconds), self._history(symbol, DAY)
        since, until = span
        low, high = np.searchsorted(history.times, [since, until])
        first, last = date_of(since), hours.date_of(hours.latest(until))
        if self._live:
            last = max(last, hours.date_of(hours.upcoming(until)))
        series = make_series(
            symbol,
            hours,
            seconds,
            history.times[low:high],
            history.values[:, low:high],
            splits=[(day, x) for day, x in daily.splits.items() if first <= day <= last],
            dividends=[(day, x) for day, x in daily.dividends.items() if first <= day <= last],
            dividend_status="missing" if NO_ACTIONS in daily.notes else "paid",
        )
        done = np.searchsorted(series.ends, until, side="right")
        if not done and not self._live:
            raise InputError(f"{self.name} has no bars for {symbol} up to {date_of(until)}")
        notes = [x for day, x in daily.notes.items() if day == NO_ACTIONS or first <= day <= last]
        series = replace(
            series,
            starts=series.starts[:done],
            ends=series.ends[:done],
            values=np.ascontiguousarray(series.values[:, :done]),
        )
        return replace(series, warnings=(*warnings, *notes, *unlisted_splits(series)))


def _frontier(hours: Hours, moment: int, seconds: int) -> int:
    """The end of the last bar that was complete at `moment`."""
    session = hours.latest(moment)
    opened, close = hours.bounds(session)
    if moment >= close:
        return close
    start = moment - (moment - opened) % seconds
    return start if start > opened else hours.bounds(session - 1)[1]


def _warm_up(hours: Hours, first: int, seconds: int) -> int:
    """The open from which a first wake has enough bars behind it."""
    session = hours.upcoming(first)
    sessions = WARM_UP_BARS * seconds // session_seconds(hours) + 1
    return hours.bounds(max(0, session - sessions))[0]


def _restated(held: History, fetched: History) -> bool:
    """Whether the vendor has changed the scale of bars that were already settled."""
    _, old, new = np.intersect1d(held.times[:-1], fetched.times, return_indices=True)
    return not np.allclose(held.values[CLOSE, old], fetched.values[CLOSE, new], rtol=0.01)


def _has_hole(fetched: History, span: Span, hours: Hours, held: History, daily: History) -> bool:
    """Whether intraday bars that must exist are lacking. A thin stock may lack a day or two."""
    days = hours.days[hours.latest(span[0] - 1) + 1 : hours.upcoming(span[1])]
    traded = days[np.isin(days * DAY, daily.times)]
    if not len(fetched.times):
        low, high = np.searchsorted(held.times, span)
        return bool(len(traded) or low != high)
    lacking = ~np.isin(traded, fetched.times // DAY)
    three_running = lacking[2:] & lacking[1:-1] & lacking[:-2]
    return bool(three_running.any())


def _sound(history: History) -> History:
    """In order, and without the rows that vendors fill with zeros or nothing."""
    times, rows = np.unique(history.times, return_index=True)
    values = history.values[:, rows]
    priced = (np.isfinite(values[:VOLUME]) & (values[:VOLUME] > 0)).all(axis=0)
    values = values[:, priced]
    values[HIGH], values[LOW] = values[:VOLUME].max(axis=0), values[:VOLUME].min(axis=0)
    return replace(history, times=times[priced], values=values)
