import re

import numpy as np
import pytest
import xarray as xr
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics

from helpers import SMALL_TILES, box, each_value_once, raster, read, vector

LOWEST = np.finfo("f4").min
FILLS = [-9999, -32767, -32768, -99999, -999999, LOWEST, np.inf, -np.inf, 9.96921e36, 1e20, -1e20]


def files(fill, mask=(1, 1, 1, 0), dtype="f4"):
    return raster("dem.tif", [5, fill, 3, 9], dtype), raster("mask.tif", mask, "u1"), "out.tif"


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("lowest_edge", [0, -np.inf])
def test_a_fill_value_falls_in_no_bin_and_in_no_total(lowest_edge, tile_size):
    cover = raster("cover.tif", [10, -9999, 50, 80], "i2")
    table = zonal_statistics(cover, cover, bins={"cover": [lowest_edge, 30, 100]}, shares=True, tile_size=tile_size)
    assert table["share"].tolist() == [1 / 3, 2 / 3]
    assert [text.partition(" count as")[0] for text in table.warnings] == ["1 cell(s) of -9999 in 'cover'"]
    kept = zonal_statistics(groupers=cover, bins={"cover": [-np.inf, 30, 100]}, keep_fill_values=True)
    assert kept["cells"].tolist() == [2, 2]


def mean_of(values, **keywords):
    """In one group, and the warnings."""
    table = zonal_statistics(values, raster("g.tif", [1] * 4, "u1"), statistics="mean", **keywords)
    return table[table.columns[-1]][0], table.warnings


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize(("statistic", "level"), [("min", 3), ("mean", 4), ("max", 5), ("median", 4)])
def test_a_fill_value_sets_no_level_and_stays_as_it_is(fill, statistic, level, tile_size):
    (warning,) = burn(*files(fill), statistic=statistic, tile_size=tile_size).warnings
    assert read("out.tif").tolist() == [[level, np.float32(fill), level, 9]]
    assert re.match(r"1 cell\(s\) of \S+ in 'dem' count as missing.*KEEP_FILL_VALUES", warning)


@each_value_once
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize(("mask", "sample", "level"), [((1, 1, 1, 0), "interior", 4), ((0, 0, 1, 0), "shoreline", 9)])
def test_the_value_in_the_warning_declares_it(fill, mask, sample, level):
    (warning,) = burn(*files(fill, mask), sample=sample).warnings
    (value,) = re.findall(r" of (\S+) in ", warning)
    assert not burn(*files(fill, mask), statistic="mean", sample=sample, nodata=value).warnings
    assert read("out.tif")[0, 2] == level


def test_a_dem_without_a_nodata_tag_gets_no_warning_and_neither_do_cells_that_the_burn_does_not_look_at():
    assert not burn(*files(4)).warnings
    assert not burn(*files(LOWEST, mask=(0, 0, 0, 1)), offset=1).warnings


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(("sample", "count"), [("interior", 2), ("shoreline", 5)])
def test_each_cell_is_counted_once(sample, count, tile_size):
    dem = raster("dem.tif", [[-9999, -9999, 5, -9999, -9999], [-9999, 4, -9999, 7, -9999]], "i2")
    lakes = vector("lakes.gpkg", [box(1, 0, 3, 2), box(1, 0, 3, 1)])
    (warning,) = burn_features(dem, lakes, "out.tif", sample=sample, tile_size=tile_size).warnings
    assert warning.startswith(f"{count} cell(s) of -9999 in 'dem' count")


def test_a_fill_value_is_a_void_that_can_be_filled_and_narrowed():
    burn(*files(-9999), fill_voids=True)
    assert read("out.tif").tolist() == [[3, 3, 3, 9]]
    burn(*files(np.finfo("f8").min, dtype="f8"), data_type="float32")
    np.testing.assert_array_equal(read("out.tif"), [[3, np.nan, 3, 9]])


def test_kept_fill_values_are_numbers():
    assert not burn(*files(-9999), keep_fill_values=True).warnings
    assert read("out.tif").tolist() == [[-9999, -9999, -9999, 9]]
    assert mean_of(raster("v.tif", [10, 20, 30, -9999], "i2"), keep_fill_values=True) == (-2484.75, [])
    with pytest.raises(TerraburnError, match=r"the DEM is infinite there.*KEEP_FILL_VALUES"):
        burn(*files(-np.inf), method="relative", burn_values=1, keep_fill_values=True)


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("kind", ["i2", "i8", "f4", "f8", "scaled", "negated", "mosaic", "dataset", "array"])
def test_a_fill_value_is_missing_in_any_value_raster(kind, tile_size):
    row = np.array([10, 20, 30, -9999])
    raster("v_1.tif", row[:2], "i2")
    raster("v_2.tif", row[2:], "i2", transform=(2, 1, 0, 0, 0, -1))
    values = {
        "scaled": lambda: raster("v.tif", (row + 20000) * 2, "u2", scale=(0.5, -20000)),
        "negated": lambda: raster("v.tif", -row, "i2", scale=(-1, 0)),
        "mosaic": lambda: "v_*.tif",
        "dataset": lambda: gdal.Open(raster("v.tif", row, "f4")),
        "array": lambda: xr.DataArray([row, row], {"y": [-0.5, -1.5], "x": np.arange(4) + 0.5}, name="v"),
    }.get(kind, lambda: raster("v.tif", row, kind))()
    mean, warnings = mean_of(values, tile_size=tile_size)
    assert (mean, warnings[-1].startswith("1 cell(s) of -9999 in 'v' count as missing")) == (20, True)


@pytest.mark.parametrize("resampling", ["auto", "nearest", "bilinear", "average", "sum"])
def test_a_fill_value_goes_into_no_resampled_cell(resampling):
    coarse = raster("v.tif", [8, -9999], "f4", transform=(0, 2, 0, 0, 0, -1))
    mean, (warning,) = mean_of(coarse, align=True, resampling=resampling, tile_size=1)
    assert (mean, warning.startswith("2 cell(s) of -9999 in 'v'")) == (4 if resampling == "sum" else 8, True)


def test_a_fill_value_in_a_mosaic_hides_no_value_of_another_file():
    raster("v_1.tif", [10, 20, 30], "i2")
    raster("v_2.tif", [-9999, 40], "i2", transform=(2, 1, 0, 0, 0, -1))
    assert mean_of("v_*.tif") == (25, [])


def test_one_warning_names_the_values_of_all_rasters_and_labels_stay_labels():
    values = raster("v.tif", [-32768, 1e30, 3e38, -10500, -32768, 2], "f4")
    weights, labels = raster("w.tif", [1, 1, 1, 1, 1, -9999], "f4"), raster("g.tif", [-9999] * 6, "i2")
    table = zonal_statistics(values, labels, weights=weights, statistics="mean", tile_size=2)
    assert (table["g"].tolist(), table["v_mean"].tolist()) == ([-9999], [-10500])
    (warning,) = table.warnings
    assert warning.startswith("2 cell(s) of 3e+38 in 'v' and 2 cell(s) of -32768 in 'v' and 1 cell(s) of -9999 in 'w' ")


def test_a_fill_value_that_is_declared_or_masked_gets_no_warning():
    assert mean_of(raster("v.tif", [10, 20, 30, -9999], "f4", nodata=-9999)) == (20, [])
    assert mean_of(raster("v.tif", [10, 20, 30, -9999], "f4", valid=[1, 1, 1, 0])) == (20, [])
