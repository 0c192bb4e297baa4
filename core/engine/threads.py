"""Running tasks on a pool of threads in this process. The kernels and GDAL both release the GIL."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..feedback import POLL_SECONDS, Advance, Feedback, stop_if_over, stop_this_thread_on
from ..kernels.jit import compilations
from ..parallel import share_cores
from ..rasters.remote_raster import Downloads
from ..spill import SpillFolder
from .merging import Limit, Merge, Merger, MergeState, OnStep, Part, Result
from .tiling import Item

SPARE_TASKS = 2  # Under way beyond one per thread, so that no thread waits while a result is being used.
WAITING_THREADS = 14  # Beyond one per core, in a run that reads from a server.
PATIENCE_SECONDS = 0.3  # How long a run that is over waits for the tasks that touch no file.


class ReadAhead(NamedTuple):
    """For a run that reads from a server. Further tasks are begun, and take turns on the cores once they have cells."""

    tasks: int
    downloads: Downloads


class ThreadExecutor:
    """An `Executor`, and the `Pool` of its own merges. It must be closed."""

    kind = "threads"

    def __init__(self, threads: int, feedback: Feedback, read_ahead: ReadAhead | None = None) -> None:
        self.threads = threads
        self._feedback = feedback
        self._is_over = threading.Event()
        self._cores = threading.Semaphore(threads)
        self._downloads = read_ahead.downloads if read_ahead else None
        self._most_tasks = threads + SPARE_TASKS + (read_ahead.tasks if read_ahead else 0)
        self._pool_size = threads + (WAITING_THREADS if read_ahead else 0)
        self._pool = ThreadPoolExecutor(self._pool_size, "terraburn", _prepare_thread, (weakref.proxy(self),))
        # The tasks that have neither ended nor been cancelled:
        self._on_tiles: set[Future[Any]] = set()
        self._in_memory: set[Future[Any]] = set()
        self._compiled_before = compilations()

    def results(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        calls = (partial(task, items[place]) for place in range(skipped, len(items)))
        return enumerate(self._run_in_order(calls, skipped, len(items)), skipped)

    def reduce(
        self,
        task: Callable[[Item], Part],
        merge: Merge[Part],
        items: Sequence[Item],
        limit: Limit[Part] | None,
        start: MergeState[Part],
        on_step: OnStep,
    ) -> Part:
        merger = Merger(merge, start, self, limit)
        for _, part in self.results(task, items, start.items_done):
            merger.add(part)
            on_step(merger.state)
        return merger.result()

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return task(self._feedback.advance)

    def spill_folder(self, folder: Path) -> SpillFolder:
        """The tasks simply return their bytes."""
        return SpillFolder()

    def run_in_memory(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results of tasks that touch no file."""
        results: list[Result] = []
        for future in [self.submit(task) for task in tasks]:
            self.wait_for(future)
            self._feedback.advance((len(results) + 1) / len(tasks))
            results.append(future.result())
        return results

    def submit(self, task: Callable[[], Result]) -> Future[Result]:
        """Begin a task that touches no file."""
        return self._submit(task, self._in_memory)

    def wait_for(self, future: Future[Any]) -> None:
        """Keeps the host informed, and so lets it cancel."""
        while wait([future], POLL_SECONDS).not_done:
            self._feedback.advance()
            if compilations() > self._compiled_before:
                self._feedback.note("Compiling the engine for this computer. Later runs of this kind start at once.")

    def close(self) -> None:
        """A kernel or a sort cannot be interrupted. One that touches no file is left to end by itself."""
        self._is_over.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        wait(self._on_tiles.copy())
        if not wait(self._in_memory.copy(), PATIENCE_SECONDS).not_done:
            self._pool.shutdown()
        if self._downloads:
            self._downloads.close()

    def start_helpers(self, work: Callable[[], None], most: int) -> list[Future[None]]:
        idle = self._pool_size - len(self._on_tiles) - len(self._in_memory)
        return [self._submit(work, self._on_tiles) for _ in range(min(idle, most))]

    def _run_in_order(self, calls: Iterator[Callable[[], Result]], skipped: int, count: int) -> Iterator[Result]:
        """There is a call for each of the `count` items of a pass, less the first `skipped`."""
        under_way: deque[Future[Result]] = deque()
        for done in range(skipped + 1, count + 1):
            room = self._most_tasks - len(under_way)
            under_way.extend(self._submit(call, self._on_tiles) for call in islice(calls, room))
            self.wait_for(under_way[0])
            self._feedback.advance(done / count)
            yield under_way.popleft().result()

    def _submit(self, task: Callable[[], Result], pending: set[Future[Any]]) -> Future[Result]:
        future = self._pool.submit(_on_a_core, self._cores, task)
        pending.add(future)
        future.add_done_callback(pending.discard)
        return future


def _on_a_core(cores: threading.Semaphore, task: Callable[[], Result]) -> Result:
    with cores:
        stop_if_over()
        return task()


def _prepare_thread(executor: ThreadExecutor) -> None:
    """It gets a weak proxy, since a cycle would leave the host's feedback to the garbage collector."""
    stop_this_thread_on(executor._is_over)
    share_cores(executor._cores, lambda work, most: executor.start_helpers(work, most))
    if executor._downloads:
        executor._downloads.use_on_this_thread()
