"""The agent's two commands: asking a person, and handing work to children."""

from typing import Any

import msgspec

from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import shorten, to_json
from tradewarden.agents.failures import RunFailure
from tradewarden.app.research import clean_message
from tradewarden.research.agent.transcript import Transcript
from tradewarden.research.agent.work import Work
from tradewarden.research.prompts.shipped import MOST_CHILDREN
from tradewarden.state.runs import ENDED, Awaited, Draft, Run, Runs

DEEPEST = 2  # a root's grandchildren start no more
_LONGEST_REPORT = 4000


def obey(work: Work, conversation: Conversation) -> None:
    """A command that cannot be obeyed is explained to the model, which decides again."""
    command = conversation.steps[-1].command
    assert command is not None
    try:
        (_ask_user if command.name == "askUser" else _create_subagents)(work, command.input)
    except ValueError as error:
        conversation.tell(f"{command.name} was not done: {error}")
        work.draft.note("refused", f"{command.name}: {error}")


def _ask_user(work: Work, given: Any) -> None:
    question = _text(given, "question", "questions")
    work.run.pending, work.run.status = "answer", "awaiting_answer"
    work.run.awaited = Awaited(question)
    work.draft.note("question", question)


def _create_subagents(work: Work, given: Any) -> None:
    run = work.run
    entries = given.get("subagents") if isinstance(given, dict) else given
    if not isinstance(entries, list) or not entries:
        raise ValueError('its input is {"subagents": [{"task": "...", "title": "..."}]}')
    if run.id.count(".") >= DEEPEST:
        raise ValueError("you are too deep in the tree to have subagents; do the work yourself")
    if len(entries) > (room := MOST_CHILDREN - len(run.children)):
        raise ValueError(f"you may start {room} more")
    tasks = [_text(entry, "task", "plan") for entry in entries]
    for entry, task in zip(entries, tasks, strict=True):
        title = entry.get("title") if isinstance(entry, dict) else None
        child = Run(
            id=f"{run.id}.{len(run.children) + 1}",
            request=task,
            title=shorten(str(title or ""), 200),
            scope=run.scope,
            semi_automated=run.semi_automated,
            pending="plan",
            max_iterations=run.max_iterations,
            max_cost_usd=work.root.max_cost_usd,
            prompts=run.prompts,
            experiments=run.experiments,
        )
        inherited = Transcript(handles=work.transcript.handles)
        work.draft.extra += [*Draft(child).changes(), inherited.saved(child.id)]
        run.children.append(child.id)
        work.draft.note("subagent", f"{child.id}: {child.name}")
    run.pending, run.status = "children", "waiting"


def hear_children(work: Work, conversation: Conversation) -> None:
    """Once all have ended, take over their answers, handles and experiments."""
    run, transcript = work.run, work.transcript
    children = [Runs(work.store).get(child) for child in run.children[transcript.reported :]]
    if not all(child.status in ENDED for child in children):
        run.status = "waiting"
        return
    for child in children:
        if child.error_code == "budget":  # so that a higher ceiling resumes the children too
            raise RunFailure(child.error_code, child.error)
    reports = []
    for child in children:
        transcript.handles |= Transcript.load(work.store, child.id).handles
        own = {key: name for key, name in child.experiments.items() if key not in run.experiments}
        run.experiments |= own
        run.tear_sheets = [*dict.fromkeys(run.tear_sheets + child.tear_sheets)]
        run.warnings = [*dict.fromkeys(run.warnings + child.warnings)]
        report = {
            "status": child.status,
            "answer": shorten(child.answer, _LONGEST_REPORT),
            "error": child.error,
            "unverified_figures": [figure.text for figure in child.figures if not figure.tool],
            "experiments": {f"experiment_{key}": name for key, name in own.items()},
        }
        reports.append({"task": shorten(child.name, 200), **{k: v for k, v in report.items() if v}})
    conversation.tell(to_json({"subagents": reports}))
    transcript.reported, run.pending = len(run.children), "decide"
    work.draft.note("subagents ended", ", ".join(f"{c.id} {c.status}" for c in children))


def _text(given: Any, *keys: str) -> str:
    """Text, given bare or under one of `keys`."""
    if isinstance(given, dict):
        given = next((given[key] for key in keys if key in given), None)
    try:
        return clean_message(msgspec.convert(given, str))
    except msgspec.ValidationError:
        raise ValueError(f'it needs text under "{keys[0]}"') from None
