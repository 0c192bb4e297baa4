from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, ogr

from terraburn.core.geo.geometry import turned
from terraburn.core.rivers.plan import PROFILE_COLUMNS, REGIONS_COLUMNS

from helpers import read, rows
from networks import VOID, along_row, burned, line


def geometries(path, layer=0):
    with ogr.ExceptionMgr(), ogr.Open(path) as dataset:
        return [feature.geometry() and feature.geometry().ExportToIsoWkt() for feature in dataset.GetLayer(layer)]


def test_regions_are_the_lines_turned_downstream_with_what_was_done():
    lines = [along_row(3, 0), line((3.5, 0.5), (50, 0.5)), None]
    fields = {"name": ["upper", "lower", "none"], "blocked": [7, 8, 9]}
    burned([10, 9, 14, 8, 20, 7], lines, fields=fields, max_cut=5, depth=0.5, regions="regions.gpkg")
    titles = ["name", "blocked_2", *REGIONS_COLUMNS]
    assert rows("regions.gpkg") == [
        dict(zip(titles, ["upper", 7, 1, True, 3, 9.5, 7.5, 5.5, 0, 0])),
        dict(zip(titles, ["lower", 8, 2, False, 2.5, 7.5, 6.5, 0.5, 0, 1])),
        dict(zip(titles, ["none", 9, 3, False, 0, None, None, 0, 0, 0])),
    ]
    assert geometries("regions.gpkg") == ["LINESTRING (0.5 -0.5,3.5 -0.5)", "LINESTRING (3.5 -0.5,50.0 -0.5)", None]


def test_each_part_of_a_feature_is_turned_by_itself():
    parts = shapely.MultiLineString([along_row(3, 5), along_row(3, 0)])
    _, summary = burned([9, 9, 2, 8, 8, 1], [parts], method="fit", regions="regions.gpkg")
    assert geometries("regions.gpkg") == ["MULTILINESTRING ((3.5 -0.5,5.5 -0.5),(0.5 -0.5,3.5 -0.5))"]
    (row,) = rows("regions.gpkg")
    assert [row[name] for name in ("level_start", "level_end", "max_cut", "max_fill")] == [9, 1, 0, 6]
    assert summary.reversed_lines == 1


@pytest.mark.parametrize(
    ("drawn", "turns", "expected"),
    [
        ("LINESTRING ZM (0 1 2 3,4 5 6 7)", [True], "LINESTRING ZM (4 5 6 7,0 1 2 3)"),
        ("LINESTRING M (0 1 3,4 5 7)", [True], "LINESTRING M (4 5 7,0 1 3)"),
        (
            "COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,5 0))",
            [True],
            "COMPOUNDCURVE ((5 0,2 0),CIRCULARSTRING (2 0,1 1,0 0))",
        ),
        (
            "GEOMETRYCOLLECTION (POINT (7 7),LINESTRING EMPTY,MULTILINESTRING ((0 0,1 1),(2 2,3 3)))",
            [False, False, True],
            "GEOMETRYCOLLECTION (POINT (7 7),LINESTRING EMPTY,MULTILINESTRING ((0 0,1 1),(3 3,2 2)))",
        ),
    ],
)
def test_turning_keeps_curves_and_all_coordinates(drawn, turns, expected):
    wkb = bytes(ogr.CreateGeometryFromWkt(drawn).ExportToIsoWkb())
    assert ogr.CreateGeometryFromWkb(turned(wkb, turns)).ExportToIsoWkt() == expected


def test_the_profile_has_each_river_cell_once_and_may_share_a_file_with_the_regions():
    dem = [[20, 12, 20], [9, VOID, 11], [20, 20, 5]]
    lines = [line((2.5, 2.5), (2.5, 1.5), (0.5, 1.5)), line((1.5, 0.5), (1.5, 1.5))]
    _, summary = burned(dem, lines, regions="both.gpkg|layername=lines", profile="both.gpkg|layername=cells")
    table = np.column_stack([summary.profile[name] for name in PROFILE_COLUMNS])
    expected = [[1, 3, 9, 9], [1, 2, np.nan, np.nan], [1, 1, 11, 9], [1, 0, 5, 5], [2, 3, 12, 12]]
    np.testing.assert_array_equal(table, expected)
    assert summary.profile.columns == list(PROFILE_COLUMNS)
    assert geometries("both.gpkg", "cells")[-2:] == ["POINT (2.5 -2.5)", "POINT (1.5 -0.5)"]
    assert len(geometries("both.gpkg", "lines")) == 2


def test_the_change_and_the_totals_count_each_cell_once():
    lines = [along_row(0, 9), along_row(0, 9)]
    _, summary = burned([10, 9, 9, 14, 9, 8, 2, 8, 8, 7], lines, method="fit", change="change.tif")
    assert (summary.cut_m3, summary.fill_m3, summary.burned_cells) == (5, 6, 2)
    assert read("change.tif")[0, [3, 6]].tolist() == [-5, 6]


def test_the_chart_has_the_longest_river_and_cuts_that_lie_apart(monkeypatch):
    seen = []
    monkeypatch.setattr("terraburn.core.rivers.run.chart_page", lambda facts: seen.append(facts) or "page")
    dem = np.tile(100.0 - np.arange(40), (3, 1))
    dem[0, [5, 6, 30]] += [9, 8, 4]
    _, summary = burned(dem, [along_row(0, 3, row=2), along_row(0, 39)], chart="chart.html")
    (facts,) = seen
    assert (facts.to_outlet_m.tolist(), facts.before.tolist()) == (list(range(39, -1, -1)), dem[0].tolist())
    assert facts.after.tolist() == np.minimum.accumulate(dem[0]).tolist()
    assert [(cut.x, cut.y, cut.before - cut.after, cut.region) for cut in facts.deepest] == [
        (5.5, -0.5, 8, 2),
        (30.5, -0.5, 3, 2),
    ]
    assert dict(facts.totals)["Cut, m³"] == "17"
    assert summary.chart.endswith("chart.html")


@pytest.mark.parametrize("ending", ["tif", "vrt", "gpkg", "asc", "img", "nc"])
def test_the_change_is_missing_where_nothing_changed_in_any_format(ending):
    burned([[10, 9, 14, 8], [5] * 4], [along_row(0, 3)], change=f"change.{ending}", tile_size=2)
    with gdal.ExceptionMgr(), gdal.Open(f"change.{ending}") as change:
        assert change.GetRasterBand(1).ReadAsMaskedArray().tolist() == [[None, None, -5, None], [None] * 4]


def test_the_chart_lists_ten_cuts_at_most():
    row = 500.0 - np.arange(300)
    row[5::20] += 7
    burned(row, [along_row(0, 299)], chart="chart.html")
    assert Path("chart.html").read_text(encoding="utf-8").count("<td>6.00</td>") == 10
