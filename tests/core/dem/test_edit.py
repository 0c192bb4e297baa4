"""What every burn gives beside its DEM: the change, the totals, and a warning if there are none."""

import math
import os
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pyproj
import pytest

from terraburn.core import Cancelled, TerraburnError, burn, burn_features

import oracles
from helpers import SMALL_TILES, TILED, box, info, raster, read, snapshot, sweep, vector

SHAPE = (40, 50)
OUTPUTS = [("out.tif", "change.tif"), ("out.vrt", "change.tif"), ("out.tif", "change.vrt"), ("out.vrt", "change.vrt")]
OUTPUTS += [("out.cog.tif", "change.cog.tif"), ("out.vrt", "change.asc")]
STORAGES = [("f4", None), ("i2", (0.5, 20))]


def heights(path):
    band = info(path)["bands"][0]
    stored = read(path).astype(float)
    return np.where(stored == band["noDataValue"], np.nan, stored * band.get("scale", 1) + band.get("offset", 0))


def volumes(difference, areas):
    """Cut and fill, summed exactly."""
    terms = difference * areas
    return [math.fsum(-terms[terms < 0]), math.fsum(terms[terms > 0])]


def sample(dtype="f4", **keywords):
    """A DEM with voids, and polygons that overlap each other and leave its right part alone."""
    random = np.random.default_rng(0)
    cells = np.where(random.random(SHAPE) < 0.05, -1, random.normal(100, 3, SHAPE))
    polygons = [box(3, 2, 20, 30), box(10, 10, 30, 35), *(oracles.random_polygon(random, (30, 30)) for _ in range(3))]
    return raster("dem.tif", cells, dtype, -1, options=TILED, **keywords), vector("polygons.gpkg", polygons)


@pytest.mark.parametrize(
    ("names", "storage"),
    [case if case in zip(OUTPUTS, cycle(STORAGES)) else sweep(*case) for case in product(OUTPUTS, STORAGES)],
)
def test_the_change_is_the_difference_of_the_files(names, storage):
    output, change = names
    dtype, scale = storage
    dem, polygons = sample(dtype, scale=scale)
    summary = burn_features(dem, polygons, output, statistic="mean", fill_voids=True, change=change, tile_size=16)
    difference = heights(output) - heights(dem)
    nodata = np.finfo("f4").min if change.endswith(".asc") else np.nan
    expected = np.where(np.isnan(difference) | (difference == 0), nodata, difference)
    np.testing.assert_array_equal(read(change), expected.astype("f4"))
    assert [summary.cut_m3, summary.fill_m3] == volumes(difference, 1)
    assert min(summary.cut_m3, summary.fill_m3) > 0
    assert np.isnan(heights(output)).sum() < np.isnan(heights(dem)).sum()
    described = info(change)
    np.testing.assert_equal(np.float32(described["bands"][0]["noDataValue"]), nodata)
    assert described["geoTransform"] == info(dem)["geoTransform"]


def test_overlays_hold_only_the_tiles_that_changed():
    dem, _ = sample()
    burn_features(dem, vector("one.gpkg", [box(2, 2, 6, 6)]), "out.vrt", change="change.vrt", tile_size=16)
    assert [len(os.listdir(f"{name}.vrt.tiles")) for name in ("out", "change")] == [1, 1]


@pytest.mark.parametrize("change", ["change.tif", "change.vrt", "change.cog.tif"])
def test_a_change_of_nothing_is_all_missing(change):
    dem, polygons = sample()
    summary = burn_features(dem, polygons, "out.vrt", method="relative", burn_value=0, change=change)
    assert np.isnan(read(change)).all()
    assert (summary.cut_m3, summary.fill_m3) == (0, 0)


@pytest.mark.parametrize(
    ("crs", "transform"), [("EPSG:4326", (10, 0.01, 0, 60, 0, -0.01)), ("EPSG:3857", (0, 900, 0, 8e6, 0, -900))]
)
def test_totals_are_on_the_ground_and_the_same_for_any_tiles(crs, transform):
    shape = (18, 20)
    random = np.random.default_rng(1)
    dem = raster("dem.tif", random.normal(100, 30, shape), nodata=-1, crs=crs, transform=transform)
    mask = raster("mask.tif", oracles.random_mask(random, shape, 6), "u1", crs=crs, transform=transform)
    found = set()
    for tile_size, threads in [(None, 1), (3, 2), (7, 3), (16, 1)]:
        keywords = {"tile_size": tile_size, "threads": threads, "z_unit": "ft"}
        summary = burn(dem, mask, "out.tif", statistic="median", **keywords)
        found.add((summary.cut_m3, summary.fill_m3))

    left, width, _, top, _, height = transform
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    areas = []
    for y in top + height * np.arange(shape[0]):
        corners = to_degrees([left, left, left + width, left + width], [y, y + height, y + height, y])
        areas.append([abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*corners)[0])])
    (totals,) = found
    assert totals == pytest.approx(volumes(0.3048 * (read("out.tif") - read(dem)), np.array(areas)), rel=1e-5)


def test_a_cell_under_two_features_counts_once():
    dem = raster("dem.tif", [9, 9, 9], "f4", -1, transform=(0, 2, 0, 0, 0, -2))
    features = vector("f.gpkg", [box(0, 0, 4, 2), box(2, 0, 6, 2)])
    summary = burn_features(dem, features, "out.tif", method="relative", burn_value=[1, 2], regions=True)
    assert (summary.cut_m3, summary.regions["cut_m3"].sum()) == (4 * (1 + 2 + 2), 4 * (2 + 4))


def test_there_are_no_totals_without_a_crs():
    dem, mask = raster("dem.tif", [5, 4], "f4", -1, crs=None), raster("mask.tif", [1, 1], "u1", crs=None)
    summary = burn(dem, mask, "out.tif", change="change.tif")
    assert (summary.cut_m3, summary.fill_m3, read("change.tif")[0, 0]) == (None, None, -1)


def test_an_infinite_cell_makes_only_its_own_total_infinite():
    dem, mask = raster("dem.tif", [np.inf, 4, 9], "f4", -1), raster("mask.tif", [1, 1, 1], "u1")
    summary = burn(dem, mask, "out.tif", method="constant", burn_values=7, tile_size=1, keep_fill_values=True)
    assert (summary.cut_m3, summary.fill_m3) == (np.inf, 3)


def test_on_a_cluster(cluster):
    inputs = sample()
    here = burn_features(*inputs, "here.tif", statistic="mean", change="expected.tif")
    for output, change in OUTPUTS[::3]:
        there = burn_features(*inputs, output, statistic="mean", change=change, tile_size=16, scheduler=cluster.address)
        np.testing.assert_array_equal(read(change), read("expected.tif"))
        assert (there.cut_m3, there.fill_m3) == (here.cut_m3, here.fill_m3)


@pytest.mark.parametrize(("output", "change"), OUTPUTS[::2])
def test_a_run_that_stops_keeps_both_earlier_files(output, change, monkeypatch):
    inputs = (*sample(), output)
    burn_features(*inputs, change=change)
    before, replace = snapshot(), os.replace
    for last in (0.5, 0.999):
        with pytest.raises(Cancelled):
            burn_features(*inputs, change=change, offset=1, progress=lambda done, _, last=last: done < last)
        assert snapshot() == before

    def locked(source, target):
        if Path(source).name == change:
            raise PermissionError(13, "It is open in another program")
        replace(source, target)

    monkeypatch.setattr(os, "replace", locked)
    with pytest.raises(TerraburnError, match="another program"):
        burn_features(*inputs, change=change, offset=1)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"change": "dem.tif"}, "CHANGE would overwrite"),
        ({"change": "out.asc"}, "OUTPUT and CHANGE name the same file"),
        ({"change": "out.bil"}, "OUTPUT and CHANGE could share one"),
        ({"change": "c.gpkg", "regions": "c.gpkg"}, "CHANGE and REGIONS name the same file"),
        ({"change": "change.nothing"}, "CHANGE: GDAL cannot write"),
        ({"change": True}, "CHANGE.*path"),
    ],
)
def test_places_that_are_refused(keywords, message):
    inputs = sample()
    before = snapshot()
    with pytest.raises(TerraburnError, match=message):
        burn_features(*inputs, "out.asc", **keywords)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("cells", "keywords", "cause"),
    [
        ([5, 4], {"method": "relative", "burn_values": 2, "apply": "raise"}, "Check its sign"),
        ([5, 4], {"method": "constant", "burn_values": 9, "apply": "lower"}, "no level lies below"),
        ([4, 4], {}, "had its new height already"),
        ([5, 4], {"method": "relative", "burn_values": 0.2, "data_type": "same"}, "rounded away"),
        ([-1, -1], {"method": "constant", "burn_values": 9}, "set FILL_VOIDS"),
    ],
)
def test_a_burn_that_changes_nothing_says_why(cells, keywords, cause):
    summary = burn(raster("dem.tif", cells, "i2", -1), raster("mask.tif", [1, 1], "u1"), "out.tif", **keywords)
    assert summary.warnings[-1].startswith("The burn changed no cell.")
    assert cause in summary.warnings[-1]


def test_a_filled_void_is_a_change():
    dem, mask = raster("dem.tif", [4, -1], "i2", -1), raster("mask.tif", [1, 1], "u1")
    assert burn(dem, mask, "out.tif", fill_voids=True).warnings == []


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_the_deepest_cut_and_the_highest_fill_are_given_with_their_first_places(tile_size, caplog):
    caplog.set_level("INFO", "terraburn")
    dem = raster("dem.tif", [[6, 5, 9, 4], [9, 1, -1, 1]], "f4", -1, (500, 10, 0, 900, 0, -10))
    summary = burn(dem, dem, "out.tif", method="constant", burn_values=5, fill_voids=True, tile_size=tile_size)
    assert (summary.deepest_cut, summary.highest_fill) == (4, 4)
    assert "The deepest cut is 4, at (525, 895)." in caplog.text
    assert "The highest fill is 4, at (515, 885)." in caplog.text
