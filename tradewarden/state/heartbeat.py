"""Keeping a lease for as long as its holder is busy."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Self

from tradewarden.core.errors import LeaseLost
from tradewarden.state.store import Lease, Store, StoreError

log = logging.getLogger(__name__)
_RENEWALS_PER_TTL = 5


def process_name() -> str:
    """This process, as a lease's holder."""
    return f"{socket.gethostname()}:{os.getpid()}"


class Heartbeat:
    """Inside `with`, a thread renews a lease that was just taken. Leaving releases it."""

    def __init__(self, store: Store, lease: Lease, ttl_secs: float) -> None:
        self._store, self.lease, self._ttl_secs = store, lease, ttl_secs
        self._good_until = time.monotonic() + ttl_secs
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="heartbeat", daemon=True)

    @property
    def held(self) -> bool:
        """A hint that asks nothing of the store; only a fenced commit is proof."""
        return time.monotonic() < self._good_until

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        self._good_until = 0
        with suppress(StoreError):  # it expires by itself
            self._store.release(self.lease)

    def _renew(self) -> None:
        while not self._leaving.wait(self._ttl_secs / _RENEWALS_PER_TTL):
            asked = time.monotonic()
            try:
                self._store.renew(self.lease, self._ttl_secs)
            except LeaseLost:
                self._good_until = 0
                return
            except StoreError as error:
                log.warning("lease not renewed", extra={"error": str(error)})
            else:
                self._good_until = asked + self._ttl_secs
