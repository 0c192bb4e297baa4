"""Filling a DEM tile by tile, as if it were whole (Barnes, 2016).

1. Each tile finds its basins, and reports the passes that join those at its edge to each other and to an outlet.
2. With the passes across the seams, those give the level of every basin at an edge.
3. Each tile finds its basins again. Those at its edge are now outlets at their levels, and that settles the others.

Step 2 goes down the rows of tiles, and keeps of all above only how it joins the basins along the last row of cells.
It then comes back up, with the levels along that row known. So memory holds two rows of tiles' edges, and not all.

Missing cells are infinitely low. So those that connect with an outlet drain, and a hole fills with level water.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun
from ..engine.seams import EdgeCells, Seams, along_edge
from ..engine.tiling import Tile, Tiling
from ..geo.grid import Window
from ..kernels.depressions.basins import NOT_KEPT, OUTLET, Basins, Passes, among, basins_of, levels_of, raised
from ..kernels.depressions.neighbours import walled
from ..kernels.geometry.shapes import Shapes
from ..kernels.statistics.summaries import lower_at, lowest_by
from ..rasters.source import RasterSource, read_values
from ..spill import SpilledLists, storable
from .outlets import outlet_cells


@storable
class Cuts(NamedTuple):
    cells: np.ndarray  # As `row * width + column`. Where one repeats, its lowest level holds.
    levels: np.ndarray


class Ground(NamedTuple):
    """What a task must know of its tile besides the DEM."""

    sinks: Shapes | None
    cuts: Sequence[Cuts]
    edge_levels: np.ndarray = np.empty(0)  # Of the basins at its edge, once those are known.


@storable
class TilePasses(NamedTuple):
    edge: EdgeCells
    passes: Passes  # Between the nodes of the edge.


@dataclass(frozen=True)
class Filler:
    """The work on one tile. Picklable."""

    dem: RasterSource
    tiling: Tiling
    holes_drain: bool

    def __call__(self, tile: Tile[Ground]) -> TilePasses:
        """Step 1."""
        window = self.tiling.window(tile.index)
        terrain, basins, passes = self._basins(window, read_values(self.dem, window), tile.payload)
        at_edge, nodes = np.unique(along_edge(basins.of_cells[1:-1, 1:-1]), return_inverse=True)
        numbers = np.full(basins.node_count, NOT_KEPT, np.int32)
        numbers[np.append(OUTLET, at_edge)] = np.arange(len(at_edge) + 1)
        edge = EdgeCells(nodes.astype(np.int32) + 1, along_edge(terrain[1:-1, 1:-1]), len(at_edge))
        return TilePasses(edge, among(Passes.by_height(passes), numbers))

    def filled(self, window: Window, heights: np.ndarray, ground: Ground) -> np.ndarray:
        """Step 3, for the heights of a tile. The result has minus infinity in the missing cells that drain."""
        terrain, basins, passes = self._basins(window, heights, ground)
        at_edge = np.unique(along_edge(basins.of_cells[1:-1, 1:-1]))
        passes.append(Passes.to_outlet(at_edge, ground.edge_levels))
        levels = levels_of(Passes.by_height(passes), basins.node_count)
        return raised(terrain, basins.of_cells, levels.astype(terrain.dtype))

    def _basins(self, window: Window, heights: np.ndarray, ground: Ground) -> tuple[np.ndarray, Basins, list[Passes]]:
        """The terrain with its cuts, its basins, and all their passes within the tile."""
        extent = self.tiling.extent
        terrain = walled(heights)
        for cells, levels in ground.cuts:
            places = np.ravel_multi_index(window.grown(1).place_of(cells, extent.width), terrain.shape)
            lower_at(places, levels, terrain.ravel())
        basins = basins_of(terrain)
        outlets = np.flatnonzero(np.pad(outlet_cells(ground.sinks, window, extent), 1))
        if self.holes_drain:
            outlets = np.append(outlets, basins.pits[terrain.take(basins.pits) == -np.inf])
        lowest = lowest_by(basins.of_cells.take(outlets), terrain.take(outlets), basins.node_count)
        with_outlet = np.flatnonzero(~np.isnan(lowest))
        return terrain, basins, [basins.passes, Passes.to_outlet(with_outlet, lowest[with_outlet])]


def with_edge_levels(
    filler: Filler,
    ground_at: Callable[[int], Ground],
    run: DemRun,
    share: float,
) -> Callable[[int], Ground]:
    """Steps 1 and 2. Both functions give the ground of a tile by its index. The result serves `Filler.filled`."""
    tiling, runner, feedback = filler.tiling, run.runner, run.feedback
    feedback.phase("Finding where the depressions overflow", share)
    seams = Seams(tiling)
    rows, levels = run.new_lists(), run.new_lists()
    tiles = tiling.all_tiles(ground_at)
    for row, passes in enumerate(_down_the_rows(runner.map(filler, tiles), tiling, seams)):
        rows.append(row, passes)
    for index, own in _up_the_rows(rows, tiling, seams):
        feedback.advance()
        levels.append(index, own)
    return lambda index: ground_at(index)._replace(edge_levels=levels[index][0])


class _RowNodes:
    """The nodes that the passes of a row of tiles join: OUTLET, those of the row above, and then its own."""

    def __init__(self, row: int, tiling: Tiling, seams: Seams) -> None:
        """The row's own tiles must have been added to the seams."""
        first_tiles = (max(row + step, 0) * tiling.columns for step in (-1, 0, 1))
        first_above, first_own, stop = (seams.firsts[tile] for tile in first_tiles)
        self._skipped = first_above - 1
        self.count_above = first_own - first_above
        self.count = stop - self._skipped

    def numbers(self, among_all: np.ndarray) -> np.ndarray:
        return np.maximum(among_all - self._skipped, OUTLET).astype(np.int32)


def _down_the_rows(tiles: Iterator[TilePasses], tiling: Tiling, seams: Seams) -> Iterator[Passes]:
    """For each row of tiles its passes, and those that stand for all rows above it, between its `_RowNodes`."""
    from_above: list[Passes] = []
    for row in range(tiling.rows):
        found, along_bottom = [], [np.array([OUTLET])]
        for index, (edge, passes) in enumerate(islice(tiles, tiling.columns), row * tiling.columns):
            contacts = seams.add(edge)
            found.append(Passes(contacts.nodes, np.maximum(*contacts.heights.T)))
            found.append(Passes(seams.numbers(index, passes.basins), passes.heights))
            width = tiling.window(index).width
            along_bottom.append(seams.numbers(index, edge.nodes[width : 2 * width]))
        nodes = _RowNodes(row, tiling, seams)
        numbered = [Passes(nodes.numbers(pairs), heights) for pairs, heights in found]
        forest = among(Passes.by_height(from_above + numbered), np.arange(nodes.count, dtype=np.int32))
        yield forest
        kept = nodes.numbers(np.concatenate(along_bottom))
        in_next_row = np.full(nodes.count, NOT_KEPT, np.int32)
        in_next_row[kept] = np.maximum(kept - nodes.count_above, OUTLET)
        from_above = [among(forest, in_next_row)]
    next(tiles, None)  # So that the pass ends, and a checkpoint closes its log.


def _up_the_rows(rows: SpilledLists, tiling: Tiling, seams: Seams) -> Iterator[tuple[int, np.ndarray]]:
    """The index of each tile, and the levels of its nodes."""
    from_below: list[Passes] = []
    for row in reversed(range(tiling.rows)):
        nodes = _RowNodes(row, tiling, seams)
        levels = levels_of(Passes.by_height(rows[row] + from_below), nodes.count)
        for index in range(row * tiling.columns, (row + 1) * tiling.columns):
            yield index, levels[nodes.numbers(np.r_[seams.own(index)])]
        if row:
            above = np.arange(1, nodes.count_above + 1)
            renumbered = above + _RowNodes(row - 1, tiling, seams).count_above
            from_below = [Passes.to_outlet(renumbered, levels[above])]
