"""This turn's state, with a slice of evidence and memory. Every list in it has a fixed bound."""

from datetime import datetime
from typing import Any

from tradewarden.agents.encoding import short_number
from tradewarden.agents.memory import Memory
from tradewarden.agents.tools.account import describe_position, price_if_known
from tradewarden.agents.tools.orders import describe_order, working_orders
from tradewarden.core.authority import Caller
from tradewarden.core.clock import format_interval
from tradewarden.market.view import MarketView
from tradewarden.trading.desk import Desk

_MOST_POSITIONS, _MOST_ORDERS, _MOST_SYMBOLS, _MOST_PRICES = 8, 5, 100, 8
_UNSIZED_LIMITS = ("agents", "max_price_age_seconds", "max_orders_per_minute")


def turn_state(
    desk: Desk, view: MarketView, memory: Memory, caller: Caller, now: datetime, context: Any
) -> dict[str, Any]:
    """Raises if the broker cannot give the account."""
    account, working = desk.account(), working_orders(desk)
    positions = account.positions
    by_size = sorted(
        positions, key=lambda s: -abs(positions[s].quantity * positions[s].average_price)
    )
    policy = desk.policy.for_agents(caller.agents)
    limits = {
        name: value
        for name in policy.__struct_fields__
        if name not in _UNSIZED_LIMITS and (value := getattr(policy, name)) is not None
    }
    universe = sorted(policy.symbols or ())
    if len(universe) > _MOST_SYMBOLS:
        limits["symbols"] = f"{len(universe)} symbols; risk_check_order says if one is among them"
    priced = universe if 0 < len(universe) <= _MOST_PRICES else by_size[:_MOST_PRICES]
    occasional = {
        "trading": desk.book.state if desk.book.state != "active" else None,
        "positions_not_shown": max(0, len(by_size) - _MOST_POSITIONS),
        "working_orders_not_shown": max(0, len(working) - _MOST_ORDERS),
    }
    return {
        "time": now,
        "zone": str(now.tzinfo),
        "bar": format_interval(view.bar_seconds),
        "cash": round(account.cash, 2),
        "equity": round(account.equity, 2),
        "positions": {
            symbol: describe_position(desk, view, account, symbol)
            for symbol in by_size[:_MOST_POSITIONS]
        },
        "working_orders": [describe_order(order) for order in working[:_MOST_ORDERS]],
        **{name: value for name, value in occasional.items() if value},
        "limits": limits,
        "context": context,
        "prices": {symbol: shown for symbol in priced if (shown := _prices(view, symbol))},
        "memory": memory.recall(),
    }


def _prices(view: MarketView, symbol: str) -> dict[str, float] | None:
    if (last := price_if_known(view, symbol)) is None:
        return None
    close = view.tape(symbol).last_close()
    if not close:
        return {"last": short_number(last)}
    return {"last": short_number(last), "previous_close": short_number(close)}
