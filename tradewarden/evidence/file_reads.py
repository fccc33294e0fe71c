"""Gives user code cut copies of the data files that it opens. The originals are never changed.

Python's `open` and polars' readers are redirected. A read by other means cannot be, but it is
noticed: through an audit hook if it is Python's, and on Linux through inotify if it is not.
Writes go to the copy too, or code that updates its own data would save a cut one over it.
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

from tradewarden.evidence.cutting import DatedFile, read_dated_file
from tradewarden.market.calendar import Hours
from tradewarden.market.table import SUFFIXES

_UNREAD = (".json", ".gz", ".zip", ".pkl", ".pickle", ".xls", ".xlsx", ".feather", ".npy", ".npz")
_POLARS_READERS = ("read_csv", "scan_csv", "read_parquet", "scan_parquet")
_POLARS_WRITERS = (
    *((pl.DataFrame, name) for name in ("write_csv", "write_parquet")),
    *((pl.LazyFrame, name) for name in ("sink_csv", "sink_parquet")),
)
_PATH_KEYWORDS = ("file", "source", "path")
_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")

Listener = Callable[[Any, bool], None]  # a path, and whether it is about to be changed

_listeners: list[Listener] = []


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
        self.other: set[Path] = set()  # data of another kind or format, which are never cut

    @contextmanager
    def cut_at(self, instant: int) -> Iterator[Path]:
        """Yields a scratch folder, whose files are left alone."""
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

            def notice(name: Any, changing: bool = False) -> None:
                with self._lock:
                    if (dated := self._dated_file(name, besides=folder)) and changing:
                        raise PermissionError(f"{dated.path} cannot be changed during the check")
                    if dated:
                        self.escaped.add(dated.path)

            native = stack.enter_context(_opened_in(self._data))
            for owner, name, position in (
                *((module, "open", 0) for module in (builtins, io)),
                *((pl, name, 0) for name in _POLARS_READERS),
                *((owner, name, 1) for owner, name in _POLARS_WRITERS),
            ):
                redirected = _redirected(getattr(owner, name), position, copy_of)
                stack.enter_context(patch.object(owner, name, redirected))
            stack.enter_context(_audited(notice))
            try:
                yield folder
            finally:
                for path in native() - self._ours:
                    notice(path)

    def _dated_file(self, name: Any, besides: Path) -> DatedFile | None:
        if getattr(self._own, "reading", False) or not isinstance(name, str | os.PathLike):
            return None
        if not (path := Path(name)).name.lower().endswith(SUFFIXES + _UNREAD):
            return None
        path = path.expanduser().resolve()
        if any(map(path.is_relative_to, (besides.resolve(), *self._ignored))) or not path.is_file():
            return None
        if path not in self._dated:
            with self._reading(path):
                unread = path.suffix.lower() in _UNREAD
                self._dated[path] = None if unread else read_dated_file(path, self._hours)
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


def _redirected(
    real: Callable[..., Any], position: int, copy_of: Callable[[Any], Any]
) -> Callable[..., Any]:
    """`real`, with the path that it takes at `position` swapped for that of the copy."""

    @wraps(real)
    def redirected(*arguments: Any, **options: Any) -> Any:
        swapped = [copy_of(each) if at == position else each for at, each in enumerate(arguments)]
        named = {name: copy_of(options[name]) for name in _PATH_KEYWORDS if name in options}
        return real(*swapped, **options | named)

    return redirected


@contextmanager
def _audited(listener: Listener) -> Iterator[None]:
    _install_audit_hook()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@cache  # a hook can never be removed
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if not _listeners:
            return
        if event == "open":
            _listeners[-1](arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in ("os.rename", "os.remove") and arguments[-1] in (-1, None):  # no dir_fd
            for name in arguments[:2]:
                _listeners[-1](name, True)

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
