"""A raster read on the job's grid by `bilinear`, `average`, `sum` or `count`."""

from __future__ import annotations

from collections.abc import Sequence

from ...earth.grid import Window
from ...feedback import Feedback
from ...rasters.aligned import AlignedRaster, Reference
from ...rasters.band import Cells
from ...rasters.source import RasterSource
from .real_values import Ones, RealValues


class ResampledRaster(AlignedRaster):
    """Picklable. Its bands are float64 in real units, and no cell depends on the window that it is read in.

    The method `count` is the `sum` of a 1 for each value, and so gives the share of a source cell that a cell covers.
    """

    source: RealValues

    def __init__(self, source: RasterSource, reference: Reference, method: str, feedback: Feedback) -> None:
        super().__init__(Ones(source) if method == "count" else RealValues(source), reference, True, feedback)
        self._method = method
        self._nearest = AlignedRaster(source, reference, True, feedback)

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        # Only now, since they need numba.
        from .bilinear import bilinear
        from .overlaps import by_overlap

        if self._method == "bilinear":
            cube = bilinear(self.source, self._placement, window, places)
        else:
            cube = by_overlap(self.source, self._placement, window, places, keeps_totals=self._method != "average")
        found = [self.source.bands[place].cells(values) for place, values in zip(places, cube)]
        if not self.source.has_met_fills:
            return found
        # They are counted as under `nearest`, so that the tiles do not change the count.
        return [cells._replace(fills=near.fills) for cells, near in zip(found, self._nearest.read(window, places))]
