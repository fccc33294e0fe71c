"""A model, as the loop sees it: a conversation goes out as bytes, and a step comes back."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from tradewarden.agents import threads
from tradewarden.agents.budget import Budget
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import safe_text
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.client import Client
from tradewarden.agents.models.prices import cost_usd
from tradewarden.agents.models.wire import Wire
from tradewarden.agents.records import STAND_IN, Step, ToolCall, Usage
from tradewarden.agents.stand_in import Rules, calls_in, next_move
from tradewarden.agents.tools.registry import Tool

BYTES_PER_TOKEN = 4  # for estimates only


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def host(self) -> str:
        """Set when another host answers in the provider's place."""

    @property
    def is_real(self) -> bool:
        """False for the stand-in, whose steps are neither recorded nor counted as calls."""

    def close(self) -> None: ...

    def encode(self, conversation: Conversation, tools: Sequence[Tool]) -> bytes:
        """The whole request. The same conversation always gives the same bytes."""

    def send(self, request: bytes, deadline: float) -> Step:
        """A call that fails gives a step with its `error`. A spent budget raises `RunFailure`."""


def out_of_time() -> Step:
    return Step(error_code="time_limit", error="the run reached its time limit (timeout_secs)")


class ProviderModel:
    is_real = True

    def __init__(self, wire: Wire, client: Client, budget: Budget | None) -> None:
        self.name, self.host = str(wire.model), client.other_host
        self._wire, self._client = wire, client
        self._budget = budget if wire.model.provider.price_list else None
        self._described: tuple[Sequence[Tool], msgspec.Raw | None] = ((), None)

    def encode(self, conversation: Conversation, tools: Sequence[Tool]) -> bytes:
        known, described = self._described
        if tools is not known:
            specs = self._wire.describe(tools)
            described = msgspec.Raw(msgspec.json.encode(specs)) if specs else None
            self._described = tools, described
        return msgspec.json.encode(self._wire.request(conversation, described))

    def send(self, request: bytes, deadline: float) -> Step:
        if self._budget:
            self._budget.check()
        # A socket's timeout restarts with each byte, so only a thread makes the limit hard.
        answer = threads.start(lambda: self._exchange(request, deadline))
        return answer.result() if threads.finishes(answer, deadline) else out_of_time()

    def close(self) -> None:
        self._client.close()

    def _exchange(self, request: bytes, deadline: float) -> Step:
        """Also charges for a reply that comes too late to be used."""
        try:
            reply = self._client.post(self._wire.path, request, deadline)
        except RunFailure as failure:
            return Step(error_code=failure.code, error=failure.message)
        try:
            step = self._wire.read(reply)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            fault = f"the model's reply has an unknown shape ({error!r})"
            step = Step(error_code="unreadable_answer", error=fault)
        if not step.usage.total_tokens:  # a budget must bind even where nothing is reported
            written = len(msgspec.json.encode(step.items))
            step.usage = Usage(len(request) // BYTES_PER_TOKEN, written // BYTES_PER_TOKEN)
        step.text, step.reasoning = safe_text(step.text), safe_text(step.reasoning)
        step.cost_usd = cost_usd(self._wire.model, step.usage)
        if self._budget:
            self._budget.charge(step.cost_usd, step.usage.total_tokens)
        return step


class StandInModel:
    """Follows `rules`, and sees only what a model would: the prompt and the tools' results."""

    name, host, is_real = STAND_IN, "", False

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def close(self) -> None:
        pass

    def encode(self, conversation: Conversation, tools: Sequence[Tool]) -> bytes:
        return conversation.dump()

    def send(self, request: bytes, deadline: float) -> Step:
        conversation = Conversation.load(request)
        task, _, state = conversation.prompt.rpartition("\n")
        results = (
            [msgspec.json.decode(call.result or "null") for call in step.calls]
            for step in conversation.steps
        )
        move = next_move(self._rules({"task": task, **msgspec.json.decode(state)}), results)
        if calls := calls_in(move):
            first = len(conversation.calls) + 1
            return Step(calls=[ToolCall(f"call_{n}", *call) for n, call in enumerate(calls, first)])
        return Step(text=move if isinstance(move, str) else msgspec.json.encode(move).decode())
