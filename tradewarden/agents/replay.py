"""Exact replay: each answer is recorded under a hash of everything that shaped it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.model import Model
from tradewarden.agents.records import Step, ToolCall, Trace
from tradewarden.agents.replay_cache import TOOLS_GROUP, ReplayCache
from tradewarden.agents.tools.registry import Tool

PROBE: ContextVar[Callable[[Trace], object] | None] = ContextVar("probe", default=None)

_OTHER_HOST = ".host"  # the key of the first such host; the dot keeps it out of the counts
_decode_step = msgspec.json.Decoder(Step).decode


@contextmanager
def probing(on_trace: Callable[[Trace], object]) -> Iterator[None]:
    """Inside, custom tools run afresh and unrecorded, and `on_trace` sees every finished run."""
    token = PROBE.set(on_trace)
    try:
        yield
    finally:
        PROBE.reset(token)


class Outcome(Struct, frozen=True):
    """What a tool gave, before a large result is swapped for its handle."""

    text: str  # JSON
    error: str = ""


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:40]


def _miss(what: str) -> RunFailure:
    return RunFailure(
        "replay_miss",
        f"--replay only found no recorded answer for {what}: it was never made, or a prompt, "
        "price, tool or policy has changed since; --replay auto makes the call",
    )


@dataclass(frozen=True, slots=True)
class Recordings:
    """The cache under one replay mode. `only` reproduces failures and refuses to make a call."""

    cache: ReplayCache
    only: bool
    repeat: int = 0

    def outcome(self, key: str, what: str | None) -> Outcome | None:
        """A recorded outcome. Under `only`, a miss raises if the caller says `what` it wanted."""
        content = self.cache.get(TOOLS_GROUP, key, failures=self.only)
        if content is None and self.only and what:
            raise _miss(what)
        return msgspec.json.decode(content, type=Outcome) if content else None

    def keep(self, key: str, outcome: Outcome) -> Outcome:
        content = msgspec.json.encode(outcome)
        if outcome.error in ("timeout", "tool_failed", "mcp_unavailable"):  # these may pass
            self.cache.put_failure(TOOLS_GROUP, key, content)
            return outcome
        return msgspec.json.decode(self.cache.put(TOOLS_GROUP, key, content), type=Outcome)


class RunReplay:
    """One run's use of the recordings."""

    def __init__(self, recordings: Recordings, run_id: str, world: Callable[[], str]) -> None:
        """`world` gives a digest of whatever else a custom tool could read or change.

        `run_id` tells apart runs that ask the same thing, as in a vote.
        """
        self._recordings, self._run_id, self.world = recordings, run_id, world
        self._request_key = ""

    def step(self, model: Model, request: bytes, send: Callable[[], Step]) -> Step:
        """Answers from a gateway or a mock are kept apart from the provider's own."""
        cache, only, name = self._recordings.cache, self._recordings.only, model.name
        asked = digest(self._recordings.repeat, self._run_id, request)
        key, self._request_key = digest(asked, model.host), asked
        content = cache.get(name, key, failures=only)
        # A replay with no settings at all follows the host that the answers came from.
        if not content and only and (host := cache.get(name, _OTHER_HOST, failures=False)):
            content = cache.get(name, digest(asked, host.decode()), failures=True)
        if content:
            step = _decode_step(content)
            step.cached = True
            return step
        if only:
            raise _miss(f"a call to {name}")
        step = send()
        if model.host and not cache.get(name, _OTHER_HOST, failures=False):
            cache.put(name, _OTHER_HOST, model.host.encode())
        if step.error:
            cache.put_failure(name, key, msgspec.json.encode(step))
            return step
        # If a parallel run answered first, follow its answer, as every later replay will.
        kept = _decode_step(cache.put(name, key, msgspec.json.encode(step)))
        kept.cost_usd = step.cost_usd
        return kept

    def key(self, tool: Tool, call: ToolCall, step: Step, world: str) -> str | None:
        """None for a call that must run again every time."""
        if tool.origin == "builtin" or (tool.origin == "custom" and PROBE.get()):
            return None
        at = next(at for at, other in enumerate(step.calls) if other is call)
        earlier = [other.result for other in step.calls[:at]]
        around = world if tool.origin == "custom" else ""
        arguments = msgspec.json.encode(call.arguments)
        return digest(self._request_key, earlier, tool.name, tool.version, arguments, around)

    def recall(self, key: str, tool: Tool) -> Outcome | None:
        """A custom tool may run on a miss even under `only`, since one that trades always does."""
        return self._recordings.outcome(key, tool.name if tool.origin == "mcp" else None)

    def keep(self, key: str, outcome: Outcome) -> Outcome:
        return self._recordings.keep(key, outcome)
