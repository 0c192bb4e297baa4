import numpy as np
import pytest

from terraburn.core.kernels.arithmetic import from_ordinals, ordinals
from terraburn.core.kernels.runs import ID, whole_rows
from terraburn.core.kernels.statistics import tally
from terraburn.core.kernels.statistics.tally import MODE_COUNT, MODE_FIELDS, MODE_ORDINAL, VARIETY, Ranges

SHAPE = (6, 30)
GROUPS = 3
SAMPLES = {
    "float32": lambda random: random.normal(size=SHAPE).astype("f4"),
    "float64": lambda random: random.normal(size=SHAPE),
    "all magnitudes": lambda random: random.choice([-1, 1], SHAPE) * 10 ** random.uniform(-300, 300, SHAPE),
    "neighbouring floats": lambda random: 1 + random.integers(0, 40, SHAPE) * 2.0**-52,
    "few": lambda random: random.choice([-np.inf, -0.0, 0.0, 5e-324, 0.1, np.inf], SHAPE),
    "constant": lambda random: np.full(SHAPE, -7.0),
}


class Sample:
    """A tile whose rows belong to the groups in turn."""

    def __init__(self, kind):
        random = np.random.default_rng(0)
        self.values = SAMPLES[kind](random)
        self.values[random.random(SHAPE) < 0.1] = np.nan
        self.runs = whole_rows(SHAPE)
        self.runs[:, ID] = np.arange(SHAPE[0])
        self.groups = np.arange(SHAPE[0]) % GROUPS
        by_group = [self.values[self.groups == group].astype("f8") for group in range(GROUPS)]
        self.sorted = [np.sort(own[~np.isnan(own)]) for own in by_group]
        lows, highs = np.array([own[[0, -1]] for own in self.sorted]).T
        self.ranges = Ranges.spanning(lows, highs)

    def tally(self, ranges, rows=slice(None)):
        return tally.tally(self.runs[rows], self.groups, self.values, ranges)

    def row_tallies(self, ranges):
        return [self.tally(ranges, slice(row, row + 1)) for row in range(SHAPE[0])]

    def answers(self, limit, ranks, modes):
        """Look ever closer until nothing is unsettled, and return the values at the ranks."""
        at_ranks = np.zeros_like(ranks)
        ranges = self.ranges
        while len(ranges):
            found = tally.merge(max(limit, 4 * len(ranges)), self.row_tallies(ranges))
            ranges = tally.settle(found, ranges, ranks, at_ranks, modes)
        return from_ordinals(at_ranks)


def test_ranges_span_the_groups_that_have_values():
    lows = np.array([1.0, np.nan, 1.0, -np.inf])
    highs = np.array([1.0, np.nan, 1 + 4 * 2.0**-52, np.inf])
    ranges = Ranges.spanning(lows, highs)
    assert ranges.group.tolist() == [0, 2, 3]
    assert from_ordinals(ranges.low).tolist() == [1, 1, -np.inf]
    assert ranges.width.tolist() == [0, 3, 64]
    assert ranges.below.tolist() == [0, 0, 0]
    assert ranges[1:].width.tolist() == [3, 64]
    assert len(ranges) << ranges.place_bits < 2**62


@pytest.mark.parametrize("kind", ["float32", "neighbouring floats", "constant"])
def test_an_exact_tally_has_numpys_counts(kind):
    sample = Sample(kind)
    found = sample.tally(sample.ranges)
    assert found.exact
    assert np.array_equal(
        found.counts, np.concatenate([np.unique(own, return_counts=True)[1] for own in sample.sorted])
    )


def test_a_tally_is_inexact_where_keys_lose_bits():
    sample = Sample("all magnitudes")
    assert not sample.tally(sample.ranges).exact


def test_values_outside_the_ranges_are_left_out():
    sample = Sample("neighbouring floats")
    one = ordinals(np.ones(1))[0]
    # Groups 0 and 2 have no range, and group 1 has two, with values below, between and above them.
    ranges = Ranges(np.array([1, 1]), one + np.array([4, 20]), np.array([3, 2]), np.zeros(2, np.int64))
    steps = ordinals(sample.sorted[1]) - one
    inside = steps[np.isin(steps, [*range(4, 12), *range(20, 24)])]
    assert np.array_equal(sample.tally(ranges).counts, np.unique(inside, return_counts=True)[1])
    assert len(sample.tally(ranges[:0])) == 0


@pytest.mark.parametrize("kind", SAMPLES)
def test_merged_parts_equal_the_whole(kind):
    sample = Sample(kind)
    whole = sample.tally(sample.ranges)
    merged = tally.merge(1000, sample.row_tallies(sample.ranges))
    assert np.array_equal(merged.keys, whole.keys)
    assert np.array_equal(merged.counts, whole.counts)
    assert merged.exact == whole.exact


@pytest.mark.parametrize("limit", [4, 20, 100])
def test_coarsening_clears_the_fewest_bits(limit):
    sample = Sample("float32")
    whole = sample.tally(sample.ranges)
    coarse = tally.coarsened(whole, limit)
    bits = coarse.cleared_bits
    keys, counts = np.unique((whole.keys.repeat(whole.counts) >> bits) << bits, return_counts=True)
    assert np.array_equal(coarse.keys, keys)
    assert np.array_equal(coarse.counts, counts)
    assert len(coarse) <= limit < len(np.unique(whole.keys >> (bits - 1)))
    assert not coarse.exact
    assert tally.coarsened(whole, len(whole)) is whole


@pytest.mark.parametrize("limit", [16, 1000])
@pytest.mark.parametrize("kind", SAMPLES)
def test_settling_finds_the_values_at_ranks(kind, limit):
    sample = Sample(kind)
    ranks = np.array([[0, len(own) // 2, len(own) - 1] for own in sample.sorted])
    values = sample.answers(limit, ranks, modes=np.zeros((0, MODE_FIELDS), np.int64))
    assert np.array_equal(values, [own[wanted] for own, wanted in zip(sample.sorted, ranks)])


@pytest.mark.parametrize("limit", [16, 1000])
@pytest.mark.parametrize("kind", SAMPLES)
def test_settling_finds_the_variety_and_the_lowest_mode(kind, limit):
    sample = Sample(kind)
    modes = np.zeros((GROUPS, MODE_FIELDS), np.int64)
    sample.answers(limit, np.empty((GROUPS, 0), np.int64), modes)
    for group, own in enumerate(sample.sorted):
        distinct, counts = np.unique(own, return_counts=True)
        assert modes[group, VARIETY] == len(distinct)
        assert modes[group, MODE_COUNT] == counts.max()
        assert from_ordinals(modes[:, MODE_ORDINAL])[group] == distinct[counts.argmax()]
