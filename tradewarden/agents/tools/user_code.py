"""Turning the user's own function into a tool: its source, its version and what it may touch."""

import ast
import dataclasses
import dis
import functools
import hashlib
import inspect
import linecache
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from tradewarden.agents.encoding import shorten
from tradewarden.agents.secrets import register_named_secrets, source_without_secrets
from tradewarden.agents.tools.custom import OPTIONS_ATTRIBUTE, ToolOptions
from tradewarden.agents.tools.registry import Tool, function_tool
from tradewarden.core.errors import InputError

_LONGEST_SOURCE = 2000
_ACTING_NAMES = frozenset(
    {"submit_order", "cancel_order", "modify_order", "close_position", "sell_all", "rebalance"}
    | {"vars", "agents", "memory", "notify"}
)


def custom_tool(function: Callable[..., Any], owner: object = None) -> Tool:
    """`owner` becomes the `self` of a function that takes one and is not yet bound."""
    if not callable(function):
        raise InputError(f"a tool must be a function, not {function!r}")
    options: ToolOptions = getattr(function, OPTIONS_ATTRIBUTE, ToolOptions())
    if inspect.isfunction(function) and list(inspect.signature(function).parameters)[:1] == [
        "self"
    ]:
        function = MethodType(function, owner)
    owner = getattr(function, "__self__", owner)
    reached = list(_functions_reached(function, owner, set()))
    for helper in reached:
        register_named_secrets(_outer_names(helper))
    register_named_secrets(getattr(owner, "__dict__", {}))
    register_named_secrets(vars(type(owner)))
    source = _source(function)  # even when it is not shown, to learn its secrets

    parallel = not any(map(_acts, reached)) if options.parallel is None else options.parallel
    tool = function_tool(
        _blocking(function),
        name=options.name,
        description=options.description,
        effect="read" if parallel else "write",
        slow=True,
    )
    description = tool.description
    if options.include_source and source:
        description += f"\nSource:\n{shorten(source, _LONGEST_SOURCE)}"
    return dataclasses.replace(
        tool, description=description, origin="custom", version=_version(reached)
    )


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    if not inspect.iscoroutinefunction(function):
        return function
    import asyncio

    return functools.wraps(function)(lambda **arguments: asyncio.run(function(**arguments)))


def _source(function: Callable[..., Any]) -> str:
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return ""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return ""
    node.decorator_list = []
    if ast.get_docstring(node):
        node.body = node.body[1:] or [ast.Pass()]
    return source_without_secrets(node)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(function: FunctionType) -> list[str]:
    return [name for code in _codes(function.__code__) for name in code.co_names]


def _outer_names(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that a function uses."""
    scope = function.__globals__
    found = {name: scope[name] for name in _names(function) if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found


def _functions_reached(start: Any, owner: object, seen: set[Any]) -> Iterator[FunctionType]:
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
    for named in (*_outer_names(function).values(), *methods):
        if inspect.isroutine(named):
            yield from _functions_reached(named, owner, seen)


def _acts(function: FunctionType) -> bool:
    return not _ACTING_NAMES.isdisjoint(_names(function)) or any(
        instruction.opname in ("STORE_ATTR", "STORE_GLOBAL")
        for code in _codes(function.__code__)
        for instruction in dis.get_instructions(code)
    )


def _version(reached: list[FunctionType]) -> str:
    """A digest of the files that hold the code, and of the constants that it closes over."""
    digest = hashlib.sha256()
    for filename in dict.fromkeys(function.__code__.co_filename for function in reached):
        linecache.checkcache(filename)
        digest.update("".join(linecache.getlines(filename)).encode())
    for function in reached:
        digest.update(function.__code__.co_code)
        outer = _outer_names(function)
        for name in function.__code__.co_freevars:
            if isinstance(outer.get(name), str | int | float):
                digest.update(f"{name}={outer[name]!r}".encode())
    return digest.hexdigest()
