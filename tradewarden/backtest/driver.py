"""Moves the simulated clock through each session and calls the cycle."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import date

from tradewarden.core.clock import DAY, SimulatedClock
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import FIRST_DAY, LAST_DAY, Hours
from tradewarden.market.series import BarSeries
from tradewarden.trading.cycle import Cycle, hook_times


def choose_sessions(
    hours: Hours, series: Iterable[BarSeries], start: date | None, end: date | None
) -> range:
    """The sessions from `start` to `end`, less those before and after all of the data."""
    asked = hours.between(start or FIRST_DAY, end or LAST_DAY)
    filled = [each for each in series if len(each.starts)]
    firsts, lasts, spans = [], [], []
    for each in filled:
        first, last = hours.upcoming(int(each.starts[0])), hours.upcoming(int(each.starts[-1]))
        spans.append(f"{each.symbol} runs from {hours.date_of(first)} to {hours.date_of(last)}")
        if asked:
            low, high = each.ends.searchsorted(
                [hours.bounds(asked[0])[0], hours.bounds(asked[-1])[1]], "right"
            )
            if low < high:
                firsts.append(hours.upcoming(int(each.starts[low])))
                lasts.append(hours.upcoming(int(each.starts[high - 1])))
    if not firsts:
        window = f"from {start or 'the start'} to {end or 'the end'}"
        raise InputError("; ".join([f"there are no bars {window}", *spans[:3]]))
    return range(max(min(firsts), asked[0]), max(lasts) + 1)


def drive(
    cycle: Cycle,
    clock: SimulatedClock,
    hours: Hours,
    sessions: range,
    sleep_secs: int,
    first_bar: int,
    day_done: Callable[[], object],
) -> None:
    """Nothing wakes before `first_bar`, when the data begin and there is first a price."""
    length, every = min(sleep_secs, DAY), max(sleep_secs // DAY, 1)

    def passing(starts: range, close: int) -> Iterator[tuple[int, int]]:
        for start in starts:
            clock.now = start
            yield start, end if (end := start + length) < close else close

    for number, session in enumerate(sessions):
        opened, close = hours.bounds(session)
        early, late = hook_times(hours, session)
        clock.now = early
        cycle.hook("before_market_opens")
        if number % every:
            clock.now = opened
            cycle.tend()
            cycle.deliver()
        starts = range(0) if number % every else hours.wakes(session, length)
        starts = starts[bisect_left(starts, first_bar) :] if opened < first_bar else starts
        before = bisect_right(starts, late)
        cycle.wake_each(passing(starts[:before], close))
        clock.now = late
        cycle.hook("before_market_closes")
        if before < len(starts):
            cycle.wake_each(passing(starts[before:], close))
        clock.now = close
        cycle.close_day(close)
        day_done()
    cycle.hook("on_strategy_end")
