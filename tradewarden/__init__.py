"""Agents propose, the gate decides. The public names load on first use, so start-up is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tradewarden.agents.mcp import MCPServer as MCPServer
    from tradewarden.agents.tools.custom import agent_tool as agent_tool
    from tradewarden.app.as_of import as_of as as_of
    from tradewarden.core.version import __version__ as __version__
    from tradewarden.research.factors.api import factor as factor
    from tradewarden.research.sweeps.api import sweep as sweep
    from tradewarden.strategy.base import Strategy as Strategy
    from tradewarden.strategy.sources import AlpacaBacktesting as AlpacaBacktesting
    from tradewarden.strategy.sources import YahooDataBacktesting as YahooDataBacktesting

_HOMES = {
    "AlpacaBacktesting": "strategy.sources",
    "MCPServer": "agents.mcp",
    "Strategy": "strategy.base",
    "YahooDataBacktesting": "strategy.sources",
    "__version__": "core.version",
    "agent_tool": "agents.tools.custom",
    "as_of": "app.as_of",
    "factor": "research.factors.api",
    "sweep": "research.sweeps.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tradewarden' has no attribute {name!r}")
    return getattr(import_module(f"tradewarden.{_HOMES[name]}"), name)
