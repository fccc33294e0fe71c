"""The one interface for running long computations somewhere else."""

import os
import queue
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from tradewarden.core.errors import InputError, RunError

T = TypeVar("T")

# A task's line back to whoever submitted it: a request goes out and the answer comes back.
Ask = Callable[[Any], Any]

MAX_WORKERS = 256
_WAKE_SECS = 0.2


class WorkerLost(RunError):
    """A task's process died under it each time that it was tried."""


class ExecutorLost(RunError):
    """The executor was closed or its cluster is gone, through no fault of the task's."""


class Executor(Protocol):
    local: bool  # whether its workers are on this machine

    def submit(
        self, task: Callable[[Any, Ask], T], argument: Any, answer: Ask | None = None
    ) -> Future[T]:
        """Run `task(argument, ask)` on a worker, which may share no disk with this process.

        `task` must be importable there, and everything that travels must pickle. Each
        `ask(request)` returns what `answer(request)` returns here, or raises what it raises;
        `answer` is called from other threads. A task whose worker dies is started again.
        """

    def close(self) -> None:
        """Abandon whatever has not finished."""


def as_finished(futures: Collection[Future[T]]) -> Iterator[Future[T]]:
    """Like `as_completed`, whose endless wait Ctrl-C cannot end once Polars is loaded."""
    finished: queue.Queue[Future[T]] = queue.Queue()
    waiting = len(futures)
    for future in futures:
        future.add_done_callback(finished.put)
    while waiting:
        with suppress(queue.Empty):
            yield finished.get(timeout=_WAKE_SECS)
            waiting -= 1


def result_of(future: Future[T]) -> T:
    return next(as_finished([future])).result()


def open_executor(cluster: str | None = None, workers: int | None = None) -> Executor:
    """A Dask cluster by its scheduler's address, or else local processes, one for each core."""
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {workers}")
    if cluster is None:
        from tradewarden.research.executors.local import LocalExecutor

        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return LocalExecutor(workers or cores or 1)
    try:
        from tradewarden.research.executors.cluster import DaskExecutor
    except ModuleNotFoundError:
        raise InputError("--cluster needs Dask: pip install 'tradewarden[cluster]'") from None
    return DaskExecutor(cluster)
