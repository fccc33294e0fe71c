"""The account as a model reads it, in the turn's state and through tools."""

from typing import Any

from tradewarden.agents.encoding import short_number
from tradewarden.agents.tools.registry import Tool, function_tool
from tradewarden.core.account import Account
from tradewarden.core.errors import DataError, InputError
from tradewarden.market.view import MarketView
from tradewarden.trading.desk import Desk


def price_if_known(view: MarketView, symbol: str) -> float | None:
    try:
        return view.price(symbol)
    except (DataError, InputError):
        return None


def describe_position(
    desk: Desk, view: MarketView, account: Account, symbol: str
) -> dict[str, Any]:
    holding, ours = account.positions[symbol], desk.book.owned(symbol)
    cost = float(holding.average_price)
    shown: dict[str, Any] = {"quantity": holding.quantity, "average_price": short_number(cost)}
    if ours != holding.quantity:
        shown["yours_to_trade"] = ours  # the rest is a person's own
    if price := price_if_known(view, symbol):
        value = float(holding.quantity) * price
        shown["market_value"] = round(value, 2)
        shown["unrealized_pnl"] = round(value - float(holding.quantity) * cost, 2)
        if account.equity > 0:
            shown["weight"] = round(value / float(account.equity), 4)
    return shown


def account_tools(desk: Desk, view: MarketView) -> list[Tool]:
    def account_portfolio() -> dict[str, Any]:
        """Cash, equity, exposure and whether trading is allowed."""
        account = desk.account()
        return {
            "cash": round(account.cash, 2),
            "equity": round(account.equity, 2),
            "gross_exposure": round(account.gross, 2),
            "positions": len(account.positions),
            "trading": desk.book.state,
        }

    def account_positions() -> dict[str, Any]:
        """Every position, with its value, weight and profit."""
        account = desk.account()
        return {
            "positions": [
                {"symbol": symbol, **describe_position(desk, view, account, symbol)}
                for symbol in sorted(account.positions)
            ]
        }

    return [function_tool(account_portfolio), function_tool(account_positions)]
