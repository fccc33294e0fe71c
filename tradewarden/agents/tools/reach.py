"""What the user's code can reach, judging by the names in it: functions, and outer variables."""

import dis
import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

_ACTING_NAMES = frozenset(
    {"submit_order", "cancel_order", "modify_order", "close_position", "sell_all", "rebalance"}
    | {"vars", "agents", "memory", "notify"}
)
_HOOK_PREFIXES = ("on_", "before_", "after_")

Variable = Callable[[], Any]  # gives its present value, or None


def functions_reached(start: Any, owner: object, seen: set[Any]) -> Iterator[FunctionType]:
    """`start`, and the user's functions and `owner`'s methods that it names, at any depth."""
    function = inspect.unwrap(getattr(start, "__func__", getattr(start, "func", start)))
    if not isinstance(function, FunctionType) or function in seen:
        return
    is_library = "site-packages" in function.__code__.co_filename
    if seen and (is_library or (function.__module__ or "").startswith("tradewarden.strategy")):
        return
    seen.add(function)
    yield function
    methods = [getattr(type(owner), name, None) for name in _names(function)]
    for named in (*outer_names(function).values(), *methods):
        if inspect.isroutine(named):
            yield from functions_reached(named, owner, seen)


def outer_names(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that a function uses."""
    scope = function.__globals__
    found = {name: scope[name] for name in _names(function) if name in scope}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return found | {name: _content(cell) for name, cell in cells}


def acts(function: FunctionType) -> bool:
    """Whether its own code may trade or change the strategy."""
    return not _ACTING_NAMES.isdisjoint(_names(function)) or any(
        instruction.opname in ("STORE_ATTR", "STORE_GLOBAL")
        for code in _codes(function.__code__)
        for instruction in dis.get_instructions(code)
    )


def shared_variables(tools: Sequence[Callable[..., Any]], strategy: object) -> list[Variable]:
    """The globals, enclosing variables and class attributes through which a tool can steer trades.

    They are those that a hook, or another tool that acts, names too. A tool's own cache or counter
    is not among them.
    """
    reached = [list(functions_reached(tool, strategy, set())) for tool in tools]
    seen = {functions[0] for functions in reached if functions}
    hooks = [
        function
        for name in dir(type(strategy))
        if name.startswith(_HOOK_PREFIXES)
        for function in functions_reached(getattr(type(strategy), name), strategy, seen)
    ]
    shared: dict[Hashable, Variable] = {}
    for own in reached:
        acting = [f for other in reached if other != own and any(map(acts, other)) for f in other]
        elsewhere = dict(_variables([*hooks, *acting], type(strategy)))
        shared |= {key: read for key, read in _variables(own, type(strategy)) if key in elsewhere}
    return list(shared.values())


def _variables(
    functions: Iterable[FunctionType], kind: type
) -> Iterator[tuple[Hashable, Variable]]:
    for function in functions:
        scope = function.__globals__
        for name in _names(function):
            yield (id(scope), name), partial(scope.get, name)
            yield name, partial(getattr, kind, name, None)
        for cell in function.__closure__ or ():
            yield id(cell), partial(_content, cell)


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents
    return None


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(function: FunctionType) -> list[str]:
    return [name for code in _codes(function.__code__) for name in code.co_names]
