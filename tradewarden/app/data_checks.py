"""Listing and surveying a source of prices."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from tradewarden.app.data import VENDORS, open_cache, open_source, source_spec
from tradewarden.app.settings import Settings
from tradewarden.core.clock import format_interval, parse_interval
from tradewarden.core.errors import InputError
from tradewarden.market.adjustments import date_of
from tradewarden.market.calendar import load_calendar
from tradewarden.market.survey import Survey, survey


def list_source(spec: str | None, settings: Settings) -> list[dict[str, object]]:
    """What is cached of a vendor, or of all vendors if `spec` is None; else the symbols."""
    if spec and (spec := source_spec(spec, settings)) not in VENDORS:
        source = open_source(spec, settings, load_calendar(settings.cache_dir))
        return [{"source": source.name, "symbol": symbol} for symbol in source.symbols()]
    entries: list[dict[str, object]] = []
    for vendor in [spec] if spec else VENDORS:
        cache = open_cache(vendor, settings)
        for symbol, seconds in cache.entries():
            if len(times := cache.read(symbol, seconds).times):
                entry = {"source": vendor, "symbol": symbol, "interval": format_interval(seconds)}
                days = {"first": date_of(times[0]), "last": date_of(times[-1])}
                entries.append({**entry, "bars": len(times), **days})
    return entries


def survey_source(
    spec: str | None,
    settings: Settings,
    symbols: Sequence[str],
    interval: str,
    window: tuple[date | None, date | None],
    *,
    fresh: bool = False,
) -> tuple[list[Survey], list[str]]:
    """A survey of each symbol that loads, and the cause for each that does not.

    With no `symbols`, all that the source has. If `fresh`, the cache never stands in for a vendor.
    """
    (start, end), seconds = window, parse_interval(interval)
    if start and end and start > end:
        raise InputError(f"--start {start} is after --end {end}")
    calendar, spec = load_calendar(settings.cache_dir), source_spec(spec, settings)
    source = open_source(spec, settings, calendar, symbols, offline_ok=not fresh)
    if not symbols and spec in VENDORS:
        symbols = sorted({symbol for symbol, _ in open_cache(spec, settings).entries()})
    if not (symbols := symbols or source.symbols()):
        raise InputError(f"{source.name} has no prices to check; name some with --symbols")
    if len(symbols) > 1:
        with suppress(InputError):  # together is quicker; each fault is met again below
            source.load(symbols, seconds, start, end)
    surveys, faults = [], []
    for symbol in symbols:
        try:
            series = source.load([symbol], seconds, start, end)[symbol]
            surveys.append(survey(series, calendar.for_symbol(symbol)))
        except InputError as error:
            faults.append(str(error))
    return surveys, list(dict.fromkeys(faults))
