"""Time. Inside the product an instant is whole seconds since the Unix epoch."""

import re
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from typing import Protocol
from zoneinfo import ZoneInfo

from tradewarden.core.errors import InputError

NEW_YORK = ZoneInfo("America/New_York")
MINUTE, HOUR, DAY = 60, 3600, 86400
LAST_MINUTES = 5 * MINUTE  # `before_market_closes` runs this long before the close

_UNITS = {
    **dict.fromkeys(("m", "min", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
}


class Clock(Protocol):
    @property
    def now(self) -> int: ...

    def wait_until(self, done: Callable[[], bool], timeout_secs: float) -> bool:
        """Ask `done` until it holds or the time is up, and return its last answer."""


class SimulatedClock:
    """A clock that only its driver moves. Waiting never does."""

    __slots__ = ("now",)

    def __init__(self, now: int = 0) -> None:
        self.now = now

    def wait_until(self, done: Callable[[], bool], timeout_secs: float) -> bool:
        return done()


class WallClock:
    @property
    def now(self) -> int:
        return int(time.time())

    def wait_until(self, done: Callable[[], bool], timeout_secs: float) -> bool:
        deadline, pause = time.monotonic() + timeout_secs, 0.05
        while not done():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            time.sleep(min(pause, left))
            pause = min(pause * 2, 1.0)
        return True


def to_datetime(instant: int, zone: tzinfo = UTC) -> datetime:
    return datetime.fromtimestamp(instant, zone)


def to_instant(moment: datetime | date | str, zone: tzinfo = NEW_YORK) -> int:
    """The instant of a moment. One with no zone is in `zone`; a date is its midnight."""
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment)
        except ValueError:
            raise InputError(f"{moment!r} is not a date or time; write it as 2024-03-15") from None
    elif not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return int((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp())


def parse_interval(text: str | int) -> int:
    """Seconds in a bar length such as "5M", "1H", "1D" or "minute". A bare number is minutes."""
    found = re.fullmatch(r"(\d*)\s*([a-z]*)", str(text).strip().lower())
    unit = _UNITS.get(found[2] or "m") if found and found[0] else None
    seconds = int(found[1] or 1) * unit if found and unit else 0
    if not seconds or (seconds > DAY and seconds % DAY):
        raise InputError(f'{text!r} is not a bar length; use one like "1M", "5M", "1H" or "1D"')
    return seconds


def format_interval(seconds: int) -> str:
    for unit, letter in ((DAY, "D"), (HOUR, "H"), (MINUTE, "M")):
        if seconds % unit == 0:
            return f"{seconds // unit}{letter}"
    return f"{seconds}S"
