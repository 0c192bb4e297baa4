import geopandas
import pandas as pd
import pytest

from terraburn.core import TerraburnError, zonal_statistics

from arrays import columns_of
from helpers import UTM, any_tiling, box, raster, rows, vector


@pytest.fixture
def parks():
    shapes = [box(0, 0, 2.4, 1), box(1, 0, 3.6, 1), box(0, 0, 5, 1)]
    layer = vector("parks.gpkg", shapes, layer_name="parks", kind=["II", "I", None], year=[1990, 2005, None])
    return {"values": raster("v.tif", [1, 2, 4, 8, 16, 32]), "group_layer": layer, "statistics": "sum"}


@any_tiling
def test_without_a_field_cells_are_inside_or_outside(parks, tile_size):
    table = zonal_statistics(**parks, tile_size=tile_size)
    assert columns_of(table) == {"parks": [0, 1], "cells": [1, 5], "area_m2": [1, 5], "v_sum": [32, 31]}


@pytest.mark.parametrize(
    ("field", "labels", "sums"), [("kind", ["I", "II", None], [14, 1, 48]), ("year", [1990, 2005, None], [3, 12, 48])]
)
def test_the_lowest_value_wins_and_cells_outside_keep_their_row(parks, field, labels, sums):
    table = zonal_statistics(**parks, group_field=field.upper(), output="out.gpkg")
    assert [(row[field], row["v_sum"]) for row in rows("out.gpkg")] == list(zip(labels, sums))
    assert table.warnings == []


def test_it_is_the_last_grouper(parks):
    keywords = parks | {"groupers": raster("kind.tif", [7] * 6), "group_field": "kind", "shares": True}
    table = zonal_statistics(**keywords, group_values="#2=II", pivot="kind_2")
    assert (table["kind"][0], table["share_II"][0]) == (7, 1 / 6)
    assert zonal_statistics(**parks, group_field="year", group_values="year=2000-2010")["v_sum"].tolist() == [12]


def test_dates_in_another_crs_beside_a_zone_without_cells(parks):
    frame = geopandas.GeoDataFrame({"since": pd.to_datetime(["2001-02-03"])}, geometry=[box(0, 0, 2, 1)], crs=UTM)
    zones = vector("z.gpkg", [box(0, 0, 6, 1), None])
    table = zonal_statistics(**parks | {"group_layer": frame.to_crs(4326)}, group_field="since", zones=zones)
    assert table["since"].astype("M8[D]").astype(str).tolist() == ["2001-02-03", "NaT", "NaT"]
    assert table["cells"].tolist() == [2, 4, 0]


@pytest.mark.parametrize("shapes", [[], [box(50, 50, 60, 60)]])
def test_a_layer_that_misses_the_rasters_is_reported(parks, shapes):
    table = zonal_statistics(
        **parks | {"group_layer": vector("far.gpkg", shapes, n=[1] * len(shapes))}, group_field="n"
    )
    assert table["v_sum"].tolist() == [63]
    assert "No polygon of the GROUP_LAYER" in table.warnings[0]


def test_refusals(parks):
    for keywords, message in (
        ({"group_layer": vector("sites.gpkg", ["POINT (1 -1)"])}, "only lines or points"),
        ({"group_field": "name"}, "has no field 'name'. Its fields are: fid, kind, year"),
        ({"group_field": "kind", "group_values": "kind=III"}, "Choose from: I, II"),
        ({"group_layer": None, "group_field": "kind"}, "GROUP_FIELD needs GROUP_LAYER"),
        ({"output": "parks.gpkg"}, "overwrite"),
    ):
        with pytest.raises(TerraburnError, match=message):
            zonal_statistics(**parks | keywords)
