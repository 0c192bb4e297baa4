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
