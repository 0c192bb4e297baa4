import numpy as np
import pytest

from terraburn.core.flow import flats

import oracles
from helpers import seeds, sweep
from routed import MOVES, directions, routed

ONLY = dict.fromkeys(["basins", "hand", "streams", "catchments"])


@pytest.mark.parametrize("tile_size", [sweep(1), sweep(3), 4, None])
def test_a_flat_that_spirals_through_many_tiles_drains_at_its_one_end(tile_size):
    is_channel = np.pad(oracles.spiral((27, 30)), 1) == 1
    is_channel[1, 0] = True
    dem = np.where(is_channel, 5, 9).astype("f4")
    result = routed(dem, tile_size=tile_size, **ONLY)
    np.testing.assert_array_equal(result.direction, directions(dem)[0])
    assert np.argwhere(result.direction == 0).tolist() == [[1, 0]]
    assert result.accumulation[1, 0] == dem.size


@pytest.mark.parametrize("tile_size", [sweep(2), 9, 24, None])
def test_a_dem_that_is_one_flat_drains_to_its_edge(tile_size):
    dem = np.zeros((40, 50), "f4")
    result = routed(dem, tile_size=tile_size, **ONLY)
    np.testing.assert_array_equal(result.direction, directions(dem)[0])
    np.testing.assert_array_equal(result.direction == 0, oracles.at_edge(dem.shape))
    assert result.accumulation[result.direction == 0].sum() == dem.size


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_the_overlap_of_the_tiles_changes_no_cell(seed, monkeypatch):
    random = np.random.default_rng(seed)
    dem = np.pad(random.random((60, 70)) < random.choice([0.002, 0.3]), 1, constant_values=True).astype("f4")
    dem[0, random.integers(1, 70, 2)] = 0
    monkeypatch.setattr(flats, "_SIDE_PER_OVERLAP", 1 + seed % 4)
    np.testing.assert_array_equal(routed(dem, tile_size=13, **ONLY).direction, directions(dem)[0])


def test_water_keeps_to_the_middle_of_a_level_channel():
    dem = np.pad(np.zeros((5, 30), "f4"), ((1, 1), (1, 0)), constant_values=9)
    assert (routed(dem, **ONLY).accumulation[:, 5:25].argmax(axis=0) == 3).all()


@pytest.mark.parametrize("opening", [np.s_[1:-1], np.s_[1], np.s_[200]], ids=["side", "corner", "middle"])
def test_streams_on_a_wide_lake_are_no_combs(opening):
    """On even slopes towards the outlet, nearly every stream cell of the first lake would have one beside it."""
    dem = np.pad(np.zeros((400, 400), "f4"), 1, constant_values=9)
    dem[-1, opening] = 0
    result = routed(dem, **ONLY)
    codes = np.where(result.accumulation >= 200, result.direction, 0)
    has_parallel = np.zeros(codes.shape, bool)
    for code, (down, across) in MOVES.items():
        for gap in (1, 2):
            has_parallel |= (codes == code) & (np.roll(codes, (gap * across, -gap * down), (0, 1)) == code)
    assert 0 < (codes > 0).mean() < 0.15
    assert has_parallel.sum() < 0.05 * (codes > 0).sum()
