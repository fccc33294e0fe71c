"""Making files and folders so that a failure leaves no half of one behind."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from tradewarden.core.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def results_folder(out: Path | None, name: str) -> Iterator[Path]:
    """`out`, or a new folder under ./runs. If the block fails, a new and empty one is removed."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    for attempt in count(1):
        folder = out or Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        created = [path for path in (folder, folder.parent) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=out is not None)
            break
        except OSError as error:
            if out is not None or not folder.is_dir():
                raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        yield folder
    except BaseException:
        for path in created:
            if not any(path.iterdir()):
                path.rmdir()
        raise
