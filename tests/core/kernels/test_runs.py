import numpy as np
import pytest
from scipy import ndimage

from terraburn.core.kernels import runs as kernels
from terraburn.core.kernels.runs import END, ID, ROW, RUN_FIELDS, START

from helpers import seeds

NO_RUNS = np.empty((0, RUN_FIELDS), np.int32)


def random_runs(seed, shape, count=60, outside=0, longest=6):
    """Runs of three ids, unsorted and overlapping, that lie up to `outside` cells beyond the shape."""
    random = np.random.default_rng(seed)
    rows = random.integers(-outside, shape[0] + outside, count)
    starts = random.integers(-outside, shape[1] + outside, count)
    ends = np.minimum(starts + random.integers(1, longest + 1, count), shape[1] + outside)
    return np.column_stack([rows, starts, ends, random.integers(0, 3, count)]).astype(np.int32)


def cells_of(runs):
    return [(row, column, owner) for row, start, end, owner in runs.tolist() for column in range(start, end)]


def runs_of(mask, owner):
    steps = np.diff(np.pad(mask.astype(int), [(0, 0), (1, 1)]))
    return [[row, start, end, owner] for (row, start), (_, end) in zip(np.argwhere(steps > 0), np.argwhere(steps < 0))]


def dilated(runs, shape, structure):
    """By scipy, in a mask with a margin for the runs outside the shape."""
    expected = []
    for owner in np.unique(runs[:, ID]):
        mask = np.zeros((shape[0] + 2, shape[1] + 2), bool)
        for row, column, _ in cells_of(runs[runs[:, ID] == owner]):
            mask[row + 1, column + 1] = True
        expected += runs_of(ndimage.binary_dilation(mask, structure)[1:-1, 1:-1], owner)
    return expected


def test_whole_rows_cover_each_cell_once():
    assert cells_of(kernels.whole_rows((3, 4))) == [(row, column, 0) for row, column in np.ndindex(3, 4)]


def test_relabelling_drops_negative_ids():
    runs = random_runs(0, (5, 9))
    ids = [7, -1, 0]
    expected = [[*run[:ID], ids[run[ID]]] for run in runs.tolist() if ids[run[ID]] >= 0]
    assert kernels.relabelled(runs, np.array(ids)).tolist() == expected


@pytest.mark.parametrize("count", [1, 10, 200])
@pytest.mark.parametrize("shape", [(1, 1), (2, 30), (17, 19)])
def test_union_and_growth_equal_scipys_dilation(shape, count):
    runs = random_runs(count, shape, count, outside=1)
    assert kernels.union(runs, shape).tolist() == dilated(runs, shape, [[True]])
    for diagonal in (0, 1):
        structure = ndimage.generate_binary_structure(2, 1 + diagonal)
        assert kernels.grown(runs, shape, diagonal).tolist() == dilated(runs, shape, structure)


def test_large_ids_in_a_large_tile_stay_in_order():
    runs = np.array([[5, 3, 4, 2**31 - 1], [5, 3, 4, 2**20], [5, 3, 4, 1]], np.int32)
    assert kernels.union(runs, (4096, 4096)).tolist() == runs[::-1].tolist()
    assert kernels.grown(runs, (4096, 4096), 0)[:, ID].tolist() == runs[::-1, ID].repeat(3).tolist()


def test_no_runs_give_no_runs():
    shape = (2, 3)
    results = [
        kernels.relabelled(NO_RUNS, np.arange(0)),
        kernels.union(NO_RUNS, shape),
        kernels.grown(NO_RUNS, shape, 1),
        kernels.cut_to(NO_RUNS, shape),
        kernels.single_cells(NO_RUNS),
    ]
    assert all(result.shape == NO_RUNS.shape and result.dtype == np.int32 for result in results)


def test_bounds_enclose_the_runs():
    runs = random_runs(1, (20, 30), count=5, outside=3)
    expected = runs[:, ROW].min(), runs[:, START].min(), runs[:, ROW].max() + 1, runs[:, END].max()
    assert kernels.bounds(runs) == expected
    top, left, bottom, right = kernels.bounds(NO_RUNS)
    assert min(top, left) >= 2**31 and max(bottom, right) <= -(2**31)


def test_moving_shifts_every_cell():
    runs = random_runs(2, (5, 9))
    expected = [(row - 2, column + 3, owner) for row, column, owner in cells_of(runs)]
    kernels.move(runs, -2, 3)
    assert cells_of(runs) == expected


def test_cutting_keeps_the_cells_inside():
    runs = random_runs(3, (5, 9), outside=4)
    before = runs.copy()
    cut = kernels.cut_to(runs, (5, 9))
    assert cells_of(cut) == [cell for cell in cells_of(runs) if 0 <= cell[0] < 5 and 0 <= cell[1] < 9]
    assert (cut[:, START] < cut[:, END]).all()
    assert np.array_equal(runs, before)


def test_single_cells_keep_their_order():
    runs = random_runs(4, (5, 9))
    expected = [[row, column, column + 1, owner] for row, column, owner in cells_of(runs)]
    assert kernels.single_cells(runs).tolist() == expected


def test_counting_up_starts_again_for_each_length():
    assert kernels.counting_up(np.array([0, 3, 0, 1, 2])).tolist() == [0, 1, 2, 0, 0, 1]


def test_blanking_touches_only_the_runs():
    runs = random_runs(5, (9, 20), count=10)
    values = np.ones((9, 20), "f4")
    kernels.blank_out(values, runs)
    assert {tuple(cell) for cell in np.argwhere(np.isnan(values))} == {cell[:2] for cell in cells_of(runs)}


@pytest.mark.parametrize("seed", range(3))
def test_cells_are_found_in_their_own_runs_and_counted_under_all(seed):
    shape = (5, 12)
    runs, cells = random_runs(seed, shape), kernels.single_cells(random_runs(seed + 9, shape))
    held = set(cells_of(runs))
    assert kernels.holds(kernels.union(runs, shape), cells, shape).tolist() == [
        (row, column, owner) in held for row, column, _, owner in cells.tolist()
    ]
    flags = np.random.default_rng(seed).random(shape) < 0.5
    assert kernels.count_under(runs, flags) == sum(flags[row, start:end].sum() for row, start, end, _ in runs)


@pytest.mark.parametrize("seed", seeds(3, 8))
def test_without_is_the_difference_of_each_ids_cells(seed):
    shape = (4, 30)
    runs = kernels.union(random_runs(seed, shape, longest=20), shape)
    removed = kernels.union(random_runs(seed + 100, shape, count=10 * seed), shape)
    left = kernels.without(runs, removed)
    assert sorted(cells_of(left)) == sorted(set(cells_of(runs)) - set(cells_of(removed)))
    assert np.array_equal(left, kernels.union(left, shape))


def test_a_portion_takes_all_that_fits_and_at_least_one_item():
    found = [(portion.start, portion.stop) for portion in kernels.portions(np.array([2, 3, 9, 1, 0, 4, 1]), 5)]
    assert found == [(0, 2), (2, 3), (3, 6), (6, 7)]
    assert list(kernels.portions(np.empty(0), 5)) == []


def test_runs_overlap_if_they_share_a_cell():
    random = np.random.default_rng(0)
    for _ in range(300):
        rows, starts = random.integers(0, 2, 3), random.choice([0, 1, 63, 64, 65, 127, 128], 3)
        ends = np.minimum(starts + random.choice([1, 2, 63, 64, 130], 3), 192)
        counts = np.zeros((2, 192), int)
        for row, start, end in zip(rows, starts, ends):
            counts[row, start:end] += 1
        some = np.column_stack([rows, starts, ends, range(3)]).astype(np.int32)
        assert kernels.overlap(some, counts.shape) == (counts.max() > 1)
