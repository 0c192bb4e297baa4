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
from typing import Any

import distributed
from dask.utils import apply
from distributed.protocol.pickle import dumps, loads

from ..errors import TerraburnError
from ..feedback import Feedback
from ..rasters.gdal_raster import Raster
from .cluster_access import check_workers, connected
from .runner import Item, Part, Result, fold

IDLE_SECONDS = 60  # How long a run waits for a cluster that has lost all its workers.
POLL_SECONDS = 0.1
MAX_BATCH = 32
FAN_IN = 8


@dataclass
class _Job:
    """Sent to each worker once per pass. Its arguments come as bytes, so the scheduler needs nothing of ours."""

    task: Callable[[Any], Any]
    merge: Callable[[Sequence[Any]], Any] | None

    def __call__(self, batch: bytes) -> Any:
        results = map(self.task, loads(batch))
        return fold(results, self.merge) if self.merge else list(results)


class ClusterRunner:
    is_local = False

    def __init__(self, client: Any, feedback: Feedback) -> None:
        self._client, self._feedback = client, feedback
        worker_threads = client.nthreads().values()
        self.threads, self._slots = min(worker_threads), sum(worker_threads)
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        for batch in self._batches(_Job(task, None), items):
            yield from self._result(batch)

    def reduce(
        self, task: Callable[[Item], Part], merge: Callable[[Sequence[Part]], Part], items: Sequence[Item]
    ) -> Part:
        merger = self._send(merge)
        levels: list[list[Any]] = [[] for _ in range(16)]  # A tree of merges, grown as batches finish.
        for future in self._batches(_Job(task, merge), items):
            for level in levels:
                level.append(future)
                if len(level) < FAN_IN:
                    break
                future = self._submit(merger, level.copy())
                level.clear()
        result: Part = self._result(self._submit(merger, [future for level in reversed(levels) for future in level]))
        return result

    def call(self, task: Callable[[Callable[[float], None]], Result]) -> Result:
        result: Result = self._result(self._submit(self._send(partial(_unobserved, task)), None))
        return result

    def stop(self) -> None:
        with suppress(OSError):
            if self._client.status == "running":
                self._client.cancel(list(self._futures))

    def _batches(self, job: _Job, items: Sequence[Any]) -> Iterator[Any]:
        """Futures in order, each once it has finished."""
        sent = self._send(job)
        size = max(1, min(MAX_BATCH, len(items) // (8 * self._slots)))
        starts = range(0, len(items), size)
        under_way: deque[Any] = deque()
        for done in range(len(starts)):
            for start in starts[done + len(under_way) : done + 4 * self._slots]:
                under_way.append(self._submit(sent, dumps(items[start : start + size])))
            self._wait(under_way[0])
            self._feedback.advance((done + 1) / len(starts))
            yield under_way.popleft()

    def _send(self, function: Callable[..., Any]) -> Any:
        # A task rather than scattered data, so that it can be made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(loads, dumps(function), pure=False)

    def _submit(self, function: Any, argument: Any) -> Any:
        future = self._client.submit(apply, function, [argument], pure=False)
        self._futures.add(future)
        return future

    def _wait(self, future: Any) -> None:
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

    def _result(self, future: Any) -> Any:
        self._wait(future)
        return future.result()


def _unobserved(task: Callable[[Callable[[float], None]], Result], _: None) -> Result:
    return task(lambda _fraction: None)


@contextmanager
def dask_cluster(
    scheduler: Any, rasters: Sequence[Raster], folders: Sequence[str], feedback: Feedback
) -> Iterator[ClusterRunner]:
    with connected(scheduler, feedback) as client:
        check_workers(client, rasters, folders)
        runner = ClusterRunner(client, feedback)
        try:
            yield runner
        finally:
            runner.stop()
