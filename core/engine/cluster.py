"""Tile tasks on a Dask cluster, in batches. Dask retries what a dead worker took with it."""

from __future__ import annotations

import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic

import distributed
from dask.utils import apply
from distributed import Future
from distributed.protocol.pickle import dumps, loads

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..rasters.source import RasterSource
from .cluster_access import check_workers, connected
from .runner import Item, Part, Result, fold

IDLE_SECONDS = 60  # How long a run waits for a cluster that has lost all its workers.
POLL_SECONDS = 0.1
MAX_BATCH = 32  # Tiles in one Dask task.
BATCHES_PER_SLOT = 8  # A pass is cut into at least so many for each worker's thread, so that they all end together.
UNDER_WAY_PER_SLOT = 4
FAN_IN = 8  # How many results one task merges.


@dataclass
class _Mapper(Generic[Item, Result]):
    """Sent to each worker once per pass. Its items come as bytes, so the scheduler needs nothing of ours."""

    task: Callable[[Item], Result]

    def __call__(self, batch: bytes) -> list[Result]:
        return [self.task(item) for item in loads(batch)]


@dataclass
class _Reducer(Generic[Item, Part]):
    """As `_Mapper`, but it merges the results of a batch."""

    task: Callable[[Item], Part]
    merge: Callable[[Sequence[Part]], Part]

    def __call__(self, batch: bytes) -> Part:
        return fold(map(self.task, loads(batch)), self.merge)


class ClusterRunner:
    """A `Runner`."""

    is_local = False

    def __init__(self, client: distributed.Client, feedback: Feedback) -> None:
        self._client, self._feedback = client, feedback
        worker_threads = client.nthreads().values()
        self.threads: int = min(worker_threads)
        self._slots: int = sum(worker_threads)
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        for batch in self._batches(_Mapper(task), items):
            yield from batch.result()

    def reduce(
        self, task: Callable[[Item], Part], merge: Callable[[Sequence[Part]], Part], items: Sequence[Item]
    ) -> Part:
        merger = self._send(merge)
        # A tree of merges grows as batches finish. Each level holds the results that wait for enough of their like.
        levels: list[list[Future]] = []
        for future in self._batches(_Reducer(task, merge), items):
            for level in levels:
                level.append(future)
                if len(level) < FAN_IN:
                    break
                future = self._submit(merger, level.copy())
                level.clear()
            else:
                levels.append([future])
        oldest_first = [future for level in reversed(levels) for future in level]
        return self._finished(self._submit(merger, oldest_first)).result()

    def call(self, task: Callable[[Advance], Result]) -> Result:
        return self._finished(self._submit(self._send(partial(_unobserved, task)), None)).result()

    def stop(self) -> None:
        with suppress(OSError):
            if self._client.status == "running":
                self._client.cancel(list(self._futures))

    def _batches(self, job: Callable[[bytes], object], items: Sequence[object]) -> Iterator[Future]:
        """A future for each batch, in order, each once it has finished."""
        sent = self._send(job)
        size = max(1, min(MAX_BATCH, len(items) // (BATCHES_PER_SLOT * self._slots)))
        starts = range(0, len(items), size)
        under_way: deque[Future] = deque()
        for done in range(len(starts)):
            first_unsent = done + len(under_way)
            for start in starts[first_unsent : done + UNDER_WAY_PER_SLOT * self._slots]:
                under_way.append(self._submit(sent, dumps(items[start : start + size])))
            oldest = self._finished(under_way.popleft())
            self._feedback.advance((done + 1) / len(starts))
            yield oldest

    def _send(self, function: Callable[..., object]) -> Future:
        # A task rather than scattered data, so that it can be made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(loads, dumps(function), pure=False)

    def _submit(self, function: Future, argument: object) -> Future:
        future = self._client.submit(apply, function, [argument], pure=False)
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
        runner = ClusterRunner(client, feedback)
        try:
            yield runner
        finally:
            runner.stop()
