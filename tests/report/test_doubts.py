from datetime import UTC
from decimal import Decimal as D

from tradewarden.backtest.doubts import event_doubts
from tradewarden.core import events
from tradewarden.core.clock import to_instant

MIDNIGHT = to_instant("2024-03-15 00:00", UTC)


def test_a_breaker_is_dated_in_the_zone_of_the_market():
    [doubt] = event_doubts([events.BreakerChanged(MIDNIGHT, "drawdown", True)], 20, UTC)
    assert "tripped on 2024-03-15, and paused entries for 20 trading days" in doubt.text


def test_many_symbols_whose_data_ends_make_one_doubt():
    ended = [
        events.PositionAdjusted(MIDNIGHT, str(n), "delisted", f"S{n}", D(-1), D(1))
        for n in range(200)
    ]
    [doubt] = event_doubts(ended, 20, UTC)
    assert "S4 (by 2024-03-15) and 195 more" in doubt.text
