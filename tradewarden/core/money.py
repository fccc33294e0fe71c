"""Decimal amounts, and the edge where floats become them."""

from decimal import ROUND_DOWN, Decimal
from math import isfinite
from typing import SupportsFloat

from msgspec import Struct, json

ZERO, ONE, HUNDRED = Decimal(0), Decimal(1), Decimal(100)
CENT = Decimal("0.01")
SMALLEST_LOT = Decimal("0.000000001")

Number = SupportsFloat | str


def to_decimal(value: Number) -> Decimal:
    """The decimal that a number prints as. What is not a number becomes NaN, which is denied."""
    if type(value) is float:
        # The same shortest digits as `repr`, several times sooner.
        return Decimal(json.encode(value).decode() if isfinite(value) else value)
    if type(value) is int or isinstance(value, Decimal):
        return Decimal(value)
    try:
        return Decimal("NaN" if isinstance(value, bool) else repr(float(value)))
    except (TypeError, ValueError):
        return Decimal("NaN")


def to_quantity(value: Number) -> Decimal:
    """A quantity without float noise, cut to the nine decimals that brokers take."""
    if type(value) is int:
        return Decimal(value)
    amount = to_decimal(value)
    if not amount.is_finite() or abs(amount) > 10**15:
        return amount
    return round_to(round(amount, 12), SMALLEST_LOT)


def round_to(amount: Decimal, step: Decimal, rounding: str = ROUND_DOWN) -> Decimal:
    """`amount` as a multiple of `step`, with no trailing zeros."""
    return plain((amount / step).to_integral_value(rounding) * step)


def plain(amount: Decimal) -> Decimal:
    """The same amount, printing with neither trailing zeros nor a positive exponent."""
    return Decimal(f"{amount.normalize():f}")


class Costs(Struct, frozen=True):
    """What trading costs. The paper broker charges them and the gate leaves room for them."""

    slippage: Decimal = Decimal("0.0005")  # a fraction of the price
    commission_per_share: Decimal = ZERO
    borrow_rate: Decimal = Decimal("0.01")  # a fraction of a short's value, a year
