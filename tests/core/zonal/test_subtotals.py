"""SUBTOTALS, and the classes of BINS that overlap."""

import numpy as np
import pandas as pd
import pytest
import shapely

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.statistics import STATISTICS

import oracles
from arrays import columns_of
from helpers import any_tiling, box, raster, seeds, vector


@pytest.fixture
def districts():
    zones = vector("z.gpkg", [box(0, 0, 2, 1), box(2, 0, 5, 1)], state=["S", "S"], district=[1, 2])
    return {"values": raster("v.tif", [1, 2, 3, 4, 100]), "zones": zones, "subtotals": True, "cell_rule": "center"}


@any_tiling
def test_medians_are_exact_at_each_level(districts, tile_size):
    table = zonal_statistics(**districts, zone_fields="state,district", statistics="median", tile_size=tile_size)
    assert columns_of(table) == {
        "state": ["S", "S", "S", None],
        "district": [1, 2, None, None],
        "level": [2, 2, 1, 0],
        "cells": [2, 3, 5, 5],
        "area_m2": [2, 3, 5, 5],
        "v_median": [1.5, 4, 3, 3],
    }
    assert table.to_xarray()["cells"].sel(level=1).as_numpy().sum() == 5


def test_without_fields_there_is_only_the_whole_and_it_has_no_geometry(districts):
    table = zonal_statistics(**districts, keep_geometry=True, output="out.gpkg")
    assert (table["level"].tolist(), table["state"].tolist()) == ([1, 1, 0], ["S", "S", None])
    assert table.to_geopandas().geometry.isna().tolist() == [False, False, True]


def test_a_null_in_a_field_is_no_subtotal_and_a_field_called_level_gives_way():
    zones = vector("z.gpkg", [box(0, 0, 4, 1), box(4, 0, 8, 1), None], level=[None, "a", "b"])
    table = zonal_statistics(raster("v.tif", [1] * 8), zones=zones, zone_fields="level", subtotals=True)
    assert list(zip(table["level_2"], table["level"], table["cells"])) == [
        ("a", 1, 4),
        ("b", 1, 0),
        (None, 1, 4),
        (None, 0, 8),
    ]
    assert table.warnings[0].startswith("1 zone(s) of 3 have no cell")


def test_a_layer_without_features_has_no_rows():
    assert not len(zonal_statistics(raster("v.tif", [1]), zones=vector("z.gpkg", []), subtotals=True))


@pytest.mark.parametrize(
    ("cell_rule", "statistic"), [("auto", "median"), ("fraction", "median"), ("fraction", "mean"), ("touched", "mean")]
)
@pytest.mark.parametrize(("second", "cells"), [(box(1.5, 0, 3, 1), 3), (box(1, 0, 1.5, 1), 1.5)])
def test_a_cell_that_zones_share_counts_once(cell_rule, statistic, second, cells):
    zones = vector("z.gpkg", [box(0, 0, 1.5, 1), second], all=[1, 1])
    keywords = {"values": raster("v.tif", [1, 9, 2]), "zones": zones, "cell_rule": cell_rule, "statistics": statistic}
    table, whole = zonal_statistics(**keywords, subtotals=True), zonal_statistics(**keywords, zone_fields="all")
    assert table["cells"][-1] == (np.ceil(cells) if cell_rule == "touched" else cells)
    assert table[f"v_{statistic}"][-1] == pytest.approx(whole[f"v_{statistic}"][0])


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_each_level_is_the_run_with_its_fields_although_zones_overlap(seed):
    random, shape = np.random.default_rng(seed), (12, 14)
    shapes = [oracles.random_polygon(random, shape) for _ in range(6)]
    if seed % 3 == 2:
        shapes[:2] = [shapely.LineString([(0, -1), (13, -9)]), shapely.Point(3.5, -3.5)]
    fields = {"all": [1] * 6, **{name: random.integers(0, 2, 6).tolist() for name in "abc"}}
    keywords = {
        "values": raster("v.tif", random.integers(0, 9, shape)),
        "groupers": raster("g.tif", random.choice([1, 2, 3, np.nan], shape)),
        "zones": vector("z.gpkg", shapes, **fields),
        "cell_rule": oracles.CELL_RULES[seed % 4 % 3],
        "width": [3 * (seed % 3 == 2), *[0] * 5],
        "statistics": list(STATISTICS),
        "group_values": "g=1-2",
        "shares": True,
        "tile_size": random.choice([3, 5, 16]),
    }
    table = zonal_statistics(**keywords, zone_fields="a,b,c", subtotals=True).to_pandas()
    for level in range(4):
        alone = zonal_statistics(**keywords, zone_fields=list("abc"[:level]) or "all").to_pandas()
        alone = alone.drop(columns="all", errors="ignore")
        own = table[table.level == level].reset_index()[alone.columns]
        pd.testing.assert_frame_equal(own.astype(float), alone.astype(float), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "bins", ["cover>=10,30,50", "#1 >= 10 30 50", {"cover": ">=10,30,50"}, {"cover>=": [10, 30, 50]}]
)
def test_classes_that_overlap(bins):
    cover = raster("cover.tif", [5, 20, 40, 60], "u1")
    table = zonal_statistics(cover, cover, bins=bins, shares=True, statistics="median")
    assert (table["cover"].tolist(), table["cells"].tolist()) == ([10, 30, 50], [3, 2, 1])
    assert (table["share"].tolist(), table["cover_median"].tolist()) == ([0.75, 0.5, 0.25], [40, 50, 60])


def test_a_class_holds_the_higher_ones_even_if_they_are_not_kept_or_it_has_no_cell_of_its_own():
    keywords = {"groupers": raster("cover.tif", [5, 60, 60, np.nan]), "bins": "cover>=10,30,50"}
    assert zonal_statistics(**keywords, group_values="cover=10-30")["cells"].tolist() == [2, 2]
    table = zonal_statistics(**keywords, keep_missing=True, pivot="cover")
    assert [table[f"cells_{label}"][0] for label in (10, 30, 50, "null")] == [2, 2, 2, 2]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bins": "cover>=30,10"}, "thresholds in rising order"),
        ({"bins": "cover>=10", "group_values": "cover=20"}, "keeps none of its BINS"),
        ({"subtotals": True}, "SUBTOTALS needs ZONES"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(groupers=raster("cover.tif", [5]), **keywords)
