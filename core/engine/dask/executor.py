"""The executor of a job that needs Dask: a cluster if there is one, or else threads that compute the chunks."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from ...errors import TerraburnError
from ...feedback import Feedback
from ...parsing import is_empty
from ...rasters.cf.chunks import Chunks, Key, chunks_of
from ...rasters.source import RasterSource
from ..merging import Result
from ..threads import ThreadExecutor
from ..tiling import Item
from .chunks import ChunkGraph, ChunkStore, reading_chunks, room_for, unplanned_reads
from .schedule import schedule

if TYPE_CHECKING:  # It needs the package distributed.
    from .cluster import ClusterExecutor


def needs_dask(scheduler: object, rasters: Sequence[RasterSource]) -> bool:
    return not is_empty(scheduler) or any(map(chunks_of, rasters))


def dask_executor(
    threads: int, scheduler: object, rasters: Sequence[RasterSource], folders: Sequence[str], feedback: Feedback
) -> AbstractContextManager[ThreadExecutor | ClusterExecutor]:
    """The arguments are those of `start_runner`. Without a `scheduler`, the rasters may still belong to a cluster."""
    arrays = list(filter(None, map(chunks_of, rasters)))
    if is_empty(scheduler):
        scheduler = _default_client(arrays)
    if scheduler is None:
        return _chunk_threads(threads, rasters, arrays, feedback)
    try:
        from .cluster import cluster_executor
    except ImportError as error:
        raise TerraburnError(
            f"SCHEDULER needs the Python package distributed ({error}). Install the version that the cluster runs, "
            "or leave SCHEDULER empty."
        ) from error
    return cluster_executor(scheduler, rasters, arrays, folders, feedback)


def _default_client(arrays: Sequence[Chunks]) -> object:
    if not sys.modules.get("distributed"):  # Whoever has a client has imported it.
        return None
    from .client import default_client

    return default_client(arrays)


@contextmanager
def _chunk_threads(
    threads: int, rasters: Sequence[RasterSource], arrays: Sequence[Chunks], feedback: Feedback
) -> Iterator[ThreadExecutor]:
    with unplanned_reads(arrays) as store, closing(_ChunkThreads(threads, feedback, rasters, store)) as executor:
        yield executor


class _ChunkThreads(ThreadExecutor):
    """Each pass has a store, from which its tiles take their chunks."""

    def __init__(
        self, threads: int, feedback: Feedback, rasters: Sequence[RasterSource], unplanned: ChunkStore
    ) -> None:
        super().__init__(threads, feedback)
        self._rasters, self._unplanned = rasters, unplanned
        self._stores: list[ChunkStore] = []

    def results(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        placed, groups = schedule(items, self._rasters, skipped, self._feedback)
        arrays = [one.chunks for one in placed]
        readers: Counter[Key] = Counter()
        for group in groups:
            readers.update(dict.fromkeys(group.needs, len(group.places)))
        store = ChunkStore(room_for(arrays, self.threads), readers, ChunkGraph(arrays, readers, self._feedback))
        self._stores.append(store)
        stacks = {array.name for array in arrays if array.depth > 1}  # Their many chunks wait until they are read.

        def with_chunks(item: Item, needs: list[Key]) -> Result:
            with reading_chunks(self._unplanned, store, needs):
                for key in needs:  # So threads that need the same chunks each compute some, instead of waiting.
                    if key[0] not in stacks:
                        store.start(key)
                return task(item)

        places = (place for group in groups for place in group.places)
        calls = (partial(with_chunks, items[place], group.needs) for group in groups for place in group.places)
        yield from zip(places, self._run_in_order(calls, skipped, len(items)))

    def close(self) -> None:
        super().close()
        for store in self._stores:
            store.close()
