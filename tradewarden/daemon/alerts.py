"""Which journal events a person is told about, and in what words."""

import logging
import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import TYPE_CHECKING, Self

from tradewarden.core import events
from tradewarden.core.clock import to_datetime
from tradewarden.core.orders import Order
from tradewarden.daemon.channels import Alert, Channel, Level, open_channels
from tradewarden.report import wording
from tradewarden.report.figures import count, day, excerpt, moment, money, percent

if TYPE_CHECKING:
    from tradewarden.app.settings import Settings

log = logging.getLogger(__name__)

_LONGEST_TEXT = 1_500
_MENTION = re.compile(r"(?<=@)(?=everyone|here|channel)|(?<=<)(?=[@!#])")
_ZERO_WIDTH_SPACE = "\u200b"


class Alerts:
    """A listener for the desk. It never blocks or raises: the channels' threads do the sending."""

    def __init__(self, channels: Sequence[Channel], zone: tzinfo, *, fills: bool = True) -> None:
        self._channels, self._zone, self._fills = channels, zone, fills
        self._tally: Counter[str] = Counter()
        self._tally_since = int(time.time())
        self._day_start: Decimal | None = None

    @classmethod
    def from_settings(cls, settings: "Settings", name: str, zone: tzinfo) -> Self:
        """`name` goes in each message's title. A URL that cannot work is an `InputError`."""
        secret = settings.tradewarden_alert_urls
        urls = secret.get_secret_value() if secret else ""
        channels = open_channels(
            urls, f"tradewarden: {name}", settings.tradewarden_alert_fold_seconds
        )
        return cls(channels, zone, fills=settings.tradewarden_alert_fills)

    def __call__(self, event: events.Event) -> None:
        if not self._channels:
            return
        try:
            if alert := self._alert_for(event):
                self._put(alert)
        except Exception:  # the desk is in the middle of an order
            log.exception("an event could not be turned into an alert")

    def send(self, key: str, text: str) -> None:
        """Tell of something that is not in the journal. Alerts with one `key` are folded."""
        self._put(Alert(key, text, "failure"))

    def close(self, timeout_secs: float = 5) -> None:
        """Try once to send what is waiting, for at most `timeout_secs`."""
        deadline = time.monotonic() + timeout_secs
        for channel in self._channels:
            channel.finish()
        for channel in self._channels:
            channel.join(max(0, deadline - time.monotonic()))

    def _put(self, alert: Alert) -> None:
        # Alerts share a message, one to a line, so no later line may pass for an alert of its own.
        lines = filter(str.strip, excerpt(alert.text, _LONGEST_TEXT).splitlines())
        text = _MENTION.sub(_ZERO_WIDTH_SPACE, "\n| ".join(lines))
        for channel in self._channels:
            channel.put(Alert(alert.key, text, alert.level, alert.state))

    def _alert_for(self, event: events.Event) -> Alert | None:
        match event:
            case events.Fill():
                self._tally["fill"] += 1
                key = f"fill {event.order_id} {self._tally['fill']}"
                return Alert(key, wording.filled(event), "info") if self._fills else None
            case events.OrderProposed(order=Order(status="pending_approval") as order):
                return Alert(f"approval {order.id}", self._approval(order))
            case events.OrderProposed(order=Order(status="denied")):
                self._tally["denial"] += 1
            case events.OrderUpdated(status="denied"):
                self._tally["denial"] += 1
            case events.OrderUpdated(status="rejected"):
                text = f"The broker rejected order {event.order_id}: {event.note}"
                return Alert(f"rejected {_without_numbers(event.note)}", text)
            case events.BaselineSet():
                self._day_start = event.day_start
            case events.EquityMarked():
                return Alert(f"summary {event.time}", self._summary(event), "info")
            case events.HaltChanged():
                return _change("state", event, grave=event.state != "active")
            case events.BreakerChanged():
                return _change(event.breaker, event, grave=event.tripped)
            case events.EntriesBlocked():
                return _change(f"entries {event.symbol}", event, grave=bool(event.reason))
            case events.BarDecided(outcome="failed"):
                return Alert("bar failed", f"The strategy failed: {event.note}", "failure")
            case events.Note(kind="notification"):
                return Alert(f"notification {event.text}", f"Message: {event.text}", "info")
            case events.Note(kind="alert"):
                data = event.data or {}
                subject = data.get("order_id") or data.get("symbol", "")
                key = data.get("key") or f"{subject} {_without_numbers(event.text)}"
                return Alert(str(key), event.text)
        return None

    def _approval(self, order: Order) -> str:
        # The command comes before the reason, which a model wrote and may be cut.
        until = f"{to_datetime(order.deadline, self._zone):%Y-%m-%d %H:%M %Z}"
        return (
            f"Approval needed before {until}: {wording.trade(order.request)} "
            f"({wording.proposal(order)}). Use the console, or: tradewarden approve {order.id}"
            f"\nReason given by {order.author}: {excerpt(order.reason, 300) or 'none'}"
        )

    def _summary(self, mark: events.EquityMarked) -> str:
        change = ""
        if start := self._day_start:
            gain = mark.equity - start
            change = f" ({money(gain, signed=True)}, {percent(gain / start, signed=True)})"
        text = (
            f"Close of {day(mark.time, self._zone)}: equity {money(mark.equity)}{change}, "
            f"cash {money(mark.cash)}. {count(self._tally['fill'], 'fill')} and "
            f"{count(self._tally['denial'], 'denial')} since "
            f"{moment(min(self._tally_since, mark.time), self._zone)}."
        )
        self._tally, self._tally_since, self._day_start = Counter(), mark.time, mark.equity
        return text


def _change(key: str, event: events.Event, *, grave: bool) -> Alert | None:
    """A change of state, which is never folded into the state that it replaces."""
    told = wording.happening(event)
    level: Level = "failure" if grave else "info"
    return told and Alert(key, f"{told.label}. {told.text}", level, f"{told.label} {grave}")


def _without_numbers(text: str) -> str:
    return re.sub(r"\d+", "", text)
