"""The bank that joins a burned shape to the terrain around it."""

from __future__ import annotations

import math

from .jit import inlined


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
