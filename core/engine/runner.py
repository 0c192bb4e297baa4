"""Running a job's tasks, on threads or on a cluster.

A job is a fixed series of *passes* over its tiles. The task of a pass is a pure, picklable function of one tile. The
runner calls it for the tiles in a fixed order, with a bounded number under way, so the number of threads changes no bit
of the result. Only the thread that started the job touches the feedback.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Protocol

from ..feedback import Advance, Feedback
from ..parallel import handing_out
from ..rasters.remote_raster import Downloads, is_on_a_server
from ..rasters.source import RasterSource
from ..scratch import scratch_folder
from ..spill import SpillFolder
from .checkpoint import Checkpoint
from .dask.executor import dask_executor, needs_dask
from .merging import Limit, Merge, MergeState, OnStep, Part, Result
from .threads import WAITING_THREADS, ReadAhead, ThreadExecutor
from .tiling import MAX_AUTOMATIC_BYTES, Item, Tiling, bytes_per_cell

MOST_BYTES_READ_AHEAD = 2**28


class Runner:
    """Each call reports its progress as the feedback's current phase. Work that the checkpoint has is skipped."""

    def __init__(self, executor: Executor, checkpoint: Checkpoint) -> None:
        self.executor, self.checkpoint = executor, checkpoint
        self.threads = executor.threads
        checkpoint.depend_on(executor.kind)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in the order of the items."""
        return _in_order(self._results(task, items))

    def map_in_any_order(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """As `map`, for large results. Chunked rasters set the order of the work, and `map` must hold results back."""
        return map(itemgetter(1), self._results(task, items))

    def reduce(
        self, task: Callable[[Item], Part], merge: Merge[Part], items: Sequence[Item], limit: Limit[Part] | None = None
    ) -> Part:
        """All results merged. Needs at least one item."""
        return self.checkpoint.reduced(len(items), partial(self.executor.reduce, task, merge, items, limit))

    def call(self, task: Callable[[Advance], Result]) -> Result:
        """One long task, which is given a function to report its progress to. No checkpoint keeps its result."""
        return self.executor.call(task)

    @property
    def checkpoint_spill(self) -> SpillFolder | None:
        """Where bytes outlast the run if they are part of a task's result. None without a checkpoint."""
        folder = self.checkpoint.tile_folder
        return self.executor.spill_folder(folder) if folder else None

    def spill_folder(self, scratch: Path) -> SpillFolder:
        """Where tasks put their bytes. It has no folder if they run in this process, and simply return them."""
        return self.executor.spill_folder(self.checkpoint.tile_folder or scratch)

    @contextmanager
    def intermediate_folder(self, scratch: Path) -> Iterator[SpillFolder]:
        """Where tasks put bytes for later tasks to read, always on disk. Only a checkpoint keeps them afterwards."""
        kept = self.checkpoint.tile_folder
        with nullcontext(kept) if kept else scratch_folder(scratch) as folder:
            yield SpillFolder(folder)

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        return self.checkpoint.results(len(items), partial(self.executor.results, task, items))


class Executor(Protocol):
    """Where the tasks of a runner are done."""

    kind: str  # Kinds merge in different orders and keep tiles differently, so none goes on from another's checkpoint.
    threads: int

    def results(
        self, task: Callable[[Item], Result], items: Sequence[Item], skipped: int
    ) -> Iterator[tuple[int, Result]]:
        """Each result with the place of its item, in the fixed order that suits the rasters, less the first few."""

    def reduce(
        self,
        task: Callable[[Item], Part],
        merge: Merge[Part],
        items: Sequence[Item],
        limit: Limit[Part] | None,
        start: MergeState[Part],
        on_step: OnStep,
    ) -> Part:
        """Goes on from `start`, which is empty or comes from an executor of this kind."""

    def call(self, task: Callable[[Advance], Result]) -> Result: ...

    def spill_folder(self, folder: Path) -> SpillFolder:
        """For the bytes of the tasks' results. It may use this folder."""


@contextmanager
def start_runner(
    threads: int,
    scheduler: object,
    rasters: Sequence[RasterSource],
    tiling: Tiling,
    folders: Sequence[str],
    checkpoint: Checkpoint,
    feedback: Feedback,
    reads_again: bool = True,
) -> Iterator[Runner]:
    """Local threads, or a cluster whose workers must see the rasters and folders. Leaving it stops all tasks.

    A job that `reads_again` keeps what it downloads, in the first of the folders if there are any.
    """
    if needs_dask(scheduler, rasters):
        with dask_executor(threads, scheduler, rasters, folders, feedback) as cluster:
            yield Runner(cluster, checkpoint)
        return
    executor = ThreadExecutor(threads, feedback, _read_ahead(rasters, tiling, folders, reads_again))
    with closing(executor), handing_out(executor.start_helpers):
        yield Runner(executor, checkpoint)


def _read_ahead(
    rasters: Sequence[RasterSource], tiling: Tiling, folders: Sequence[str], reads_again: bool
) -> ReadAhead | None:
    if not any(map(is_on_a_server, rasters)):
        return None
    tile_cells = tiling.height * tiling.width
    widest = max(bytes_per_cell(raster.bands[: raster.block.bands]) for raster in rasters)
    all_bands = sum(bytes_per_cell(raster.bands) for raster in rasters)
    tile_bytes = max(tile_cells * widest, min(tile_cells * all_bands, MAX_AUTOMATIC_BYTES))  # Bands come in batches.
    tasks = min(MOST_BYTES_READ_AHEAD // tile_bytes, WAITING_THREADS)
    return ReadAhead(tasks, Downloads(Path(folders[0]) if folders else None, keeps_all=reads_again))


@contextmanager
def local_threads(threads: int, feedback: Feedback) -> Iterator[Runner]:
    """A runner without a checkpoint."""
    with closing(ThreadExecutor(threads, feedback)) as executor:
        yield Runner(executor, Checkpoint(None, feedback))


def thread_count(threads: int | None) -> int:
    """The user's THREADS, or else the number of cores that this process may use."""
    if threads is not None:
        return threads
    if hasattr(os, "sched_getaffinity"):  # Only Linux has it.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_here(tasks: Sequence[Callable[[], Result]], runner: Runner, feedback: Feedback) -> list[Result]:
    """The results of tasks that work on nothing but this process's own memory, while the host is kept informed.

    They use the runner's threads if it has any, so that its tiles can reuse the memory that they have freed.
    They touch no file, so a cancelled run does not wait for them. No checkpoint keeps their results.
    """
    if isinstance(runner.executor, ThreadExecutor):
        return runner.executor.run_in_memory(tasks)
    with closing(ThreadExecutor(thread_count(None), feedback)) as here:
        return here.run_in_memory(tasks)


def run_one_here(task: Callable[[], Result], runner: Runner, feedback: Feedback) -> Result:
    (result,) = run_here([task], runner, feedback)
    return result


def _in_order(results: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """Results that come with their places, by place. Those that come early wait in memory."""
    early: dict[int, Result] = {}
    due = 0
    for place, result in results:
        early[place] = result
        while due in early:
            yield early.pop(due)
            due += 1
