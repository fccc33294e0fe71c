"""Starting, calling and ending the process that runs SQL."""

import os
import pickle
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from tradewarden.core.errors import InputError, RunError

_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "SYSTEMROOT")


class SqlProcess:
    def __init__(self, memory_mb: int, timeout_secs: float) -> None:
        self._memory_mb, self._timeout_secs = memory_mb, timeout_secs
        script = Path(__file__).with_name("sql_worker.py")
        kept = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(script), str(memory_mb), str(timeout_secs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**kept, "OPENBLAS_NUM_THREADS": "1"},
        )
        self.stop = weakref.finalize(self, _end, self._process)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        started = time.monotonic()
        try:
            pickle.dump((method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            outcome, value = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            if method == "select" and time.monotonic() - started >= self._timeout_secs:
                raise InputError(f"the query took over {self._timeout_secs:g} seconds") from None
            raise RunError("the SQL engine stopped; the next query starts it again") from None
        except BaseException:  # an unread reply would be taken for the next query's
            self.stop()
            raise
        if outcome == "memory":
            self.stop()
            raise InputError(
                f"the query needs over {self._memory_mb} MB (TRADEWARDEN_SQL_MEMORY_MB)"
            )
        if outcome == "error":
            raise InputError(f"SQL: {value}")
        return value


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:  # closes its pipes and waits for it
        pass
