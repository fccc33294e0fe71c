"""The JSON decision format, for models that have no tool calls of their own."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tradewarden.agents.encoding import parse_answer, to_json
from tradewarden.agents.records import Command, Step, ToolCall
from tradewarden.agents.tools.registry import Tool

_CHOICES = ("actions", "command", "finalAnswer")
_NAME_KEYS = ("tool", "toolName", "name", "type")
_INPUT_KEYS = ("input", "arguments", "args", "parameters")


def instructions(tools: Sequence[Tool], commands: Mapping[str, str]) -> str:
    lines = [
        'Reply with one JSON object and nothing else: a "thought", and exactly one other key.',
        '{"thought": "...", "finalAnswer": ...} ends your work.',
    ]
    if tools:
        lines.append(
            '{"thought": "...", "actions": [{"tool": "NAME", "input": {...}}]} runs tools, '
            "and their results come back to you. Tools:"
        )
        lines += [f"- {t.name}: {t.description} Input: {to_json(t.parameters)}" for t in tools]
    if commands:
        lines.append('{"thought": "...", "command": {"name": "NAME", "input": ...}} gives one of:')
        lines += [f"- {name}: {about}" for name, about in commands.items()]
    return "\n".join(lines)


def read_decision(step: Step, commands: Mapping[str, str], number: int) -> None:
    """Turn the text of the `number`th step into calls, a command or an answer.

    Raises `ValueError`, with the step unchanged, when it is none of them.
    """
    decision = parse_answer(step.text)
    if not isinstance(decision, dict) or not isinstance(decision.get("thought"), str):
        raise ValueError('it must be a JSON object with a "thought"')
    chosen = [key for key in _CHOICES if decision.get(key) not in (None, "", [])]
    if len(chosen) != 1:
        raise ValueError(f"it must have exactly one of {', '.join(_CHOICES)}")
    value, text = decision[chosen[0]], ""
    if chosen == ["finalAnswer"]:
        text = value if isinstance(value, str) else to_json(value)
    elif chosen == ["command"]:
        command = Command(*_named(value, "name"))
        if command.name not in commands:
            raise ValueError(f"the commands are: {', '.join(commands) or 'none'}")
        step.command = command
    else:
        actions = value if isinstance(value, list) else [value]
        named = [_named(action, "tool") for action in actions]
        if len(named) == 1 and named[0][0] in commands:  # a command, written as a tool
            step.command = Command(*named[0])
        else:
            step.calls = [
                ToolCall(f"call_{number}_{at}", *each) for at, each in enumerate(named, 1)
            ]
    step.text, step.reasoning = text, f"{step.reasoning}\n{decision['thought']}".strip()


def _named(value: Any, key: str) -> tuple[str, Any]:
    """The name and input of an action or a command, under the keys that models tend to use."""
    fields = dict(value) if isinstance(value, dict) else {}
    naming = next((k for k in _NAME_KEYS if k in fields), None)
    if naming is None and len(fields) == 1 and fields.keys().isdisjoint(_INPUT_KEYS):
        name, given = fields.popitem()  # as in {"NAME": {...}}
        return name, given or {}
    name = fields.pop(naming, None)
    if not isinstance(name, str):
        raise ValueError(f'each entry must look like {{"{key}": "NAME", "input": {{...}}}}')
    return name, next((fields[k] or {} for k in _INPUT_KEYS if k in fields), fields)


def as_plain_turn(step: Step) -> Step:
    """The step with its results told in the user's turn."""
    if not step.calls:
        return step
    results = [{"tool": c.name, "result": msgspec.Raw(c.result or "null")} for c in step.calls]
    told = msgspec.json.encode({"results": results}).decode()
    return replace(step, calls=[], follow_up=f"{told}\n\n{step.follow_up}".rstrip())
