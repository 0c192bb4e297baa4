"""Merging the results of a cluster's batches on its workers, in a fixed order. The client holds only futures."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import distributed
from distributed import Future

from .journal import Folded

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
