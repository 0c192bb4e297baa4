"""BAND_LAYOUT 'rows', and the limit on a table's rows."""

from datetime import datetime

import numpy as np
import pytest
import xarray as xr
from cubes import PLACE, axis, cube, days
from osgeo import gdal, ogr

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import groups, merging
from terraburn.core.zonal import layout
from terraburn.core.zonal.tiles import TileTasks

from helpers import UTM, any_tiling, box, raster, rows, vector

DATES = [datetime(2020, 1, day) for day in (1, 2, 3)]
EACH_CELL = np.arange(1600).reshape(40, 40)


@pytest.fixture
def as_rows():
    zones = vector("z.gpkg", [box(0, 0, 1, 2), box(1, 0, 2, 1)], PLACE["crs"], name=["a", "b"])
    usual = {"zones": zones, "zone_fields": "name", "band_layout": "rows", "statistics": "sum"}
    return lambda values, **more: zonal_statistics(values, **usual | more)


def named(path, names):
    raster(path, np.ones((len(names), 2, 2)), **PLACE)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        for number, name in enumerate(names, 1):
            dataset.GetRasterBand(number).SetDescription(name)
    return path


@any_tiling
def test_a_row_for_each_zone_and_day(tile_size, as_rows):
    table = as_rows(cube("v.nc", time=days(0, 1, 2)), tile_size=tile_size)
    assert table.columns == ["name", "band", "time", "cells", "area_m2", "v_sum"]
    assert (table["name"].tolist(), table["band"].tolist()) == (list("aaabbb"), [1, 2, 3] * 2)
    assert (table["time"].tolist(), table["v_sum"].tolist(), table.warnings) == (DATES * 2, [2, 4, 6, 1, 2, 3], [])


def test_cells_are_the_groups_and_count_is_the_bands(as_rows):
    cells = [[[1, 1], [np.nan, 1]], [[np.nan, np.nan], [1, 1]]]
    table = as_rows(cube("v.nc", cells, time=days(0, 1)), statistics="count")
    assert (table["cells"].tolist(), table["v_count"].tolist()) == ([2, 2, 1, 1], [1, 1, 1, 0])


@pytest.mark.parametrize("ending", ["csv", "gpkg", "parquet"])
def test_files_hold_date_times(ending, as_rows):
    table = as_rows(cube("v.nc", time=days(0, 1.25)), output=f"out.{ending}")
    with ogr.Open(f"out.{ending}") as dataset:
        layer = dataset.GetLayer().GetLayerDefn()
        assert layer.GetFieldDefn(layer.GetFieldIndex("time")).GetType() == ogr.OFTDateTime
    times = [row["time"].removesuffix("+00") for row in rows(f"out.{ending}")]
    assert times == ["2020/01/01 00:00:00", "2020/01/02 06:00:00"] * 2
    assert table.warnings == []


def test_xarray_has_a_sorted_time_dimension(as_rows):
    table = as_rows(cube("v.nc", time=days(2, 0, 1)))
    sums = table.to_xarray()["v_sum"]
    assert (sums.dims, sums["time"].values.astype("M8[s]").tolist()) == (("name", "time"), DATES)
    dense = sums.copy(data=sums.data.todense())
    assert dense.values.tolist() == [[4, 6, 2], [2, 3, 1]]
    assert dense.sel(name="b", time="2020-01-02").sum() == 3
    assert table.to_pandas()["time"].dt.day.tolist() == [3, 1, 2] * 2


def test_bands_without_times_have_names(as_rows):
    table = as_rows([named("a.tif", ["red", "", "x"]), named("b.tif", ["red", "", "y"])])
    assert table.columns == ["name", "band", "band_name", "cells", "area_m2", "a_sum", "b_sum"]
    assert table["band_name"].tolist() == ["red", None, "x / y"] * 2
    assert table.to_xarray()["a_sum"].dims == ("name", "band")


def test_times_that_repeat_come_with_names(as_rows):
    table = as_rows(cube("v.nc", time=days(0), level=axis([850, 500], "hPa")))
    assert (table["time"].tolist(), table["band_name"].tolist()) == (DATES[:1] * 4, ["level=850", "level=500"] * 2)
    assert table.to_xarray()["v_sum"].dims == ("name", "band")


def test_a_date_that_does_not_exist(as_rows):
    table = as_rows(cube("v.nc", time=axis([59, 60], "days since 2001-01-01", calendar="360_day")), output="out.gpkg")
    found = [(row["time"], row["band_name"]) for row in rows("out.gpkg")]
    assert found == [(None, "2001-02-30 00:00:00"), ("2001/03/01 00:00:00", None)] * 2
    assert ["1 band(s) of 'v' have no date" in warning for warning in table.warnings] == [True]


def test_different_dates_never_share_a_row(as_rows):
    both = [cube("a.nc", time=days(0, 1, 2)), cube("b.nc", time=days(1, 2, 3))]
    with pytest.raises(TerraburnError, match=r"band 1 of 'a' is of 2020-01-01 .* band 1 of 'b' is of 2020-01-02"):
        as_rows(both)
    table = as_rows(both, bands="a=2-3;b=1-2")
    assert (table["band"].tolist(), table["time"].tolist()) == ([2, 3] * 2, DATES[1:] * 2)
    assert (table["a_sum"].tolist(), table["b_sum"].tolist()) == ([4, 6, 2, 3], [2, 4, 1, 2])


def test_a_raster_without_dates_beside_one_with_them(as_rows):
    table = as_rows([named("a.tif", ["", ""]), cube("b.nc", time=days(0, 1))])
    assert table["time"].tolist() == DATES[:2] * 2
    assert table.warnings == ["'a' has no dates, so its bands are taken to have those of 'b', in order."]


def test_titles_of_bands_win_over_those_of_zones(as_rows):
    zones = vector("other.gpkg", [box(0, 0, 1, 1), box(8, 8, 9, 9)], PLACE["crs"], time=["x", "y"], Band=[7, 8])
    table = as_rows(cube("v.nc", time=days(0, 1)), zones=zones, zone_fields=None)
    assert table.columns[1:5] == ["time_2", "Band_2", "band", "time"]
    assert (table["time"].tolist(), table["cells"].tolist()) == (DATES[:2] * 2, [1, 1, 0, 0])


def test_refusals(as_rows, monkeypatch):
    three = cube("a.nc", time=days(0, 1, 2))
    with pytest.raises(TerraburnError, match="equally many bands in each value raster, but 'a' has 3, 'b' has 1"):
        as_rows([three, named("b.tif", [""])])
    with pytest.raises(TerraburnError, match="Give VALUES"):
        as_rows(None, groupers="b.tif")
    monkeypatch.setattr(layout, "MAX_ROWS", 5)
    with pytest.raises(TerraburnError, match="2 groups with 3 bands each would be more than 5 rows"):
        as_rows(three)


@pytest.fixture
def tiles(monkeypatch):
    """The tiles that have been begun."""
    begun = []
    summarise = TileTasks.summarise
    monkeypatch.setattr(TileTasks, "summarise", lambda tasks, tile: begun.append(tile) or summarise(tasks, tile))
    return begun


@pytest.fixture
def by_band():
    return {"values": raster("v.tif", np.ones((3, 40, 40))), "band_layout": "rows", "tile_size": 4, "threads": 1}


def test_too_many_zones_for_their_bands_are_refused_before_any_tile(tiles, by_band, monkeypatch):
    zones = vector("z.gpkg", [box(0, 0, 9, 9), box(99, 99, 100, 100)])
    monkeypatch.setattr(layout, "MAX_ROWS", 5)
    with pytest.raises(TerraburnError, match="2 groups with 3 bands each would be more than 5 rows"):
        zonal_statistics(zones=zones, **by_band)
    assert not tiles
    monkeypatch.setattr(layout, "MAX_ROWS", 6)
    assert len(zonal_statistics(zones=zones, **by_band)) == 6


@pytest.mark.parametrize("band_layout", ["rows", "columns"])
def test_a_run_ends_with_the_tile_that_passes_the_limit(tiles, by_band, band_layout, monkeypatch):
    monkeypatch.setattr(*((layout, "MAX_ROWS", 480) if band_layout == "rows" else (groups, "MAX_GROUPS", 160)))
    with pytest.raises(TerraburnError, match=r"more than (160 groups|480 rows)"):
        zonal_statistics(groupers=raster("g.tif", EACH_CELL, "i4"), **by_band | {"band_layout": band_layout})
    assert 11 <= len(tiles) <= 13  # Two more are under way.


@pytest.mark.parametrize("bulk_parts", [3, 256])
def test_a_table_at_the_limit_is_not_refused_however_often_its_groups_recur(by_band, bulk_parts, monkeypatch):
    monkeypatch.setattr(merging, "BULK_PARTS", bulk_parts)
    grouper = raster("g.tif", EACH_CELL % 100, "i4")
    monkeypatch.setattr(groups, "MOST_ROWS_AT_ONCE", 50)
    monkeypatch.setattr(groups, "MAX_GROUPS", 100)
    monkeypatch.setattr(layout, "MAX_ROWS", 300)
    assert zonal_statistics(groupers=grouper, **by_band)["cells"].tolist() == [16] * 300
    monkeypatch.setattr(layout, "MAX_ROWS", 299)
    with pytest.raises(TerraburnError, match="100 groups with 3 bands"):
        zonal_statistics(groupers=grouper, **by_band)


@pytest.mark.parametrize("as_array", [False, True])
def test_with_many_bands_the_groups_are_counted_before_any_value_is_read(tiles, as_array, monkeypatch):
    values = raster("v.tif", np.ones((100, 40, 40), "u1"))
    grouper = raster("g.tif", EACH_CELL % 50, "i4", nodata=0)
    options = {
        "zones": vector("z.gpkg", [box(0, 0, 40, 20), box(0, 20, 10, 21)]),
        "band_layout": "rows",
        "tile_size": 16,
    }
    if as_array:
        coordinates = {"y": -0.5 - np.arange(40), "x": 0.5 + np.arange(40)}
        grouper = xr.DataArray(EACH_CELL % 50, coordinates, name="g", attrs={"crs": UTM, "_FillValue": 0}).chunk(20)
    monkeypatch.setattr(layout, "MAX_ROWS", 5799)
    with pytest.raises(TerraburnError, match="58 groups with 100 bands"):
        zonal_statistics(values, grouper, **options)
    assert not tiles
    monkeypatch.setattr(layout, "MAX_ROWS", 5800)
    assert len(zonal_statistics(values, grouper, **options)) == 5800
