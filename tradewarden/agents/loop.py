"""The tool loop, one step at a time. It keeps no state of its own and knows nothing of trading."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from tradewarden.agents import decisions
from tradewarden.agents.budget import Limits
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import shorten, to_json
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.model import BYTES_PER_TOKEN, Model, out_of_time
from tradewarden.agents.records import Step
from tradewarden.agents.replay import RunReplay
from tradewarden.agents.threads import seconds_left
from tradewarden.agents.tools.toolbox import Toolbox

ToolFormat = Literal["native", "json"]

_FAILING_REPEATS = 3
_FRUITLESS_REPEATS = 4  # steps in which one call gave one and the same result
_OLD_RESULT_LENGTH = 300
_CORRECTION = "Your reply could not be used: "
_TOOL_MARKUP = re.compile(
    r"""(?x) <tool_call> | ^\s*<tool_response> | \[TOOL_CALLS] | <\|python_tag\|> | <function=
    | ^[\s`\[]* (?:json[\s\[]*)? \{\s*"name":\s*"(?P<name>[\w-]+)",\s*"(?:arguments|parameters)":
    """
)


@dataclass(frozen=True, slots=True)
class Loop:
    """Each method raises `RunFailure` when the conversation cannot go on.

    A `deadline` is on the monotonic clock, and by default `limits.timeout_secs` from now.
    """

    model: Model
    toolbox: Toolbox
    limits: Limits = field(default_factory=Limits)
    tool_format: ToolFormat = "native"
    commands: Mapping[str, str] = field(default_factory=dict)  # name: description; "json" only
    keep_results: int | None = None  # results from before the last so many steps are sent short
    replay: RunReplay | None = None

    def ask(self, conversation: Conversation, deadline: float | None = None) -> Step:
        """Make one model call and append its step. A failed step is never sent to the model."""
        if len(conversation.steps) >= self.limits.max_steps:
            raise RunFailure(
                "step_limit", f"no answer within {self.limits.max_steps} steps (max_steps)"
            )
        tools = self.toolbox.offered if self.tool_format == "native" else ()
        request = self.model.encode(self._as_sent(conversation), tools)
        needed = conversation.usage.total_tokens + len(request) // BYTES_PER_TOKEN
        if needed > self.limits.max_tokens:
            raise RunFailure(
                "token_limit",
                f"the next call would take the run to about {needed:,} tokens, "
                f"past its limit of {self.limits.max_tokens:,} (max_tokens)",
            )

        def send() -> Step:
            return self._send(request, conversation, self._deadline(deadline))

        step = self.replay.step(self.model, request, send) if self.replay else send()
        conversation.steps.append(step)
        if step.error:
            raise RunFailure(step.error_code, step.error)
        return step

    def act(self, conversation: Conversation, deadline: float | None = None) -> None:
        """Run the calls that are pending."""
        if conversation.pending:
            self.toolbox.execute(conversation, self._deadline(deadline), self.replay)
            _check_repeats(conversation)

    def system_message(self, conversation: Conversation) -> str:
        """As the model gets it."""
        if self.tool_format == "native":
            return conversation.system
        how_to_reply = decisions.instructions(self.toolbox.offered, self.commands)
        return f"{conversation.system}\n\n{how_to_reply}"

    def _deadline(self, given: float | None) -> float:
        return given or time.monotonic() + self.limits.timeout_secs

    def _send(self, request: bytes, conversation: Conversation, deadline: float) -> Step:
        if seconds_left(deadline) <= 0:
            return out_of_time()
        began = time.perf_counter()
        step = self.model.send(request, deadline)
        step.seconds = round(time.perf_counter() - began, 6)
        if step.error:
            return step
        if self.tool_format == "json":
            self._read_decision(step, conversation.steps)
        elif not step.calls and self._is_tool_markup(step.text):
            step.error_code = "unreadable_answer"
            step.error = (
                f"the model wrote tool markup for an answer ({shorten(step.text, 120)!r}); give "
                'its server a chat template with tools, or use tool_format="json"'
            )
        return step

    def _read_decision(self, step: Step, earlier: list[Step]) -> None:
        """An invalid decision gets one correction; a second in a row fails the step."""
        try:
            decisions.read_decision(step, self.commands, len(earlier) + 1)
        except ValueError as error:
            if earlier and earlier[-1].follow_up.startswith(_CORRECTION):
                step.error_code = "unreadable_answer"
                step.error = f"the model twice gave no valid decision: {error}"
            else:
                step.follow_up = f"{_CORRECTION}{error}. Reply again, with only the JSON."

    def _is_tool_markup(self, text: str) -> bool:
        """A call that the server did not parse must not pass for a decision to do nothing."""
        found = _TOOL_MARKUP.search(text) if self.toolbox.offered else None
        return bool(found and (not found["name"] or self.toolbox.get(found["name"])))

    def _as_sent(self, conversation: Conversation) -> Conversation:
        steps = conversation.steps
        if self.keep_results is not None:
            old = max(0, len(steps) - self.keep_results)
            steps = [*map(_with_short_results, steps[:old]), *steps[old:]]
        if self.tool_format == "json":
            steps = [decisions.as_plain_turn(step) for step in steps]
        return Conversation(self.system_message(conversation), conversation.prompt, steps)


def _with_short_results(step: Step) -> Step:
    calls = [
        replace(call, result=to_json({"excerpt": shorten(call.result, _OLD_RESULT_LENGTH)}))
        if call.result and len(call.result) > _OLD_RESULT_LENGTH
        else call
        for call in step.calls
    ]
    return replace(step, calls=calls)


def _check_repeats(conversation: Conversation) -> None:
    """End a run that is going round in circles. Only the newest step's calls can end it."""
    failing: Counter[tuple[str, bytes]] = Counter()
    fruitless: Counter[tuple[str, bytes, str | None]] = Counter()
    newest = conversation.steps[-1]
    for step in conversation.steps:
        seen = set()
        for call in step.calls:
            same = (call.name, msgspec.json.encode(call.arguments, order="sorted"))
            if call.error:
                failing[same] += 1
            elif (answered := (*same, call.result)) not in seen:
                seen.add(answered)
                fruitless[answered] += 1
            if step is not newest:
                continue
            if call.error and failing[same] >= _FAILING_REPEATS:
                raise RunFailure(
                    "repeated_call",
                    f"the same call to {call.name} failed {_FAILING_REPEATS} times: "
                    f"{shorten(call.result or '', 300)}",
                )
            if fruitless[*same, call.result] >= _FRUITLESS_REPEATS:
                raise RunFailure(
                    "repeated_call",
                    f"the model made the same call to {call.name} in {_FRUITLESS_REPEATS} steps",
                )
