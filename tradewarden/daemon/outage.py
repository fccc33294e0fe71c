"""Backing off from a service that is down, with one alert however long it lasts."""

import logging
import threading

from tradewarden.core.events import Note
from tradewarden.core.text import redact
from tradewarden.trading.desk import Desk

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECS = 30
_ALERT_AFTER_SECS = 30


class Backoff:
    def __init__(self) -> None:
        self.until = self._pause = 0

    def extend(self, now: int) -> None:
        self._pause = min(self._pause * 2 or 1, _LONGEST_PAUSE_SECS)
        self.until = now + self._pause

    def clear(self) -> None:
        self.until = self._pause = 0

    def holds(self, now: int) -> bool:
        return self.until - self._pause <= now < self.until  # not if the clock was set back


class Outage:
    def __init__(self, service: str, desk: Desk) -> None:
        self._service, self._desk = service, desk
        self._backoff, self._lock = Backoff(), threading.Lock()
        self._since, self._alerted = 0, False
        self.trouble = ""  # empty while the service answers

    @property
    def waiting(self) -> bool:
        return self._backoff.holds(self._desk.clock.now)

    def failed(self, error: BaseException) -> None:
        with self._lock:
            now = self._desk.clock.now
            self._since = self._since or now
            self.trouble = redact(f"{self._service} is not usable: {error}")
            self._backoff.extend(now)
            log.warning(self.trouble, extra={"retry_in_secs": self._backoff.until - now})
            if not self._alerted and now - self._since >= _ALERT_AFTER_SECS:
                self._alerted = True
                text = f"{self.trouble}; no bar is decided until it is back"
                self._desk.record(Note(now, "alert", text, {"code": "outage"}))

    def passed(self) -> None:
        with self._lock:
            alerted, now = self._alerted, self._desk.clock.now
            text = f"{self._service} is back after {now - self._since} s"
            self._since, self._alerted, self.trouble = 0, False, ""
            self._backoff.clear()
            if alerted:
                self._desk.record(Note(now, "recovered", text))
