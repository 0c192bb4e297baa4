"""Tile tasks on local threads. The kernels and GDAL both release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from typing import Any

from ..feedback import Advance, Feedback
from ..kernels.jit import compilations
from ..stopping import stop_this_thread_on
from .runner import Item, Part, Result, Runner, fold

POLL_SECONDS = 0.1
SPARE_TASKS = 2  # Under way beyond one per thread, so that no thread waits while a result is being used.


class ThreadRunner:
    """A `Runner`."""

    is_local = True

    def __init__(self, pool: ThreadPoolExecutor, threads: int, feedback: Feedback) -> None:
        self.threads = threads
        self._pool, self._feedback = pool, feedback
        self._compiled_before = compilations()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        under_way: deque[Future[Result]] = deque()
        for done in range(len(items)):
            first_unsent = done + len(under_way)
            for item in items[first_unsent : done + self.threads + SPARE_TASKS]:
                under_way.append(self._pool.submit(task, item))
            self._wait_for(under_way[0])
            self._feedback.advance((done + 1) / len(items))
            yield under_way.popleft().result()

    def reduce(
        self, task: Callable[[Item], Part], merge: Callable[[Sequence[Part]], Part], items: Sequence[Item]
    ) -> Part:
        return fold(self.map(task, items), merge)

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return task(self._feedback.advance)

    def _wait_for(self, future: Future[Result]) -> None:
        """Keeps the host informed, and so lets it cancel."""
        while wait([future], POLL_SECONDS).not_done:
            self._feedback.advance()
            if compilations() > self._compiled_before:
                self._feedback.note("Compiling the engine for this computer. Later runs of this kind start at once.")


@contextmanager
def local_threads(threads: int, feedback: Feedback) -> Iterator[ThreadRunner]:
    is_over = threading.Event()
    pool = ThreadPoolExecutor(threads, "terraburn", initializer=stop_this_thread_on, initargs=(is_over,))
    try:
        yield ThreadRunner(pool, threads, feedback)
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)


def run_here(tasks: Sequence[Callable[[], Any]], runner: Runner, feedback: Feedback) -> list[Any]:
    """The results of tasks that work on this process's own memory, while the host is kept informed.

    They use the runner's threads if it has any, so that its tiles can reuse the memory that they have freed.
    """
    with nullcontext(runner) if runner.is_local else local_threads(len(tasks), feedback) as here:
        return list(here.map(lambda task: task(), tasks))
