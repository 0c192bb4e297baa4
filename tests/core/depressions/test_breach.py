import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, remove_depressions
from terraburn.core.depressions import breach
from terraburn.core.kernels.depressions import breaches

import oracles
from drained import assert_drains, between_walls, drained, drained_row, scene
from helpers import any_tiling, raster, read, seeds, sweep

DAMMED = [9, 5, 5, 5, 7, 3, 2]


@any_tiling
def test_a_dam_is_cut(tile_size):
    row, summary = drained_row(DAMMED, tile_size=tile_size, breaches=True)
    assert (row, len(summary.breaches)) == ([9, 5, 5, 5, 5, 3, 2], 1)
    assert (summary.cut_m3, summary.fill_m3, summary.deepest_cut) == (2, 0, 2)


def test_a_narrow_pit_is_raised_and_not_dug_out():
    row, summary = drained_row([99, 1, 7, 6.5, 6, 5.5, 0])
    assert row == [99, 6.5, 6.5, 6.5, 6, 5.5, 0]
    assert summary.cut_m3 + summary.fill_m3 == 6


def test_the_level_is_where_the_pool_outgrows_the_cut():
    assert drained_row([99, 4, 4, 1, 8, 8, 0])[0] == [99, 4, 4, 4, 4, 4, 0]


@pytest.mark.parametrize("berm", [6, 9])
def test_a_small_pit_between_a_pond_and_a_road_does_not_flood_the_pond(berm):
    row, _ = drained_row([99, *[5] * 20, berm, 4, 8, 8, 3, 2])
    assert row == [99, *[5] * 24, 3, 2]


def test_the_pond_and_the_small_pit_leave_through_one_cut():
    dem = np.full((30, 40), 50, "f4")
    dem[5:25, 5:20] = 5
    dem[5:25, 20:24] = 6
    dem[5:25, 24:30] = 8 - 0.001 * np.arange(20)[:, None]
    dem[:, 30:] = 3
    dem[10, 22] = 4.9
    result, summary = drained(dem)
    assert summary.fill_m3 < 1
    assert (result != dem)[:, 24:30].sum(axis=0).tolist() == [1] * 6


def test_a_cheap_detour_does_not_hide_a_way_that_is_short_enough():
    dem = np.full((130, 220), 200, "f4")
    dem[5:125, 5:105] = 5
    dem[60, 105:200] = 6
    dem[60, 200:] = 4
    for step in range(60):
        dem[59 - min(step, 59 - step, 6), 105 + step] = 5.1
    _, summary = drained(dem)
    assert summary.cut_m3 + summary.fill_m3 < 120


@pytest.mark.parametrize("side", [40, 1024])
def test_a_low_cell_on_the_shore_of_a_hole_is_filled_and_not_dug_out(side, monkeypatch):
    monkeypatch.setattr(breach, "SQUARE_SIDE", side)
    rows, columns = np.indices((120, 200))
    dem = 100 - 0.1 * np.maximum(columns - 70, 0) + 0.02 * abs(rows - 60) + 0.001 * (200 - columns)
    dem[30:90, 10:70] = np.nan
    dem[45, 9] = 92
    _, summary = drained(dem, "f4")
    assert summary.deepest_cut < 0.5
    assert summary.cut_m3 + summary.fill_m3 < 10


def test_a_pit_that_overflows_more_cheaply_elsewhere_is_not_cut():
    long_sill = [0, *[5.2] * 12]
    row, _ = drained_row([*long_sill, 5, 5, 7, 0])
    assert row == pytest.approx([*long_sill, 5.2, 5.2, 7, 0])


@pytest.mark.parametrize(
    ("dtype", "scale", "max_cut", "level"),
    [("f4", None, 1, 6), ("f4", None, 0, 7), ("i2", None, 1.9, 6), ("i2", None, 0.5, 7), ("u1", (0.5, 100), 0.7, 6)],
)
def test_no_cut_is_deeper_than_max_cut(dtype, scale, max_cut, level):
    result, summary = drained(between_walls(DAMMED), dtype, {"scale": scale}, max_cut=max_cut)
    assert (result.dtype, result[1].tolist()) == (dtype, [9, *[level] * 4, 3, 2])
    assert summary.deepest_cut <= max_cut


def test_max_cut_digs_nothing_above_the_level_at_which_the_pit_overflows():
    row, _ = drained_row([0, 6, 6, 6, 6, 6, 5, 5, 5, 5, 5, 5, 9, 0], max_cut=2)
    assert row == [0, *[6] * 11, 9, 0]


@pytest.mark.parametrize(("max_length", "level"), [(0, 7), (19, 7), (20, 5), (1e300, 5)])
def test_max_length_is_in_metres_from_the_floor(max_length, level):
    file = {"transform": (0, 10, 0, 0, 0, -10)}
    row, _ = drained_row([99, 5, 5, 5, 7, 7, 3], file=file, max_length=max_length, measure="map")
    assert row == [99, *[level] * 5, 3]


@pytest.mark.parametrize(("turns", "level"), [(0, 5), (1, 7)])
def test_on_lat_lon_it_is_on_the_ground(turns, level):
    """At 70 degrees north, these cells are 38 m wide and 112 m high."""
    dem = np.rot90(between_walls([99, 5, 5, 5, 7, 7, 3]), turns)
    result, _ = drained(dem, file={"transform": (0, 0.001, 0, 70, 0, -0.001), "crs": "EPSG:4326"}, max_length=100)
    assert np.rot90(result, -turns)[1, 1] == level


@pytest.mark.parametrize(("width", "level"), [(100, 5), (101, 6)])
def test_by_default_it_is_100_cells(width, level):
    file = {"transform": (0, 30, 0, 0, 0, -30)}
    dem = np.full((3, 200 + width + 2), 9999, "f4")
    dem[1, 1:] = [5] * 200 + [6] * width + [0]
    assert drained(dem, file=file)[0][1, 1] == level


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": -5}, "MAX_LENGTH is -5, but must be 0 or more"),
        ({"max_cut": -1}, "MAX_CUT is -1, but must be 0 or more"),
        ({"max_length": 5000}, r"MAX_LENGTH is 5000 m, which spans 2,500 cells.*memory.*at most 3072 m"),
    ],
)
def test_a_wrong_limit_is_refused(options, message):
    with gdal.GetDriverByName("VRT").Create("huge.vrt", 90_000, 90_000, 1, gdal.GDT_Float32) as dataset:
        dataset.SetGeoTransform((0, 2, 0, 0, 0, -2))
    with pytest.raises(TerraburnError, match=message):
        remove_depressions("huge.vrt", "out.tif", **options)


def test_what_filling_does_not_use_is_warned_of():
    _, summary = drained_row(DAMMED, method="fill", max_cut=1, breaches=True, holes="drain", fill_voids=True)
    assert [warning.split()[0] for warning in summary.warnings] == ["MAX_CUT", "BREACHES", "FILL_VOIDS"]
    assert len(summary.breaches) == 0


@pytest.mark.parametrize("side", [sweep(1), 4, sweep(9), 1024])
def test_a_closed_lake_over_many_squares_is_cut_once_at_its_lowest_dam(side, monkeypatch):
    monkeypatch.setattr(breach, "SQUARE_SIDE", side)
    dem = np.pad(np.pad(np.full((14, 17), 5, "f4"), 1, constant_values=9), 1, constant_values=0)
    dem[-2, 11] = 7
    dem[1, 3] = 8
    result, summary = drained(dem, breaches=True, max_length=4)
    assert (np.argwhere(result != dem).tolist(), len(summary.breaches)) == ([[16, 11]], 1)


@pytest.mark.parametrize("kind", oracles.TERRAINS)
@pytest.mark.parametrize("seed", seeds(2, 15))
def test_the_written_dem_drains_in_any_tiling_and_a_second_run_changes_nothing(seed, kind, monkeypatch):
    random, dem = scene(seed, kind)
    monkeypatch.setattr(breach, "SQUARE_SIDE", [1024, 11][seed % 2])
    holes = ["cross", "cross", "drain"][seed % 3]
    options = {"holes": holes, "max_length": random.choice([None, 2, 6]), "max_cut": random.choice([None, None, 1.3])}
    result, summary = drained(dem, **options)
    assert_drains(result, holes=holes)
    assert (np.isnan(result) == np.isnan(dem)).all()
    assert np.nanmax(dem - result) == pytest.approx(summary.deepest_cut)
    assert summary.deepest_cut <= (options["max_cut"] or np.inf)
    assert np.nansum(np.abs(result.astype(float) - dem)) == pytest.approx(summary.cut_m3 + summary.fill_m3)

    in_tiles, _ = drained(dem, tile_size=int(random.integers(3, 12)), threads=int(random.integers(1, 4)), **options)
    np.testing.assert_array_equal(in_tiles, result)
    for method in ("breach", "fill"):
        assert remove_depressions("out.tif", "again.tif", method=method, holes=holes).burned_cells == 0


@pytest.mark.parametrize("seed", seeds(2, 10))
def test_neither_the_squares_nor_the_portions_show(seed, monkeypatch):
    _, dem = scene(seed, "rough")
    whole, summary = drained(dem)
    assert summary.cut_m3 + summary.fill_m3 < (oracles.filled(dem) - dem).sum()
    monkeypatch.setattr(breach, "SQUARE_SIDE", 9)
    monkeypatch.setattr(breaches, "_CELLS_AT_ONCE", 30)
    np.testing.assert_array_equal(drained(dem)[0], whole)


@pytest.mark.parametrize(("dtype", "data_type"), [("f8", "float32"), ("i4", "same"), ("u2", "float32")])
def test_it_drains_as_it_is_stored(dtype, data_type):
    _, dem = scene(0, "rough")
    stored = 5000 + dem.astype(float) * (1e-4 if dtype == "f8" else 3)
    result, _ = drained(stored, dtype, {"scale": (-0.1, 7)}, data_type=data_type, max_cut=0.25)
    assert_drains(-result.astype(float))


@pytest.mark.parametrize("name", ["out.vrt", "out.cog.tif", sweep("out.asc")])
def test_any_output_and_the_change(name):
    _, dem = scene(1, "integer")
    expected, _ = drained(dem)
    remove_depressions(raster("tiled.tif", dem), name, change="change.tif", tile_size=16)
    assert (read(name) == expected).all()
    assert (np.nan_to_num(read("change.tif")) == expected - dem).all()
