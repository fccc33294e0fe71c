"""What the paper broker keeps, and its stored form."""

from decimal import Decimal

import msgspec
from msgspec import Struct

from tradewarden.brokers.protocol import Update
from tradewarden.core.account import Holdings
from tradewarden.core.errors import InputError
from tradewarden.core.money import ZERO
from tradewarden.core.orders import OrderReport, OrderRequest, Status

BOOKS_FORMAT = 1


class PaperOrder(Struct, omit_defaults=True, gc=False):
    id: str
    request: OrderRequest
    status: Status
    time: int
    not_before: int  # only prices from this instant on can fill it
    parent_id: str = ""
    sibling_id: str = ""  # the other of a pair that cancel each other
    cash_only: bool = False
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO
    fee: Decimal = ZERO
    triggered: bool = False  # its stop has been hit
    best_price: float = 0  # what a trailing stop trails
    expires: int = 0  # 0 until it has met a price

    def report(self, time: int, note: str = "") -> OrderReport:
        return OrderReport(
            self.id, self.status, time, self.filled_quantity, self.filled_value, self.fee, "", note
        )


class PaperBooks(Struct):
    cash: Decimal
    holdings: Holdings = {}
    orders: dict[str, PaperOrder] = {}
    actions_after: dict[str, int] = {}  # by symbol: splits and dividends up to then are done
    borrowed_until: int = 0  # the open up to which borrow fees are paid
    outbox: list[Update] = []  # stored until the next save, so that a crash loses no news
    format: int = BOOKS_FORMAT


def load_books(saved: bytes) -> PaperBooks:
    if (version := msgspec.json.decode(saved).get("format")) != BOOKS_FORMAT:
        raise InputError(f"the paper books have format {version}; use the release that wrote them")
    return msgspec.json.decode(saved, type=PaperBooks)
