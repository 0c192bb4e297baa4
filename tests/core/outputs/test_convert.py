import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn
from terraburn.core.outputs import convert

from helpers import info, raster, read, snapshot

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


@pytest.mark.parametrize(
    ("output", "options", "dem", "cause"),
    [
        ("out.png", None, {}, "Float32"),
        ("out.bil", None, {"transform": (500, 10, 0, 900, 0, 10)}, "cannot hold its grid"),
        ("out.sdat", None, {"scale": (0.1, 0)}, "does not keep the cells"),
        ("out.hgt", None, {}, "dimensions"),
        ("out.tif", "COMPRESS=WEBP", {}, "WEBP|WebP"),
        ("out.vrt", "COMPRESS=WEBP", {}, "WEBP|WebP"),
        ("out.cog.tif", "COMPRESS=JPEG", {}, "JPEG"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_the_work(output, options, dem, cause):
    path = raster("dem.tif", np.ones((20, 20)), "f4", -1, **dem)
    before, phases = snapshot(), []
    with pytest.raises(TerraburnError, match=cause):
        burn(path, path, output, creation_options=options, progress=lambda _, phase: phases.append(phase))
    assert phases[-1].startswith("Trying the")
    assert snapshot() == before


def test_a_format_of_fixed_sizes_is_tried_on_the_whole_grid():
    cell = 1 / 1200
    grid = {"transform": (10 - cell / 2, cell, 0, 51 + cell / 2, 0, -cell), "crs": "EPSG:4326"}
    dem = raster("dem.tif", np.full((1201, 1201), 7), "i2", -32768, **grid)
    burn(dem, raster("mask.tif", [1], "u1", **grid), "N50E010.hgt", offset=2)
    assert read("N50E010.hgt")[0, :2].tolist() == [5, 7]


def test_the_last_cell_is_read_back_too(monkeypatch):
    monkeypatch.setattr(convert, "_WINDOW_SHAPE", (16, 16))
    cells = np.ones((40, 40), "f4")
    cells[-1, -1] = 1.2345
    dem = raster("dem.tif", cells, nodata=0)
    summary = burn(dem, raster("mask.tif", [1], "u1"), "out.asc", offset=-1, creation_options="SIGNIFICANT_DIGITS=2")
    assert "reads back as 1.2" in summary.warnings[0]


@pytest.mark.parametrize(
    ("options", "block"),
    [(None, [16, 16]), ("TILED=NO|BLOCKYSIZE=8", [40, 8]), ("NBITS=16", [16, 16])],
)
def test_a_geotiff_keeps_its_mask_inside_and_has_the_blocks_that_were_asked_for(options, block, monkeypatch):
    monkeypatch.setattr(convert, "_WINDOW_SHAPE", (16, 16))
    cells, valid = CELLS % 2000, CELLS > 500
    dem, mask = raster("dem.tif", cells, "f4", valid=valid), raster("mask.tif", np.eye(40), "u1")
    burn(dem, mask, "out.tif", method="relative", burn_values=1, creation_options=options, tile_size=16)
    with gdal.Open("out.tif") as dataset:
        band = dataset.GetRasterBand(1)
        assert (band.ReadAsArray(buf_type=gdal.GDT_Float32) == cells - np.eye(40) * valid).all()
        assert (band.GetMaskBand().ReadAsArray() == valid * 255).all()
        assert (band.GetBlockSize(), dataset.GetFileList()) == (block, ["out.tif"])


@pytest.mark.parametrize(("profile", "checkpoint"), [("BASELINE", None), ("GeoTIFF", "kept")])
def test_a_geotiff_with_a_profile_keeps_its_scale(profile, checkpoint):
    burn(*inputs(scale=(0.1, 5)), "out.tif", creation_options=f"PROFILE={profile}", checkpoint=checkpoint)
    band = info("out.tif")["bands"][0]
    assert (band["scale"], band["offset"], band["noDataValue"]) == (0.1, 5, 0)
