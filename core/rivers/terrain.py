"""The first pass: reading the DEM under the river cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..engine.fill_values import FillCounts, added, fill_counts
from ..engine.lazy import LazyTiles
from ..engine.runner import Runner
from ..engine.threads import run_one_here
from ..feedback import Feedback
from ..kernels.summaries import highest_by, occurring
from ..kernels.union_find import components
from ..rasters.source import RasterSource
from ..rasters.tiling import Tiling
from .cells import RiverCells
from .network import Network

# A river descends to 0 if its last step is no higher than this, plus a share of its fall in so many cells before.
SHORE_STEP, SHORE_SHARE, SHORE_CELLS = 2.0, 0.75, 2


class Terrain(NamedTuple):
    heights: np.ndarray  # A float64 for each node, with NaN in voids and outside the grid.
    false_zeros: np.ndarray  # The nodes that are voids although the DEM has a 0 there, in order.
    fill_values: FillCounts


def terrain_under(
    network: Network, dem: RasterSource, tiling: Tiling, tiles: list[int], runner: Runner, feedback: Feedback
) -> Terrain:
    """The `tiles` are those that have river cells."""
    cells = network.cells

    @lru_cache(maxsize=16)  # A tile's result comes soon after its task.
    def cells_at(index: int) -> np.ndarray:
        return cells.within(tiling.window(index))

    items = LazyTiles(tiling, tiles, lambda index: cells.subset(cells_at(index)))
    heights = np.full(network.courses.node_count, np.nan)
    fill_values: FillCounts = {}
    for index, (values, counts) in zip(tiles, runner.map(_Reader(dem), items)):
        heights[cells_at(index)] = values
        fill_values = added([fill_values, counts])
    false_zeros = run_one_here(partial(_false_zeros, network, heights), runner, feedback)
    heights[false_zeros] = np.nan
    return Terrain(heights, false_zeros, fill_values)


def _false_zeros(network: Network, heights: np.ndarray) -> np.ndarray:
    """The nodes of the stretches of zeros that meet the rivers' terrain only in cliffs.

    Those are the collar that reprojecting leaves around a DEM, or a hole in it. A stretch goes on through voids.
    """
    is_zero = heights == 0
    if not is_zero.any():
        return np.empty(0, np.int64)
    nodes, firsts, count = network.courses
    steps = np.delete(np.column_stack([nodes[:-1], nodes[1:]]), firsts[1:-1] - 1, axis=0)
    is_terrain = ~is_zero & ~np.isnan(heights)
    stretches = components(steps[~is_terrain[steps].any(axis=1)], count)

    here, there = np.concatenate([steps, steps[:, ::-1]]).T
    highest = heights  # Within ever more steps over the terrain.
    for _ in range(SHORE_CELLS):
        highest = np.fmax(highest, highest_by(here.copy(), np.where(is_terrain, highest, np.nan)[there], count))
    is_shore = is_terrain[here] & ~is_terrain[there]
    shores, beside = here[is_shore], stretches[there[is_shore]]
    descends = np.abs(heights[shores]) <= SHORE_STEP + SHORE_SHARE * (highest[shores] - heights[shores])
    is_false = occurring(beside, count) & ~occurring(beside[descends], count)
    return np.flatnonzero(is_zero & is_false[stretches])


@dataclass
class _Reader:
    """A task. Picklable."""

    dem: RasterSource

    def __call__(self, cells: RiverCells) -> tuple[np.ndarray, FillCounts]:
        rows, columns = cells.rows_and_columns()
        window = Window.around(rows, columns)
        (read,) = self.dem.read(window, [0])
        places = rows - window.top, columns - window.left
        return self.dem.bands[0].values(read)[places], {} if read.fills is None else fill_counts(read.fills[places])
