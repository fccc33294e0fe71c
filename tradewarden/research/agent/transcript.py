"""The bulky half of a run: all that was said, and what its handles stand for."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from tradewarden.agents.conversation import Conversation
from tradewarden.agents.records import ToolCall, decode_versioned
from tradewarden.state.store import Put, Store

TRANSCRIPT_FORMAT = 1
_TRANSCRIPTS = "transcripts"


class Turn(Struct):
    """A person's message, and what came of it."""

    message: str
    reply: str = ""


class Transcript(Struct):
    turns: list[Turn] = []
    shots: Conversation = msgspec.field(default_factory=lambda: Conversation("", ""))  # Call Tool
    agent: Conversation | None = None
    handles: dict[str, dict[str, Any]] = {}
    jobs: list[str] = []  # the computations that the pending actions wait for
    reported: int = 0  # how many of the run's children the agent has heard from
    format: int = TRANSCRIPT_FORMAT

    @classmethod
    def load(cls, store: Store, run_id: str) -> "Transcript":
        record = store.get(_TRANSCRIPTS, run_id)
        if record is None:
            return cls()
        return decode_versioned(record.value, cls, TRANSCRIPT_FORMAT, f"run {run_id}")

    def saved(self, run_id: str) -> Put:
        """Commit it with the run, whose version guards both."""
        return Put(_TRANSCRIPTS, run_id, msgspec.json.encode(self))

    def calls(self) -> Iterator[ToolCall]:
        yield from self.shots.calls
        yield from self.agent.calls if self.agent else ()
