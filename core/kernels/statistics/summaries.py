"""Reducing the values under runs by id, and merging what several tiles found.

The functions here share these arguments, and return float64 arrays with an entry for each id:

    runs          with ids from 0 to before `count`
    weights       a float64 for each run, by which each of its cells counts, or UNWEIGHTED
    values        a float32 or float64 array of the tile's shape, in which NaN is a missing value
    cell_weights  an array like `values`, which multiplies each cell's weight; a cell with NaN here has no value

Sums are compensated: they carry their rounding error along, so they barely depend on how the cells were tiled.
"""

from __future__ import annotations

import math

import numpy as np

from ..arithmetic import two_sum, unsigned
from ..jit import inlined, kernel
from ..runs import END, ID, ROW, START, flat_span
from .simd import LANES, count_and_sum, flattened, low_and_high, weighted_sums

# Gives each run the weight 1. It is an array like any other weights, so one compilation of a kernel serves both.
UNWEIGHTED = np.empty(0)

# An *accumulator* is a float64 row for each id: the weight so far, the sum so far, and that sum's rounding error.
_ACCUMULATOR_FIELDS = 3
_WEIGHT, _SUM, _ERROR = range(_ACCUMULATOR_FIELDS)


def sums(runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted number and the weighted sum of the values; both 0 where there is none."""
    accumulator = np.zeros((count, _ACCUMULATOR_FIELDS))
    _accumulate_values(runs, weights, flattened(values), values.shape[1], accumulator)
    return _weights_and_sums(accumulator)


@kernel
def _accumulate_values(
    runs: np.ndarray, weights: np.ndarray, values: np.ndarray, width: int, accumulator: np.ndarray
) -> None:
    """Add the weighted number and sum of each run's `flattened` values to the accumulator, in place."""
    for i in range(len(runs)):
        start, end = flat_span(runs, i, width)
        # Most runs of a noisy raster need only this first step.
        cells, total = count_and_sum(values, start, end)
        while start + LANES < end:
            start += LANES
            more_cells, more_total = count_and_sum(values, start, end)
            cells += more_cells
            total += more_total
        weight = _run_weight(weights, i)
        _accumulate(accumulator, unsigned(runs[i, ID]), cells * weight, total * weight)


@inlined
def _run_weight(weights: np.ndarray, i: int) -> float:
    """The weight of run `i`."""
    is_weighted = len(weights) > 0
    return weights[i] if is_weighted else 1.0


@inlined
def _accumulate(accumulator: np.ndarray, group: int, weight: float, term: float) -> None:
    """Add a weight and a term to a group's row, in place."""
    accumulator[group, _WEIGHT] += weight
    total, error = two_sum(accumulator[group, _SUM], term)
    accumulator[group, _SUM] = total
    accumulator[group, _ERROR] += error


@kernel
def _weights_and_sums(accumulator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the corrected sum of each row."""
    weights = np.empty(len(accumulator))
    totals = np.empty(len(accumulator))
    for group in range(len(accumulator)):
        weights[group] = accumulator[group, _WEIGHT]
        totals[group] = _corrected(accumulator[group, _SUM], accumulator[group, _ERROR])
    return weights, totals


@inlined
def _corrected(total: float, error: float) -> float:
    """A sum with its rounding error put back. An infinite sum has the error NaN, and stays as it is."""
    return total + error if math.isfinite(error) else total


def cell_weighted_sums(
    runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int, cell_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `sums`, and last the plain number of the values, which tells weights of 0 from no values."""
    accumulator = np.zeros((count, _ACCUMULATOR_FIELDS))
    counts = np.zeros(count)
    width = values.shape[1]
    _accumulate_weighted(runs, weights, flattened(values), flattened(cell_weights), width, accumulator, counts)
    return *_weights_and_sums(accumulator), counts


@kernel
def _accumulate_weighted(
    runs: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    cell_weights: np.ndarray,
    width: int,
    accumulator: np.ndarray,
    counts: np.ndarray,
) -> None:
    """As `_accumulate_values`, with `flattened` cell weights. Adds the number of values to `counts[id]` too."""
    for i in range(len(runs)):
        start, end = flat_span(runs, i, width)
        cells, weight, total = weighted_sums(values, cell_weights, start, end)
        while start + LANES < end:
            start += LANES
            more_cells, more_weight, more_total = weighted_sums(values, cell_weights, start, end)
            cells += more_cells
            weight += more_weight
            total += more_total
        group = unsigned(runs[i, ID])
        factor = _run_weight(weights, i)
        _accumulate(accumulator, group, weight * factor, total * factor)
        counts[group] += cells


def extremes(runs: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value; NaN where there is none."""
    lows = np.full(count, np.inf)
    highs = np.full(count, -np.inf)
    _widen_extremes(runs, flattened(values), values.shape[1], lows, highs)
    is_empty = lows > highs
    lows[is_empty] = np.nan
    highs[is_empty] = np.nan
    return lows, highs


@kernel
def _widen_extremes(runs: np.ndarray, values: np.ndarray, width: int, lows: np.ndarray, highs: np.ndarray) -> None:
    """Lower `lows[id]` and raise `highs[id]` in place, to take in each run's `flattened` values."""
    for i in range(len(runs)):
        start, end = flat_span(runs, i, width)
        group = unsigned(runs[i, ID])
        if 0 < end - start <= 2:  # Most runs of noise are, and vectors would not pay. NaN fails both comparisons.
            for value in (np.float64(values[unsigned(start)]), np.float64(values[unsigned(end - 1)])):
                lows[group] = value if value < lows[group] else lows[group]
                highs[group] = value if value > highs[group] else highs[group]
            continue
        while start < end:
            low, high = low_and_high(values, start, end)
            lows[group] = min(low, lows[group])
            highs[group] = max(high, highs[group])
            start += LANES


@kernel
def squared_deviations(
    runs: np.ndarray, weights: np.ndarray, values: np.ndarray, means: np.ndarray, cell_weights: np.ndarray | None
) -> np.ndarray:
    """The weighted sum of the squares of the values' distances from the float64 `means[id]`."""
    totals = np.zeros(len(means))
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        group = unsigned(runs[i, ID])
        run_total = 0.0
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            value = np.float64(values[row, column])
            weight = cell_weight(cell_weights, row, column)
            if weight > 0 and not math.isnan(value):
                deviation = value - means[group]
                run_total += deviation * deviation * weight
        totals[group] += run_total * _run_weight(weights, i)
    return totals


@kernel
def unit_vectors(
    runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int, cell_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sums of the sines and of the cosines of the values, which are degrees."""
    sines, cosines = np.zeros(count), np.zeros(count)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        run_sines = run_cosines = 0.0
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            angle = math.radians(np.float64(values[row, column]))
            weight = cell_weight(cell_weights, row, column)
            if weight > 0 and math.isfinite(angle):
                run_sines += math.sin(angle) * weight
                run_cosines += math.cos(angle) * weight
        sines[unsigned(runs[i, ID])] += run_sines * _run_weight(weights, i)
        cosines[unsigned(runs[i, ID])] += run_cosines * _run_weight(weights, i)
    return sines, cosines


def coverage(runs: np.ndarray, weights: np.ndarray, areas: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted number and the weighted area of the cells.

    `areas` holds each cell's area as float64. It has the tile's shape, or one column if a row's cells are all alike.
    """
    if areas.shape[1] > 1:
        return sums(runs, weights, areas, count)
    accumulator = np.zeros((count, _ACCUMULATOR_FIELDS))
    _accumulate_areas(runs, weights, areas.ravel(), accumulator)
    return _weights_and_sums(accumulator)


@kernel
def _accumulate_areas(runs: np.ndarray, weights: np.ndarray, row_areas: np.ndarray, accumulator: np.ndarray) -> None:
    """Add the weighted number and area of each run's cells to the accumulator. `row_areas[row]` is that of one cell."""
    for i in range(len(runs)):
        cells = (runs[i, END] - runs[i, START]) * _run_weight(weights, i)
        area = cells * row_areas[unsigned(runs[i, ROW])]
        _accumulate(accumulator, unsigned(runs[i, ID]), cells, area)


@kernel
def add_sorted(terms: np.ndarray, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The sum of the float64 `terms[order[starts[k] : starts[k + 1]]]` for each group k.

    `order` and `starts` are as `keys.sort` returns them, so no group is empty.
    """
    totals = np.empty(len(starts) - 1)
    for group in range(len(totals)):
        first = unsigned(starts[group])
        end = unsigned(starts[group + 1])
        total = terms[unsigned(order[first])]
        errors = 0.0
        for i in range(first + unsigned(1), end):
            total, error = two_sum(total, terms[unsigned(order[i])])
            errors += error
        totals[group] = _corrected(total, errors)
    return totals


def lowest_by(ids: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """The lowest of the terms with each of `count` ids, leaving out NaN; NaN where there is none."""
    lowest = np.full(count, np.nan)
    lower_at(ids, terms, lowest)
    return lowest


@kernel
def lower_at(ids: np.ndarray, terms: np.ndarray, lowest: np.ndarray) -> None:
    """Set `lowest[ids[i]]` in place to `terms[i]`, where it is higher or still NaN.

    This is 1.6 times as fast as `np.fmin.at` in numpy 2.
    """
    for i in range(len(ids)):
        group = ids[i]
        if terms[i] < lowest[group] or math.isnan(lowest[group]):
            lowest[group] = terms[i]


def highest_by(ids: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """As `lowest_by`, for the highest."""
    return -lowest_by(ids, -terms, count)


def occurring(ids: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` ids, a bool that tells whether it is among these."""
    return np.bincount(ids, minlength=count) > 0


@inlined
def cell_weight(cell_weights: np.ndarray | None, row: int, column: int) -> float:
    """1 if there are no such weights. numba then compiles the test away."""
    if cell_weights is None:
        return 1.0
    return np.float64(cell_weights[row, column])
