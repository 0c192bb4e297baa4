"""Tile tasks on local threads. The kernels and GDAL both release the GIL."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from ..feedback import Feedback
from ..kernels.jit import compilations
from .runner import Item, Part, Result, fold

POLL_SECONDS = 0.1


class ThreadRunner:
    is_local = True

    def __init__(self, pool: ThreadPoolExecutor, threads: int, feedback: Feedback) -> None:
        self.threads = threads
        self._pool, self._feedback = pool, feedback
        self._compiled_before = compilations()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        under_way: deque[Future[Result]] = deque()
        for done in range(len(items)):
            ahead = items[done + len(under_way) : done + self.threads + 2]
            under_way.extend(self._pool.submit(task, item) for item in ahead)
            while wait([under_way[0]], POLL_SECONDS).not_done:
                self._feedback.advance()
                if compilations() > self._compiled_before:
                    self._feedback.note(
                        "Compiling the engine for this computer. Later runs of this kind start at once."
                    )
            self._feedback.advance((done + 1) / len(items))
            yield under_way.popleft().result()

    def reduce(
        self, task: Callable[[Item], Part], merge: Callable[[Sequence[Part]], Part], items: Sequence[Item]
    ) -> Part:
        return fold(self.map(task, items), merge)

    def call(self, task: Callable[[Callable[[float], None]], Result]) -> Result:
        return task(self._feedback.advance)


@contextmanager
def local_threads(threads: int, feedback: Feedback) -> Iterator[ThreadRunner]:
    pool = ThreadPoolExecutor(threads, thread_name_prefix="terraburn")
    try:
        yield ThreadRunner(pool, threads, feedback)
    finally:
        pool.shutdown(cancel_futures=True)
