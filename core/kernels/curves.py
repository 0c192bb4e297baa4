"""Judging whether straight segments on a grid stand in well enough for the curves that edges become there.

All lengths are in cells. A box is the lowest column and row, and then the highest.
"""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel
from .shapes import FIRST, STOP

Box = tuple[float, float, float, float]
Point = tuple[float, float]

TOLERANCE = 1e-3  # How far a segment may stray from its curve.
NOISE = 1e-8  # A curve that strays less than this is straight.


@kernel
def _passes_a_centre(start: Point, end: Point, distance: float, box: Box) -> bool:
    """Whether a segment comes within a small distance of the centre of a cell. Only those in the box must count."""
    # Walk along the axis on which the segment is longer, and look across it at each line of centres.
    along = 0 if abs(end[0] - start[0]) >= abs(end[1] - start[1]) else 1
    across = 1 - along
    if start[along] == end[along]:
        return False
    slope = (end[across] - start[across]) / (end[along] - start[along])
    low = max(min(start[along], end[along]) - distance, box[along])
    high = min(max(start[along], end[along]) + distance, box[2 + along])
    if low > high:
        return False
    for line in range(math.ceil(low - 0.5), math.floor(high - 0.5) + 1):
        crossing = start[across] + slope * (line + 0.5 - start[along])
        if abs(crossing - np.floor(crossing) - 0.5) <= distance * math.sqrt(2):
            return True
    return False


@kernel
def doubtful_edges(
    own: np.ndarray, cells: np.ndarray, paths: np.ndarray, bend: tuple[float, float], box: Box, minds_centres: bool
) -> np.ndarray:
    """The first vertex of each edge that may be too curved to be left as it is.

    `own` and `cells` hold the vertices before and after they were carried to the grid. `bend` is the most that an
    edge strays, per square of its length in each of those.
    """
    found = np.empty(len(own), np.int64)
    count = 0
    for path in range(len(paths)):
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            start, end = (cells[i, 0], cells[i, 1]), (cells[i + 1, 0], cells[i + 1, 1])
            own_square = (own[i + 1, 0] - own[i, 0]) ** 2 + (own[i + 1, 1] - own[i, 1]) ** 2
            cell_square = (end[0] - start[0]) ** 2 + (end[1] - start[1]) ** 2
            stray = bend[0] * own_square + bend[1] * cell_square
            is_close = stray <= TOLERANCE  # Not so for NaN.
            if not is_close or (minds_centres and stray > NOISE and _passes_a_centre(start, end, stray, box)):
                found[count] = i
                count += 1
    return found[:count]


@kernel
def too_curved(curves: np.ndarray, box: Box, minds_centres: bool) -> np.ndarray:
    """For each curve, whether the segment between its ends is not good enough for the cells in the box.

    `curves[i]` holds four points (column, row): the start, those a third and two thirds along, and the end. NaN is a
    point without a place on the grid. With `minds_centres`, a segment must also pass every cell's centre on the same
    side as its curve, so that neighbours agree on each cell even where they share no vertices.
    """
    found = np.zeros(len(curves), np.bool_)
    for i in range(len(curves)):
        curve = curves[i]
        lost = 0
        for point in range(4):
            lost += np.isnan(curve[point, 0])
        if lost:
            found[i] = lost < 4
            continue
        start, end = (curve[0, 0], curve[0, 1]), (curve[3, 0], curve[3, 1])
        across, down = end[0] - start[0], end[1] - start[1]
        length = math.hypot(across, down)
        stray = sideways = 0.0
        for third in (1, 2):
            off_across = curve[third, 0] - start[0] - across * third / 3
            off_down = curve[third, 1] - start[1] - down * third / 3
            stray = max(stray, math.hypot(off_across, off_down))
            if length > TOLERANCE:
                sideways = max(sideways, abs(off_across * down - off_down * across) / length)
        # Between the points that were tried, the curve strays less than twice as far as at them.
        if _misses(start, end, 2 * stray, box):
            continue
        if stray > TOLERANCE:
            found[i] = True
        elif minds_centres and sideways > NOISE:
            found[i] = _passes_a_centre(start, end, 2 * sideways, box)
    return found


@kernel
def _misses(start: Point, end: Point, distance: float, box: Box) -> bool:
    """Whether a segment lies beyond one side of the box by more than a distance."""
    for axis in range(2):
        if max(start[axis], end[axis]) + distance < box[axis] or min(start[axis], end[axis]) - distance > box[2 + axis]:
            return True
    return False


@kernel
def enclosed(points: np.ndarray, paths: np.ndarray, boxes: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """For each ring, an int64 whose bit k is set if the ring encloses probe k, by the even-odd rule.

    `boxes` holds each ring's box, and `probes` at most 63 points, all in any one unit.
    """
    found = np.zeros(len(paths), np.int64)
    for path in range(len(paths)):
        for k in range(len(probes)):
            x, y = probes[k, 0], probes[k, 1]
            if x < boxes[path, 0] or y < boxes[path, 1] or x > boxes[path, 2] or y > boxes[path, 3]:
                continue
            for i in range(paths[path, FIRST], paths[path, STOP] - 1):
                if (points[i, 1] > y) != (points[i + 1, 1] > y):
                    share = (y - points[i, 1]) / (points[i + 1, 1] - points[i, 1])
                    if points[i, 0] + share * (points[i + 1, 0] - points[i, 0]) > x:
                        found[path] ^= 1 << k
    return found
