"""Wires the evidence sources from the settings."""

from tradewarden.app.data import alpaca_data_http
from tradewarden.app.settings import Settings
from tradewarden.evidence.edgar import SEC_ARCHIVE_URL, SEC_DATA_URL, Edgar
from tradewarden.evidence.facade import Evidence
from tradewarden.evidence.filings import Filings
from tradewarden.evidence.horizon import Horizon
from tradewarden.evidence.macro import FRED_URL, Macro
from tradewarden.evidence.manual import Manual
from tradewarden.evidence.news import Get, News
from tradewarden.evidence.sql import Sql
from tradewarden.market.indicators import Indicators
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
