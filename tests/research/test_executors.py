import queue
import socket
from contextlib import closing

import psutil
import pytest

from tests.support import tasks
from tests.support.dask_cluster import DaskCluster
from tradewarden.core.clock import WallClock
from tradewarden.core.errors import InputError, RunError
from tradewarden.research.executors.protocol import ExecutorLost, WorkerLost, open_executor


@pytest.fixture(scope="module", params=["local", "dask"])
def address(request, tmp_path_factory):
    if request.param == "local":
        yield None
    else:
        with DaskCluster(tmp_path_factory.mktemp("dask"), workers=1) as cluster:
            yield cluster.address


def test_tasks_get_answers_and_errors_and_survive_a_dying_neighbour(address):
    def refuse(request):
        raise InputError(f"no {request}")

    orders = iter([True, False])
    with closing(open_executor(address, 1)) as executor:
        sums = [executor.submit(tasks.add_the_answer, n, lambda n: n * 10) for n in range(3)]
        failing = executor.submit(tasks.fail, "lost")
        refused = executor.submit(tasks.add_the_answer, 7, refuse)
        dies_once = executor.submit(tasks.die_if_told, 3, lambda _: next(orders))
        dies_always = executor.submit(tasks.die_if_told, 4, lambda _: True)
        after = executor.submit(tasks.add_the_answer, 1, lambda n: n)

        assert [future.result() for future in sums] == [0, 11, 22]
        assert isinstance(failing.exception(), KeyError)
        with pytest.raises(InputError, match="no 7"):
            refused.result()
        assert dies_once.result() == "survived"
        with pytest.raises(WorkerLost, match="exit code 4"):
            dies_always.result()
        assert after.result() == 2


def test_closing_ends_a_running_task_and_its_process(address):
    started = queue.Queue()
    with closing(open_executor(address, 1)) as executor:
        future = executor.submit(tasks.hang, None, started.put)
        pid = started.get(timeout=60)
    assert isinstance(future.exception(timeout=60), ExecutorLost)
    assert WallClock().wait_until(lambda: not psutil.pid_exists(pid), 60)


@pytest.mark.parametrize("cluster", ["", "nonsense", "tcp://:1", "ftp://127.0.0.1:1"])
def test_a_malformed_cluster_address_is_refused(cluster):
    with pytest.raises(InputError, match="tcp://HOST:8786"):
        open_executor(cluster)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("tradewarden.research.executors.cluster._CONNECT_SECS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="cannot reach a Dask scheduler at tcp"):
            open_executor(f"tcp://127.0.0.1:{ours.getsockname()[1]}")


def test_a_worker_count_out_of_range_is_refused():
    with pytest.raises(InputError, match="from 1 to 256"):
        open_executor(workers=0)
