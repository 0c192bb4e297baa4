"""The first pass: reading the DEM under the river cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Window
from ..engine.runner import Runner
from ..engine.strays import is_stray, spelled
from ..errors import TerraburnError
from ..rasters.source import RasterSource, read_values
from .cells import RiverCells


def terrain_under(cells: RiverCells, dem: RasterSource, windows: list[Window], runner: Runner) -> np.ndarray:
    """A float64 for each river cell, with NaN in voids. The `windows` are the tiles that have any."""
    in_windows = [cells.within(window) for window in windows]
    items = [cells.subset(inside) for inside in in_windows]
    terrain = np.empty(len(cells))
    for inside, values in zip(in_windows, runner.map(_Reader(dem), items)):
        terrain[inside] = values
    return terrain


@dataclass
class _Reader:
    """A task. Picklable."""

    dem: RasterSource

    def __call__(self, cells: RiverCells) -> np.ndarray:
        rows, columns = cells.rows_and_columns()
        window = Window.around(rows, columns)
        values = read_values(self.dem, window)[rows - window.top, columns - window.left]
        strays = values[is_stray(values)]
        if len(strays):
            stray = spelled(float(strays[0]))
            raise TerraburnError(
                f"A river runs over cells of {stray}, which '{self.dem.name}' does not declare missing. They are no "
                f"elevations, and would set the river's level. Give {stray} as NODATA."
            )
        return values
