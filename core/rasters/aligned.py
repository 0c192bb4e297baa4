"""A raster read on the job's grid, whatever its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..earth.grid import Grid, Window
from ..earth.transformation import warn_of_gaps
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import switch
from .band import Band, Cells, buffer_type, either
from .placement import Placement
from .source import RasterSource

MAX_READ_CELLS = 2**23  # A much finer source is sampled in pieces.


class Reference(Protocol):
    """The job's grid, with the name of the raster that it is taken from. Every `RasterSource` is one."""

    name: str
    grid: Grid


class _Canvas:
    """A window of one band on the job's grid, while it is being filled."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self._stored = np.zeros(shape, dtype)
        self._missing = np.ones(shape, bool)
        self._fills: np.ndarray | None = None

    def put(self, part: tuple[slice, slice], where: slice | np.ndarray, cells: Cells) -> None:
        """Set those cells of a part that an index picks."""
        self._stored[part][where] = cells.stored
        self._missing[part][where] = False if cells.missing is None else cells.missing
        if cells.fills is not None:
            self._fills = np.zeros(self._stored.shape) if self._fills is None else self._fills
            self._fills[part][where] = cells.fills

    def cells(self) -> Cells:
        return Cells(self._stored, either([self._missing]), None, self._fills)


class AlignedRaster:
    """Picklable. Windows are those of the reference's grid."""

    def __init__(self, source: RasterSource, reference: Reference, align: object, feedback: Feedback) -> None:
        """`align` is the user's switch that allows resampling."""
        self.source = source
        self._placement = Placement(source.grid, reference.grid, source.operation)
        if bool(source.grid.crs) != bool(reference.grid.crs):
            bare, other = (reference, source) if source.grid.crs else (source, reference)
            feedback.warn(f"'{bare.name}' has no CRS, so it is taken to be in that of '{other.name}'.")
        difference = self._placement.difference()
        if difference and not switch("ALIGN", align):
            raise TerraburnError(
                f"'{source.name}' is not on the grid of '{reference.name}': {difference}. Turn on ALIGN to resample it."
            )
        if not self._placement.overlaps():
            raise TerraburnError(
                f"'{source.name}' and '{reference.name}' do not overlap. Check the extent and the CRS of both."
            )
        warn_of_gaps(source.operation, source.name, source.grid.crs, reference.grid, feedback)
        self.is_resampled = difference is not None
        self._offset = self._placement.window_offset()

    @property
    def band(self) -> Band:
        """The first band, which is the only one of a mask or a grouper."""
        return self.source.bands[0]

    def is_empty(self, window: Window) -> bool:
        """Whether every cell is known to be missing without reading."""
        if self._offset is None:
            return False
        inside = window.moved(*self._offset).overlap(self.source.grid.window)
        return inside is None or self.source.is_empty(inside)

    def extent(self) -> Window:
        """A window beyond which every cell is missing."""
        if self._offset is None:
            return self._placement.target.window
        rows, columns = self._offset
        return self.source.grid.window.moved(-rows, -columns)

    def spans_the_grid(self) -> bool:
        """Whether the source lies under the grid's corners, and under the middles between them."""
        grid = self._placement.target
        rows, columns = ((0, side // 2, side - 1) for side in grid.window.shape)
        under = (self._placement.cells_under(Window(row, column, 1, 1)) for row in rows for column in columns)
        return all(self.source.grid.window.holds(*cell).all() for cell in under)

    def read_band(self, window: Window) -> Cells:
        """The cells of the first band."""
        return self.read(window, [0])[0]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        """As `RasterSource.read`. Cells beyond the source are missing."""
        if self._offset is None:
            canvases = self._blank(window, places)
            rows, columns = np.broadcast_arrays(*self._placement.cells_under(window))
            self._sample(canvases, places, rows, columns, Window(0, 0, *window.shape))
        else:
            wanted = window.moved(*self._offset)
            inside = wanted.overlap(self.source.grid.window)
            if inside == wanted:
                return self.source.read(wanted, places)
            canvases = self._blank(window, places)
            if inside:
                for canvas, cells in zip(canvases, self.source.read(inside, places)):
                    canvas.put(inside.slices_in(wanted), slice(None), cells)
        return [canvas.cells() for canvas in canvases]

    def _blank(self, window: Window, places: Sequence[int]) -> list[_Canvas]:
        return [_Canvas(window.shape, buffer_type(self.source.bands[place].dtype)) for place in places]

    def _sample(
        self, canvases: list[_Canvas], places: Sequence[int], rows: np.ndarray, columns: np.ndarray, part: Window
    ) -> None:
        """Give each cell in a part of the canvases the source's cell at its entry in `rows` and `columns`."""
        slices = part.slices_in(Window(0, 0, *rows.shape))
        is_inside = self.source.grid.window.holds(rows[slices], columns[slices])
        if not is_inside.any():
            return
        own_rows = rows[slices][is_inside]
        own_columns = columns[slices][is_inside]
        needed = Window.around(own_rows, own_columns)
        if needed.height * needed.width > MAX_READ_CELLS:
            for half in part.halves(side_by_side=part.width > part.height):
                self._sample(canvases, places, rows, columns, half)
            return
        index = (own_rows - needed.top) * needed.width + (own_columns - needed.left)
        for canvas, (stored, missing, _, fills) in zip(canvases, self.source.read(needed, places)):
            missing, fills = (None if some is None else some.take(index) for some in (missing, fills))
            canvas.put(slices, is_inside, Cells(stored.take(index), missing, None, fills))
