"""The weights of one tile's cells, from WEIGHTS and AREA_WEIGHT."""

from __future__ import annotations

import numpy as np

from ..earth.areas import CellAreas
from ..earth.grid import Window
from ..engine.strays import SMALLEST_STRAY, span_under, spelled
from ..errors import TerraburnError
from ..kernels.runs import ROW
from .grouping import Grouping
from .weighting import Weighting


class TileWeights:
    """A cell's weight is that of its run times its own. Where a row's cells have one area, the run carries it."""

    def __init__(self, weighting: Weighting, cell_areas: CellAreas, window: Window) -> None:
        self.per_cell: np.ndarray | None = None  # NaN where a cell has no weight.
        self.missing: np.ndarray | None = None  # Those cells; None if there are none.
        self._per_row: np.ndarray | None = None
        self._suspect: tuple[str, np.ndarray] | None = None  # The raster's name and cells, if any cannot be a weight.
        if raster := weighting.raster:
            cells = raster.read_band(window)
            self.per_cell, self.missing = raster.band.values(cells), cells.missing
            if np.fmin.reduce(self.per_cell, None) < 0 or np.fmax.reduce(self.per_cell, None) >= SMALLEST_STRAY:
                self._suspect = raster.source.name, self.per_cell
        if weighting.area_unit:
            areas = cell_areas(window) / weighting.area_unit
            if areas.shape[1] == 1:
                self._per_row = areas.ravel()
            else:
                self.per_cell = areas if self.per_cell is None else areas * self.per_cell

    def per_run(self, grouping: Grouping) -> np.ndarray:
        """The weight of each of a grouping's runs, or `UNWEIGHTED`."""
        if self._per_row is None:
            return grouping.weights
        areas = self._per_row[grouping.runs[:, ROW]]
        return areas * grouping.weights if len(grouping.weights) else areas

    def check(self, runs: np.ndarray, values: np.ndarray) -> None:
        """Refuse an impossible weight, but only for a value that counts, so that the tiling cannot decide it."""
        if self._suspect is None:
            return
        name, weights = self._suspect
        weight = _impossible_under(runs, np.where(np.isnan(values), np.nan, weights))
        if weight is not None:
            raise TerraburnError(
                f"WEIGHTS: '{name}' has cells of {spelled(weight)}, but a weight cannot be negative, nor 1e20 or more. "
                "If they are missing, make that the raster's nodata value, or an additional one of the layer."
            )


def _impossible_under(runs: np.ndarray, weights: np.ndarray) -> float | None:
    lowest, highest = span_under(runs, weights).tolist()
    if lowest < 0:
        return lowest
    return highest if highest >= SMALLEST_STRAY else None
