"""The fee that Alpaca takes out of the coins that a purchase brings.

It leaves the position at once, but is listed hours later and not by order. So it is booked with
the fill, at the highest rate, and reconciliation gives back what the position shows was not taken.
"""

from decimal import ROUND_UP, Decimal

from tradewarden.core.events import PositionAdjusted
from tradewarden.core.money import SMALLEST_LOT, ZERO, round_to
from tradewarden.core.orders import Order, OrderReport, is_crypto

_HIGHEST_RATE = Decimal("0.0025")


def crypto_fee(quantity: Decimal) -> Decimal:
    """The most that buying `quantity` can cost, in coins."""
    return round_to(quantity * _HIGHEST_RATE, SMALLEST_LOT, ROUND_UP)


def fee_for(order: Order, report: OrderReport) -> PositionAdjusted | None:
    """The fee on what `report` adds to the fills of `order`, if any is due."""
    symbol, bought = order.request.symbol, report.filled_quantity - order.filled_quantity
    if not is_crypto(symbol) or order.request.side != "buy" or bought <= ZERO:
        return None
    fee_id = f"fee:{order.id}:{report.filled_quantity}"
    price = report.filled_value / report.filled_quantity
    return PositionAdjusted(report.time, fee_id, "fee", symbol, -crypto_fee(bought), price)
