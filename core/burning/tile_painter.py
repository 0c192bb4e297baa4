"""Painting runs with levels on one tile of the DEM, which gives its part of each raster output and of the totals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..earth.areas import CellAreas
from ..earth.grid import Window
from ..kernels import paint
from ..rasters.source import RasterSource
from ..storable import storable
from ..writing.raster_sink import RasterSink
from ..writing.raster_tiles import Pack, Parcel, TileCells
from .canvas import Canvas
from .totals import Totals


@storable
@dataclass
class PaintedTile:
    """What a task returns for a tile. A job that has more to tell of it extends this."""

    output: Parcel | None = None  # Each parcel is None if its sink needs nothing of this tile.
    change: Parcel | None = None
    totals: Totals = field(default_factory=Totals)


class Sheet(NamedTuple):
    """A window of the DEM that is ready to be painted."""

    window: Window
    # The original heights, as floats with NaN in voids. To spare a copy, this may be the same array as `stored`.
    # So all that reads it must come before the painting.
    dem: np.ndarray
    stored: np.ndarray  # In the output's type.
    masked: np.ndarray | None
    fills: np.ndarray | None  # As in `Cells`.


class _Outlet(NamedTuple):
    """The part of a sink that a task can take along."""

    pack: Pack
    needs_all_tiles: bool


class TilePainter:
    """Picklable. A task calls `untouched` for a tile without runs, and else `read` and then `paint`."""

    def __init__(
        self,
        dem: RasterSource,
        canvas: Canvas,
        cell_areas: CellAreas,
        output: RasterSink,
        change: RasterSink | None,
        change_nodata: float | None,
    ) -> None:
        self.brush = canvas.brush
        self.cell_areas = cell_areas
        self._dem, self._canvas, self._change_nodata = dem, canvas, change_nodata
        self._output = _Outlet(output.pack, output.needs_all_tiles)
        self._grain = output.grain
        self._change = _Outlet(change.pack, change.needs_all_tiles) if change else None

    def window_for(self, needed: Window, tile: Window) -> Window:
        """How much of a tile to read and paint, if only a part of it has runs."""
        return tile if self._output.needs_all_tiles else needed.snapped(self._grain).overlap(tile) or tile

    def read(self, window: Window) -> Sheet:
        (cells,) = self._dem.read(window, [0])
        stored, masked, _ = self._canvas.unpainted(cells)
        return Sheet(window, self._dem.bands[0].values(cells), stored, masked, cells.fills)

    def untouched(self, tile: Window) -> PaintedTile:
        result = PaintedTile(change=self._packed_change(tile, tile, None))
        if self._output.needs_all_tiles:
            (cells,) = self._dem.read(tile, [0])
            result.output = self._output.pack(tile, self._canvas.unpainted(cells))
        return result

    def paint(self, tile: Window, sheet: Sheet, strokes: Iterable[tuple[np.ndarray, np.ndarray]]) -> PaintedTile:
        """Paint each of the `strokes`, which are runs and the float64 levels that their ids index.

        The sheet is that of the whole tile, or of a part that `window_for` gave. Runs count from the sheet's corner.
        No cell may be in two runs, even of different strokes.
        """
        window, canvas = sheet.window, self._canvas
        areas = self.cell_areas(window)
        is_written = np.zeros(window.shape, bool)
        changes = self._no_changes(window.shape if self._change else (0, 0))
        result = PaintedTile()
        for runs, levels in strokes:
            work = paint.paint(
                runs, levels, sheet.dem, areas, canvas.brush, canvas.limits, sheet.stored, is_written, changes
            )
            if not math.isnan(work.misfit):
                raise canvas.misfit_error(work.misfit)
            result.totals.add(Totals.of(work, window))

        if result.totals.written_cells or self._output.needs_all_tiles:
            masked = None if sheet.masked is None else sheet.masked & ~is_written
            result.output = self._output.pack(window, TileCells(sheet.stored, masked, is_written))
        result.change = self._packed_change(tile, window, changes if result.totals.changed_cells else None)
        return result

    def _packed_change(self, tile: Window, window: Window, changes: np.ndarray | None) -> Parcel | None:
        """`changes` are those of a window of the tile, or None if there are none."""
        if self._change is None:
            return None
        if changes is not None and (window == tile or not self._change.needs_all_tiles):
            return self._change.pack(window, TileCells(changes))
        if not self._change.needs_all_tiles:
            return None
        whole = self._no_changes(tile.shape)
        if changes is not None:
            whole[window.slices_in(tile)] = changes
        return self._change.pack(tile, TileCells(whole))

    def _no_changes(self, shape: tuple[int, int]) -> np.ndarray:
        return np.full(shape, self._change_nodata, np.float32)
