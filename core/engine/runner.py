"""Running tile tasks on threads, in order, and merging their results."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from ..errors import TerraburnError
from ..feedback import Advance, Feedback, stop_this_thread_on
from ..kernels.jit import compilations
from ..parameters import is_empty, whole_number
from ..rasters.source import RasterSource
from ..spill import SpillFolder, storable
from .dask.chunks import ChunkStore, Key, default_client, room_for, visiting
from .dask.route import Route, graph_of, in_order, readers_of
from .tiling import Lazy

## What a runner tells a checkpoint, and learns from it.
##
## A job is a fixed series of *passes* over tiles, and each pass takes its tiles in a fixed order. So how far a run has
## come is a pass and a number of tiles.


Result = TypeVar("Result")


@storable
@dataclass
class Folded(Generic[Result]):
    """A reduction in mid-course. Going on from here merges just as a run that was never stopped."""

    done: int  # How many items have gone into the parts.
    levels: list[list[Result]]  # The parts that wait to be merged, arranged as the runner needs them.
    batch_size: int = 1


class Folding(Protocol[Result]):
    """A reduction under way."""

    def steps(self) -> Iterator[None]:
        """Does the work. Its `state` may be taken between two steps, and after a step has been cancelled."""

    def state(self) -> Folded[Result]: ...

    def result(self) -> Result:
        """After the last step."""


class Journal:
    """This one keeps nothing, as for a run without a checkpoint."""

    def shelf(self, is_local: bool) -> SpillFolder | None:
        """Where bytes outlast the run, if they are part of a task's result."""
        return None

    def depend_on(self, value: object) -> None:
        """The passes that follow count as the same as an earlier run's only if this value was the same."""

    def results(self, count: int, results_after: Callable[[int], Iterator[Result]]) -> Iterator[Result]:
        """The `count` results of the next pass. The function gives those that follow a number of known ones."""
        return results_after(0)

    def reduced(self, count: int, folding_from: Callable[[Folded[Result] | None], Folding[Result]]) -> Result:
        """The result of the next pass, which reduces `count` items."""
        folding = folding_from(None)
        for _ in folding.steps():
            pass
        return folding.result()


## Running tile tasks: what every runner offers, and how results are folded.


Item = TypeVar("Item")
Part = TypeVar("Part", bound=Sized)

MAX_THREADS = 1024
# Parts are merged once there are this many of them, or of their rows.
BULK_PARTS, BULK_ROWS = 256, 2**21


@dataclass(frozen=True)
class Limit(Generic[Part]):
    """On the rows of a reduction's result, which lets a runner give up before it has merged all that it holds."""

    rows: int
    checked_count: Callable[[Sequence[Part]], int]  # The rows that merging some parts would give. Raises if too many.


class Runner(ABC):
    """Tasks are picklable and pure. Each call reports its progress as the feedback's current phase."""

    threads: int
    is_local: bool
    journal = Journal()

    @property
    def checkpoint_spill(self) -> SpillFolder | None:
        """That of the checkpoint, if there is one."""
        return self.journal.shelf(self.is_local)

    def spill_folder(self, scratch: Path) -> SpillFolder:
        """Where tasks put their bytes. It has no folder if they run in this process, and simply return them."""
        return self.checkpoint_spill or SpillFolder(None if self.is_local else scratch)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in the order of the items, with a bounded number under way."""
        return in_order(self.journal.results(len(items), partial(self.with_places, task, items)))

    def map_in_any_order(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """As `map`, for large results. Rasters on Dask set the order of the work, and `map` must hold results back."""
        return map(itemgetter(1), self.journal.results(len(items), partial(self.with_places, task, items)))

    def reduce(
        self,
        task: Callable[[Item], Part],
        merge: Callable[[Sequence[Part]], Part],
        items: Sequence[Item],
        limit: Limit[Part] | None = None,
    ) -> Part:
        """All results merged, in a way that does not depend on the threads. Needs at least one item."""
        return self.journal.reduced(len(items), partial(self.folding, task, merge, items, limit))

    @abstractmethod
    def call(self, task: Callable[[Advance], Result]) -> Result:
        """One long task, which is given a function to report its progress to. No checkpoint keeps its result."""

    @abstractmethod
    def with_places(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        """Each result with the place of its item, in the fixed order that suits the rasters, less the first few."""

    @abstractmethod
    def folding(
        self,
        task: Callable[[Item], Part],
        merge: Callable[[Sequence[Part]], Part],
        items: Sequence[Item],
        limit: Limit[Part] | None,
        start: Folded[Part] | None,
    ) -> Folding[Part]:
        """The reduction, from its beginning or from a state that a runner of this kind has given."""


def thread_count(threads: object) -> int:
    """The user's THREADS, or else the number of cores that this process may use."""
    if threads is not None:
        return whole_number("THREADS", threads, 1, MAX_THREADS)
    if hasattr(os, "sched_getaffinity"):  # Only Linux has it.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def start_runner(
    threads: int,
    scheduler: object,
    rasters: Sequence[RasterSource],
    folders: Sequence[str],
    journal: Journal,
    feedback: Feedback,
) -> Iterator[Runner]:
    """Local threads, or a cluster whose workers must see the rasters and folders. Leaving it stops all tasks."""
    with _runner(threads, scheduler, rasters, folders, feedback) as runner:
        journal.depend_on(runner.is_local)  # The two kinds merge in different orders, and keep tiles differently.
        runner.journal = journal
        yield runner


def _runner(
    threads: int, scheduler: object, rasters: Sequence[RasterSource], folders: Sequence[str], feedback: Feedback
) -> AbstractContextManager[Runner]:
    if is_empty(scheduler):
        scheduler = default_client(rasters)
    if scheduler is None:
        return local_threads(threads, feedback, rasters)
    try:
        from .dask.cluster import dask_cluster
    except ImportError as error:
        raise TerraburnError(
            f"SCHEDULER needs the Python package distributed ({error}). Install the version that the cluster runs, "
            "or leave SCHEDULER empty."
        ) from error
    return dask_cluster(scheduler, rasters, folders, feedback)


class Fold(Generic[Part]):
    """Merges in bulk, and then only results of like size, so that no row is merged often."""

    def __init__(
        self, merge: Callable[[Sequence[Part]], Part], merged: Iterable[Part] = (), fresh: Iterable[Part] = ()
    ) -> None:
        self._merge = merge
        self.merged = list(merged)  # Each is more than twice as large as the next.
        self.fresh = list(fresh)
        self._fresh_rows = sum(map(len, self.fresh))

    def is_filled_by(self, part: Part) -> bool:
        return len(self.fresh) + 1 >= BULK_PARTS or self._fresh_rows + len(part) >= BULK_ROWS

    def collect(self, part: Part) -> list[Part]:
        """Once there are enough fresh parts, it gives them up as a bulk, which is to be merged and stacked."""
        if self.is_filled_by(part):
            bulk = [*self.fresh, part]
            self.fresh, self._fresh_rows = [], 0
            return bulk
        self.fresh.append(part)
        self._fresh_rows += len(part)
        return []

    def stack(self, part: Part) -> None:
        merged = self.merged
        merged.append(part)
        while len(merged) > 1 and len(merged[-2]) <= 2 * len(merged[-1]):
            merged[-2:] = [self._merge(merged[-2:])]

    def result(self) -> Part:
        return self._merge(self.merged + self.fresh)


def fold(parts: Iterable[Part], merge: Callable[[Sequence[Part]], Part]) -> Part:
    folded = Fold(merge)
    for part in parts:
        if bulk := folded.collect(part):
            merged = merge(bulk)
            bulk.clear()
            folded.stack(merged)
    return folded.result()


## Merging results on the threads of a pool, so that the run's own thread is free to hand out more tiles.


THREADS_PER_MERGE = 4  # A merge needs much more memory than a tile, so few are under way at once.
COUNTS_PER_LIMIT = 8  # Just below a limit, the rows are counted so often while as many more arrive as it allows.


class PooledFolding(Generic[Part]):
    """A `Folding`. Bulks are merged side by side, but are stacked in order, so the threads change no bit."""

    def __init__(
        self,
        parts: Iterator[tuple[int, Part]],
        merge: Callable[[Sequence[Part]], Part],
        limit: Limit[Part] | None,
        start: Folded[Part],
        submit: Callable[[Callable[[], Any]], Future[Any]],
        threads: int,
        wait_for: Callable[[Future[Any]], None],
    ) -> None:
        """`submit` hands a task to the pool. `wait_for` keeps the host informed, and raises if the run is cancelled."""
        self._parts, self._merge, self._submit, self._wait_for = parts, merge, submit, wait_for
        self._fold = Fold(merge, *start.levels)
        self._done = start.done
        self._under_way: deque[Future[None]] = deque()
        self._most_under_way = max(threads // THREADS_PER_MERGE, 1)
        self._limit = limit
        self._rows_until_count = limit.rows - sum(map(len, self._held())) if limit else 0

    def steps(self) -> Iterator[None]:
        for _, part in self._parts:
            if self._fold.is_filled_by(part):
                self._wait_until(self._most_under_way - 1)
            self._done += 1
            if bulk := self._fold.collect(part):
                earlier = self._under_way[-1] if self._under_way else None
                self._under_way.append(self._submit(partial(self._merge_in, bulk, earlier)))
            self._rows_until_count -= len(part)
            yield
            if self._limit and self._rows_until_count < 0:
                self._check(self._limit)
        self._wait_until(0)
        self._result = self._awaited(self._fold.result)  # Among the steps, so that cancelling it loses none of them.

    def state(self) -> Folded[Part]:
        for future in self._under_way:
            future.result()
        return Folded(self._done, [self._fold.merged, self._fold.fresh])

    def result(self) -> Part:
        return self._result

    def _held(self) -> list[Part]:
        return self._fold.merged + self._fold.fresh

    def _check(self, limit: Limit[Part]) -> None:
        """Counting merges nothing, since another order of merging would round the sums differently."""
        self._wait_until(0)
        rows = sum(map(len, self._held()))
        if rows > limit.rows:
            rows = self._awaited(partial(limit.checked_count, self._held()))
        self._rows_until_count = max(limit.rows - rows, limit.rows // COUNTS_PER_LIMIT)

    def _awaited(self, task: Callable[[], Result]) -> Result:
        future: Future[Result] = self._submit(task)
        self._wait_for(future)
        return future.result()

    def _wait_until(self, under_way: int) -> None:
        while len(self._under_way) > under_way:
            self._wait_for(self._under_way[0])
            self._under_way.popleft().result()

    def _merge_in(self, bulk: list[Part], earlier: Future[None] | None) -> None:
        """The pool starts its tasks in order, so the earlier one is sure to end."""
        merged = self._merge(bulk)
        bulk.clear()
        if earlier:
            earlier.result()
        self._fold.stack(merged)


## Tile tasks on local threads. The kernels and GDAL both release the GIL.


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
