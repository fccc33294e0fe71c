"""A local worker's main program. Its argument is the descriptor of the line to its parent."""

import logging
import os
import sys
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from tradewarden.research.executors.replies import pack, run_job, unpack


def main() -> None:
    line: Connection[Any, Any] = Connection(int(sys.argv[1]))
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a task prints must not mix with the parent's results
    # A task's result tells what went wrong; its log lines name files that are soon deleted.
    logging.getLogger("tradewarden").addHandler(logging.NullHandler())
    one_at_a_time = threading.Lock()

    def ask(request: Any) -> Any:
        with one_at_a_time:
            line.send((False, request))
            return unpack(line.recv_bytes())

    with suppress(EOFError, ConnectionError):
        sys.path[:] = line.recv()
        while True:
            reply = pack(partial(run_job, line.recv_bytes(), ask))
            sys.stdout.flush()
            with one_at_a_time:
                line.send((True, reply))


def _end_with_parent(pipe: int) -> None:
    """The parent never writes to the pipe, which closes however the parent ends."""
    os.read(pipe, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
