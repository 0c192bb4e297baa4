"""Running tile tasks: what every runner offers, and how results are folded."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Generic, TypeVar

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..parsing import is_empty, whole_number
from ..rasters.source import RasterSource
from ..shelf import Shelf
from .cluster_choice import default_client
from .journal import Folded, Folding, Journal
from .route import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")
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
    def lasting_shelf(self) -> Shelf | None:
        return self.journal.shelf(self.is_local)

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
        from .threads import local_threads

        return local_threads(threads, feedback, rasters)
    try:
        from .cluster import dask_cluster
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
