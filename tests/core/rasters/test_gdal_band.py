"""Reading a GeoTIFF's blocks in place gives what GDAL's cache gives."""

import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine.tiling import Tiling
from terraburn.core.feedback import Feedback
from terraburn.core.geo.grid import Window
from terraburn.core.rasters.gdal_file import GdalRaster

from helpers import TILED, each_value_once, raster, read, seeds

BLOCKS = ["TILED=YES", "COMPRESS=DEFLATE"]  # Of 256 by 256 cells.
WINDOWS = [Window(0, 0, 512, 256), Window(256, 256, 256, 256), Window(256, 0, 344, 256), Window(1, 0, 256, 256)]


@each_value_once
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", ["PREDICTOR=3"]),
        ("f4", ["NBITS=16"]),
        ("i2", ["PREDICTOR=2", "ENDIANNESS=BIG"]),
        ("u1", ["NBITS=3"]),
        ("f8", ["SPARSE_OK=YES"]),
    ],
)
@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
def test_a_column_of_blocks(dtype, options, interleave):
    cells = np.random.default_rng(0).integers(0, 7, (2, 600, 600))
    cells[:, :256, :256] = 7
    path = raster("a.tif", cells, dtype, nodata=7, options=[*BLOCKS, *options, f"INTERLEAVE={interleave}"])
    with closing(GdalRaster(path, 2)) as source:
        for window in WINDOWS:
            (found,) = source.read(window, [0])
            assert np.array_equal(found.stored, read(path)[1][window.slices_in(source.grid.window)])


def test_a_corrupt_block_in_a_column_is_an_error():
    path = Path(raster("a.tif", np.random.default_rng(0).random((512, 256)), "f4", options=BLOCKS))
    with gdal.Open(str(path)) as dataset:
        start = int(dataset.GetRasterBand(1).GetMetadataItem("BLOCK_OFFSET_0_1", "TIFF"))
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"\0"))
    with closing(GdalRaster(path)) as source, pytest.raises(TerraburnError, match=r"Cannot read .*a\.tif"):
        source.read(WINDOWS[0], [0])


def test_tiles_are_one_block_wide_unless_that_is_narrow():
    for side, shape in ((512, (2048, 512)), (256, (1024, 1024))):
        options = ["TILED=YES", "SPARSE_OK=YES", f"BLOCKXSIZE={side}", f"BLOCKYSIZE={side}"]
        gdal.GetDriverByName("GTiff").Create(f"{side}.tif", 8192, 8192, 1, options=options).Close()
        with closing(GdalRaster(f"{side}.tif")) as source:
            assert Tiling.choose(source.grid, None, [source]).shape == shape


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_a_search_skips_just_the_blocks_that_a_sparse_file_leaves_out(seed):
    has_data = np.random.default_rng(seed).random((8, 8)) < 0.9
    path = raster("a.tif", has_data.repeat(16, 0).repeat(16, 1), "u1", nodata=0, options=[*TILED, "SPARSE_OK=YES"])
    with closing(GdalRaster(path)) as source:
        found = Tiling.choose(source.grid, 16, [source]).indexes_without(source.is_empty, Feedback())
    assert found == np.flatnonzero(has_data).tolist()


def test_a_block_that_fails_without_a_message_is_not_taken_for_zeros():
    """Without the tags of its tiles' size, GDAL takes the file for one strip, which it then cannot find."""
    path = Path(raster("dem.tif", np.ones((32, 48)), "i2", options=["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]))
    content = path.read_bytes()
    for tag, other in ((322, 258), (323, 325)):
        content = content.replace(struct.pack("<HHI", tag, 3, 1), struct.pack("<HHI", other, 3, 1))
    path.write_bytes(content)
    with pytest.raises(TerraburnError, match=r"Cannot read .*dem\.tif"):
        zonal_statistics(path, raster("labels.tif", np.ones((32, 48)), "u1"))
