"""Tile tasks on a Dask cluster, in batches. Dask retries what a dead worker took with it."""

from __future__ import annotations

import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic

import distributed
import numpy as np
from dask.utils import apply
from distributed import Future
from distributed.protocol.pickle import dumps, loads

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..rasters.chunk_store import ChunkStore, visiting
from ..rasters.chunks import leaving_behind
from ..rasters.source import RasterSource
from .cluster_access import check_workers, connected
from .cluster_choice import check_holders
from .cluster_chunks import MOST_STACK_BYTES, ChunkFutures
from .cluster_merging import MergeTree
from .journal import Folded, Folding
from .route import Patch, Route
from .runner import Item, Limit, Part, Result, Runner, fold

IDLE_SECONDS = 60  # How long a run waits for a cluster that has lost all its workers.
POLL_SECONDS = 0.1
CENSUS_SECONDS = 1  # How often the scheduler is asked whether there are still workers.
SPREADING_SECONDS = 0.5  # How long a pass waits for a worker to fetch its task.
MAX_BATCH = 128  # Tiles in one Dask task.
BATCHES_PER_SLOT = 8  # A pass is cut into at least so many for each worker's thread, so that they all end together.
UNDER_WAY_PER_SLOT = 4
# With rasters on Dask, a batch is a whole patch if it can be, so that its chunks go to one worker only. Fewer are
# under way, since each keeps its chunks in memory.
MAX_CHUNKED_BATCH, CHUNKED_UNDER_WAY_PER_SLOT = 256, 2


def _results(task: Callable[[Item], Result], batch: bytes, chunks: Sequence[np.ndarray]) -> Iterator[Result]:
    """A batch comes as bytes, so the scheduler needs nothing of ours.

    It holds its items, the keys of the chunks that they need, and the keys of the `chunks` that it is handed.
    """
    items, needs, handed = loads(batch)
    with closing(ChunkStore(MOST_STACK_BYTES, dict.fromkeys(needs, len(items)))) as store:
        for key, chunk in zip(handed, chunks):
            store.put(key, chunk)
        for item in items:
            with visiting(store, needs):
                result = task(item)
            yield result


@dataclass
class _Mapper(Generic[Item, Result]):
    """Sent to each worker once per pass."""

    task: Callable[[Item], Result]

    def __call__(self, batch: bytes, *chunks: np.ndarray) -> list[Result]:
        return list(_results(self.task, batch, chunks))


@dataclass
class _Reducer(Generic[Item, Part]):
    """As `_Mapper`, but it merges the results of a batch."""

    task: Callable[[Item], Part]
    merge: Callable[[Sequence[Part]], Part]

    def __call__(self, batch: bytes, *chunks: np.ndarray) -> Part:
        return fold(_results(self.task, batch, chunks), self.merge)


class ClusterRunner(Runner):
    is_local = False

    def __init__(self, client: distributed.Client, feedback: Feedback, rasters: Sequence[RasterSource]) -> None:
        self._client, self._feedback, self._rasters = client, feedback, rasters
        worker_threads = client.nthreads().values()
        self.threads: int = min(worker_threads)
        self._slots: int = sum(worker_threads)
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def with_places(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        for places, future in self._batches(_Mapper(task), items, skipped, self._even_size(items)):
            yield from zip(places, future.result())

    def folding(
        self,
        task: Callable[[Item], Part],
        merge: Callable[[Sequence[Part]], Part],
        items: Sequence[Item],
        limit: Limit[Part] | None,
        start: Folded[Part] | None,
    ) -> Folding[Part]:
        """The parts stay on the workers, so only `merge` can tell that they pass the limit."""
        start = start or Folded(0, [], self._even_size(items))
        batches = self._batches(_Reducer(task, merge), items, start.done, start.batch_size)
        levels = [[self._send(part) for part in level] for level in start.levels]
        merged = partial(self._submit, self._send(merge))
        return MergeTree(batches, Folded(start.done, levels, start.batch_size), merged, self._finished)

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return self._finished(self._submit(self._send(partial(_unobserved, task)), None)).result()

    def stop(self) -> None:
        with suppress(OSError):
            if self._client.status == "running":
                self._client.cancel(list(self._futures))

    def _even_size(self, items: Sequence[object]) -> int:
        return max(1, len(items) // (BATCHES_PER_SLOT * self._slots))

    def _batches(
        self, job: Callable[..., object], items: Sequence[object], skipped: int, even_size: int
    ) -> Iterator[tuple[Sequence[int], Future]]:
        """For each batch, once it has finished, the places of its items and its future. The order is fixed."""
        route = Route.of(items, self._rasters, skipped, self._feedback)
        most_under_way = (CHUNKED_UNDER_WAY_PER_SLOT if route else UNDER_WAY_PER_SLOT) * self._slots
        size = min(even_size, MAX_CHUNKED_BATCH if route else MAX_BATCH)
        route = route or Route([], [Patch(range(skipped, len(items)), [])])
        chunks = ChunkFutures(self._client, route, size, self._feedback)
        with leaving_behind(chunks.supplied):
            sent = self._send(job)
        self._spread(sent)

        def submit(batch: Patch) -> Future:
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


@contextmanager
def dask_cluster(
    scheduler: object, rasters: Sequence[RasterSource], folders: Sequence[str], feedback: Feedback
) -> Iterator[ClusterRunner]:
    with connected(scheduler, feedback) as client:
        check_workers(client, rasters, folders)
        check_holders(client, rasters)
        runner = ClusterRunner(client, feedback, rasters)
        try:
            yield runner
        finally:
            runner.stop()
