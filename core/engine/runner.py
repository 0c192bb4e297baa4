"""Running tile tasks: what every runner offers, and how results are folded."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..parsing import is_empty, whole_number
from ..rasters.source import RasterSource
from .cluster_choice import default_client

Item = TypeVar("Item")
Result = TypeVar("Result")
Part = TypeVar("Part", bound=Sized)

MAX_THREADS = 1024
# Parts are merged once there are this many of them, or of their rows.
BULK_PARTS, BULK_ROWS = 256, 2**21


class Runner(Protocol):
    """Tasks are picklable and pure. Each call reports its progress as the feedback's current phase."""

    threads: int
    is_local: bool

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in the order of the items, with a bounded number under way."""

    def map_in_any_order(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """As `map`, for large results. Rasters on Dask set the order of the work, and `map` must hold results back."""

    def reduce(
        self, task: Callable[[Item], Part], merge: Callable[[Sequence[Part]], Part], items: Sequence[Item]
    ) -> Part:
        """All results merged, in a way that does not depend on the threads. Needs at least one item."""

    def call(self, task: Callable[[Advance], Result]) -> Result:
        """One long task, which is given a function to report its progress to."""


def thread_count(threads: object) -> int:
    """The user's THREADS, or else the number of cores that this process may use."""
    if threads is not None:
        return whole_number("THREADS", threads, 1, MAX_THREADS)
    if hasattr(os, "sched_getaffinity"):  # Only Linux has it.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_runner(
    threads: int, scheduler: object, rasters: Sequence[RasterSource], folders: Sequence[str], feedback: Feedback
) -> AbstractContextManager[Runner]:
    """Local threads, or a cluster whose workers must see the rasters and folders. Leaving it stops all tasks."""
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


def fold(parts: Iterable[Part], merge: Callable[[Sequence[Part]], Part]) -> Part:
    """Merge in bulk, and then only results of like size, so that no row is merged often."""
    merged: list[Part] = []  # Each is more than twice as large as the next.
    fresh: list[Part] = []
    rows = 0  # Of the fresh parts.
    for part in parts:
        fresh.append(part)
        rows += len(part)
        if len(fresh) >= BULK_PARTS or rows >= BULK_ROWS:
            merged.append(merge(fresh))
            fresh = []
            rows = 0
            while len(merged) > 1 and len(merged[-2]) <= 2 * len(merged[-1]):
                merged[-2:] = [merge(merged[-2:])]
    return merge(merged + fresh)
