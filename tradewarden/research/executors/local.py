"""Local worker processes. One that dies takes only its own task with it."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing import Pipe
from typing import Any

from tradewarden.research.executors.protocol import Ask, ExecutorLost, T, WorkerLost
from tradewarden.research.executors.replies import no_answer, pack, unpack

_ATTEMPTS = 2
# Each worker has a core's worth of work, so its libraries should not each take every core.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


class LocalExecutor:
    """Processes start as they are needed, and never import the caller's main script."""

    local = True

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "executor")
        self._lock, self._closed = threading.Lock(), False
        self._workers: dict[int, _Worker] = {}  # by the thread that tends each

    def submit(
        self, task: Callable[[Any, Ask], T], argument: Any, answer: Ask | None = None
    ) -> Future[T]:
        return self._threads.submit(self._run, pickle.dumps((task, argument)), answer or no_answer)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for worker in self._workers.values():
                worker.process.kill()
        self._threads.shutdown()
        for worker in self._workers.values():
            worker.end()

    def _run(self, job: bytes, answer: Ask) -> Any:
        for _ in range(_ATTEMPTS):
            worker = self._own_worker()
            try:
                reply = worker.run(job, answer)
            except (EOFError, OSError):
                code = worker.end()
            else:
                return unpack(reply)
        raise WorkerLost(f"its process died {_ATTEMPTS} times, last with exit code {code}")

    def _own_worker(self) -> "_Worker":
        with self._lock:
            if self._closed:
                raise ExecutorLost("the executor was closed")
            worker = self._workers.get(threading.get_ident())
            if worker is None or worker.process.returncode is not None:
                worker = self._workers[threading.get_ident()] = _Worker()
            return worker


class _Worker:
    def __init__(self) -> None:
        self._line, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**_ONE_THREAD, **os.environ},
                start_new_session=True,  # Ctrl-C goes to the parent, which ends the workers
            )
        self._line.send(sys.path)

    def run(self, job: bytes, answer: Ask) -> bytes:
        self._line.send_bytes(job)
        while True:
            finished, content = self._line.recv()
            if finished:
                return bytes(content)
            self._line.send_bytes(pack(partial(answer, content)))

    def end(self) -> int:
        self.process.kill()
        self.process.communicate()
        self._line.close()
        return self.process.returncode
