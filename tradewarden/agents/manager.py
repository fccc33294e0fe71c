"""`self.agents`: creating a strategy's agents, running them together, and their totals."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

from tradewarden.agents.agent import Agent
from tradewarden.agents.loop import ToolFormat
from tradewarden.agents.mcp import MCPServer
from tradewarden.agents.prompts import CONTRACT_VERSION, StoredPrompt
from tradewarden.agents.records import MEMORY_FILE
from tradewarden.agents.result import AgentResult
from tradewarden.agents.run import Run, drive
from tradewarden.agents.runtime import Runtime
from tradewarden.agents.schemas import OutputSchema
from tradewarden.agents.tools.account import account_tools
from tradewarden.agents.tools.market import market_tools, naming_unknown_symbols
from tradewarden.agents.tools.memory import memory_tools
from tradewarden.agents.tools.orders import order_tools
from tradewarden.agents.tools.registry import Tool
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.agents.tools.user_code import custom_tool
from tradewarden.agents.world import World
from tradewarden.core.errors import InputError
from tradewarden.core.files import write_atomically

_RESERVED_NAMES = ("strategy", "operator")
_LONGEST_NAME = 64
_COUNTED = (
    "agent_runs",
    "agent_failures",
    "model_calls",
    "replayed_runs",
    "input_tokens",
    "output_tokens",
)


class Agents:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._world = runtime, World(runtime)
        self._agents: dict[str, Agent] = {}
        self.memory = runtime.memory

    def create(
        self,
        name: str,
        system_prompt: str | None = None,
        *,
        model: str | None = None,
        default_model: str | None = None,
        reasoning_effort: str | None = None,
        allow_trading: bool = False,
        tools: Iterable[Callable[..., Any]] | None = None,
        mcp_servers: Iterable[MCPServer] | None = None,
        output_schema: Any = None,
        builtin_tools: bool | Sequence[str] = True,
        tool_format: ToolFormat | None = None,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        timeout_secs: float | None = None,
        prompt: str | None = None,
    ) -> Agent:
        """Add an agent. It is read-only unless `allow_trading` is true.

        Args:
            system_prompt: Its job, in two or three sentences.
            model: As provider/name. `default_model` is another name for it.
            tools: Your own functions, offered beside the built-in tools.
            output_schema: A JSON Schema or a pydantic model for its answers.
            builtin_tools: The names of the built-in tools to offer, or False for none.
            tool_format: "json" for a model that has no tool calls of its own.
            prompt: A stored prompt, as "name" or "name@version", in place of `system_prompt`.
        """
        runtime, config = self._runtime, self._runtime.config
        self._check_name(name)
        if not isinstance(allow_trading, bool):
            raise InputError(f"allow_trading must be True or False, not {allow_trading!r}")
        if tool_format not in (None, *get_args(ToolFormat)):
            raise InputError(f'tool_format must be "native" or "json", not {tool_format!r}')
        stored = self._prompt(name, system_prompt, prompt)
        schema = stored.output_schema if output_schema is None else output_schema
        chosen = runtime.open_model(name, model or default_model or stored.model, reasoning_effort)
        own_tools = [tools] if callable(tools) else list(tools or ())
        agent = Agent(
            runtime=runtime,
            world=self._world,
            name=name,
            system_prompt=stored.text,
            prompt_version=f"contract@{CONTRACT_VERSION} {stored.version}".rstrip(),
            mcp_servers=self._checked_servers(mcp_servers or ()),
            model=chosen,
            allow_trading=allow_trading,
            tools=[
                *self._chosen(builtin_tools),
                *(custom_tool(function, runtime.strategy) for function in own_tools),
            ],
            output_schema=None if schema is None else OutputSchema(schema),
            tool_format=(tool_format or config.tool_format) if chosen.is_real else "native",
            max_steps=config.max_steps if max_steps is None else max_steps,
            max_tokens=config.max_tokens if max_tokens is None else max_tokens,
            timeout_secs=timeout_secs,
        )
        # Bad limits and clashing tool names raise now, rather than in the first run.
        agent.limits()
        Toolbox(agent.tools)
        self._world.watch(own_tools)
        self._agents[name] = agent
        return agent

    def __getitem__(self, name: str) -> Agent:
        if name not in self._agents:
            known = ", ".join(self._agents) or "none"
            raise InputError(f"there is no agent {name!r}; those created are: {known}")
        return self._agents[name]

    def __contains__(self, name: object) -> bool:
        return name in self._agents

    def __iter__(self) -> Iterator[str]:
        return iter(self._agents)

    def run_together(
        self,
        agents: Sequence[str] | Mapping[str, Mapping[str, Any]],
        task_prompt: str | None = None,
        context: Any = None,
        output_schema: Any = None,
    ) -> dict[str, AgentResult]:
        """Run agents at once, and return their results by name.

        Their model calls overlap and their tools run in the order given, so the outcome is
        repeatable. A mapping gives each agent its own arguments for `run`.
        """
        if isinstance(agents, str) or len(set(agents)) != len(agents):
            raise InputError(f"run_together takes a list of different names, not {agents!r}")
        own = agents if isinstance(agents, Mapping) else {name: {} for name in agents}
        shared = {"task_prompt": task_prompt, "context": context, "output_schema": output_schema}
        runs = [Run(self[name], **{**shared, **arguments}) for name, arguments in own.items()]
        return dict(zip(own, drive(runs), strict=True))

    @cached_property
    def _builtin_tools(self) -> list[Tool]:
        desk, view = self._runtime.desk, self._runtime.view
        tools = [
            *account_tools(desk, view),
            *market_tools(view),
            *self._runtime.more_tools(),
            *memory_tools(self.memory),
            *order_tools(desk),
        ]
        return [naming_unknown_symbols(tool, view) for tool in tools]

    @property
    def models(self) -> dict[str, str]:
        return {name: agent.model.name for name, agent in self._agents.items()}

    @property
    def uses_stand_in(self) -> bool:
        return any(not agent.model.is_real for agent in self._agents.values())

    @property
    def any_may_trade(self) -> bool:
        return any(agent.allow_trading for agent in self._agents.values())

    @property
    def longest_time_limit_secs(self) -> float:
        """At the view's present bar length."""
        return max((agent.limits().timeout_secs for agent in self._agents.values()), default=0)

    @property
    def decision_time_secs(self) -> int:
        """How long orders are delayed; 0 except in an intraday backtest."""
        return self._runtime.decision_time_secs if self._agents else 0

    def totals(self) -> dict[str, Any]:
        counts = self._runtime.totals
        return {
            **{name: counts[name] for name in _COUNTED},
            "cost_usd": counts["cost_nano_usd"] / 1e9,
            "agent_warnings": dict(self._runtime.warnings),
        }

    def stop(self) -> None:
        """From any thread: runs in progress end at their next step, and later ones at once."""
        self._runtime.stopping.set()

    def close(self) -> None:
        """Write the zip, the detail table and the memory file."""
        archive = self._runtime.archive
        try:
            archive.close()
            write_atomically(archive.folder / MEMORY_FILE, self.memory.dump())
        finally:
            for agent in self._agents.values():
                agent.model.close()

    def _check_name(self, name: object) -> None:
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
            raise InputError(
                f"an agent's name is 1 to {_LONGEST_NAME} characters, not {name!r:.80}"
            )
        if name in self._agents or name in _RESERVED_NAMES:
            raise InputError(f"the name {name!r} is taken; create each agent once, in initialize")

    def _prompt(self, name: str, text: str | None, reference: str | None) -> StoredPrompt:
        if not isinstance(text, str | None) or (text and reference):
            raise InputError(f"agent {name}: give system_prompt as text, or name a stored prompt")
        stored = (
            self._runtime.stored_prompt(reference) if reference else StoredPrompt(text or "", "")
        )
        if (override := self._runtime.config.prompts.get(name)) is not None:
            return stored._replace(text=override, version="override")
        return stored

    def _chosen(self, wanted: bool | Sequence[str]) -> list[Tool]:
        if isinstance(wanted, bool):
            return self._builtin_tools if wanted else []
        names = [tool.name for tool in self._builtin_tools]
        if unknown := [name for name in wanted if name not in names]:
            raise InputError(
                f"{unknown[0]!r} is no built-in tool, or its key is not set; "
                f"these are on offer: {', '.join(names)}"
            )
        return [tool for tool in self._builtin_tools if tool.name in wanted]

    def _checked_servers(self, servers: Iterable[MCPServer]) -> list[MCPServer]:
        checked: dict[str, MCPServer] = {}
        for server in servers:
            if not isinstance(server, MCPServer) or server.name in checked:
                raise InputError(
                    "mcp_servers takes MCPServer(name, url) values with different names"
                )
            if self._runtime.config.point_in_time_only and server.point_in_time is not True:
                raise InputError(
                    f"MCP server {server.name} knows the present, which is a backtest's future; "
                    "if it answers only as of the simulated time, pass point_in_time=True"
                )
            checked[server.name] = server
        return list(checked.values())
