"""Settling which level a cell gets where runs with levels overlap."""

from __future__ import annotations

import math

import numpy as np

from .integers import unsigned
from .jit import kernel
from .runs import END, ID, ROW, RUN_FIELDS, START, put_run

SAME_LEVEL = 1e-6  # Levels that differ by less are not rivals, since rounding may be all that parts them.


class Winners:
    """The lowest level so far in each cell of a tile, or the highest. Its memory is that of the tile."""

    def __init__(self, shape: tuple[int, int], highest_wins: bool) -> None:
        self._highest_wins = highest_wins
        self._has_level = np.zeros(shape, bool)
        self._levels = np.empty(shape)  # Left unfilled, since most of a tile may never get a level.
        self._is_contested = np.zeros(shape, bool)
        self._has_contests = False

    def add(self, runs: np.ndarray, levels: np.ndarray) -> None:
        """Each run has the float64 `levels[id]`. NaN never wins."""
        self._has_contests |= _add(runs, levels, self._highest_wins, self._has_level, self._levels, self._is_contested)

    def remove(self, runs: np.ndarray) -> None:
        """Take the levels that they have so far from the cells of some runs."""
        _clear(runs, self._has_level)

    def contested(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the column and the winning level of each cell that was given different levels."""
        cells = np.flatnonzero(self._is_contested & self._has_level) if self._has_contests else np.empty(0, np.int64)
        rows, columns = np.divmod(cells, self._levels.shape[1])
        return rows, columns, self._levels[rows, columns]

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
    highest_wins: bool,
    has_level: np.ndarray,
    best: np.ndarray,
    is_contested: np.ndarray,
) -> bool:
    """Change the bool `has_level` and `is_contested` and the float64 `best`, which have the tile's shape, in place.

    Returns whether any cell had another level already.
    """
    has_contests = False
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        level = levels[unsigned(runs[i, ID])]
        if math.isnan(level):
            continue
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            rival = best[row, column] if has_level[row, column] else level
            best[row, column] = max(level, rival) if highest_wins else min(level, rival)
            has_level[row, column] = True
            is_contest = abs(level - rival) > SAME_LEVEL
            is_contested[row, column] |= is_contest
            has_contests |= is_contest
    return has_contests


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
