"""Reading what a sweep varies, as it is typed on the command line."""

import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from tradewarden.cli.options import read_value
from tradewarden.core.errors import InputError

_NUMBER = r"(-?\d{1,18}(?:\.\d{1,18})?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?")
_LONGEST_PROMPT = 1_000_000  # bytes


def read_grid(given: Iterable[str] | None) -> dict[str, Iterable[Any]]:
    """Each parameter's values: a range with both ends, JSON, or else words between commas."""
    grid: dict[str, Iterable[Any]] = {}
    for name, text in _pairs("--grid", given).items():
        if found := _RANGE.fullmatch(text):
            grid[name] = _range(found)
        elif isinstance(listed := read_value(f"[{text}]"), list):
            grid[name] = listed
        else:
            grid[name] = map(read_value, read_words(text))
    return grid


def read_prompts(given: Iterable[str] | None) -> dict[str, dict[str, str]]:
    """Each agent's prompts, by file name."""
    return {
        agent: {file: _prompt(Path(file)) for file in read_words(files)}
        for agent, files in _pairs("--prompts", given).items()
    }


def read_words(text: str) -> list[str]:
    """Split at commas, but not at those in parentheses, as in `shift(close,2),volume`."""
    words: list[str] = []
    for part in text.split(","):
        if words and words[-1].count("(") > words[-1].count(")"):
            words[-1] += f",{part}"
        else:
            words.append(part)
    return [word.strip() for word in words if word.strip()]


def _pairs(option: str, given: Iterable[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given or ():
        name, _, values = (part.strip() for part in pair.partition("="))
        if not name or not values:
            raise InputError(f"{option} takes NAME=A,B, not {pair!r}")
        if name in pairs:
            raise InputError(f"{option} names {name} twice; list its values once, as {name}=A,B")
        pairs[name] = values
    return pairs


def _range(found: re.Match[str]) -> Iterable[float]:
    written = found.groups("1")
    first, last, step = map(Decimal, written)
    kind = float if "." in "".join(written) else int
    if first > last or step <= 0 or (kind is float and not found[3]):
        raise InputError(
            f"{found[0]} is not a range: write it from low to high, as 10..50, 10..50:5 or "
            "0.1..0.5:0.1"
        )
    return (kind(first + step * n) for n in range(int((last - first) / step) + 1))


def _prompt(path: Path) -> str:
    try:
        if path.stat().st_size > _LONGEST_PROMPT:
            raise InputError(f"the prompt {path} is over {_LONGEST_PROMPT:,} bytes")
        return path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"cannot read the prompt {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"the prompt {path} is not UTF-8 text; save it as UTF-8") from None
