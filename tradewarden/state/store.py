"""The one interface to durable state: logs, versioned records and fenced leases.

Every write is a `commit`: all of its changes happen or none does, and with a `fence` only while
that lease is held. A store may be shared by threads, and its content by processes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from decimal import Decimal
from typing import Self

from msgspec import Struct

from tradewarden.core.errors import InputError, JournalError, LeaseLost
from tradewarden.core.money import ZERO

STORE_FORMAT = 1
ABSENT = 0  # the version of a record that does not exist
_COUNTERS = "counters"


class StoreError(JournalError):
    """The store gave no usable answer. After a commit, its outcome is unknown."""


class Conflict(JournalError):
    """A record or a log is not as the commit expected, so nothing was written."""


class Lease(Struct, frozen=True):
    name: str
    holder: str
    token: int  # greater for every later holder


class Record(Struct, frozen=True):
    key: str
    value: bytes
    version: int  # greater for every later write anywhere in the store


class Put(Struct, frozen=True):
    """Write a record, or delete it when `value` is None; with `version`, only if it is at that."""

    table: str
    key: str
    value: bytes | None
    version: int | None = None


class Append(Struct, frozen=True):
    """Add to a log; with `after`, only if it has exactly that many entries."""

    log: str
    entry: bytes
    after: int | None = None


Change = Put | Append


class Store(ABC):
    """Any method may raise `StoreError`. Conditions are checked against the state before."""

    location: str  # for messages; holds no secret

    @abstractmethod
    def commit(self, *changes: Change, fence: Lease | None = None) -> None:
        """Make the changes, or raise `LeaseLost` or `Conflict` and make none."""

    @abstractmethod
    def get(self, table: str, key: str) -> Record | None: ...

    @abstractmethod
    def scan(self, table: str) -> list[Record]:
        """Every record of `table`, the least recently written first."""

    @abstractmethod
    def read(self, log: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        """The entries that follow the first `after`."""

    @abstractmethod
    def length(self, log: str) -> int: ...

    @abstractmethod
    def acquire(self, name: str, holder: str, ttl_secs: float) -> Lease | None:
        """Take the lease, unless it is held, even by the same `holder`."""

    @abstractmethod
    def renew(self, lease: Lease, ttl_secs: float) -> None:
        """Hold it for `ttl_secs` from now. Raises `LeaseLost` once it has expired."""

    @abstractmethod
    def holder(self, name: str) -> Lease | None:
        """The lease of that name, if it is held."""

    @abstractmethod
    def release(self, lease: Lease) -> None:
        """Let the next holder in at once. A lease that is already lost is no error."""

    @abstractmethod
    def close(self) -> None: ...

    def weakness(self) -> str:
        """How it could lose a commit after all, if it could."""
        return ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def update(
        self,
        table: str,
        key: str,
        change: Callable[[bytes | None], bytes | None],
        fence: Lease | None = None,
    ) -> bytes | None:
        """Replace a value with `change(value)` atomically. `change` may run more than once."""
        while True:
            record = self.get(table, key)
            value = change(record.value if record else None)
            try:
                self.commit(
                    Put(table, key, value, record.version if record else ABSENT), fence=fence
                )
            except Conflict:
                continue
            return value

    def total(self, counter: str) -> Decimal:
        record = self.get(_COUNTERS, counter)
        return Decimal(record.value.decode()) if record else ZERO

    def add(self, counter: str, amount: Decimal, ceiling: Decimal | None = None) -> Decimal | None:
        """Add to a counter and return its total; None, adding nothing, if that passes `ceiling`."""
        total: Decimal | None = None

        def added(value: bytes | None) -> bytes | None:
            nonlocal total
            total = Decimal((value or b"0").decode()) + amount
            if ceiling is not None and total > ceiling:
                total = None
                return value
            return str(total).encode()

        self.update(_COUNTERS, counter, added)
        return total

    def claim(
        self, queue: str, holder: str, ttl_secs: float, prefix: str = ""
    ) -> tuple[Lease, Record] | None:
        """Lease the least recently written record of the table `queue` that nobody holds.

        The record stays, so that it is claimed again if its holder dies. Write it again to send
        it to the back of the queue, or delete it, in the fenced commit that saves the work.
        Only keys that start with `prefix` are considered.
        """
        for waiting in self.scan(queue):
            if not waiting.key.startswith(prefix):
                continue
            lease = self.acquire(f"{queue}/{waiting.key}", holder, ttl_secs)
            if lease is None:
                continue
            if record := self.get(queue, waiting.key):
                return lease, record
            self.release(lease)
        return None

    def _check_format(self, found: int) -> None:
        if found != STORE_FORMAT:
            self.close()
            raise InputError(
                f"the store at {self.location} has format {found}, and this release reads "
                f"{STORE_FORMAT}; upgrade tradewarden"
            )


def lost(lease: Lease) -> LeaseLost:
    return LeaseLost(f"the lease {lease.name!r} has expired or passed to another process")


def conflict(change: Change) -> Conflict:
    if isinstance(change, Append):
        return Conflict(f"the log {change.log!r} no longer has {change.after} entries")
    return Conflict(f"the record {change.table}/{change.key} changed since it was read")
