"""Accounts, holdings and assets."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from tradewarden.core.money import CENT, ONE, SMALLEST_LOT, ZERO, plain, round_to

_SUB_DOLLAR_TICK = Decimal("0.0001")


class Holding(Struct, frozen=True, gc=False):
    quantity: Decimal  # negative when short
    average_price: Decimal


Holdings = dict[str, Holding]


class Account(Struct, frozen=True, gc=False):
    """The whole account as the broker has it, a person's own holdings included."""

    cash: Decimal
    equity: Decimal
    gross: Decimal  # the sum of absolute position values
    positions: Mapping[str, Holding]
    blocked: str = ""  # why the broker allows no trading, if so


class Asset(Struct, frozen=True, gc=False):
    tradable: bool = True
    shortable: bool = True
    lot: Decimal = SMALLEST_LOT  # 1 when it is not fractionable
    min_quantity: Decimal = ZERO
    price_step: Decimal | None = None  # None for the US stock rule

    def tick(self, price: Decimal) -> Decimal:
        return self.price_step or (CENT if price >= ONE else _SUB_DOLLAR_TICK)


def add_to_holding(holdings: Holdings, symbol: str, change: Decimal, price: Decimal) -> None:
    """Book a signed quantity. A flat position is removed."""
    before = holdings.get(symbol)
    if before is None:
        holdings[symbol] = Holding(change, price)
        return
    quantity = before.quantity + change
    if not quantity:
        del holdings[symbol]
    elif quantity * before.quantity < ZERO:
        holdings[symbol] = Holding(quantity, price)
    elif change * before.quantity < ZERO:
        holdings[symbol] = Holding(quantity, before.average_price)
    else:
        cost = before.quantity * before.average_price + change * price
        holdings[symbol] = Holding(quantity, cost / quantity)


def split_quantity(quantity: Decimal, new: int, old: int) -> Decimal:
    """What `quantity` becomes. Only a fractional holding keeps a fraction, in a forward split."""
    keeps_fraction = new > old and quantity % ONE
    return round_to(quantity * new / old, SMALLEST_LOT if keeps_fraction else ONE)


def split_holding(holdings: Holdings, symbol: str, new: int, old: int) -> Decimal:
    """Apply a `new`-for-`old` split, and return the fraction of a share that is paid in cash."""
    before = holdings.pop(symbol, None)
    if before is None:
        return ZERO
    quantity = split_quantity(before.quantity, new, old)
    if quantity:
        holdings[symbol] = Holding(quantity, before.average_price * old / new)
    return plain(before.quantity * new / old - quantity)
