"""Reading what `status` shows beyond the journal."""

from contextlib import nullcontext, suppress

from tradewarden.app.live.deployment import Pulse
from tradewarden.app.live.desk import LiveDesk
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.money import to_decimal


def take_pulse(live: LiveDesk) -> Pulse:
    """The account and its prices. A broker's error passes through; a missing price is left out."""
    desk, prices = live.desk, {}
    account = desk.account()
    # A fresh price can be slow in coming, and only prices from bars need the lock.
    with nullcontext() if live.has_feed else desk.lock:
        for symbol in tuple(account.positions):
            with suppress(DataError, InputError):
                if price := live.view.price(symbol):
                    prices[symbol] = to_decimal(price)
    return Pulse(desk.clock.now, account, prices)
