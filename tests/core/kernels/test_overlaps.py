import numpy as np
import pytest

from terraburn.core.kernels.paint import BOTH_WAYS, FLOAT64, ONLY_LOWER, ONLY_RAISE, PaintRule, Winners

import oracles


@pytest.mark.parametrize(("apply", "direction"), [("always", BOTH_WAYS), ("lower", ONLY_LOWER), ("raise", ONLY_RAISE)])
@pytest.mark.parametrize("seed", range(3))
def test_each_cell_gets_its_winning_level_once(seed, apply, direction):
    random = np.random.default_rng(seed)
    winners, given, terrain = Winners((6, 20)), [], random.choice([np.nan, -2, 0, 1], (6, 20))
    for _ in range(3):
        levels = random.choice([np.nan, -1, 0, 2.5, 7], 4)
        starts = random.integers(0, 15, 8)
        runs = np.column_stack([random.integers(0, 5, 8), starts, starts + random.integers(1, 7, 8), range(8)])
        runs[:, 3] %= 4
        winners.add(runs.astype(np.int32), levels)
        for row, start, end, owner in runs:
            given.append(np.full((6, 20), np.nan))
            given[-1][row, start:end] = levels[owner]
    winners.settle(terrain, PaintRule(False, direction, False, 1.0, 0.0, FLOAT64))

    found = np.full((6, 20), np.nan)
    runs, levels = winners.as_runs()
    for row, start, end, owner in runs:
        assert np.isnan(found[row, start:end]).all()
        found[row, start:end] = levels[owner]
    np.testing.assert_array_equal(found, oracles.winning(given, terrain, apply))


@pytest.mark.parametrize(("are_relative", "expected"), [(False, [2, 7, 2, 2]), (True, [2, 7, 2])])
def test_a_cell_takes_the_highest_level_if_all_raise_it(are_relative, expected):
    terrain = np.array([[0, 0, 5, np.nan, 0, 0]])
    winners = Winners(terrain.shape)
    winners.add(np.array([[0, 0, 6, 0], [0, 1, 5, 1], [0, 5, 6, 0]], np.int32), np.array([2.0, 7.0]))
    winners.remove(np.array([[0, 4, 5, 0]], np.int32))
    winners.settle(terrain, PaintRule(are_relative, BOTH_WAYS, False, 1.0, 0.0, FLOAT64))
    runs, levels = winners.as_runs()
    assert (levels.tolist(), runs[-2:, 1:3].tolist()) == (expected, [[1 if are_relative else 2, 4], [5, 6]])
