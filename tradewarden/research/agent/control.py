"""What a person can do to a run. Each action is one conditional commit, from any process."""

from tradewarden.agents.encoding import to_json
from tradewarden.app.research import check_limits, clean_message
from tradewarden.core.errors import InputError
from tradewarden.research.agent.transcript import Transcript, Turn
from tradewarden.state.runs import ACTIVE, ENDED, Draft, Reply, Run, Runs
from tradewarden.state.store import Store


def end_one_shot(run: Run) -> None:
    """Go back to where the run was before the message."""
    status, run.pending = run.before or ("conversation", "")
    # A step that waited for a person asks again, since a one-shot may have asked for its own.
    run.status, run.before = "running" if status.startswith("awaiting") else status, None


def continue_with(run: Run, transcript: Transcript, text: str) -> None:
    """Give the agent a person's words. They never approve: actions that wait are dropped."""
    agent = transcript.agent
    assert agent is not None
    if run.answer:  # the limit is for one question
        run.iterations = 0
    for call in agent.pending:
        call.error = "not_run"
        call.result = to_json({"error": call.error, "message": "the user did not approve this"})
    agent.tell(text)
    transcript.jobs = []
    run.status, run.pending, run.before, run.awaited = "running", "decide", None, None
    run.answer, run.figures = "", []


class Control:
    def __init__(self, store: Store) -> None:
        self._store, self._runs = store, Runs(store)

    def start(self, run: Run) -> Run:
        """Store a new conversation, whose request is its first message."""
        draft = Draft(run, extra=[Transcript([Turn(run.request)]).saved(run.id)])
        draft.note("message", run.request)
        self._runs.commit(draft)
        return run

    def send(self, run_id: str, message: str) -> Run:
        """Add a message to a conversation, for the router."""
        message = clean_message(message)

        def change(draft: Draft) -> None:
            run, transcript = draft.run, self._transcript(draft)
            if run.parent or run.status in ACTIVE:
                state = "a subagent" if run.parent else "at work; wait for it, or stop it"
                raise InputError(f"run {run.id} is {state}")
            if run.pending not in ("route", "tool"):
                run.before = run.status, run.pending
            transcript.turns.append(Turn(message))
            run.status, run.pending, run.reply = "running", "route", None
            run.error = run.error_code = ""
            draft.extra.append(transcript.saved(run.id))
            draft.note("message", message)

        return self._runs.edit(run_id, change)

    def answer(self, run_id: str, text: str) -> Run:
        text = clean_message(text)

        def change(draft: Draft) -> None:
            _require(draft.run, "awaiting_answer")
            transcript = self._transcript(draft)
            transcript.turns.append(Turn(text))
            continue_with(draft.run, transcript, text)
            draft.run.reply = None
            draft.extra.append(transcript.saved(run_id))
            draft.note("answered", text)

        return self._runs.edit(run_id, change)

    def approve(self, run_id: str, code: str) -> Run:
        """`code` shows that the person saw exactly what waits now."""

        def change(draft: Draft) -> None:
            run = draft.run
            _require(run, "awaiting_approval")
            assert run.awaited is not None
            if code != run.awaited.code:
                raise InputError(
                    f"{'that code is for something else' if code else 'give the code'}. "
                    "This is what waits:\n"
                    f"{run.awaited.text}\n"
                    f"To allow it: tradewarden research approve {run.id} {run.awaited.code}"
                )
            run.status, run.approved = "running", code
            draft.note("approved", run.awaited.text)

        return self._runs.edit(run_id, change)

    def reject(self, run_id: str, reason: str = "") -> Run:
        """Rejected actions go back to the agent with the reason. A rejected plan stops the run."""
        reason = clean_message(reason) if reason.strip() else ""

        def change(draft: Draft) -> None:
            run = draft.run
            _require(run, "awaiting_approval")
            if run.pending == "plan":
                run.status = "stopped"
            elif run.pending == "tool":
                run.reply = Reply("Call Tool", "Nothing was run.")
                end_one_shot(run)
            else:
                transcript = self._transcript(draft)
                continue_with(run, transcript, reason or "Try another way.")
                draft.extra.append(transcript.saved(run_id))
            draft.note("rejected", reason)

        return self._runs.edit(run_id, change)

    def stop(self, run_id: str) -> Run:
        """Stop a run and its descendants. A step in progress is not committed."""

        def change(draft: Draft) -> None:
            if draft.run.status not in (*ENDED, "conversation"):
                draft.run.status = "stopped"
                draft.note("stopped")

        run = self._runs.edit(run_id, change)
        for child in run.children:
            self.stop(child)
        return run

    def resume(
        self, run_id: str, max_iterations: int | None = None, max_cost_usd: float | None = None
    ) -> Run:
        """Go on from the last saved step, with the children that it still waits for."""
        check_limits(max_iterations, max_cost_usd)
        run = self._runs.get(run_id)
        if not run.pending:
            raise InputError(
                f"run {run.id} has nothing left to do; ask it more with "
                f'`tradewarden research --continue {run.root} "..."`'
            )

        def raise_ceiling(draft: Draft) -> None:
            assert max_cost_usd is not None
            draft.run.max_cost_usd = max_cost_usd

        def change(draft: Draft) -> None:
            run = draft.run
            run.max_iterations = max_iterations or run.max_iterations
            if run.pending and run.status in ENDED:
                run.status, run.error, run.error_code = "running", "", ""
                draft.note("resumed")

        if max_cost_usd is not None:
            self._runs.edit(run.root, raise_ceiling)
        if run.pending == "children":
            for child in run.children[Transcript.load(self._store, run.id).reported :]:
                if self._runs.get(child).pending:
                    self.resume(child, max_iterations)
        if run.status in ENDED or max_iterations:
            return self._runs.edit(run_id, change)
        return run

    def is_moving(self, run_id: str) -> bool:
        """False once the tree has ended, or can go no further without a person."""
        run = self._runs.get(run_id)
        if run.status != "waiting" or run.pending != "children":
            return run.status in ACTIVE or any(map(self.is_moving, run.children))
        if any(map(self.is_moving, run.children)):
            return True
        return not any(each.status.startswith("awaiting") for each in self._runs.tree(run_id))

    def _transcript(self, draft: Draft) -> Transcript:
        return Transcript.load(self._store, draft.run.id)


def _require(run: Run, status: str) -> None:
    if run.status != status:
        wanted, found = (text.replace("_", " ") for text in (status, run.status))
        raise InputError(f"run {run.id} is {found}, not {wanted}")
