"""Turning the user's own function into a tool: its source, its version and what it may touch."""

import ast
import dataclasses
import functools
import hashlib
import inspect
import linecache
import textwrap
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from tradewarden.agents.encoding import shorten
from tradewarden.agents.secrets import register_named_secrets, source_without_secrets
from tradewarden.agents.tools.custom import OPTIONS_ATTRIBUTE, ToolOptions
from tradewarden.agents.tools.reach import acts, functions_reached, outer_names
from tradewarden.agents.tools.registry import Tool, function_tool
from tradewarden.core.errors import InputError

_LONGEST_SOURCE = 2000


def custom_tool(function: Callable[..., Any], owner: object = None) -> Tool:
    """`owner` becomes the `self` of a function that takes one and is not yet bound."""
    if not callable(function):
        raise InputError(f"a tool must be a function, not {function!r}")
    options: ToolOptions = getattr(function, OPTIONS_ATTRIBUTE, ToolOptions())
    if _takes_self(function):
        function = MethodType(function, owner)
    owner = getattr(function, "__self__", owner)
    reached = list(functions_reached(function, owner, set()))
    for helper in reached:
        register_named_secrets(outer_names(helper))
    register_named_secrets(getattr(owner, "__dict__", {}))
    register_named_secrets(vars(type(owner)))
    source = _source(function)  # even when it is not shown, to learn its secrets

    parallel = not any(map(acts, reached)) if options.parallel is None else options.parallel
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


def _takes_self(function: Callable[..., Any]) -> bool:
    if not inspect.isfunction(function):
        return False
    return next(iter(inspect.signature(function).parameters), None) == "self"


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


def _version(reached: list[FunctionType]) -> str:
    """A digest of the files that hold the code, and of the constants that it closes over."""
    digest = hashlib.sha256()
    for filename in dict.fromkeys(function.__code__.co_filename for function in reached):
        linecache.checkcache(filename)
        digest.update("".join(linecache.getlines(filename)).encode())
    for function in reached:
        digest.update(function.__code__.co_code)
        outer = outer_names(function)
        for name in function.__code__.co_freevars:
            if isinstance(outer.get(name), str | int | float):
                digest.update(f"{name}={outer[name]!r}".encode())
    return digest.hexdigest()
