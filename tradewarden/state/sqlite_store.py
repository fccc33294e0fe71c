"""The store in one SQLite file, for the processes of one machine."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tradewarden.state.store import (
    ABSENT,
    STORE_FORMAT,
    Append,
    Change,
    Lease,
    Record,
    Store,
    StoreError,
    conflict,
    lost,
)

_BUSY_SECS = 10
_SCHEMA = (
    "CREATE TABLE logs (log TEXT, position INTEGER, entry BLOB NOT NULL,"
    " PRIMARY KEY (log, position)) WITHOUT ROWID",
    "CREATE TABLE records (version INTEGER PRIMARY KEY AUTOINCREMENT, tab TEXT, key TEXT,"
    " value BLOB NOT NULL, UNIQUE (tab, key))",
    "CREATE TABLE leases (token INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE,"
    " holder TEXT, expires REAL)",
    f"PRAGMA user_version = {STORE_FORMAT}",
)


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._lock = threading.RLock()
        with self._guarded():
            if not path.exists():
                _create(path)
            self._db = sqlite3.connect(
                path, timeout=_BUSY_SECS, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = FULL")  # a commit survives a power cut
        self._check_format(self._rows("PRAGMA user_version")[0][0])

    def commit(self, *changes: Change, fence: Lease | None = None) -> None:
        with self._transaction() as db:
            if fence is not None and self.holder(fence.name) != fence:
                raise lost(fence)
            for change in changes:
                if not self._expects_truly(change):
                    raise conflict(change)
            for change in changes:
                if isinstance(change, Append):
                    entry = (change.log, self.length(change.log) + 1, change.entry)
                    db.execute("INSERT INTO logs VALUES (?, ?, ?)", entry)
                elif change.value is None:
                    db.execute(
                        "DELETE FROM records WHERE tab = ? AND key = ?", (change.table, change.key)
                    )
                else:
                    record = (change.table, change.key, change.value)
                    db.execute("REPLACE INTO records (tab, key, value) VALUES (?, ?, ?)", record)

    def get(self, table: str, key: str) -> Record | None:
        rows = self._rows(
            "SELECT key, value, version FROM records WHERE tab = ? AND key = ?", table, key
        )
        return Record(*rows[0]) if rows else None

    def scan(self, table: str) -> list[Record]:
        query = "SELECT key, value, version FROM records WHERE tab = ? ORDER BY version"
        return [Record(*row) for row in self._rows(query, table)]

    def read(self, log: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        query = "SELECT entry FROM logs WHERE log = ? AND position > ? ORDER BY position LIMIT ?"
        return [entry for (entry,) in self._rows(query, log, after, -1 if limit is None else limit)]

    def length(self, log: str) -> int:
        return self._rows("SELECT max(position) FROM logs WHERE log = ?", log)[0][0] or 0

    def acquire(self, name: str, holder: str, ttl_secs: float) -> Lease | None:
        if self.holder(name):  # a standby's polling takes no write lock
            return None
        with self._transaction() as db:
            if self.holder(name):
                return None
            db.execute(
                "REPLACE INTO leases (name, holder, expires) VALUES (?, ?, ?)",
                (name, holder, time.time() + ttl_secs),
            )
            return Lease(name, holder, self._rows("SELECT last_insert_rowid()")[0][0])

    def renew(self, lease: Lease, ttl_secs: float) -> None:
        with self._transaction() as db:
            if self.holder(lease.name) != lease:
                raise lost(lease)
            expires = time.time() + ttl_secs
            db.execute("UPDATE leases SET expires = ? WHERE token = ?", (expires, lease.token))

    def holder(self, name: str) -> Lease | None:
        query = "SELECT name, holder, token FROM leases WHERE name = ? AND expires > ?"
        rows = self._rows(query, name, time.time())
        return Lease(*rows[0]) if rows else None

    def release(self, lease: Lease) -> None:
        self._rows("DELETE FROM leases WHERE token = ? AND holder = ?", lease.token, lease.holder)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _expects_truly(self, change: Change) -> bool:
        if isinstance(change, Append):
            return change.after is None or change.after == self.length(change.log)
        if change.version is None:
            return True
        record = self.get(change.table, change.key)
        return change.version == (record.version if record else ABSENT)

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._guarded(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot use the store at {self.location}: {error}") from error


def _create(path: Path) -> None:
    """Link a finished file into place, so that processes that start together agree on one."""
    import tempfile

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-") as draft:  # owner only
        db = sqlite3.connect(draft.name, isolation_level=None)
        db.executescript(f"BEGIN; {'; '.join(_SCHEMA)}; COMMIT; PRAGMA journal_mode = WAL")
        db.close()
        try:
            path.hardlink_to(draft.name)
        except FileExistsError:
            return
