"""The tools that look things up: indicators, SQL, news, filings, macro data and the manual.

Every word of a docstring here is sent with every request, so they are terse.
"""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec

from tradewarden.agents.encoding import shorten
from tradewarden.agents.tools.registry import (
    Tool,
    ToolError,
    add_to_trace,
    function_tool,
    stored_results,
)
from tradewarden.core.clock import DAY
from tradewarden.core.errors import DataError, InputError
from tradewarden.evidence.checks import identifier, in_range
from tradewarden.evidence.facade import Evidence
from tradewarden.evidence.filings import Filings, Record
from tradewarden.evidence.macro import Macro
from tradewarden.evidence.news import News
from tradewarden.evidence.sql import Sql
from tradewarden.market.indicators import Indicators

MOST_SQL_ROWS = 200
PAGE_LENGTH = 6000
USUAL_INDICATORS = ("sma_20", "sma_50", "sma_200", "rsi", "macd", "atr", "bbands", "volatility")

_INDICATOR = re.compile(r"([a-z]\w*?)((?:[_(,: ]+\d+(?:\.\d+)?)*)\)?")

Function = Callable[..., Any]


def evidence_tools(evidence: Evidence) -> list[Tool]:
    """The tools of each source that has its key."""

    def docs_search(query: str) -> Any:
        """Search this platform's manual by keywords."""
        return {"sections": evidence.docs.search(query)}

    quick = [_indicator_tool(evidence.indicators), docs_search]
    slow = [_sql_tool(evidence.sql)]
    if evidence.news.configured:
        slow.append(_news_tool(evidence.news))
    if evidence.filings.configured:
        slow += _filing_tools(evidence.filings)
    if evidence.macro.configured:
        slow.append(_macro_tool(evidence.macro))
    return [*map(function_tool, quick), *(function_tool(function, slow=True) for function in slow)]


def _indicator_tool(indicators: Indicators) -> Function:
    def get_indicators(symbol: str, names: list[str] | None = None, daily: bool = False) -> Any:
        """Latest TA-Lib indicators, named with their parameters: ema_50, rsi_14, macd_12_26_9,
        volatility_20. Default: a usual set. null means too few bars."""
        wanted, symbol = names or USUAL_INDICATORS, identifier("symbol", symbol)
        in_range("the number of names", len(wanted), 1, 30)
        return {text: _rounded(value_of(symbol, text, DAY if daily else None)) for text in wanted}

    def value_of(symbol: str, text: str, seconds: int | None) -> Any:
        spelt = _INDICATOR.fullmatch(text[:60].strip().lower())
        name, numbers = (spelt[1], re.findall(r"[\d.]+", spelt[2])) if spelt else (text, [])
        order = indicators.describe(name).parameters
        if len(numbers) > len(order):
            raise ToolError("invalid_arguments", f"{name} takes: {', '.join(order) or 'nothing'}")
        values = (float(number) if "." in number else int(number) for number in numbers)
        parameters: dict[str, Any] = dict(zip(order, values, strict=False))
        return indicators.get(symbol, name, seconds=seconds, **parameters)

    return get_indicators


def _sql_tool(database: Sql) -> Function:
    def duckdb_query(sql: str) -> Any:
        """One DuckDB SELECT over the completed bars(symbol, time, open, high, low, close, volume),
        or over a stored result by its handle. At most 200 rows."""
        named = set(re.findall(r"\w+", sql.lower()))
        tables = {name: _as_rows(text) for name, text in stored_results().items() if name in named}
        started = time.perf_counter()
        try:
            columns, rows, truncated = database.run(sql, MOST_SQL_ROWS, tables)
        finally:
            add_to_trace(sql=sql, seconds=round(time.perf_counter() - started, 6))
        table = {"columns": columns, "rows": [[_rounded(cell) for cell in row] for row in rows]}
        return {**table, "truncated": True} if truncated else table

    return duckdb_query


def _as_rows(text: str) -> list[dict[str, Any]]:
    """A stored result as a table: its rows, its columns or its longest list."""
    value = msgspec.json.decode(text)
    if isinstance(value, dict):
        lists = {name: item for name, item in value.items() if isinstance(item, list)}
        if {"columns", "rows"} <= lists.keys():
            return [dict(zip(lists["columns"], row, strict=False)) for row in lists["rows"]]
        if len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        value = max(lists.values(), key=len, default=[]) or [value]
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"value": item} for item in items]


def _rounded(value: Any) -> Any:
    """Without the digits that cost tokens and say nothing."""
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if not isinstance(value, float):
        return value
    return round(value, 2) if abs(value) >= 1e6 else float(f"{value:.8g}")


def _news_tool(news: News) -> Function:
    def alpaca_news(symbol: str | None = None, days: int = 7, limit: int = 10) -> Any:
        """Recent news, newest first; the whole market's if there is no symbol."""
        stories = news.get_news(symbol, days, in_range("limit", limit, 1, 50))
        return {
            "news": [
                {
                    "time": s["time"],
                    "headline": s["headline"],
                    "summary": shorten(s["summary"], 300),
                }
                for s in stories
            ]
        }

    return alpaca_news


def _filing_tools(filings: Filings) -> list[Function]:
    def sec_statement(
        symbol: str,
        statement: Literal["income", "balance", "cash_flow"],
        period: Literal["annual", "quarterly"] | None = None,
        limit: int = 2,
    ) -> Any:
        """A company's latest financial statements, as filed."""
        limit = in_range("limit", limit, 1, 20)
        return {"statements": filings.get_statement(symbol, statement, period, limit)}

    def sec_facts(symbol: str, concept: str, limit: int = 8) -> Any:
        """Reported values of an XBRL concept, such as Goodwill. Keywords list the concepts."""
        return {"facts": filings.get_facts(symbol, concept, in_range("limit", limit, 1, 100))}

    def sec_filings(symbol: str, form: str | None = None, limit: int = 10) -> Any:
        """A company's SEC filings, newest first."""
        return {"filings": filings.get_filings(symbol, form, in_range("limit", limit, 1, 100))}

    def sec_read_filing(
        symbol: str,
        filing: str | None = None,
        query: str | None = None,
        section: str | None = None,
        page: int = 1,
    ) -> Any:
        """Search a filing for the keywords in query, or read a section ("1A", "risk factors");
        with neither, list its sections. filing: an accession or a form; default the last report."""
        if query and section:
            raise ToolError("invalid_arguments", "give a query or a section, not both")
        if query:
            return filings.search(symbol, query, filing, limit=4)
        if not section and (contents := filings.get_sections(symbol, filing))["sections"]:
            return contents
        return _page_of(filings.get_text(symbol, filing, section), page)

    return [sec_statement, sec_facts, sec_filings, sec_read_filing]


def _page_of(record: Record, page: int) -> Record:
    pages = max(1, math.ceil(len(record["text"]) / PAGE_LENGTH))
    start = (in_range("page", page, 1, pages) - 1) * PAGE_LENGTH
    text = record["text"][start : start + PAGE_LENGTH]
    return {**record, "text": text, "page": page, "pages": pages}


def _macro_tool(macro: Macro) -> Function:
    def fred_series(
        series_id: str | None = None,
        start: str | None = None,
        end: str | None = None,
        limit: int = 13,
    ) -> Any:
        """The latest values of a FRED macro series, as published by now. With no id, a catalogue
        for rates, inflation, labour, growth, liquidity and credit."""
        if not series_id:
            return macro.list_series()
        series = macro.get_series(series_id, start, end, in_range("limit", limit, 1, 5000))
        about = ""
        with suppress(InputError, DataError):  # the figures are worth having without a title
            about = macro.describe(series_id)
        return {
            "about": about,
            "vintage": series["vintage"],
            "columns": ["date", "value"],
            "rows": [[row["date"], row["value"]] for row in series["observations"]],
        }

    return fred_series
