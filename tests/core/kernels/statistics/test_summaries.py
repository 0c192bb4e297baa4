import math

import numpy as np
import pytest

from terraburn.core.kernels.statistics import summaries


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


SHAPE = (12, 40)
GROUPS = 4  # The last has no runs.


def sample(is_weighted):
    """Overlapping runs, their weights, and for each group the rows, columns and weights of its cells."""
    random = np.random.default_rng(0)
    starts = random.integers(0, 20, 50)
    fields = [random.integers(0, SHAPE[0], 50), starts, starts + random.integers(1, 21, 50), random.integers(0, 3, 50)]
    runs = np.column_stack(fields).astype(np.int32)
    weights = random.random(50) if is_weighted else np.ones(50)
    cells = [[] for _ in range(GROUPS)]
    for (row, start, end, group), weight in zip(runs, weights):
        cells[group] += [((row, column), weight) for column in range(start, end)]
    return runs, weights if is_weighted else summaries.UNWEIGHTED, cells


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_groups_of_runs_equal_exact_sums(is_weighted, dtype):
    runs, weights, cells = sample(is_weighted)
    random = np.random.default_rng(1)
    values = np.where(random.random(SHAPE) < 0.1, np.nan, random.normal(1000, 1, SHAPE)).astype(dtype)
    means = np.array([999.0, 1000.1, 1001.0, np.nan])

    counts, sums = summaries.sums(runs, weights, values, GROUPS)
    squares = summaries.squared_deviations(runs, weights, values, means, None)
    lows, highs = summaries.extremes(runs, values, GROUPS)
    for group, own in enumerate(cells):
        terms = [(float(values[cell]), weight) for cell, weight in own if not np.isnan(values[cell])]
        expected = [
            math.fsum(weight for _, weight in terms),
            math.fsum(weight * value for value, weight in terms),
            math.fsum(weight * (value - means[group]) ** 2 for value, weight in terms),
        ]
        np.testing.assert_allclose([counts[group], sums[group], squares[group]], expected, rtol=1e-14)
        numbers = [value for value, _ in terms] or [np.nan]
        np.testing.assert_array_equal([lows[group], highs[group]], [min(numbers), max(numbers)])


@pytest.mark.parametrize("columns", [1, SHAPE[1]])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_coverage_adds_up_the_cells_and_their_areas(is_weighted, columns):
    runs, weights, cells = sample(is_weighted)
    areas = np.random.default_rng(2).uniform(1, 2, (SHAPE[0], columns))
    area_of = np.broadcast_to(areas, SHAPE)
    counts, totals = summaries.coverage(runs, weights, areas, GROUPS)
    np.testing.assert_allclose(counts, [math.fsum(weight for _, weight in own) for own in cells], rtol=1e-14)
    expected = [math.fsum(weight * area_of[cell] for cell, weight in own) for own in cells]
    np.testing.assert_allclose(totals, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [([1e17, 1, 1, -1e17], 2), ([1, np.inf, 1], np.inf), ([1e308, 1e308], np.inf), ([np.inf, -np.inf], np.nan)],
)
def test_sums_keep_small_terms_and_infinities(terms, expected):
    terms = np.array(terms)
    one_run_each = np.array([[row, 0, 1, 0] for row in range(len(terms))], np.int32)
    np.testing.assert_equal(summaries.sums(one_run_each, summaries.UNWEIGHTED, terms[:, None], 1)[1], [expected])
    starts = np.array([0, len(terms)], np.int32)
    np.testing.assert_equal(summaries.add_sorted(terms, np.arange(len(terms), dtype=np.int32), starts), [expected])


def test_sorted_terms_add_up_as_fsum_does():
    random = np.random.default_rng(3)
    terms = random.normal(size=300) * 10 ** random.uniform(-5, 5, 300)
    order = random.permutation(300).astype(np.int32)
    starts = np.array([0, 1, 3, 100, 300], np.int32)
    expected = [math.fsum(terms[rows]) for rows in np.split(order, starts[1:-1])]
    assert summaries.add_sorted(terms, order, starts).tolist() == expected


def test_the_lowest_by_id_is_numpys():
    random = np.random.default_rng(4)
    ids = random.integers(0, 30, 60).astype(np.int32)
    terms = random.choice([np.nan, np.nan, np.inf, -1.0, 2.0, 3.0], 60)
    expected = np.full(31, np.nan)
    np.fmin.at(expected, ids, terms)
    np.testing.assert_array_equal(summaries.lowest_by(ids, terms, 31), expected)
