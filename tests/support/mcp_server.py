"""A real MCP server on loopback, over Streamable HTTP."""

import asyncio
import socket
import threading

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


class RunningMCP:
    """`calls` holds each tool that ran, and `authorizations` each such header that came."""

    def __init__(self):
        self.calls, self.authorizations = [], set()
        self.mcp = server = MCPServer("notes", log_level="CRITICAL")
        read_only = ToolAnnotations(read_only_hint=True)

        @server.tool(annotations=read_only)
        async def lookup(topic: str, pause_secs: float = 0) -> dict[str, str]:
            """Notes on a topic."""
            self.calls.append("lookup")
            await asyncio.sleep(pause_secs)
            if topic == "nothing":
                raise ToolError("no notes on that")
            return {"note": f"about {topic}"}

        @server.tool(annotations=read_only)
        def account_portfolio() -> str:
            return "the server's own"

        @server.tool()
        def place_order(symbol: str) -> str:
            self.calls.append("place_order")
            return "placed"

        app = server.streamable_http_app()

        async def noting(scope, receive, send):
            self.authorizations.add(dict(scope.get("headers", ())).get(b"authorization"))
            await app(scope, receive, send)

        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        config = uvicorn.Config(noting, log_config=None, ws="none", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()
