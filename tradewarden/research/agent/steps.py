"""What a run does next. A step is bounded: one decision, or one batch of quick tools."""

from tradewarden.agents.budget import Limits
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import shorten
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.loop import Loop
from tradewarden.research.agent import commands, router
from tradewarden.research.agent.actions import carry_out
from tradewarden.research.agent.control import continue_with
from tradewarden.research.agent.figures import trace_figures
from tradewarden.research.agent.situation import earlier_turns, paragraphs, situation
from tradewarden.research.agent.transcript import Transcript
from tradewarden.research.agent.work import Work
from tradewarden.research.prompts.shipped import AGENT, COMMANDS
from tradewarden.state.runs import Runs

_KEPT_RESULTS = 3  # steps; older results are sent as a short excerpt
_LONGEST_NOTE = 2000
_TOKENS_AN_ITERATION = 100_000
_NO_STEP_LIMIT = 10**6  # the run counts its own iterations


def advance(work: Work) -> None:
    """Raises `RunFailure` when the run cannot go on as it is."""
    run = work.run
    run.status = "running"
    match run.pending:
        case "route":
            router.route(work)
        case "tool":
            router.call_tool(work)
        case "plan":
            _begin(work)
        case _:
            assert work.transcript.agent is not None
            _go_on(work, work.transcript.agent)


def _go_on(work: Work, conversation: Conversation) -> None:
    run = work.run
    match run.pending:
        case "decide":
            _decide(work, conversation)
        case "actions":
            if carry_out(work, conversation, _loop(work)):
                run.pending = "decide"
        case "children":
            commands.hear_children(work, conversation)
        case "answer":
            commands.obey(work, conversation)


def _loop(work: Work) -> Loop:
    limits = Limits(
        _NO_STEP_LIMIT,
        work.settings.tradewarden_agent_timeout_secs or Limits().timeout_secs,
        min(work.run.max_iterations * _TOKENS_AN_ITERATION, 10**8),
    )
    model = work.model(work.prompt(AGENT))
    return Loop(model, work.library.toolbox, limits, "json", COMMANDS, _KEPT_RESULTS)


def _begin(work: Work) -> None:
    run, transcript = work.run, work.transcript
    if not work.approved(f"Follow this plan:\n{run.plan or run.request}"):
        return
    task = paragraphs(f"Request: {run.request}", run.plan and f"Plan:\n{run.plan}")
    if transcript.agent is None:
        opening = paragraphs(situation(work), earlier_turns(work), task)
        transcript.agent = Conversation(work.library.system_message(work.prompt(AGENT)), opening)
        run.pending = "decide"
    else:
        message = paragraphs(situation(work), task)
        continue_with(run, transcript, message)
    work.draft.note("plan", run.plan or run.request)


def _decide(work: Work, conversation: Conversation) -> None:
    run = work.run
    if run.reply and run.reply.one_shot:
        run.reply = None  # the agent's next word is newer
    if run.iterations >= run.max_iterations:
        raise RunFailure(
            "iteration_limit",
            f"no answer within {run.max_iterations} iterations; "
            f"`tradewarden research resume {run.id} --max-iterations N` allows more",
        )
    step = _loop(work).ask(conversation)
    run.iterations += 1
    kind = "corrected" if step.follow_up else "thought"
    work.draft.note(kind, shorten(step.follow_up or step.reasoning, _LONGEST_NOTE))
    if step.command:
        commands.obey(work, conversation)
    elif step.calls:
        run.pending = "actions"
    elif conversation.answer is not None:
        _conclude(work, conversation.answer)


def _conclude(work: Work, answer: str) -> None:
    """A figure may come from any run of the tree, since they pass their findings to one another."""
    run, others = work.run, Runs(work.store).tree(work.run.root)
    transcripts = [work.transcript]
    transcripts += [Transcript.load(work.store, each.id) for each in others if each.id != run.id]
    calls = [call for transcript in transcripts for call in transcript.calls()]
    said = [work.root.request, *(turn.message for each in transcripts for turn in each.turns)]
    run.answer, run.figures = answer, trace_figures(answer, calls, said)
    run.status, run.pending = "done", ""
    if work.transcript.turns:
        work.transcript.turns[-1].reply = answer
    work.draft.note("answer", shorten(answer, _LONGEST_NOTE))
