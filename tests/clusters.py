import subprocess
import sys
import time
from contextlib import contextmanager

import distributed
import pytest

# An idle process would otherwise wake up some hundred times a second.
QUIET = {
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "2s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "60s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "60s",
}


class Cluster:
    """A real scheduler and workers, each a process on loopback."""

    def __init__(self, folder, environment):
        self.folder, self.environment, self.processes = folder, environment | QUIET, []
        self.file = str(folder / "scheduler.json")
        # The scheduler needs nothing of ours.
        self._start(["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"], PYTHONPATH="")
        self.client = distributed.Client(scheduler_file=self.file, timeout=60, set_as_default=False)
        self.address = self.client.scheduler.address

    def add_worker(self, **environment):
        count = len(self.client.nthreads())
        options = ["--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0"]
        self._start(["worker", *options, "--local-directory", str(self.folder)], **environment)
        self.client.wait_for_workers(count + 1, timeout=60)
        return self.processes[-1]

    @contextmanager
    def extra_worker(self, **environment):
        """Its process. Afterwards the cluster is as it was."""
        count = len(self.client.nthreads())
        worker = self.add_worker(**environment)
        try:
            yield worker
        finally:
            worker.kill()
            while len(self.client.nthreads()) > count:
                time.sleep(0.01)

    def stop(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--scheduler-file", self.file]
        with open(self.folder / f"{len(self.processes)}-{arguments[0]}.log", "w") as log:
            options = {"env": self.environment | environment, "cwd": self.folder, "stderr": log}
            self.processes.append(subprocess.Popen([*command, "--no-dashboard"], **options))


@contextmanager
def running(tmp_path_factory, environment):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), environment)
    try:
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def bare_cluster(tmp_path_factory, child_environment):
    with running(tmp_path_factory, child_environment) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, child_environment):
    """All tests share it, since a worker takes seconds to load the kernels. Leave it as it was."""
    with running(tmp_path_factory, child_environment) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        yield cluster
