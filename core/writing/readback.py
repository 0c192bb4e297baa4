"""Many of GDAL's formats drop a rotation, a scale or precision without a word, so such an output is read back."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..earth.grid import NO_TRANSFORM, Grid
from ..errors import TerraburnError
from ..feedback import Advance
from ..rasters.gdal_raster import GdalRaster
from ..rasters.source import RasterSource, read_values
from ..rasters.tiling import Tiling

GRID_TOLERANCE = 0.01  # In cells. Text headers round their coordinates.
VALUE_TOLERANCE = float(np.finfo(np.float32).eps)  # GDAL reads text formats as float32, however many digits they have.
_CURE = "Write a .tif, or choose another format."


class Findings(NamedTuple):
    keeps_crs: bool = True
    changed_cells: str | None = None  # In words, if there are any.


def check(source: Path, copy: Path, has_options: bool, advance: Advance) -> Findings:
    """Refuse a copy that differs. Other values are let pass if the user's options may have asked for them."""
    with closing(GdalRaster(source, 1)) as expected, closing(GdalRaster(copy, 1)) as found:
        the_format = f"the format {found.driver}"
        if not _same_place(expected.grid, found.grid):
            raise TerraburnError(
                f"'{copy.name}' would lie elsewhere than the DEM: {the_format} cannot hold its grid, "
                f"which may be rotated, south-up or of oblong cells. {_CURE}"
            )
        keeps_crs = bool(found.grid.crs or not expected.grid.crs)
        difference = _first_difference(expected, found, advance)
    if difference is None:
        return Findings(keeps_crs)
    cause = f"{the_format} does not keep the cells: {difference}."
    if not has_options:
        raise TerraburnError(f"Cannot write '{copy.name}', since {cause} {_CURE}")
    return Findings(keeps_crs, cause)


def _same_place(expected: Grid, found: Grid) -> bool:
    if expected.window != found.window:
        return False
    if expected.transform == NO_TRANSFORM:
        return True
    corners = np.array([[0, expected.width, 0, expected.width], [0, 0, expected.height, expected.height]])
    placed = np.array(expected.to_cells(*found.to_map(*corners)))
    return bool(np.abs(placed - corners).max() <= GRID_TOLERANCE)


def _first_difference(expected: RasterSource, found: RasterSource, advance: Advance) -> str | None:
    """In words; None if all cells are alike."""
    tiling = Tiling.choose(found.grid, None, [expected, found])
    for index in range(len(tiling)):
        advance(index / len(tiling))
        wanted = read_values(expected, tiling.window(index))
        held = read_values(found, tiling.window(index))
        differs = ~np.isclose(held, wanted, rtol=VALUE_TOLERANCE, atol=0, equal_nan=True)
        if differs.any():
            return f"{_spelled(wanted[differs][0])} reads back as {_spelled(held[differs][0])}"
    return None


def _spelled(value: float) -> str:
    return "nodata" if np.isnan(value) else f"{value:.9g}"
