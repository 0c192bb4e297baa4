"""The CPU time of a job that more cores cannot speed up. It needs Linux, and the right to profile a process."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ...core.engine.threads import ThreadExecutor
from . import ours

Seconds = dict[str, float]
SAMPLES_PER_SECOND = 500
LEAST_SECONDS = 3
PARTS = {"own": "Own thread", "lone": "Lone tasks", "lock": "Others under the lock"}


def serial_shares(prepare: Callable[[], Callable[[], object]], before_each: Callable[[], None]) -> dict[str, float]:
    """Each of the `PARTS`, as a share of all CPU time. A lone task that holds the lock counts twice."""

    def shares(run: Callable[[], object], watch: Callable[[Seconds], AbstractContextManager[None]]) -> Seconds:
        seconds: Seconds = defaultdict(float)
        with watch(seconds):
            start, own_start, all_start = time.perf_counter(), time.thread_time(), time.process_time()
            while time.perf_counter() - start < LEAST_SECONDS:
                before_each()
                run()
            seconds["own"], total = time.thread_time() - own_start, time.process_time() - all_start
        return {part: taken / total for part, taken in seconds.items()}

    found = shares(prepare(), _lone_tasks)
    # The profiler needs a core to itself. Or else it gets one mostly when a thread waits for the lock, and sees that.
    with patch.object(ours, "THREADS", 1):
        found["lock"] = shares(prepare(), _under_the_lock)["lock"]
    return {part: found.get(part, 0) for part in PARTS}


@contextmanager
def _lone_tasks(seconds: Seconds) -> Iterator[None]:
    """Adds what other threads do while no more than one task is running or waiting to."""
    own_clock = time.pthread_getcpuclockid(threading.get_ident())
    lock, submit = threading.Lock(), ThreadExecutor._submit
    tasks, earlier = 0, time.process_time() - time.clock_gettime(own_clock)

    def count(change: int) -> None:
        nonlocal tasks, earlier
        with lock:
            now = time.process_time() - time.clock_gettime(own_clock)
            seconds["lone"] += now - earlier if tasks == 1 else 0
            tasks, earlier = tasks + change, now

    def counted(*arguments: Any) -> Future[Any]:
        count(1)
        future: Future[Any] = submit(*arguments)
        future.add_done_callback(lambda _: count(-1))
        return future

    with patch.object(ThreadExecutor, "_submit", counted):
        yield


@contextmanager
def _under_the_lock(seconds: Seconds) -> Iterator[None]:
    """Adds the time for which other threads hold Python's global lock, as py-spy samples it."""
    with tempfile.TemporaryDirectory() as folder:
        samples = Path(folder, "samples")
        options = ["--gil", "--idle", "--threads", "--nonblocking", "--format=raw", f"--rate={SAMPLES_PER_SECOND}"]
        command = ["py-spy", "record", *options, f"--pid={os.getpid()}", f"--output={samples}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            if spy.stdout:
                spy.stdout.readline()  # It has begun.
            try:
                yield
            finally:
                spy.send_signal(signal.SIGINT)
                spy.communicate()
        counts = re.findall(r"(?m)^(?!thread [^;]*MainThread).* (\d+)$", samples.read_text())
    seconds["lock"] = sum(map(int, counts)) / SAMPLES_PER_SECOND
