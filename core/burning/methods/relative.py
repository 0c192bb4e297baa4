"""METHOD 'relative'."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .method import Method, Parameter

if TYPE_CHECKING:
    from ..regions import Strokes, TileRegions


class Relative(Method):
    name = "relative"
    help = "lower the DEM by the burn value."
    uses = frozenset({Parameter.BURN_VALUE, Parameter.TAPER})
    is_relative = True

    def strokes(self, regions: TileRegions, dem: np.ndarray) -> Strokes:
        return regions.strokes_by_region(-regions.amounts)
