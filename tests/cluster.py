"""A real Dask scheduler with two workers on loopback.

`from tests.cluster import cluster` gives a test module the fixture; pass `scheduler=cluster.address`.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Cluster:
    """Its processes stand in an empty folder, and can import `tests`. A worker that dies is started again."""

    def __init__(self, folder, stack):
        from distributed import Client

        self._folder, self._stack = folder, stack
        self._address_file = ["--scheduler-file", str(folder / "scheduler.json")]
        self.scheduler = self._start("dask_scheduler", "--port", "0")
        self.client = stack.enter_context(Client(scheduler_file=self._address_file[1], set_as_default=False))
        self.address = self.client.scheduler.address

    def add_workers(self, count):
        self._start("dask_worker", "--nworkers", str(count), "--nthreads", "1", "--memory-limit", "0")
        self.client.wait_for_workers(count, timeout=120)

    def worker_pids(self):
        return set(self.client.run(os.getpid).values())

    def _start(self, program, *options):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "OPENBLAS_NUM_THREADS": "1"}
        environment |= {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        command = [sys.executable, "-m", f"distributed.cli.{program}", *_LOOPBACK, *self._address_file, *options]
        log = self._stack.enter_context((self._folder / f"{program}.log").open("ab"))
        process = psutil.Popen(command, cwd=self._folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        self._stack.callback(_end, process)
        return process


def _end(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running_cluster(folder, workers=2):
    with ExitStack() as stack:
        started = Cluster(folder, stack)
        if workers:
            started.add_workers(workers)
        yield started


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started
