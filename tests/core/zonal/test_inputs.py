"""BANDS and NODATA, which name the rasters."""

from collections import Counter

import numpy as np
import pytest
import xarray
from cubes import PLACE
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import tiling
from terraburn.core.rasters.cf.netcdf_raster import CfRaster
from terraburn.core.rasters.cf.xarray_raster import is_dataset, maps_in
from terraburn.tools.benchmark.inputs import write_netcdf

from helpers import SMALL_TILES, TILED, each_value_once, raster

CELLS = np.random.default_rng(0).integers(1, 4, (12, 5, 7)).astype("i2")
LABELS = np.arange(35).reshape(5, 7) % 3


@pytest.fixture
def values():
    return raster("v.tif", CELLS, options=TILED, **PLACE)


@pytest.fixture
def groups():
    return raster("g.tif", LABELS, "u1", **PLACE)


def sums(band, labels=LABELS):
    return [CELLS[band - 1][labels == label].sum() for label in np.unique(labels)]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(
    ("bands", "numbers"),
    [
        ("v=2-4,11", [2, 3, 4, 11]),
        (" V = 1 ", [1]),
        ("v=7,2,7", [7, 2]),
        ({"v": range(3, 13, 4)}, [3, 7, 11]),
        ({"v": np.array([12.0])}, [12]),
        ({"v": None}, range(1, 13)),
    ],
)
def test_columns_keep_the_numbers_of_the_file(bands, numbers, tile_size, values, groups):
    table = zonal_statistics(values, groups, bands=bands, statistics="sum", tile_size=tile_size)
    assert {title: table[title].tolist() for title in table.columns[3:]} == {f"v_b{n}_sum": sums(n) for n in numbers}
    assert table.columns[3] == f"v_b{numbers[0]}_sum"


def test_the_choice_of_bands_changes_no_cell_count():
    values = raster("v.tif", [[[1, 0]], [[1, 0]], [[1, 1]]], "u1", 0)
    for bands in ("v=1-2", "v=3"):
        assert zonal_statistics(values, raster("g.tif", [1, 1]), bands=bands)["cells"].tolist() == [2]


def test_a_raster_of_one_band_keeps_its_plain_title(groups):
    assert zonal_statistics(groups, groups, bands="g=1", statistics="max").columns[-1] == "g_max"


def test_only_chosen_bands_are_read_and_each_chunk_once(groups, monkeypatch):
    with gdal.ExceptionMgr():
        write_netcdf("v.nc", CELLS, PLACE["transform"], (5, 5, 7))
    reads, read = Counter(), CfRaster.read

    def counting(source, window, places):
        reads[(source.name, *(source.bands[place].number for place in places))] += 1
        return read(source, window, places)

    monkeypatch.setattr(CfRaster, "read", counting)
    monkeypatch.setattr(tiling, "BATCH_BYTES", 1)
    table = zonal_statistics("v.nc", groups, bands="v=4-7,10,11")
    assert reads == {("v", 4, 5): 1, ("v", 6, 7, 10): 1, ("v", 11): 1}
    assert table["v_b10_sum"].tolist() == sums(10)


def test_a_grouper_has_the_labels_and_names_of_its_band():
    path = raster("g.tif", [[[0, 0, 0]], [[0, 1, 1]]], "u1")
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetCategoryNames(["all"])
        dataset.GetRasterBand(2).SetCategoryNames(["land", "water"])
    for bands in ("g=2", "#1=2"):
        table = zonal_statistics(groupers=path, bands=bands)
        assert (table["g_label"].tolist(), table["cells"].tolist(), table.warnings) == (["land", "water"], [1, 2], [])
    table = zonal_statistics(groupers=path)
    assert table["g_label"].tolist() == ["all"]
    assert table.warnings == [
        "'g' has 2 bands, and the first is taken for the labels. Choose one with BANDS, like g=1."
    ]


def test_an_alpha_band_is_no_reason_to_warn():
    path = raster("g.tif", [[[1, 2]], [[255, 0]]], "u1", options=["ALPHA=YES"])
    table = zonal_statistics(groupers=path)
    assert (table["g"].tolist(), table.warnings) == ([1], [])


@pytest.mark.parametrize(
    ("bands", "value_band", "label_band", "warns"),
    [("v=2-3;#1=5", 3, 5, False), ("v=2;#1=5", 2, 5, False), ("v=4", 4, 4, False), ("v=2-3", 2, 1, True)],
)
def test_one_file_as_values_and_as_grouper(bands, value_band, label_band, warns, values):
    table = zonal_statistics(values, values, bands=bands)
    assert table[f"v_b{value_band}_sum"].tolist() == sums(value_band, CELLS[label_band - 1])
    assert ["like #1=1" in warning for warning in table.warnings] == [True] * warns


@pytest.mark.parametrize(
    ("bands", "message"),
    [
        ("v=0", "no band 0. Choose whole numbers from 1 to 12"),
        ("v=1.5", "no band 1.5"),
        ("v=1-99999999999999", "no band 99999999999999"),
        ({"v": range(1, 10**30)}, "no band 13"),
        ({"v": range(1, 10**30, 2)}, "no band 13"),
        ({"v": []}, "has no band"),
        ("v=3-1", "runs backwards"),
        ("v=red", "no descriptions, so give a number"),
        ("1-3", "Write it like"),
        ("x=1", "Choose from: v, g, #1"),
        ("#2=1", "Choose from"),
        ("v=1;V=2", "twice"),
        ("g=1;#1=2", "twice"),
        ("g=1-2", "the labels come from one"),
    ],
)
def test_refusals(bands, message, values):
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(values, raster("g.tif", CELLS, **PLACE), bands=bands)


def test_a_dataset_stands_for_its_maps():
    maps = dict.fromkeys(("rain", "heat"), (("time", "y", "x"), CELLS))
    others = {"crs": 0, "time_bnds": (("time", "ends"), np.zeros((12, 2))), "length": ("time", np.ones(12))}
    dataset = xarray.Dataset(maps | others, {"time": ("time", np.arange(12), {"bounds": "time_bnds"})})
    assert is_dataset(dataset) and not is_dataset(dataset["rain"])
    assert [array.name for array in maps_in(dataset)] == ["rain", "heat"]
    with pytest.raises(TerraburnError, match="no data variable"):
        zonal_statistics(dataset[["crs"]], "g.tif")


@pytest.mark.parametrize("nodata", ["Rain=-99;cover=255;w=7", {"rain": -99, "#1": 255, "#weights": 7}])
def test_nodata_is_given_by_raster(nodata):
    rain = raster("rain.tif", [[[1, -99, 255, 3, 50]], [[2, 4, -99, 6, 50]]], "i2")
    cover, weights = raster("cover.tif", [-99, -99, -99, 255, -99], "i2"), raster("w.tif", [1, 1, 1, 1, 7])
    for bands in (None, "rain=2"):
        table = zonal_statistics(rain, cover, weights=weights, nodata=nodata, bands=bands)
        assert [table[name].tolist() for name in ("cover", "cells", "rain_b2_sum")] == [[-99], [4], [6]]


def test_nodata_of_a_file_that_gives_values_and_labels():
    both = raster("v.tif", [1, 2, 2])
    assert zonal_statistics(both, both, nodata="v=1")["v"].tolist() == [2]
    table = zonal_statistics(both, both, nodata="v=1;#1=2", statistics="count")
    assert (table["v"].tolist(), table["v_count"].tolist()) == ([1], [0])


@pytest.mark.parametrize(("bands", "number"), [(None, 1), ("v=3", 3), ("v=3;#weights=5", 5)])
def test_the_band_of_the_weights(bands, number, values, groups):
    table = zonal_statistics(values, groups, weights=values, bands=bands, statistics="count")
    assert table["v_b3_count"].tolist() == sums(number)
    assert ["for the weights" in warning for warning in table.warnings] == [True] * (bands is None)
