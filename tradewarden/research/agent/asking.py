"""A single question to a model, whose answer must have a certain shape."""

from collections.abc import Callable
from typing import TypeVar

from tradewarden.agents.conversation import Conversation
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.loop import Loop
from tradewarden.agents.models.model import Model
from tradewarden.agents.tools.toolbox import Toolbox

T = TypeVar("T")
UNREADABLE = "unreadable_answer"


def ask_once(model: Model, conversation: Conversation) -> str:
    return Loop(model, Toolbox(())).ask(conversation).text


def ask_for(
    parse: Callable[[str], T], model: Model, system: str, message: str, attempts: int = 3
) -> T:
    """A `ValueError` from `parse` goes back to the model. The last is a `RunFailure`."""
    conversation = Conversation(system, message)
    for _ in range(attempts):
        try:
            return parse(ask_once(model, conversation))
        except ValueError as error:
            fault = str(error)
        conversation.tell(f"Your reply could not be used: {fault}. Reply again, with only JSON.")
    raise RunFailure(UNREADABLE, f"the model gave no valid reply in {attempts} tries: {fault}")
