"""Prices, through the as-of view."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from tradewarden.agents.encoding import bars_for_model, short_number
from tradewarden.agents.tools.registry import Tool, ToolError, add_to_trace, function_tool
from tradewarden.core.clock import parse_interval, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.core.orders import clean_symbol
from tradewarden.market.view import MarketView

MOST_BARS = 10_000
_MOST_SYMBOLS_LISTED = 50
_READS_PRICES = ("market_", "get_indicators", "memory_write")


def naming_unknown_symbols(tool: Tool, view: MarketView) -> Tool:
    """`tool`, with a plain error for a symbol that the source lacks.

    The source's own is for a person: it names a path, and symbols that may not be listed yet.
    """

    def run(arguments: dict[str, Any]) -> Any:
        try:
            return tool.run(arguments)
        except InputError:
            if isinstance(symbol := arguments.get("symbol"), str):
                _require_prices(symbol, view)
            raise

    return replace(tool, run=run) if tool.name.startswith(_READS_PRICES) else tool


def _require_prices(symbol: str, view: MarketView) -> None:
    try:
        view.source_tape(symbol)
    except InputError as error:
        add_to_trace(cause=str(error))
        known = view.symbols[:_MOST_SYMBOLS_LISTED]
        raise ToolError("unknown_symbol", f"{symbol} has no prices", symbols=known) from None


def market_tools(view: MarketView) -> list[Tool]:
    def market_last_price(symbol: str) -> dict[str, Any]:
        """The latest price."""
        symbol = clean_symbol(symbol)
        quote = view.quote(symbol)
        if quote is None:
            raise ToolError("no_data", f"{symbol} has no price yet")
        time = to_datetime(quote.time, view.calendar.for_symbol(symbol).zone)
        return {"symbol": symbol, "price": short_number(quote.price), "time": time}

    def market_historical_prices(
        symbol: str, length: Annotated[int, Field(ge=1)], interval: str | None = None
    ) -> dict[str, Any]:
        """The last `length` completed bars, oldest first, with their last and average close.
        interval: such as 1D or 5M; by default the strategy's."""
        seconds = parse_interval(interval) if interval else view.bar_seconds
        if length > MOST_BARS:
            raise ToolError("invalid_arguments", f"length can be at most {MOST_BARS}")
        return bars_for_model(view.history(clean_symbol(symbol), length, seconds))

    return [function_tool(market_last_price), function_tool(market_historical_prices)]
