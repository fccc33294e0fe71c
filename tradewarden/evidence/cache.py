"""Replies kept on disk, so that a backtest run again needs no network."""

import hashlib
import threading
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tradewarden.core.errors import DataError, InputError
from tradewarden.core.files import write_atomically

CACHE_FORMAT = 1
FRESH_SECS = 60  # a copy this much older than asked for will do
_REMEMBERED = 512

Value = TypeVar("Value")


class _Entry(msgspec.Struct):
    format: int
    fetched_at: int = 0
    packed: bytes = b""


class ReplyCache:
    """One source's replies. A copy fetched after a moment holds all that was known by then."""

    def __init__(
        self, folder: Path, origin: str, wall_time: Callable[[], float] = time.time
    ) -> None:
        """`origin` is part of every key, so replies from different hosts never mix."""
        self._folder, self._origin, self.wall_time = folder, origin, wall_time
        self._parsed: OrderedDict[str, tuple[int, Any]] = OrderedDict()
        self._lock = threading.RLock()  # parallel tool calls share one download

    def get(
        self, key: str, fetch: Callable[[], bytes], parse: Callable[[bytes], Value], *, since: int
    ) -> Value:
        """The parsed reply, fetched anew unless the stored one is from `since` or later.

        A reply that `parse` refuses is never stored, and a stale one is never served.
        """
        with self._lock:
            now = int(self.wall_time())
            oldest = min(since, now) - FRESH_SECS
            held = self._parsed.get(key)
            if held is None or held[0] < oldest:
                held = self._read(key, parse, oldest) or self._download(key, fetch, parse, now)
            self._parsed[key] = held
            self._parsed.move_to_end(key)
            if len(self._parsed) > _REMEMBERED:
                self._parsed.popitem(last=False)
            value: Value = held[1]
            return value

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(f"{self._origin} {key}".encode()).hexdigest()[:32]

    def _read(self, key: str, parse: Callable[[bytes], Any], oldest: int) -> tuple[int, Any] | None:
        path = self._path(key)
        try:
            entry = msgspec.msgpack.decode(path.read_bytes(), type=_Entry)
            if entry.format > CACHE_FORMAT:
                raise InputError(f"{path} is from a newer tradewarden; upgrade, or delete it")
            if entry.fetched_at < oldest:
                return None
            return entry.fetched_at, parse(zlib.decompress(entry.packed))
        except (FileNotFoundError, msgspec.DecodeError, zlib.error):
            return None

    def _download(
        self, key: str, fetch: Callable[[], bytes], parse: Callable[[bytes], Any], now: int
    ) -> tuple[int, Any]:
        try:
            content = fetch()
            value = parse(content)
        except msgspec.DecodeError as error:
            raise DataError(f"the reply for {key} is not what was expected: {error}") from None
        entry = _Entry(CACHE_FORMAT, now, zlib.compress(content, 1))
        write_atomically(self._path(key), msgspec.msgpack.encode(entry))
        return now, value
