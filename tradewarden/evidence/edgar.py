"""The SEC's EDGAR service: its replies, cached, and stamped with when each became public."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from tradewarden.core.clock import HOUR, to_instant
from tradewarden.core.errors import DataError, InputError
from tradewarden.evidence.cache import ReplyCache
from tradewarden.evidence.checks import identifier
from tradewarden.evidence.documents import Document, html_to_text
from tradewarden.evidence.facts import CompanyFacts
from tradewarden.evidence.horizon import Horizon, end_of_day
from tradewarden.evidence.pace import SharedPace
from tradewarden.evidence.web import Web, WebError
from tradewarden.market.tape import NEVER

SEC_DATA_URL, SEC_ARCHIVE_URL = "https://data.sec.gov", "https://www.sec.gov"
_REQUESTS_A_SECOND = 9  # over ten, from all of a user's processes, brings a long block
_OPENING_HOUR = 6  # EDGAR publishes from 06:00 in New York
_LIST_REFRESH_SECS = 600

Value = TypeVar("Value")


class Entry(NamedTuple):
    known_at: int
    accession: str
    form: str
    filed: str
    period: str
    items: str
    document: str


class _Company(msgspec.Struct):
    cik_str: int
    ticker: str


class _Columns(msgspec.Struct, rename="camel"):
    accession_number: list[str]
    form: list[str]
    filing_date: list[str]
    report_date: list[str | None] = []
    acceptance_date_time: list[str | None] = []
    items: list[str | None] = []
    primary_document: list[str | None] = []


class _OlderPage(msgspec.Struct, rename="camel"):
    name: str
    filing_from: str


class _Index(msgspec.Struct):
    recent: _Columns
    files: list[_OlderPage] = []


class _Submissions(msgspec.Struct):
    filings: _Index


class Edgar:
    """Whole records, the future included. `Filings` decides what of them is shown."""

    def __init__(
        self,
        horizon: Horizon,
        cache_dir: Path,
        user_agent: str | None,
        data_url: str = SEC_DATA_URL,
        archive_url: str = SEC_ARCHIVE_URL,
        timeout_secs: float = 30,
    ) -> None:
        self.horizon, self.user_agent = horizon, " ".join((user_agent or "").split())
        self._data_url, self._archive_url = data_url.rstrip("/"), archive_url.rstrip("/")
        self._cache = ReplyCache(cache_dir, f"{self._data_url} {self._archive_url}")
        pace = SharedPace(cache_dir / "turns", _REQUESTS_A_SECOND)
        self._web = Web("The SEC", pace, timeout_secs, {"User-Agent": self.user_agent})

    def cik(self, symbol: str) -> int:
        """The SEC's number for a ticker. The number itself is taken too, for delisted firms."""
        name = identifier("symbol", symbol).replace(".", "-")
        if name.isdigit() and len(name) <= 10:
            return int(name)
        url = f"{self._archive_url}/files/company_tickers.json"
        cik = self._get(url, _parse_tickers, self.horizon.midnight).get(name)
        if cik is None:
            raise InputError(f"the SEC lists no company as {name}; funds and crypto have none")
        return cik

    def facts(self, cik: int) -> CompanyFacts:
        url = f"{self._data_url}/api/xbrl/companyfacts/CIK{cik:010}.json"
        return self._get(url, CompanyFacts, self.horizon.midnight, if_absent=b'{"facts":{}}')

    def entries(self, cik: int) -> Iterator[Entry]:
        """Newest first. An older page is fetched only when it is reached."""
        folder, since = f"{self._data_url}/submissions", self.horizon.now - _LIST_REFRESH_SECS
        recent, older = self._get(f"{folder}/CIK{cik:010}.json", _parse_submissions, since)
        yield from recent
        today = self.horizon.today.isoformat()
        for page in sorted(older, key=lambda page: page.filing_from, reverse=True):
            if page.filing_from <= today:
                yield from self._get(f"{folder}/{page.name}", _parse_page, self.horizon.midnight)

    def document(self, cik: int, entry: Entry) -> Document:
        folder = f"{self._archive_url}/Archives/edgar/data/{cik}"
        url = f"{folder}/{entry.accession.replace('-', '')}/{entry.document}"
        if not entry.document:  # the oldest filings are one text file
            url = f"{folder}/{entry.accession}.txt"
        if not re.search(r"(?i)\.(html?|xml|txt)$", url):
            raise InputError(f"filing {entry.accession} is not text, so it cannot be read")
        return self._cache.get(
            url,
            lambda: html_to_text(self._download(url), plain=url.endswith(".txt")).encode(),
            lambda text: Document(text.decode()),
            since=0,
        )

    def _get(
        self, url: str, parse: Callable[[bytes], Value], since: int, if_absent: bytes = b""
    ) -> Value:
        return self._cache.get(url, lambda: self._download(url, if_absent), parse, since=since)

    def _download(self, url: str, if_absent: bytes = b"") -> bytes:
        try:
            return self._web.get(url)
        except WebError as error:
            if error.status == 404 and if_absent:
                return if_absent
            if error.status == 403:
                raise DataError(
                    "The SEC answered HTTP 403: SEC_USER_AGENT must hold a name and an e-mail "
                    "address, and too many requests bring a block of about ten minutes"
                ) from None
            raise


def _parse_tickers(content: bytes) -> dict[str, int]:
    companies = msgspec.json.decode(content, type=dict[str, _Company])
    return {company.ticker: company.cik_str for company in companies.values()}


def _parse_submissions(content: bytes) -> tuple[list[Entry], list[_OlderPage]]:
    index = msgspec.json.decode(content, type=_Submissions).filings
    return _entries(index.recent), index.files


def _parse_page(content: bytes) -> list[Entry]:
    return _entries(msgspec.json.decode(content, type=_Columns))


def _entries(columns: _Columns) -> list[Entry]:
    blank = [None] * len(columns.form)
    rows = zip(
        columns.accession_number,
        columns.form,
        columns.filing_date,
        columns.acceptance_date_time or blank,
        columns.report_date or blank,
        columns.items or blank,
        columns.primary_document or blank,
        strict=False,
    )
    entries = [
        Entry(_published(filed, accepted), number, form, filed, *(text or "" for text in rest))
        for number, form, filed, accepted, *rest in rows
    ]
    return sorted(entries, reverse=True)


def _published(filed: str, accepted: str | None) -> int:
    """When a filing was surely public.

    The acceptance time ends in Z, but is New York's for some filers, so it is read as New York's:
    the later of the two. One accepted in the evening is dated, and published, the next morning.
    """
    day_after = end_of_day(filed)
    try:
        moment = datetime.fromisoformat((accepted or "")[:19])
    except ValueError:
        return day_after
    if day_after == NEVER or moment.hour < _OPENING_HOUR:  # old filings carry midnight
        return max(day_after, to_instant(moment))
    return max(to_instant(moment) + 1, to_instant(filed) + _OPENING_HOUR * HOUR)
