"""A worker: claim a run, do one step, and commit it only if the claim still holds."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tradewarden.agents import threads
from tradewarden.agents.encoding import safe_text
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.model import Model
from tradewarden.app.agents import open_model
from tradewarden.app.settings import Settings
from tradewarden.core.errors import JournalError, LeaseLost, TradewardenError
from tradewarden.research.agent.computing import compute
from tradewarden.research.agent.jobs import JOBS
from tradewarden.research.agent.steps import advance
from tradewarden.research.agent.transcript import Transcript
from tradewarden.research.agent.work import Work
from tradewarden.research.executors.protocol import open_executor
from tradewarden.research.prompts.library import Library
from tradewarden.state.heartbeat import Heartbeat, process_name
from tradewarden.state.runs import ACTIVE, QUEUE, Runs
from tradewarden.state.store import Conflict, Lease, Put, Record, Store, StoreError

log = logging.getLogger(__name__)

_IDLE_SECS = 0.2
_SETBACK_SECS = 2  # a claim that cannot be worked on is kept this long, so that nothing spins
_JOBS_AT_ONCE = 2


class Worker:
    """With `tree`, the id of a root run, it leaves all other runs alone."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        *,
        tree: str = "",
        concurrency: int = 4,
        cluster: str | None = None,
        processes: int | None = None,
    ) -> None:
        self._settings, self._store, self._runs, self._tree = settings, store, Runs(store), tree
        self.name, self._ttl = process_name(), settings.tradewarden_research_lease_seconds
        self._library = Library(settings, store)
        self._open_executor = partial(open_executor, cluster, processes)
        self._queues = ((QUEUE, concurrency, self.step), (JOBS, _JOBS_AT_ONCE, self._compute))
        self._held: dict[str, set[Lease]] = {QUEUE: set(), JOBS: set()}
        self._models: dict[str | None, Model] = {}
        self._freed, self._lock = threading.Event(), threading.Lock()

    def work_while(self, wanted: Callable[[], bool]) -> None:
        """On the way out it gives up its claims, so another worker need not wait for them."""
        try:
            while True:
                self._freed.clear()
                try:
                    if not wanted():
                        return
                    self._claim_what_fits()
                except StoreError as error:
                    log.warning("the store is not answering: %s", error)
                    self._freed.wait(_SETBACK_SECS)
                self._freed.wait(_IDLE_SECS)
        finally:
            with suppress(StoreError):
                for lease in [*self._held[QUEUE], *self._held[JOBS]]:
                    self._store.release(lease)

    @property
    def idle(self) -> bool:
        """Whether no worker has anything to do. A job's end is one commit with a run's waking."""
        return not any(self._store.scan(queue) for queue in (JOBS, QUEUE, JOBS, QUEUE))

    def step(self, heartbeat: Heartbeat, queued: Record) -> None:
        """Raises `LeaseLost` or `Conflict`, having saved nothing, if the run moved on meanwhile."""
        store, lease, run_id = self._store, heartbeat.lease, queued.key
        draft = self._runs.open(run_id, self.name)
        if draft.run.status not in ACTIVE:
            store.commit(Put(QUEUE, run_id, None, queued.version), fence=lease)
            return
        transcript = Transcript.load(store, run_id)
        work = Work(self._settings, store, lease, draft, transcript, self._library, self._model)
        try:
            advance(work)
        except JournalError:
            raise
        except Exception as error:
            _fail(work, error)
        draft.extra.append(transcript.saved(run_id))
        self._runs.commit(draft, lease, queued.version)
        if draft.run.status not in ACTIVE:
            log.info("run %s is %s", run_id, draft.run.status.replace("_", " "))

    def _compute(self, heartbeat: Heartbeat, job: Record) -> None:
        compute(self._settings, self._store, heartbeat, job, self._open_executor)

    def _claim_what_fits(self) -> None:
        for queue, most, handle in self._queues:
            while len(self._held[queue]) < most:
                claim = self._store.claim(queue, self.name, self._ttl, prefix=self._tree)
                if claim is None:
                    break
                self._held[queue].add(claim[0])
                threads.start(partial(self._tend, queue, handle, *claim))

    def _tend(
        self, queue: str, handle: Callable[[Heartbeat, Record], None], lease: Lease, record: Record
    ) -> None:
        try:
            with Heartbeat(self._store, lease, self._ttl) as heartbeat:
                try:
                    handle(heartbeat, record)
                except (Conflict, LeaseLost) as error:
                    log.debug("a step of %s was dropped: %s", record.key, error)
                except Exception as error:
                    log.warning("%s must wait: %s", record.key, safe_text(str(error)))
                    threading.Event().wait(_SETBACK_SECS)
        finally:
            self._held[queue].discard(lease)
            self._freed.set()

    def _model(self, name: str | None) -> Model:
        with self._lock:
            if name not in self._models:
                chosen = name or self._settings.tradewarden_research_model
                self._models[name] = open_model(self._settings, chosen)
            return self._models[name]


def _fail(work: Work, error: Exception) -> None:
    """The pending step stays, so that `resume` tries it again."""
    run = work.run
    if isinstance(error, RunFailure | TradewardenError):
        run.error, run.error_code = safe_text(str(error)), getattr(error, "code", "error")
    else:
        run.error, run.error_code = safe_text(f"{type(error).__name__}: {error}"), "fault"
        log.error("run %s met a fault", run.id, exc_info=error)
    run.status = "failed"
    work.draft.note("failed", run.error)
