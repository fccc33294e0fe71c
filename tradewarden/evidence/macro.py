"""FRED series as they were published at the time, later revisions left out."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from tradewarden.core.clock import DAY, to_instant
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.text import register_secret
from tradewarden.evidence.cache import ReplyCache
from tradewarden.evidence.checks import identifier, in_range
from tradewarden.evidence.horizon import Horizon, end_of_day, iso_day
from tradewarden.evidence.web import Web, WebError
from tradewarden.market.rate_limit import RateLimit

FRED_URL = "https://api.stlouisfed.org"
MOST_OBSERVATIONS = 1_000_000
_LIMIT = RateLimit(120, 60)
_LAST_DAY = "9999-12-31"

CATALOGUE = {
    "rates": {
        "DFF": "Federal funds rate, %, daily",
        "DGS2": "2-year Treasury yield, %, daily",
        "DGS10": "10-year Treasury yield, %, daily",
        "T10Y2Y": "10-year less 2-year yield, points, daily",
    },
    "inflation": {
        "CPIAUCSL": "Consumer prices, index, monthly",
        "PCEPILFE": "Core PCE prices, index, monthly",
        "T10YIE": "10-year breakeven inflation, %, daily",
    },
    "labour": {
        "UNRATE": "Unemployment rate, %, monthly",
        "PAYEMS": "Non-farm payrolls, thousands, monthly",
        "ICSA": "Initial jobless claims, number, weekly",
    },
    "growth": {
        "GDP": "GDP at an annual rate, billions of dollars, quarterly",
        "GDPC1": "Real GDP at an annual rate, billions of chained dollars, quarterly",
        "INDPRO": "Industrial production, index, monthly",
    },
    "liquidity": {
        "M2SL": "M2 money stock, billions of dollars, monthly",
        "WALCL": "Federal Reserve assets, millions of dollars, weekly",
    },
    "credit": {
        "BAA10Y": "Baa corporate yield less the 10-year, points, daily",
        "DRTSCILM": "Banks tightening business loans, net %, quarterly",
    },
}


class Observation(TypedDict):
    date: str  # the start of the period, not the day of publication
    value: float


class Series(TypedDict):
    series_id: str
    vintage: str
    observations: list[Observation]


class _Row(msgspec.Struct, gc=False):
    """An observation, or a series' description, with the days on which it was current."""

    realtime_start: str
    realtime_end: str
    date: str = ""
    value: str = "."
    title: str = ""
    units: str = ""
    frequency: str = ""

    @property
    def known_at(self) -> int:
        return end_of_day(self.realtime_start)


class _Observations(msgspec.Struct):
    observations: list[_Row]
    count: int = 0


class _Descriptions(msgspec.Struct):
    seriess: list[_Row]


class Macro:
    """A vintage has no time of day, so each is used from the day after its release."""

    def __init__(
        self,
        horizon: Horizon,
        cache_dir: Path,
        api_key: str | None,
        url: str = FRED_URL,
        timeout_secs: float = 30,
    ) -> None:
        self._horizon, self._key, self._url = horizon, api_key or "", url.rstrip("/")
        self._cache = ReplyCache(cache_dir, self._url)
        self._web = Web("FRED", _LIMIT, timeout_secs)
        register_secret(self._key)

    @property
    def configured(self) -> bool:
        return bool(self._key)

    def list_series(self) -> dict[str, dict[str, str]]:
        """A short catalogue by topic. Any other FRED id that has vintages works too."""
        return {topic: dict(series) for topic, series in CATALOGUE.items()}

    def get_series(
        self,
        series_id: str,
        start: date | str | None = None,
        end: date | str | None = None,
        limit: int = MOST_OBSERVATIONS,
    ) -> Series:
        """The last `limit` observations from `start` to `end` (by default today), oldest first."""
        series_id, vintage = identifier("FRED series id", series_id), self._vintage()
        first, last = iso_day(start, ""), iso_day(end, self._horizon.today.isoformat())
        in_range("limit", limit, 1, MOST_OBSERVATIONS)
        rows = self._rows("series/observations", series_id)
        if not any(self._current(reversed(rows))):
            raise self._no_vintage(series_id)
        day = attrgetter("date")
        wanted = rows[bisect_left(rows, first, key=day) : bisect_right(rows, last, key=day)]
        current = (
            Observation(date=row.date, value=float(row.value))
            for row in self._current(reversed(wanted))
            if row.value != "."
        )
        observations = list(islice(current, limit))[::-1]
        return Series(series_id=series_id, vintage=vintage, observations=observations)

    def get_latest(self, series_id: str) -> Observation | None:
        """The newest observation published so far."""
        return next(iter(self.get_series(series_id, limit=1)["observations"]), None)

    def describe(self, series_id: str) -> str:
        """The series' title, units and frequency."""
        series_id = identifier("FRED series id", series_id)
        for series in CATALOGUE.values():
            if series_id in series:
                return series[series_id]
        for row in self._current(self._rows("series", series_id)):
            return f"{row.title}, {row.units}, {row.frequency}"
        raise self._no_vintage(series_id)

    def _current(self, rows: Iterable[_Row]) -> Iterator[_Row]:
        """Those published by now and not yet replaced."""
        vintage = self._vintage()
        return (row for row in self._horizon.known(rows) if row.realtime_end >= vintage)

    def _vintage(self) -> str:
        return (self._horizon.today - timedelta(1)).isoformat()

    def _no_vintage(self, series_id: str) -> InputError:
        return InputError(
            f"FRED has no vintage of {series_id} for {self._vintage()}; check the id. "
            "Revised figures are never used in a vintage's place"
        )

    def _rows(self, path: str, series_id: str) -> list[_Row]:
        """Every vintage of one calendar year: one request serves a year of bars."""
        if not self._key:
            raise InputError("macro data needs FRED_API_KEY; a key is free from FRED")
        year = int(self._vintage()[:4])
        return self._cache.get(
            f"{path} {series_id} {year}",
            lambda: msgspec.json.encode(self._download(path, series_id, year)),
            _parse,
            since=self._horizon.midnight,
        )

    def _download(self, path: str, series_id: str, year: int) -> list[_Row]:
        # FRED refuses a date after today, other than its own "no end".
        is_over = to_instant(date(year + 1, 1, 1)) + DAY < self._cache.wall_time()
        params: dict[str, Any] = {
            "series_id": series_id,
            "realtime_start": f"{year}-01-01",
            "realtime_end": f"{year}-12-31" if is_over else _LAST_DAY,
            "file_type": "json",
            "api_key": self._key,
        }
        url = f"{self._url}/fred/{path}"
        try:
            if path == "series":
                return msgspec.json.decode(self._web.get(url, params), type=_Descriptions).seriess
            return self._all_pages(url, params)
        except WebError as error:
            if error.status == 400 and "does not exist" in error.detail:
                return []
            if error.status == 400 and "api_key" in error.detail:
                raise InputError("FRED refused the key in FRED_API_KEY") from None
            raise

    def _all_pages(self, url: str, params: dict[str, Any]) -> list[_Row]:
        rows: list[_Row] = []
        while True:
            reply = self._web.get(url, {**params, "offset": len(rows)})
            page = msgspec.json.decode(reply, type=_Observations)
            rows += page.observations
            if len(rows) >= page.count:
                return rows
            if not page.observations or page.count > MOST_OBSERVATIONS:
                raise DataError(f"FRED sent {len(rows)} of {page.count} observations")


def _parse(content: bytes) -> list[_Row]:
    return sorted(msgspec.json.decode(content, type=list[_Row]), key=attrgetter("date"))
