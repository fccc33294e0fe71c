"""Calls, and their values or exceptions, as bytes that cross between processes."""

import pickle
from collections.abc import Callable
from typing import Any

from tradewarden.core.errors import RunError, RunStopped


def pack(call: Callable[[], Any]) -> bytes:
    try:
        return pickle.dumps((call(), None), pickle.HIGHEST_PROTOCOL)
    except (Exception, RunStopped, SystemExit) as error:
        try:
            pickle.loads(packed := pickle.dumps((None, error)))
        except Exception:  # not every exception survives the trip
            return pickle.dumps((None, RunError(f"{type(error).__name__}: {error}")))
        return packed


def unpack(reply: bytes) -> Any:
    value, error = pickle.loads(reply)
    if error is not None:
        raise error
    return value


def run_job(job: bytes, ask: Callable[[Any], Any]) -> Any:
    """`job` is a pickled task and its argument."""
    task, argument = pickle.loads(job)
    return task(argument, ask)


def no_answer(request: Any) -> Any:
    raise RunError("a task asked its submitter a question, but was submitted with no `answer`")
