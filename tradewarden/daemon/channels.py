"""Delivering alerts. Each channel has its own thread, so a dead one delays nothing else."""

import logging
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tradewarden.core.errors import InputError
from tradewarden.core.text import register_secret
from tradewarden.report.figures import count

log = logging.getLogger(__name__)

Level = Literal["info", "warning", "failure"]
Send = Callable[[str, Level], bool]

_LEVELS: tuple[Level, ...] = ("failure", "warning", "info")
_MOST_WAITING = 500
_MESSAGE_CHARS = 1_800  # fits the smallest of the usual services, Discord
_LONGEST_PAUSE_SECS = 300


@dataclass(frozen=True, slots=True)
class Alert:
    """Alerts with one `key` are repeats of each other, unless `state` shows a change."""

    key: str
    text: str
    level: Level = "warning"
    state: str = ""


@dataclass(slots=True)
class _Waiting:
    alert: Alert
    due: float
    times: int = 1

    @property
    def line(self) -> str:
        return self.alert.text + (f" ({self.times:,} times)" if self.times > 1 else "")


class Channel:
    """Gathers a burst into one message, folds repeats, and retries while the service is down."""

    def __init__(self, name: str, send: Send, *, fold_secs: float, gather_secs: float = 1) -> None:
        self._name, self._send = name, send
        self._fold_secs, self._gather_secs = fold_secs, gather_secs
        self._changed = threading.Condition()
        self._waiting: dict[tuple[str, str], _Waiting] = {}
        self._sent: dict[str, tuple[str, float]] = {}  # by key: the state, and when folding ends
        self._dropped = 0
        self._closing = False
        self._thread = threading.Thread(target=self._run, name=f"alerts-{name}", daemon=True)
        self._thread.start()

    def put(self, alert: Alert) -> None:
        with self._changed:
            now = time.monotonic()
            state, quiet_until = self._sent.pop(alert.key, ("", now))
            if state == alert.state:
                self._sent[alert.key] = state, quiet_until
            else:
                quiet_until = now
                if overtaken := self._waiting.get((alert.key, state)):
                    overtaken.due = now  # so that old news never arrives after the change
            earlier = self._waiting.pop((alert.key, alert.state), None)
            waiting = _Waiting(alert, max(quiet_until, now + self._gather_secs))
            if earlier:
                waiting.due, waiting.times = earlier.due, earlier.times + 1
            self._waiting[alert.key, alert.state] = waiting
            if len(self._waiting) > _MOST_WAITING:
                slightest = max(self._waiting, key=lambda k: _rank(self._waiting[k]))
                self._dropped += self._waiting.pop(slightest).times
            self._changed.notify()

    def finish(self) -> None:
        """Send what is waiting now, with no more retries."""
        with self._changed:
            self._closing = True
            self._changed.notify()

    def join(self, timeout_secs: float) -> None:
        self._thread.join(timeout_secs)

    def _run(self) -> None:
        while batch := self._take():
            level = _LEVELS[min(map(_rank, batch))]
            text, pause = "\n".join(waiting.line for waiting in batch), 2 * self._gather_secs
            while not self._deliver(text, level):
                with self._changed:
                    if self._closing:
                        return
                    self._changed.wait_for(lambda: self._closing, pause)
                pause = min(pause * 2, _LONGEST_PAUSE_SECS)
                if pause == _LONGEST_PAUSE_SECS and self._waiting:
                    with self._changed:  # the service may be refusing this very message
                        self._dropped += len(batch)
                    break

    def _take(self) -> list[_Waiting]:
        """Wait for the next message's alerts. There are none only once it is closing."""
        with self._changed:
            while not self._closing:
                due = min((waiting.due for waiting in self._waiting.values()), default=None)
                if due is not None and due <= time.monotonic():
                    break
                self._changed.wait(None if due is None else due - time.monotonic())
            now = time.monotonic()
            horizon = float("inf") if self._closing else now + self._gather_secs
            ready = [waiting for waiting in self._waiting.values() if waiting.due <= horizon]
            batch = _one_message(ready)
            self._sent = {key: sent for key, sent in self._sent.items() if sent[1] > now}
            for alert in (waiting.alert for waiting in batch):
                del self._waiting[alert.key, alert.state]
                self._sent[alert.key] = alert.state, now + self._fold_secs
            if self._dropped:
                text = f"{count(self._dropped, 'alert')} could not be sent; see the console."
                batch.append(_Waiting(Alert("dropped", text), now))
                self._dropped = 0
            return batch

    def _deliver(self, text: str, level: Level) -> bool:
        try:
            if self._send(text, level):
                return True
            cause = "the service refused it or did not answer"
        except Exception as error:  # a plugin's fault must not end the thread
            cause = type(error).__name__
        log.warning("an alert was not delivered", extra={"channel": self._name, "cause": cause})
        return False


def _one_message(ready: list[_Waiting]) -> list[_Waiting]:
    """The gravest alerts that fit, in the order they came. A key's states stay in order."""
    ranks: dict[str, int] = {}
    for waiting in ready:
        ranks[waiting.alert.key] = min(_rank(waiting), ranks.get(waiting.alert.key, len(_LEVELS)))
    chosen: set[int] = set()
    room = _MESSAGE_CHARS
    for at in sorted(range(len(ready)), key=lambda at: ranks[ready[at].alert.key]):
        room -= len(ready[at].line) + 1
        if room >= 0 or not chosen:
            chosen.add(at)
    return [ready[at] for at in sorted(chosen)]


def _rank(waiting: _Waiting) -> int:
    return _LEVELS.index(waiting.alert.level)


def open_channels(urls: str, title: str, fold_secs: float) -> list[Channel]:
    """A channel for each Apprise URL. A URL holds a credential, so no message quotes one."""
    found = re.split(r"[\s,]+(?=[\w+]+://)", urls.strip(" ,\n")) if urls.strip() else []
    senders = [_sender(url, place, title) for place, url in enumerate(found, 1)]
    return [Channel(name, send, fold_secs=fold_secs) for name, send in senders]


def _sender(url: str, place: int, title: str) -> tuple[str, Send]:
    import apprise

    # Apprise logs URLs, and the HTTP library logs their paths, tokens included.
    logging.getLogger("apprise").disabled = True
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    register_secret(url)
    service = apprise.Apprise()
    if not service.add(url):
        raise InputError(
            f"address {place} in TRADEWARDEN_ALERT_URLS is not a URL that Apprise can use; "
            "one looks like slack://TOKEN_A/TOKEN_B/TOKEN_C or json://HOST/PATH"
        )

    def send(text: str, level: Level) -> bool:
        kind, plain = apprise.NotifyType(level), apprise.NotifyFormat.TEXT
        return bool(service.notify(text, title, notify_type=kind, body_format=plain))

    return f"{place}-{url.partition(':')[0]}", send
