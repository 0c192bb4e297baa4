"""Where to densify: whether straight segments on a grid stand in well enough for the curves that edges become there.

All lengths are in cells. A curve *strays* from its segment by the greatest distance between matching points of the two.
"""

from __future__ import annotations

import math

import numpy as np

from ..jit import inlined, kernel
from .shapes import FIRST, HIGH_X, HIGH_Y, LOW_X, LOW_Y, STOP, Point, X, Y, vertex

_Box = tuple[float, float, float, float]  # LOW_X, LOW_Y, HIGH_X and HIGH_Y.

TOLERANCE = 1e-3  # How far a segment may stray from its curve.
_NOISE = 1e-8  # A curve that strays less than this is straight.
_SAMPLES = 4  # The points that are known of a curve: its start, those a third and two thirds along, and its end.
_BETWEEN_SAMPLES = 2  # Between its samples, a curve strays less than this many times as far as at them.


@kernel
def doubtful_edges(
    own: np.ndarray, cells: np.ndarray, paths: np.ndarray, bend: tuple[float, float], box: _Box, minds_centres: bool
) -> np.ndarray:
    """The index (int64, rising) of the first vertex of each edge that may be too curved to be left as it is.

    `own` and `cells` hold the vertices of `paths` before and after they were placed on the grid. `bend` is the most
    that an edge strays, per square of its length in each of those, and is infinite if that is not known. `too_curved`
    explains `box` and `minds_centres`.
    """
    bend_by_own_length, bend_by_cells = bend
    found = np.empty(len(own), np.int64)
    count = 0
    for path in range(len(paths)):
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            start = vertex(cells, i)
            end = vertex(cells, i + 1)
            own_square = _squared_distance(vertex(own, i), vertex(own, i + 1))
            stray = bend_by_own_length * own_square + bend_by_cells * _squared_distance(start, end)
            is_good = stray <= TOLERANCE  # Not so for NaN.
            if is_good and minds_centres and stray > _NOISE:
                is_good = not _passes_a_centre(start, end, stray, box)
            if not is_good:
                found[count] = i
                count += 1
    return found[:count]


@inlined
def _squared_distance(start: Point, end: Point) -> float:
    """The square of the distance between two points, in their own unit."""
    dx = end.x - start.x
    dy = end.y - start.y
    return dx * dx + dy * dy


@kernel
def _passes_a_centre(start: Point, end: Point, distance: float, box: _Box) -> bool:
    """Whether a segment may come within a small distance of the centre of a cell. Only those in the box must count.

    It walks along the axis on which the segment is longer, and looks across it at each line of centres.
    """
    along, across = (X, Y) if abs(end.x - start.x) >= abs(end.y - start.y) else (Y, X)
    if start[along] == end[along]:
        return False
    slope = (end[across] - start[across]) / (end[along] - start[along])
    low = max(min(start[along], end[along]) - distance, box[LOW_X + along])
    high = min(max(start[along], end[along]) + distance, box[HIGH_X + along])
    if low > high:
        return False
    # The slope is at most 1, so a gap across the axis is at most this much wider than one at right angles.
    widest_gap = distance * math.sqrt(2)
    for line in range(math.ceil(low - 0.5), math.floor(high - 0.5) + 1):
        crossing = start[across] + slope * (line + 0.5 - start[along])
        within_cell = crossing - np.floor(crossing)
        if abs(within_cell - 0.5) <= widest_gap:
            return True
    return False


@kernel
def too_curved(curves: np.ndarray, box: _Box, minds_centres: bool) -> np.ndarray:
    """A bool for each curve: whether the segment between its ends is not good enough for the cells in the box.

    `curves[i]` holds four float64 points (x, y): the start, those a third and two thirds along, and the end. NaN is a
    point without a place on the grid. With `minds_centres`, a segment must also pass every cell's centre on the same
    side as its curve, so that neighbours agree on each cell even where they share no vertices.
    """
    found = np.zeros(len(curves), np.bool_)
    for i in range(len(curves)):
        curve = curves[i]
        lost = 0
        for sample in range(_SAMPLES):
            lost += int(math.isnan(curve[sample, X]))
        if lost:
            # A curve that is only partly lost leaves the map somewhere, and cutting it further finds that place.
            found[i] = lost < _SAMPLES
            continue
        start = vertex(curve, 0)
        end = vertex(curve, _SAMPLES - 1)
        stray, sideways = _straying(start, (vertex(curve, 1), vertex(curve, 2)), end)
        if _misses(start, end, _BETWEEN_SAMPLES * stray, box):
            continue
        if stray > TOLERANCE:
            found[i] = True
        elif minds_centres and sideways > _NOISE:
            found[i] = _passes_a_centre(start, end, _BETWEEN_SAMPLES * sideways, box)
    return found


@inlined
def _straying(start: Point, inner: tuple[Point, Point], end: Point) -> tuple[float, float]:
    """How far a curve's points at one and two thirds stray from its segment: in all, and at right angles to it.

    The second is 0 for a segment that is too short to have a direction.
    """
    dx = end.x - start.x
    dy = end.y - start.y
    # Uncompiled, `math.hypot` would round differently.
    length = np.hypot(dx, dy)
    stray = 0.0
    sideways = 0.0
    for thirds in (1, 2):
        sample = inner[thirds - 1]
        off_x = sample.x - start.x - dx * thirds / 3
        off_y = sample.y - start.y - dy * thirds / 3
        stray = max(stray, np.hypot(off_x, off_y))
        if length > TOLERANCE:
            sideways = max(sideways, abs(off_x * dy - off_y * dx) / length)
    return stray, sideways


@inlined
def _misses(start: Point, end: Point, distance: float, box: _Box) -> bool:
    """Whether a segment lies beyond one side of the box by more than a distance."""
    return (
        max(start.x, end.x) + distance < box[LOW_X]
        or max(start.y, end.y) + distance < box[LOW_Y]
        or min(start.x, end.x) - distance > box[HIGH_X]
        or min(start.y, end.y) - distance > box[HIGH_Y]
    )


@kernel
def enclosed(points: np.ndarray, paths: np.ndarray, boxes: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """For each ring, an int64 whose bit k is set if the ring encloses probe k, by the even-odd rule.

    `boxes` is the rings' `Shapes.boxes()`, and `probes` has at most 63 rows (x, y), all in any one unit.
    """
    found = np.zeros(len(paths), np.int64)
    for path in range(len(paths)):
        for k in range(len(probes)):
            probe = vertex(probes, k)
            if probe.x < boxes[path, LOW_X] or probe.x > boxes[path, HIGH_X]:
                continue
            if probe.y < boxes[path, LOW_Y] or probe.y > boxes[path, HIGH_Y]:
                continue
            if _encloses(points, paths[path, FIRST], paths[path, STOP], probe):
                found[path] |= 1 << k
    return found


@inlined
def _encloses(points: np.ndarray, first: int, stop: int, probe: Point) -> bool:
    """Whether a ray from the probe towards higher x crosses the ring `points[first:stop]` an odd number of times."""
    is_odd = False
    for i in range(first, stop - 1):
        start = vertex(points, i)
        end = vertex(points, i + 1)
        if (start.y > probe.y) != (end.y > probe.y):
            share = (probe.y - start.y) / (end.y - start.y)
            crossing = start.x + share * (end.x - start.x)
            if crossing > probe.x:
                is_odd = not is_odd
    return is_odd
