"""METHOD 'ends'."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .method import AlongLines, LineMethod, Parameter

if TYPE_CHECKING:
    from ..regions import Strokes, TileRegions


class BetweenEnds(LineMethod):
    name = "ends"
    help = "run each line straight from the DEM at its start to the DEM at its end, minus the offset, as for a culvert."
    uses = frozenset({Parameter.OFFSET, Parameter.END_RADIUS, Parameter.FILL_VOIDS})

    def vertex_heights(self, lines: AlongLines) -> np.ndarray:
        return lines.at_start + lines.shares * (lines.at_end - lines.at_start)

    def strokes(self, regions: TileRegions, dem: np.ndarray) -> Strokes:
        return regions.strokes_by_run(regions.heights - regions.amounts[regions.region_of_run])
