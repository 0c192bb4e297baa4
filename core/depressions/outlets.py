"""Where water leaves a DEM: at its edge, under SINKS, and through missing cells. It crosses the holes among those."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun
from ..engine.intermediate import IntermediateRaster
from ..engine.runner import Runner
from ..engine.seams import EdgeCells, Seams, along_edge
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..errors import TerraburnError
from ..features.dxf import with_areas
from ..features.placing import Placer, shapes_of, within
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..geo.crs import describe
from ..geo.grid import Window
from ..kernels.geometry import coverage, lines
from ..kernels.geometry.clipping import reaching
from ..kernels.geometry.metric import IN_CELLS
from ..kernels.geometry.shapes import OWNER, Shapes
from ..kernels.labels import label_connected
from ..kernels.runs import END, ID, START, blank_out, grown
from ..kernels.split_runs import runs_where
from ..kernels.statistics.summaries import extremes, lowest_by
from ..kernels.union_find import components_of_all
from ..rasters.source import RasterSource, read_values
from ..spill import Spilled, storable


class Sinks:
    """The features where water leaves the surface. Belongs to the run's own thread."""

    def __init__(self, shapes: Shapes | None = None) -> None:
        self._shapes = shapes

    @staticmethod
    def read(source: FeatureSource | None, run: DemRun) -> Sinks:
        if source is None:
            return Sinks()
        name, grid, feedback = source.name, run.plan.dem.grid, run.feedback
        feedback.phase("Reading the sinks", 0.02)
        features = run.read(source, [])
        own = shapes_of(with_areas(features, None, name, feedback), with_z=False)
        given = len(np.unique(own.paths[:, OWNER]))
        if not given:
            feedback.warn(f"SINKS '{name}' has no feature with a geometry, so there are no sinks.")
            return Sinks()
        shapes = Placer(features, name, grid, feedback).place(own).shapes
        is_on_grid = reaching(shapes.points, shapes.paths, 0, 0, grid.height, grid.width)
        sinks = Sinks(shapes.where(is_on_grid))
        squares = Tiling(grid.window, 1024, 1024)
        tiles = sinks.by_tile(squares, 0, feedback).items()
        if not any(sink_cells(some, squares.window(index)).any() for index, some in tiles):
            raise TerraburnError(
                f"No feature of SINKS '{name}' lies on the DEM. Check that the layer is of this area, and that its "
                f"CRS, {describe(features.crs)}, is right. If the DEM has no sinks, leave SINKS empty."
            )
        if missing := given - len(np.unique(shapes.paths[is_on_grid, OWNER])):
            feedback.note(f"{missing:,} feature(s) of SINKS '{name}' lie beyond the DEM.")
        return sinks

    def by_tile(self, tiling: Tiling, halo: int, feedback: Feedback) -> dict[int, Shapes]:
        """For the tiles that may have any, with so many cells around them."""
        if self._shapes is None:
            return {}
        tiles = tiling.search(self._shapes, lambda window, shapes: within(window.grown(halo), shapes), feedback)
        return {tile.index: tile.payload for tile in tiles}


def sink_cells(sinks: Shapes | None, window: Window) -> np.ndarray:
    """For each cell of a window, whether a point lies in it, a line passes through it or a polygon overlaps it."""
    if sinks is None:
        return np.zeros(window.shape, bool)
    marks = np.zeros(window.shape, np.float32)
    no_widths = np.zeros(sinks.paths[:, OWNER].max() + 1)
    blank_out(marks, coverage.touched(sinks, window))
    blank_out(marks, lines.rasterize_lines(sinks.points, lines.segments(sinks), no_widths, IN_CELLS, False, window))
    return np.isnan(marks)


def outlet_cells(sinks: Shapes | None, window: Window, extent: Window) -> np.ndarray:
    """For each cell of a tile, whether it is under a sink or at the edge of the grid."""
    is_outlet = sink_cells(sinks, window)
    is_outlet[0] |= window.top == 0
    is_outlet[-1] |= window.bottom == extent.bottom
    is_outlet[:, 0] |= window.left == 0
    is_outlet[:, -1] |= window.right == extent.right
    return is_outlet


class LevelledDem(NamedTuple):
    """A DEM with each hole as high as its lowest neighbour, and minus infinity in the other missing cells."""

    heights: IntermediateRaster
    is_missing: IntermediateRaster

    def part_for(self, window: Window) -> LevelledDem:
        return LevelledDem(*(raster.part_for(window) for raster in self))

    def without_tiles(self) -> LevelledDem:
        return LevelledDem(*(raster.without_tiles() for raster in self))

    def add(self, index: int, tile: LevelledTile) -> None:
        self.heights.tiles[index], self.is_missing.tiles[index] = tile.heights, tile.is_missing


def level_holes(
    dem: RasterSource,
    holes_drain: bool,
    sinks_of: Mapping[int, Shapes],
    target: LevelledDem,
    runner: Runner,
    feedback: Feedback,
) -> None:
    """Each tile first goes by what it sees itself. Those that the others prove wrong are written again."""
    tiling = target.heights.tiling
    task = _HoleLeveller(dem, holes_drain, target.without_tiles())
    seams = Seams(tiling)
    links, shores, own_levels = [], [], [np.array([np.inf])]
    feedback.phase("Reading the DEM", 0.12)
    tiles = tiling.all_tiles(lambda index: _Known(sinks_of.get(index), None))
    for index, levelled in enumerate(runner.map(task, tiles)):
        target.add(index, levelled)
        nodes, heights = contacts = seams.add(levelled.edge)
        is_missing = nodes > 0
        is_link, is_shore = is_missing.all(axis=1), is_missing[:, 0] != is_missing[:, 1]
        links.append(contacts.links(is_link))
        beside, places = np.unique(nodes[is_shore].max(axis=1), return_inverse=True)
        shores.append((beside, lowest_by(places, heights[is_shore][~is_missing[is_shore]], len(beside))))
        own_levels.append(levelled.levels)

    # A set's level is the least of its parts' own, and of their neighbours across the seams.
    assumed = np.concatenate(own_levels)
    joined = components_of_all(links, len(assumed))
    nodes, heights = map(np.concatenate, zip((np.arange(len(assumed)), assumed), *shores))
    levels = lowest_by(joined[nodes], heights, len(assumed))[joined]
    is_wrong = levels != assumed
    wrong_tiles = [index for index in range(len(tiling)) if is_wrong[seams.own(index)].any()]
    if not wrong_tiles:
        return
    feedback.phase("Levelling the holes", 0.12 * len(wrong_tiles) / len(tiling))
    tiles = LazyTiles(
        tiling, wrong_tiles, lambda index: Tile(index, _Known(sinks_of.get(index), levels[seams.own(index)]))
    )
    for levelled, index in zip(runner.map(task, tiles), wrong_tiles):
        target.add(index, levelled)


class _Known(NamedTuple):
    sinks: Shapes | None
    levels: np.ndarray | None  # Of the tile's nodes, once all tiles have been seen.


@storable
class LevelledTile(NamedTuple):
    heights: Spilled
    is_missing: Spilled
    edge: EdgeCells  # Each set of connected missing cells at the edge is a node. All other cells have the node 0.
    levels: np.ndarray  # Of those nodes.


@dataclass(frozen=True)
class _HoleLeveller:
    dem: RasterSource
    holes_drain: bool
    target: LevelledDem

    def __call__(self, tile: Tile[_Known]) -> LevelledTile:
        window = self.target.heights.tiling.window(tile.index)
        heights = read_values(self.dem, window)
        is_missing = np.isnan(heights)
        if self.holes_drain or not is_missing.any():
            heights[is_missing] = -np.inf
            nodes, levels = np.zeros(2 * sum(window.shape), np.int64), np.empty(0)
        else:
            nodes, levels = self._level(window, heights, is_missing, tile.payload)
        edge = EdgeCells(nodes, along_edge(heights), len(levels))
        return LevelledTile(self.target.heights.put(heights), self.target.is_missing.put(is_missing), edge, levels)

    def _level(
        self, window: Window, heights: np.ndarray, is_missing: np.ndarray, known: _Known
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the missing heights their levels in place. Returns the nodes along the edge, and the level of each."""
        runs = runs_where(is_missing)
        count = len(label_connected(runs, 1))
        numbers = np.zeros(window.shape, np.int32)  # Of the sets, from 1.
        numbers[is_missing] = of_missing = runs[:, ID].repeat(runs[:, END] - runs[:, START]) + 1
        lowest_neighbours, _ = extremes(grown(runs, window.shape, 1), heights, count)
        levels = np.fmin(np.append(np.inf, lowest_neighbours), np.inf)
        levels[numbers[outlet_cells(known.sinks, window, self.dem.grid.window)]] = -np.inf
        at_edge = np.union1d(0, along_edge(numbers))
        if known.levels is not None:
            levels[at_edge[1:]] = known.levels
        heights[is_missing] = levels[of_missing]
        return at_edge.searchsorted(along_edge(numbers)), levels[at_edge[1:]]
