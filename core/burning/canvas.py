"""The output's cells as strokes are painted on them: in its type, and within what that type can hold."""

from __future__ import annotations

import numpy as np

from ..engine.fill_values import spelled
from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels import paint
from ..rasters.band import Band, Cells, buffer_type
from ..writing.raster_format import RasterFormat
from ..writing.raster_tiles import TileCells

_FLOAT_STORAGE = {2: paint.FLOAT16, 4: paint.FLOAT32, 8: paint.FLOAT64}  # By the size in bytes.
_DIRECTIONS = {"lower": paint.ONLY_LOWER, "always": paint.BOTH_WAYS, "raise": paint.ONLY_RAISE}


class NodataIsTaken(Exception):
    """A height has a stored value, the only argument, that marks missing cells. The burn begins anew with another."""


class NeedsFloats(Exception):
    """Whole numbers would round a change of height. The burn begins anew with a float type."""


class Canvas:
    """Picklable."""

    def __init__(self, original: Band, form: RasterFormat, *, relative: bool, apply: str, fill_voids: bool) -> None:
        """`apply` is a choice of APPLY. A `relative` level is added to its cell, instead of replacing it."""
        output = form.band
        self._original, self._output, self._marks_missing_anew = original, output, form.marks_missing_anew
        self.limits = _limits_of(output)
        self.brush = paint.Brush(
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
