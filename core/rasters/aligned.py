"""A raster read on the job's grid, whatever its own."""

from __future__ import annotations

import numpy as np

from ..earth.grid import Window
from ..earth.transformation import warn_of_gaps
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import switch
from .band import Band, Cells, buffer_type, either
from .gdal_raster import Raster
from .placement import Placement

MAX_READ_CELLS = 2**23  # A much finer source is sampled in pieces.


class Source:
    def __init__(self, raster: Raster, reference: Raster, align: bool, feedback: Feedback) -> None:
        self.raster = raster
        self._placement = Placement(raster.grid, reference.grid, raster.layer.operation)
        if bool(raster.grid.crs) != bool(reference.grid.crs):
            bare, other = (reference, raster) if raster.grid.crs else (raster, reference)
            feedback.warn(f"'{bare.name}' has no CRS, so it is taken to be in that of '{other.name}'.")
        difference = self._placement.difference()
        if difference and not switch("ALIGN", align):
            raise TerraburnError(
                f"'{raster.name}' is not on the grid of '{reference.name}': {difference}. "
                "Turn on ALIGN to resample it by nearest neighbour."
            )
        if not self._placement.overlaps():
            raise TerraburnError(
                f"'{raster.name}' and '{reference.name}' do not overlap. Check the extent and the CRS of both."
            )
        warn_of_gaps(raster.layer.operation, raster.name, raster.grid.crs, reference.grid, feedback)
        self.is_resampled = difference is not None
        self._offset = self._placement.window_offset()

    @property
    def band(self) -> Band:
        return self.raster.bands[0]

    def is_empty(self, window: Window) -> bool:
        """Whether every cell is known to be missing without reading."""
        if self._offset is None:
            return False
        inside = window.moved(*self._offset).overlap(self.raster.grid.window)
        return inside is None or self.raster.is_empty(inside)

    def read(self, window: Window) -> list[Cells]:
        """One entry per band. Cells beyond the raster are missing."""
        if self._offset is None:
            bands = self._blank(window)
            self._sample(bands, *np.broadcast_arrays(*self._placement.cells_under(window)))
        else:
            wanted = window.moved(*self._offset)
            inside = wanted.overlap(self.raster.grid.window)
            if inside == wanted:
                return self.raster.read(wanted)
            bands = self._blank(window)
            if inside:
                for (stored, missing), cells in zip(bands, self.raster.read(inside)):
                    stored[inside.slices_in(wanted)] = cells.stored
                    missing[inside.slices_in(wanted)] = False if cells.missing is None else cells.missing
        return [Cells(stored, either([missing]), None) for stored, missing in bands]

    def _blank(self, window: Window) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.zeros(window.shape, buffer_type(b.dtype)), np.ones(window.shape, bool)) for b in self.raster.bands]

    def _sample(self, bands: list[tuple[np.ndarray, np.ndarray]], rows: np.ndarray, columns: np.ndarray) -> None:
        grid = self.raster.grid
        inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
        if not inside.any():
            return
        row, column = rows[inside], columns[inside]
        top, left = int(row.min()), int(column.min())
        needed = Window(top, left, int(row.max()) + 1 - top, int(column.max()) + 1 - left)
        if needed.height * needed.width > MAX_READ_CELLS:
            axis = int(rows.shape[1] > rows.shape[0])
            for half in (slice(rows.shape[axis] // 2), slice(rows.shape[axis] // 2, None)):
                part = (slice(None),) * axis + (half,)
                self._sample([(stored[part], missing[part]) for stored, missing in bands], rows[part], columns[part])
            return
        index = (row - top) * needed.width + column - left
        for (stored, missing), cells in zip(bands, self.raster.read(needed)):
            stored[inside] = cells.stored.take(index)
            missing[inside] = False if cells.missing is None else cells.missing.take(index)
