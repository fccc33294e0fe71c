"""Order tools. Each goes through the desk, and reports what the ledger says."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from tradewarden.agents.encoding import short_number
from tradewarden.agents.tools.registry import Tool, ToolError, function_tool, seconds_to_spare
from tradewarden.core.orders import PRICE_FIELDS, Order, OrderRequest, Side, TimeInForce, Verdict
from tradewarden.trading.desk import Desk
from tradewarden.trading.requests import make_request

LONGEST_WAIT_SECS = 60


def describe_verdict(verdict: Verdict) -> dict[str, Any]:
    if verdict.allowed:
        return {}
    fields = ("code", "message", "limit", "observed")
    reasons = [
        {name: value for name in fields if (value := getattr(violation, name)) is not None}
        for violation in verdict.violations
    ]
    return {"reasons": reasons, "max_quantity": verdict.max_quantity or 0}


def describe_order(order: Order) -> dict[str, Any]:
    request = order.request
    optional = {name: getattr(request, name) for name in (*PRICE_FIELDS, "trail_percent")}
    if (price := order.average_price) is not None:
        optional["average_fill_price"] = short_number(float(price))
    return {
        "order_id": order.id,
        "symbol": request.symbol,
        "side": request.side,
        "quantity": request.quantity,
        "status": order.status,
        "filled_quantity": order.filled_quantity,
        **{name: value for name, value in optional.items() if value is not None},
        **({"note": order.note} if order.note else {}),
        **describe_verdict(order.verdict),
    }


def working_orders(desk: Desk) -> list[Order]:
    with desk.lock:
        return list(desk.book.working.values())


def _deny(verdict: Verdict, shown: dict[str, Any]) -> NoReturn:
    raise ToolError("denied", f"the risk gate refused: {verdict.violations[0].message}", **shown)


def _outcome(order: Order) -> dict[str, Any]:
    if order.status == "denied":
        _deny(order.verdict, describe_order(order))
    return describe_order(order)


def _taking_an_order(act: Callable[[OrderRequest, str], dict[str, Any]]) -> Callable[..., Any]:
    """`act` under its own name and description, with an order's fields as its arguments."""

    def tool(
        symbol: str,
        side: Side,
        quantity: float | None = None,
        reason: str = "",
        notional: float | None = None,
        limit_price: float | None = None,
        stop_price: float | None = None,
        trail_percent: float | None = None,
        take_profit_price: float | None = None,
        stop_loss_price: float | None = None,
        time_in_force: TimeInForce | None = None,
    ) -> dict[str, Any]:
        numbers = {
            "quantity": quantity,
            "notional": notional,
            "limit_price": limit_price,
            "stop_price": stop_price,
            "trail_percent": trail_percent,
            "take_profit_price": take_profit_price,
            "stop_loss_price": stop_loss_price,
        }
        # Some models fill in every argument, with 0 for "none", and one size of the two shows it.
        # Any other 0 is for the gate to deny: a limit of 0 must not become a market order.
        if 0 in (quantity, notional) and (quantity or notional):
            numbers = {name: number or None for name, number in numbers.items()}
        return act(make_request(symbol, side, time_in_force=time_in_force, **numbers), reason)

    tool.__name__, tool.__doc__ = act.__name__, act.__doc__
    return tool


def order_tools(desk: Desk) -> list[Tool]:
    return [
        *(function_tool(function) for function in _reading(desk)),
        *(function_tool(function, effect="trade") for function in _trading(desk)),
    ]


def _known(desk: Desk, order_id: str) -> Order:
    if (order := desk.order(order_id)) is None:
        ids = [order.id for order in working_orders(desk)[:20]]
        raise ToolError("unknown_order", f"there is no order {order_id!r}", working_orders=ids)
    return order


def _reading(desk: Desk) -> list[Callable[..., Any]]:
    @_taking_an_order
    def risk_check_order(request: OrderRequest, reason: str) -> dict[str, Any]:
        """Ask the risk gate about an order without placing it."""
        verdict = desk.check(request)
        waits = {"needs_approval": True} if verdict.needs_approval else {}
        return {"allowed": verdict.allowed, **waits, **describe_verdict(verdict)}

    def orders_open_orders() -> dict[str, Any]:
        """Orders that are still working."""
        return {"orders": [describe_order(order) for order in working_orders(desk)]}

    def orders_get_status(order_id: str) -> dict[str, Any]:
        """An order's real status and fills."""
        return describe_order(desk.wait_for(_known(desk, order_id).id, 0))

    def orders_wait_for_terminal(order_id: str, timeout_seconds: float = 10) -> dict[str, Any]:
        """Wait briefly for an order to be final. It may still be working afterwards."""
        seconds = max(0, min(timeout_seconds, LONGEST_WAIT_SECS, seconds_to_spare() / 2))
        order = desk.wait_for(_known(desk, order_id).id, seconds)
        return {**describe_order(order), "still_working": not order.is_final}

    return [risk_check_order, orders_open_orders, orders_get_status, orders_wait_for_terminal]


def _trading(desk: Desk) -> list[Callable[..., Any]]:
    @_taking_an_order
    def orders_submit_order(request: OrderRequest, reason: str) -> dict[str, Any]:
        """Place an order for a quantity, or for notional dollars, with your reason. Leave out the
        prices that you do not need; with none it is a market order."""
        return _outcome(desk.submit(request, reason))

    def orders_rebalance(
        weights: dict[str, float], reason: str = "", whole_shares: bool = False
    ) -> dict[str, Any]:
        """Trade to target weights by symbol, as fractions of equity (0.1 is 10%). Positions that
        you leave out are closed."""
        orders = desk.rebalance(weights, reason, whole_shares=whole_shares)
        shown = {
            "statuses": Counter(order.status for order in orders),
            "orders": [describe_order(order) for order in orders],
        }
        if orders and all(order.status == "denied" for order in orders):
            cause = min(orders, key=lambda o: o.verdict.violations[0].code == "plan_denied")
            _deny(cause.verdict, shown)
        return shown

    def orders_modify_order(
        order_id: str,
        reason: str = "",
        quantity: float | None = None,
        limit_price: float | None = None,
        stop_price: float | None = None,
        trail_percent: float | None = None,
    ) -> dict[str, Any]:
        """Replace a working order. The new one has a new id."""
        return _outcome(
            desk.modify(
                _known(desk, order_id).id,
                reason,
                quantity=quantity,
                limit_price=limit_price,
                stop_price=stop_price,
                trail_percent=trail_percent,
            )
        )

    def orders_cancel_order(order_id: str) -> dict[str, Any]:
        """Cancel a working order."""
        verdict = desk.cancel(_known(desk, order_id).id)
        shown = describe_order(_known(desk, order_id))
        if not verdict.allowed:
            _deny(verdict, shown | describe_verdict(verdict))
        return shown

    return [orders_submit_order, orders_rebalance, orders_modify_order, orders_cancel_order]
