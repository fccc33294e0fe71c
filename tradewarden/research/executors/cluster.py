"""A Dask cluster. Tasks, questions and answers all pass through its scheduler.

Each Dask thread hands its tasks to a local worker process, so they run just as they do on one
machine: in parallel, and without being able to bring the Dask worker down.
"""

import logging
import pickle
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from typing import Any

import distributed

from tradewarden.core.errors import InputError, RunError
from tradewarden.core.text import redact
from tradewarden.core.version import __version__
from tradewarden.research.executors.local import LocalExecutor
from tradewarden.research.executors.protocol import Ask, ExecutorLost, T, WorkerLost
from tradewarden.research.executors.replies import no_answer, pack, run_job, unpack

dask: Any = distributed  # much of it has no annotations
_CONNECT_SECS, _FIRST_WORKER_SECS, _POLL_SECS = 10, 60, 1
_DISCONNECTED = "the connection to the Dask scheduler ended"
_on_worker = threading.local()


class DaskExecutor:
    local = False

    def __init__(self, address: str) -> None:
        shown = redact(address)
        try:
            if not dask.comm.get_address_host_port(address)[0]:
                raise ValueError("it names no host")
        except (ValueError, RuntimeError, NotImplementedError):
            raise InputError(
                f"--cluster {shown!r} is not an address like tcp://HOST:8786"
            ) from None
        try:
            self._client = dask.Client(address, timeout=_CONNECT_SECS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise RunError(f"cannot reach a Dask scheduler at {shown}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=_FIRST_WORKER_SECS)
        except TimeoutError:
            self._client.close()
            raise RunError(f"the Dask scheduler at {shown} has no workers") from None
        self._questions = dask.Queue(client=self._client)
        self._running: dict[str, tuple[Any, Ask, Future[Any]]] = {}
        self._threads = ThreadPoolExecutor(9, "cluster")
        threading.Thread(target=self._listen, daemon=True).start()

    def submit(
        self, task: Callable[[Any, Ask], T], argument: Any, answer: Ask | None = None
    ) -> Future[T]:
        if self._client.status != "running":
            raise ExecutorLost(_DISCONNECTED)
        key, job = f"tradewarden-{uuid.uuid4().hex}", pickle.dumps((task, argument))
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()
        # A question may arrive before `submit` returns.
        self._running[key] = (None, answer or no_answer, result)
        remote = self._client.submit(_tend, job, key, self._questions.name, __version__, key=key)
        self._running[key] = (remote, answer or no_answer, result)
        remote.add_done_callback(self._finish)
        return result

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._abandon()
        noisy = logging.getLogger("distributed.client")  # a traceback, if it was reconnecting
        was_disabled, noisy.disabled = noisy.disabled, True
        try:
            self._questions.close()
            self._client.close()
        finally:
            noisy.disabled = was_disabled

    def _finish(self, remote: Any) -> None:
        """A result that is lost with its worker is computed again, which brings new questions."""
        if remote.key not in self._running:
            return
        try:
            settle = partial(Future.set_result, result=unpack(_fetch(remote)))
        except BaseException as error:
            settle = partial(Future.set_exception, exception=error)
        if running := self._running.pop(remote.key, None):
            settle(running[2])

    def _abandon(self) -> None:
        for key in list(self._running):
            if running := self._running.pop(key, None):
                running[2].set_exception(ExecutorLost(_DISCONNECTED))

    def _listen(self) -> None:
        try:
            while True:
                self._threads.submit(self._reply, *self._questions.get())
        except BaseException:  # however the connection ends, nothing may be left waiting on it
            self._abandon()

    def _reply(self, key: str, reply_to: str, request: bytes) -> None:
        if running := self._running.get(key):
            reply = pack(lambda: running[1](pickle.loads(request)))
            with closing(dask.Queue(reply_to, client=self._client)) as replies:
                replies.put(reply)


def _fetch(remote: Any) -> bytes:
    try:
        return bytes(remote.result())
    except BaseException as error:
        if remote.status != "error":
            raise ExecutorLost(_DISCONNECTED) from None
        raise WorkerLost(f"the cluster could not run it: {type(error).__name__}: {error}") from None


def _tend(job: bytes, key: str, questions_name: str, version: str) -> bytes:
    """Runs on a Dask worker: start the job, carry its questions, and stop it if it is unwanted."""
    if version != __version__:
        raise RunError(f"a worker has tradewarden {__version__}, not {version}")
    worker, client = dask.get_worker(), dask.get_client()
    questions, replies = dask.Queue(questions_name, client=client), dask.Queue(client=client)

    def wanted() -> bool:
        task = worker.state.tasks.get(key)
        return task is not None and task.state != "cancelled" and worker.status.name != "closed"

    def relay(request: Any) -> Any:
        questions.put((key, replies.name, pickle.dumps(request)))
        while wanted():
            with suppress(TimeoutError):
                reply = replies.get(timeout=_POLL_SECS)
                break
        else:
            raise ExecutorLost("whoever submitted this task is gone")
        return unpack(reply)

    if not hasattr(_on_worker, "executor"):
        _on_worker.executor = LocalExecutor(1)
    with closing(questions), closing(replies):
        future = _on_worker.executor.submit(run_job, job, relay)
        while wait([future], _POLL_SECS).not_done:
            if not wanted():
                vars(_on_worker).pop("executor").close()
        return pack(future.result)
