"""The chunks of an array that is computed a chunk at a time, as those of Dask are: where each lies, and reading them.

A source that has such an array exposes it as `chunks`, and a source that wraps another passes that on. When a chunk is
computed, and for how long it is kept, is up to whoever sets `chunk_reader`.
"""

from __future__ import annotations

import copy
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import TerraburnError
from ...geo.grid import Grid, Window

if TYPE_CHECKING:
    from .axes import Axes

Key = Any  # Of a chunk, it is a tuple: the name of its array, and its number along each dimension.
ChunkReader = Callable[["Chunks", list[Key]], Iterator[np.ndarray]]  # Gives the chunks of one read, one by one.

chunk_reader: ContextVar[ChunkReader | None] = ContextVar("chunk_reader", default=None)
_left_behind: ContextVar[Collection[str]] = ContextVar("left_behind", default=())


class Piece(NamedTuple):
    """A window of some neighbouring bands. A *layer* is a band of the whole array, counted from 0."""

    layers: range
    window: Window
    cells: np.ndarray  # Upright. It may be a view of the user's data.


class Chunks:
    """Picklable. A *level* is the number of a chunk along the bands."""

    def __init__(self, array: Any, axes: Axes, grid: Grid, layers: Sequence[int], title: str) -> None:
        """`layers` are the bands that were opened, and `title` is for messages."""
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
        self.is_read_in_order = True  # Whether a tile reads only its own window, and passes through the bands once.

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "array": None if self.name in _left_behind.get() else self.array}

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
        parts = {}
        for level, row, column in product(self._levels_of(layers), *self._rows_and_columns(window)):
            top, bottom = self.row_edges[row : row + 2]
            left, right = self.column_edges[column : column + 2]
            whole = Window(top, left, bottom - top, right - left)
            if part := whole.overlap(window):
                parts[self._key(level, row, column)] = range(*self._layer_edges[level : level + 2]), whole, part
        read = chunk_reader.get() or _computed_now
        for (span, whole, part), chunk in zip(parts.values(), read(self, list(parts))):
            rows, columns = part.slices_in(whole)
            yield Piece(span, part, self._axes.upright(self._checked(chunk, span, whole))[:, rows, columns])

    def _levels_of(self, layers: Iterable[int]) -> list[int]:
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
    """None for a source that has none."""
    return getattr(source, "chunks", None)


@contextmanager
def leaving_behind(names: Collection[str]) -> Iterator[None]:
    """Within this, the arrays of these names are pickled without their graphs, which may hold all their data."""
    token = _left_behind.set(names)
    try:
        yield
    finally:
        _left_behind.reset(token)


def _computed_now(chunks: Chunks, keys: list[Key]) -> Iterator[np.ndarray]:
    """For a read outside a runner. Nothing is kept, so a second read computes the chunks again."""
    return (chunks.array.blocks[key[1:]].compute(scheduler="synchronous") for key in keys)
