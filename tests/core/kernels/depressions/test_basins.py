import numpy as np
import pytest

from terraburn.core.kernels.depressions.basins import NOT_KEPT, Passes, among, basins_of, levels_of, raised
from terraburn.core.kernels.depressions.neighbours import walled

import oracles
from helpers import seeds


@pytest.mark.parametrize("kind", oracles.TERRAINS)
@pytest.mark.parametrize("seed", seeds(1, 6))
def test_the_levels_of_the_basins_are_those_of_a_priority_flood(seed, kind):
    dem = oracles.random_terrain(np.random.default_rng(seed), (19, 23), kind).astype("f4")
    terrain = walled(dem)
    basins = basins_of(terrain)
    is_outlet = np.pad(oracles.at_edge(dem.shape), 1)
    passes = Passes.by_height([basins.passes, Passes.to_outlet(basins.of_cells[is_outlet], terrain[is_outlet])])
    result = raised(terrain, basins.of_cells, levels_of(passes, basins.node_count).astype("f4"))
    np.testing.assert_array_equal(result, np.fmax(oracles.filled(dem), -np.inf))


@pytest.mark.parametrize("seed", seeds(2, 10))
def test_fewer_passes_keep_the_levels_of_the_kept_nodes(seed):
    random = np.random.default_rng(seed)
    passes = Passes.by_height([Passes(random.integers(0, 40, (70, 2), "i4"), random.integers(0, 9, 70).astype(float))])
    kept = np.append(0, 1 + random.choice(39, 8, replace=False))
    numbers = np.full(40, NOT_KEPT, "i4")
    numbers[kept] = np.arange(len(kept))
    fewer = among(passes, numbers)
    assert len(fewer.heights) < len(kept)
    assert (levels_of(fewer, len(kept)) == levels_of(passes, 40)[kept]).all()
