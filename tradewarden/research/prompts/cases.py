"""Cases that are kept aside for comparing prompts, and the exact checks of an answer."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from tradewarden.agents.encoding import parse_answer, shorten, to_json
from tradewarden.agents.schemas import OutputSchema
from tradewarden.core.errors import InputError
from tradewarden.state.prompts import Prompt, as_text

MOST_CASES = 1000
ROUTER_CASES = Path(__file__).with_name("router_cases.jsonl")  # model-labelled
_LARGEST_FILE = 10 * 2**20


class Case(Struct, frozen=True, forbid_unknown_fields=True):
    input: str
    expect: Any = UNSET  # the whole text, or JSON that the answer must include
    contains: list[str] = []
    excludes: list[str] = []
    criteria: str = ""  # for the judge
    good: Any = UNSET  # known answers, on which the judge itself is tried
    broken: Any = UNSET

    def fault(self, answer: str, shape: OutputSchema | None) -> str:
        """What the exact checks find wrong with an answer; empty if nothing."""
        try:
            if shape or not (self.expect is UNSET or isinstance(self.expect, str)):
                value = shape.parse(answer) if shape else parse_answer(answer)
            else:
                value = answer.strip()
        except ValueError as error:
            return str(error)
        if self.expect is not UNSET and not _includes(value, self.expect):
            return f"expected {shorten(as_text(self.expect), 150)}, got {shorten(answer, 150)}"
        lowered = answer.casefold()
        if missing := [text for text in self.contains if text.casefold() not in lowered]:
            return f"it lacks {to_json(missing)}"
        present = [text for text in self.excludes if text.casefold() in lowered]
        return f"it has {to_json(present)}" if present else ""


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than {_LARGEST_FILE // 2**20} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_cases(path: Path) -> list[Case]:
    """A JSON array, or one JSON object a line."""
    text, place, cases = read_text(path), str(path), []
    try:
        if text.lstrip().startswith("["):
            cases = msgspec.json.decode(text, type=list[Case])
        else:
            for number, line in enumerate(text.split("\n"), 1):
                place = f"{path}, line {number}"
                cases += [msgspec.json.decode(line, type=Case)] if line.strip() else []
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None
    if not 1 <= len(cases) <= MOST_CASES:
        raise InputError(f"{path} needs from 1 to {MOST_CASES:,} cases, not {len(cases):,}")
    return cases


def check_kept_aside(cases: list[Case], prompt: Prompt) -> None:
    """A version that has been shown a case would win on it for nothing."""
    shown, text = {_words(example.input) for example in prompt.examples}, _words(prompt.text)
    for number, case in enumerate(cases, 1):
        words = _words(case.input)
        if words in shown or (words.count(" ") >= 4 and words in text):
            raise InputError(
                f"case {number} is written in {prompt.reference}, so it is not kept aside; "
                "remove it from the cases"
            )


def _words(text: str) -> str:
    return " ".join(text.casefold().split())


def _includes(found: Any, wanted: Any) -> bool:
    """Objects may have more keys than `wanted` names. All else must be equal."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(
            key in found and _includes(found[key], item) for key, item in wanted.items()
        )
    if isinstance(wanted, list):
        alike = isinstance(found, list) and len(found) == len(wanted)
        return alike and all(map(_includes, found, wanted))
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)
