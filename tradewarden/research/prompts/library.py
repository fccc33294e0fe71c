"""Every prompt, shipped or stored: reading, checking, saving, restoring and diffing."""

import difflib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from tradewarden.agents import decisions
from tradewarden.agents.encoding import to_json
from tradewarden.agents.models.providers import parse_model
from tradewarden.agents.schemas import OutputSchema
from tradewarden.app.settings import Settings
from tradewarden.core.errors import InputError
from tradewarden.core.text import redact
from tradewarden.research.prompts.shipped import AGENT, COMMANDS, ROUTER, shipped_prompts
from tradewarden.state.prompts import (
    RESEARCH_PREFIX,
    SHIPPED,
    Prompt,
    PromptStore,
    as_text,
    parse_reference,
)
from tradewarden.state.store import Store

if TYPE_CHECKING:
    from tradewarden.agents.tools.toolbox import Toolbox

CONTENT = ("text", "examples", "model", "output_schema")
LARGEST_PROMPT = 200_000  # characters


class Library:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self._stored = settings, PromptStore(store)

    @cached_property
    def toolbox(self) -> "Toolbox":
        from tradewarden.research.agent.catalogue import research_toolbox

        return research_toolbox(self.settings)

    @cached_property
    def _shipped(self) -> dict[str, Prompt]:
        return shipped_prompts(self.toolbox.offered)

    def history(self, name: str) -> list[Prompt]:
        """Oldest first. Empty for a name that is new."""
        shipped = self._shipped.get(name) if name.startswith(RESEARCH_PREFIX) else None
        return [*filter(None, [shipped]), *self._stored.history(name)]

    def newest(self) -> list[Prompt]:
        return [self.get(name) for name in sorted({*self._shipped, *self._stored.latest()})]

    def get(self, name: str, version: int | None = None) -> Prompt:
        if found := self._stored.get(name, version):
            return found
        if version in (None, SHIPPED) and name in self._shipped:
            return self._shipped[name]
        known = ", ".join(str(prompt.version) for prompt in self.history(name))
        raise InputError(
            f"{name} has no version {version}; it has {known}"
            if known
            else f"there is no prompt {name}; `tradewarden prompts list` shows them"
        )

    def save(self, name: str, content: Mapping[str, Any], note: str = "") -> Prompt:
        """What `content` leaves out stays as it was. With nothing changed, nothing is saved."""
        if parse_reference(name) != (name, None):
            raise InputError(f"save under a name alone, not {name!r}: a version never changes")
        last = next(reversed(self.history(name)), None)
        if last is None and name.startswith(RESEARCH_PREFIX):
            raise InputError(f"the research agent has no prompt {name}; see `prompts list`")
        if unknown := ", ".join(content.keys() - set(CONTENT)):
            raise InputError(f"a prompt has {', '.join(CONTENT)}; it has no {unknown}")
        if last is None and "text" not in content:
            raise InputError(f"{name} is a new prompt, so it needs its text")
        try:
            fields = _content(last) if last else {}
            plain = msgspec.json.decode(msgspec.json.encode({**fields, **content, "note": note}))
            prompt = msgspec.convert({**plain, "name": name}, Prompt)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            raise InputError(f"{name} was not saved: {error}") from None
        prompt = replace(prompt, text=prompt.text.strip())
        if fault := self._fault(prompt):
            raise InputError(f"{name} was not saved: {fault}")
        return last if last and _content(last) == _content(prompt) else self._stored.add(prompt)

    def restore(self, name: str, version: int) -> Prompt:
        """Save an earlier version again as the newest, so that the history stays whole."""
        return self.save(name, _content(self.get(name, version)), f"restores version {version}")

    def system_message(self, prompt: Prompt) -> str:
        """As a model gets it in use: with the tools or the schema that belong to it."""
        from tradewarden.research.factors.language import VOCABULARY

        parts = [prompt.full_text]
        if prompt.name in (ROUTER, AGENT) or prompt.name.endswith("_factor"):
            parts.append(f"The language of factors:\n{VOCABULARY}")
        if prompt.name == ROUTER:
            tools = self.toolbox.offered
            lines = (f"- {t.name}: {t.description} Input: {to_json(t.parameters)}" for t in tools)
            parts.append("\n".join(("Tools:", *lines)))
        elif prompt.name != AGENT and prompt.output_schema is not None:
            parts.append(OutputSchema(prompt.output_schema).instruction)
        return "\n\n".join(parts)

    def standalone_message(self, prompt: Prompt) -> str:
        """For a single call. The agent's loop would otherwise add how to reply."""
        message = self.system_message(prompt)
        if prompt.name != AGENT:
            return message
        return f"{message}\n\n{decisions.instructions(self.toolbox.offered, COMMANDS)}"

    def _fault(self, prompt: Prompt) -> str:
        whole = f"{prompt.full_text}{prompt.note}{json.dumps(prompt.output_schema)}"
        if not prompt.text:
            return "its text is empty"
        if "\0" in prompt.text:
            return "its text holds NUL characters, as UTF-16 does; save it as UTF-8"
        if len(whole) > LARGEST_PROMPT:
            return f"it has more than {LARGEST_PROMPT:,} characters"
        if redact(whole) != whole:
            return "it holds a key or a password, which no model may be sent"
        if prompt.model is not None:
            parse_model(prompt.model)
        built_in = prompt.name.startswith(RESEARCH_PREFIX) and self._shipped[prompt.name]
        if built_in and prompt.output_schema != built_in.output_schema:
            return "the program reads this prompt's replies, so its output schema cannot change"
        if prompt.output_schema is not None:
            shape = OutputSchema(prompt.output_schema)
            for number, example in enumerate(prompt.examples, 1):
                try:
                    shape.parse(as_text(example.output))
                except ValueError as error:
                    return f"example {number} does not fit the output schema: {error}"
        return ""


def diff(old: Prompt, new: Prompt) -> list[str]:
    """A unified diff of all that a version holds."""
    return [
        *difflib.unified_diff(_lines(old), _lines(new), old.reference, new.reference, lineterm="")
    ]


def _content(prompt: Prompt) -> dict[str, Any]:
    plain = msgspec.json.decode(msgspec.json.encode(prompt))
    return {name: plain[name] for name in CONTENT}


def _lines(prompt: Prompt) -> list[str]:
    content = _content(prompt)
    return [*content.pop("text").splitlines(), "", *json.dumps(content, indent=2).splitlines()]
