"""Reducing the values under runs by id, and merging what several tiles found. NaN is a missing value.

Sums carry their rounding error along (Knuth's two-sum), so they barely depend on how the cells were tiled.
"""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel
from .lanes import LANES, count_and_sum, flattened, low_and_high
from .runs import END, ID, ROW, START

UNWEIGHTED = np.empty(0)


@kernel
def _two_sum(total: float, term: float) -> tuple[float, float]:
    rounded = total + term
    part = rounded - total
    return rounded, (total - (rounded - part)) + (term - part)


@kernel
def _totals(found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From rows of a weight, a sum and its error: the weights and the sums."""
    weights, totals = np.empty(len(found)), np.empty(len(found))
    for i in range(len(found)):
        weights[i], totals[i] = found[i, 0], _corrected(found[i, 1], found[i, 2])
    return weights, totals


@kernel
def _corrected(total: float, error: float) -> float:
    return total + error if math.isfinite(error) else total  # An infinite sum has no error to add.


def sums(runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted number and sum of the values."""
    return _totals(_sums(runs, weights, flattened(values), values.shape[1], count))


@kernel
def _sums(runs: np.ndarray, weights: np.ndarray, values: np.ndarray, width: int, count: int) -> np.ndarray:
    found = np.zeros((count, 3))
    for i in range(len(runs)):
        start, end = runs[i, ROW] * width + runs[i, START], runs[i, ROW] * width + runs[i, END]
        cells, total = count_and_sum(values, start, end)
        while start + LANES < end:
            start += LANES
            more_cells, more = count_and_sum(values, start, end)
            cells, total = cells + more_cells, total + more
        group, weight = np.uintp(runs[i, ID]), weights[i] if len(weights) else 1.0
        found[group, 0] += cells * weight
        found[group, 1], error = _two_sum(found[group, 1], total * weight)
        found[group, 2] += error
    return found


def extremes(runs: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value; NaN where there is none."""
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    _extremes(runs, flattened(values), values.shape[1], low, high)
    empty = low > high
    low[empty] = high[empty] = np.nan
    return low, high


@kernel
def _extremes(runs: np.ndarray, values: np.ndarray, width: int, lows: np.ndarray, highs: np.ndarray) -> None:
    for i in range(len(runs)):
        start, end = runs[i, ROW] * width + runs[i, START], runs[i, ROW] * width + runs[i, END]
        group = np.uintp(runs[i, ID])
        while start < end:
            low, high = low_and_high(values, start, end)
            lows[group], highs[group] = min(low, lows[group]), max(high, highs[group])
            start += LANES


@kernel
def squared_deviations(runs: np.ndarray, weights: np.ndarray, values: np.ndarray, means: np.ndarray) -> np.ndarray:
    found = np.zeros(len(means))
    for i in range(len(runs)):
        row, group, total = np.uintp(runs[i, ROW]), np.uintp(runs[i, ID]), 0.0
        for column in range(np.uintp(runs[i, START]), np.uintp(runs[i, END])):
            value = values[row, column]
            if value == value:
                total += (value - means[group]) ** 2
        found[group] += total * (weights[i] if len(weights) else 1.0)
    return found


def coverage(runs: np.ndarray, weights: np.ndarray, areas: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted number and area of the cells. `areas` has one column, or one per column of the tile."""
    if areas.shape[1] > 1:
        return sums(runs, weights, areas, count)
    return _totals(_coverage(runs, weights, areas.ravel(), count))


@kernel
def _coverage(runs: np.ndarray, weights: np.ndarray, row_areas: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((count, 3))
    for i in range(len(runs)):
        group, cells = np.uintp(runs[i, ID]), (runs[i, END] - runs[i, START]) * (weights[i] if len(weights) else 1.0)
        found[group, 0] += cells
        found[group, 1], error = _two_sum(found[group, 1], cells * row_areas[np.uintp(runs[i, ROW])])
        found[group, 2] += error
    return found


@kernel
def add_sorted(terms: np.ndarray, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The sum of `terms[order]` from each of `starts` to the next."""
    totals = np.empty(len(starts) - 1)
    for group in range(len(totals)):
        total, errors = terms[np.uintp(order[np.uintp(starts[group])])], 0.0
        for i in range(np.uintp(starts[group] + 1), np.uintp(starts[group + 1])):
            total, error = _two_sum(total, terms[np.uintp(order[i])])
            errors += error
        totals[group] = _corrected(total, errors)
    return totals


def lowest_by(ids: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    found = np.full(count, np.nan)
    _lower(ids, terms, found)
    return found


@kernel
def _lower(ids: np.ndarray, terms: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(ids)):
        if terms[i] < found[ids[i]] or found[ids[i]] != found[ids[i]]:
            found[ids[i]] = terms[i]
