"""The DEM's heights at places and along lines all over it, in a pass that reads only around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..engine.runner import Runner
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..features.placing import Placer, Widths, within
from ..features.source import Features
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import Lengths
from ..kernels.geometry.lines import rasterize_lines, segments
from ..kernels.geometry.nearest import nearest
from ..kernels.geometry.shapes import Shapes, Z, locally_owned
from ..kernels.runs import ID, ROW, START, bounds, moved, single_cells
from ..kernels.statistics.summaries import extremes
from ..rasters.source import RasterSource, read_values, read_values_at
from ..spill import storable
from .plan import DemPlan
from .run import DemRun

Found = TypeVar("Found")

_ROUNDING = 1 + 1e-8  # Widens a radius, so that it takes the centres that lie exactly on its rim.
_AROUND = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])  # The columns and rows of four cells, from the first.


def heights_of(cells: np.ndarray, plan: DemPlan, runner: Runner) -> np.ndarray:
    """A float64 for each int64 row (column, row). It is NaN for a missing cell, and off the DEM."""
    dem, tiling = plan.dem, plan.tiling
    columns, rows = cells.T
    on_dem = np.flatnonzero(dem.grid.window.holds(rows, columns))
    by_tile = tiling.by_tile(rows[on_dem] * dem.grid.width + columns[on_dem])
    tiles = LazyTiles(tiling, list(by_tile), lambda index: Tile(index, cells[on_dem[by_tile[index]]]), [dem])
    heights = np.full(len(cells), np.nan)
    for found, places in zip(runner.map(partial(_read, dem), tiles), by_tile.values()):
        heights[on_dem[places]] = found
    return heights


def _read(dem: RasterSource, tile: Tile[np.ndarray]) -> np.ndarray:
    return read_values_at(dem, tile.payload[:, 1], tile.payload[:, 0])


def heights_at(points: np.ndarray, run: DemRun) -> np.ndarray:
    """For each row (x, y) in cells, bilinear between those of the four nearest centres that have a height, or NaN."""
    firsts, shares = np.divmod(points[:, None, :2] - 0.5, 1)
    cells = (firsts.astype(np.int64) + _AROUND).reshape(-1, 2)
    heights = heights_of(cells, run.plan, run.runner).reshape(-1, len(_AROUND))
    weights = np.where(_AROUND, shares, 1 - shares).prod(axis=2) * np.isfinite(heights)
    lowest = np.fmin.reduce(np.where(weights > 0, heights, np.nan), axis=1)  # From there, level ground stays exact.
    with np.errstate(invalid="ignore"):
        return lowest + np.nansum(weights * (heights - lowest[:, None]), axis=1) / weights.sum(axis=1)


@storable
class CellsOfLines(NamedTuple):
    """An entry for each cell that a line takes."""

    lines: np.ndarray
    z: np.ndarray  # That of the nearest place on the line.
    heights: np.ndarray


@dataclass
class LineSampler:
    """Reads the DEM along lines and at points that are in the CRS of some features. It stays with the run's own thread.

    Each line is its own owner, and has a radius in metres. It takes the cells that a burn with that radius would.
    """

    plan: DemPlan
    features: Features
    name: str  # That of their layer.
    runner: Runner
    feedback: Feedback

    def lowest(self, lines: Shapes, radii: np.ndarray) -> np.ndarray:
        """For each line, the lowest of its cells and of those exactly on its rim; NaN if all are missing."""
        lowest = np.full(len(radii), np.nan)
        for owners, found in self._map(_TileSampler.lowest, lines, radii * _ROUNDING):
            lowest[owners] = np.fmin(lowest[owners], found)
        return lowest

    def cells(self, lines: Shapes, radii: np.ndarray) -> Iterator[CellsOfLines]:
        """A tile at a time, for lines with Z."""
        return self._map(_TileSampler.cells, lines, radii)

    def _map(
        self, task: Callable[[_TileSampler, Tile[Shapes]], Found], lines: Shapes, radii: np.ndarray
    ) -> Iterator[Found]:
        plan, feedback = self.plan, self.feedback
        grid = plan.dem.grid
        lengths = plan.measures.lengths(feedback) if radii.any() else plan.measures.rough_lengths()
        reaches = Widths(radii + lengths.most_metres_to_corner(), lengths)  # A line takes cells beyond its radius.
        placer = Placer(self.features, self.name, grid, feedback, reaches)
        placed = placer.place_pieces(Shapes(lines.points.copy(), lines.paths.copy()), np.arange(len(radii)))
        # No cell lies beyond the DEM's right and lower edge, so a point on them goes to the one before.
        places, far_corner = placed.points[:, :Z], np.array([grid.width, grid.height], np.float64)
        places[:] = np.where(places == far_corner, np.nextafter(far_corner, 0), places)

        feedback.phase("Finding the tiles of the features", 0.01)
        tiles = plan.tiling.search(placed, within, feedback)
        feedback.phase("Reading the DEM at the features", 0.15)
        return self.runner.map(partial(task, _TileSampler(plan.dem, plan.tiling, radii, lengths)), tiles)


@dataclass
class _TileSampler:
    """The tasks of a `LineSampler`. Picklable."""

    dem: RasterSource
    tiling: Tiling
    radii: np.ndarray
    lengths: Lengths

    def lowest(self, tile: Tile[Shapes]) -> tuple[np.ndarray, np.ndarray]:
        """The owners of a tile's lines, and the lowest value that each has in this tile."""
        lines, owners = locally_owned(tile.payload)
        runs, _, values = self._read(tile.index, lines, owners)
        lowest, _ = extremes(runs, values, len(owners))
        return owners, lowest

    def cells(self, tile: Tile[Shapes]) -> CellsOfLines:
        lines, owners = locally_owned(tile.payload)
        runs, window, values = self._read(tile.index, lines, owners)
        metric = self.lengths.metric(window, lines.widest_margin())
        z = nearest(lines.points, segments(lines), runs, metric, window).levels
        cells = single_cells(runs)
        return CellsOfLines(owners[cells[:, ID]], z, values[cells[:, ROW], cells[:, START]])

    def _read(self, index: int, lines: Shapes, owners: np.ndarray) -> tuple[np.ndarray, Window, np.ndarray]:
        """The runs of the lines, the part of the tile that they count in, and its values."""
        tile = self.tiling.window(index)
        metric = self.lengths.metric(tile, lines.widest_margin())
        runs = rasterize_lines(lines.points, segments(lines), self.radii[owners], metric, False, tile)
        if not len(runs):
            return runs, tile, np.empty((0, 0), np.float32)
        top, left, bottom, right = bounds(runs)
        window = Window(tile.top + top, tile.left + left, bottom - top, right - left)
        return moved(runs, -top, -left), window, read_values(self.dem, window)
