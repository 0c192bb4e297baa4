"""Running tasks on a Dask cluster, in batches of tiles. Dask retries what a dead worker took with it.

The workers compute the chunks of rasters on Dask, and merge the results. The client holds only their futures.
"""

from __future__ import annotations

import time
import warnings
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import distributed
import numpy as np
from dask.utils import apply
from distributed import Future
from distributed.protocol.pickle import dumps, loads

from ...errors import TerraburnError
from ...feedback import POLL_SECONDS, Advance, Feedback
from ...rasters.cf.chunks import Chunks, Key, leaving_behind
from ...rasters.source import RasterSource
from ...spill import SpillFolder
from ..merging import Limit, Merge, Merger, MergeState, OnStep, Part, Result, fold
from ..tiling import Item
from .chunks import ChunkGraph, ChunkStore, Tasks, reading_chunks, room_for, unplanned_reads
from .client import check_holders, check_workers, connected
from .schedule import Schedule, TileGroup, schedule

IDLE_SECONDS = 60  # How long a run waits for a cluster that has lost all its workers.
CENSUS_SECONDS = 1  # How often the scheduler is asked whether there are still workers.
SPREADING_SECONDS = 0.5  # How long a pass waits for a worker to fetch its task.
PATIENCE_SECONDS = 2  # How long a cancelled run waits for the merges under way, to keep them in its checkpoint.
BULK_BATCHES = 8  # Whose results one task merges.
MAX_BATCH = 128  # Tiles in one Dask task.
BATCHES_PER_SLOT = 8  # A pass is cut into at least so many for each worker's thread, so that they all end together.
UNDER_WAY_PER_SLOT = 4
# With rasters on Dask, a batch is a whole group if it can be, so that its chunks go to one worker only. Fewer are
# under way, since each keeps its chunks in memory.
MAX_CHUNKED_BATCH, CHUNKED_UNDER_WAY_PER_SLOT = 256, 2
# A Dask task has all its arguments in memory. So a task computes a stack of chunks that is larger than this by itself,
# as it goes through the bands.
MOST_STACK_BYTES = 2**30

_RemotePart = tuple[Future, int]  # A result on the cluster, and how many batches have gone into it.


@contextmanager
def cluster_executor(
    scheduler: object,
    rasters: Sequence[RasterSource],
    arrays: Sequence[Chunks],
    folders: Sequence[str],
    feedback: Feedback,
) -> Iterator[ClusterExecutor]:
    with connected(scheduler, feedback) as client:
        check_workers(client, rasters, folders)
        check_holders(client, arrays)
        executor = ClusterExecutor(client, feedback, rasters)
        with unplanned_reads(arrays, executor.computed), closing(executor):
            yield executor


class ClusterExecutor:
    """An `Executor`."""

    kind = "cluster"

    def __init__(self, client: distributed.Client, feedback: Feedback, rasters: Sequence[RasterSource]) -> None:
        self._client, self._feedback, self._rasters = client, feedback, rasters
        worker_threads = client.nthreads().values()
        self.threads: int = min(worker_threads)
        self._slots: int = sum(worker_threads)
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def results(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        for places, future in self._batches(task, list, items, skipped, self._even_size(items)):
            yield from zip(places, future.result())

    def reduce(
        self,
        task: Callable[[Item], Part],
        merge: Merge[Part],
        items: Sequence[Item],
        limit: Limit[Part] | None,
        start: MergeState[Any],
        on_step: OnStep,
    ) -> Part:
        """The parts stay on the workers, so only `merge` can tell that they pass the limit.

        The size of a part is its number of batches. Asking for its rows would have each merge wait for the one before.
        """
        sent_merge = self._send(merge)

        def merge_remotely(parts: Sequence[_RemotePart]) -> _RemotePart:
            futures, batch_counts = zip(*parts)
            return self._submit(sent_merge, list(futures)), sum(batch_counts)

        start.items_per_part = start.items_per_part or self._even_size(items)
        start.convert(lambda part: (self._send(part[0]), part[1]))
        merger = Merger(merge_remotely, start, bulk_parts=BULK_BATCHES, size=itemgetter(1))
        batches = self._batches(task, partial(fold, merge=merge), items, start.items_done, start.items_per_part)
        for places, future in batches:
            merger.add((future, 1), len(places))
            if start.items_done < len(items):  # A state of all items would be fetched only to be fetched again.
                on_step(partial(self._fetched_state, merger))
        whole, _ = merger.result()
        return self._finished(whole).result()

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return self._finished(self._submit(self._send(partial(_unobserved, task)), None)).result()

    def spill_folder(self, folder: Path) -> SpillFolder:
        return SpillFolder(folder)

    def computed(self, tasks: Tasks, key: Key) -> Any:
        """One chunk, fetched for the job's own thread, which keeps reporting while it waits."""
        future = self._client.get(tasks, key, sync=False)
        self._futures.add(future)
        return self._finished(future).result()

    def close(self) -> None:
        """Dask drops the tasks that nobody wants.

        Cancelling them will not do. If one feeds a task that has been released, the scheduler fails an assertion and
        hangs up on the client, which may be the user's own and hold other work.
        """
        if self._client.status == "running":
            for future in list(self._futures):
                future.release()

    def _even_size(self, items: Sequence[object]) -> int:
        return max(1, len(items) // (BATCHES_PER_SLOT * self._slots))

    def _fetched_state(self, merger: Merger[_RemotePart]) -> MergeState[Any]:
        state = merger.state()
        with suppress(distributed.TimeoutError):
            for future, _ in state.stack + state.bulks + state.fresh:
                future.exception(timeout=PATIENCE_SECONDS)
        state.convert(lambda part: (self._finished(part[0]).result(), part[1]))
        return state

    def _batches(
        self,
        task: Callable[[Item], Result],
        collect: Callable[[Iterator[Result]], object],
        items: Sequence[Item],
        skipped: int,
        even_size: int,
    ) -> Iterator[tuple[Sequence[int], Future]]:
        """For each batch, once it has finished, the places of its items and its future. The order is fixed."""
        order = schedule(items, self._rasters, skipped, self._feedback)
        most_under_way = (CHUNKED_UNDER_WAY_PER_SLOT if order.arrays else UNDER_WAY_PER_SLOT) * self._slots
        size = min(even_size, MAX_CHUNKED_BATCH if order.arrays else MAX_BATCH)
        chunks = _ChunkFutures(self._client, order, size, self._feedback)
        with leaving_behind(chunks.supplied):
            sent = self._send(_BatchTask(task, collect, room_for(placed.chunks for placed in order.arrays)))
        self._spread(sent)

        def submit(batch: TileGroup) -> Future:
            keys, futures = chunks.take(batch)
            own_items = [items[place] for place in batch.places]
            return self._submit(sent, dumps((own_items, batch.needs, keys)), *futures)

        under_way: deque[Future] = deque()
        items_done = skipped
        for done, batch in enumerate(chunks.batches):
            under_way.extend(map(submit, chunks.batches[done + len(under_way) : done + most_under_way]))
            oldest = self._finished(under_way.popleft())
            items_done += len(batch.places)
            self._feedback.advance(items_done / len(items))
            yield batch.places, oldest

    def _send(self, value: object) -> Future:
        # A task rather than scattered data, so that it can be made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(loads, dumps(value), pure=False)

    def _spread(self, future: Future) -> None:
        """Have every worker fetch a result. Dask sends a task where its inputs are, so the others would stand idle."""
        fetches = [
            self._client.submit(callable, future, workers=[worker], allow_other_workers=True, pure=False)
            for worker in self._client.nthreads()
        ]
        self._finished(future)
        with suppress(distributed.TimeoutError):  # A worker may be busy with another client's tasks.
            for fetch in fetches:
                fetch.exception(timeout=SPREADING_SECONDS)

    def _submit(self, function: Future, *arguments: object) -> Future:
        # Dask 2024 takes a task of `apply` itself apart, and would call the future's key.
        future = self._client.submit(partial(apply), function, list(arguments), pure=False)
        self._futures.add(future)
        return future

    def _finished(self, future: Future) -> Future:
        """Wait for a future, and raise its error if it has one. Its result stays on the cluster."""
        workers_seen = time.monotonic()
        while not future.done():
            self._feedback.advance()
            try:
                future.exception(timeout=POLL_SECONDS)
            except distributed.TimeoutError:
                if self._client.status != "running":
                    raise OSError("the connection was lost") from None
                if time.monotonic() - workers_seen < CENSUS_SECONDS:
                    continue
                if self._client.nthreads():
                    workers_seen = time.monotonic()
                elif time.monotonic() - workers_seen > IDLE_SECONDS:
                    raise TerraburnError("The cluster has lost all its workers. Start some and run again.") from None
        if future.status in ("error", "cancelled"):
            future.result()
        return future


def _unobserved(task: Callable[[Advance], Result], _: None) -> Result:
    """A worker has no way to report progress."""
    return task(lambda _fraction: None)


@dataclass
class _BatchTask:
    """Sent to each worker once per pass."""

    task: Callable[[Any], Any]
    collect: Callable[[Iterator[Any]], object]  # Makes the result of a batch from those of its items.
    room: int  # For the chunks that are read, but that the schedule has not foreseen.

    def __call__(self, batch: bytes, *chunks: np.ndarray) -> object:
        """A batch comes as bytes, so the scheduler needs nothing of ours.

        It holds its items, the keys of the chunks that they need, and the keys of the `chunks` that it is handed.
        """
        items, needs, handed = loads(batch)
        store = ChunkStore(MOST_STACK_BYTES, dict.fromkeys(needs, len(items)))
        unplanned = ChunkStore(self.room)

        def with_chunks(item: object) -> object:
            with reading_chunks(unplanned, store, needs):
                return self.task(item)

        with closing(store), closing(unplanned):
            for key, chunk in zip(handed, chunks):
                store.put(key, chunk)
            return self.collect(map(with_chunks, items))


class _ChunkFutures:
    """Holds each chunk from the first batch that needs it to the last. Dask forgets it when that batch has ended."""

    def __init__(self, client: distributed.Client, order: Schedule, batch_size: int, feedback: Feedback) -> None:
        self._client = client
        arrays = [placed.chunks for placed in order.arrays]
        too_deep = {
            array.name
            for array in arrays
            if array.depth > 1
            and array.depth * array.largest_bytes > MOST_STACK_BYTES
            and not distributed.futures_of(array.array)
        }
        self._arrays = {array.name: array for array in arrays if array.name not in too_deep}
        # A task needs no graph for these, since it is sure to be handed all the chunks that it reads.
        unforeseen = [placed for placed in order.arrays if not (placed.offset and placed.chunks.is_read_in_order)]
        self.supplied = set(self._arrays) - {placed.chunks.name for placed in unforeseen}
        self.batches = [
            batch for group in order.groups for batch in _cut(group, len(group.places) if too_deep else batch_size)
        ]
        self._readers = Counter(key for batch in self.batches for key in batch.needs)  # Batches, and tasks.
        self._graph = ChunkGraph(self._arrays.values(), self._readers, feedback)
        self._readers += self._graph.uses
        self._held: dict[Key, Future] = {}

    def take(self, batch: TileGroup) -> tuple[list[Key], list[Future]]:
        """The chunks to hand to a batch. Call it once for each."""
        keys = [key for key in batch.needs if key[0] in self._arrays]
        subgraphs = self._graph.take(keys)
        inputs = [key for subgraph in subgraphs for key in subgraph.inputs]
        if subgraphs:
            tasks = {key: self._held[key] for key in inputs if key in self._held}
            for subgraph in subgraphs:
                tasks |= subgraph.tasks
            ends = [subgraph.key for subgraph in subgraphs]
            self._held.update(zip(ends, self._client.get(tasks, ends, sync=False)))
        futures = [self._held[key] for key in keys]
        for key in keys + inputs:
            self._readers[key] -= 1
            if not self._readers[key]:
                del self._held[key]
        return keys, futures


def _cut(group: TileGroup, size: int) -> Iterator[TileGroup]:
    for start in range(0, len(group.places), size):
        yield TileGroup(group.places[start : start + size], group.needs)
