"""Research runs as stored records, the queue of those that can move, and what each has done."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tradewarden.core.errors import InputError
from tradewarden.core.text import redact
from tradewarden.state.store import ABSENT, Append, Change, Conflict, Lease, Put, Record, Store

RUN_FORMAT = 1
QUEUE = "queue"
HELD = "held"  # the error code of a run that a strategy launched and a person must start
_RUNS = "runs"

Status = Literal[
    "conversation",  # only messages so far, and all of them answered
    "running",
    "waiting",  # unclaimed, until its computations or its children end
    "awaiting_approval",
    "awaiting_answer",
    "done",
    "failed",
    "stopped",
]
Pending = Literal["", "route", "tool", "plan", "decide", "actions", "answer", "children"]
ACTIVE: tuple[Status, ...] = ("running", "waiting")
ENDED: tuple[Status, ...] = ("done", "failed", "stopped")


class Scope(Struct, frozen=True, kw_only=True):
    """What a person gave a run to work with. A model can narrow it, and never sets it."""

    data: str  # a vendor, "sample" or an absolute path
    symbols: tuple[str, ...] = ()  # the default universe
    start: date | None = None
    end: date | None = None  # no tool reads past it
    strategies: dict[str, str] = {}  # the user's own, as `--strategy` takes them, by class name
    model: str | None = None
    options: dict[str, Any] = {}  # cash, costs and the policy file, as `RunOptions` names them
    deployment: tuple[str | None, str | None] | None = (None, None)  # mode and broker, if any


class Figure(Struct, frozen=True, omit_defaults=True):
    """A number in an answer. With no `tool`, no tool returned it."""

    text: str
    end: int  # where it ends in the answer
    tool: str = ""
    experiment_id: str = ""
    field: str = ""
    value: float | None = None


class Awaited(Struct, frozen=True):
    """What a person is asked. An approval must quote the `code`, which is this text's alone."""

    text: str
    code: str = ""


class Reply(Struct, frozen=True):
    """The router's handling of the last message."""

    action: str
    text: str = ""
    tool: str = ""
    result: Any = None
    failed: bool = False
    suggestions: tuple[str, ...] = ()

    @property
    def one_shot(self) -> bool:
        return self.action in ("Call Tool", "Ask Clarity")


class Run(Struct, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: os.urandom(5).hex())  # a child's: PARENT.N
    created: int = msgspec.field(default_factory=lambda: int(time.time()))
    updated: int = 0
    request: str
    title: str = ""
    plan: str = ""
    by: str = ""  # the strategy that launched it
    scope: Scope
    semi_automated: bool = False
    status: Status = "running"
    pending: Pending = "route"
    before: tuple[Status, Pending] | None = None  # to return to after a one-shot reply
    iterations: int = 0
    max_iterations: int
    cost_usd: float = 0  # of its own committed steps; the store counts the whole tree's
    max_cost_usd: float  # the root's binds the whole tree
    prompts: dict[str, int] = {}  # versions, fixed when it was created
    children: list[str] = []
    awaited: Awaited | None = None
    approved: str = ""  # a code
    reply: Reply | None = None
    answer: str = ""
    figures: list[Figure] = []
    experiments: dict[str, str] = {}  # names, by id
    tear_sheets: list[str] = []  # experiment ids
    warnings: list[str] = []
    error: str = ""
    error_code: str = ""
    events: int = 0
    format: int = RUN_FORMAT

    @property
    def root(self) -> str:
        return self.id.partition(".")[0]

    @property
    def parent(self) -> str:
        return self.id.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.title or self.request


class RunEvent(Struct, frozen=True):
    time: int
    kind: str
    text: str
    by: str  # a worker's name, or empty for a person


@dataclass
class Draft:
    """A run as it was read, and all that will be committed with it."""

    run: Run
    version: int = ABSENT
    by: str = ""
    extra: list[Change] = field(default_factory=list)
    _noted: list[RunEvent] = field(default_factory=list)

    def note(self, kind: str, text: str = "") -> None:
        self._noted.append(RunEvent(int(time.time()), kind, redact(text), self.by))

    def changes(self, queue_version: int | None = None) -> list[Change]:
        """A waiting run leaves the queue only at `queue_version`, so that no wake-up is lost."""
        run = self.run
        saved = msgspec.structs.replace(
            run, updated=int(time.time()), events=run.events + len(self._noted)
        )
        if run.status == "waiting" and queue_version is not None:
            queued = Put(QUEUE, run.id, None, queue_version)
        else:
            queued = Put(QUEUE, run.id, b"1" if run.status in ACTIVE else None)
        return [
            Put(_RUNS, run.id, msgspec.json.encode(saved), self.version),
            *(Append(_log(run.id), msgspec.json.encode(event)) for event in self._noted),
            queued,
            *([wake(run.parent)] if run.parent and run.status in ENDED else []),
            *self.extra,
        ]


def wake(run_id: str) -> Put:
    """Have a worker look at a run again."""
    return Put(QUEUE, run_id, b"1")


class Runs:
    def __init__(self, store: Store) -> None:
        self.store = store

    def open(self, run_id: str, by: str = "") -> Draft:
        record = self.store.get(_RUNS, run_id)
        if record is None:
            raise InputError(f"there is no run {run_id!r}; `tradewarden research list` shows them")
        return Draft(_decode(record), record.version, by)

    def get(self, run_id: str) -> Run:
        return self.open(run_id).run

    def exists(self, run_id: str) -> bool:
        return self.store.get(_RUNS, run_id) is not None

    def find(self, start: str) -> Run:
        """The run with this id, or the one whose id alone starts so."""
        if start and not self.exists(start):
            roots = {run.root for run in self.all() if run.id.startswith(start)}
            if len(roots) > 1:
                raise InputError(f"{start!r} matches more than one run")
            start = roots.pop() if roots and "." not in start else start
        return self.get(start)

    def all(self) -> list[Run]:
        """The newest first, each followed by its descendants."""
        runs = {record.key: _decode(record) for record in reversed(self.store.scan(_RUNS))}
        places = {run_id: at for at, run_id in enumerate(runs)}  # for those of one second
        return sorted(runs.values(), key=lambda r: (-runs[r.root].created, places[r.root], r.id))

    def tree(self, run_id: str) -> Iterator[Run]:
        """A run, and then its descendants."""
        run = self.get(run_id)
        yield run
        for child in run.children:
            yield from self.tree(child)

    def events(self, run_id: str, after: int = 0) -> list[RunEvent]:
        entries = self.store.read(_log(run_id), after)
        return [msgspec.json.decode(entry, type=RunEvent) for entry in entries]

    def commit(
        self, draft: Draft, fence: Lease | None = None, queue_version: int | None = None
    ) -> None:
        """Raises `Conflict` if the run has changed since it was read, or is not new after all."""
        self.store.commit(*draft.changes(queue_version), fence=fence)

    def edit(self, run_id: str, change: Callable[[Draft], object]) -> Run:
        """A person's change. It wins over a step in progress, which then cannot commit."""
        while True:
            draft = self.open(run_id)
            change(draft)
            try:
                self.commit(draft)
            except Conflict:
                continue
            return draft.run


def _log(run_id: str) -> str:
    return f"run/{run_id}"


class _Versioned(Struct):
    format: int


def _decode(record: Record) -> Run:
    if msgspec.json.decode(record.value, type=_Versioned).format != RUN_FORMAT:
        raise InputError(f"run {record.key} was saved by a newer tradewarden; upgrade to read it")
    return msgspec.json.decode(record.value, type=Run)
