"""Alpaca's news, each story from the moment of its last edit."""

import html
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import msgspec

from tradewarden.core.clock import DAY, MINUTE, NEW_YORK, to_datetime, to_instant
from tradewarden.core.errors import DataError, InputError
from tradewarden.evidence.cache import ReplyCache
from tradewarden.evidence.checks import identifier, in_range
from tradewarden.evidence.horizon import Horizon
from tradewarden.market.tape import NEVER

MOST_DAYS, MOST_STORIES = 90, 1000
_MOST_PAGES = 200
_FREE_PLAN_DELAY = 15 * MINUTE

Get = Callable[[str, Mapping[str, Any]], Any]


class Story(TypedDict):
    time: str
    headline: str
    summary: str
    source: str
    symbols: list[str]
    url: str


class _Article(msgspec.Struct, gc=False):
    id: int
    headline: str
    summary: str | None = None
    source: str | None = None
    url: str | None = None
    symbols: list[str] | None = None
    created_at: str | None = None
    updated_at: str | None = None


class _Page(msgspec.Struct):
    news: list[_Article]
    next_page_token: str | None = None


class _Stamped(NamedTuple):
    known_at: int
    article: _Article


class News:
    """Alpaca keeps only a story's last version, so that version's time is what counts."""

    def __init__(self, horizon: Horizon, cache_dir: Path, get: Get | None, origin: str) -> None:
        """`get` reads a path of Alpaca's data host; it is None when there are no keys."""
        self._horizon, self._get = horizon, get
        self._cache = ReplyCache(cache_dir, origin)

    @property
    def configured(self) -> bool:
        return self._get is not None

    def get_news(self, symbol: str | None = None, days: int = 7, limit: int = 10) -> list[Story]:
        """Stories of the last `days`, newest first. With no symbol, the whole market's."""
        if self._get is None:
            raise InputError("news needs ALPACA_API_KEY and ALPACA_API_SECRET")
        name = identifier("symbol", symbol).replace("/", "").replace("-", ".") if symbol else ""
        oldest = self._horizon.now - in_range("days", days, 1, MOST_DAYS) * DAY
        stories = self._newest_first(self._get, name, oldest)
        return list(islice(stories, in_range("limit", limit, 1, MOST_STORIES)))

    def _newest_first(self, get: Get, symbol: str, oldest: int) -> Iterator[Story]:
        seen = set()  # a story edited after its day was cached is in two days
        for day in range(self._horizon.now // DAY, oldest // DAY - 1, -1):
            for known_at, article in self._horizon.known(self._day(get, symbol, day * DAY)):
                if known_at > oldest and article.id not in seen:
                    seen.add(article.id)
                    yield _story(known_at, article)

    def _day(self, get: Get, symbol: str, start: int) -> list[_Stamped]:
        """One UTC day's stories, which is the unit that is fetched and cached."""
        settled = start + DAY + _FREE_PLAN_DELAY

        def fetch() -> bytes:
            # With no end, Alpaca goes as near the present as the account's plan allows.
            end = _utc(start + DAY) if settled < self._cache.wall_time() else None
            query = {"symbols": symbol or None, "start": _utc(start), "end": end, "limit": 50}
            return msgspec.json.encode(_all_pages(get, query))

        def parse(content: bytes) -> list[_Stamped]:
            articles = msgspec.json.decode(content, type=list[_Article])
            stamped = [
                _Stamped(known_at, article)
                for article in articles
                if start < (known_at := _known_at(article)) <= start + DAY
                and (not symbol or symbol in (article.symbols or ()))
            ]
            return sorted(stamped, key=lambda s: (s.known_at, s.article.id), reverse=True)

        since = min(self._horizon.now + _FREE_PLAN_DELAY, settled)
        return self._cache.get(f"news {symbol} {_utc(start)}", fetch, parse, since=since)


def _all_pages(get: Get, query: Mapping[str, Any]) -> list[_Article]:
    articles: list[_Article] = []
    token = None
    for _ in range(_MOST_PAGES):
        page = msgspec.convert(get("/v1beta1/news", {**query, "page_token": token}), _Page)
        articles += page.news
        if not page.next_page_token or page.next_page_token == token:  # nothing lies beyond
            return articles
        token = page.next_page_token
    raise DataError("Alpaca's news for one day did not end")


def _known_at(article: _Article) -> int:
    """The second after its last edit, since times are cut to whole seconds."""
    try:
        edited = to_instant(article.updated_at or "", UTC)
        return max(edited, to_instant(article.created_at, UTC) if article.created_at else 0) + 1
    except InputError:
        return NEVER


def _story(known_at: int, article: _Article) -> Story:
    return Story(
        time=to_datetime(known_at - 1, NEW_YORK).isoformat(),
        headline=html.unescape(article.headline),
        summary=html.unescape(article.summary or "").strip(),
        source=article.source or "",
        symbols=list(article.symbols or ()),
        url=article.url or "",
    )


def _utc(instant: int) -> str:
    return to_datetime(instant).strftime("%Y-%m-%dT%H:%M:%SZ")
