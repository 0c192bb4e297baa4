import numpy as np
import pytest

from terraburn.core.kernels.overlaps import Winners


@pytest.mark.parametrize("highest_wins", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_cell_gets_its_extreme_level_once(seed, highest_wins):
    random = np.random.default_rng(seed)
    winners, expected = Winners((6, 20), highest_wins), np.full((6, 20), np.nan)
    for _ in range(3):
        levels = random.choice([np.nan, -1, 0, 2.5, 7], 4)
        starts = random.integers(0, 15, 8)
        runs = np.column_stack([random.integers(0, 5, 8), starts, starts + random.integers(1, 7, 8), range(8)])
        runs[:, 3] %= 4
        winners.add(runs.astype(np.int32), levels)
        for row, start, end, owner in runs:
            expected[row, start:end] = (np.fmax if highest_wins else np.fmin)(expected[row, start:end], levels[owner])

    found = np.full((6, 20), np.nan)
    runs, levels = winners.as_runs()
    for row, start, end, owner in runs:
        assert np.isnan(found[row, start:end]).all()
        found[row, start:end] = levels[owner]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("are_relative", "count"), [(False, 1), (True, 2)])
def test_a_cell_is_undercut_if_it_has_different_levels_that_all_raise_it(are_relative, count):
    terrain = np.array([[0, 0, 5, np.nan, 0, 0]])
    winners = Winners(terrain.shape, highest_wins=False)
    winners.add(np.array([[0, 0, 6, 0], [0, 1, 5, 1], [0, 5, 6, 0]], np.int32), np.array([2.0, 7.0]))
    winners.remove(np.array([[0, 4, 5, 0]], np.int32))
    assert winners.count_undercut(terrain, are_relative) == count
    assert winners.as_runs()[0][:, :3].tolist() == [[0, 0, 4], [0, 5, 6]]
