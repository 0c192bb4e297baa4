"""Tile tasks on local threads. The kernels and GDAL both release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from operator import itemgetter
from typing import Any

from ..feedback import Advance, Feedback
from ..kernels.jit import compilations
from ..rasters.chunk_graph import Key
from ..rasters.chunk_store import ChunkStore, room_for, visiting
from ..rasters.source import RasterSource
from ..stopping import stop_this_thread_on
from .lazy import Lazy
from .route import Route, graph_of, in_order, readers_of
from .runner import Item, Part, Result, Runner, fold

POLL_SECONDS = 0.1
SPARE_TASKS = 2  # Under way beyond one per thread, so that no thread waits while a result is being used.


class ThreadRunner:
    """A `Runner`."""

    is_local = True

    def __init__(
        self, pool: ThreadPoolExecutor, threads: int, feedback: Feedback, rasters: Sequence[RasterSource]
    ) -> None:
        self.threads = threads
        self._pool, self._feedback, self._rasters = pool, feedback, rasters
        self.stores: list[ChunkStore] = []
        self._compiled_before = compilations()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return in_order(self._with_places(task, items))

    def map_in_any_order(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return map(itemgetter(1), self._with_places(task, items))

    def reduce(
        self, task: Callable[[Item], Part], merge: Callable[[Sequence[Part]], Part], items: Sequence[Item]
    ) -> Part:
        return fold(self.map_in_any_order(task, items), merge)

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return task(self._feedback.advance)

    def _with_places(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """Each result with the place of its item, in the order that suits the rasters."""
        route = Route.of(items, self._rasters, self._feedback)
        if route is None:
            yield from enumerate(self._results(task, items))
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

        yield from zip(places, self._results(visit, stops))

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        under_way: deque[Future[Result]] = deque()
        for done in range(len(items)):
            first_unsent = done + len(under_way)
            for item in items[first_unsent : done + self.threads + SPARE_TASKS]:
                under_way.append(self._pool.submit(task, item))
            self._wait_for(under_way[0])
            self._feedback.advance((done + 1) / len(items))
            yield under_way.popleft().result()

    def _wait_for(self, future: Future[Result]) -> None:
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
        pool.shutdown(cancel_futures=True)
        for store in runner.stores:
            store.close()


def run_here(tasks: Sequence[Callable[[], Any]], runner: Runner, feedback: Feedback) -> list[Any]:
    """The results of tasks that work on this process's own memory, while the host is kept informed.

    They use the runner's threads if it has any, so that its tiles can reuse the memory that they have freed.
    """
    with nullcontext(runner) if runner.is_local else local_threads(len(tasks), feedback) as here:
        return list(here.map(lambda task: task(), tasks))
