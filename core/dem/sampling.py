"""The DEM's heights at places all over it, in a pass that reads only around them."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..engine.runner import Runner
from ..engine.tiling import LazyTiles, Tile
from ..rasters.source import RasterSource, read_values_at
from .plan import DemPlan
from .run import DemRun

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
