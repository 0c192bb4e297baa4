import exactextract
import numpy as np
import pyproj
import pytest
import shapely
from exactextract.feature import JSONFeatureSource
from exactextract.raster import NumPyRasterSource

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import quantiles, tiling
from terraburn.core.feedback import Feedback
from terraburn.core.statistics import STATISTICS

import oracles
from helpers import SMALL_TILES, any_tiling, box, each_value_once, raster, seeds, sweep, vector

RANKS = "weighted_median,weighted_majority"


def one_group(values, weights, statistics, **keywords):
    files = raster("v.tif", values, "f8"), raster("g.tif", np.ones_like(values), "u1")
    table = zonal_statistics(*files, weights=raster("w.tif", weights, "f8"), statistics=statistics, **keywords)
    return {name.removeprefix("v_"): table[name][0] for name in table.columns}


@any_tiling
def test_weights_multiply_what_a_cell_counts_for(tile_size):
    found = one_group([1, 3], [3, 1], "count,sum,mean,std", tile_size=tile_size)
    assert found == {"g": 1, "cells": 2, "area_m2": 2, "count": 4, "sum": 6, "mean": 1.5, "std": np.sqrt(0.75)}


@pytest.mark.parametrize("tile_size", [1, 7, None])
def test_a_density_on_lat_lon_becomes_a_total(tile_size):
    cells = np.full((61, 1), np.nan)
    cells[0], cells[60] = 40, 10
    grid = {"transform": (0, 1, 0, 61, 0, -1), "crs": "EPSG:4326"}
    files = raster("v.tif", cells, **grid), raster("g.tif", np.ones((61, 1)), **grid)
    table = zonal_statistics(*files, area_weight="km2", tile_size=tile_size)
    assert table["v_sum"][0] == pytest.approx(368_010, abs=0.5)
    assert table["v_mean"][0] == pytest.approx(19.966, abs=5e-4)
    assert (table["cells"].tolist(), table["cells"].dtype) == ([61], np.int64)


@pytest.mark.parametrize("tile_size", [3, None, sweep(1), sweep(2)])
def test_a_mean_on_lat_lon_goes_by_area_and_a_sum_does_not(tile_size):
    cells = np.full((61, 1), np.nan)
    cells[0], cells[60] = 40, 10
    grid = {"transform": (0, 1, 0, 61, 0, -1), "crs": "EPSG:4326"}
    files = raster("v.tif", cells, **grid), raster("g.tif", np.ones((61, 1)), **grid)

    def found(**keywords):
        table = zonal_statistics(*files, statistics=list(STATISTICS), tile_size=tile_size, **keywords)
        return {name: table[f"v_{name}"][0] for name in STATISTICS} | {"warnings": table.warnings}

    def area(south, north):
        outline = shapely.box(0, south, 1, north).segmentize(0.01)
        return abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0])

    areas = np.array([area(60, 61), area(0, 1)])
    expected = oracles.statistics_of(np.array([40.0, 10]), areas)
    expected |= {"sum": 50, "count": 2, "coverage": areas.sum() / area(0, 61), "warnings": []}
    by_area, plain = found(), found(area_weight="none")
    assert by_area == pytest.approx({name: expected[name] for name in by_area}, rel=1e-7)
    assert by_area["mean"] == pytest.approx(19.966, abs=5e-4)
    assert (plain["mean"], plain["coverage"]) == (25, by_area["coverage"])
    assert found(weights=files[1])["mean"] == 25  # Weights are amounts per cell, which the area is already part of.


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:3413"])
def test_a_mean_goes_by_area_wherever_areas_are_measured_on_the_ground(crs):
    grid = {"transform": (2e6, 2e5, 0, 4e6, 0, -2e5), "crs": crs}
    values = np.add.outer(np.arange(9.0), np.arange(7)) ** 2
    files = raster("v.tif", values, **grid), raster("g.tif", np.ones_like(values), **grid)
    areas = zonal_statistics(groupers=raster("each.tif", np.arange(63).reshape(9, 7), **grid))["area_m2"]
    table = zonal_statistics(*files, statistics="mean,sum,coverage", tile_size=4)
    assert table["v_mean"][0] == pytest.approx(np.average(values.ravel(), weights=areas), rel=1e-12)
    assert table["v_mean"][0] != pytest.approx(values.mean(), rel=1e-3)
    assert (table["v_sum"][0], table["v_coverage"][0]) == (values.sum(), 1)
    assert zonal_statistics(*files, measure="map")["v_mean"][0] == values.mean()


@pytest.mark.parametrize(("unit", "total"), [("m2", 2700), ("ha", 0.27), ("km2", 0.0027)])
def test_units_of_area(unit, total):
    cells = raster("v.tif", [1.0, 2], transform=(500_000, 30, 0, 0, 0, -30))
    assert zonal_statistics(cells, cells, area_weight=unit)["v_sum"].sum() == pytest.approx(total, rel=1e-14)


def test_areas_that_change_along_a_row():
    grid = {"transform": (2e6, 1e5, 0, 1e6, 0, -1e5), "crs": "EPSG:3413"}
    values, weights = np.random.default_rng(0).random((2, 3, 9))
    columns, rows = np.meshgrid(np.arange(9) + 0.5, np.arange(3) + 0.5)
    polar = pyproj.Proj("EPSG:3413")
    areas = 1e4 / polar.get_factors(*polar(2e6 + columns * 1e5, 1e6 - rows * 1e5, inverse=True)).areal_scale
    files = raster("v.tif", values, **grid), raster("g.tif", np.ones((3, 9)), **grid)
    table = zonal_statistics(*files, weights=raster("w.tif", weights, **grid), area_weight="km2", tile_size=2)
    assert table["v_sum"][0] == pytest.approx((values * weights * areas).sum(), rel=1e-4)


@any_tiling
def test_slivers_do_not_outvote_a_covered_cell(tile_size):
    zones = vector("z.gpkg", [box(0.98, 0, 1, 1) | box(1, 0, 2, 0.96) | box(2, 0, 2.02, 1)])
    keywords = {"zones": zones, "cell_rule": "fraction", "tile_size": tile_size}
    table = zonal_statistics(raster("v.tif", [1, 9, 1]), statistics=f"median,majority,{RANKS}", **keywords)
    assert [table[name][0] for name in table.columns[-4:]] == [1, 1, 9, 9]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(
    ("values", "weights", "median", "majority"),
    [
        ([4, 2], [0.1, 0.1], 2, 2),
        ([4, 4, 2], [0.1, 0.2, 0.3], 2, 2),  # In floats, the first two are a hair more than the third.
        ([4, 2], [10**9 + 1, 10**9], 4, 4),
        ([1, 5, 7], [0, 1e-200, 0], 5, 5),
        ([1, 2, 3, 4], [1, 0, 0, 1], 1, 1),
    ],
)
def test_ties_go_to_the_lower_value(values, weights, median, majority, tile_size):
    found = one_group(values, weights, RANKS, tile_size=tile_size)
    assert (found["weighted_median"], found["weighted_majority"]) == (median, majority)


def test_rounding_cannot_tip_a_tie_among_millions_of_cells():
    values = raster("v.tif", np.arange(2000).repeat(3000).reshape(2000, 3000), "i2", transform=(0, 30, 0, 0, 0, -30))
    zones = vector("z.gpkg", [box(0, 0, 1e5, 1e5)])
    table = zonal_statistics(values, zones=zones, area_weight="ha", measure="map", statistics=RANKS)
    assert (table["v_weighted_median"][0], table["v_weighted_majority"][0]) == (999, 0)


@pytest.mark.parametrize("asked", [list(STATISTICS), *([name] for name in STATISTICS)], ids=",".join)
def test_no_weight_is_no_value_but_a_weight_of_zero_is(asked):
    weights = np.array([[0, 0], [np.nan, np.nan], [np.nan, 0], [2, np.nan]])  # A row for each group.
    files = raster("v.tif", [[3.0, 5]] * 4), raster("g.tif", np.arange(4).repeat(2).reshape(4, 2), "u1")
    table = zonal_statistics(*files, weights=raster("w.tif", weights), statistics=asked)
    expected = [oracles.statistics_of(np.array([3.0, 5]), row) for row in weights]
    assert table["cells"].tolist() == [2] * 4
    for name in asked:
        np.testing.assert_equal(table[f"v_{name}"], [row[name] for row in expected], name)


@pytest.mark.parametrize("seed", seeds(3, 24))
def test_equals_pandas(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(quantiles, "MAX_BINS", random.choice([8, 2**23]))
    monkeypatch.setattr(tiling, "BATCH_BYTES", random.choice([1, 2**26]))
    shape = tuple(random.integers(4, 20, 2))
    values = np.where(random.random(shape) < 0.2, np.nan, random.normal(0, 3, shape).round(seed % 2 * 5))
    weights = random.choice([np.nan, 0, *random.uniform(0, 10 ** random.uniform(-6, 6), 5)], shape).astype("f4")
    labels = random.integers(0, 3, shape)
    cell_rule = ["center", "touched", "fraction"][seed % 3]
    polygon = oracles.random_polygon(random, shape) | box(1, 1, 3.6, 3.6)
    values[2, 2] = 1
    table = zonal_statistics(
        [raster("v.tif", values), raster("again.tif", values)],
        raster("g.tif", labels),
        zones=vector("z.gpkg", [polygon]),
        cell_rule=cell_rule,
        weights=raster("w.tif", weights),
        area_weight="ha" if seed % 4 else "none",
        statistics=list(STATISTICS),
        percentiles=[5, 97.5],
        tile_size=int(random.choice([2, 3, 5, 64])),
    )
    factors = weights.astype(float) * (1e-4 if seed % 4 else 1)
    expected = oracles.zonal(values, {"g": labels}, oracles.coverage(polygon, shape, cell_rule), weights=factors)
    for name in expected:
        scale = np.nanmax(factors) if name == "v_sum" else 0 if name == "v_count" else 1
        for column in {name, name.replace("v_", "again_")}:
            np.testing.assert_allclose(table[column], expected[name], rtol=1e-9, atol=1e-9 * scale, err_msg=column)


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_agrees_with_exactextract(seed):
    random = np.random.default_rng(seed)
    shape = (30, 40)
    values, weights = random.integers(0, 6, shape).astype(float), random.uniform(0, 9, shape)
    values[random.random(shape) < 0.1] = np.nan
    polygons = [oracles.random_polygon(random, shape) | box(n, n, n + 2.3, n + 3.1) for n in range(8)]
    features = [{"type": "Feature", "geometry": shapely.geometry.mapping(one)} for one in polygons]
    names = {"weighted_sum": "sum", "weighted_mean": "mean", "weighted_stdev": "std", "majority": "weighted_majority"}
    theirs = exactextract.exact_extract(
        NumPyRasterSource(values, 0, -30, 40, 0),
        JSONFeatureSource(features),
        list(names),
        weights=NumPyRasterSource(weights, 0, -30, 40, 0),
        output="pandas",
    )
    keywords = {"zones": vector("z.gpkg", polygons), "cell_rule": "fraction", "statistics": list(names.values())}
    by_share = zonal_statistics(raster("v.tif", values), **keywords)
    weighted = zonal_statistics("v.tif", weights=raster("w.tif", weights), **keywords)
    for their_name, name in names.items():
        ours = weighted if their_name.startswith("weighted") else by_share  # Their majority goes by the shares alone.
        np.testing.assert_allclose(ours[f"v_{name}"], theirs[their_name], rtol=1e-6)  # Their shares are float32.


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(("weight", "shown"), [(-0.5, "-0.5"), (-9999, "-9999"), (np.inf, "inf"), (1e30, r"1e\+30")])
def test_an_impossible_weight_is_refused_only_where_it_counts(weight, shown, tile_size):
    with pytest.raises(TerraburnError, match=f"'w' has cells of {shown}.*NODATA"):
        one_group([1, 2], [1, weight], "mean", tile_size=tile_size, keep_fill_values=True)
    assert one_group([1, np.nan], [2, weight], "sum,std", tile_size=tile_size, keep_fill_values=True)["sum"] == 2


def test_a_tiny_weight_does_not_hide_a_fill_value():
    files = raster("v.tif", [1, 1e20]), raster("g.tif", [1, 1])
    table = zonal_statistics(*files, weights=raster("w.tif", [1e-15, 1e-15]))
    assert table["v_mean"].tolist() == [1] and "1 cell(s) of 1e+20" in table.warnings[0]


def test_cells_without_a_weight_are_counted_in_the_log(monkeypatch):
    notes = []
    monkeypatch.setattr(Feedback, "show_note", lambda _, text: notes.append(text))
    files = raster("v.tif", [1, 2, 3, np.nan]), raster("g.tif", [1, 1, 1, 1])
    assert zonal_statistics(*files, weights=raster("w.tif", [1, np.nan, 1, np.nan])).warnings == []
    assert "1 cell(s) with a value have no weight in 'w', so no statistic counts them." in notes
    (warning,) = zonal_statistics(*files, weights=raster("short.tif", [1])).warnings
    assert warning.startswith("2 cell(s) with a value have no weight in 'short'")


def test_plain_ranks_name_the_weighted_ones():
    values, zones = raster("v.tif", [1, 2]), vector("z.gpkg", [box(0, 0, 2, 1)])

    def warnings(**keywords):
        return " ".join(zonal_statistics(values, zones=zones, **keywords).warnings)

    assert warnings(statistics="median,majority", percentiles=5) == ""
    for weighing in ({"weights": values}, {"area_weight": "m2"}, {"cell_rule": "fraction"}):
        assert "weighted_median counts" in warnings(statistics="median", **weighing)
        assert "weighted_majority counts" in warnings(statistics="majority", **weighing)
        assert warnings(statistics=f"min,{RANKS}", **weighing) == ""
    assert "PERCENTILES do not use the weights" in warnings(percentiles=5, weights=values)


def test_resampled_weights_keep_their_total():
    values = raster("v.tif", [[1, 2], [3, 4]])
    keywords = {"weights": raster("w.tif", [100], transform=(0, 2, 0, 0, 0, -2)), "align": True}
    table = zonal_statistics(values, raster("g.tif", [[1, 1], [1, 2]]), statistics="count,sum", **keywords)
    assert (table["v_count"].tolist(), table["v_sum"].tolist(), table.warnings) == ([75, 25], [150, 100], [])


def test_the_nearest_weights_warn_of_sums():
    values = raster("v.tif", [[1, 2], [3, 4]])
    keywords = {"weights": raster("w.tif", [100], transform=(0, 2, 0, 0, 0, -2)), "align": True}
    keywords["resampling"] = "nearest"
    assert "RESAMPLING 'auto' keeps those" in zonal_statistics(values, values, **keywords).warnings[0]
    assert zonal_statistics(values, values, statistics="mean", **keywords).warnings == []
    assert zonal_statistics(values, values, area_weight="km2", **keywords).warnings == []


def test_what_has_no_meaning_is_refused():
    cells, bare = raster("v.tif", [1]), raster("bare.tif", [1], crs=None)
    for keywords, message in [
        ({"groupers": cells, "weights": cells}, "give them as VALUES"),
        ({"groupers": cells, "area_weight": "ha"}, "has a column of areas"),
        ({"values": bare, "groupers": bare, "area_weight": "ha"}, "'bare' has no CRS"),
        ({"values": cells, "groupers": cells, "area_weight": "acre"}, "Choose from: none, m2, ha, km2"),
        ({"values": cells, "groupers": cells, "weights": raster("w.tif", [1]), "output": "w.tif"}, "input|table"),
    ]:
        with pytest.raises(TerraburnError, match=message):
            zonal_statistics(**keywords)
