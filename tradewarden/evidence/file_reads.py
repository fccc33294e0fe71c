"""Gives user code cut copies of the data files that it opens. The originals are never changed.

Python's `open` and polars' readers are redirected. A read by other means cannot be, but it is
noticed: through an audit hook if it is Python's, and on Linux through inotify if it is not.
"""

import builtins
import ctypes
import io
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import polars as pl

from tradewarden.evidence.cutting import PARQUET_SUFFIXES, DatedFile, read_dated_file
from tradewarden.market.calendar import Hours

_SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET_SUFFIXES)
_POLARS_READERS = ("read_csv", "scan_csv", "read_parquet", "scan_parquet")
_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")

_listeners: list[Callable[[Any], None]] = []


class FileReads:
    def __init__(self, hours: Hours, data: Path | None, ignored: Iterable[Path]) -> None:
        """`data` is the run's own file or folder. Files under `ignored` are left alone."""
        self._hours, self._data = hours, data
        self._ignored = [path.resolve() for path in ignored]
        self._dated: dict[Path, DatedFile | None] = {}
        self._own = threading.local()  # set while this class itself reads a file
        self._lock = threading.RLock()
        self._ours: set[Path] = set()
        self.cut: set[Path] = set()  # what the last run was given a copy of
        self.escaped: set[Path] = set()  # data files that the last run read whole
        self.other: set[Path] = set()  # tables of another kind, which are never cut

    @contextmanager
    def cut_at(self, instant: int) -> Iterator[None]:
        self.cut, self.escaped, self._ours = set(), set(), set()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="tradewarden-cut-")))
            copies: dict[Path, str] = {}

            def copy_of(name: Any) -> Any:
                if isinstance(name, list):
                    return [copy_of(item) for item in name]
                with self._lock:
                    dated = self._dated_file(name, besides=folder)
                    if dated and dated.path not in copies:
                        (target := folder / str(len(copies)) / dated.path.name).parent.mkdir()
                        with self._reading(dated.path):
                            dated.write_cut(instant, target)
                        copies[dated.path] = str(target)
                        self.cut.add(dated.path)
                return copies[dated.path] if dated else name

            def notice(name: Any) -> None:
                with self._lock:
                    if dated := self._dated_file(name, besides=folder):
                        self.escaped.add(dated.path)

            native = stack.enter_context(_opened_in(self._data))
            for module in (builtins, io):
                stack.enter_context(patch.object(module, "open", _opening(module.open, copy_of)))
            for name in _POLARS_READERS:
                stack.enter_context(patch.object(pl, name, _reading(getattr(pl, name), copy_of)))
            stack.enter_context(_audited(notice))
            try:
                yield
            finally:
                for path in native() - self._ours:
                    notice(path)

    def _dated_file(self, name: Any, besides: Path) -> DatedFile | None:
        if getattr(self._own, "reading", False) or not isinstance(name, str | os.PathLike):
            return None
        if not (path := Path(name)).name.lower().endswith(_SUFFIXES):
            return None
        path = path.expanduser().resolve()
        if any(map(path.is_relative_to, (besides.resolve(), *self._ignored))) or not path.is_file():
            return None
        if path not in self._dated:
            with self._reading(path):
                self._dated[path] = read_dated_file(path, self._hours)
            if self._dated[path] is None:
                self.other.add(path)
        return self._dated[path]

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        self._own.reading = True
        self._ours.add(path)
        try:
            yield
        finally:
            self._own.reading = False


def _opening(real: Callable[..., Any], copy_of: Callable[[Any], Any]) -> Callable[..., Any]:
    @wraps(real)
    def redirected(file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        return real(file if set(mode) & set("wax+") else copy_of(file), mode, *more, **options)

    return redirected


def _reading(real: Callable[..., Any], copy_of: Callable[[Any], Any]) -> Callable[..., Any]:
    @wraps(real)
    def redirected(source: Any, *more: Any, **options: Any) -> Any:
        return real(copy_of(source), *more, **options)

    return redirected


@contextmanager
def _audited(listener: Callable[[Any], None]) -> Iterator[None]:
    _install_audit_hook()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@cache  # a hook can never be removed
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _listeners[-1](arguments[0])

    sys.addaudithook(hook)


@contextmanager
def _opened_in(data: Path | None) -> Iterator[Callable[[], set[Path]]]:
    """Yields a function that tells which of the data's files anything has opened since."""
    libc = ctypes.CDLL(None) if data and sys.platform == "linux" else None
    if not data or not libc or (watch := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        yield set
        return
    data = data.resolve()
    libc.inotify_add_watch(watch, bytes(data), _IN_OPEN)

    def opened() -> set[Path]:
        paths = set()
        with suppress(BlockingIOError):
            while events := io.BytesIO(os.read(watch, 1 << 16)):
                while header := events.read(_EVENT.size):
                    name = events.read(_EVENT.unpack(header)[3]).rstrip(b"\0")
                    paths.add((data / os.fsdecode(name)).resolve())
        return paths

    try:
        yield opened
    finally:
        os.close(watch)
