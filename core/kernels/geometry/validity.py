"""Telling quickly that a geometry is valid by the rules of OGC Simple Features, so that GEOS need see only the rest."""

from __future__ import annotations

import math

import numpy as np

from ..jit import inlined, kernel
from .shapes import FIRST, OPEN, OWNER, PART, STOP, Point, Segment, Shapes, vertex

_MOST_VERTICES = 128  # Of a ring. All pairs of its edges are compared, so GEOS is faster for a longer one.
# Far above the rounding of a cross product, as a share of its terms (Shewchuk, 1997).
_ROUNDING = 1e-12


def doubtful_owners(shapes: Shapes, are_points: bool) -> np.ndarray:
    """Those that may be invalid. The others consist of lines with a length, of points, or of one simple ring.

    `are_points` tells whether a path of one vertex is a point, and not a line that lacks a second.
    """
    return np.unique(shapes.paths[~_sound_paths(shapes.points, shapes.paths, are_points), OWNER])


@kernel
def _sound_paths(points: np.ndarray, paths: np.ndarray, are_points: bool) -> np.ndarray:
    """A bool for each path, which is True only if that is valid, and is no ring after its owner's first path."""
    is_sound = np.empty(len(paths), np.bool_)
    for path in range(len(paths)):
        first, stop = paths[path, FIRST], paths[path, STOP]
        if not _are_finite(points, first, stop):
            is_sound[path] = False
        elif paths[path, PART] != OPEN:
            is_first = path == 0 or paths[path - 1, OWNER] != paths[path, OWNER]
            is_sound[path] = is_first and 4 <= stop - first <= _MOST_VERTICES and _is_simple_ring(points, first, stop)
        elif stop - first == 1:
            is_sound[path] = are_points
        else:
            is_sound[path] = vertex(points, first) != vertex(points, first + 1)
    return is_sound


@inlined
def _are_finite(points: np.ndarray, first: int, stop: int) -> bool:
    are_finite = True
    for i in range(first, stop):
        x, y = vertex(points, i)
        are_finite &= math.isfinite(x) & math.isfinite(y)
    return are_finite


@inlined
def _is_simple_ring(points: np.ndarray, first: int, stop: int) -> bool:
    """Whether each edge surely meets only its two neighbours, and those only at its ends."""
    last_edge = stop - 2
    for i in range(first, last_edge + 1):
        edge = Segment(vertex(points, i), vertex(points, i + 1))
        if not _goes_on(edge, vertex(points, i + 2 if i < last_edge else first + 1)):
            return False
        for other in range(i + 2, last_edge + 1 if i > first else last_edge):
            if not _are_apart(edge, Segment(vertex(points, other), vertex(points, other + 1))):
                return False
    return True


@inlined
def _goes_on(edge: Segment, following: Point) -> bool:
    """Whether the next edge, which leads to that point, surely has a length and does not turn back along this one."""
    start, end = edge
    keeps_direction = (end.x - start.x) * (following.x - end.x) + (end.y - start.y) * (following.y - end.y) > 0
    return keeps_direction or _side_of(edge, following) != 0


@inlined
def _are_apart(one: Segment, other: Segment) -> bool:
    """Whether their boxes are apart, or one surely lies on one side of the other's line."""
    if max(one.start.x, one.end.x) < min(other.start.x, other.end.x):
        return True
    if max(other.start.x, other.end.x) < min(one.start.x, one.end.x):
        return True
    if max(one.start.y, one.end.y) < min(other.start.y, other.end.y):
        return True
    if max(other.start.y, other.end.y) < min(one.start.y, one.end.y):
        return True
    return _is_beside(one, other) or _is_beside(other, one)


@inlined
def _is_beside(line: Segment, edge: Segment) -> bool:
    return _side_of(line, edge.start) * _side_of(line, edge.end) > 0


@inlined
def _side_of(line: Segment, point: Point) -> int:
    """1 or -1, and 0 if rounding might hide which."""
    left = (line.end.x - line.start.x) * (point.y - line.start.y)
    right = (line.end.y - line.start.y) * (point.x - line.start.x)
    if not abs(left - right) > _ROUNDING * (abs(left) + abs(right)):
        return 0
    return 1 if left > right else -1
