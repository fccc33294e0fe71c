"""All the research agent's tools, described once for a process."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from tradewarden.agents.tools.evidence import evidence_tools
from tradewarden.agents.tools.registry import function_tool
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.app.as_of import as_of
from tradewarden.app.settings import Settings
from tradewarden.research.agent import portfolio, tools
from tradewarden.research.agent.bench import BENCH

# They run in order, since a later one may use an earlier one's universe.
_OWN = (
    tools.fetch_bars,
    tools.compute_factor,
    tools.backtest_factor,
    tools.list_strategies,
    tools.backtest_strategy,
    tools.sweep,
    tools.read_experiment,
    tools.make_tear_sheet,
    portfolio.read_portfolio,
    portfolio.stage_order,
)


def research_toolbox(settings: Settings) -> Toolbox:
    """Its tools work on whichever run's `Bench` is current."""
    with as_of(datetime.now().astimezone(), "sample", settings=settings) as blank:
        evidence = evidence_tools(blank.evidence)
    return Toolbox(
        [
            *(function_tool(function, effect="write", slow=True) for function in _OWN),
            *(replace(tool, run=partial(_evidence, tool.name), slow=True) for tool in evidence),
        ]
    )


def _evidence(name: str, arguments: dict[str, Any]) -> Any:
    return BENCH.get().evidence_tool(name).run(arguments)
