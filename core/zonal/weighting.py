"""WEIGHTS and AREA_WEIGHT, checked before any work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import choices
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import choice
from ..rasters.aligned import AlignedRaster
from ..statistics import STATISTICS, Percentile, Statistic, order_needs
from .inputs import Inputs
from .options import ZonalOptions
from .zones_plan import ZonesPlan

SQUARE_METRES = {"m2": 1.0, "ha": 1e4, "km2": 1e6}


@dataclass(frozen=True)
class Weighting:
    """What multiplies the weight of each cell."""

    raster: AlignedRaster | None
    area_unit: float | None  # In square metres; None if a cell's area does not count.

    @property
    def is_used(self) -> bool:
        return self.raster is not None or self.area_unit is not None


def plan_weighting(
    options: ZonalOptions,
    inputs: Inputs,
    zones: ZonesPlan | None,
    statistics: Sequence[Statistic],
    feedback: Feedback,
) -> Weighting:
    area_unit = SQUARE_METRES.get(choice("AREA_WEIGHT", options.area_weight, choices.AREA_WEIGHTS))
    if inputs.weights and not inputs.values:
        raise TerraburnError(
            "WEIGHTS weighs the cells of VALUES, and there are none. To add up the weights themselves, such as "
            "people by class, give them as VALUES and ask for the sum."
        )
    if area_unit and not inputs.values:
        raise TerraburnError(
            "AREA_WEIGHT weighs the cells of VALUES, and there are none. Clear it: the column area_m2 has the area."
        )
    if area_unit and not inputs.reference.grid.crs:
        raise TerraburnError(
            f"AREA_WEIGHT needs the size of the cells, but '{inputs.reference.name}' has no CRS. Assign it one."
        )
    raster = AlignedRaster(inputs.weights, inputs.reference, options.align, feedback) if inputs.weights else None
    if raster and raster.is_resampled and not area_unit and any(statistic.adds_up for statistic in statistics):
        feedback.warn(
            f"The weights '{raster.source.name}' are resampled, which repeats or drops cells. If they are amounts per "
            "cell, such as people, count and sum are then not their totals. Make them the REFERENCE to keep those."
        )
    weighting = Weighting(raster, area_unit)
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
                f"{statistic.name} counts every cell once, although cells have weights in this run. "
                f"{weighted.name} counts each by its weight."
            )
    if weighting.is_used and any(isinstance(need, Percentile) for need in order_needs(statistics)):
        feedback.warn("PERCENTILES count every cell once, although cells have weights in this run.")
