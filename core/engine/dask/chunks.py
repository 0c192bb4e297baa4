"""Computing each chunk of a Dask array once in a pass, and keeping it from the first tile that reads it to the last.

Chunks may have tasks in common, as when a mask is made from a DEM, an array is rechunked, or its mean is subtracted. So
Dask's graph is cut into *subgraphs*. Each computes a chunk, or a result that several tasks use, from those of others.

Dask could schedule the tiles itself, as further tasks of one graph. But a task holds all its chunks at once, and on
threads Dask spills nothing. On two threads, that took 1.3 times the memory for a slice of flox's large example, 3.4
times for 2.4 GB less their mean, and 6.9 times for 365 bands with a chunk each. The last two grow with the array.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...feedback import Feedback, stop_if_over
from ...rasters.cf.chunks import Chunks, Key, chunk_reader
from ...spill import SpilledArray, SpilledArrays

SPARE_BYTES = 2**28  # What each thread may keep in memory, beyond two chunks of each array.

Tasks = dict[Hashable, Any]


class ChunkStore:
    """Safe to use from several threads. Chunks that must be kept but do not fit in memory are spilled."""

    def __init__(
        self,
        room: int,
        readers: Mapping[Key, int] | None = None,
        graph: ChunkGraph | None = None,
        compute: Callable[[Tasks, Key], Any] | None = None,
    ) -> None:
        """`room` is in bytes. `readers` tells how many tiles will read each chunk; any other is kept until `close`."""
        self._room, self._graph, self._compute = room, graph, compute or _compute_here
        self._readers = Counter(readers) + (graph.uses if graph else Counter())
        self._lock = threading.Lock()
        self._results: dict[Key, Future[Any]] = {}
        self._bytes_of: dict[Key, int] = {}  # Of those in memory.
        self._bytes = 0
        self._spilled = SpilledArrays()

    def put(self, key: Key, chunk: np.ndarray) -> None:
        """A chunk that someone else has computed, and keeps in memory anyway."""
        self._results[key] = Future()
        self._results[key].set_result(chunk)

    def get(self, key: Key, tasks_for: Callable[[list[Key]], Tasks]) -> np.ndarray:
        self.start(key, tasks_for)
        return np.asanyarray(self._result(key))

    def start(self, key: Key, tasks_for: Callable[[list[Key]], Tasks] | None = None) -> None:
        """Compute a chunk, unless another thread has begun to. The function serves one that is not in the graph."""
        with self._lock:
            subgraphs = self._graph.take([key]) if self._graph else []
            if tasks_for and not subgraphs and key not in self._results:
                subgraphs = [Subgraph(key, tasks_for([key]), [])]
            futures = [self._results.setdefault(subgraph.key, Future()) for subgraph in subgraphs]
        try:
            for subgraph, future in zip(subgraphs, futures):
                stop_if_over()
                inputs = {used: (partial(self._result, used),) for used in subgraph.inputs}
                future.set_result(self._kept(subgraph.key, self._compute(subgraph.tasks | inputs, subgraph.key)))
                self.release(subgraph.inputs)
        except BaseException as error:
            for future in futures:
                if not future.done():  # Other threads may be waiting for it.
                    future.set_exception(error)
            raise

    def release(self, keys: Iterable[Key]) -> None:
        """A tile or a subgraph has done with these results."""
        with self._lock:
            for key in keys:
                self._readers[key] -= 1
                if self._readers[key] <= 0:
                    del self._readers[key]
                    self._drop(key)

    def close(self) -> None:
        with self._lock:
            self._results.clear()
            self._spilled.close()

    def _result(self, key: Key) -> Any:
        result = self._results[key].result()
        return result.mapped() if isinstance(result, SpilledArray) else result

    def _drop(self, key: Key) -> None:
        self._bytes -= self._bytes_of.pop(key, 0)
        future = self._results.pop(key, None)
        if future and future.done() and not future.exception() and isinstance(future.result(), SpilledArray):
            self._spilled.remove(future.result())

    def _kept(self, key: Key, result: Any) -> Any:
        is_plain_array = type(result) is np.ndarray and not result.dtype.hasobject
        if not is_plain_array or (self._graph and key in self._graph.data):
            return result
        with self._lock:
            is_read_once = self._readers[key] == 1  # It will be gone with its tile, or with its batch of bands.
            if is_read_once or self._bytes + result.nbytes <= self._room:
                self._bytes_of[key] = result.nbytes
                self._bytes += result.nbytes
                return result
        return self._spilled.add(result)


@contextmanager
def unplanned_reads(
    arrays: Iterable[Chunks], compute: Callable[[Tasks, Key], Any] | None = None
) -> Iterator[ChunkStore]:
    """A store for the reads that no pass has planned, such as those of the job's own thread between two passes."""
    with closing(ChunkStore(room_for(arrays), compute=compute)) as store, reading_chunks(store):
        yield store


def room_for(arrays: Iterable[Chunks], threads: int = 1) -> int:
    """The bytes that a store may keep in memory."""
    return 2 * sum(array.largest_bytes for array in arrays) + threads * SPARE_BYTES


@contextmanager
def reading_chunks(
    unplanned: ChunkStore, planned: ChunkStore | None = None, needs: Iterable[Key] = ()
) -> Iterator[None]:
    """Within this, the sources that this thread reads take their chunks from these stores.

    `needs` are the chunks for which `planned` has counted one tile as a reader. They are released at the end, or
    those of a stack as soon as the tile has passed them: it goes through the bands once.
    """
    store = planned or unplanned
    held = set(needs)
    last_read: dict[str, list[Key]] = {}

    def read(chunks: Chunks, keys: list[Key]) -> Iterator[np.ndarray]:
        if chunks.depth > 1:
            passed = held.intersection(last_read.get(chunks.name, [])).difference(keys)
            last_read[chunks.name] = keys
            held.difference_update(passed)
            store.release(passed)
        for key in keys:
            yield (store if key in held else unplanned).get(key, partial(_tasks_of, chunks))

    token = chunk_reader.set(read)
    try:
        yield
    finally:
        chunk_reader.reset(token)
        store.release(held)


class Subgraph(NamedTuple):
    key: Key
    tasks: Tasks  # Those that belong to no other subgraph.
    inputs: list[Key]  # Of other subgraphs, each as often as a task here uses it.


class ChunkGraph:
    """Hands out each subgraph once. Not safe for several threads."""

    def __init__(self, arrays: Iterable[Chunks], keys: Iterable[Key], feedback: Feedback) -> None:
        """For those of the chunks that belong to these arrays."""
        from dask.core import get_dependencies, istask

        by_name = {array.name: array for array in arrays}
        wanted = [key for key in keys if key[0] in by_name]
        tasks: Tasks = {}
        for name, array in by_name.items():
            feedback.advance()
            if own := [key for key in wanted if key[0] == name]:
                tasks |= _tasks_of(array, own)
        self._tasks = tasks
        self._inputs_of = {key: tuple(get_dependencies(tasks, key) - {key}) for key in tasks}
        uses = Counter(key for inputs in self._inputs_of.values() for key in inputs)
        # Data that the graph holds, such as an open file or a persisted chunk, costs nothing to use again.
        self.data = {key for key, inputs in self._inputs_of.items() if not inputs and not istask(tasks[key])}
        self._ends = {key for key, count in uses.items() if count > 1 and key not in self.data}.union(wanted)
        self.uses = Counter({key: uses[key] for key in self._ends})  # How many tasks use the result of each subgraph.
        self._waiting = set(self._ends)

    def take(self, keys: Iterable[Key]) -> list[Subgraph]:
        """The subgraphs for these chunks that have not been taken yet, each after those that it needs."""
        subgraphs = []
        pending: list[Key | Subgraph] = list(keys)[::-1]
        while pending:
            item = pending.pop()
            if isinstance(item, Subgraph):
                subgraphs.append(item)
            elif item in self._waiting:
                self._waiting.remove(item)
                subgraph = self._subgraph(item)
                pending += [subgraph, *subgraph.inputs]
        return subgraphs

    def _subgraph(self, end: Key) -> Subgraph:
        subgraph = Subgraph(end, {}, [])
        pending = [end]
        while pending:
            key = pending.pop()
            subgraph.tasks[key] = self._tasks[key]
            for used in self._inputs_of[key]:
                (subgraph.inputs if used in self._ends else pending).append(used)
        return subgraph


def _compute_here(tasks: Tasks, key: Key) -> Any:
    """On this thread, whatever Dask's default scheduler is."""
    from dask.local import get_sync

    return get_sync(tasks, key)


def _tasks_of(chunks: Chunks, keys: Iterable[Key]) -> Tasks:
    """All that some chunks need. They are not fused, so that inputs still share what they have in common."""
    return dict(chunks.array.__dask_graph__().cull(set(keys)))
