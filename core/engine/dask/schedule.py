"""The order in which a pass takes its tiles when rasters are on Dask, and the chunks that each tile needs.

Tiles that need the same chunks are taken one after the other, so that a chunk is soon done with.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...feedback import Feedback
from ...geo.grid import Grid, Window
from ...rasters.align import Placement
from ...rasters.cf.chunks import Chunks, Key, chunks_of
from ...rasters.source import RasterSource
from ..tiling import LazyTiles, Tile, Tiling

RESAMPLING_MARGIN = 3  # Cells around a window that interpolating may look at.


class TileGroup(NamedTuple):
    """Tiles that need the same chunks."""

    places: Sequence[int]  # Among the items of the pass.
    needs: list[Key]


class Schedule(NamedTuple):
    arrays: list[PlacedChunks]
    groups: list[TileGroup]


def schedule(items: Sequence[object], sources: Sequence[RasterSource], skipped: int, feedback: Feedback) -> Schedule:
    """Without its first `skipped` items. They stay in their order if no source is on Dask, or they are no tiles."""
    if isinstance(items, LazyTiles) and items.reading is not None:
        sources = items.reading
    on_dask = [(source, chunks) for source in sources if (chunks := chunks_of(source))]
    tiling, indexes = _tiles_of(items) if on_dask and len(items) else (None, [])
    if tiling is None or tiling.grid is None:
        return Schedule([], [TileGroup(range(skipped, len(items)), [])])
    arrays = [PlacedChunks(source, chunks, tiling.grid) for source, chunks in on_dask]
    groups, halo = [], items.halo if isinstance(items, LazyTiles) else 0
    for all_places in np.arange(len(indexes))[:, None] if halo else _grouped(np.array(indexes), tiling, arrays):
        feedback.advance()
        places = all_places[skipped:]
        skipped = max(skipped - len(all_places), 0)
        if not len(places):
            continue
        window = tiling.window(indexes[places[0]]).grown(halo)
        needs = dict.fromkeys(key for array in arrays for key in array.keys_under(window))
        groups.append(TileGroup(places.tolist(), list(needs)))
    return Schedule(arrays, groups)


class PlacedChunks:
    """The chunks of a source, as they lie on the job's grid."""

    def __init__(self, source: RasterSource, chunks: Chunks, grid: Grid) -> None:
        self.chunks = chunks
        self._placement = Placement(chunks.grid, grid, source.operation)
        self.offset = self._placement.window_offset()  # None unless its cells are those of the job, in the same order.

    def keys_under(self, window: Window) -> list[Key]:
        own = window.moved(*self.offset) if self.offset else self._around(window)
        inside = own.overlap(self.chunks.grid.window)
        return self.chunks.keys_in(inside) if inside else []

    def _around(self, window: Window) -> Window:
        wider = window.grown(1)
        if self._placement.reprojects or self._placement.turn:
            rows, columns = np.broadcast_arrays(*self._placement.cells_under(wider))
            return Window.around(rows, columns).grown(RESAMPLING_MARGIN)
        corners = [
            Window(row, column, 1, 1) for row in (wider.top, wider.bottom) for column in (wider.left, wider.right)
        ]
        rows, columns = np.array([np.ravel(self._placement.cells_under(corner)) for corner in corners]).T
        return Window.around(rows, columns).grown(RESAMPLING_MARGIN)


def _tiles_of(items: Sequence[object]) -> tuple[Tiling | None, Sequence[int]]:
    if isinstance(items, LazyTiles):
        return items.tiling, items.indexes
    tiles = [item for item in items if isinstance(item, Tile)]
    return (tiles[0].tiling if tiles else None), [tile.index for tile in tiles]


def _grouped(indexes: np.ndarray, tiling: Tiling, arrays: Sequence[PlacedChunks]) -> list[np.ndarray]:
    """The places of the tiles of each group. The groups go through the largest chunks row by row."""
    on_the_grid = [(array.chunks, array.offset) for array in arrays if array.offset]
    if not on_the_grid:
        return list(np.arange(len(indexes))[:, None])
    row_edges = [np.subtract(chunks.row_edges, down) for chunks, (down, _) in on_the_grid]
    column_edges = [np.subtract(chunks.column_edges, across) for chunks, (_, across) in on_the_grid]
    rows, columns = np.divmod(indexes, tiling.columns)
    large_rows, small_rows = _along(rows, tiling.height, tiling.extent.height, row_edges)
    large_columns, small_columns = _along(columns, tiling.width, tiling.extent.width, column_edges)
    if len(on_the_grid) < len(arrays):  # Then each tile has needs of its own.
        small_rows, small_columns = rows, columns
    order = np.lexsort((small_columns, small_rows, large_columns, large_rows))
    is_new = (np.diff(small_rows[order]) != 0) | (np.diff(small_columns[order]) != 0)
    return np.split(order, np.flatnonzero(is_new) + 1)


def _along(tiles: np.ndarray, side: int, whole: int, all_edges: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For tiles along one axis: which of the largest chunks each ends in, and a number shared by equal needs."""
    firsts = tiles * side
    lasts = np.minimum(firsts + side, whole) - 1
    largest = max(all_edges, key=lambda edges: np.diff(edges).max())
    every_edge = np.unique(np.concatenate(all_edges))
    edges_passed = every_edge.searchsorted(firsts, "right") + every_edge.searchsorted(lasts, "right")
    return largest.searchsorted(lasts, "right"), edges_passed
