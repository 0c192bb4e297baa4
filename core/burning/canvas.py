"""The output's cells as strokes are painted on them: in its type, and within what that type can hold."""

from __future__ import annotations

import numpy as np

from ..engine.strays import is_stray, spelled
from ..errors import TerraburnError
from ..kernels import paint
from ..rasters.band import Band, Cells, buffer_type

_FLOAT_STORAGE = {2: paint.FLOAT16, 4: paint.FLOAT32, 8: paint.FLOAT64}  # By the size in bytes.
_DIRECTIONS = {"lower": paint.ONLY_LOWER, "always": paint.BOTH_WAYS, "raise": paint.ONLY_RAISE}


class Canvas:
    """Picklable."""

    def __init__(self, original: Band, output: Band, *, relative: bool, apply: str, fill_voids: bool) -> None:
        """`apply` is a choice of APPLY. A `relative` level is added to its cell, instead of replacing it."""
        self._original, self._output = original, output
        self.limits = _limits_of(output)
        self.brush = paint.Brush(
            relative=relative,
            direction=_DIRECTIONS[apply],
            fill_voids=fill_voids,
            scale=output.scale,
            offset=output.offset,
            storage=_FLOAT_STORAGE[output.dtype.itemsize] if output.dtype.kind == "f" else paint.INTEGER,
        )

    def unpainted(self, cells: Cells) -> np.ndarray:
        """The DEM's stored cells in the output's type. May be `cells.stored` itself."""
        dtype = self._output.dtype
        with np.errstate(over="ignore"):
            stored = cells.stored.astype(buffer_type(dtype), copy=False)
        if np.can_cast(self._original.dtype, dtype):
            return stored
        has_overflowed = np.isinf(stored) & np.isfinite(cells.stored)
        is_lost = has_overflowed | (stored == self.limits.nodata)
        misfits = cells.stored[is_lost if cells.missing is None else is_lost & ~cells.missing]
        if len(misfits) and is_stray(misfits[0]):
            raise TerraburnError(
                f"The DEM's value {spelled(misfits[0])} does not survive DATA_TYPE {dtype}. If it marks missing cells, "
                "give it as NODATA. If not, choose float64."
            )
        if len(misfits):
            raise TerraburnError(f"The DEM's value {misfits[0]} does not survive DATA_TYPE {dtype}. Choose float64.")
        stored[is_lost] = self.limits.nodata  # They were all missing.
        return stored

    def misfit_error(self, stored: float) -> TerraburnError:
        """For a stored value that breaks the `limits`."""
        value = stored * self._output.scale + self._output.offset
        if np.isinf(stored):
            return TerraburnError(
                f"A burned cell would become {value:g}, because the DEM is infinite there and does not declare that "
                f"value missing. Give {value:g} as NODATA."
            )
        if stored == self.limits.nodata:
            return TerraburnError(
                f"A burned cell would become {value:g}, which is the DEM's nodata value. Change the burn a little "
                "(a float DATA_TYPE allows fractions), or give the DEM another nodata value."
            )
        dtype = self._output.dtype
        wider = "float64" if dtype == np.float32 else "float32"
        return TerraburnError(
            f"A burned cell would become {value:g}, which does not fit the type {dtype}. Set DATA_TYPE to {wider}."
        )


def _limits_of(band: Band) -> paint.Limits:
    extremes = np.finfo(band.dtype) if band.dtype.kind == "f" else np.iinfo(band.dtype)
    highest = float(extremes.max)
    if highest > extremes.max:  # As a float, the largest 64-bit integer rounds up and out of its type.
        highest = float(np.nextafter(highest, 0))
    return paint.Limits(float(extremes.min), highest, np.nan if band.nodata_tag is None else float(band.nodata_tag))
