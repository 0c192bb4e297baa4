"""The weights of one tile's cells, from WEIGHTS and AREA_WEIGHT."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..earth.areas import CellAreas
from ..earth.grid import Window
from ..engine.fill_values import spelled
from ..errors import TerraburnError
from ..kernels.runs import ID, ROW
from ..kernels.summaries import extremes
from ..rasters.band import HUGE
from .grouping import Grouping
from .weighting import WeighBy, Weighting


class Weights(NamedTuple):
    """A cell's weight is that of its run times its own. Where a row's cells have one area, the run carries it."""

    per_row: np.ndarray | None
    per_cell: np.ndarray | None  # NaN where a cell has no weight.

    def per_run(self, grouping: Grouping) -> np.ndarray:
        """The weight of each of a grouping's runs, or `UNWEIGHTED`."""
        if self.per_row is None:
            return grouping.weights
        areas = self.per_row[grouping.runs[:, ROW]]
        return areas * grouping.weights if len(grouping.weights) else areas


class TileWeights:
    """In each of the ways that statistics weigh cells. Each is worked out when it is first needed."""

    def __init__(self, weighting: Weighting, cell_areas: CellAreas, window: Window) -> None:
        self._weighting, self._cell_areas, self._window = weighting, cell_areas, window
        self._areas: np.ndarray | None = None
        self._known: dict[WeighBy, Weights] = {}
        self._given: np.ndarray | None = None
        self.missing: np.ndarray | None = None  # The cells that have no weight; None if there are none.
        self.fills: np.ndarray | None = None  # As in `Cells`.
        self._suspect: tuple[str, np.ndarray] | None = None  # The raster's name and cells, if any cannot be a weight.
        if raster := weighting.raster:
            cells = raster.read_band(window)
            self._given, self.missing, self.fills = raster.band.values(cells), cells.missing, cells.fills
            may_be_huge = not raster.band.fills_are_missing and np.fmax.reduce(self._given, None) >= HUGE
            if may_be_huge or np.fmin.reduce(self._given, None) < 0:
                self._suspect = raster.source.name, self._given

    def areas(self) -> np.ndarray:
        """As `CellAreas` gives them."""
        if self._areas is None:
            self._areas = self._cell_areas(self._window)
        return self._areas

    def by(self, way: WeighBy) -> Weights:
        if way not in self._known:
            self._known[way] = self._worked_out(way)
        return self._known[way]

    def _worked_out(self, way: WeighBy) -> Weights:
        if way is WeighBy.PARAMETERS:
            per_cell, area_unit = self._given, self._weighting.area_unit
        else:
            per_cell = None if self.missing is None else np.where(self.missing, np.nan, 1.0)
            area_unit = self._weighting.nominal_area if way is WeighBy.CELL_AREA else None
        if area_unit is None:
            return Weights(None, per_cell)
        areas = self.areas() / area_unit
        if areas.shape[1] == 1:
            return Weights(areas.ravel(), per_cell)
        return Weights(None, areas if per_cell is None else areas * per_cell)

    def check(self, runs: np.ndarray, values: np.ndarray) -> None:
        """Refuse an impossible weight, but only for a value that counts, so that the tiling cannot decide it."""
        if self._suspect is None:
            return
        name, weights = self._suspect
        weight = _impossible_under(runs, np.where(np.isnan(values), np.nan, weights))
        if weight is not None:
            raise TerraburnError(
                f"WEIGHTS: '{name}' has cells of {spelled(weight)}, but a weight cannot be negative, nor 1e20 or more. "
                "If they are missing, give that value in NODATA."
            )


def _impossible_under(runs: np.ndarray, weights: np.ndarray) -> float | None:
    as_one = runs.copy()
    as_one[:, ID] = 0
    lowest, highest = np.concatenate(extremes(as_one, weights, 1)).tolist()
    if lowest < 0:
        return lowest
    return highest if highest >= HUGE else None
