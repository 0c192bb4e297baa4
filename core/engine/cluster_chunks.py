"""Rasters on Dask, on a cluster. Its workers compute the chunks and keep them, and the client holds only futures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import distributed
from distributed import Future

from ..feedback import Feedback
from ..rasters.chunk_graph import Key
from .route import Patch, Route, graph_of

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
