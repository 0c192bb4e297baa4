"""Tile tasks on a Dask cluster, in batches. Dask retries what a dead worker took with it."""

from __future__ import annotations

import importlib.util
import json
import os
import threading
import time
import warnings
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import CancelledError, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic

import distributed
import numpy as np
from dask.utils import apply
from distributed import Future
from distributed.protocol.pickle import dumps, loads

from ...address import Address
from ...errors import TerraburnError
from ...feedback import Advance, Feedback
from ...installation import PACKAGE, VERSION, checksum, require_gdal_and_numpy, require_numba
from ...parameters import file_name
from ...rasters.opening import open_raster
from ...rasters.source import RasterSource
from ..runner import Folded, Folding, Item, Limit, Part, Result, Runner, fold
from .chunks import ChunkStore, Key, check_holders, leaving_behind, visiting
from .route import Patch, Route, graph_of

## Reaching a Dask cluster, and making sure before any work that its workers can do the job.


CONNECT_SECONDS = 5


@contextmanager
def connected(scheduler: object, feedback: Feedback) -> Iterator[distributed.Client]:
    """A client for an address or a scheduler file. One that the caller brought stays open."""
    is_theirs = isinstance(scheduler, distributed.Client)
    client: distributed.Client = scheduler if is_theirs else _connect(_address(scheduler), feedback)
    try:
        if client.status != "running":
            raise OSError(f"its client is {client.status}")
        yield client
    except (OSError, CancelledError, distributed.KilledWorker) as error:
        raise TerraburnError(
            f"The Dask cluster failed: {str(error).rstrip('.')}. Check the logs of its scheduler and workers."
        ) from error
    finally:
        if not is_theirs:
            client.close()


def check_workers(client: distributed.Client, rasters: Sequence[RasterSource], folders: Sequence[str]) -> None:
    """Refuse a cluster whose workers lack this release, or cannot read the rasters or write to the folders."""
    _check_releases(client)
    shapes = {raster.file.address: raster.grid.window.shape for raster in rasters if raster.file}
    for worker, unseen in client.run(_first_unseen, shapes, list(folders)).items():
        if unseen:
            raise TerraburnError(
                f"The Dask worker {worker} cannot {unseen}. Inputs, the output folder and CHECKPOINT must have the "
                "same paths on every machine, as on a shared drive."
            )


def _check_releases(client: distributed.Client) -> None:
    # First with the standard library alone, since a worker cannot even unpack a task of a package it lacks.
    found = client.run(importlib.util.find_spec, PACKAGE)
    if not found:
        raise TerraburnError("The Dask cluster has no workers. Start some with 'dask worker' and run again.")
    install = f"Install {PACKAGE} {VERSION}, the same release as here, beside GDAL and restart the worker."
    for worker, spec in found.items():
        if spec is None:
            raise TerraburnError(f"The Dask worker {worker} cannot import {PACKAGE}. {install}")
    try:
        releases = client.run(_release)
    except Exception as error:  # Whatever an import raises over there.
        raise TerraburnError(f"A Dask worker cannot load {PACKAGE} ({error}). {install}") from error
    for worker, release in releases.items():
        if release != _release():
            raise TerraburnError(f"The Dask worker {worker} runs {release}, but this is {_release()}. {install}")


def _release() -> str:
    require_gdal_and_numpy()
    require_numba()
    return f"{PACKAGE} {VERSION} (source {checksum()})"


def _first_unseen(shapes: dict[Address, tuple[int, int]], folders: list[str]) -> str | None:
    """Runs on a worker. In words, the first thing that it cannot do."""
    for address, shape in shapes.items():
        try:
            if open_raster(address, 1).grid.window.shape != shape:
                return f"see the same raster at '{address}'"
        except TerraburnError:
            return f"open '{address}'"
    for folder in folders:
        if not os.access(folder, os.W_OK):
            return f"write to '{Path(folder).parent}'"
    return None


def _address(scheduler: object) -> str:
    given = file_name("SCHEDULER", scheduler).strip()
    has_a_host = ":" in given[2:]  # A drive letter is none.
    if has_a_host and not os.path.isfile(given):
        return given
    try:
        return str(json.loads(Path(given).read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TerraburnError(
            f"SCHEDULER '{given}' is neither an address such as tcp://host:8786 nor a Dask scheduler file."
        ) from error


def _connect(address: str, feedback: Feedback) -> distributed.Client:
    """On a thread that can be left behind: Dask waits for ever on a port that accepts but does not answer."""
    attempt: futures.Future[distributed.Client] = futures.Future()

    def connect() -> None:
        try:
            attempt.set_result(distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            attempt.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    deadline = time.monotonic() + CONNECT_SECONDS
    try:
        while wait([attempt], 0.1).not_done and time.monotonic() < deadline:
            feedback.advance()
        if attempt.done() and not attempt.exception():
            return attempt.result()
        cause = attempt.exception() if attempt.done() else f"waited {CONNECT_SECONDS} seconds"
        raise TerraburnError(
            f"No Dask scheduler answered at '{address}' ({cause}). "
            "Check SCHEDULER, or leave it empty to run on this computer."
        )
    except BaseException:
        attempt.add_done_callback(_close_late)
        raise


def _close_late(attempt: futures.Future[distributed.Client]) -> None:
    if not attempt.exception():
        attempt.result().close()


## Rasters on Dask, on a cluster. Its workers compute the chunks and keep them, and the client holds only futures.


# A Dask task has all its arguments in memory. So a task computes a stack of chunks that is larger than this by itself,
# as it goes through the bands.
MOST_STACK_BYTES = 2**30


class ChunkFutures:
    """Holds each chunk from the first batch that needs it to the last. Dask forgets it when that batch has ended."""

    def __init__(self, client: distributed.Client, route: Route, batch_size: int, feedback: Feedback) -> None:
        self._client = client
        arrays = [placed.chunks for placed in route.arrays]
        too_deep = {
            array.name
            for array in arrays
            if array.depth > 1
            and array.depth * array.largest_bytes > MOST_STACK_BYTES
            and not distributed.futures_of(array.array)
        }
        self._arrays = {array.name: array for array in arrays if array.name not in too_deep}
        # A task needs no graph for these, since it is sure to be handed all the chunks that it reads.
        self.supplied = set(self._arrays) - {placed.chunks.name for placed in route.arrays if not placed.offset}
        self.batches = [
            batch for patch in route.patches for batch in _cut(patch, len(patch.places) if too_deep else batch_size)
        ]
        self._readers = Counter(key for batch in self.batches for key in batch.needs)  # Batches, and tasks.
        self._graph = graph_of(self._arrays.values(), self._readers, feedback)
        self._readers += self._graph.uses
        self._held: dict[Key, Future] = {}

    def take(self, batch: Patch) -> tuple[list[Key], list[Future]]:
        """The chunks to hand to a batch. Call it once for each."""
        keys = [key for key in batch.needs if key[0] in self._arrays]
        steps = self._graph.take(keys)
        inputs = [key for step in steps for key in step.inputs]
        if steps:
            tasks = {key: self._held[key] for key in inputs if key in self._held}
            for step in steps:
                tasks |= step.tasks
            ends = [step.key for step in steps]
            self._held.update(zip(ends, self._client.get(tasks, ends, sync=False)))
        futures = [self._held[key] for key in keys]
        for key in keys + inputs:
            self._readers[key] -= 1
            if not self._readers[key]:
                del self._held[key]
        return keys, futures


def _cut(patch: Patch, size: int) -> Iterator[Patch]:
    for start in range(0, len(patch.places), size):
        yield Patch(patch.places[start : start + size], patch.needs)


## Merging the results of a cluster's batches on its workers, in a fixed order. The client holds only futures.


FAN_IN = 8  # How many results one task merges.
PATIENCE_SECONDS = 2  # How long a cancelled run waits for the merges under way, to keep them in its checkpoint.


@dataclass
class MergeTree:
    """A `Folding`. The tree grows as batches finish. A level holds the results that wait for more of their like."""

    batches: Iterator[tuple[Sequence[int], Future]]
    futures: Folded[Future]
    merged: Callable[[list[Future]], Future]
    finished: Callable[[Future], Future]  # Waits for one, and raises if it fails or the run is cancelled.

    def steps(self) -> Iterator[None]:
        for places, future in self.batches:
            self._add(future)
            self.futures.done += len(places)
            yield

    def state(self) -> Folded[Any]:
        with suppress(distributed.TimeoutError):
            for future in self._oldest_first():
                future.exception(timeout=PATIENCE_SECONDS)
        levels = [[self.finished(future).result() for future in level] for level in self.futures.levels]
        return replace(self.futures, levels=levels)

    def result(self) -> Any:
        return self.finished(self.merged(self._oldest_first())).result()

    def _add(self, future: Future) -> None:
        for level in self.futures.levels:
            level.append(future)
            if len(level) < FAN_IN:
                return
            future = self.merged(level.copy())
            level.clear()
        self.futures.levels.append([future])

    def _oldest_first(self) -> list[Future]:
        return [future for level in reversed(self.futures.levels) for future in level]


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
