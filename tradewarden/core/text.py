"""Keeping secrets out of text, and keeping other people's text from acting as anything else."""

import re
from collections.abc import Sequence
from urllib.parse import quote

REDACTED = "[redacted]"
_SHORTEST_SECRET = 6

_secrets: list[str] = []
_SECRET_SHAPES = re.compile(
    r"""(?x)
      \b(?:sk-|xai-|AIza|ghp_|xox[abp]-)[\w-]{16,}
    | (?<=[Bb]earer\ )[\w.~+/=-]{16,}
    | (?P<lead>[?&](?i:api_?key|key|token|access_token|secret|password)=)[^&\s"'\\{]+
    | (?P<user>://[^/\s:@]*:)[^/\s@]+(?=@)
    """
)
# Each shape holds one of these, and looking for them is far quicker than the pattern.
_SECRET_MARKS = ("sk-", "xai-", "AIza", "ghp_", "xox", "earer ", "=", "://")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def register_secret(value: str) -> None:
    """Have `redact` remove this value from now on."""
    if len(value) >= _SHORTEST_SECRET and value not in _secrets:
        _secrets[:] = sorted({*_secrets, value, quote(value, safe="")}, key=len, reverse=True)


def redact(text: str) -> str:
    """`text` without registered secrets, key-shaped words or credentials in URLs."""
    for secret in _secrets:
        text = text.replace(secret, REDACTED)
    if not any(mark in text for mark in _SECRET_MARKS):
        return text
    return _SECRET_SHAPES.sub(lambda m: f"{m['lead'] or m['user'] or ''}{REDACTED}", text)


def some(names: Sequence[str], most: int = 5) -> str:
    """Such as "A, B and 12 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def terminal_safe(text: str) -> str:
    """`text` without escape sequences or direction overrides. Print it with markup off."""
    return _CONTROL.sub("", text)


def csv_safe(text: str) -> str:
    """`text` as a cell that a spreadsheet will not run as a formula."""
    text = terminal_safe(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
