import numpy as np
import pandas as pd
import pytest
import shapely

from terraburn.core import zonal_statistics
from terraburn.core.statistics import STATISTICS

import oracles
from helpers import SMALL_TILES, box, raster, vector

every_tiling = pytest.mark.parametrize("tile_size", SMALL_TILES)


@pytest.mark.parametrize("seed", range(45))
def test_equals_shapely_and_pandas(seed):
    random = np.random.default_rng(seed)
    tile_size, cell_rule = int(random.choice([1, 2, 3, 7, 64])), oracles.CELL_RULES[seed % 3]
    shape = tuple(random.integers(3, min(8 * tile_size + 3, 25), 2))
    values = np.where(random.random(shape) < 0.1, np.nan, random.integers(0, 20, shape))
    labels = random.integers(0, 2, shape)
    polygons = [oracles.random_polygon(random, shape) for _ in range(6)]
    names = random.choice(["b", "a", "c"], 6)
    table = zonal_statistics(
        raster("v.tif", values),
        raster("g.tif", labels),
        zones=vector("z.gpkg", polygons, name=names.tolist()),
        zone_fields=["name"],
        cell_rule=cell_rule,
        statistics=list(STATISTICS),
        percentiles="5,97.5",
        tile_size=tile_size,
    ).to_pandas()
    assert list(dict.fromkeys(table.name)) == sorted(set(names))
    for name, found in table.groupby("name"):
        weights = oracles.coverage(shapely.union_all(np.array(polygons)[names == name]), shape, cell_rule)
        if not weights.any():
            assert found.cells.tolist() == [0]
            continue
        expected = oracles.zonal(values, {"g": labels}, weights)
        np.testing.assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-9, atol=1e-9)


@every_tiling
def test_boxes_smaller_than_a_cell(tile_size):
    values = raster("v.tif", np.ones((2, 2)), transform=(0, 10, 0, 20, 0, -10))
    zones = vector("z.gpkg", [shapely.box(1, 1, 3, 3), shapely.box(4, 4, 16, 6)])
    assert zonal_statistics(values, zones=zones, cell_rule="center", tile_size=tile_size)["cells"].tolist() == [0, 2]
    table = zonal_statistics(values, zones=zones, cell_rule="fraction", tile_size=tile_size)
    assert table["cells"] == pytest.approx([0.04, 0.24])
    assert table["area_m2"] == pytest.approx([4, 24])


@every_tiling
def test_a_zone_far_smaller_than_a_cell_gets_its_value(tile_size, caplog):
    caplog.set_level("INFO", "terraburn")
    zones = vector("z.gpkg", [box(0.1, 0.1, 0.2, 0.2)])
    table = zonal_statistics(raster("v.tif", [1, 3]), zones=zones, statistics="mean,median", tile_size=tile_size)
    assert (table["v_mean"].tolist(), table["v_median"].tolist(), table.warnings) == ([1], [1], [])
    assert table["cells"] == pytest.approx([0.01])
    assert "CELL_RULE is 'fraction', since 1 zone(s) are smaller than 4 cells." in caplog.messages


@pytest.mark.parametrize(
    ("geometries", "cell_rule"),
    [
        ([box(0.3, 0.3, 2.3, 2.3)], "center"),
        ([box(0.3, 0.3, 2.3, 2.2)], "fraction"),
        ([box(0.3, 0.3, 4.3, 1.3)], "center"),
        ([box(0.3, 0.3, 2.6, 2.6) - box(0.8, 0.8, 2.1, 2.1)], "fraction"),
        ([box(0.3, 0.3, 2.3, 1.7) | box(5.3, 0.3, 7.3, 1.7)], "center"),
        ([box(0.3, 0.3, 2.3, 1.7), box(5.3, 0.3, 7.3, 1.7)], "center"),
        ([box(0.2, 0.6, 9.8, 1.4)], "fraction"),  # It has 7.7 cells, and passes between their centres.
        ([box(0.2, 1.1, 9.8, 1.9)], "center"),
        ([box(-9, 0, 0.3, 9)], "center"),
        ([box(12, 0, 13, 1)], "center"),
        ([shapely.LineString([(0, 0), (1, -1), (1, 0)])], "center"),
    ],
)
def test_the_automatic_rule_goes_by_the_smallest_polygon_zone_on_the_raster(geometries, cell_rule):
    zones = vector("z.gpkg", [box(3.3, 3.3, 8.6, 8.6), *geometries], name=["large"] + ["other"] * len(geometries))
    keywords = {"values": raster("v.tif", np.arange(100).reshape(10, 10)), "zones": zones, "zone_fields": "name"}
    expected = zonal_statistics(**keywords, cell_rule=cell_rule).to_pandas()
    pd.testing.assert_frame_equal(zonal_statistics(**keywords, tile_size=3).to_pandas(), expected, rtol=1e-12)


@every_tiling
def test_automatic_fractions_count_in_medians_and_majorities(tile_size):
    slivers, whole_cells = box(0.98, 0, 2.02, 1), box(1, 0, 5, 1)
    grid = {"transform": (0, 1, 0, 0, 0, -1), "crs": "EPSG:4326"}
    table = zonal_statistics(
        raster("v.tif", [1, 9, 1, 2, 4], **grid),
        zones=vector("z.gpkg", [slivers, whole_cells], "EPSG:4326"),
        statistics="median,majority,variety",
        percentiles=[0, 50, 100],
        tile_size=tile_size,
    )
    assert [table[name].tolist() for name in table.columns[-6:]] == [[9, 3], [9, 1], [2, 4], [1, 1], [9, 3], [9, 9]]
    assert table.warnings == []


@every_tiling
@pytest.mark.parametrize("step", [1, -1])
def test_overlapping_zones_each_get_the_cell(tile_size, step):
    zones = vector("z.gpkg", [box(0, 0, 3, 1), box(1, 0, 4, 1)][::step])
    table = zonal_statistics(raster("v.tif", [1, 2, 3, 4]), zones=zones, tile_size=tile_size)
    assert table["v_sum"].tolist() == [6, 9][::step]


@every_tiling
def test_every_feature_keeps_a_row_and_its_attributes(tile_size):
    beyond = [box(-3, 0, -1, 2), box(5, 0, 7, 2), box(0, -3, 2, -1), box(0, 5, 2, 7)]
    half = [box(-1, 0, 1, 2), box(3, 0, 5, 2), box(0, -1, 2, 1), box(0, 3, 2, 5)]
    zones = vector("z.gpkg", [box(1, 1, 3, 3), *beyond, *half, None], code=[*range(9), None])
    table = zonal_statistics(
        raster("v.tif", np.ones((4, 4))), raster("g.tif", np.ones((4, 4), "u1")), zones=zones, tile_size=tile_size
    )
    assert table["cells"].tolist() == [4, 0, 0, 0, 0, 2, 2, 2, 2, 0]
    assert table["code"].tolist() == [*range(9), None]
    assert table["g"].tolist() == [1, None, None, None, None, 1, 1, 1, 1, None]
    assert np.isnan(table["v_mean"][1])


@every_tiling
def test_edges_through_centres_share_no_cell_and_lose_none(tile_size):
    first, second = box(0.5, 0.5, 2.5, 2.5), box(2.5, 0.5, 4.5, 2.5)
    zones = vector("z.gpkg", [first, first.reverse(), second, first | second])
    sums = zonal_statistics(raster("v.tif", 2.0 ** np.arange(24).reshape(4, 6)), zones=zones, tile_size=tile_size)[
        "v_sum"
    ]
    first, reversed_first, second, both = sums.astype(int).tolist()
    assert (first, first & second, first | second, bin(both).count("1")) == (reversed_first, 0, both, 8)


def test_null_field_values_form_the_last_zone():
    zones = vector("z.gpkg", [box(n, 0, n + 1, 1) for n in range(4)], a=[None, "x", None, "x"], b=[1, 2, 1, 1])
    table = zonal_statistics(raster("v.tif", [1, 2, 4, 8]), zones=zones, zone_fields="a,b")
    assert list(zip(table["a"], table["b"], table["v_sum"])) == [("x", 1, 8), ("x", 2, 2), (None, 1, 5)]


def test_zones_that_all_miss_are_warned_of():
    table = zonal_statistics(raster("v.tif", [1]), zones=vector("z.shp", [box(5, 5, 6, 6)]), statistics="median")
    assert table["cells"].tolist() == [0]
    assert "No zone has a cell" in table.warnings[0]


def test_no_zones_no_rows():
    assert len(zonal_statistics(raster("v.tif", [1]), zones=vector("z.gpkg", [], a=[]), zone_fields="a")) == 0
