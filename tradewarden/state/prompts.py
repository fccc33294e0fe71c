"""Prompts as versioned configuration. A saved version never changes."""

import re
import time
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tradewarden.core.errors import InputError
from tradewarden.state.store import Append, Conflict, Put, Store

PROMPT_FORMAT = 1
SHIPPED = 0  # the version of a prompt that comes with the program, and is not stored
RESEARCH_PREFIX = "research."

_LATEST = "prompts"
_REFERENCE = re.compile(r"([A-Za-z][\w.-]{0,79})(?:@(\d{1,9}))?", re.ASCII)


class Example(Struct, frozen=True, forbid_unknown_fields=True):
    input: str
    output: Any


class Prompt(Struct, frozen=True, kw_only=True):
    name: str
    version: int = SHIPPED
    text: str
    examples: tuple[Example, ...] = ()
    model: str | None = None
    output_schema: dict[str, Any] | None = None
    note: str = ""
    saved: int = 0
    format: int = PROMPT_FORMAT

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def full_text(self) -> str:
        """The text and then the examples, as a model reads them."""
        shown = (f"Example input: {e.input}\nReply: {as_text(e.output)}" for e in self.examples)
        return "\n\n".join((self.text, *shown))


def as_text(answer: Any) -> str:
    return answer if isinstance(answer, str) else msgspec.json.encode(answer).decode()


def parse_reference(reference: str) -> tuple[str, int | None]:
    """The name and version in "trader@3". With no version, None."""
    if (found := _REFERENCE.fullmatch(reference.strip())) is None:
        raise InputError(
            f"{reference[:100]!r} does not name a prompt: write NAME or NAME@VERSION, where a "
            "name is a letter and then up to 79 letters, digits, dots, dashes and underscores"
        )
    return found[1], int(found[2]) if found[2] else None


class PromptStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def latest(self) -> dict[str, int]:
        """The newest version of each prompt."""
        return {record.key: int(record.value) for record in self._store.scan(_LATEST)}

    def get(self, name: str, version: int | None = None) -> Prompt | None:
        number = self._store.length(_log(name)) if version is None else version
        found = self._store.read(_log(name), number - 1, 1) if number > 0 else []
        return _decode(found[0]) if found else None

    def history(self, name: str) -> list[Prompt]:
        return [_decode(entry) for entry in self._store.read(_log(name))]

    def add(self, prompt: Prompt) -> Prompt:
        """Save it as the next version of its name."""
        while True:
            before = self._store.length(_log(prompt.name))
            prompt = replace(prompt, version=before + 1, saved=int(time.time()))
            try:
                self._store.commit(
                    Append(_log(prompt.name), msgspec.json.encode(prompt), before),
                    Put(_LATEST, prompt.name, b"%d" % prompt.version),
                )
            except Conflict:
                continue
            return prompt


def _log(name: str) -> str:
    return f"prompt/{name}"


def _decode(entry: bytes) -> Prompt:
    fields = msgspec.json.decode(entry)
    if fields["format"] != PROMPT_FORMAT:
        raise InputError("a stored prompt was saved by a newer tradewarden; upgrade to read it")
    return msgspec.convert(fields, Prompt)
