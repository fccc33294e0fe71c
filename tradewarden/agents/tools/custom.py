"""`@agent_tool`: marking the user's own functions as tools."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

OPTIONS_ATTRIBUTE = "agent_tool_options"


class ToolOptions(NamedTuple):
    name: str | None = None
    description: str | None = None
    include_source: bool = True
    parallel: bool | None = None


@overload
def agent_tool(function: F, /) -> F: ...


@overload
def agent_tool(
    *,
    name: str | None = None,
    description: str | None = None,
    include_source: bool = True,
    parallel: bool | None = None,
) -> Callable[[F], F]: ...


def agent_tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    include_source: bool = True,
    parallel: bool | None = None,
) -> F | Callable[[F], F]:
    """Describe a function or a method for `agents.create(tools=[...])`. It stays callable.

    Args:
        name: What the model calls it; by default the function's name.
        description: By default the docstring.
        include_source: Whether the model is shown the code, with secrets removed.
        parallel: Whether it may run beside other reads. By default it does, unless its code
            trades or changes the strategy.
    """

    def mark(marked: F) -> F:
        setattr(marked, OPTIONS_ATTRIBUTE, ToolOptions(name, description, include_source, parallel))
        return marked

    return mark if function is None else mark(function)
