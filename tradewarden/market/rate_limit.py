"""A client-side limit on requests, so that a service never has to refuse one."""

import threading
import time
from collections import deque
from collections.abc import Callable


class RateLimit:
    """At most `calls` in any `period_secs`. Threads may share one."""

    def __init__(
        self,
        calls: int,
        period_secs: float = 60,
        *,
        monotonic: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._calls, self._period_secs = calls, period_secs
        self._monotonic, self._sleep = monotonic, sleep
        self._turns: deque[float] = deque()
        self._lock = threading.Lock()

    def acquire(self) -> None:
        """Take the next free turn, and wait for it."""
        with self._lock:
            now = turn = self._monotonic()
            while self._turns and self._turns[0] <= now - self._period_secs:
                self._turns.popleft()
            if len(self._turns) >= self._calls:
                turn = self._turns[-self._calls] + self._period_secs
            self._turns.append(turn)
        if turn > now:
            self._sleep(turn - now)
