"""The bank that joins a burned shape to the terrain around it."""

from __future__ import annotations

import math

import numpy as np

from .jit import inlined, kernel

# Widens the search for a bank's cells to those at just its width. A few too many do no harm, since each is measured.
AND_THE_RIM = 1 + 1e-6


@inlined
def bank_level(level: float, terrain: float, metres: float, width: float, rise: float) -> float:
    """The height of a cell whose centre lies `metres` outside a shape that has `level` at its nearest point.

    The bank is `width` metres wide, which is more than 0. `rise` is its steepest slope, in the DEM's units per metre,
    or NaN for a bank that blends evenly from the level into the terrain. The result is NaN where the bank leaves the
    cell as it is, which it does beyond its width and in a void.
    """
    if math.isnan(terrain) or metres > width:
        return math.nan
    if math.isnan(rise):
        height = level + (terrain - level) * metres / width
        return height if metres < width and height != terrain else math.nan
    leeway = metres * rise
    if terrain > level + leeway:
        return level + leeway
    return level - leeway if terrain < level - leeway else math.nan


@kernel
def bank_levels(
    levels: np.ndarray, terrain: np.ndarray, metres: np.ndarray, widths: np.ndarray, rises: np.ndarray
) -> np.ndarray:
    """The `bank_level` of some cells. All arrays are float64, with an entry per cell."""
    heights = np.empty(len(levels))
    for cell in range(len(levels)):
        heights[cell] = bank_level(levels[cell], terrain[cell], metres[cell], widths[cell], rises[cell])
    return heights
