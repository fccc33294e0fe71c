"""The one place that decides which evidence is known yet."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from functools import cache
from typing import Protocol, TypeVar

from tradewarden.core.clock import NEW_YORK, Clock, to_datetime, to_instant
from tradewarden.core.errors import InputError
from tradewarden.market.tape import NEVER


class Dated(Protocol):
    @property
    def known_at(self) -> int:
        """The first instant at which anyone could have read it."""


Record = TypeVar("Record", bound=Dated)


class Horizon:
    """Sources stamp each record with `known_at`, and hand out only what passes `known`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    @property
    def now(self) -> int:
        return self._clock.now

    @property
    def today(self) -> date:
        return to_datetime(self.now, NEW_YORK).date()

    @property
    def midnight(self) -> int:
        """When today began. Records that have only a date are known up to here."""
        return to_instant(self.today)

    def known(self, records: Iterable[Record]) -> Iterator[Record]:
        now = self.now
        return (record for record in records if record.known_at <= now)


@cache
def end_of_day(day: str) -> int:
    """When something dated `day`, with no time, is surely public. Undated, it never is."""
    try:
        return to_instant(date.fromisoformat(day) + timedelta(1))
    except (ValueError, OverflowError):
        return NEVER


def iso_day(moment: date | str | None, default: str) -> str:
    """A caller's date as YYYY-MM-DD, which sorts as text."""
    if not moment:
        return default
    try:
        return date.fromisoformat(str(moment).strip()[:10]).isoformat()
    except ValueError:
        raise InputError(f"{moment!r} is not a date; write it as 2024-03-15") from None
