"""Work that can be left behind when its time is up."""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")


def start(work: Callable[[], T]) -> Future[T]:
    """Run `work` with the caller's authority, in a thread that cannot keep the process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def seconds_left(deadline: float) -> float:
    return deadline - time.monotonic()


def finishes(future: Future[Any], deadline: float) -> bool:
    """Wait for it until `deadline`, on the monotonic clock."""
    return bool(wait([future], max(0, seconds_left(deadline))).done)
