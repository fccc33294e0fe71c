"""Checks on the arguments that every source takes."""

import re

from tradewarden.core.errors import InputError

_NAME = re.compile(r"[A-Z0-9][A-Z0-9_./-]{0,39}")


def in_range(name: str, value: int, low: int, high: int) -> int:
    if not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return value


def identifier(kind: str, text: str) -> str:
    """A symbol or a series id, in capitals."""
    name = str(text).strip().upper()
    if not _NAME.fullmatch(name):
        raise InputError(f"{str(text)[:60]!r} is not a {kind}")
    return name


def keywords(query: str) -> list[str]:
    """The first few distinct words of a search, in lower case."""
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", query[:1000].lower())))[:20]
    if not words:
        raise InputError("give at least one word to search for")
    return words
