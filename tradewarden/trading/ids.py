"""Client ids: the deployment, the bar in UTC, and a sequence number within that bar."""

import re
import time
from calendar import timegm
from collections.abc import Collection
from typing import NamedTuple

from tradewarden.trading.book import Book

_STAMP = "%Y%m%dT%H%M%S"
_ID = re.compile(r"(?P<deployment>.+)-(?P<stamp>\d{8}T\d{6})-\d+(?:\.(?:tp|sl))?")


class ParsedId(NamedTuple):
    deployment: str
    bar: int


def parse_id(order_id: str) -> ParsedId | None:
    """The parts of an id that some deployment made; None for a person's order."""
    found = _ID.fullmatch(order_id)
    try:
        bar = timegm(time.strptime(found["stamp"], _STAMP)) if found else 0
    except ValueError:
        return None
    return ParsedId(found["deployment"], bar) if found else None


class IdMaker:
    def __init__(self, deployment: str, book: Book, lead: str = "") -> None:
        """Makers whose numbers `lead` with different zeros never give the same id."""
        self._deployment, self._book, self._lead = deployment, book, lead
        self._bar, self._prefix, self._sequence = -1, "", 0
        self._planned: Collection[str] = ()  # taken before this count began, as by an earlier run

    def next(self, bar: int) -> str:
        if bar != self._bar:
            stamp = time.strftime(_STAMP, time.gmtime(bar))
            self._prefix = f"{self._deployment}-{stamp}-{self._lead}"
            self._bar, self._sequence = bar, 0
            self._planned = self._ids_in_plans() if self._book.plans else ()
        while True:
            self._sequence += 1
            order_id = f"{self._prefix}{self._sequence}"
            if order_id not in self._book.orders and order_id not in self._planned:
                return order_id

    def _ids_in_plans(self) -> set[str]:
        plans = self._book.plans
        steps = (step for plan in plans.values() for step in (*plan.steps, *plan.protections))
        return {*plans, *(step.order_id for step in steps)}
