"""The bank that joins a burned shape to the terrain around it."""

from __future__ import annotations

import math

import numpy as np

from .integers import wide
from .jit import inlined, kernel
from .paint import Furthest, further
from .runs import ID, ROW, START

# Widens the search for a bank's cells to those at just its width. A few too many do no harm, since each is measured.
AND_THE_RIM = 1 + 1e-6


def rim_metres(metres_to_corner: float) -> float:
    """The width of the band along a bank's outer edge that has a cell all the way round: the side of a cell."""
    return metres_to_corner * math.sqrt(2)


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


@inlined
def bank_step(level: float, terrain: float, metres: float, width: float, rise: float, rim: float) -> float:
    """By how much the terrain lies above the end of a side slope, or below it if negative. See `bank_level`.

    It is 0 where the slope reaches the ground, and for a cell that is not in the outermost `rim` metres of its bank.
    """
    gap = abs(terrain - level) - width * rise
    return math.copysign(gap, terrain - level) if gap > 0 and width - rim < metres <= width else 0.0


@kernel
def highest_step(
    cells: np.ndarray,
    levels: np.ndarray,
    terrain: np.ndarray,
    metres: np.ndarray,
    widths: np.ndarray,
    rises: np.ndarray,
    rim: float,
    direction: int,
) -> tuple[Furthest, int]:
    """The greatest `bank_step` that a brush of this direction leaves among some runs of one cell, and that run's id."""
    highest = Furthest(0.0, 0, 0)
    owner = 0
    for cell in range(len(levels)):
        step = bank_step(levels[cell], terrain[cell], metres[cell], widths[cell], rises[cell], rim)
        if step != 0 and step * direction <= 0:
            before = highest
            highest = further(highest, abs(step), cells[cell, ROW], cells[cell, START])
            owner = owner if highest == before else wide(cells[cell, ID])
    return highest, owner


@kernel
def bank_levels(
    levels: np.ndarray, terrain: np.ndarray, metres: np.ndarray, widths: np.ndarray, rises: np.ndarray
) -> np.ndarray:
    """The `bank_level` of some cells. All arrays are float64, with an entry per cell."""
    heights = np.empty(len(levels))
    for cell in range(len(levels)):
        heights[cell] = bank_level(levels[cell], terrain[cell], metres[cell], widths[cell], rises[cell])
    return heights
