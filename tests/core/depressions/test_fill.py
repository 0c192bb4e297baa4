import numpy as np
import pytest
import shapely

from terraburn.core.dem import run

import oracles
from drained import ND, drained, drained_row, scene
from helpers import any_tiling, each_value_once, seeds, vector


@any_tiling
def test_a_pit_is_raised_to_where_it_overflows(tile_size):
    row, summary = drained_row([9, 5, 5, 5, 7, 3, 2], method="fill", tile_size=tile_size)
    assert row == [9, 7, 7, 7, 7, 3, 2]
    assert (summary.burned_cells, summary.cut_m3, summary.fill_m3, summary.highest_fill) == (3, 0, 6, 2)


def test_water_leaves_through_a_corner():
    dem = [[9, 9, 9, 9], [9, 1, 9, 9], [9, 9, 4, 9], [9, 9, 9, 2]]
    for tile_size in (1, 2, None):
        for turns in range(4):
            result, _ = drained(np.rot90(dem, turns), "f4", method="fill", tile_size=tile_size)
            assert np.rot90(result, -turns)[1, 1] == 4


@pytest.mark.parametrize("method", ["fill", "breach"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 5)])
def test_a_dem_that_is_all_edge_drains(shape, method):
    dem = np.random.default_rng(0).random(shape, "f4")
    result, summary = drained(dem, method=method, tile_size=2, breaches=method == "breach", depressions=True)
    assert (result == dem).all()
    assert len(summary.depressions) == summary.burned_cells == 0


@pytest.mark.parametrize("method", ["fill", "breach"])
def test_a_dem_without_any_height_stays_so(method):
    result, _ = drained(np.full((5, 6), ND, "f4"), method=method, tile_size=2, fill_voids=True, depressions=True)
    assert np.isnan(result).all()


def test_a_spiral_through_many_tiles_fills_to_its_one_sill():
    dem = np.where(oracles.spiral((41, 41)), 1, 9).astype("f4")
    dem = np.pad(dem, 1, constant_values=9)
    dem[0, 1] = 5
    result, _ = drained(dem, method="fill", tile_size=4)
    assert (result == np.maximum(dem, 5)).all()


@pytest.mark.parametrize("kind", oracles.TERRAINS)
@pytest.mark.parametrize("seed", seeds(2, 15))
def test_it_equals_a_priority_flood(seed, kind, monkeypatch):
    random, dem = scene(seed, kind)
    monkeypatch.setattr(run, "MOST_BYTES_IN_MEMORY", [1, 2**20][seed % 2])
    holes = ["cross", "drain", "cross"][seed % 3]
    is_sink = random.random(dem.shape) < 0.004 * (seed % 2)
    is_sink[0, 0] = True
    sinks = vector("sinks.gpkg", shapely.points(np.argwhere(is_sink)[:, ::-1] * (1, -1) + (0.5, -0.5)))
    expected = oracles.filled(dem, is_sink, holes)
    for tile_size in (None, int(random.integers(3, 12))):
        result, _ = drained(dem, method="fill", sinks=sinks, holes=holes, fill_voids=True, tile_size=tile_size)
        np.testing.assert_array_equal(result, expected)


@each_value_once
@pytest.mark.parametrize("method", ["fill", "breach"])
@pytest.mark.parametrize("tile_size", [5, 7])
def test_a_level_lake_over_many_tiles_with_an_outlet_stays(method, tile_size, monkeypatch):
    monkeypatch.setattr("terraburn.core.depressions.breach.SQUARE_SIDE", tile_size)
    dem = np.pad(np.full((30, 33), 5, "f4"), 1, constant_values=5.5)
    dem = np.pad(dem, 1, constant_values=0)
    dem[-2, -5] = 5
    result, summary = drained(dem, method=method, tile_size=tile_size, max_length=3)
    assert (result == dem).all()
    assert summary.burned_cells == 0
