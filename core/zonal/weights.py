"""WEIGHTS and AREA_WEIGHT: which weights each statistic takes, and those of one tile's cells.

A cell's weight is that of its run times its own. A run carries the share that a zone covers, and the area where all
cells of a row have the same. Only WEIGHTS, and areas that change along a row, need an array.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.grid import Window
from ..geo.measures import SQUARE_METRES, CellAreas
from ..kernels.runs import ID, ROW
from ..kernels.statistics.summaries import extremes
from ..parameters import Options
from ..rasters.align import AlignedRaster, ReferenceGrid
from ..rasters.nodata import FILL_THRESHOLD, spelled
from ..rasters.resample import ResampledRaster
from ..statistics import AREA, STATISTICS, WEIGHT, Percentile, Statistic, order_needs, summaries_for
from .inputs import Inputs, resampling_method


class WeighBy(Enum):
    """What multiplies the share of a cell that its zone covers. A cell that lacks its WEIGHTS counts under none."""

    PARAMETERS = auto()  # WEIGHTS, and the area in the unit of AREA_WEIGHT, as far as they are given.
    CELL_AREA = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Weighting:
    """What multiplies the weight of each cell."""

    raster: AlignedRaster | None
    area_unit: float | None  # In square metres; None if a cell's area does not count in sums.
    averages_by_area: bool  # Whether it counts in means nevertheless.
    nominal_area: float  # Of a cell, in square metres. It is the unit of `WeighBy.CELL_AREA`, which stays near 1.

    @property
    def is_used(self) -> bool:
        return self.raster is not None or self.area_unit is not None

    def of(self, statistic: Statistic, areas_differ: bool, ranks_by_fraction: bool) -> WeighBy:
        """Where two ways give the same weights it is always the same one, so that statistics can share their sums."""
        nothing = WeighBy.NOTHING if self.is_used else WeighBy.PARAMETERS
        if AREA in statistic.needs:
            return WeighBy.CELL_AREA if areas_differ else nothing
        if WEIGHT not in summaries_for([statistic]):
            return nothing if ranks_by_fraction and order_needs([statistic]) else WeighBy.PARAMETERS
        is_by_area = self.averages_by_area and areas_differ and not statistic.adds_up
        return WeighBy.CELL_AREA if is_by_area else WeighBy.PARAMETERS


def plan_weighting(
    options: Options,
    inputs: Inputs,
    reference: ReferenceGrid,
    statistics: Sequence[Statistic],
    asks_for_fractions: bool,
    feedback: Feedback,
) -> Weighting:
    area_weight = options.area_weight
    area_unit = SQUARE_METRES.get(area_weight)
    grid = reference.grid
    if inputs.weights and not inputs.values:
        raise TerraburnError(
            "WEIGHTS weighs the cells of VALUES, and there are none. To add up the weights themselves, such as "
            "people by class, give them as VALUES and ask for the sum."
        )
    if area_unit and not inputs.values:
        raise TerraburnError(
            "AREA_WEIGHT weighs the cells of VALUES, and there are none. Clear it: every table has a column of areas."
        )
    if area_unit and not grid.crs:
        raise TerraburnError(
            f"AREA_WEIGHT needs the size of the cells, but '{reference.name}' has no CRS. Assign it one."
        )
    raster = AlignedRaster(inputs.weights, reference, options.align, feedback) if inputs.weights else None
    if raster and raster.is_resampled and not area_unit:  # They are amounts per cell then, such as people.
        if resampling_method(options) == "auto":
            raster = ResampledRaster(raster.source, reference, "sum", QuietFeedback())
        elif any(statistic.adds_up for statistic in statistics):
            feedback.warn(
                f"The weights '{raster.source.name}' are resampled, which repeats or drops cells. If they are amounts "
                "per cell, such as people, count and sum are then not their totals. RESAMPLING 'auto' keeps those."
            )
    weighting = Weighting(
        raster,
        area_unit,
        averages_by_area=area_weight == "auto" and raster is None,  # People per cell already grow with its area.
        nominal_area=abs(grid.determinant) * crs.metres_per_unit(grid.crs) ** 2,
    )
    if inputs.values:
        _warn_of_plain_ranks(statistics, weighting, asks_for_fractions, feedback)
    return weighting


def _warn_of_plain_ranks(
    statistics: Sequence[Statistic], weighting: Weighting, asks_for_fractions: bool, feedback: Feedback
) -> None:
    if not weighting.is_used and not asks_for_fractions:
        return
    for statistic in statistics:
        weighted = STATISTICS.get(f"weighted_{statistic.name}")
        if weighted and weighted not in statistics:
            feedback.warn(
                f"{statistic.name} does not use the weights that cells have in this run. "
                f"{weighted.name} counts each by its weight."
            )
    if weighting.is_used and any(isinstance(need, Percentile) for need in order_needs(statistics)):
        feedback.warn("PERCENTILES do not use the weights that cells have in this run.")


class Weights(NamedTuple):
    """Of a tile, in one way of weighing. None stands for weights of 1."""

    per_row: np.ndarray | None
    per_cell: np.ndarray | None  # NaN where a cell has no weight.

    def per_run(self, runs: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The weight of each run, from the share that it covers of its cells. Either may be `UNWEIGHTED`."""
        if self.per_row is None:
            return shares
        areas = self.per_row[runs[:, ROW]]
        return areas * shares if len(shares) else areas


class TileWeights:
    """The weights of a tile's cells, in each way that a statistic weighs them, worked out when first needed."""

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
            may_be_huge = not raster.band.fills_are_missing and np.fmax.reduce(self._given, None) >= FILL_THRESHOLD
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
        as_one = runs.copy()
        as_one[:, ID] = 0
        counted = np.where(np.isnan(values), np.nan, weights)
        lowest, highest = np.concatenate(extremes(as_one, counted, 1)).tolist()
        if lowest < 0 or highest >= FILL_THRESHOLD:
            weight = lowest if lowest < 0 else highest
            raise TerraburnError(
                f"WEIGHTS: '{name}' has cells of {spelled(weight)}, but a weight cannot be negative, nor 1e20 or more. "
                "If they are missing, give that value in NODATA."
            )
