"""Shares, pivots, bands as rows and the titles of columns."""

import os
from itertools import product

import numpy as np
import pandas as pd
import pytest

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.tables.table import contents_of
from terraburn.core.zonal import table as zonal_table

from helpers import SMALL_TILES, UTM, box, each_value_once, raster, rows, vector


@pytest.fixture
def cover():
    return raster("cover.tif", [1, 1, 2, 3], "u1")


@pytest.fixture
def zones():
    return vector("z.gpkg", [box(0, 0, 3, 1), box(9, 0, 10, 1), box(3, 0, 4, 1)], name=["A", "outside", "B"])


def listed(table, *titles):
    return [[None if pd.isna(value) else value for value in table[title].tolist()] for title in titles]


@pytest.mark.parametrize("output", ["out.csv", "out.gpkg", "out.parquet"])
def test_land_cover_by_zone(output, cover, zones):
    table = zonal_statistics(groupers=cover, zones=zones, cell_rule="center", shares=True, pivot="Cover", output=output)
    assert table.columns == [
        "fid",
        "name",
        *(f"{what}_{n}" for what in ("cells", "area_m2", "share") for n in (1, 2, 3)),
    ]
    found = [[row[f"share_{label}"] for label in (1, 2, 3)] for row in rows(output)]
    assert found == [[2 / 3, 1 / 3, 0], [0, 0, 0], [0, 0, 1]]
    assert (table["cells_1"].dtype, table["cells_1"].tolist()) == (np.int64, [2, 0, 0])
    assert table.to_xarray()["share_3"].data.todense().tolist() == [0, 0, 1]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(("has_zones", "as_rows"), list(product([0, 1], [0, 1])))
@pytest.mark.parametrize("pivot", ["a", "#2"])
def test_every_combination_equals_pandas(has_zones, as_rows, pivot, tile_size):
    random = np.random.default_rng(tile_size or 0)
    a, b = random.integers(-2, 3, (2, 6, 8))  # 2 is missing.
    v, w = random.random((2, 3, 6, 8))
    spans = [(0, 3), (20, 21), (2, 8)] if has_zones else [(0, 8)]
    table = zonal_statistics(
        [raster("v.tif", v), raster("w.tif", w)],
        [raster("a.tif", a, "i2", 2), raster("b.tif", b, "f4", 2)],
        zones=vector("z.gpkg", [box(left, 0, right, 6) for left, right in spans]) if has_zones else None,
        statistics="count,median",
        keep_missing=True,
        shares=True,
        pivot=pivot,
        band_layout="rows" if as_rows else "columns",
        tile_size=tile_size,
    ).to_pandas()

    spread, kept = ("a", "b") if pivot == "a" else ("b", "a")
    cells = pd.DataFrame(
        (zone, a[row, column], b[row, column], band + 1, v[band, row, column], w[band, row, column], 6 * len(columns))
        for zone, columns in enumerate((range(left, min(right, 8)) for left, right in spans), 1)
        for band, row, column in product(range(3), range(6), columns)
    ).set_axis(["zone", "a", "b", "band", "v", "w", "whole"], axis=1)
    groups = cells.groupby(["zone", kept, "band", spread])
    wide = groups.agg(cells=("v", "size"), v_count=("v", "size"), v_median=("v", "median"), w_median=("w", "median"))
    wide["share"] = wide["cells"] / groups["whole"].first()
    wide = wide.unstack(spread).astype(float)

    if has_zones:
        assert (table["fid"] == 2).sum() == (3 if as_rows else 1)
        table = table[table["fid"] != 2]
    for band in (1, 2, 3):
        ours, theirs = table[table["band"] == band] if as_rows else table, wide.xs(band, level="band")
        assert ours[kept].fillna(2).tolist() == theirs.index.get_level_values(kept).tolist()
        for (measure, label), expected in theirs.items():
            is_statistic = "_" in measure
            title = measure if as_rows else measure.replace("_", f"_b{band}_")
            found = ours[f"{title}_{'null' if label == 2 else label}"].astype(float)
            np.testing.assert_allclose(found, expected if is_statistic else expected.fillna(0), rtol=1e-13)


def test_shares_are_of_areas_or_else_of_cells(cover, zones):
    options = {"transform": (0, 1, 0, 90, 0, -45), "crs": "EPSG:4326"}
    polar, _ = zonal_statistics(groupers=raster("g.tif", [[1], [2]], **options), shares=True)["share"]
    assert polar == pytest.approx(1 - np.sin(np.pi / 4), rel=0.01)
    bare = zonal_statistics(groupers=raster("bare.tif", [1, 1, 1, 2], crs=None), shares=True, pivot="#1")
    assert listed(bare, "share_1", "share_2", "area_m2_1") == [[0.75], [0.25], [None]]
    assert listed(zonal_statistics(groupers=cover, zones=zones, shares=True), "share") == [[2 / 3, 1 / 3, None, 1]]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("crs", [UTM, None])
@pytest.mark.parametrize("has_zones", [True, False])
def test_excluded_cells_stay_in_the_total_and_missing_ones_do_not(has_zones, crs, tile_size):
    cover = raster("cover.tif", [10, 40, 50, 80, 255], "u1", 255, crs=crs)
    zones = vector("z.gpkg", [box(0, 0, 5, 1)], crs) if has_zones else None

    def shares(**keywords):
        return zonal_statistics(None, cover, zones=zones, shares=True, tile_size=tile_size, **keywords)[
            "share"
        ].tolist()

    assert shares(bins="cover=30,inf") == [0.75]
    assert shares(group_values="cover=40,80") == [0.25, 0.25]
    assert shares(bins="cover=30,inf", keep_missing=True) == [0.6, 0.4]
    assert shares(group_values="cover=40,80", keep_missing=True) == [0.2, 0.2]


def test_a_zone_whose_cells_are_all_excluded_has_a_share_of_zero(cover, zones):
    table = zonal_statistics(groupers=cover, zones=zones, shares=True, group_values="cover=2")
    assert listed(table, "share") == [[1 / 3, None, 0]]


def test_shares_of_covered_fractions(cover):
    zones = vector("z.gpkg", [box(1.5, 0, 3, 1)])
    table = zonal_statistics(groupers=cover, zones=zones, cell_rule="fraction", shares=True, pivot="cover")
    assert listed(table, "cells_1", "share_2") == [[0.5], [2 / 3]]


@pytest.mark.parametrize(
    ("labels", "dtype", "more", "endings"),
    [
        ([0.1, -2.5, 2**31, -0.0], "f4", {}, ["-2.5", "0", "0.1", "2147483648"]),
        ([-np.inf, 1e300, np.inf], "f8", {}, ["-inf", "1e+300", "inf"]),
        ([0.3, 0.1 + 0.2, 1], "f8", {}, ["0.3", "0.30000000000000004", "1"]),
        ([2**64 - 1, 2**64 - 2], "u8", {}, [str(2**64 - 2), str(2**64 - 1)]),
        ([5, 50, 200], "u1", {"bins": "g=0,30.5,100", "keep_missing": True}, ["0", "30.5", "null"]),
    ],
)
def test_labels_as_endings(labels, dtype, more, endings):
    zonal_statistics(groupers=raster("g.tif", labels, dtype), pivot="g", output="out.gpkg", **more)
    assert list(rows("out.gpkg")[0].items())[: len(endings)] == [(f"cells_{ending}", 1) for ending in endings]


def test_zone_fields_give_way_to_the_columns_of_labels(cover):
    zones = vector("z.gpkg", [box(0, 0, 3, 1)], cells=[7], SHARE_1=[8])
    table = zonal_statistics(groupers=cover, zones=zones, shares=True, pivot="cover")
    assert listed(table, "cells", "SHARE_1_2", "cells_2", "share_1") == [[7], [8], [1], [2 / 3]]


def test_a_pivot_without_any_label(cover):
    table = zonal_statistics(groupers=cover, zones=vector("z.gpkg", [box(8, 0, 9, 1)]), pivot="cover")
    assert (table.columns, table["cells"].tolist()) == (["fid", "cells", "area_m2"], [0])
    table = zonal_statistics(cover, cover, group_values="cover=9", pivot="cover", shares=True, band_layout="rows")
    assert len(table) == len(table.to_pandas()) == 0


def test_refusals(cover, monkeypatch):
    with pytest.raises(TerraburnError, match=r"PIVOT names 'year', which is not a grouper\. The groupers are: cover"):
        zonal_statistics(groupers=cover, pivot="year")
    with pytest.raises(TerraburnError, match=r"10,000 label.* into 20,000 columns .* BINS"):
        zonal_statistics(groupers=raster("dem.tif", np.arange(10_000.0)), pivot="dem")
    many = raster("many.tif", np.arange(1000))
    with pytest.raises(TerraburnError, match=r"2,000 columns, but only a \.csv"):
        zonal_statistics(groupers=many, pivot="many", output="out.gpkg")
    assert not os.path.exists("out.gpkg")
    assert len(zonal_statistics(groupers=many, pivot="many", output="out.csv").columns) == 2000
    monkeypatch.setattr(zonal_table, "MAX_PIVOT_NUMBERS", 17)
    with pytest.raises(TerraburnError, match="6 columns of 3 row"):
        zonal_statistics(groupers=[cover, cover], pivot="cover_2")


def test_the_headline(cover, zones):
    def headline(values=None, groupers=cover, zones=zones, **more):
        table = zonal_statistics(values, groupers, zones=zones, keep_geometry=bool(zones), **more)
        theme = contents_of(table).theme
        return theme and theme.title

    assert headline(cover, None, statistics="max,min") == "cover_max"
    assert headline(cover, pivot="cover", shares=True) == "cover_mean_1"
    assert headline(cover, None) == "cover_mean"
    assert headline(groupers=raster("g.tif", [1, 7, 7, 3]), pivot="g", shares=True) == "share_7"
    assert headline(groupers=raster("h.tif", [0, 0, 0, 3], nodata=0), pivot="h", keep_missing=True) == "area_m2_3"
    assert headline(pivot="cover", shares=True) == "share_1"
    assert headline(pivot="cover") == "area_m2_1"
    assert headline(groupers=raster("bare.tif", [1, 1, 1, 1], crs=None)) == "cells"
    assert headline() == "cover"
    assert headline(zones=None, pivot="cover") is None


def test_names_that_collide_get_distinct_columns(tmp_path):
    (tmp_path / "other").mkdir()
    groupers = [raster("year.tif", [1]), raster("other/Year.tif", [2]), raster("cells.tif", [3])]
    zones = vector("z.gpkg", [box(0, 0, 1, 1)], area_m2=[4.0])
    table = zonal_statistics(groupers[:2], groupers, zones=zones, zone_fields="area_m2", statistics="sum")
    assert {name: table[name][0] for name in table.columns} == {
        "area_m2_2": 4,
        "year": 1,
        "Year_2": 2,
        "cells_2": 3,
        "cells": 1,
        "area_m2": 1,
        "year_sum": 1,
        "Year_2_sum": 2,
    }


@each_value_once
@pytest.mark.parametrize("band_layout", ["columns", "rows"])
@pytest.mark.parametrize("pivot", [None, "cover"])
def test_geometries_follow_the_rows(band_layout, pivot, cover, zones):
    values = raster("v.tif", np.ones((2, 1, 4)))
    table = zonal_statistics(values, cover, zones=zones, keep_geometry=True, band_layout=band_layout, pivot=pivot)
    outlines = {"A": box(0, 0, 3, 1), "outside": box(9, 0, 10, 1), "B": box(3, 0, 4, 1)}
    assert table.to_geopandas().geometry.tolist() == [outlines[name] for name in table["name"]]
    assert len(table) == (4 if pivot is None else 3) * (2 if band_layout == "rows" else 1)
