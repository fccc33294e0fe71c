"""When the strategy wakes, and when it must not."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.daemon.strategies import buy, buy_first, scripted
from tests.support.daemons import World
from tests.support.markets import intraday
from tradewarden.core.clock import DAY, HOUR, MINUTE, to_instant
from tradewarden.core.events import BarDecided, EquityMarked, Note
from tradewarden.daemon.timetable import CalendarTrigger, Timetable, alarm


def outcomes(world):
    return [event.outcome for event in world.events(BarDecided)]


def follow_the_alarm(world, leader, start, end):
    world.clock.now, end = to_instant(start), to_instant(end)
    while (moment := leader.wakes.timetable.next_moment(world.clock.now)) < end:
        world.clock.now = moment
        world.wake(leader)


def test_a_host_in_singapore_wakes_on_friday_afternoon_in_new_york(world, monkeypatch):
    strategy = scripted()
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Singapore")
        time.tzset()
        with world.leader(strategy) as leader:
            world.wake(leader, to_instant("2024-01-05T15:18"))
    time.tzset()
    assert strategy.wakes() == ["01-05 15:18"]
    assert world.events(BarDecided)[0].bar == to_instant("2024-01-05T15:15")


def test_the_spring_clock_change_moves_the_open_and_wakes_once_a_day(long_world):
    with long_world(seconds=DAY) as world:
        world.clock.now = to_instant("2026-03-06")
        with world.leader(strategy := scripted(sleeptime="1D")) as leader:
            follow_the_alarm(world, leader, "2026-03-06", "2026-03-10")
        bars = [f"{datetime.fromtimestamp(e.bar, UTC):%d %H:%M}" for e in world.events(BarDecided)]
    assert bars == ["06 14:30", "09 13:30"]
    assert strategy.wakes() == ["03-06 09:30", "03-09 09:30"]


def test_an_early_close_has_no_later_bar_and_moves_the_closing_hooks(long_world):
    with long_world(first="2026-11-20") as world:
        world.clock.now = to_instant("2026-11-26")
        with world.leader(strategy := scripted(sleeptime="1H")) as leader:
            follow_the_alarm(world, leader, "2026-11-26", "2026-11-30")
    assert [(name, time[6:]) for name, time in strategy.seen] == [
        ("before_market_opens", "08:30"),
        *[("wake", time) for time in ("09:30", "10:30", "11:30", "12:30")],
        ("before_market_closes", "12:55"),
        ("after_market_closes", "13:00"),
    ]


def test_a_crypto_day_that_is_closed_late_is_marked_at_its_own_close(long_world):
    with long_world("BTC/USD", DAY) as world:
        midnight = world.clock.now = to_instant("2026-03-07", UTC)
        with world.leader(strategy := scripted(sleeptime="1D", symbols=["BTC/USD"])) as leader:
            world.wake(leader, midnight)
            world.wake(leader, midnight + DAY)
        assert [event.time for event in world.events(EquityMarked)] == [midnight + DAY - 1]
    names = ["before_market_opens", "wake", "after_market_closes", "before_market_opens", "wake"]
    assert [name for name, _ in strategy.seen] == names


def test_while_the_broker_says_closed_the_strategy_waits(world):
    start, world.sim.market_open = world.clock.now - 2, False
    with world.leader(strategy := scripted(buy)) as leader:
        world.wake(leader)
        world.wake(leader, start + 300)
        assert not strategy.wakes() and not world.sim.placed()
        world.sim.market_open = None
        world.wake(leader, start + 330)
    assert strategy.wakes() == ["01-05 09:35"]
    assert len(world.sim.placed()) == 1


def test_a_late_wake_runs_and_after_a_stall_only_the_newest_bar_does(world):
    start = world.clock.now - 2
    with world.leader(strategy := scripted()) as leader:
        world.wake(leader, start)
        world.wake(leader, start + 100)
        world.wake(leader, start + 4 * 300)
    assert strategy.wakes() == ["01-05 09:30", "01-05 09:50"]
    assert outcomes(world) == ["done", "skipped", "skipped", "skipped", "done"]
    assert [event.bar - start for event in world.events(BarDecided)] == list(range(0, 1500, 300))


def test_a_long_absence_is_recorded_in_a_bounded_number_of_events(world):
    with world.leader(scripted()) as leader:
        world.wake(leader)
        world.wake(leader, to_instant("2024-01-09T09:30"))
    skips = [event for event in world.events(BarDecided) if event.outcome == "skipped"]
    assert len(skips) == 100
    assert "the 55 before it" in skips[0].note


def test_a_restart_repeats_neither_a_bar_nor_a_hook(world):
    strategy = scripted()
    for _ in range(2):
        with world.leader(strategy) as leader:
            world.wake(leader)
    assert [name for name, _ in strategy.seen] == ["before_market_opens", "wake"]


@pytest.mark.parametrize("error", [ZeroDivisionError("no luck"), SystemExit("no luck")])
def test_an_exception_costs_its_bar_and_no_more(world, error):
    def on_bar(self):
        if len(self.wakes()) == 1:
            raise error
        buy(self)

    with world.leader(scripted(on_bar)) as leader:
        world.wake(leader)
        world.wake(leader, world.clock.now + 300)
    assert outcomes(world) == ["failed", "done"]
    assert "no luck" in world.events(BarDecided)[0].note
    assert world.sim.position("SPY") == 10


def test_a_hook_that_raises_gives_an_alert_and_the_bar_still_runs(world):
    with world.leader(scripted(before_market_opens=lambda self: 1 / 0)) as leader:
        world.wake(leader)
    assert outcomes(world) == ["done"]
    assert ["ZeroDivisionError" in note.text for note in world.events(Note)] == [True]


def test_a_two_day_sleep_counts_sessions_across_a_weekend_and_restarts(calendar):
    timetable, friday = Timetable(calendar.stocks, 2 * DAY), to_instant("2024-01-05T09:30")
    assert timetable.due(friday + 3 * DAY, friday) is None
    assert timetable.next_wake(friday + HOUR, friday) == friday + 4 * DAY
    assert timetable.due(friday + 4 * DAY, friday)[0] == friday + 4 * DAY


def test_the_trigger_fires_once_at_each_moment(calendar):
    trigger = CalendarTrigger(Timetable(calendar.stocks, DAY))
    now, fired = datetime(2026, 3, 6, 14, tzinfo=UTC), [None]
    for _ in range(5):
        fired.append(now := trigger.get_next_fire_time(fired[-1], now - timedelta(seconds=0.1)))
    times = ["06 14:30", "06 20:55", "06 21:00", "09 12:30", "09 13:30"]
    assert [f"{time:%d %H:%M}" for time in fired[1:]] == times


def test_the_alarm_rings_on_the_wall_clock(calendar):
    timetable, rung = Timetable(calendar.crypto, MINUTE), threading.Event()
    timetable.length = 1
    with alarm(timetable, rung.set):
        assert rung.wait(20)


def test_on_a_bar_file_that_is_a_day_behind_a_holding_is_not_taken_for_delisted(calendar, tmp_path):
    start, file = to_instant("2024-01-05T15:45"), tmp_path / "SPY.csv"
    rows = [
        f"2024-01-0{day} 15:{minute},100,100,100,100,1e6" for day in (4, 5) for minute in (45, 50)
    ]
    file.write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    with (
        World(intraday(calendar, "SPY", [100], seconds=300), now=start) as world,
        world.leader(scripted(buy_first), broker="paper", data=str(file)) as leader,
    ):
        for instant in (start, start + 300, to_instant("2024-01-08T09:30")):
            world.wake(leader, instant)
        assert leader.live.desk.book.owned("SPY") == 10
