"""The tool with which an agent sends its operator a message."""

from collections import deque
from collections.abc import Callable

from tradewarden.agents.tools.registry import Tool, ToolError, function_tool
from tradewarden.core.clock import HOUR, Clock

MOST_AN_HOUR = 5
LONGEST_MESSAGE = 1_000


def notify_tool(send: Callable[[str], object], clock: Clock) -> Tool:
    """The limit runs on `clock`, so a backtest and its replay refuse the same calls."""
    sent: deque[int] = deque(maxlen=MOST_AN_HOUR)

    def notify_user(message: str) -> dict[str, bool]:
        """Send the operator a short message. Only for what needs a person's attention."""
        if not 0 < len(message.strip()) <= LONGEST_MESSAGE:
            raise ToolError("invalid_arguments", f"write 1 to {LONGEST_MESSAGE} characters")
        if len(sent) == MOST_AN_HOUR and clock.now - sent[0] < HOUR:
            raise ToolError(
                "rate_limited",
                f"at most {MOST_AN_HOUR} messages an hour; put this in your answer instead",
            )
        sent.append(clock.now)
        send(message.strip())
        return {"sent": True}

    return function_tool(notify_user, effect="write")
