"""Describing an MCP server. The SDK is loaded only when one is really called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tradewarden.core.errors import InputError


@dataclass(frozen=True, slots=True)
class MCPServer:
    """A server that speaks Streamable HTTP, for `agents.create(mcp_servers=[...])`.

    An agent is offered the tools that the server marks read-only, and those in `allowed_tools`.
    A backtest takes only a server that is declared `point_in_time`: one whose answers hold
    nothing from after the simulated time.
    """

    name: str
    url: str = field(repr=False)
    timeout_seconds: float = 30
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    allowed_tools: Sequence[str] = ()
    point_in_time: bool = False

    def __post_init__(self) -> None:
        if not str(self.url).startswith(("http://", "https://")):
            raise InputError(f"MCP server {self.name}: the url must start with http:// or https://")
        if not self.timeout_seconds > 0:
            raise InputError(f"MCP server {self.name}: timeout_seconds must be above 0")
        if isinstance(self.allowed_tools, str):
            raise InputError(f"MCP server {self.name}: allowed_tools must be a list of names")
