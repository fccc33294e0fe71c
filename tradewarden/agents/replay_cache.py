"""The replay cache on disk: a folder for each model, and a small file for each answer.

A file appears whole or not at all, and the first answer under a key stays, so a crash or a
parallel run cannot spoil it.
"""

import os
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from tradewarden.core.errors import InputError
from tradewarden.core.files import write_atomically

CACHE_FORMAT = 1
REPLAY_FOLDER = "replay"  # under the cache folder
TOOLS_GROUP = "tools"

_FAILED = ".failed"


class GroupSize(NamedTuple):
    name: str  # a model, or TOOLS_GROUP
    answers: int
    failures: int
    bytes: int


class ReplayCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, group: str, key: str, *, failures: bool) -> bytes | None:
        """The answer under `key`; with `failures`, else the latest failure."""
        path = self._path(group, key)
        return _read(path) or (_read(path.with_suffix(_FAILED)) if failures else None)

    def put_failure(self, group: str, key: str, content: bytes) -> None:
        write_atomically(self._path(group, key).with_suffix(_FAILED), _framed(content))

    def put(self, group: str, key: str, content: bytes) -> bytes:
        """Returns what the cache now holds, which is another run's answer if that came first."""
        path = self._path(group, key)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_framed(content))
            os.link(draft, path)
        except OSError:  # it exists, or this file system has no links
            if earlier := _read(path):
                return earlier
            write_atomically(path, _framed(content))
        finally:
            draft.unlink(missing_ok=True)
        path.with_suffix(_FAILED).unlink(missing_ok=True)
        return content

    def sizes(self) -> list[GroupSize]:
        sizes = []
        for folder in sorted(self.folder.glob("*/")):
            files = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
            failures = sum(entry.name.endswith(_FAILED) for entry in files)
            size = sum(entry.stat().st_size for entry in files)
            sizes.append(GroupSize(unquote(folder.name), len(files) - failures, failures, size))
        return sizes

    def clear(self, group: str | None = None) -> list[GroupSize]:
        """Remove one group, or all, and return what went."""
        doomed = [size for size in self.sizes() if group in (None, size.name)]
        for size in doomed:
            shutil.rmtree(self._path(size.name, ""))
        return doomed

    def _path(self, group: str, key: str) -> Path:
        return self.folder.joinpath(quote(group, safe=""), key)


def _framed(content: bytes) -> bytes:
    return b"%d %d\n%b" % (CACHE_FORMAT, len(content), content)


def _read(path: Path) -> bytes | None:
    """None also for a file that a power cut left short."""
    try:
        header, _, content = path.read_bytes().partition(b"\n")
        version, length = map(int, header.split()[:2])
    except (FileNotFoundError, ValueError):
        return None
    if version != CACHE_FORMAT:
        raise InputError(
            f"{path} is from another release of tradewarden; upgrade, or run "
            "`tradewarden cache clear`"
        )
    return content if len(content) == length else None
