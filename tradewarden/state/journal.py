"""A deployment's journal in a store, with the snapshot that makes a start quick."""

import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from tradewarden.core.errors import InputError, JournalError
from tradewarden.core.events import JOURNAL_FORMAT, Event, decode_event, encode_event
from tradewarden.state.store import Append, Change, Lease, Put, Store

_LOG, _SNAPSHOTS = "journal", "snapshots"
_PAGE = 10_000

State = TypeVar("State")


class _Stored(Struct, frozen=True):
    format: int
    position: int
    state: Raw


class Snapshot(Struct, Generic[State], frozen=True):
    position: int  # how many events are folded into it
    state: State


def journal_length(store: Store) -> int:
    return store.length(_LOG)


def read_events(store: Store, after: int = 0, limit: int | None = None) -> Iterator[Event]:
    """The events that follow the first `after`, read a page at a time."""
    end = journal_length(store)
    if limit is not None:
        end = min(end, after + limit)
    for start in range(after, end, _PAGE):
        for offset, entry in enumerate(store.read(_LOG, start, min(_PAGE, end - start)), 1):
            try:
                yield decode_event(entry)
            except msgspec.DecodeError as error:
                raise InputError(
                    f"event {start + offset} of the journal at {store.location} is damaged, or "
                    f"from a newer release: {error}"
                ) from None


def load_snapshot(store: Store, name: str, kind: type[State]) -> Snapshot[State] | None:
    """The last snapshot, if it is readable. It is only a short cut: the journal is the truth."""
    record = store.get(_SNAPSHOTS, name)
    if record is None:
        return None
    try:
        stored = msgspec.json.decode(record.value, type=_Stored)
        if stored.format > JOURNAL_FORMAT:
            raise InputError(f"journal format {stored.format} needs a newer tradewarden")
        return Snapshot(stored.position, msgspec.json.decode(stored.state, type=kind))
    except msgspec.DecodeError:
        return None


class StoredJournal:
    """Writes as the holder of `lease`, after the `position` events that the holder has read.

    A write that fails may have landed all the same, so from then on every write is refused:
    the holder must read the journal again and open a new one.
    """

    durable = True

    def __init__(self, store: Store, lease: Lease, position: int) -> None:
        self._store, self._lease = store, lease
        self._lock = threading.Lock()
        self.position = position
        self.failure: str | None = None

    def append(self, event: Event) -> None:
        with self._lock:
            self._write(Append(_LOG, encode_event(event), self.position))
            self.position += 1

    def save_snapshot(self, name: str, state: object) -> None:
        """`state` must be the fold of every event so far, and no more."""
        with self._lock:
            stored = _Stored(JOURNAL_FORMAT, self.position, Raw(msgspec.json.encode(state)))
            self._write(Put(_SNAPSHOTS, name, msgspec.json.encode(stored)))

    def commit(self, *changes: Change) -> None:
        """Write other state that only the journal's writer may change."""
        with self._lock:
            self._write(*changes)

    def close(self) -> None:
        """Wait for a write in progress, and refuse any more."""
        with self._lock:
            self.failure = self.failure or "this process has stopped leading"

    def _write(self, *changes: Change) -> None:
        if self.failure:
            raise JournalError(f"the journal is closed: {self.failure}")
        try:
            self._store.commit(*changes, fence=self._lease)
        except JournalError as error:
            self.failure = str(error)
            raise
