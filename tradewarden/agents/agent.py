"""One named agent: its prompt, model, tools and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tradewarden.agents.budget import Limits
from tradewarden.agents.loop import ToolFormat
from tradewarden.agents.mcp import MCPServer
from tradewarden.agents.models.model import Model
from tradewarden.agents.result import AgentResult
from tradewarden.agents.run import Run, drive
from tradewarden.agents.runtime import Runtime
from tradewarden.agents.schemas import OutputSchema
from tradewarden.agents.tools.mcp_tools import mcp_tools
from tradewarden.agents.tools.registry import Tool
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.agents.world import World


@dataclass(kw_only=True, eq=False, repr=False)
class Agent:
    """Made by `agents.create`."""

    runtime: Runtime
    world: World
    name: str
    system_prompt: str
    prompt_version: str
    model: Model
    allow_trading: bool
    tools: Sequence[Tool]
    mcp_servers: Sequence[MCPServer]
    output_schema: OutputSchema | None
    tool_format: ToolFormat
    max_steps: int
    max_tokens: int
    timeout_secs: float | None
    failures_in_a_row: int = 0
    _served: dict[str, list[Tool]] = field(default_factory=dict)
    _toolboxes: dict[bool, Toolbox] = field(default_factory=dict)

    def run(
        self, task_prompt: str | None = None, context: Any = None, output_schema: Any = None
    ) -> AgentResult:
        """Run the tool loop to an answer. A run that fails does not raise; it sets `error`.

        Args:
            task_prompt: What to do this time, where the system prompt does not say it all.
            context: Anything that can be written as JSON, other agents' results included.
            output_schema: A JSON Schema or a pydantic model for this answer.
        """
        return drive([Run(self, task_prompt, context, output_schema)])[0]

    def limits(self) -> Limits:
        seconds = self.timeout_secs
        if seconds is None:
            seconds = self.runtime.default_timeout_secs()
        return Limits(self.max_steps, seconds, self.max_tokens)

    def toolbox(self, may_trade: bool) -> Toolbox:
        """Asks each MCP server for its tools, once. Raises `RunFailure` if one does not answer."""
        if may_trade not in self._toolboxes:
            tools = list(self.tools)
            for server in self.mcp_servers:
                if server.name not in self._served:
                    taken = {"read_result", *(tool.name for tool in tools)}
                    self._served[server.name] = mcp_tools(server, taken, self.runtime.recordings)
                tools += self._served[server.name]
            parallel = self.runtime.config.parallel_reads
            self._toolboxes[may_trade] = Toolbox(tools, may_trade=may_trade, parallel=parallel)
        return self._toolboxes[may_trade]

    def __repr__(self) -> str:
        return f"Agent({self.name!r}, model={self.model.name!r})"
