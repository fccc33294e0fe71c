"""All that a tool loop remembers. It can be saved after any step and continued elsewhere."""

import msgspec
from msgspec import Struct

from tradewarden.agents.encoding import safe_text
from tradewarden.agents.records import Step, ToolCall, Usage, decode_versioned

CONVERSATION_FORMAT = 1


class Conversation(Struct):
    system: str
    prompt: str
    steps: list[Step] = []
    stored: dict[str, str] = {}  # large results as JSON text, by handle
    format: int = CONVERSATION_FORMAT

    @property
    def calls(self) -> list[ToolCall]:
        return [call for step in self.steps for call in step.calls]

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that the model asked for and that have not run."""
        return [call for call in self.steps[-1].calls if call.result is None] if self.steps else []

    @property
    def answer(self) -> str | None:
        """The final answer, once there is one."""
        if not self.steps:
            return None
        last = self.steps[-1]
        return None if last.calls or last.command or last.follow_up or last.error else last.text

    @property
    def usage(self) -> Usage:
        return sum((step.usage for step in self.steps), Usage())

    def tell(self, text: str) -> None:
        """Say something to the model before its next step, such as the reply to a command."""
        answered = [step for step in self.steps if not step.error]
        if answered:
            answered[-1].follow_up = f"{answered[-1].follow_up}\n\n{safe_text(text)}".lstrip()
        else:
            self.prompt += f"\n\n{safe_text(text)}"

    def dump(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def load(cls, content: bytes) -> "Conversation":
        return decode_versioned(content, cls, CONVERSATION_FORMAT, "the saved conversation")
