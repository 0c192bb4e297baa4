"""METHOD 'constant'."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .method import Method, Parameter

if TYPE_CHECKING:
    from ..regions import Strokes, TileRegions


class Constant(Method):
    name = "constant"
    help = "write the burn value."
    uses = frozenset({Parameter.BURN_VALUE, Parameter.FILL_VOIDS})
    amount_is_a_height = True

    def strokes(self, regions: TileRegions, dem: np.ndarray) -> Strokes:
        return regions.strokes_by_region(regions.amounts)
