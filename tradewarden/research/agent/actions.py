"""Carrying out a batch of tool calls: plain text to arguments, approval, and then the tools."""

from contextlib import ExitStack

import msgspec

from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import shorten, to_json
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.loop import Loop
from tradewarden.agents.records import ToolCall
from tradewarden.agents.schemas import OutputSchema
from tradewarden.research.agent.asking import UNREADABLE, ask_for
from tradewarden.research.agent.bench import BENCH, Bench
from tradewarden.research.agent.jobs import Jobs
from tradewarden.research.agent.results import headline
from tradewarden.research.agent.situation import situation
from tradewarden.research.agent.work import Work
from tradewarden.research.prompts.shipped import TOOL_PREFIX

_LONGEST_REPORT = 1500


def carry_out(work: Work, conversation: Conversation, loop: Loop) -> bool:
    """Take the pending calls one step on. True when each has its result."""
    for call in conversation.pending:
        if isinstance(call.arguments, str) and loop.toolbox.get(call.name):
            _read_text_input(work, call)
            return False
    calls, batch = conversation.steps[-1].calls, conversation.pending
    if batch and not work.approved("\n".join(("Run these actions:", *map(spelt, calls)))):
        return False
    with ExitStack() as closing:
        bench = Bench(work, closing)
        closing.callback(BENCH.reset, BENCH.set(bench))
        loop.act(conversation)
    run, transcript, jobs = work.run, work.transcript, Jobs(work.store)
    for call in batch:
        if not (bench.wanted and "job" in call.detail):
            work.draft.note("tool", _report(call))
            continue
        # A batch's results are read together, so that each is deflated by the others.
        call.result, call.error = None, ""
        if call.detail["job"] not in transcript.jobs:
            work.draft.note("computing", spelt(call))
    transcript.jobs = sorted(bench.asked) if bench.wanted else []
    for key, job in bench.wanted.items():
        work.draft.extra += jobs.waiting_for(key, job, run.id)
        run.status = "waiting"
    return not bench.wanted


def spelt(call: ToolCall) -> str:
    return f"{call.name} {to_json(call.arguments)}"


def _report(call: ToolCall) -> str:
    """A line for people, and under it the start of the result."""
    result = msgspec.json.decode(call.result or "null")
    if call.error:
        line = f"{call.name} failed: {result['message']}"
    elif "job" in call.detail and "experiment_id" in result:
        name, figures = headline(result)
        line = f"{call.name} {name}: {', '.join(map(' '.join, figures.items()))}"
    else:
        line = shorten(spelt(call), _LONGEST_REPORT)
    return f"{' '.join(line.split())}\n{shorten(call.result or '', _LONGEST_REPORT)}"


def _read_text_input(work: Work, call: ToolCall) -> None:
    """The tool's own prompt writes the arguments. They are what a person then approves."""
    prompt = work.prompt(TOOL_PREFIX + call.name)
    message = f"{situation(work)}\n\nRequest: {call.arguments}"
    system, shape = work.library.system_message(prompt), OutputSchema(prompt.output_schema)
    try:
        call.arguments = ask_for(shape.parse, work.model(prompt), system, message, attempts=2)
    except RunFailure as failure:
        if failure.code != UNREADABLE:
            raise
        call.error = "invalid_arguments"
        call.result = to_json({"error": call.error, "message": failure.message})
    work.draft.note("arguments", _report(call) if call.error else spelt(call))
