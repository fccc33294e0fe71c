"""Trading hours: the NYSE's for stocks, UTC days for crypto."""

import io
from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, date, timedelta, tzinfo
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tradewarden.core.clock import DAY, NEW_YORK
from tradewarden.core.files import write_atomically
from tradewarden.core.orders import is_crypto

Ints = NDArray[np.int64]

FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(2060, 12, 31)


def day_number(day: date) -> int:
    return (day - FIRST_DAY).days


class Hours:
    """One market's sessions. Methods take instants, and sessions are known by their index."""

    def __init__(self, opens: Ints, closes: Ints, zone: tzinfo, *, always_open: bool) -> None:
        self.opens, self.closes, self.zone, self.always_open = opens, closes, zone, always_open
        self.days: Ints = opens // DAY  # both markets open within their date's UTC day
        self.days_per_year = 365 if always_open else 252
        self._opens: list[int] = opens.tolist()
        self._closes: list[int] = closes.tolist()
        self._recent = 0, 0  # the session that `around` last found

    def latest(self, now: int) -> int:
        """The session that opened last; it may have closed since."""
        return bisect_right(self._opens, now) - 1

    def upcoming(self, now: int) -> int:
        """The session in progress, or else the next."""
        return bisect_right(self._closes, now)

    def bounds(self, session: int) -> tuple[int, int]:
        return self._opens[session], self._closes[session]

    def around(self, now: int) -> tuple[int, int]:
        """The open and close of the session in progress, or else of the next."""
        opened, close = self._recent
        if not opened <= now < close:
            opened, close = self._recent = self.bounds(bisect_right(self._closes, now))
        return opened, close

    def last_open(self, now: int) -> int:
        return self._opens[bisect_right(self._opens, now) - 1]

    def date_of(self, session: int) -> date:
        return FIRST_DAY + timedelta(self._opens[session] // DAY)

    def is_open(self, now: int) -> bool:
        return self.always_open or self.around(now)[0] <= now

    def between(self, first: date, last: date) -> range:
        """The sessions from `first` to `last`, both inclusive."""
        low, high = np.searchsorted(self.days, [day_number(first), day_number(last) + 1])
        return range(low, high)

    def elapsed(self, since: int, now: int) -> int:
        """Seconds for which the market was open between two instants."""
        sessions = slice(self.upcoming(since), self.latest(now) + 1)
        spans = np.minimum(self.closes[sessions], now) - np.maximum(self.opens[sessions], since)
        return max(0, int(spans.sum()))

    def wakes(self, session: int, bar_seconds: int) -> range:
        """The start of each of a session's bars."""
        return range(self._opens[session], self._closes[session], bar_seconds)

    def bar_at(self, now: int, bar_seconds: int) -> tuple[int, int] | None:
        """The start and end of the bar in progress, or None while the market is closed."""
        opened, close = self.bounds(self.latest(now))
        if now >= close:
            return None
        start = now - (now - opened) % bar_seconds
        return start, min(start + bar_seconds, close)


class Calendar:
    def __init__(self, stocks: Hours, crypto: Hours) -> None:
        self.stocks, self.crypto = stocks, crypto

    def for_symbol(self, symbol: str) -> Hours:
        return self.crypto if is_crypto(symbol) else self.stocks

    def for_strategy(self, symbols: Iterable[str]) -> Hours:
        """The hours that a strategy wakes on: around the clock only if all it trades is crypto."""
        return self.crypto if {is_crypto(symbol) for symbol in symbols} == {True} else self.stocks


@cache
def load_calendar(cache_dir: Path) -> Calendar:
    """Building the NYSE's sessions takes seconds and pandas, so they are kept in `cache_dir`."""
    path = cache_dir / f"calendar-1-{_library_stamp()}.npy"
    try:
        opens, closes = np.load(path)
    except (OSError, ValueError, EOFError):
        opens, closes = sessions = _build_nyse_sessions()
        np.save(content := io.BytesIO(), sessions)
        write_atomically(path, content.getvalue())
    # A crypto day closes a second before the next opens, so that its close shows no later bar.
    midnights = np.arange(day_number(LAST_DAY) + 1, dtype=np.int64) * DAY
    return Calendar(
        Hours(opens, closes, NEW_YORK, always_open=False),
        Hours(midnights, midnights + DAY - 1, UTC, always_open=True),
    )


def _library_stamp() -> int:
    """Changes when exchange_calendars is upgraded, which is how a new closure arrives."""
    spec = find_spec("exchange_calendars")
    return int(Path(spec.origin).stat().st_mtime) if spec and spec.origin else 0


def _build_nyse_sessions() -> Ints:
    import exchange_calendars

    nyse = exchange_calendars.get_calendar("XNYS", start=str(FIRST_DAY), end=str(LAST_DAY))
    return np.array([nyse.opens_nanos // 10**9, nyse.closes_nanos // 10**9], dtype=np.int64)
