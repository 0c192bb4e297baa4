import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import coo_array, csgraph

from terraburn.core.kernels.depressions.breaches import IN_HALO, UNSEEN, Limits, find_breaches
from terraburn.core.kernels.depressions.neighbours import MOVES, walled
from terraburn.core.kernels.geometry.metric import IN_CELLS
from terraburn.core.kernels.paint import BOTH_WAYS, FLOAT32, PaintRule

import oracles
from helpers import seeds

RULE = PaintRule(False, BOTH_WAYS, False, 1.0, 0.0, FLOAT32)


def ways_of(dem, halo, max_cut=np.inf):
    """Of a DEM whose water leaves at its edge."""
    terrain = walled(np.pad(dem.astype("f4"), 1, constant_values=-np.inf))
    floor_of_cell = np.full(terrain.shape, IN_HALO, "i4")
    floor_of_cell[2:-2, 2:-2] = UNSEEN
    starts = np.flatnonzero(floor_of_cell == UNSEEN)
    limits = Limits(float(halo), IN_CELLS, halo, max_cut, RULE)
    nowhere, before = np.zeros(terrain.shape, bool), terrain.copy()
    floors, cells = find_breaches(terrain, nowhere, nowhere, floor_of_cell, starts, limits)
    np.testing.assert_array_equal(terrain, before)
    return terrain, starts, floors, np.split(cells, np.cumsum(floors.lengths)[:-1])


def least_cost(terrain, floor_cells):
    """By scipy, to any cell that has a neighbour below the floor."""
    rises = terrain.ravel().astype(float) - terrain.ravel()[floor_cells[0]]
    cells = np.flatnonzero(rises >= 0)
    neighbours = cells[:, None] + MOVES @ [terrain.shape[1], 1]
    costs = (rises[neighbours] + 0.001) * np.hypot(*MOVES.T)
    is_step = rises[neighbours] >= 0
    steps = np.broadcast_to(cells[:, None], is_step.shape)[is_step], neighbours[is_step]
    graph = coo_array((costs[is_step], tuple(ends.astype("i4") for ends in steps)), (terrain.size,) * 2)
    return csgraph.dijkstra(graph, indices=floor_cells, min_only=True)[cells[~is_step.all(axis=1)]].min()


@pytest.mark.parametrize("kind", ["rough", "integer", "flat"])
@pytest.mark.parametrize("seed", seeds(1, 6))
def test_every_floor_finds_its_cheapest_way(seed, kind):
    dem = oracles.random_terrain(np.random.default_rng(seed), (18, 21), kind)
    terrain, starts, floors, _ = ways_of(dem, halo=400)
    expected = {}
    for height in np.unique(dem):
        flats, count = ndimage.label(terrain == height, oracles.neighbourhood(8))
        for is_flat in (flats == number for number in range(1, count + 1)):
            if terrain[ndimage.binary_dilation(is_flat, oracles.neighbourhood(8))].min() == height:
                expected[np.flatnonzero(is_flat)[0]] = least_cost(terrain, np.flatnonzero(is_flat))
    has_way = np.isfinite(floors.costs)
    assert dict(zip(starts[has_way], floors.costs[has_way])) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["rough", "integer"])
@pytest.mark.parametrize("seed", seeds(1, 6))
def test_a_way_is_a_line_of_cells_within_the_limits(seed, kind):
    dem = oracles.random_terrain(np.random.default_rng(seed), (18, 21), kind)
    terrain, starts, floors, ways = ways_of(dem, halo=3, max_cut=1.5)
    assert floors.lengths.any()
    for start, level, way in zip(starts, floors.levels, ways):
        if len(way):
            # From its first cell below the floor on, it is the way of a dead end.
            own = way[: np.argmax(np.append(terrain.take(way) < terrain.take(start), True))]
            steps = np.diff(np.divmod(own, terrain.shape[1]))
            assert (np.abs(steps).max(axis=0) == 1).all()
            assert np.hypot(*steps).sum() <= 3
            assert terrain.take(way[0]) == terrain.take(start) <= level
            assert 0 < terrain.take(way).max() - level <= 1.5
