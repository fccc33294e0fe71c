"""Putting back into the journal those of our orders that only the broker knows."""

from collections.abc import Sequence

from msgspec.structs import replace

from tradewarden.core.clock import DAY
from tradewarden.core.events import HaltChanged, OrderProposed
from tradewarden.core.orders import FINAL, STOP_LOSS_SUFFIX, TAKE_PROFIT_SUFFIX, Order, OrderReport
from tradewarden.trading.desk import Desk
from tradewarden.trading.ids import parse_id

_SURELY_JOURNALLED_SECS = 2 * DAY  # an order this much older than an agreement came before it
_NEVER_SENT = ("denied", "pending_approval")


def family_id(order_id: str) -> str:
    """The id of the order that a leg belongs to, or else `order_id` itself."""
    return order_id.removesuffix(TAKE_PROFIT_SUFFIX).removesuffix(STOP_LOSS_SUFFIX)


def book_listing(desk: Desk, ours: Sequence[OrderReport]) -> None:
    """Book the broker's listing of our orders. If the journal lacks any, halt and add them."""
    book, now = desk.book, desk.clock.now
    if missing := [report for report in ours if _is_missing(desk, report)]:
        count = len({family_id(report.id) for report in missing})
        reason = f"the journal lacked {count} of this deployment's orders, from {missing[0].id} on"
        # The halt comes first: once the orders are in, a restart would see nothing wrong.
        desk.record(HaltChanged(now, "halted", "recovery", reason))
        advice = "they were rebuilt from the broker; check: tradewarden status, then resume"
        desk.ledger.note("alert", f"{reason}; {advice}", code="journal_rebuilt")
        for report in missing:
            if _is_missing(desk, report):  # an entry brings its legs with it
                desk.record(OrderProposed(now, _order_of(report)))
    for report in ours:
        order = book.orders.get(report.id)
        unconfirmed = order and report.broker_id and not order.broker_id
        if order and unconfirmed and order.is_final and not order.parent_id:
            _revive(desk, order)
    desk.apply(*sorted(ours, key=lambda report: report.time))


def _is_missing(desk: Desk, report: OrderReport) -> bool:
    if order := desk.book.orders.get(report.id):
        return order.status in _NEVER_SENT
    agreed, parsed = desk.book.others, parse_id(report.id)
    if agreed and parsed and report.status in FINAL:  # the book forgets old, closed orders
        return parsed.bar > agreed.time - _SURELY_JOURNALLED_SECS
    return True


def _order_of(report: OrderReport) -> Order:
    parsed, parent_id = parse_id(report.id), family_id(report.id)
    assert parsed is not None and report.request is not None
    return Order(
        report.id,
        report.request,
        "unknown",  # until the report is booked; with no deadline it is never sent
        parsed.bar,
        author="recovery",
        reason="rebuilt from the broker",
        bar=parsed.bar,
        parent_id="" if parent_id == report.id else parent_id,
    )


def _revive(desk: Desk, order: Order) -> None:
    """An order that was given up for lost is at the broker after all, so it counts again."""
    text = f"order {order.id} was thought never to have arrived, but the broker has it"
    desk.ledger.note("alert", text, code="order_turned_up", order_id=order.id)
    revived = replace(order, status="unknown", deadline=0, note="it turned up at the broker")
    desk.record(OrderProposed(desk.clock.now, revived))
