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
        self._is_contested = np.zeros(shape, bool)  # Whether a cell was given different levels.

    def add(self, runs: np.ndarray, levels: np.ndarray) -> None:
        """Each run has the float64 `levels[id]`. NaN never wins."""
        _add(runs, levels, self._highest_wins, self._has_level, self._levels, self._is_contested)

    def remove(self, runs: np.ndarray) -> None:
        """Take the levels that they have so far from the cells of some runs."""
        _clear(runs, self._has_level)
        _clear(runs, self._is_contested)

    def count_undercut(self, terrain: np.ndarray, are_relative: bool) -> int:
        """How many cells were given different levels, and are raised above the tile's `terrain` even by the winner."""
        return _count_raised(np.flatnonzero(self._is_contested), self._levels.ravel(), terrain.ravel(), are_relative)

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
) -> None:
    """Change the bool `has_level` and `is_contested` and the float64 `best`, which have the tile's shape, in place."""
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
                best[row, column] = level
                has_level[row, column] = True
            continue
        for column in range(start, end):
            rival = best[row, column] if has_level[row, column] else level
            best[row, column] = max(level, rival) if highest_wins else min(level, rival)
            has_level[row, column] = True
            is_contested[row, column] |= abs(level - rival) > SAME_LEVEL


@kernel
def _count_raised(cells: np.ndarray, levels: np.ndarray, terrain: np.ndarray, are_relative: bool) -> int:
    """How many of some cells their level would raise. The cells are indexes into the other two arrays."""
    count = 0
    for cell in cells:
        height = terrain[unsigned(cell)]
        level = levels[unsigned(cell)]
        target = (height + level) if are_relative else level
        count += int(target > height)
    return count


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
