"""Rasters on Dask: their chunks, and computing each of those once."""

from __future__ import annotations

import atexit
import copy
import math
import shutil
import sys
import tempfile
import threading
import uuid
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import TerraburnError
from ...feedback import stop_if_over
from ...gdal_utils import writing
from ...geo.grid import Grid, Window

if TYPE_CHECKING:
    from ...rasters.cf.axes import Axes
    from ...rasters.source import RasterSource


## The Dask tasks behind the chunks of a pass, cut into steps so that no task is run twice.
##
## Chunks may have tasks in common, as when a mask is made from a DEM, an array is rechunked, or its mean is subtracted.
## A *step* computes a chunk, or a result that several tasks use, from the results of other steps.


Key = Any  # Dask's name for a task. A chunk's is a tuple: the name of its array, and its number along each dimension.
Tasks = dict[Hashable, Any]


class Subgraph(NamedTuple):
    key: Key
    tasks: Tasks  # Those that belong to no other step.
    inputs: list[Key]  # Of other steps, each as often as a task here uses it.


class ChunkGraph:
    """Hands out each step once. Not safe for several threads."""

    def __init__(self, tasks: Mapping[Hashable, Any], chunks: Collection[Key]) -> None:
        """`tasks` are all that the chunks need, and no others."""
        from dask.core import get_dependencies, istask

        self._tasks = tasks
        self._inputs_of = {key: tuple(get_dependencies(tasks, key) - {key}) for key in tasks}
        uses = Counter(key for inputs in self._inputs_of.values() for key in inputs)
        # Data that the graph holds, such as an open file or a persisted chunk, costs nothing to use again.
        self.data = {key for key, inputs in self._inputs_of.items() if not inputs and not istask(tasks[key])}
        self._ends = {key for key, count in uses.items() if count > 1 and key not in self.data}.union(chunks)
        self.uses = Counter({key: uses[key] for key in self._ends})  # How many tasks use the result of each step.
        self._waiting = set(self._ends)

    def take(self, keys: Iterable[Key]) -> list[Subgraph]:
        """The steps for these chunks that have not been taken yet, each after those that it needs."""
        steps = []
        pending: list[Key | Subgraph] = list(keys)[::-1]
        while pending:
            item = pending.pop()
            if isinstance(item, Subgraph):
                steps.append(item)
            elif item in self._waiting:
                self._waiting.remove(item)
                step = self._step(item)
                pending += [step, *step.inputs]
        return steps

    def _step(self, end: Key) -> Subgraph:
        step = Subgraph(end, {}, [])
        pending = [end]
        while pending:
            key = pending.pop()
            step.tasks[key] = self._tasks[key]
            for used in self._inputs_of[key]:
                (step.inputs if used in self._ends else pending).append(used)
        return step


def result_of(key: Key, tasks: Tasks) -> Any:
    """Computed on this thread, whatever Dask's default scheduler is."""
    from dask.local import get_sync

    return get_sync(tasks, key)


## Keeping each chunk from the first tile that reads it to the last, so that it is computed once.


SPARE_BYTES = 2**28  # What each thread may keep in memory, beyond two chunks of each array.

current_visit: ContextVar[Visit | None] = ContextVar("visit", default=None)


class _Saved(NamedTuple):
    path: Path


class ChunkStore:
    """Safe to use from several threads. Chunks that must be kept but do not fit in memory wait in temporary files."""

    def __init__(self, room: int, readers: Mapping[Key, int] | None = None, graph: ChunkGraph | None = None) -> None:
        """`room` is in bytes. `readers` tells how many tiles will read each chunk; any other is kept until `close`."""
        self._room, self._graph = room, graph
        self._readers = Counter(readers) + (graph.uses if graph else Counter())
        self._lock = threading.Lock()
        self._results: dict[Key, Future[Any]] = {}
        self._bytes_of: dict[Key, int] = {}  # Of those in memory.
        self._bytes = 0
        self._folder: Path | None = None
        self._unwanted: set[Path] = set()  # Files that are yet to be removed.

    def put(self, key: Key, chunk: np.ndarray) -> None:
        """A chunk that someone else has computed, and keeps in memory anyway."""
        self._results[key] = Future()
        self._results[key].set_result(chunk)

    def get(self, key: Key, array: Chunks) -> np.ndarray:
        self.start(key, array)
        return np.asanyarray(self._result(key))

    def start(self, key: Key, array: Chunks | None = None) -> None:
        """Compute a chunk, unless another thread has begun to. One that is not in the graph comes from its `array`."""
        with self._lock:
            steps = self._graph.take([key]) if self._graph else []
            if array and not steps and key not in self._results:
                steps = [Subgraph(key, array.tasks_of([key]), [])]
            futures: list[Future[Any]] = [self._results.setdefault(step.key, Future()) for step in steps]
        try:
            for step, future in zip(steps, futures):
                stop_if_over()
                inputs = {used: (partial(self._result, used),) for used in step.inputs}
                future.set_result(self._kept(step.key, result_of(step.key, step.tasks | inputs)))
                self.release(step.inputs)
        except BaseException as error:
            for future in futures:
                if not future.done():  # Other threads may be waiting for it.
                    future.set_exception(error)
            raise

    def release(self, keys: Iterable[Key]) -> None:
        """A tile or a step has done with these results."""
        with self._lock:
            for key in keys:
                self._readers[key] -= 1
                if self._readers[key] <= 0:
                    del self._readers[key]
                    self._drop(key)

    def close(self) -> None:
        with self._lock:
            for key in list(self._results):
                self._drop(key)
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)
                if self._folder.exists():  # The traceback of a failed run may still hold a mapped chunk.
                    atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
            self._folder = None
            self._unwanted.clear()

    def _result(self, key: Key) -> Any:
        result = self._results[key].result()
        return np.load(result.path, mmap_mode="r") if isinstance(result, _Saved) else result

    def _drop(self, key: Key) -> None:
        self._bytes -= self._bytes_of.pop(key, 0)
        future = self._results.pop(key, None)
        if future and future.done() and not future.exception() and isinstance(future.result(), _Saved):
            self._unwanted.add(future.result().path)
            self._remove_unwanted()

    def _remove_unwanted(self) -> None:
        """Windows keeps a file for as long as an array maps it, and the result of a later step may be a view of one."""
        for path in list(self._unwanted):
            with suppress(PermissionError):
                path.unlink()
                self._unwanted.remove(path)

    def _kept(self, key: Key, result: Any) -> Any:
        is_plain_array = type(result) is np.ndarray and not result.dtype.hasobject
        if not is_plain_array or (self._graph and key in self._graph.data):
            return result
        with self._lock:
            is_read_once = self._readers[key] == 1  # It will be gone with its tile, or with its batch of bands.
            if is_read_once or self._bytes + result.nbytes <= self._room:
                self._bytes_of[key] = result.nbytes
                self._bytes += result.nbytes
                return result
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="terraburn-"))
            path = self._folder / f"{uuid.uuid4().hex}.npy"
        with writing(str(path)):
            np.save(path, result)
        return _Saved(path)


def room_for(arrays: Iterable[Chunks], threads: int = 1) -> int:
    """The bytes that a store may keep in memory."""
    return 2 * sum(array.largest_bytes for array in arrays) + threads * SPARE_BYTES


class Visit:
    """One tile's use of a store."""

    def __init__(self, store: ChunkStore, needs: Collection[Key]) -> None:
        self.store = store
        self.needs = set(needs)  # The chunks that it has not yet done with.
        self._last_read: dict[str, list[Key]] = {}

    def move_on(self, name: str, keys: list[Key]) -> None:
        """The tile is about to read these chunks of a stack. It goes through the bands once, so earlier ones can go."""
        passed = self.needs.intersection(self._last_read.get(name, [])).difference(keys)
        self._last_read[name] = keys
        self.needs -= passed
        self.store.release(passed)


@contextmanager
def visiting(store: ChunkStore, needs: Collection[Key]) -> Iterator[None]:
    """Within this, the sources that this thread reads take these chunks from the store."""
    visit = Visit(store, needs)
    token = current_visit.set(visit)
    try:
        yield
    finally:
        current_visit.reset(token)
        store.release(visit.needs)


## The chunks of a raster on Dask: where each lies, and how it is computed.


_left_behind: ContextVar[Collection[str]] = ContextVar("left_behind", default=())


class Piece(NamedTuple):
    """A window of some neighbouring bands. A *layer* is a band of the whole array, counted from 0."""

    layers: range
    window: Window
    cells: np.ndarray  # Upright. It may be a view of the user's data.


class Chunks:
    """Picklable. A source on Dask has one as its `chunks`, and a source that wraps another passes that on."""

    def __init__(self, array: Any, axes: Axes, grid: Grid, layers: Sequence[int], title: str) -> None:
        """`array` is the Dask array, `layers` are the bands that were opened, and `title` is for messages."""
        self.array = array
        self.name: str = array.name
        self.grid, self.title = grid, title
        self.largest_bytes: int = math.prod(array.chunksize) * array.dtype.itemsize
        self._axes, self._layers, self._dtype = axes, layers, array.dtype
        sizes = {dim: own[::-1] if dim in axes.flipped else own for dim, own in zip(axes.dims, array.chunks)}
        self._edges = {dim: [0, *accumulate(own)] for dim, own in sizes.items()}
        self.row_edges, self.column_edges = self._edges[axes.y], self._edges[axes.x]
        self._band_dim = max(axes.others, key=axes.size, default="")  # No other has more than one step.
        self._layer_edges = self._edges.get(self._band_dim, [0, 1])
        self._levels = self._levels_of(layers)
        self._own_store = ChunkStore(room_for([self]))  # For reads that no runner has planned.

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "array": None if self.name in _left_behind.get() else self.array, "_own_store": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        self._own_store = ChunkStore(room_for([self]))

    @property
    def depth(self) -> int:
        """How many chunks lie on top of each other in the bands that were opened."""
        return len(self._levels)

    def of_places(self, places: Iterable[int]) -> Chunks:
        """For a source that shows only some of the bands, so that a cluster computes no others."""
        chosen = copy.copy(self)
        chosen._layers = [self._layers[place] for place in places]
        chosen._levels = self._levels_of(chosen._layers)
        return chosen

    def keys_in(self, window: Window) -> list[Key]:
        """Of the chunks that hold a window of the bands that were opened."""
        return [self._key(*position) for position in product(self._levels, *self._rows_and_columns(window))]

    def pieces(self, window: Window, layers: Sequence[int]) -> Iterator[Piece]:
        """The parts of a window, each from one chunk."""
        visit = current_visit.get()
        positions = list(product(self._levels_of(layers), *self._rows_and_columns(window)))
        if visit and self.depth > 1:
            visit.move_on(self.name, [self._key(*position) for position in positions])
        for level, row, column in positions:
            span = range(*self._layer_edges[level : level + 2])
            top, bottom = self.row_edges[row : row + 2]
            left, right = self.column_edges[column : column + 2]
            whole = Window(top, left, bottom - top, right - left)
            if part := whole.overlap(window):
                key = self._key(level, row, column)
                store = visit.store if visit and key in visit.needs else self._own_store
                chunk = self._checked(store.get(key, self), span, whole)
                rows, columns = part.slices_in(whole)
                yield Piece(span, part, self._axes.upright(chunk)[:, rows, columns])

    def tasks_of(self, keys: Iterable[Key]) -> Tasks:
        """All that some chunks need. They are not fused, so that inputs still share what they have in common."""
        return dict(self.array.__dask_graph__().cull(set(keys)))

    def close(self) -> None:
        self._own_store.close()

    def _levels_of(self, layers: Iterable[int]) -> list[int]:
        """A *level* is the number of a chunk along the bands."""
        return sorted({bisect_right(self._layer_edges, layer) - 1 for layer in layers})

    def _rows_and_columns(self, window: Window) -> tuple[range, range]:
        rows = range(bisect_right(self.row_edges, window.top) - 1, bisect_left(self.row_edges, window.bottom))
        first_column = bisect_right(self.column_edges, window.left) - 1
        return rows, range(first_column, bisect_left(self.column_edges, window.right))

    def _key(self, level: int, row: int, column: int) -> Key:
        axes = self._axes
        position = {self._band_dim: level, axes.y: row, axes.x: column}
        for dim in axes.flipped:
            position[dim] = len(self._edges[dim]) - 2 - position[dim]
        return (self.name, *(position.get(dim, 0) for dim in axes.dims))

    def _checked(self, chunk: np.ndarray, span: range, whole: Window) -> np.ndarray:
        """Dask takes a function's word for what it returns."""
        shape = tuple(part.stop - part.start for part in self._axes.index(span, whole))
        if chunk.shape != shape or not np.can_cast(chunk.dtype, self._dtype, "same_kind"):
            raise TerraburnError(
                f"A chunk of '{self.title}' is {chunk.dtype} of the shape {chunk.shape}, but Dask declares it as "
                f"{self._dtype} of the shape {shape}. Correct the dtype or the chunks where the array is made."
            )
        if np.ma.is_masked(chunk):
            raise TerraburnError(
                f"'{self.title}' has chunks that are masked arrays. Fill them with NaN or with its _FillValue, "
                "as dask.array.ma.filled does."
            )
        return np.asarray(chunk)


def chunks_of(source: object) -> Chunks | None:
    """None for a source that is not on Dask."""
    return getattr(source, "chunks", None)


@contextmanager
def leaving_behind(names: Collection[str]) -> Iterator[None]:
    """Within this, the arrays of these names are pickled without their graphs, which may hold all their data."""
    token = _left_behind.set(names)
    try:
        yield
    finally:
        _left_behind.reset(token)


## The cluster that rasters on Dask belong to, whether or not SCHEDULER names it.


def default_client(rasters: Sequence[RasterSource]) -> Any:
    """The client that holds a persisted raster, or else the one that Dask would compute a raster with, or None."""
    distributed = sys.modules.get("distributed")  # Whoever has a client has imported it.
    if distributed is None or not any(chunks_of(raster) for raster in rasters):
        return None
    from dask.base import get_scheduler

    default = getattr(get_scheduler(), "__self__", None)
    holders = list(_holders(rasters).values())
    return next((client for client in [*holders, default] if isinstance(client, distributed.Client)), None)


def check_holders(client: Any, rasters: Sequence[RasterSource]) -> None:
    """Refuse a raster whose chunks are persisted where this client's workers cannot get them."""
    for name, holder in _holders(rasters).items():
        if holder.status != "running" or holder.scheduler_info()["id"] != client.scheduler_info()["id"]:
            raise TerraburnError(
                f"'{name}' is persisted on another Dask cluster, or by a client that is closed. "
                "Persist it on the cluster that is to do the work, or give it without persisting it."
            )


def _holders(rasters: Sequence[RasterSource]) -> dict[str, Any]:
    """By the name of each persisted raster, the client that holds its chunks."""
    from distributed import futures_of

    on_dask = filter(None, map(chunks_of, rasters))
    return {chunks.title: future.client for chunks in on_dask for future in futures_of(chunks.array)[:1]}
