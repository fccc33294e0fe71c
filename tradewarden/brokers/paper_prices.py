"""At what price an order fills, given what is known of a bar. Doubt goes against the order."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from tradewarden.brokers.paper_books import PaperOrder


class Candle(NamedTuple):
    open: float
    high: float
    low: float
    close: float


def price_at(order: PaperOrder, price: float) -> float | None:
    """`price` if the order trades at it, before slippage. May trigger or trail its stop."""
    request = order.request
    sign = 1 if request.side == "buy" else -1
    if not order.triggered and (request.stop_price or request.trail_percent):
        _trail(order, price)
        if (price - _stop(order)) * sign < 0:
            return None
        order.triggered = True
    if request.limit_price is not None and (price - float(request.limit_price)) * sign > 0:
        return None
    return price


def price_within(order: PaperOrder, bar: Candle) -> float | None:
    """Where the order trades after the open of a completed bar, if it does."""
    request = order.request
    buying = request.side == "buy"
    sign = 1 if buying else -1
    adverse, favourable = (bar.high, bar.low) if buying else (bar.low, bar.high)
    limit = None if request.limit_price is None else float(request.limit_price)
    if order.triggered or not (request.stop_price or request.trail_percent):
        return limit if limit is not None and (favourable - limit) * sign <= 0 else None

    if (adverse - _stop(order)) * sign < 0:
        _trail(order, favourable)  # only the close is sure to have come after it
        if (bar.close - _stop(order)) * sign < 0:
            return None
    order.triggered, stop = True, _stop(order)
    if limit is None or (stop - limit) * sign <= 0:
        return stop
    return limit if (bar.close - limit) * sign <= 0 else None


def calm_range(orders: Iterable[PaperOrder]) -> tuple[float, float] | None:
    """Between which prices nothing happens to any of `orders`; None if something may at any."""
    floor, ceiling = 0.0, inf
    for order in orders:
        request, buying = order.request, order.request.side == "buy"
        if order.status == "held":
            continue
        stopping = request.stop_price is not None and not order.triggered
        level = request.stop_price if stopping else request.limit_price
        if level is None or not order.expires or request.time_in_force == "ioc":
            return None
        if buying == stopping:
            ceiling = min(ceiling, float(level))
        else:
            floor = max(floor, float(level))
    return floor, ceiling


def after_entry(bar: Candle, price: float, side: str) -> Candle:
    """The rest of a bar for the legs of an entry that filled within it at `price`."""
    if side == "buy":
        return Candle(price, max(price, bar.close), bar.low, bar.close)
    return Candle(price, bar.high, min(price, bar.close), bar.close)


def _trail(order: PaperOrder, price: float) -> None:
    if order.request.trail_percent:
        best = min if order.request.side == "buy" else max
        order.best_price = best(order.best_price or price, price)


def _stop(order: PaperOrder) -> float:
    request = order.request
    if request.trail_percent is None:
        return float(request.stop_price or 0)
    distance = float(request.trail_percent) / 100
    return round(order.best_price * (1 + distance if request.side == "buy" else 1 - distance), 10)
