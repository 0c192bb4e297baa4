"""Settling which level a cell gets where runs with levels overlap."""

from __future__ import annotations

import math

import numpy as np

from .integers import unsigned
from .jit import kernel
from .paint import BOTH_WAYS, ONLY_RAISE, Brush
from .runs import END, ID, ROW, RUN_FIELDS, START, put_run


def highest_wins(lowest: np.ndarray, ground: np.ndarray | float, direction: int) -> np.ndarray:
    """For each of some cells with several levels, of which `lowest` is the least, whether it takes the highest.

    It does if every level raises it, as where levees cross. `direction` is that of the brush.
    """
    return np.asarray(lowest > ground) if direction == BOTH_WAYS else np.full(len(lowest), direction == ONLY_RAISE)


class Winners:
    """The lowest and the highest level so far in each cell of a tile. Its memory is that of the tile."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._has_level = np.zeros(shape, bool)
        self._is_contested = np.zeros(shape, bool)  # Whether a cell was given different levels.
        # These are left unfilled, since most of a tile may never get a level. The second counts only where contested.
        self._levels = np.empty(shape)
        self._highest = np.empty(shape)

    def add(self, runs: np.ndarray, levels: np.ndarray) -> None:
        """Each run has the float64 `levels[id]`. NaN never wins."""
        _add(runs, levels, self._has_level, self._is_contested, self._levels, self._highest)

    def remove(self, runs: np.ndarray) -> None:
        """Take the levels that they have so far from the cells of some runs."""
        _clear(runs, self._has_level)
        _clear(runs, self._is_contested)

    def settle(self, terrain: np.ndarray, brush: Brush) -> None:
        """After the last level, pick the winner in each cell. `terrain` has the tile's shape."""
        cells = np.flatnonzero(self._is_contested)
        levels = self._levels.ravel()
        ground = 0.0 if brush.relative else terrain.ravel()[cells]
        raised = cells[highest_wins(levels[cells], ground, brush.direction)]
        levels[raised] = self._highest.ravel()[raised]

    def as_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Runs that do not overlap, and the levels that their ids index."""
        most_runs = np.count_nonzero(self._has_level)
        runs = np.empty((most_runs, RUN_FIELDS), np.int32)
        levels = np.empty(most_runs)
        rows = np.flatnonzero(self._has_level.any(axis=1))
        count = _as_runs(rows, self._has_level, self._levels, runs, levels)
        return runs[:count], levels[:count]


@kernel
def _add(
    runs: np.ndarray,
    levels: np.ndarray,
    has_level: np.ndarray,
    is_contested: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
) -> None:
    """Change the arrays of `Winners` in place."""
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        level = levels[unsigned(runs[i, ID])]
        if math.isnan(level):
            continue
        start = unsigned(runs[i, START])
        end = unsigned(runs[i, END])
        overlaps = False
        for column in range(start, end):
            overlaps |= has_level[row, column]
        if not overlaps:  # Most runs do not, and this loop is much faster than the next.
            for column in range(start, end):
                lowest[row, column] = level
                has_level[row, column] = True
            continue
        for column in range(start, end):
            low = lowest[row, column] if has_level[row, column] else level
            has_level[row, column] = True
            lowest[row, column] = min(level, low)
            if level != low:
                high = highest[row, column] if is_contested[row, column] else low
                highest[row, column] = max(level, high)
                is_contested[row, column] = True


@kernel
def _clear(runs: np.ndarray, flags: np.ndarray) -> None:
    """Set the cells under the runs to False, in a bool array of the tile's shape."""
    for i in range(len(runs)):
        flags[runs[i, ROW], runs[i, START] : runs[i, END]] = False


@kernel
def _as_runs(rows: np.ndarray, has_level: np.ndarray, best: np.ndarray, runs: np.ndarray, levels: np.ndarray) -> int:
    """Write a run and its level for each stretch of one level in the `rows`, and return their number."""
    count = 0
    for row in rows:
        is_in_run = False
        for column in range(unsigned(0), unsigned(has_level.shape[1])):
            if not has_level[unsigned(row), column]:
                is_in_run = False
            elif is_in_run and best[row, column] == levels[count - 1]:
                runs[count - 1, END] += 1
            else:
                put_run(runs, count, row, column, column + unsigned(1), count)
                levels[count] = best[row, column]
                count += 1
                is_in_run = True
    return count
