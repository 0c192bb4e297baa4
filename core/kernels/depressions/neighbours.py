"""A cell's eight neighbours, and which of them are lower.

Of two equal cells, the earlier by rows counts as the lower. So no two are level, and a flat needs no case of its own.
This is simulation of simplicity (Edelsbrunner and Mücke, 1990).
"""

from __future__ import annotations

import numpy as np

from ..arithmetic import unsigned
from ..jit import kernel

DIRECTIONS = 8
# The rows and the columns to each neighbour. The first four come earlier by rows.
MOVES = np.array([(-1, 0), (-1, -1), (-1, 1), (0, -1), (1, 0), (1, 1), (1, -1), (0, 1)])
NORTH, NORTH_WEST, NORTH_EAST, WEST = range(4)


def walled(heights: np.ndarray) -> np.ndarray:
    """The terrain of some heights."""
    height, width = heights.shape
    terrain = np.empty((height + 2, width + 2), heights.dtype)
    terrain[[0, -1]] = terrain[:, [0, -1]] = np.nan
    np.fmax(heights, -np.inf, out=terrain[1:-1, 1:-1])  # It takes the place of NaN.
    return terrain


def steps_in(terrain: np.ndarray) -> np.ndarray:
    """What to add to a cell to get its neighbour in each direction."""
    return MOVES @ np.array([terrain.shape[1], 1], np.int64)


@kernel
def lower_neighbours(terrain: np.ndarray) -> np.ndarray:
    """For each cell a byte, which has the bit `1 << direction` for each lower neighbour. The wall has none."""
    height, width = terrain.shape
    lower = np.zeros((height, width), np.uint8)
    for row in range(1, height - 1):
        above = terrain[row - 1]
        here = terrain[row]
        below = terrain[row + 1]
        bits = lower[row]
        for west in range(unsigned(0), unsigned(width - 2)):
            column = west + unsigned(1)
            east = west + unsigned(2)
            z = here[column]
            earlier = (above[column] <= z) + 2 * (above[west] <= z) + 4 * (above[east] <= z) + 8 * (here[west] <= z)
            later = (below[column] < z) + 2 * (below[east] < z) + 4 * (below[west] < z) + 8 * (here[east] < z)
            bits[column] = earlier + 16 * later
    return lower
