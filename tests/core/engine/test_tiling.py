from types import SimpleNamespace

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine.tiling import Tiling
from terraburn.core.geo.grid import Grid
from terraburn.core.rasters.band import Band
from terraburn.core.rasters.source import Block

from helpers import UNIT


def source(dtype, block, band_count=1):
    return SimpleNamespace(block=Block(*block), bands=[Band(1, np.dtype(dtype))] * band_count, file=None)


def choose(width, *blocks, tile_size=None, batched=()):
    grid = Grid(width, width, (0, 1, 0, 0, 0, -1), "")
    return Tiling.choose(grid, tile_size, [source(*block) for block in blocks], batched)


@pytest.mark.parametrize("side", [128, 256, 400, 512, 2048])
def test_tiles_hold_whole_blocks(side):
    tiling = choose(50_000, ("f4", (side, side)))
    assert tiling.height % side == tiling.width % side == 0


def test_strips_are_read_in_whole_rows():
    assert choose(8192, ("f4", (1, 8192)), ("u1", (512, 512))).width == 8192


def test_many_bands_get_smaller_tiles():
    tiling = choose(8192, *[("f4", (128, 128))] * 365)
    assert tiling.height * tiling.width * 365 * 4 < 2**27
    interleaved = choose(8192, batched=[source("f4", (128, 128, 365), 365)])
    assert interleaved.height * interleaved.width * 365 * 4 < 2**27


def test_bands_that_are_stored_apart_leave_the_tiles_as_they_are():
    one = choose(8192, batched=[source("f4", (512, 512))])
    assert choose(8192, batched=[source("f4", (512, 512), 365)]) == one
    assert choose(8192, batched=[source("f4", (512, 512))] * 365) == one


@pytest.mark.parametrize("block", [(1, 43_200), (256, 256), (100, 300)])
@pytest.mark.parametrize("bands", [365, 10_000])
def test_a_block_of_many_bands_is_never_cut(block, bands):
    tiling = choose(43_200, batched=[source("f4", (*block, bands), bands)])
    assert tiling.height % block[0] == tiling.width % block[1] == 0


@pytest.mark.parametrize(
    ("tile_size", "message"), [(0, "from 1 to 8192"), (10**6, "from 1 to 8192"), (2, "16,777,216")]
)
def test_limits(tile_size, message):
    gdal.GetDriverByName("VRT").Create("huge.vrt", 100_000, 100_000).SetGeoTransform(UNIT)
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics("huge.vrt", "huge.vrt", tile_size=tile_size)
