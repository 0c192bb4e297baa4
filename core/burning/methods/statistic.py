"""METHOD 'statistic'."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .method import Method, Parameter

if TYPE_CHECKING:
    from ..regions import Strokes, TileRegions


class ByStatistic(Method):
    name = "statistic"
    help = "flatten each region to a statistic of the DEM, minus the offset."
    uses = frozenset({Parameter.STATISTIC, Parameter.OFFSET, Parameter.FILL_VOIDS, Parameter.TAPER})

    def strokes(self, regions: TileRegions, dem: np.ndarray) -> Strokes:
        return regions.strokes_by_region(regions.statistics - regions.amounts)
