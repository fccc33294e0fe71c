"""Tools to write and search the agents' memory."""

from typing import Annotated, Any

from pydantic import Field

from tradewarden.agents.memory import Entry, Kind, Memory
from tradewarden.agents.tools.registry import Tool, function_tool


def memory_tools(memory: Memory) -> list[Tool]:
    def memory_write(text: str, kind: Kind = "note", symbol: str | None = None) -> dict[str, Any]:
        """Remember something for later bars. With a symbol, the price's next move is added."""
        return {"saved": memory.remember(text, kind, symbol).id}

    def memory_search(
        query: str = "",
        kind: Kind | None = None,
        symbol: str | None = None,
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> list[Entry]:
        """Search memory by keywords. Your orders are in it as decisions."""
        return memory.search(query, kind, symbol, limit)

    return [function_tool(memory_write, effect="write"), function_tool(memory_search)]
