"""A real Dask scheduler and workers, each a process with a folder of its own, on loopback only."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard": False}
HTTP = "127.0.0.1:0"  # with no dashboard Dask still serves a health page
ROOT = str(Path(__file__).parents[2])


class DaskCluster:
    def __init__(self, folder, workers=2, env=None):
        self.folder, self.env, self.processes = folder, env or {}, []
        self.address = self._start("scheduler").stdout.readline().strip()
        self.workers = [self._start(f"worker{n}", self.address) for n in range(workers)]

    def __enter__(self):
        for worker in self.workers:
            assert worker.stdout.readline().startswith("tcp://127.0.0.1:")
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
            process.stdout.close()

    def _start(self, name, *arguments):
        (home := self.folder / name).mkdir(parents=True)
        own = {"TRADEWARDEN_HOME": str(home), "TMPDIR": str(home), "PYTHONPATH": ROOT}
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", __file__, *arguments],
                cwd=home,
                env={**os.environ, **own, **self.env},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.processes.append(process)
        return process


async def serve(scheduler=None):
    from distributed import Scheduler, Worker

    if scheduler:
        node = Worker(scheduler, nthreads=1, dashboard_address=HTTP, **LOOPBACK)
    else:
        node = Scheduler(port=0, dashboard_address=HTTP, **LOOPBACK)
    async with node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
