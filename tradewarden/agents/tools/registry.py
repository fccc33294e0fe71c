"""What a tool is, and how a typed function becomes one. Nothing here knows about trading."""

import inspect
import math
import re
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tradewarden.agents.encoding import safe_text, without_secrets
from tradewarden.agents.records import ToolCall
from tradewarden.agents.schemas import Schema, compact, describe_faults, tidy_arguments
from tradewarden.core.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

# Reads may run side by side. The others run one at a time, and "trade" needs permission.
Effect = Literal["read", "write", "trade"]
Origin = Literal["builtin", "custom", "mcp"]

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolError(Exception):
    """A failure that the model can act on. `hints` go to it too, and say what would be valid."""

    def __init__(self, code: str, message: str, /, **hints: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.hints = code, message, hints


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Schema
    run: Callable[[dict[str, Any]], Any]  # checks the arguments; returns anything `to_json` takes
    effect: Effect = "read"
    slow: bool = False  # it may block, so it gets a thread and is left behind at the time limit
    origin: Origin = "builtin"  # a replay runs built-in tools again, and recalls the others
    version: str = ""  # changes when the same arguments could give another result
    check: Callable[[dict[str, Any]], object] = dict  # refuses what `run` would, running nothing


class RunningCall(NamedTuple):
    call: ToolCall
    stored: Mapping[str, str]
    deadline: float  # of its run, on the monotonic clock


RUNNING_CALL: ContextVar[RunningCall | None] = ContextVar("running_call", default=None)


def stored_results() -> Mapping[str, str]:
    """From inside a tool: this run's large results as JSON text, by handle.

    A handle is a valid SQL name, such as `result_3fa9c2d1`.
    """
    running = RUNNING_CALL.get()
    return running.stored if running else {}


def seconds_to_spare() -> float:
    """From inside a tool: how long until its run's time limit."""
    running = RUNNING_CALL.get()
    return running.deadline - time.monotonic() if running else math.inf


def add_to_trace(**detail: Any) -> None:
    """From inside a tool: keep plain values, such as timings, that the model must not see."""
    if running := RUNNING_CALL.get():
        running.call.detail.update(without_secrets(detail))


def function_tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    effect: Effect = "read",
    slow: bool = False,
) -> Tool:
    """A tool from a function's type hints and docstring, whose `Args` describe the arguments."""
    from docstring_parser import parse
    from pydantic import ValidationError

    name = name or getattr(function, "__name__", "")
    if not TOOL_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a tool: use up to 64 letters, digits, _ and -, "
            "as in @agent_tool(name=...)"
        )
    doc = parse(inspect.getdoc(function) or "")
    notes = {param.arg_name: _one_line(param.description) for param in doc.params}
    model, schema = _argument_model(name, function, notes)

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            checked = model.model_validate(tidy_arguments(arguments, schema, schema))
        except ValidationError as error:
            raise ToolError("invalid_arguments", describe_faults(error), schema=schema) from None
        fields = model.model_fields
        return {str(fields[f].alias): getattr(checked, f) for f in checked.model_fields_set}

    def run(arguments: dict[str, Any]) -> Any:
        return function(**check(arguments))

    about = description or _one_line(f"{doc.short_description or ''} {doc.long_description or ''}")
    return Tool(name, safe_text(about or name), schema, run, effect, slow, check=check)


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _argument_model(
    name: str, function: Callable[..., Any], notes: Mapping[str, str]
) -> tuple[type["BaseModel"], Schema]:
    from pydantic import ConfigDict, Field, PydanticUserError, create_model
    from pydantic.fields import FieldInfo

    try:
        fields: dict[str, Any] = {}
        for at, param in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
            if param.kind not in (param.POSITIONAL_OR_KEYWORD, param.KEYWORD_ONLY):
                raise InputError(f"tool {name}: {param.name} must be a plain, named argument")
            if isinstance(param.default, FieldInfo):
                raise InputError(f"tool {name}: write {param.name}: Annotated[type, Field(...)]")
            note: dict[str, Any] = {"description": text} if (text := notes.get(param.name)) else {}
            kind = Any if param.annotation is param.empty else param.annotation
            default = ... if param.default is param.empty else param.default
            # Aliases let an argument have a name that pydantic keeps for itself, such as `schema`.
            fields[f"argument_{at}"] = (kind, Field(default, alias=param.name, **note))
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        model = create_model(name, __config__=config, **fields)
        return model, without_secrets(compact(model.model_json_schema()))
    except (PydanticUserError, NameError) as error:
        cause = str(error).partition(". ")[0]
        raise InputError(f"tool {name}: its type hints do not describe JSON ({cause})") from None
