"""A scheduler and one-thread workers on loopback, each a process, started as a user would."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import distributed


@contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """The scheduler's address."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        file = f"{folder}/scheduler.json"
        no_dashboard = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        shared = ["--scheduler-file", file, "--host", "127.0.0.1", *no_dashboard]
        worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
        for role in [["scheduler", "--port", "0"], *[worker] * workers]:
            process = subprocess.Popen([sys.executable, "-m", "dask", *role, *shared], stderr=subprocess.DEVNULL)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
        with distributed.Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
            address = client.scheduler.address
        yield address
