"""Painting runs with levels on a tile of the DEM, in the output's type."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import CellAreas
from ..kernels import paint
from ..outputs.format import RasterFormat
from ..outputs.sink import RasterSink
from ..outputs.tiles import EncodedTile, TileCells
from ..rasters.band import Band, Cells, buffer_type
from ..rasters.nodata import spelled
from ..rasters.source import RasterSource
from ..spill import storable
from .cut_and_fill import Totals

_FLOAT_STORAGE = {2: paint.FLOAT16, 4: paint.FLOAT32, 8: paint.FLOAT64}  # By the size in bytes.
_DIRECTIONS = {"lower": paint.ONLY_LOWER, "always": paint.BOTH_WAYS, "raise": paint.ONLY_RAISE}


class TilePainter:
    """Gives a tile's part of each raster output and of the totals. Picklable.

    A task calls `untouched` for a tile without runs, and else `read` and then `paint`.
    """

    def __init__(
        self,
        dem: RasterSource,
        band: OutputBand,
        cell_areas: CellAreas,
        output: RasterSink,
        change: RasterSink | None,
        change_nodata: float | None,
    ) -> None:
        self.paint_rule = band.rule
        self.cell_areas = cell_areas
        self._dem = dem
        self._band = band
        # Of a sink, a task can take along only these.
        self._encode = output.encode
        self._needs_all_tiles = output.needs_all_tiles
        self._alignment = output.alignment
        self._encode_change = change.encode if change else None
        self._change_needs_all_tiles = change is not None and change.needs_all_tiles
        self._change_nodata = change_nodata

    def window_for(self, needed: Window, tile: Window) -> Window:
        """How much of a tile to read and paint, if only a part of it has runs."""
        return tile if self._needs_all_tiles else needed.snapped(self._alignment).overlap(tile) or tile

    def read(self, window: Window) -> DemWindow:
        (cells,) = self._dem.read(window, [0])
        stored, masked, _ = self._band.unpainted(cells)
        return DemWindow(window, self._dem.bands[0].values(cells), stored, masked, cells.fills)

    def untouched(self, tile: Window) -> PaintedTile:
        result = PaintedTile(change=self._encoded_change(tile, tile, None))
        if self._needs_all_tiles:
            (cells,) = self._dem.read(tile, [0])
            result.output = self._encode(tile, self._band.unpainted(cells))
        return result

    def paint(self, tile: Window, before: DemWindow, portions: Iterable[tuple[np.ndarray, np.ndarray]]) -> PaintedTile:
        """Paint each of the `portions`, which are runs and the float64 levels that their ids index.

        `before` is what `read` gave for the tile, or for its part from `window_for`. Runs count from its corner.
        No cell may be in two runs, even of different portions.
        """
        window, band = before.window, self._band
        areas = self.cell_areas(window)
        is_written = np.zeros(window.shape, bool)
        changes = self._no_changes(window.shape if self._encode_change else (0, 0))
        result = PaintedTile()
        for runs, levels in portions:
            work = paint.paint(
                runs, levels, before.dem, areas, band.rule, band.limits, before.stored, is_written, changes
            )
            if not math.isnan(work.misfit):
                raise band.misfit_error(work.misfit)
            result.totals.add(Totals.of(work, window))

        if result.totals.written_cells or self._needs_all_tiles:
            masked = None if before.masked is None else before.masked & ~is_written
            result.output = self._encode(window, TileCells(before.stored, masked, is_written))
        result.change = self._encoded_change(tile, window, changes if result.totals.changed_cells else None)
        return result

    def _encoded_change(self, tile: Window, window: Window, changes: np.ndarray | None) -> EncodedTile | None:
        """`changes` are those of a window of the tile, or None if there are none."""
        if self._encode_change is None:
            return None
        if changes is not None and (window == tile or not self._change_needs_all_tiles):
            return self._encode_change(window, TileCells(changes))
        if not self._change_needs_all_tiles:
            return None
        whole = self._no_changes(tile.shape)
        if changes is not None:
            whole[window.slices_in(tile)] = changes
        return self._encode_change(tile, TileCells(whole))

    def _no_changes(self, shape: tuple[int, int]) -> np.ndarray:
        return np.full(shape, self._change_nodata, np.float32)


class DemWindow(NamedTuple):
    """A window of the DEM that is ready to be painted."""

    window: Window
    # The original heights, as floats with NaN in voids. To spare a copy, this may be the same array as `stored`.
    # So all that reads it must come before the painting.
    dem: np.ndarray
    stored: np.ndarray  # In the output's type.
    masked: np.ndarray | None
    fills: np.ndarray | None  # As in `Cells`.


@storable
@dataclass
class PaintedTile:
    """What a task returns for a tile. A job that has more to tell of it extends this."""

    output: EncodedTile | None = None  # Each is None if its sink needs nothing of this tile.
    change: EncodedTile | None = None
    totals: Totals = field(default_factory=Totals)


class OutputBand:
    """How the output stores heights: in which type, and within what limits. Picklable."""

    def __init__(self, original: Band, form: RasterFormat, *, relative: bool, apply: str, fill_voids: bool) -> None:
        """`apply` is a choice of APPLY. A `relative` level is added to its cell, instead of replacing it."""
        output = form.band
        self._original, self._output, self._marks_missing_anew = original, output, form.marks_missing_anew
        self.limits = _limits_of(output)
        self.rule = paint.PaintRule(
            relative=relative,
            direction=_DIRECTIONS[apply],
            fill_voids=fill_voids,
            scale=output.scale,
            offset=output.offset,
            storage=_FLOAT_STORAGE[output.dtype.itemsize] if output.dtype.kind == "f" else paint.INTEGER,
        )

    def unpainted(self, cells: Cells) -> TileCells:
        """The DEM's cells as the output stores them. That may be `cells.stored` itself."""
        stored = self._in_own_type(cells)
        if not self._marks_missing_anew:
            return TileCells(stored, cells.masked)
        nodata = self._output.nodata_tag
        if nodata is None:
            return TileCells(stored, cells.missing)
        if len(_of_present(stored == nodata, cells)):
            raise NodataIsTaken(nodata)
        if cells.missing is not None:
            stored = np.where(cells.missing, stored.dtype.type(nodata), stored)
        return TileCells(stored, cells.masked)

    def _in_own_type(self, cells: Cells) -> np.ndarray:
        dtype = self._output.dtype
        with np.errstate(over="ignore"):
            stored = cells.stored.astype(buffer_type(dtype), copy=False)
        if np.can_cast(self._original.dtype, dtype):
            return stored
        has_overflowed = np.isinf(stored) & np.isfinite(cells.stored)
        is_lost = has_overflowed | (stored == self.limits.nodata)
        if len(misfits := _of_present(is_lost, cells)):
            raise TerraburnError(
                f"The DEM's value {spelled(misfits[0])} does not survive DATA_TYPE {dtype}. Choose float64."
            )
        stored[is_lost] = self.limits.nodata  # They were all missing.
        return stored

    def misfit_error(self, stored: float) -> Exception:
        """For a stored value that breaks the `limits`."""
        if stored in (self.limits.nodata, self.limits.also_missing):
            return NodataIsTaken(stored)
        value = stored * self._output.scale + self._output.offset
        if np.isinf(stored):
            return TerraburnError(
                f"A burned cell would become {value:g}, because the DEM is infinite there. Turn off KEEP_FILL_VALUES, "
                "so that such cells count as missing."
            )
        dtype = self._output.dtype
        wider = "float64" if dtype == np.float32 else "float32"
        return TerraburnError(
            f"A burned cell would become {value:g}, which does not fit the type {dtype}. Set DATA_TYPE to {wider}."
        )


def _of_present(flags: np.ndarray, cells: Cells) -> np.ndarray:
    """The stored values of the flagged cells that are not missing."""
    return cells.stored[flags if cells.missing is None else flags & ~cells.missing]


def _limits_of(band: Band) -> paint.Limits:
    extremes = np.finfo(band.dtype) if band.dtype.kind == "f" else np.iinfo(band.dtype)
    highest = float(extremes.max)
    if highest > extremes.max:  # As a float, the largest 64-bit integer rounds up and out of its type.
        highest = float(np.nextafter(highest, 0))
    nodata = np.nan if band.nodata_tag is None else float(band.nodata_tag)
    also_missing = band.value_set(band.also_missing).lows
    return paint.Limits(float(extremes.min), highest, nodata, float(also_missing[0]) if len(also_missing) else np.nan)


def check_rounding(changes: np.ndarray, form: RasterFormat, feedback: Feedback) -> None:
    """Half a metre cut into whole metres changes nothing. Only if the user has chosen that type is it kept."""
    output = form.band
    if output.dtype.kind == "f":
        return
    steps = changes / output.scale
    is_rounded = np.abs(steps - np.rint(steps)) > 1e-6
    if is_rounded.any() and form.may_become_float:
        raise NeedsFloats
    if is_rounded.any():
        feedback.warn(
            f"The DEM holds heights in steps of {abs(output.scale):g}, so a change by a part of a step is rounded. "
            "Set DATA_TYPE to 'auto' to keep it."
        )


class NodataIsTaken(Exception):
    """A height has a stored value, the only argument, that marks missing cells. The burn begins anew with another."""


class NeedsFloats(Exception):
    """Whole numbers would round a change of height. The burn begins anew with a float type."""
