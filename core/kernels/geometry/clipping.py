"""Finding what of some shapes matters to a window. All coordinates are in cells.

No edge is ever cut here, because a new vertex would be rounded, and tiles would then disagree on the cells along the
edge. Clipping only leaves out vertices and paths that make no difference inside the window.

Both jobs rest on the outcodes of Cohen and Sutherland's line clipping: a point gets one bit for each side of a box
that it lies beyond. A point without bits is in the box, and points that share a bit are all beyond the same side.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arithmetic import wide
from ..jit import inlined, kernel
from .shapes import FIRST, MARGIN, OPEN, PART, PATH_COLUMNS, STOP, Point, Shapes, copy_vertex, vertex

_NO_SIDE = 0
_LEFT, _TOP, _RIGHT, _BOTTOM = 1, 2, 4, 8
_SLACK = 1  # In cells. An edge that passes the box this closely counts as crossing it, so that rounding loses none.


class _Box(NamedTuple):
    """A rectangle that includes its outline."""

    left: float
    top: float
    right: float
    bottom: float


class _Thinned(NamedTuple):
    """What thinning a path has found out."""

    stop: int  # The row after the last vertex that was kept.
    has_vertex_in_box: bool
    is_beyond_one_side: bool


def clip(shapes: Shapes, top: int, left: int, bottom: int, right: int) -> Shapes | None:
    """What matters to a window, or None if nothing does. Edges that reach it are kept bit for bit.

    For each path, the window is grown by the path's margin. If all matters, the result is `shapes` itself.
    """
    points = np.empty_like(shapes.points)
    paths = np.empty_like(shapes.paths)
    vertex_count, path_count = _clip(shapes.points, shapes.paths, top, left, bottom, right, points, paths)
    if vertex_count == len(shapes.points):
        return shapes
    if path_count == 0:
        return None
    return Shapes(points[:vertex_count].copy(), paths[:path_count].copy())


@kernel
def _clip(
    points: np.ndarray,
    paths: np.ndarray,
    top: int,
    left: int,
    bottom: int,
    right: int,
    kept_points: np.ndarray,
    kept_paths: np.ndarray,
) -> tuple[int, int]:
    """Copy the paths that enter or enclose the window, in order and without the vertices that do not matter to it.

    `kept_points` and `kept_paths` are as large as `points` and `paths`, and are filled from their first rows on.
    Returns how many rows of each were filled.
    """
    vertex_count = wide(0)
    path_count = 0
    for path in range(len(paths)):
        box = _grown_box(top, left, bottom, right, paths[path, MARGIN])
        # Each path is written on trial. Unless the counts move on, the next one overwrites it.
        thinned = _thin(points, paths[path, FIRST], paths[path, STOP], box, kept_points, vertex_count)
        if thinned.is_beyond_one_side:
            continue
        is_ring = paths[path, PART] != OPEN
        if thinned.has_vertex_in_box or _crosses_or_encloses(kept_points, vertex_count, thinned.stop, box, is_ring):
            for column in range(PATH_COLUMNS):
                kept_paths[path_count, column] = paths[path, column]
            kept_paths[path_count, FIRST] = vertex_count
            kept_paths[path_count, STOP] = thinned.stop
            path_count += 1
            vertex_count = thinned.stop
    return vertex_count, path_count


@inlined
def _grown_box(top: int, left: int, bottom: int, right: int, margin: int) -> _Box:
    """A window with `margin` more cells on each side."""
    return _Box(float(left - margin), float(top - margin), float(right + margin), float(bottom + margin))


@inlined
def _thin(points: np.ndarray, first: int, stop: int, box: _Box, kept_points: np.ndarray, kept_first: int) -> _Thinned:
    """Copy the vertices of the path `points[first:stop]` that matter to the box into `kept_points[kept_first:]`.

    A vertex is dropped if it lies beyond one side together with the last vertex kept and with the next one. The whole
    triangle of the three is then beyond that side, so the shortcut changes nothing in the box. The two ends lack a
    neighbour and always stay, which keeps a ring closed.
    """
    kept_stop = kept_first
    last_kept_sides = _NO_SIDE
    sides = _sides_beyond(vertex(points, first), box)
    common_sides = sides
    has_vertex_in_box = False
    for i in range(first, stop):
        next_sides = _sides_beyond(vertex(points, i + 1), box) if i + 1 < stop else _NO_SIDE
        if (last_kept_sides & sides & next_sides) == _NO_SIDE:
            copy_vertex(points, i, kept_points, kept_stop)
            kept_stop += 1
            last_kept_sides = sides
        has_vertex_in_box |= sides == _NO_SIDE
        common_sides &= sides
        sides = next_sides
    return _Thinned(kept_stop, has_vertex_in_box, common_sides != _NO_SIDE)


@kernel
def _sides_beyond(point: Point, box: _Box) -> int:
    """The bit of each side of the box that the point lies beyond."""
    across = (_LEFT * (point.x < box.left)) | (_RIGHT * (point.x > box.right))
    down = (_TOP * (point.y < box.top)) | (_BOTTOM * (point.y > box.bottom))
    return across | down


@kernel
def _crosses_or_encloses(points: np.ndarray, first: int, stop: int, box: _Box, is_ring: bool) -> bool:
    """Whether the path `points[first:stop]`, which has no vertex in the box, crosses it or is a ring around it.

    An edge misses the box only if a side of the box or the edge's own line separates the two. If all edges miss, the
    box is wholly inside or outside the ring, and the even-odd rule at its centre tells which.
    """
    centre = Point((box.left + box.right) / 2, (box.top + box.bottom) / 2)
    half_width = (box.right - box.left) / 2 + _SLACK
    half_height = (box.bottom - box.top) / 2 + _SLACK
    encloses_centre = False
    for i in range(first, stop - 1):
        start = vertex(points, i)
        end = vertex(points, i + 1)
        dx = end.x - start.x
        dy = end.y - start.y
        # Both are measured at right angles to the edge, and are multiplied by its length to spare a division.
        centre_offset = dx * (centre.y - start.y) - dy * (centre.x - start.x)
        box_reach = abs(dx) * half_height + abs(dy) * half_width
        common_sides = _sides_beyond(start, box) & _sides_beyond(end, box)
        if common_sides == _NO_SIDE and abs(centre_offset) <= box_reach:
            return True
        spans_centre_row = (start.y > centre.y) != (end.y > centre.y)
        is_right_of_centre = (centre_offset > 0) == (dy > 0)
        if spans_centre_row and is_right_of_centre:
            encloses_centre = not encloses_centre
    return is_ring and encloses_centre


@kernel
def reaching(points: np.ndarray, paths: np.ndarray, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    """A bool for each path: whether it enters or encloses a window that is grown by the path's margin.

    A path that passes a corner of that window within about a cell may count too.
    """
    found = np.zeros(len(paths), np.bool_)
    for path in range(len(paths)):
        first = paths[path, FIRST]
        stop = paths[path, STOP]
        is_ring = paths[path, PART] != OPEN
        box = _grown_box(top, left, bottom, right, paths[path, MARGIN])
        has_vertex_in_box = _has_vertex_in(points, first, stop, box)
        found[path] = has_vertex_in_box or _crosses_or_encloses(points, first, stop, box, is_ring)
    return found


@inlined
def _has_vertex_in(points: np.ndarray, first: int, stop: int, box: _Box) -> bool:
    """Whether any of `points[first:stop]` lies in the box."""
    i = first
    while i < stop and _sides_beyond(vertex(points, i), box) != _NO_SIDE:
        i += 1
    return i < stop
