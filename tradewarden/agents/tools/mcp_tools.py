"""An MCP server's tools, through the official SDK. Each call has a connection of its own."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Container
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct

from tradewarden.agents import threads
from tradewarden.agents.encoding import safe_text, shorten, to_json
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.mcp import MCPServer
from tradewarden.agents.replay import Outcome, Recordings, digest
from tradewarden.agents.schemas import Schema, schema_checker
from tradewarden.agents.secrets import register_named_secrets
from tradewarden.agents.tools.registry import TOOL_NAME, Tool, ToolError
from tradewarden.core.text import redact

if TYPE_CHECKING:
    from ssl import SSLContext

    from mcp import Client

T = TypeVar("T")

_LONGEST_DESCRIPTION = 1000


class _Listed(Struct, frozen=True):
    name: str
    description: str
    parameters: Schema
    read_only: bool


def mcp_tools(
    server: MCPServer, taken: Container[str], recordings: Recordings | None
) -> list[Tool]:
    """The tools to offer. One whose name is `taken` gets the server's name in front.

    The listing is recorded too, so a replay needs no server. Raises `RunFailure`.
    """
    register_named_secrets(server.headers or {})
    identity = digest(server.name, redact(server.url))
    listing = _listing(server, identity, recordings)
    names = [listed.name for listed in listing]
    if unknown := [name for name in server.allowed_tools if name not in names]:
        raise RunFailure(
            "mcp_unavailable",
            f"MCP server {server.name} has no tool {unknown[0]}; it has {', '.join(names)}",
        )
    return [
        Tool(
            _tool_name(f"{server.name}_{listed.name}" if listed.name in taken else listed.name),
            shorten(listed.description, _LONGEST_DESCRIPTION),
            listed.parameters,
            partial(_call, server, listed),
            effect="read" if listed.read_only else "write",
            slow=True,
            origin="mcp",
            version=identity,
        )
        for listed in listing
        if _permitted(server, listed)
    ]


def _listing(server: MCPServer, identity: str, recordings: Recordings | None) -> list[_Listed]:
    def ask() -> Outcome:
        try:
            return Outcome(to_json(_connected(server, _list)))
        except ToolError as error:
            return Outcome(to_json(error.message), error.code)

    if recordings is None:
        outcome = ask()
    else:
        key = digest(identity, recordings.repeat)
        recorded = recordings.outcome(key, f"the tools of {server.name}")
        outcome = recorded or recordings.keep(key, ask())
    if outcome.error:
        raise RunFailure(outcome.error, msgspec.json.decode(outcome.text))
    return msgspec.json.decode(outcome.text, type=list[_Listed])


def _permitted(server: MCPServer, listed: _Listed) -> bool:
    return listed.read_only or listed.name in server.allowed_tools


def _tool_name(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if TOOL_NAME.fullmatch(name):
        return name
    return f"{name[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"  # it was too long


async def _list(client: "Client") -> list[_Listed]:
    tools, cursor = [], None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            read_only = bool(tool.annotations and tool.annotations.read_only_hint)
            tools.append(_Listed(tool.name, tool.description or "", tool.input_schema, read_only))
        if not (cursor := page.next_cursor):
            return sorted(tools, key=lambda tool: tool.name)


def _call(server: MCPServer, listed: _Listed, arguments: dict[str, Any]) -> Any:
    required = listed.parameters.get("required", ())
    arguments = {k: v for k, v in arguments.items() if v is not None or k in required}
    if faults := schema_checker(listed.parameters)(arguments):
        raise ToolError("invalid_arguments", faults, schema=listed.parameters)

    async def call(client: "Client") -> Any:
        # Our listing may be a recording, or days old.
        if any(now.name == listed.name and _permitted(server, now) for now in await _list(client)):
            return await client.call_tool(listed.name, arguments)
        return None

    result = _connected(server, call)
    if result is None:
        raise ToolError("not_permitted", f"{server.name} no longer has this as a read-only tool")
    text = "\n".join(getattr(part, "text", f"[{part.type}]") for part in result.content)
    if result.is_error:
        raise ToolError("mcp_error", text)
    if result.structured_content is not None:
        return result.structured_content
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


@cache
def _trusted() -> "SSLContext":
    import httpx2

    return httpx2.create_ssl_context()


def _connected(server: MCPServer, use: Callable[["Client"], Awaitable[T]]) -> T:
    import asyncio

    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async def session() -> T:
        seconds = server.timeout_seconds
        async with (
            asyncio.timeout(seconds),
            httpx2.AsyncClient(headers=server.headers, timeout=seconds, verify=_trusted()) as http,
            Client(
                streamable_http_client(server.url, http_client=http, max_sse_event_size=2**25)
            ) as client,
        ):
            return await use(client)

    try:
        # In a thread, since the caller may have an event loop already, as a notebook does.
        return threads.start(lambda: asyncio.run(session())).result()
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        said = (
            f"no answer in {server.timeout_seconds:g} s"
            if isinstance(cause, TimeoutError)
            else repr(cause).replace(server.url, "its URL")
        )
        raise ToolError("mcp_unavailable", safe_text(f"MCP server {server.name}: {said}")) from None
