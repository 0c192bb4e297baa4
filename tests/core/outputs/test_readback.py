import numpy as np
import pytest

from terraburn.core import TerraburnError, burn

from helpers import raster, read, snapshot

CELLS = np.random.default_rng(0).integers(1, 3000, (40, 40)).astype("i2")
SOUTH_UP, ROTATED = (500, 10, 0, 900, 0, 10), (500, 10, 2, 900, 2, -10)


def inputs(scale=None, **grid):
    mask = np.pad([[1]], (0, 39))
    return raster("dem.tif", CELLS, nodata=0, scale=scale, **grid), raster("mask.tif", mask, **grid)


@pytest.mark.parametrize(
    ("output", "keywords", "message"),
    [
        ("out.sdat", {"scale": (0.1, 0)}, "does not keep the cells"),
        ("out.xyz", {"scale": (0.1, 0)}, "does not keep the cells"),
        ("out.bil", {"transform": SOUTH_UP}, "would lie elsewhere"),
        ("out.rst", {"transform": SOUTH_UP}, "would lie elsewhere"),
        ("out.asc", {"transform": ROTATED}, "would lie elsewhere"),
    ],
)
def test_a_format_that_loses_something_is_refused(output, keywords, message):
    dem, mask = inputs(**keywords)
    before = snapshot()
    with pytest.raises(TerraburnError, match=message):
        burn(dem, mask, output)
    assert snapshot() == before


@pytest.mark.parametrize("output", ["out.asc", "out.bil", "out.img", "out.nc", "out.rst", "out.sdat", "out.gpkg"])
def test_voids_and_fractions_on_a_fine_lat_lon_grid_pass(output):
    grid = {"transform": (10 + 1 / 7200, 1 / 3600, 0, 50 + 1 / 7200, 0, -1 / 3600), "crs": "EPSG:4326"}
    cells = np.where(CELLS < 100, -9999, CELLS / 7).astype("f4")
    burn(raster("dem.tif", cells, nodata=-9999, **grid), raster("mask.tif", CELLS * 0, **grid), output)
    assert (read(output) == cells).all()


def test_jpeg_2000_is_lossless_unless_asked():
    burn(*inputs(), "out.jp2")
    assert (read("out.jp2") == CELLS).all()
    assert "reads back as" in burn(*inputs(), "out.jp2", creation_options="QUALITY=20").warnings[0]


@pytest.mark.parametrize(("output", "is_lost"), [("out.xyz", True), ("out.asc", False)])
def test_a_lost_crs_is_a_warning(output, is_lost):
    assert any("does not keep the CRS" in warning for warning in burn(*inputs(), output).warnings) == is_lost
