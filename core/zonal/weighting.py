"""WEIGHTS and AREA_WEIGHT, checked before any work, and which weights each statistic takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from .. import choices
from ..earth import crs
from ..engine.resampling.raster import ResampledRaster
from ..errors import TerraburnError
from ..feedback import Feedback, QuietFeedback
from ..parsing import choice
from ..rasters.aligned import AlignedRaster, Reference
from ..statistics import AREA, STATISTICS, WEIGHT, Percentile, Statistic, order_needs, summaries_for
from .inputs import Inputs
from .options import ZonalOptions
from .resampling import resampling_method
from .zones_plan import ZonesPlan

SQUARE_METRES = {"m2": 1.0, "ha": 1e4, "km2": 1e6}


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
    options: ZonalOptions,
    inputs: Inputs,
    reference: Reference,
    zones: ZonesPlan | None,
    statistics: Sequence[Statistic],
    feedback: Feedback,
) -> Weighting:
    area_weight = choice("AREA_WEIGHT", options.area_weight, choices.AREA_WEIGHTS)
    area_unit = SQUARE_METRES.get(area_weight)
    grid = reference.grid
    if inputs.weights and not inputs.values:
        raise TerraburnError(
            "WEIGHTS weighs the cells of VALUES, and there are none. To add up the weights themselves, such as "
            "people by class, give them as VALUES and ask for the sum."
        )
    if area_unit and not inputs.values:
        raise TerraburnError(
            "AREA_WEIGHT weighs the cells of VALUES, and there are none. Clear it: the column area_m2 has the area."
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
        _warn_of_plain_ranks(statistics, weighting, zones, feedback)
    return weighting


def _warn_of_plain_ranks(
    statistics: Sequence[Statistic], weighting: Weighting, zones: ZonesPlan | None, feedback: Feedback
) -> None:
    if not weighting.is_used and not (zones and zones.cell_rule == "fraction"):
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
