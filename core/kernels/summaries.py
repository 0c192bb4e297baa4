"""Reducing the values under runs by id, and merging what several tiles found. NaN is a missing value.

Sums carry their rounding error along (Knuth's two-sum), so they barely depend on how the cells were tiled.
"""

from __future__ import annotations

import numpy as np

from .jit import kernel
from .runs import END, ID, ROW, START

UNWEIGHTED = np.empty(0)


@kernel
def _two_sum(total: float, term: float) -> tuple[float, float]:
    rounded = total + term
    part = rounded - total
    return rounded, (total - (rounded - part)) + (term - part)


def _corrected(total: np.ndarray, error: np.ndarray) -> np.ndarray:
    return total + np.where(np.isfinite(error), error, 0)  # An infinite sum has no error to add.


def sums(runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted number and sum of the values."""
    found = _sums(runs, weights, values, count)
    return found[:, 0].copy(), _corrected(found[:, 1], found[:, 2])


@kernel
def _sums(runs: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((count, 3))
    for i in range(len(runs)):
        row, group, cells, total = np.uintp(runs[i, ROW]), np.uintp(runs[i, ID]), 0, 0.0
        for column in range(np.uintp(runs[i, START]), np.uintp(runs[i, END])):
            value = values[row, column]
            if value == value:
                cells += 1
                total += value
        weight = weights[i] if len(weights) else 1.0
        found[group, 0] += cells * weight
        found[group, 1], error = _two_sum(found[group, 1], total * weight)
        found[group, 2] += error
    return found


def extremes(runs: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value; NaN where there is none."""
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    _extremes(runs, values, low, high)
    empty = low > high
    low[empty] = high[empty] = np.nan
    return low, high


@kernel
def _extremes(runs: np.ndarray, values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    for i in range(len(runs)):
        row, group = np.uintp(runs[i, ROW]), np.uintp(runs[i, ID])
        low, high = lows[group], highs[group]
        for column in range(np.uintp(runs[i, START]), np.uintp(runs[i, END])):
            value = values[row, column]
            low = value if value < low else low
            high = value if value > high else high
        lows[group], highs[group] = low, high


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
    found = _coverage(runs, weights, areas.ravel(), count)
    return found[:, 0].copy(), _corrected(found[:, 1], found[:, 2])


@kernel
def _coverage(runs: np.ndarray, weights: np.ndarray, row_areas: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((count, 3))
    for i in range(len(runs)):
        group, cells = np.uintp(runs[i, ID]), (runs[i, END] - runs[i, START]) * (weights[i] if len(weights) else 1.0)
        found[group, 0] += cells
        found[group, 1], error = _two_sum(found[group, 1], cells * row_areas[np.uintp(runs[i, ROW])])
        found[group, 2] += error
    return found


def add_by(ids: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    found = _add_by(ids, terms, count)
    return _corrected(found[:, 0], found[:, 1])


@kernel
def _add_by(ids: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((count, 2))
    for i in range(len(ids)):
        group = np.uintp(ids[i])
        found[group, 0], error = _two_sum(found[group, 0], terms[i])
        found[group, 1] += error
    return found


def lowest_by(ids: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    found = np.full(count, np.nan)
    _lower(ids, terms, found)
    return found


@kernel
def _lower(ids: np.ndarray, terms: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(ids)):
        if terms[i] < found[ids[i]] or found[ids[i]] != found[ids[i]]:
            found[ids[i]] = terms[i]
