"""A surface that is given as a raster, on the DEM's grid and in its unit."""

from __future__ import annotations

import numpy as np

from ..dem.z_unit import heights_per_value
from ..feedback import Feedback
from ..geo.grid import Window
from ..rasters.align import AlignedRaster, Placement
from ..rasters.resample import ResampledRaster
from ..rasters.source import RasterSource

_CLEARLY_FINER = 0.99  # A share of a cell's area. The same cells in another CRS are interpolated.


class RasterSurface:
    """Picklable."""

    def __init__(
        self, source: RasterSource, dem: RasterSource, z_unit: str, has_depths: bool, feedback: Feedback
    ) -> None:
        self.name = source.name
        self.notes: list[str] = []
        self._aligned = AlignedRaster(source, dem, True, feedback)
        self.heights_per_value = heights_per_value(source, has_depths, z_unit, dem, feedback)
        if self.heights_per_value != 1:
            self.notes.append(f"'{self.name}' is multiplied by {self.heights_per_value:.10g}, to be in the DEM's unit.")
        on_dem = Placement(dem.grid, source.grid, source.operation and source.operation.reversed())
        self.extent = on_dem.source_window()  # Of the DEM's cells. Beyond it there is no surface.
        if self._aligned.is_resampled:
            is_finer = on_dem.source_cells_per_cell() < _CLEARLY_FINER
            self._aligned = ResampledRaster(source, dem, "average" if is_finer else "bilinear", feedback)
            self.notes.append(f"'{self.name}' is {'averaged' if is_finer else 'interpolated'} onto the DEM's grid.")

    def may_cover(self, window: Window) -> bool:
        return bool(self.extent and self.extent.overlap(window)) and not self._aligned.is_empty(window)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """Its float64 values with NaN for missing, and its `fills`. The window may reach beyond the DEM."""
        cells = self._aligned.read_band(window)
        return np.multiply(self._aligned.band.values(cells), self.heights_per_value, dtype=np.float64), cells.fills
