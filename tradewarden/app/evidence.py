"""Wires the evidence sources from the settings."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from tradewarden.app.settings import Settings
from tradewarden.evidence.edgar import SEC_ARCHIVE_URL, SEC_DATA_URL, Edgar
from tradewarden.evidence.facade import Evidence
from tradewarden.evidence.filings import Filings
from tradewarden.evidence.horizon import Horizon
from tradewarden.evidence.macro import FRED_URL, Macro
from tradewarden.evidence.manual import Manual
from tradewarden.evidence.news import Get, News
from tradewarden.evidence.sql import Sql
from tradewarden.market.rate_limit import RateLimit
from tradewarden.market.view import MarketView

if TYPE_CHECKING:
    from tradewarden.market.alpaca_http import AlpacaHttp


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

    @cache
    def client() -> "AlpacaHttp":
        from tradewarden.market.alpaca_http import DATA_URL, AlpacaHttp

        return AlpacaHttp(
            settings.alpaca_data_url or DATA_URL,
            *settings.alpaca_keys(),
            limit=RateLimit(settings.tradewarden_alpaca_requests_per_minute),
            timeout_secs=settings.tradewarden_alpaca_timeout_seconds,
        )

    def get(path: str, params: Mapping[str, Any]) -> Any:
        return client().get(path, params)

    return get
