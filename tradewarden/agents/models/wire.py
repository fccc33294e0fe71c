"""Requests and replies of the Responses and Chat Completions APIs, as plain dictionaries."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tradewarden.agents.conversation import Conversation
from tradewarden.agents.models.providers import ModelName
from tradewarden.agents.records import Step, ToolCall, Usage
from tradewarden.agents.schemas import strict
from tradewarden.agents.tools.registry import Tool

Json = dict[str, Any]

_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Wire:
    """How to write to one model and read its replies."""

    model: ModelName
    effort: str | None
    max_output_tokens: int
    reasoning_summaries: bool = False

    def describe(self, tools: Sequence[Tool]) -> list[Json]:
        """The user's tools go out strict. Built-in ones keep their short, optional arguments."""
        provider, described = self.model.provider, []
        for tool in tools:
            enforced = provider.strict_tools and tool.origin == "custom" and strict(tool.parameters)
            spec: Json = {
                "name": tool.name,
                "description": tool.description,
                "parameters": enforced or tool.parameters,
            }
            if provider.api == "responses":
                described.append({"type": "function", **spec, "strict": bool(enforced)})
            else:
                if enforced:
                    spec["strict"] = True
                described.append({"type": "function", "function": spec})
        return described

    def request(self, conversation: Conversation, tools: msgspec.Raw | None) -> Json:
        body: Json = {"model": self.model.id}
        if tools:
            body["tools"] = tools
        if self.model.provider.api == "chat":
            system = {"role": "system", "content": conversation.system}
            body["messages"] = [system, *_messages(conversation, _chat_result)]
            if self.effort:
                body["reasoning_effort"] = self.effort
            if self.model.provider.price_list:  # a local server knows its own, smaller limit
                body["max_tokens"] = self.max_output_tokens
            return body
        body["instructions"] = conversation.system
        body["input"] = _messages(conversation, _responses_result)
        body |= {"store": False, "max_output_tokens": self.max_output_tokens}
        if self.effort:
            summary = {"summary": "auto"} if self.reasoning_summaries else {}
            body["reasoning"] = {"effort": self.effort, **summary}
            body["include"] = ["reasoning.encrypted_content"]
        return body

    @property
    def path(self) -> str:
        return "/responses" if self.model.provider.api == "responses" else "/chat/completions"

    def read(self, reply: Json) -> Step:
        """A reply of another shape raises `LookupError`, `TypeError` or the like."""
        step = _read_chat(reply) if self.model.provider.api == "chat" else _read_responses(reply)
        step.served_by = str(reply.get("model") or "")
        if not step.error and not step.calls and not step.text.strip():
            step.error_code, step.error = "empty_answer", "the model's answer was empty"
        return step


def _messages(conversation: Conversation, result: Callable[[ToolCall], Json]) -> list[Json]:
    messages = [{"role": "user", "content": conversation.prompt}]
    for step in conversation.steps:
        if not step.error:
            messages += step.items
            messages += map(result, step.calls)
            if step.follow_up:
                messages.append({"role": "user", "content": step.follow_up})
    return messages


def _chat_result(call: ToolCall) -> Json:
    return {"role": "tool", "tool_call_id": call.id, "content": call.result}


def _responses_result(call: ToolCall) -> Json:
    return {"type": "function_call_output", "call_id": call.id, "output": call.result}


def _call(call_id: str, function: Json) -> ToolCall:
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments.strip() or "{}")
        except msgspec.DecodeError:
            arguments = function["arguments"]  # the toolbox tells the model what is wrong
    return ToolCall(str(call_id), str(function["name"]), {} if arguments is None else arguments)


def _usage(reply: Json, read: str, written: str) -> Usage:
    usage = reply.get("usage") or {}
    inputs, outputs = usage.get(f"{read}_details") or {}, usage.get(f"{written}_details") or {}
    counts = (
        usage.get(read),
        # Some providers count reasoning in the total only, and bill it as output.
        max(usage.get(written) or 0, (usage.get("total_tokens") or 0) - (usage.get(read) or 0)),
        inputs.get("cached_tokens"),
        inputs.get("cache_write_tokens"),
        outputs.get("reasoning_tokens"),
    )
    return Usage(*(max(0, int(count or 0)) for count in counts))


def _texts(parts: list[Json], key: str = "text") -> str:
    return "".join(part.get(key) or "" for part in parts)


def _mark_unfinished(step: Step, cut_off: str | None, refusal: object) -> Step:
    """Calls in a reply that was cut short never run."""
    if cut_off:
        step.error_code, step.error = "cut_off", f"the model's answer was cut off ({cut_off})"
    elif refusal:
        step.error_code, step.error = "refused", f"the model refused: {refusal}"
    if step.error:
        step.calls = []
    return step


def _read_responses(reply: Json) -> Step:
    items = reply["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    thoughts = [item.get("summary") or [] for item in items if item["type"] == "reasoning"]
    step = Step(
        text=_texts(parts),
        reasoning="\n".join(map(_texts, thoughts)).strip(),
        calls=[_call(item["call_id"], item) for item in items if item["type"] == "function_call"],
        usage=_usage(reply, "input_tokens", "output_tokens"),
        items=items,
    )
    status = reply.get("status") or "completed"
    cause = (reply.get("incomplete_details") or {}).get("reason") or status
    return _mark_unfinished(
        step, None if status == "completed" else cause, _texts(parts, "refusal")
    )


def _read_chat(reply: Json) -> Step:
    choice = reply["choices"][0]
    message = choice["message"]
    content = message.get("content") or ""
    text = content if isinstance(content, str) else _texts(content)
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    if thinking := _THINKING.match(text):
        reasoning, text = thinking[1].strip(), text[thinking.end() :]
    calls = message.get("tool_calls") or []
    for at, call in enumerate(calls):
        call["id"] = call.get("id") or f"call_{at}"
        call["type"] = call.get("type") or "function"
    # Servers refuse some of their own empty fields, such as `tool_calls: []`, when sent back.
    echo = {name: value for name, value in message.items() if value or name == "content"}
    step = Step(
        text=text,
        reasoning=str(reasoning),
        calls=[_call(call["id"], call["function"]) for call in calls],
        usage=_usage(reply, "prompt_tokens", "completion_tokens"),
        items=[{**echo, "role": "assistant"}],
    )
    finish = choice.get("finish_reason")
    cut_off = finish if finish in ("length", "content_filter", "error") else None
    return _mark_unfinished(step, cut_off, message.get("refusal"))
