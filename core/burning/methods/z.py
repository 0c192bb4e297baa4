"""METHOD 'z'."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .method import Method, Parameter

if TYPE_CHECKING:
    from ..regions import Strokes, TileRegions


class FromZ(Method):
    name = "z"
    help = "write the geometry's Z, minus the offset. A Z that looks like a placeholder is reported."
    uses = frozenset({Parameter.OFFSET, Parameter.FILL_VOIDS, Parameter.TAPER})
    needs_z = True

    def strokes(self, regions: TileRegions, dem: np.ndarray) -> Strokes:
        return regions.strokes_by_run(regions.heights - regions.amounts[regions.region_of_run])
