"""Printing. Text from users and models is never read as markup or as escape codes."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from tradewarden.core.text import redact, terminal_safe


def say(text: str = "") -> None:
    print(terminal_safe(redact(text)))


def print_json(value: Any) -> None:
    """Structs, dataclasses, dates and paths are welcome; decimals become numbers."""
    plain = msgspec.to_builtins(value, enc_hook=str, builtin_types=(Decimal,), str_keys=True)
    print(redact(json.dumps(plain, indent=2, default=float)))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(
        box=box.SIMPLE_HEAD, title=title and Text(terminal_safe(title)), title_justify="left"
    )
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(
            *(Text(terminal_safe(redact("" if cell is None else str(cell)))) for cell in row)
        )
    console = Console()
    Console(width=None if console.is_terminal else 200).print(table)
