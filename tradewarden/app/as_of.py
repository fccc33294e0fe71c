"""`tradewarden.as_of`: prices and evidence at an explicit moment, outside any run."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

from tradewarden.app.data import open_source
from tradewarden.app.evidence import build_evidence
from tradewarden.app.settings import Settings, load_settings
from tradewarden.core.clock import NEW_YORK, SimulatedClock, parse_interval, to_datetime, to_instant
from tradewarden.core.errors import InputError
from tradewarden.evidence.checks import identifier
from tradewarden.evidence.facade import Evidence
from tradewarden.evidence.sql import Tables
from tradewarden.market.calendar import FIRST_DAY, LAST_DAY, load_calendar
from tradewarden.market.tape import Bars
from tradewarden.market.view import MarketView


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
