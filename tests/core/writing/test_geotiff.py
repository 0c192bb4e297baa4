import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import burn
from terraburn.core.writing import geotiff

from helpers import TILED, raster, read


@pytest.mark.parametrize(
    ("options", "tile_size", "copied"),
    [
        ([], None, 10),
        (["BIGTIFF=YES", "PREDICTOR=3"], 32, 10),
        (["COMPRESS=NONE"], 16, 10),
        (["SPARSE_OK=YES"], None, 9),
        (["ENDIANNESS=BIG"], None, 0),
        ([], 24, 0),
    ],
)
def test_untouched_blocks_are_copied_where_they_can_be(options, tile_size, copied, monkeypatch):
    blocks, copy = [], geotiff.copy_blocks
    monkeypatch.setattr(geotiff, "copy_blocks", lambda *arguments: blocks.extend(arguments[2]) or copy(*arguments))
    dem, mask = np.random.default_rng(0).random((40, 60), "f4"), np.zeros((40, 60), "u1")
    dem[:16, :16], mask[20, 30:34] = -1, 1
    burn(
        raster("dem.tif", dem, nodata=-1, options=options + TILED),
        raster("mask.tif", mask),
        "out.tif",
        tile_size=tile_size,
    )
    assert (read("out.tif") == np.where(mask, dem[20, 30:34].min(), dem)).all()
    assert len(blocks) == copied
    # Readers other than GDAL need every block to be there.
    dataset = gdal.Open("out.tif")
    assert dataset.GetRasterBand(1).GetDataCoverageStatus(0, 0, 60, 40) == [gdal.GDAL_DATA_COVERAGE_STATUS_DATA, 100]


def test_a_single_block_keeps_its_offsets_inline():
    burn(raster("dem.tif", [3.0, 4], options=TILED), raster("mask.tif", [0, 0]), "out.tif")
    assert read("out.tif").tolist() == [[3, 4]]
