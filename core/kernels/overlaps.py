"""Settling which level a cell gets where runs with levels overlap."""

from __future__ import annotations

import math

import numpy as np

from .integers import unsigned
from .jit import kernel
from .runs import END, ID, ROW, RUN_FIELDS, START, put_run


class Winners:
    """The lowest level so far in each cell of a tile, or the highest. Its memory is that of the tile."""

    def __init__(self, shape: tuple[int, int], highest_wins: bool) -> None:
        self._highest_wins = highest_wins
        self._has_level = np.zeros(shape, bool)
        self._levels = np.empty(shape)  # Left unfilled, since most of a tile may never get a level.

    def add(self, runs: np.ndarray, levels: np.ndarray) -> None:
        """Each run has the float64 `levels[id]`. NaN never wins."""
        _add(runs, levels, self._highest_wins, self._has_level, self._levels)

    def as_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Runs that do not overlap, and the levels that their ids index."""
        most_runs = np.count_nonzero(self._has_level)
        runs = np.empty((most_runs, RUN_FIELDS), np.int32)
        levels = np.empty(most_runs)
        rows = np.flatnonzero(self._has_level.any(axis=1))
        count = _as_runs(rows, self._has_level, self._levels, runs, levels)
        return runs[:count], levels[:count]


@kernel
def _add(runs: np.ndarray, levels: np.ndarray, highest_wins: bool, has_level: np.ndarray, best: np.ndarray) -> None:
    """Change the bool `has_level` and the float64 `best`, which have the tile's shape, in place."""
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        level = levels[unsigned(runs[i, ID])]
        if math.isnan(level):
            continue
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            rival = best[row, column] if has_level[row, column] else level
            best[row, column] = max(level, rival) if highest_wins else min(level, rival)
            has_level[row, column] = True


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
