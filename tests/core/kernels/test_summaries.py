import numpy as np
import pytest

from terraburn.core.kernels import summaries


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 8), (3, 9), (2, 25)])
def test_every_run_of_a_tile_counts_its_own_cells_only(shape, dtype):
    random = np.random.default_rng(shape[1])
    values = random.choice([np.nan, np.inf, *range(-20, 20)], shape).astype(dtype)
    spans = [(row, start, end + 1) for row, start in np.ndindex(shape) for end in range(start, shape[1])]
    runs = np.array([(*span, number) for number, span in enumerate(spans)], np.int32)
    cells = [values[row, start:end] for row, start, end in spans]

    counts, sums = summaries.sums(runs, summaries.UNWEIGHTED, values, len(runs))
    lows, highs = summaries.extremes(runs, values, len(runs))
    np.testing.assert_array_equal(counts, [np.count_nonzero(~np.isnan(part)) for part in cells])
    np.testing.assert_array_equal(sums, [np.nansum(part) for part in cells])
    np.testing.assert_array_equal(lows, [np.fmin.reduce(part) for part in cells])
    np.testing.assert_array_equal(highs, [np.fmax.reduce(part) for part in cells])
