"""Any number of rasters is read with few open files."""

import numpy as np
import pytest
from cubes import PLACE, cube, days
from open_files import room_for

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.rasters import huge_blocks

from helpers import raster

COUNT = 80


@pytest.mark.parametrize("kind", ["GeoTIFF", "huge blocks", "netCDF"])
def test_more_rasters_than_may_be_open(kind, monkeypatch):
    if kind == "huge blocks":
        monkeypatch.setattr(huge_blocks, "HUGE_CELLS", 3)
    cells = [np.full((1, 2, 2), day) for day in range(COUNT)]
    if kind == "netCDF":
        paths = [cube(f"v{day}.nc", cells[day], time=days(day)) for day in range(COUNT)]
    else:
        paths = [raster(f"v{day}.tif", cells[day], **PLACE) for day in range(COUNT)]
    groupers = raster("g.tif", np.ones((2, 2)), **PLACE)
    zonal_statistics(paths[:2], groupers)
    with room_for(COUNT // 2):
        table = zonal_statistics(paths, groupers, tile_size=1, threads=3)
    assert [table[f"v{day}_sum"][0] for day in range(COUNT)] == [4 * day for day in range(COUNT)]


def test_a_process_that_can_open_no_file_does_not_blame_it():
    path = raster("v.tif", [1])
    zonal_statistics(path, path)
    with room_for(0), pytest.raises(TerraburnError, match="limit on open files"):
        zonal_statistics(path, path)
