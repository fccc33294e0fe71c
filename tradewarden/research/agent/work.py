"""One step of one run, in progress. Nothing of it is stored until the worker commits it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tradewarden.agents.models.model import Model
from tradewarden.app.settings import Settings
from tradewarden.research.agent.spending import MeteredModel
from tradewarden.research.agent.transcript import Transcript
from tradewarden.research.prompts.library import Library
from tradewarden.state.experiments import fingerprint
from tradewarden.state.prompts import SHIPPED, Prompt
from tradewarden.state.runs import Awaited, Draft, Run, Runs
from tradewarden.state.store import Lease, Store


@dataclass
class Work:
    settings: Settings
    store: Store
    lease: Lease
    draft: Draft
    transcript: Transcript
    library: Library
    open_model: Callable[[str | None], Model]

    @property
    def run(self) -> Run:
        return self.draft.run

    @cached_property
    def root(self) -> Run:
        return Runs(self.store).get(self.run.root) if self.run.parent else self.run

    def prompt(self, name: str) -> Prompt:
        """The version that the run was created with."""
        return self.library.get(name, self.run.prompts.setdefault(name, SHIPPED))

    def model(self, prompt: Prompt) -> Model:
        chosen = self.open_model(self.run.scope.model or prompt.model)
        return MeteredModel(chosen, self.settings, self.store, self.lease, self.run, self.root)

    def approved(self, text: str) -> bool:
        """Whether the run may do what `text` says. If not, it is parked until a person decides."""
        run = self.run
        code = fingerprint([run.id, run.iterations, len(self.transcript.turns), text])[:6]
        if not run.semi_automated or run.approved == code:
            return True
        run.status, run.awaited = "awaiting_approval", Awaited(text, code)
        self.draft.note("awaiting approval")
        return False
