"""Client ids: the deployment, the bar in UTC, and a sequence number within that bar."""

import re
import time
from calendar import timegm
from typing import NamedTuple

from tradewarden.trading.book import Book

_STAMP = "%Y%m%dT%H%M%S"
_ID = re.compile(r"(?P<deployment>.+)-(?P<stamp>\d{8}T\d{6})-(?P<sequence>\d+)(?:\.(?:tp|sl))?")


class ParsedId(NamedTuple):
    deployment: str
    bar: int
    sequence: int


def parse_id(order_id: str) -> ParsedId | None:
    """The parts of an id that some deployment made; None for a person's order."""
    found = _ID.fullmatch(order_id)
    try:
        bar = timegm(time.strptime(found["stamp"], _STAMP)) if found else 0
    except ValueError:
        return None
    return ParsedId(found["deployment"], bar, int(found["sequence"])) if found else None


class IdMaker:
    def __init__(self, deployment: str, book: Book) -> None:
        self._deployment, self._book = deployment, book
        self._bar, self._prefix, self._sequence = -1, "", 0

    def next(self, bar: int) -> str:
        if bar != self._bar:
            self._prefix = f"{self._deployment}-{time.strftime(_STAMP, time.gmtime(bar))}-"
            self._bar, self._sequence = bar, 0
        while True:
            self._sequence += 1
            order_id = f"{self._prefix}{self._sequence}"
            if order_id not in self._book.orders and not (
                self._book.plans and self._planned(order_id)
            ):
                return order_id

    def _planned(self, order_id: str) -> bool:
        return any(
            order_id == plan.id
            or any(step.order_id == order_id for step in (*plan.steps, *plan.protections))
            for plan in self._book.plans.values()
        )
