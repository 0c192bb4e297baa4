import math

import numpy as np
import pytest

from terraburn.core.kernels.jit import kernel
from terraburn.core.kernels.statistics import simd
from terraburn.core.kernels.statistics.simd import LANES, count_and_sum, low_and_high, weighted_sums


@kernel
def reduced(cells, start, end):
    """The vector functions can be called only from a kernel."""
    return count_and_sum(cells, start, end), low_and_high(cells, start, end)


@kernel
def weighted(cells, weights, start, end):
    return weighted_sums(cells, weights, start, end)


def spans(size):
    return [(start, end) for start in range(size) for end in range(start + 1, size + 1)]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [1, 7, 8, 9, 21])
def test_only_the_first_lanes_of_a_span_count(size, dtype):
    values = np.random.default_rng(size).choice([np.nan, *range(-4, 5)], size).astype(dtype)
    cells = simd.flattened(values)
    for start, end in spans(size):
        numbers = [value for value in values[start:end][:LANES].tolist() if not math.isnan(value)]
        extremes = min(numbers, default=np.inf), max(numbers, default=-np.inf)
        assert reduced(cells, start, end) == ((len(numbers), sum(numbers)), extremes)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", ["rounding", "zeros"])
def test_the_plain_functions_give_the_same_bits(kind, dtype):
    random = np.random.default_rng(0)
    if kind == "rounding":
        cells = (random.normal(size=30) * 10 ** random.uniform(-9, 9, 30)).astype(dtype)
    else:
        cells = random.choice([0.0, -0.0, np.nan], 30).astype(dtype)
    for start, end in spans(len(cells)):
        plain = simd.plain_count_and_sum(cells, start, end), simd.plain_low_and_high(cells, start, end)
        assert np.array(reduced(cells, start, end)).tobytes() == np.array(plain).tobytes()


@pytest.mark.parametrize(("value_type", "weight_type"), [("f4", "f8"), ("f8", "f4")])
def test_a_cell_needs_a_value_and_a_weight(value_type, weight_type):
    random = np.random.default_rng(1)
    both = np.where(random.random((2, 21)) < 0.2, np.nan, random.random((2, 21)))
    cells, weights = both[0].astype(value_type), both[1].astype(weight_type)
    for start, end in spans(len(cells)):
        terms = (cells.astype(float) * weights)[start:end][:LANES]
        counted = weights[start:end][:LANES][~np.isnan(terms)].astype(float)
        found = weighted(cells, weights, start, end)
        assert found == pytest.approx((len(counted), counted.sum(), np.nansum(terms)), rel=1e-14)
        assert found == simd.plain_weighted_sums(cells, weights, start, end)


def test_the_upper_half_is_added_onto_the_lower():
    # From left to right, each 1 would be lost against the large value before it.
    cells = np.array([1e17, 1, 1, 1, -1e17, 1, 1, 1])
    assert reduced(cells, 0, 8)[0] == (8, 6.0)


@pytest.mark.parametrize("shape", [(0, 0), (1, 3), (2, 4), (3, 5)])
def test_flattening_keeps_the_order_and_fills_the_lanes(shape):
    values = np.arange(math.prod(shape), dtype="f4").reshape(shape)
    cells = simd.flattened(values)
    assert cells.shape == (max(values.size, LANES),)
    assert np.array_equal(cells[: values.size], values.ravel())
