"""Tile tasks on local threads. The kernels and GDAL both release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..feedback import Advance, Feedback
from ..kernels.jit import compilations
from ..rasters.chunk_graph import Key
from ..rasters.chunk_store import ChunkStore, room_for, visiting
from ..rasters.source import RasterSource
from ..stopping import stop_this_thread_on
from .journal import Folded, Folding
from .lazy import Lazy
from .route import Route, graph_of, readers_of
from .runner import Item, Limit, Part, Result, Runner, thread_count
from .thread_merging import PooledFolding

POLL_SECONDS = 0.1
SPARE_TASKS = 2  # Under way beyond one per thread, so that no thread waits while a result is being used.
PATIENCE_SECONDS = 0.3  # How long a run that is over waits for its merges and the tasks of `run_here`.


class ThreadRunner(Runner):
    is_local = True

    def __init__(
        self, pool: ThreadPoolExecutor, threads: int, feedback: Feedback, rasters: Sequence[RasterSource]
    ) -> None:
        self.threads = threads
        self._pool, self._feedback, self._rasters = pool, feedback, rasters
        self.stores: list[ChunkStore] = []
        # The tasks that have neither ended nor been cancelled:
        self._on_tiles: set[Future[Any]] = set()
        self._in_memory: set[Future[Any]] = set()
        self._compiled_before = compilations()

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return task(self._feedback.advance)

    def in_memory(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """See `run_here`."""
        results: list[Result] = []
        for future in [self._submit(self._in_memory, task) for task in tasks]:
            self._wait_for(future)
            self._feedback.advance((len(results) + 1) / len(tasks))
            results.append(future.result())
        return results

    def stop(self) -> None:
        """A kernel or a sort cannot be interrupted. One that touches no file is left to end by itself."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        wait(self._on_tiles.copy())
        if not wait(self._in_memory.copy(), PATIENCE_SECONDS).not_done:
            self._pool.shutdown()

    def folding(
        self,
        task: Callable[[Item], Part],
        merge: Callable[[Sequence[Part]], Part],
        items: Sequence[Item],
        limit: Limit[Part] | None,
        start: Folded[Part] | None,
    ) -> Folding[Part]:
        start = start or Folded(0, [])
        parts = self.with_places(task, items, start.done)
        submit = partial(self._submit, self._in_memory)
        return PooledFolding(parts, merge, limit, start, submit, self.threads, self._wait_for)

    def with_places(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        route = Route.of(items, self._rasters, skipped, self._feedback)
        if route is None:
            remaining = Lazy(range(skipped, len(items)), items.__getitem__)
            yield from enumerate(self._results(task, remaining, skipped), skipped)
            return
        arrays = [placed.chunks for placed in route.arrays]
        readers = readers_of(route.patches)
        store = ChunkStore(room_for(arrays, self.threads), readers, graph_of(arrays, readers, self._feedback))
        self.stores.append(store)
        places = [place for patch in route.patches for place in patch.places]
        needs = [patch.needs for patch in route.patches for _ in patch.places]
        stops = Lazy(range(len(places)), lambda step: (items[places[step]], needs[step]))

        stacks = {array.name for array in arrays if array.depth > 1}  # Their many chunks wait until they are read.

        def visit(stop: tuple[Item, list[Key]]) -> Result:
            item, keys = stop
            with visiting(store, keys):
                for key in keys:  # So threads that need the same chunks each compute some, instead of waiting.
                    if key[0] not in stacks:
                        store.start(key)
                return task(item)

        yield from zip(places, self._results(visit, stops, skipped))

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int) -> Iterator[Result]:
        """`skipped` is how many items of the pass came before these, for the progress."""
        under_way: deque[Future[Result]] = deque()
        for done in range(len(items)):
            first_unsent = done + len(under_way)
            for item in items[first_unsent : done + self.threads + SPARE_TASKS]:
                under_way.append(self._submit(self._on_tiles, partial(task, item)))
            self._wait_for(under_way[0])
            self._feedback.advance((skipped + done + 1) / (skipped + len(items)))
            yield under_way.popleft().result()

    def _submit(self, pending: set[Future[Any]], task: Callable[[], Result]) -> Future[Result]:
        future = self._pool.submit(task)
        pending.add(future)
        future.add_done_callback(pending.discard)
        return future

    def _wait_for(self, future: Future[Any]) -> None:
        """Keeps the host informed, and so lets it cancel."""
        while wait([future], POLL_SECONDS).not_done:
            self._feedback.advance()
            if compilations() > self._compiled_before:
                self._feedback.note("Compiling the engine for this computer. Later runs of this kind start at once.")


@contextmanager
def local_threads(threads: int, feedback: Feedback, rasters: Sequence[RasterSource] = ()) -> Iterator[ThreadRunner]:
    is_over = threading.Event()
    pool = ThreadPoolExecutor(threads, "terraburn", initializer=stop_this_thread_on, initargs=(is_over,))
    runner = ThreadRunner(pool, threads, feedback, rasters)
    try:
        yield runner
    finally:
        is_over.set()
        runner.stop()
        for store in runner.stores:
            store.close()


def run_here(tasks: Sequence[Callable[[], Result]], runner: Runner, feedback: Feedback) -> list[Result]:
    """The results of tasks that work on nothing but this process's own memory, while the host is kept informed.

    They use the runner's threads if it has any, so that its tiles can reuse the memory that they have freed.
    No checkpoint keeps these results.
    """
    if isinstance(runner, ThreadRunner):
        return runner.in_memory(tasks)
    with local_threads(thread_count(None), feedback) as here:
        return here.in_memory(tasks)


def run_one_here(task: Callable[[], Result], runner: Runner, feedback: Feedback) -> Result:
    (result,) = run_here([task], runner, feedback)
    return result
