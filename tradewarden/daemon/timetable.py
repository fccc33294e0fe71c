"""When a strategy wakes, by the exchange's calendar, and the alarm that rings then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from tradewarden.core.clock import DAY, to_datetime
from tradewarden.market.calendar import Hours
from tradewarden.trading.cycle import hook_times


class Timetable:
    """`decided` is the start of the latest bar that was decided, or 0 before the first."""

    def __init__(self, hours: Hours, sleep_secs: int) -> None:
        self.hours, self.length = hours, min(sleep_secs, DAY)
        self._every = max(sleep_secs // DAY, 1)  # sessions

    def due(self, now: int, decided: int) -> tuple[int, int] | None:
        """The start and end of the bar in progress, if it is still to be decided."""
        bar = self.hours.bar_at(now, self.length)
        return bar if bar and (not decided or bar[0] >= self.following(decided)) else None

    def following(self, bar: int) -> int:
        if self._every > 1:
            return self.hours.bounds(self.hours.latest(bar) + self._every)[0]
        return self._next_start(bar)

    def missed(self, decided: int, bar: int) -> Iterator[int]:
        """The wakes between the last decision and `bar`."""
        while decided and (decided := self.following(decided)) < bar:
            yield decided

    def next_wake(self, now: int, decided: int) -> int:
        if bar := self.due(now, decided):
            return bar[0]
        return max(self._next_start(now), self.following(decided) if decided else 0)

    def next_moment(self, now: int) -> int:
        """The first bar, hook or close after `now`."""
        session = self.hours.upcoming(now)
        moments = (*hook_times(self.hours, session), self.hours.bounds(session)[1])
        return min(self._next_start(now), *(moment for moment in moments if moment > now))

    def _next_start(self, now: int) -> int:
        session = self.hours.upcoming(now)
        opened, close = self.hours.bounds(session)
        if now < opened:
            return opened
        start = now + self.length - (now - opened) % self.length
        return start if start < close else self.hours.bounds(session + 1)[0]


class CalendarTrigger(BaseTrigger):  # type: ignore[misc]
    """Works in instants, so neither the host's zone nor a clock change can move it."""

    def __init__(self, timetable: Timetable) -> None:
        self._timetable = timetable

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        after = max(now, previous_fire_time or now)
        return to_datetime(self._timetable.next_moment(int(after.timestamp())))


@contextmanager
def alarm(timetable: Timetable, ring: Callable[[], None]) -> Iterator[None]:
    """Call `ring` at each moment, however late. Whoever it rouses works out what is due."""
    scheduler = BackgroundScheduler(timezone=UTC)
    scheduler.add_job(ring, CalendarTrigger(timetable), misfire_grace_time=None, coalesce=True)
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown()
