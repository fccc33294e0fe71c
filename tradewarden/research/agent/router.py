"""One model call sends a message down the smallest path that answers it."""

from functools import cache, partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tradewarden.agents.encoding import shorten
from tradewarden.agents.loop import Loop
from tradewarden.agents.records import Step, ToolCall
from tradewarden.agents.schemas import OutputSchema
from tradewarden.agents.tools.registry import ToolError
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.research.agent.actions import carry_out, spelt
from tradewarden.research.agent.asking import ask_for
from tradewarden.research.agent.control import continue_with, end_one_shot
from tradewarden.research.agent.situation import earlier_turns, paragraphs, situation
from tradewarden.research.agent.work import Work
from tradewarden.research.prompts.shipped import ROUTER, ROUTER_SCHEMA
from tradewarden.state.runs import Reply

_MOST_SUGGESTIONS = 5


class Route(NamedTuple):
    action: str
    input: Any
    tool: str
    suggestions: tuple[str, ...]


@cache
def _shape() -> OutputSchema:
    return OutputSchema(ROUTER_SCHEMA)


def read_route(text: str, toolbox: Toolbox, *, has_agent: bool) -> Route:
    """Raises `ValueError` for anything outside the closed set."""
    reply = _shape().parse(text)
    action, given, tool = reply["action"], reply.get("input") or {}, reply.get("toolName") or ""
    if action == "Continue Agent" and not has_agent:
        raise ValueError("there is no agent to continue")
    inside = given.pop("suggestions", None) if isinstance(given, dict) else None
    offered = reply.get("suggestions") or inside
    texts = [text for text in offered if isinstance(text, str)] if type(offered) is list else []
    if action == "Call Tool":
        _check_call(toolbox, tool, given)
    return Route(action, given, tool, tuple(texts[:_MOST_SUGGESTIONS]))


def _check_call(toolbox: Toolbox, name: str, given: Any) -> None:
    """No model reads a one-shot's result, so wrong arguments go back to the router."""
    if (tool := toolbox.get(name)) is None:
        names = ", ".join(each.name for each in toolbox.offered)
        raise ValueError(f"there is no tool {name[:60]!r}; the tools are {names}")
    try:
        if isinstance(given, dict):
            tool.check(given)
    except ToolError as error:
        raise ValueError(f"the input does not fit {name}: {error.message}") from None


def route(work: Work) -> None:
    run, transcript, prompt = work.run, work.transcript, work.prompt(ROUTER)
    turn, has_agent = transcript.turns[-1], transcript.agent is not None
    state = ""
    if has_agent and run.before:
        asked = (
            f" It asked: {run.awaited.text}" if run.before[1] == "answer" and run.awaited else ""
        )
        state = f"This conversation's agent, {run.name!r}, is {run.before[0]}.{asked}"
    chosen = ask_for(
        partial(read_route, toolbox=work.library.toolbox, has_agent=has_agent),
        work.model(prompt),
        work.library.system_message(prompt),
        paragraphs(situation(work), earlier_turns(work), state, f"Message: {turn.message}"),
    )
    work.draft.note("route", f"{chosen.action} {chosen.tool}".strip())
    run.reply = Reply(chosen.action)
    match chosen.action:
        case "Call Tool":
            call = ToolCall(f"call_{len(transcript.turns)}", chosen.tool, chosen.input)
            transcript.shots.steps.append(Step(calls=[call]))
            run.reply = Reply(chosen.action, tool=chosen.tool, suggestions=chosen.suggestions)
            run.pending = "tool"
        case "Ask Clarity":
            turn.reply = chosen.input["questions"]
            run.reply = Reply(chosen.action, turn.reply, suggestions=chosen.suggestions)
            work.draft.note("question", turn.reply)
            end_one_shot(run)
        case "Create Agent":
            plan = chosen.input["plan"]
            run.plan = plan if isinstance(plan, str) else "\n".join(plan)
            turn.reply = f"The plan: {run.plan}"
            run.title = shorten(chosen.input.get("title") or "", 200)
            run.request, run.pending, run.before = turn.message, "plan", None
        case _:
            continue_with(run, transcript, turn.message)


def call_tool(work: Work) -> None:
    """The tool's result is the reply: no second model call retells it."""
    run, shots = work.run, work.transcript.shots
    assert run.reply is not None
    # Alone, since a person who asks the same thing again is not a model going round in circles.
    newest = replace(shots, steps=shots.steps[-1:])
    if not carry_out(work, newest, Loop(work.model(work.prompt(ROUTER)), work.library.toolbox)):
        return
    (call,) = newest.calls
    result = msgspec.json.decode(call.result or "null")
    if isinstance(result, dict) and result.get("handle") in shots.stored:
        result = msgspec.json.decode(shots.stored[result["handle"]])
    run.reply = replace(run.reply, result=result, failed=bool(call.error))
    work.transcript.turns[-1].reply = f"{spelt(call)} gave {call.result}"
    end_one_shot(run)
