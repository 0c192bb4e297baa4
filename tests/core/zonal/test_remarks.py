import logging

import geopandas
import numpy as np
import pytest
import shapely

from terraburn.core import zonal_statistics
from terraburn.core.engine import tiling
from terraburn.core.zonal import run

from helpers import SMALL_TILES, UTM, box, raster, vector

ND = -1


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "terraburn")
    return lambda: [message for message in caplog.messages if "left out" in message]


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
