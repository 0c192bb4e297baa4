"""Most river cells lie between two others, and so are the nearest only to the cells straight across from them."""

from __future__ import annotations

import numpy as np

from ..jit import kernel
from ..shapes import X, Y
from ..spreading import BOTTOM, LEFT, RIGHT, TOP


@kernel
def narrow_by_neighbours(centres: np.ndarray, owners: np.ndarray, boxes: np.ndarray) -> None:
    """Cut from each cell's box, in place, all that lies towards a cell of its owner that it shares a side with.

    That neighbour is nearer to all of it, if the cells are rectangles. Neighbours are found among cells that are sorted
    by owner, row and column. In any other order some are missed, which does no harm.
    """

    def place_of(i: int, down: int, across: int) -> tuple[int, float, float]:
        return owners[i], centres[i, Y] + down, centres[i, X] + across

    below = 0  # The first cell that is not before the place below the current one.
    for i in range(len(centres)):
        row = int(centres[i, Y])
        column = int(centres[i, X])
        if i + 1 < len(centres) and place_of(i + 1, 0, 0) == place_of(i, 0, 1):
            boxes[i, RIGHT] = boxes[i + 1, LEFT] = column + 1
        while below < len(centres) and place_of(below, 0, 0) < place_of(i, 1, 0):
            below += 1
        if below < len(centres) and place_of(below, 0, 0) == place_of(i, 1, 0):
            boxes[i, BOTTOM] = boxes[below, TOP] = row + 1
