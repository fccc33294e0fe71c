"""Writing a factor test's or a sweep's results to a folder."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tradewarden.core.errors import InputError
from tradewarden.core.files import write_atomically
from tradewarden.core.text import csv_safe


def write_results(
    folder: Path,
    summary: Mapping[str, Any],
    table_name: str,
    rows: Iterable[Iterable[Any]],
    page: str | None,
) -> None:
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(
        [csv_safe(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    try:
        write_atomically(folder / "summary.json", msgspec.json.format(msgspec.json.encode(summary)))
        write_atomically(folder / table_name, table.getvalue().encode())
        if page is None:
            (folder / "tearsheet.html").unlink(missing_ok=True)  # it would be an earlier run's
        else:
            write_atomically(folder / "tearsheet.html", page.encode())
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
