import numpy as np
import pytest

from terraburn.core import TerraburnError, burn

from helpers import raster, read, snapshot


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
