"""A change is a cancel and a new order. This works out the new order."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tradewarden.core.errors import InputError
from tradewarden.core.money import Number, to_decimal, to_quantity
from tradewarden.core.orders import PRICE_FIELDS, Order, OrderRequest
from tradewarden.trading.book import Book
from tradewarden.trading.exits import as_one_order, guards_a_part

CHANGEABLE = ("quantity", "trail_percent", *PRICE_FIELDS)


def why_unchangeable(order: Order, family: list[Order], book: Book) -> str:
    if order.id not in book.working:
        return f"it is {order.status}"
    if any(member.status == "unknown" for member in family):
        return "the broker has not confirmed it"
    leaving = any(member.status == "pending_cancel" or member.withdrawn_by for member in family)
    if leaving or book.plans_to_cancel(order):
        return "it is being cancelled or replaced"
    if family[0].status == "pending_approval" and (family[0].replaces or order.id in book.plans):
        return "it waits to replace another order"
    if guards_a_part(family[0]):
        return "it has filled in part; cancel it, which protects that part, and order anew"
    return ""


def changed_request(
    order: Order, family: list[Order], changes: Mapping[str, Number | None]
) -> OrderRequest:
    """The whole order as it should now be. Its quantity includes what has already filled.

    `family` is `order` with the entry and legs that go with it, in the order they were made.
    """
    if unknown := changes.keys() - set(CHANGEABLE):
        raise InputError(
            f"cannot change {', '.join(sorted(unknown))}; only {', '.join(CHANGEABLE)}"
        )
    values: dict[str, Any] = {
        name: to_quantity(value) if name == "quantity" else to_decimal(value)
        for name, value in changes.items()
        if value is not None
    }
    if not values:
        raise InputError(f"give at least one of {', '.join(CHANGEABLE)}")
    head = family[0]
    whole = as_one_order(family) if head.parent_id else head.request
    whole = replace(whole, quantity=head.request.quantity, notional=None)
    if whole.oco:
        names = {"stop_price": "stop_loss_price", "take_profit_price": "limit_price"}
    elif order.parent_id and not head.parent_id:  # a leg of an entry that still works
        names = {"stop_price": "stop_loss_price", "limit_price": "take_profit_price"}
    else:
        names = {}
    request = replace(whole, **{names.get(name, name): value for name, value in values.items()})
    if request.trail_percent is not None and (request.limit_price or request.stop_price):
        raise InputError("a trailing stop takes neither limit_price nor stop_price")
    return request
