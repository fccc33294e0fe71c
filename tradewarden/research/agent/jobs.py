"""Long computations as records of their own, so that a run need not be claimed while it waits."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tradewarden.state.runs import Scope, wake
from tradewarden.state.store import ABSENT, Change, Conflict, Lease, Put, Record, Store

JOBS = "jobs"  # a queue, keyed ROOT/FINGERPRINT
_OUTCOMES = "outcomes"


class Job(Struct, frozen=True):
    kind: str  # "factor", "backtest" or "sweep"
    arguments: dict[str, Any]
    scope: Scope
    known: list[str] = []  # the run's experiments so far, which count as trials
    waiters: list[str] = []


class Outcome(Struct, frozen=True):
    experiment_id: str = ""
    error: str = ""


def read_job(record: Record) -> Job:
    return msgspec.json.decode(record.value, type=Job)


class Jobs:
    def __init__(self, store: Store) -> None:
        self._store = store

    def outcome(self, key: str) -> Outcome | None:
        record = self._store.get(_OUTCOMES, key)
        return msgspec.json.decode(record.value, type=Outcome) if record else None

    def waiting_for(self, key: str, job: Job, run_id: str) -> list[Change]:
        """Changes that launch the job, or join it. If it has just succeeded, they wake the run."""
        queued, ended = self._store.get(JOBS, key), self._store.get(_OUTCOMES, key)
        if ended and not msgspec.json.decode(ended.value, type=Outcome).error:
            return [wake(run_id)]
        job = read_job(queued) if queued else job
        joined = replace(job, waiters=[*{*job.waiters, run_id}])
        return [
            Put(JOBS, key, msgspec.json.encode(joined), queued.version if queued else ABSENT),
            Put(_OUTCOMES, key, None, ended.version if ended else ABSENT),
        ]

    def finish(self, key: str, outcome: Outcome, lease: Lease, *more: Change) -> None:
        """Store the outcome and wake whoever waits, in one commit."""
        while queued := self._store.get(JOBS, key):
            try:
                self._store.commit(
                    Put(JOBS, key, None, queued.version),
                    Put(_OUTCOMES, key, msgspec.json.encode(outcome)),
                    *map(wake, read_job(queued).waiters),
                    *more,
                    fence=lease,
                )
            except Conflict:  # another run has joined
                continue
            return
