from itertools import combinations, groupby

import numpy as np
import pytest

from terraburn.core.kernels.runs import END, ROW, RUN_FIELDS, START, no_runs, whole_rows
from terraburn.core.kernels.split_runs import Splitter


@pytest.mark.parametrize("change", [0.02, 0.7])
@pytest.mark.parametrize("shape", [(1, 1), (5, 63), (4, 64), (3, 200)])
def test_splitting_equals_grouping_the_cells(shape, change):
    random = np.random.default_rng(shape[1])
    patches = [np.cumsum(random.random(shape) < change, axis=1) for _ in range(3)]
    rasters = [patches[0].astype("u1"), patches[1].astype("f4")]
    keep = patches[2] % 3 < 2
    starts = random.integers(0, shape[1], 30)
    ends = np.minimum(starts + random.integers(1, 151, 30), shape[1])
    overlapping = np.column_stack([random.integers(0, shape[0], 30), starts, ends, random.integers(0, 3, 30)])
    runs = np.concatenate([whole_rows(shape), overlapping.astype(np.int32)])

    expected = []
    for row, start, end, owner in runs.tolist():
        labels = zip(keep[row, start:end], *(raster[row, start:end] for raster in rasters))
        for (is_kept, *_), cells in groupby(labels):
            length = len(list(cells))
            if is_kept:
                expected.append([row, start, start + length, owner])
            start += length

    pieces, firsts = Splitter(rasters, keep).split(runs)
    assert pieces.tolist() == expected
    assert np.array_equal(firsts, pieces[:, ROW] * shape[1] + pieces[:, START])


@pytest.mark.parametrize("density", [0.05, 0.5, 1])
@pytest.mark.parametrize("size", [1, 64, 65, 200])
def test_a_run_is_cut_at_each_change_wherever_its_ends_lie_in_a_word_of_flags(size, density):
    changes = np.random.default_rng(size).random(size) < density
    splitter = Splitter([changes.cumsum().astype("u1")[None]], np.ones((1, size), bool))
    limits = sorted({limit for limit in (0, 1, 2, 62, 63, 64, 65, 126, 127, 128, 129, size) if limit <= size})
    for start, end in combinations(limits, 2):
        pieces, _ = splitter.split(np.array([[0, start, end, 0]], np.int32))
        cuts = start + 1 + np.flatnonzero(changes[start + 1 : end])
        assert pieces[:, START].tolist() == [start, *cuts]
        assert pieces[:, END].tolist() == [*cuts, end]


def test_no_runs_give_no_pieces():
    pieces, _ = Splitter([], np.ones((2, 3), bool)).split(no_runs())
    assert (pieces.shape, pieces.dtype) == ((0, RUN_FIELDS), np.int32)
