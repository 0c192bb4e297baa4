"""Which tiles a run reads, and what it tells of the cells and zones that it leaves out."""

import logging
import os

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from osgeo import gdal

from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.engine import tiling
from terraburn.core.rasters.gdal_file import GdalRaster
from terraburn.core.zonal import run

from helpers import SMALL_TILES, UTM, box, each_value_once, raster, sweep, vector

ND = -1


@pytest.fixture
def visits(monkeypatch):
    """The windows that were read, and those that the search looked at."""
    reads, looks, read, narrow = [], [], GdalRaster.read, run._narrow
    monkeypatch.setattr(
        GdalRaster, "read", lambda self, window, places: reads.append(window) or read(self, window, places)
    )
    monkeypatch.setattr(run, "_narrow", lambda *arguments: looks.append(arguments[3]) or narrow(*arguments))
    return reads, looks


def test_work_follows_the_parts_of_a_multipolygon(visits):
    gdal.BuildVRT("huge.vrt", [raster("v.tif", np.ones((4, 4), "u1"))], outputBounds=(0, -100_000, 100_000, 0))
    parts = shapely.MultiPolygon([box(0, 0, 3, 3), box(99_990, 99_990, 99_992, 99_992)])
    table = zonal_statistics("huge.vrt", zones=vector("z.gpkg", [parts]))
    assert (table["cells"][0], table["huge_sum"][0]) == (13, 9)
    assert len(visits[0]) == 2
    assert len(visits[1]) < 100


def test_the_empty_part_of_a_global_grid_is_neither_read_nor_walked(visits):
    small = raster("v.tif", [[1, 2]], "u1", 0, (700_000, 1, 0, -300_000, 0, -1))
    gdal.BuildVRT("globe.vrt", [small], outputBounds=(0, -560_000, 1_440_000, 0))
    assert zonal_statistics(groupers="globe.vrt")["globe"].tolist() == [1, 2]
    assert len(visits[0]) == 1
    assert len(visits[1]) < 100


@pytest.mark.parametrize("tile_size", [16, None, sweep(2)])
def test_empty_space_is_measured_without_being_read(tile_size, visits):
    place = {"transform": (10, 1, 0, 51, 0, -1), "crs": "EPSG:4326"}
    for name, cells in {"v": [[5, 0, 7]], "g": [[1, 2, 0]]}.items():
        gdal.BuildVRT(f"{name}.vrt", [raster(f"{name}.tif", cells, "u1", 0, **place)], outputBounds=(0, 0, 60, 80))
    keywords = {"keep_missing": True, "shares": True, "statistics": "median,coverage", "tile_size": tile_size}
    table = zonal_statistics("v.vrt", "g.vrt", **keywords)
    assert len(visits[0]) <= 8
    assert zonal_statistics("v.vrt", "g.vrt", group_values="g=1", **keywords)["share"] == pytest.approx(
        table["share"][:1], rel=1e-12
    )
    os.mkdir("dense")
    for name in "vg":
        gdal.Translate(f"dense/{name}.tif", f"{name}.vrt")
    pd.testing.assert_frame_equal(
        table.to_pandas(), zonal_statistics("dense/v.tif", "dense/g.tif", **keywords).to_pandas(), rtol=1e-12
    )
    assert table["cells"].tolist() == [1, 1, 60 * 80 - 2]


def test_a_zone_keeps_its_cells_where_the_values_are_known_to_be_empty(visits):
    gdal.BuildVRT("v.vrt", [raster("v.tif", [[1, 3]], "u1", 0)], outputBounds=(0, -100, 100, 0))
    zones = vector("z.gpkg", [box(0, 0, 100, 50), box(50, 50, 100, 100)])
    table = zonal_statistics("v.vrt", zones=zones, statistics="std,median,coverage", tile_size=10)
    assert table.to_pandas().fillna(-1).values[:, 1:].tolist() == [
        [5000, 5000, 1, 2, 2 / 5000],
        [2500, 2500, -1, -1, 0],
    ]
    assert len(visits[0]) == 2


def test_gaps_without_nodata_are_zeros_and_count():
    sparse = raster("a.tif", np.eye(1, 64).repeat(16, 0), "u1", options=["TILED=YES", "BLOCKXSIZE=16", "SPARSE_OK=YES"])
    assert zonal_statistics(groupers=sparse, tile_size=16)["cells"].tolist() == [63 * 16, 16]


@each_value_once
@pytest.mark.parametrize("phase", ["Summarising", "Ranking values"])
@pytest.mark.parametrize("victim", ["v.tif", "g.tif"])
def test_a_raster_that_is_replaced_during_the_run_is_named(victim, phase):
    values, grouper = raster("v.tif", [1, 2, 3], "u1"), raster("g.tif", [1, 1, 2], "u1")
    other = raster("other.tif", [2, 1, 1], "u1")

    def replace_once(_, now):
        if now == phase and os.path.exists(other):
            os.replace(other, victim)

    with pytest.raises(TerraburnError, match=f"{victim}' was changed"):
        zonal_statistics(values, grouper, statistics="median", output="t.csv", tile_size=1, progress=replace_once)
    assert not os.path.exists("t.csv")


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "terraburn")
    return lambda: [message for message in caplog.messages if "left out" in message]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("batch_bytes", [1, 2**26])
def test_cells_with_a_value_and_no_label_are_counted_once(tile_size, batch_bytes, log, monkeypatch):
    monkeypatch.setattr(tiling, "BATCH_BYTES", batch_bytes)
    values = [raster("v.tif", [1, 1, 1, ND, ND, 1], "f4", ND), raster("w.tif", [1, 1, 1, ND, 1, 1], "f4", ND)]
    groupers = [raster("a.tif", [1, ND, ND, ND, ND, 1], "i2", ND), raster("b.tif", [1, ND, 1, 1, 1, 99], "i2", ND)]
    options = {"bins": "b=0,10", "tile_size": tile_size}
    table = zonal_statistics(values, groupers, **options)
    assert log() == [
        "4 cell(s) with a value were left out because 'a' or 'b' has no label there. "
        "KEEP_MISSING keeps them, with a NULL label."
    ]
    assert not table.warnings
    kept = zonal_statistics(values, groupers, keep_missing=True, **options)
    assert (kept["cells"].sum() - table["cells"].sum(), len(log())) == (5, 1)  # One of them has no value.


def test_only_cells_in_zones_count_and_a_filter_is_no_loss(log):
    groupers = [raster("a.tif", [ND, ND, ND, 1], "i2", ND), raster("b.tif", [1, 1, 2, ND], "i2", ND)]
    zonal_statistics(groupers=groupers, zones=vector("z.gpkg", [box(1, 0, 4, 1)]), group_values="b=1")
    assert log()[0].startswith("1 cell(s) were left out because 'a' has")


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("cell_size", [1, 2])
def test_a_grouper_that_ends_early_is_warned_of(tile_size, cell_size):
    grouper = raster("g.tif", np.ones((2 // cell_size,) * 2, "u1"), transform=(0, cell_size, 0, 0, 0, -cell_size))
    (warning,) = zonal_statistics(raster("v.tif", np.ones((4, 5))), grouper, align=True, tile_size=tile_size).warnings
    assert warning.startswith("16 cell(s) with a value were left out") and "KEEP_MISSING" in warning


def test_the_own_gaps_of_a_resampled_grouper_are_only_noted(log):
    grouper = raster("g.tif", [[1, ND]], "i2", ND, transform=(0, 2, 0, 0, 0, -2))
    assert zonal_statistics(raster("v.tif", np.ones((2, 4))), grouper, align=True).warnings == []
    assert log()[0].startswith("4 cell(s) with a value were left out")


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_zones_that_reach_beyond_the_rasters_are_counted(crs):
    values = raster("v.tif", np.ones((10, 10)), transform=(500_000, 1, 0, 0, 0, -1))
    within = [box(0, 0, 10, 10), box(-0.3, 2, 5, 10.3), shapely.Point(5, -5)]
    partly = [box(8, 0, 12, 5), box(0, 0, 5, 5) | box(9000, 0, 9005, 5), shapely.Point(1, -5)]
    zones = geopandas.GeoSeries([*within, *partly, box(20, 0, 25, 5)], crs=UTM).translate(500_000).to_crs(crs)
    table = zonal_statistics(values, zones=zones.to_frame("geometry"), width=[0, 0, 6, 0, 0, 6, 0])
    assert table.warnings == [
        "4 zone(s) of 7 reach beyond the rasters, and their rows tell only of the part on the rasters. "
        "1 of them have no cell."
    ]


@pytest.mark.parametrize("west", [-180, 0])
def test_no_zone_reaches_beyond_a_raster_of_the_world(west):
    world = raster("v.tif", np.ones((18, 36)), transform=(west, 10, 0, 90, 0, -10), crs="EPSG:4326")
    zones = vector("z.gpkg", [shapely.box(150, 0, 210, 40), shapely.box(-180, -90, 180, -60)], "EPSG:4326")
    table = zonal_statistics(world, zones=zones)
    assert (table["cells"].tolist(), table.warnings) == ([24, 108], [])


def test_a_zone_that_lacks_the_wanted_labels_is_no_cause_for_a_warning():
    zones = vector("z.gpkg", [box(0, 0, 4, 1), box(4, 0, 8, 1)])
    table = zonal_statistics(groupers=raster("year.tif", [0, 0, 0, 0, 0, 5, 5, 0]), zones=zones, group_values="year=5")
    assert (table["cells"].tolist(), table.warnings) == ([0, 2], [])


def test_a_large_grid_is_not_read_just_to_count(monkeypatch):
    monkeypatch.setattr(run, "MOST_CELLS_TO_COUNT", 10)
    table = zonal_statistics(raster("v.tif", np.ones((4, 5))), raster("g.tif", np.ones((2, 2), "u1")), tile_size=3)
    assert table.warnings[0].startswith("5 cell(s)") and "which were not read" in table.warnings[0]


@each_value_once
@pytest.mark.parametrize("statistic", ["sum", "count", "max", "median"])
@pytest.mark.parametrize(
    ("dtype", "fill", "spelled"),
    [
        ("f4", np.finfo("f4").min, "-3.4028235e+38"),
        ("f4", np.inf, "inf"),
        ("f8", -np.inf, "-inf"),
        ("f8", 1e20, "1e+20"),
    ],
)
def test_undeclared_nodata_is_named(dtype, fill, spelled, statistic):
    values = raster("v.tif", [1, fill, 2], dtype, nodata=-9999)
    (warning,) = zonal_statistics(values, raster("g.tif", [1, 1, 1], "u1"), statistics=statistic).warnings
    assert warning.startswith(f"1 cell(s) of {spelled} in 'v' count as missing")
    assert not zonal_statistics(values, zones=vector("z.gpkg", [box(0, 0, 1, 1)]), statistics=statistic).warnings
