"""Running the calls of one step. The host checks each, whatever the model was offered."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial

from tradewarden.agents import threads
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import safe_text, shorten, to_json
from tradewarden.agents.records import ToolCall
from tradewarden.agents.replay import Outcome, RunReplay
from tradewarden.agents.tools import results
from tradewarden.agents.tools.registry import (
    RUNNING_CALL,
    RunningCall,
    Tool,
    ToolError,
    function_tool,
)
from tradewarden.core.errors import InputError, JournalError

log = logging.getLogger(__name__)

MOST_CALLS_A_STEP = 10
_FOLDERS = re.compile(r"""(?<![^\s'"(=])/(?:[^\s/'"]+/)+(?=[^\s/'"])""")


def _failure(code: str, message: str, /, **hints: object) -> Outcome:
    """A path keeps only its last part, so that the request is the same on every machine."""
    message = shorten(_FOLDERS.sub("", safe_text(message)), 1000)
    return Outcome(to_json({"error": code, "message": message, **hints}), code)


_OUT_OF_TIME = _failure("timeout", "the run's time was up before this call finished")


class Toolbox:
    def __init__(
        self, tools: Iterable[Tool], *, may_trade: bool = False, parallel: bool = True
    ) -> None:
        """Any tool at all brings `read_result` with it."""
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise InputError(f"two tools are named {tool.name}; rename one")
        if self._tools:
            self._tools.setdefault("read_result", function_tool(results.read_result))
        self._may_trade, self._parallel = may_trade, parallel
        self.offered = tuple(t for t in self._tools.values() if may_trade or t.effect != "trade")

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def execute(
        self, conversation: Conversation, deadline: float, replay: RunReplay | None = None
    ) -> None:
        """Give each pending call its result, in call order."""
        pending = conversation.pending
        for batch in self._batches(pending[:MOST_CALLS_A_STEP]):
            self._run_batch(batch, conversation, deadline, replay)
        for call in pending[MOST_CALLS_A_STEP:]:
            refusal = f"not run: at most {MOST_CALLS_A_STEP} calls run in one step"
            _commit(call, _failure("too_many_calls", refusal), conversation)

    def _batches(self, calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
        """Neighbouring reads go together. Anything else goes alone."""
        reads: list[ToolCall] = []
        for call in calls:
            tool = self._tools.get(call.name)
            if self._parallel and tool and tool.effect == "read":
                reads.append(call)
            else:
                if reads:
                    yield reads
                yield [call]
                reads = []
        if reads:
            yield reads

    def _refusal(self, call: ToolCall) -> Outcome | None:
        tool = self._tools.get(call.name)
        if tool is None:
            names = [tool.name for tool in self.offered]
            return _failure("unknown_tool", f"there is no tool {call.name!r}", tools=names)
        if tool.effect == "trade" and not self._may_trade:
            return _failure("not_permitted", "you are read-only; give your advice in your answer")
        if not isinstance(call.arguments, dict):
            message = "the arguments must be one JSON object"
            return _failure("invalid_arguments", message, schema=tool.parameters)
        return None

    def _run_batch(
        self,
        batch: list[ToolCall],
        conversation: Conversation,
        deadline: float,
        replay: RunReplay | None,
    ) -> None:
        has_custom = any(map(self._is_custom, batch))
        world = replay.world() if replay and has_custom else ""
        begun = [self._begin(call, conversation, deadline, replay, world) for call in batch]
        outcomes = [_awaited(work, deadline) for work, _ in begun]
        keys = [key for _, key in begun]
        # A custom tool that traded or changed the strategy is not recorded, so it runs again.
        changed = replay and has_custom and any(keys) and replay.world() != world
        for call, outcome, key in zip(batch, outcomes, keys, strict=True):
            if replay and key and not (changed and self._is_custom(call)):
                outcome = replay.keep(key, outcome)
            _commit(call, outcome, conversation)

    def _is_custom(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        return tool is not None and tool.origin == "custom"

    def _begin(
        self,
        call: ToolCall,
        conversation: Conversation,
        deadline: float,
        replay: RunReplay | None,
        world: str,
    ) -> tuple[Outcome | Future[Outcome], str | None]:
        """The outcome, or the promise of it, and the key to record it under, if any."""
        if refusal := self._refusal(call):
            return refusal, None
        tool = self._tools[call.name]
        key = replay.key(tool, call, conversation.steps[-1], world) if replay else None
        if replay and key and (recalled := replay.recall(key, tool)):
            call.cached = True
            return recalled, None
        if threads.seconds_left(deadline) <= 0:
            return _OUT_OF_TIME, key
        work = partial(_invoke, tool, RunningCall(call, dict(conversation.stored), deadline))
        return (threads.start(work) if tool.slow else work()), key


def _awaited(work: Outcome | Future[Outcome], deadline: float) -> Outcome:
    if isinstance(work, Outcome):
        return work
    return work.result() if threads.finishes(work, deadline) else _OUT_OF_TIME


def _invoke(tool: Tool, running: RunningCall) -> Outcome:
    token, began = RUNNING_CALL.set(running), time.perf_counter()
    try:
        text = to_json(tool.run(running.call.arguments))
        if len(text) > results.LARGEST_STORED:
            return _failure("too_large", f"the result has {len(text):,} characters; ask for less")
        return Outcome(text)
    except ToolError as error:
        return _failure(error.code, error.message, **error.hints)
    except InputError as error:
        return _failure("invalid_arguments", str(error))
    except JournalError:
        raise  # nothing may be sent any more, so the cycle must hear of it
    except Exception as error:
        return _failure("tool_failed", f"{type(error).__name__}: {error}")
    finally:
        running.call.seconds = round(time.perf_counter() - began, 6)
        RUNNING_CALL.reset(token)


def _commit(call: ToolCall, outcome: Outcome, conversation: Conversation) -> None:
    text, call.error = outcome.text, outcome.error
    too_long = len(text) > results.LONGEST_RESULT and call.name != "read_result"
    call.result = results.store(text, conversation.stored) if too_long else text
    if log.isEnabledFor(logging.DEBUG):
        log.debug("tool %s %s gave %s", call.name, to_json(call.arguments), call.result)
