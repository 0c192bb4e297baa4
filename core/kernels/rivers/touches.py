"""Where the ends of lines touch lines. Coordinates are in cells, and Z is the position, as in `visits`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from ..rulers import Step, blend, closest_place
from ..shapes import FIRST, STOP, Segment, Shapes, X, Y, Z, vertex

_IN_CELLS = Step(1.0, 0.0, 0.0, 1.0)


class Touches(NamedTuple):
    ends: np.ndarray
    positions: np.ndarray  # The nearest on the segment.
    gaps: np.ndarray  # In cells.


def touches(lines: Shapes, ends: np.ndarray, tolerances: np.ndarray, height: int) -> Touches:
    """An entry for each pair of an end, by its index, and a segment within its tolerance.

    `ends` has a row (x, y) for each end, and those that are not in the grid's rows are passed over. So is a segment
    that has the end as a vertex.
    """
    rows = np.floor(ends[:, Y])
    by_row = np.lexsort((ends[:, X], rows))
    first_in_row = np.searchsorted(rows[by_row], np.arange(height + 1))
    found = _touches(lines.points, lines.paths, ends[by_row], tolerances[by_row], first_in_row)
    return found._replace(ends=by_row[found.ends])


@kernel
def _touches(
    points: np.ndarray, paths: np.ndarray, ends: np.ndarray, tolerances: np.ndarray, first_in_row: np.ndarray
) -> Touches:
    """As `touches`, for ends that are sorted by row and then by x. `first_in_row` has one entry more than the rows."""
    found = []
    positions = []
    gaps = []
    widest = tolerances.max() if len(tolerances) else 0.0
    height = len(first_in_row) - 1
    for path in range(len(paths)):
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            segment = Segment(vertex(points, i), vertex(points, i + 1))
            top = max(min(segment.start.y, segment.end.y) - widest, 0.0)
            bottom = min(max(segment.start.y, segment.end.y) + widest, height - 1.0)
            for row in range(math.floor(top), math.floor(bottom) + 1):
                left, right = _x_between(segment, row - widest, row + 1 + widest)
                stop = first_in_row[row + 1]
                for k in range(_first_from(ends, first_in_row[row], stop, left - widest), stop):
                    end = vertex(ends, k)
                    if end.x > right + widest:
                        break
                    if end in (segment.start, segment.end):
                        continue
                    closest = closest_place(segment, end, _IN_CELLS)
                    if closest.squared_metres <= tolerances[k] ** 2:
                        found.append(k)
                        positions.append(blend(points[i, Z], points[i + 1, Z], closest.along))
                        gaps.append(math.sqrt(closest.squared_metres))
    return Touches(np.array(found, np.int64), np.array(positions, np.float64), np.array(gaps, np.float64))


@inlined
def _x_between(segment: Segment, top: float, bottom: float) -> tuple[float, float]:
    """The lowest and the highest x that a segment has between two heights, which it must reach."""
    start, end = segment
    if start.y == end.y:
        return min(start.x, end.x), max(start.x, end.x)
    at_top = blend(start.x, end.x, min(max((top - start.y) / (end.y - start.y), 0.0), 1.0))
    at_bottom = blend(start.x, end.x, min(max((bottom - start.y) / (end.y - start.y), 0.0), 1.0))
    return min(at_top, at_bottom), max(at_top, at_bottom)


@inlined
def _first_from(ends: np.ndarray, first: int, stop: int, x: float) -> int:
    """The first of `ends[first:stop]`, which are sorted by x, that is not left of `x`; `stop` if all are."""
    while first < stop:
        middle = (first + stop) // 2
        if ends[middle, X] < x:
            first = middle + 1
        else:
            stop = middle
    return first
