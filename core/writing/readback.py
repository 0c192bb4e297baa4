"""Many of GDAL's formats drop a rotation, a scale or precision without a word, so such an output is read back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from ..earth.grid import NO_TRANSFORM, Grid
from ..errors import TerraburnError
from ..rasters.gdal_raster import Raster
from ..rasters.tiling import Tiling

FAITHFUL_DRIVERS = ("GTiff", "COG")
GRID_TOLERANCE = 0.01  # In cells. Text headers round their coordinates.


def check(source: Path, copy: Path, has_options: bool, progress: Callable[[float], None]) -> list[str]:
    """Refuse a copy that differs. Other values are only a warning if the user's options may have asked for them."""
    cure = "Write a .tif, or choose another format."
    with closing(Raster(source, 1)) as expected, closing(Raster(copy, 1)) as found:
        if not _same_place(expected.grid, found.grid):
            raise TerraburnError(
                f"'{copy.name}' would lie elsewhere than the DEM: the format {found.driver} cannot hold its grid, "
                f"which may be rotated, south-up or of oblong cells. {cure}"
            )
        warnings = []
        if expected.grid.crs and not found.grid.crs:
            warnings.append(f"the format {found.driver} does not keep the CRS. Assign it when you load the file.")
        tiling = Tiling.choose(found.grid, [*expected.bands, *found.bands], None)
        for index in range(len(tiling)):
            progress(index / len(tiling))
            wanted, held = (one.bands[0].values(one.read(tiling.window(index))[0]) for one in (expected, found))
            # GDAL reads text formats as float32, however many digits they have.
            differs = ~np.isclose(held, wanted, np.finfo(np.float32).eps, 0, equal_nan=True)
            if differs.any():
                before, after = (f"{cells[differs][0]:.9g}".replace("nan", "nodata") for cells in (wanted, held))
                cause = f"the format {found.driver} does not keep the cells: {before} reads back as {after}."
                if not has_options:
                    raise TerraburnError(f"Cannot write '{copy.name}', since {cause} {cure}")
                return [*warnings, f"with these CREATION_OPTIONS, {cause}"]
    return warnings


def _same_place(expected: Grid, found: Grid) -> bool:
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]) * [[expected.width], [expected.height]]
    shift = np.abs(np.array(expected.to_cells(*found.to_map(*corners))) - corners).max()
    return expected.window == found.window and (expected.transform == NO_TRANSFORM or shift <= GRID_TOLERANCE)
