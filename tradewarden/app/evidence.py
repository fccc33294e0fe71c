"""Wires the evidence sources from the settings, for a run or for an explicit moment."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

from tradewarden.app.data import alpaca_data_http, open_source
from tradewarden.app.settings import Settings, load_settings
from tradewarden.core.clock import NEW_YORK, SimulatedClock, parse_interval, to_datetime, to_instant
from tradewarden.core.errors import InputError
from tradewarden.evidence.checks import identifier
from tradewarden.evidence.edgar import SEC_ARCHIVE_URL, SEC_DATA_URL, Edgar
from tradewarden.evidence.facade import Evidence
from tradewarden.evidence.filings import Filings
from tradewarden.evidence.horizon import Horizon
from tradewarden.evidence.macro import FRED_URL, Macro
from tradewarden.evidence.manual import Manual
from tradewarden.evidence.news import Get, News
from tradewarden.evidence.sql import Sql, Tables
from tradewarden.market.calendar import FIRST_DAY, LAST_DAY, load_calendar
from tradewarden.market.indicators import Indicators
from tradewarden.market.tape import Bars
from tradewarden.market.view import MarketView


def build_evidence(settings: Settings, view: MarketView) -> Evidence:
    """Nothing is fetched, opened or started until it is first read."""
    horizon, folder = Horizon(view.clock), settings.cache_dir / "evidence"
    timeout_secs = settings.tradewarden_evidence_timeout_seconds
    fred_key = settings.fred_api_key.get_secret_value().strip() if settings.fred_api_key else None
    edgar = Edgar(
        horizon,
        folder / "sec",
        settings.sec_user_agent,
        settings.tradewarden_sec_data_url or SEC_DATA_URL,
        settings.tradewarden_sec_archive_url or SEC_ARCHIVE_URL,
        timeout_secs,
    )
    fred_url = settings.tradewarden_fred_url or FRED_URL
    return Evidence(
        indicators=Indicators(view),
        macro=Macro(horizon, folder / "fred", fred_key, fred_url, timeout_secs),
        news=News(horizon, folder / "news", _alpaca_get(settings), settings.alpaca_data_url or ""),
        filings=Filings(edgar),
        sql=Sql(view, settings.tradewarden_sql_timeout_seconds, settings.tradewarden_sql_memory_mb),
        docs=Manual(),
    )


def _alpaca_get(settings: Settings) -> Get | None:
    """Loads alpaca-py only when a day's news is not in the cache."""
    if not (settings.alpaca_api_key and settings.alpaca_api_secret):
        return None
    return lambda path, params: alpaca_data_http(settings).get(path, params)


class AsOf:
    """The reading half of a `Strategy`, fixed at one moment."""

    def __init__(self, view: MarketView, evidence: Evidence) -> None:
        self._view, self.evidence = view, evidence
        self.indicators, self.macro, self.news = evidence.indicators, evidence.macro, evidence.news
        self.filings, self.docs = evidence.filings, evidence.docs

    def get_datetime(self) -> datetime:
        return to_datetime(self._view.clock.now, NEW_YORK)

    def get_last_price(self, symbol: str) -> float | None:
        """The open of the bar in progress, or else the last close."""
        return self._view.price(symbol)

    def get_historical_prices(self, symbol: str, length: int) -> Bars:
        """Up to `length` completed bars, adjusted for the splits known by then."""
        return self._view.history(symbol, length)

    def query(self, sql: str, tables: Tables | None = None) -> list[dict[str, Any]]:
        """One SELECT over `bars`, which holds the completed bars of `symbols`."""
        return self.evidence.sql.query(sql, tables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.evidence.close()


def as_of(
    moment: datetime | date | str,
    data: str | Path | None = None,
    symbols: Sequence[str] = (),
    *,
    bar: str = "1D",
    settings: Settings | None = None,
) -> AsOf:
    """Prices, indicators and evidence as they stood at `moment`, for any program.

    A time with no zone is New York's, and a date is its first instant. `data` is what `--data`
    takes, and `bar` is the bar length.
    """
    settings, clock = settings or load_settings(), SimulatedClock(to_instant(moment))
    today = to_datetime(clock.now, NEW_YORK).date()
    if not FIRST_DAY.year < today.year < LAST_DAY.year:
        raise InputError(f"{moment} is outside {FIRST_DAY.year + 1} to {LAST_DAY.year - 1}")
    names = symbols.split(",") if isinstance(symbols, str) else symbols
    names = [identifier("symbol", name) for name in names]
    calendar = load_calendar(settings.cache_dir)
    source = open_source(str(data) if data else None, settings, calendar, names)
    view = MarketView(
        clock, calendar, lambda wanted, seconds: source.load(wanted, seconds, today, today)
    )
    view.reload(names, parse_interval(bar))
    return AsOf(view, build_evidence(settings, view))
