from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features
from terraburn.core.burning import rasterize
from terraburn.core.features import source

from helpers import SMALL_TILES, any_tiling, box, burned, each_value_once, info, raster, read, snapshot, vector


@any_tiling
def test_a_result_that_does_not_fit_needs_another_type(tile_size):
    files = raster("dem.tif", [1000, 1010, 65535], "u2", 65535), raster("mask.tif", [1, 1, 1]), "out.tif"
    before = snapshot()
    with pytest.raises(TerraburnError, match=r"-1000.*uint16.*DATA_TYPE"):
        burn(*files, method="relative", burn_values=2000, tile_size=tile_size)
    assert snapshot() == before
    burn(*files, method="relative", burn_values=2000, data_type="float32", tile_size=tile_size)
    assert read("out.tif").tolist() == [[-1000, -990, 65535]]
    assert info("out.tif")["bands"][0]["noDataValue"] == 65535


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif", "out.img"])
@pytest.mark.parametrize("dtype", ["i2", "u1", "f4", "f8"])
@pytest.mark.parametrize(("declared", "given"), [(0, None), (None, 0), (99, 0)])
def test_a_height_that_equals_the_nodata_value_stays_a_height(declared, given, dtype, output, tile_size):
    dem = raster("dem.tif", [0, 2, 5, 0, 7, declared or 0], dtype, declared)
    mask = raster("mask.tif", [1, 1, 1, 0, 0, 0], "u1")
    summary = burn(dem, mask, output, method="relative", burn_values=2, nodata=given, tile_size=tile_size)
    assert with_nulls(output) == [None, 0, 3, None, 7, None]
    assert (summary.warnings, summary.cut_m3, read(output).dtype) == ([], 4, dtype)
    assert info(output)["bands"][0]["noDataValue"] != 0


def with_nulls(path):
    """The first row, with None where GDAL finds a cell missing."""
    with gdal.Open(path) as dataset:
        cells, is_valid = dataset.ReadAsArray()[0], dataset.GetRasterBand(1).GetMaskBand().ReadAsArray()[0]
    return [cell if has_value else None for cell, has_value in zip(cells.tolist(), is_valid)]


@pytest.mark.parametrize("output", ["out.tif", "out.vrt"])
def test_if_no_usual_nodata_value_is_free_a_mask_marks_the_missing_cells(output):
    dem, mask = raster("dem.tif", [9, 10, 0, 255], "u1", 9), raster("mask.tif", [1, 1, 0, 0], "u1")
    burn(dem, mask, output, method="relative", burn_values=1, tile_size=1)
    assert (with_nulls(output), "noDataValue" in info(output)["bands"][0]) == ([None, 9, 0, 255], False)


@pytest.mark.parametrize("engine", ["cluster", "checkpoint"])
def test_a_burn_begins_anew_on_a_cluster_and_with_a_checkpoint(engine, request):
    options = {"scheduler": request.getfixturevalue("cluster").address} if engine == "cluster" else {engine: "kept"}
    dem, mask = raster("dem.tif", [[5] * 39 + [2, 0]], "i2", 0), raster("mask.tif", [1] * 41, "u1")
    summary = burn(dem, mask, "out.tif", method="relative", burn_values=2, tile_size=16, **options)
    assert (with_nulls("out.tif"), summary.warnings) == ([3] * 39 + [0, None], [])
    assert not list(Path().glob("kept/*"))


@pytest.mark.parametrize(("dtype", "value"), [("f4", 1e39), ("i8", 2.0**63), ("u1", 255.5), ("i1", -128.5)])
def test_limits_of_types(dtype, value):
    with pytest.raises(TerraburnError, match="does not fit"):
        burned([2], [1], dtype, 1, method="constant", burn_values=value)


@pytest.mark.parametrize("output", ["out.tif", "out.vrt"])
def test_scale_and_offset_are_applied_and_kept(output):
    dem = raster("dem.tif", [100, 200], "u2", 65535, scale=(0.1, 2000))
    burn(dem, raster("mask.tif", [1, 1]), output, method="relative", burn_values=2)
    band = info(output)["bands"][0]
    assert (read(output).tolist(), band["scale"], band["offset"]) == ([[80, 180]], 0.1, 2000)


def test_untouched_cells_keep_their_bits():
    dem = np.array([[0x7FC00123, 0x80000000, 0x7F800000, 0x40000000]], "u4").view("f4")
    burn(raster("dem.tif", dem), raster("mask.tif", [1, 0, 0, 1]), "out.tif", offset=1)
    assert read("out.tif").view("u4").tolist() == [[0x7FC00123, 0x80000000, 0x7F800000, 0x3F800000]]


def test_a_further_nodata_value():
    files = raster("dem.tif", [5, -32768, 3], "i2"), raster("mask.tif", [1, 1, 1]), "out.tif"
    assert "-32768" in burn(*files).warnings[0]
    assert burn(*files, nodata=-32768).warnings == []
    assert (read("out.tif").tolist(), info("out.tif")["bands"][0]["noDataValue"]) == ([[3, -32768, 3]], -32768)
    with pytest.raises(TerraburnError, match="cannot hold"):
        burn(*files, nodata=0.5)
    assert burned([5, 0, -9999, 3], [1, 1, 1, 1], nodata=0) == [3, 0, -9999, 3]


@pytest.mark.parametrize("output", ["out.tif", "out.vrt"])
def test_narrowing_keeps_missing_cells_missing(output):
    lowest = float(np.finfo("f8").min)
    burn(
        raster("dem.tif", [lowest, 2, 1], "f8", lowest),
        raster("m.tif", [0, 1, 1]),
        output,
        data_type="float32",
        tile_size=1,
    )
    dataset = gdal.Open(output)
    assert dataset.GetRasterBand(1).GetMaskBand().ReadAsArray().tolist() == [[0, 255, 255]]
    with pytest.raises(TerraburnError, match="does not survive DATA_TYPE"):
        burn(raster("dem.tif", [1e300, 2, 1], "f8"), "m.tif", "other.tif", data_type="float32", keep_fill_values=True)


@pytest.mark.parametrize("output", ["out.tif", "out.vrt", "out.cog.tif"])
def test_a_mask_band_is_kept_and_filled(output):
    dem = raster("dem.tif", [0, 7, 0, 0], "f4", valid=[0, 1, 0, 0])
    burn(dem, raster("mask.tif", [1, 1, 0, 0]), output, fill_voids=True, tile_size=2)
    dataset = gdal.Open(output)
    assert dataset.ReadAsArray().tolist() == [[7, 7, 0, 0]]
    assert dataset.GetRasterBand(1).GetMaskBand().ReadAsArray().tolist() == [[255, 255, 0, 0]]


@pytest.mark.skipif(not hasattr(gdal, "GDT_Float16"), reason="GDAL has Float16 from 3.11")
def test_float16():
    gdal.Translate("half.tif", raster("dem.tif", [2500, 2502, 2510, 0.1], "f4"), outputType=gdal.GDT_Float16)
    summary = burn("half.tif", raster("mask.tif", [1, 1, 1, 0]), "out.tif", offset=-2.9, regions=True)
    assert info("out.tif")["bands"][0]["type"] == "Float16"
    assert read("out.tif").tolist() == [[2502, 2502, 2502, float(np.float16(0.1))]]
    assert summary.regions["level"].tolist() == [2502]


def test_overlays_and_a_cluster_give_the_same_cells(cluster, monkeypatch):
    monkeypatch.setattr(source, "USUAL_LIMIT", source.BatchLimit(1, 1))
    monkeypatch.setattr(rasterize, "MOST_BYTES_IN_MEMORY", 1)
    random = np.random.default_rng(0)
    dem = raster("dem.tif", random.uniform(20, 30, (60, 60)), nodata=-1)
    lines = vector("lines.gpkg", ["LINESTRING (3 -4, 30 -20)", "LINESTRING (30 -20, 41 -55)"])
    lakes = vector("lakes.gpkg", [box(5, 5, 30, 30), box(30, 5, 47, 20)], name=["a", "a"])
    jobs = [
        (lines, {"method": "ends", "end_radius": 2, "width": 4, "bank_width": 7, "side_slope": 1}),
        (lakes, {"region_fields": ["name"], "offset": 3, "taper": 6, "bank_width": 5}),
        (lakes, {"statistic": "median", "sample": "shoreline", "offset": 3, "taper": 6, "bank_width": 5}),
    ]
    for features, options in jobs:
        whole = burn_features(dem, features, "whole.tif", **options)
        burn_features(dem, features, "overlay.vrt", tile_size=16, **options)
        burn_features(dem, features, "cluster.tif", tile_size=16, scheduler=cluster.address, **options)
        assert whole.burned_cells > 400
        np.testing.assert_array_equal(read("overlay.vrt"), read("whole.tif"))
        np.testing.assert_array_equal(read("cluster.tif"), read("whole.tif"))
