"""Orders and events in words, the same in pages, the terminal and alerts."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from tradewarden.core import events
from tradewarden.core.orders import Order, OrderRequest, Status
from tradewarden.report.figures import money, price, quantity

STATES = {"active": "Active", "reduce_only": "Reduce-only", "halted": "Halted"}

_STATUS_TONES: dict[Status, str] = {
    "filled": "good",
    "denied": "warn",
    "rejected": "bad",
    "pending_approval": "violet",
    "canceled": "muted",
    "expired": "muted",
}


class Happening(NamedTuple):
    """Something that befell the account, other than an order."""

    time: int
    label: str
    text: str
    tone: str = "muted"


def status_tone(status: Status) -> str:
    return _STATUS_TONES.get(status, "accent")


def status_name(status: Status) -> str:
    return "unconfirmed" if status == "unknown" else status.replace("_", " ")


def trade(request: OrderRequest, show: Callable[[Decimal], str] = quantity) -> str:
    """Such as "Buy 10 SPY"."""
    by_value = request.notional is not None and not request.quantity
    size = f"${price(request.notional)} of" if by_value else show(request.quantity)
    return f"{request.side.capitalize()} {size} {request.symbol[:40]}"


def terms(request: OrderRequest) -> str:
    """Such as "limit 101.50, stop loss 95.00, gtc"."""
    prices = (
        ("stop", request.stop_price),
        ("limit", request.limit_price),
        ("take profit", request.take_profit_price),
        ("stop loss", request.stop_loss_price),
    )
    parts = ["market"] if request.type == "market" else []
    if request.trail_percent is not None:
        parts.append(f"trailing {quantity(request.trail_percent)}%")
    parts += [f"{name} {price(level)}" for name, level in prices if level is not None]
    return ", ".join([*parts, request.time_in_force])


def proposal(order: Order) -> str:
    """An order's terms. One that needs approval also says its size, and what it replaces."""
    value = order.verdict.value
    size = f"about {money(value, 0)}" if value else ""
    change = f"replaces {order.replaces}" if order.replaces else ""
    return "; ".join(filter(None, (size, terms(order.request), change)))


def filled(fill: events.Fill) -> str:
    verb = "Bought" if fill.side == "buy" else "Sold"
    fee = f", fee {money(fill.fee)}" if fill.fee else ""
    return f"{verb} {quantity(fill.quantity)} {fill.symbol} at {price(fill.price)}{fee}"


def happening(event: events.Event) -> Happening | None:
    """The event as a line of the timeline, or None if it is bookkeeping or part of an order."""
    match event:
        case events.HaltChanged(time, state, by, reason):
            label = "Resumed" if state == "active" else STATES[state]
            tone = "good" if state == "active" else "bad"
            return Happening(time, label, _with(f"By {by}", reason), tone)
        case events.BreakerChanged(time, breaker, tripped, reason):
            label = f"{breaker.replace('_', ' ').capitalize()} breaker"
            text = _with("Tripped" if tripped else "Cleared", reason)
            return Happening(time, label, text, "bad" if tripped else "good")
        case events.EntriesBlocked(time, symbol, reason):
            where = "All symbols" if symbol == "*" else symbol
            label = "Entries blocked" if reason else "Entries allowed"
            return Happening(time, label, _with(where, reason), "bad" if reason else "good")
        case events.BarDecided(time, _, outcome, note) if outcome != "done":
            return Happening(time, f"Bar {outcome}", note, "bad" if outcome == "failed" else "warn")
        case events.SplitApplied(time, _, symbol, new, old):
            return Happening(time, "Split", f"{symbol} {new} for {old}")
        case events.CashMoved(time, _, "transfer", amount):
            return Happening(time, "Transfer", money(amount, signed=True))
        case events.PositionAdjusted(time, _, kind, symbol, change) if kind != "fee":
            return Happening(time, kind.capitalize(), f"{symbol} changed by {quantity(change)}")
        case events.PlanEnded(time, _, note) if note:
            return Happening(time, "Plan ended", note, "warn")
        case events.Note(time, kind, text, data):
            if (order_id := (data or {}).get("order_id")) and order_id not in text:
                text = f"{text} ({order_id})"
            tone = {"alert": "warn", "notification": "accent"}.get(kind, "muted")
            return Happening(time, kind.replace("_", " ").capitalize(), text, tone)
    return None


def _with(text: str, reason: str) -> str:
    return f"{text}: {reason}" if reason else text
