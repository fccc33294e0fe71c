"""A rate limit that processes share, such as the workers of a sweep."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path


class SharedPace:
    """Time is cut into turns, and a turn belongs to whoever creates its file in `folder`."""

    def __init__(
        self,
        folder: Path,
        turns_a_second: int,
        wall_time: Callable[[], float] = time.time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._folder, self._rate = folder, turns_a_second
        self._wall_time, self._sleep = wall_time, sleep

    def acquire(self) -> None:
        """Take the next free turn, and wait for it."""
        self._folder.mkdir(parents=True, exist_ok=True)
        current = int(self._wall_time() * self._rate)
        for used in self._folder.iterdir():
            if used.name.isdigit() and int(used.name) < current - self._rate:
                used.unlink(missing_ok=True)
        for turn in count(current):
            with suppress(FileExistsError):
                (self._folder / str(turn)).touch(exist_ok=False)
                self._sleep(max(0, turn / self._rate - self._wall_time()))
                return
