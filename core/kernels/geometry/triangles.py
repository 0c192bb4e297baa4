"""Triangles: making given lines their edges, and the heights that they give to cells.

A triangulation has int64 `points`, with a row (x, y) each and all within `LATTICE` of the square from 0 to `LATTICE`,
so that it is exactly known on which side of a line a point lies. Its `triangles` are rows of three indexes, which go
round anticlockwise.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from ..statistics import keys
from .shapes import Window, X, Y, Z

LATTICE = 2**29
_NO_EDGE = -1
_ROUNDING = 1e-12  # Of a product of floats, generously.
_ON_EDGE = 1e-7  # In cells. A centre that misses a triangle by less lies on it.


class _Mesh(NamedTuple):
    """Each edge has two *halves*, `h` and `h ^ 1`, which run in opposite directions with their triangle on the left."""

    origins: np.ndarray  # For each half, the point where it begins.
    following: np.ndarray  # For each half, the next of its triangle, or _NO_EDGE on the outside.
    leaving: np.ndarray  # For each point, a half that begins there.
    is_fixed: np.ndarray  # For each edge.


@inlined
def _leftness(points: np.ndarray, start: int, end: int, point: int) -> int:
    """Twice the signed area of three points, which is positive if the last lies left of the line through the others."""
    across, up = points[end, X] - points[start, X], points[end, Y] - points[start, Y]
    return int(across * (points[point, Y] - points[start, Y]) - up * (points[point, X] - points[start, X]))


@inlined
def _dot(points: np.ndarray, corner: int, first: int, second: int) -> int:
    """Of the vectors from one point to two others."""
    across = (points[first, X] - points[corner, X]) * (points[second, X] - points[corner, X])
    return int(across + (points[first, Y] - points[corner, Y]) * (points[second, Y] - points[corner, Y]))


@kernel
def doubled_areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """An exact int64 for each triangle, which is negative if it goes round clockwise."""
    areas = np.empty(len(triangles), np.int64)
    for i in range(len(triangles)):
        areas[i] = _leftness(points, triangles[i, 0], triangles[i, 1], triangles[i, 2])
    return areas


def edge_codes(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """One int64 for each pair of points, which tells them apart in this order."""
    return (starts.astype(np.int64) << 32 | ends).ravel()


def halves_of(triangles: np.ndarray) -> np.ndarray:
    """For each corner of the triangles, the number of the half edge that leaves it. See `_Mesh`."""
    ends = np.roll(triangles, -1, axis=1)
    edges, _ = keys.number(edge_codes(np.minimum(triangles, ends), np.maximum(triangles, ends)))
    return 2 * edges.reshape(-1, 3) + (triangles > ends)


def constrained(points: np.ndarray, triangles: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """From a Delaunay triangulation, the constrained one in which each row of two points in `lines` is an edge.

    Those points must not lie on the outside. A line through a further point becomes two edges. Of two lines that cross,
    the later one is kept.
    """
    halves = halves_of(triangles)
    count = int(halves.max()) // 2 + 1
    origins, following = np.full((2, 2 * count), _NO_EDGE, np.int32)
    mesh = _Mesh(origins, following, np.empty(len(points), np.int32), np.zeros(count, bool))
    origins[halves], following[halves], mesh.leaving[triangles] = triangles, np.roll(halves, -1, axis=1), halves
    _insert(points, mesh, lines.astype(np.int64))
    return _triangles_of(mesh, len(triangles))


@kernel
def _insert(points: np.ndarray, mesh: _Mesh, lines: np.ndarray) -> None:
    """Change the mesh in place, by flipping the edges that cross each line (Sloan, 1993)."""
    origins, following, _, is_fixed = mesh
    for line in range(len(lines)):
        start, goal = lines[line, 0], lines[line, 1]
        while start != goal:
            end, crossing = _crossing_edges(points, mesh, start, goal)
            flipped = crossing[:0]
            while crossing:
                waiting = crossing[:0]
                for half in crossing:
                    left, right = origins[following[following[half]]], origins[following[following[half ^ 1]]]
                    if _are_across(points, left, right, origins[half], origins[half ^ 1]):
                        _flip(mesh, half)
                    if _are_across(points, start, end, origins[half], origins[half ^ 1]):
                        waiting.append(half)
                    else:
                        flipped.append(half)
                crossing = waiting
            half = mesh.leaving[start]
            while origins[half ^ 1] != end:
                half = following[following[half]] ^ 1
            is_fixed[half // 2] = True
            _make_delaunay(points, mesh, flipped)
            start = end


@inlined
def _are_across(points: np.ndarray, start: int, end: int, first: int, second: int) -> bool:
    """Whether two points lie on opposite sides of a line, and neither on it."""
    one, other = _leftness(points, start, end, first), _leftness(points, start, end, second)
    return min(one, other) < 0 < max(one, other)


@inlined
def _crossing_edges(points: np.ndarray, mesh: _Mesh, start: int, goal: int) -> tuple[int, list[int]]:
    """The first point on the way from one to another, and a half of each edge that is crossed before it."""
    origins, following, leaving, _ = mesh
    half = leaving[start]
    crossing = [half][:0]
    while True:
        right, left = origins[following[half]], origins[following[following[half]]]
        side = _leftness(points, start, goal, right)
        if side == 0 and _dot(points, start, goal, right) > 0:
            return right, crossing
        if side < 0 < _leftness(points, start, goal, left):
            break
        half = np.int32(following[following[half]] ^ 1)
    half = following[half]
    while True:
        crossing.append(half)
        to_apex = following[half ^ 1]
        apex = origins[following[to_apex]]
        side = _leftness(points, start, goal, apex)
        if side == 0:
            return apex, crossing
        half = to_apex if side > 0 else following[to_apex]


@kernel
def _flip(mesh: _Mesh, half: int) -> None:
    """Make an edge the other diagonal of its two triangles, which must be convex together."""
    origins, following, leaving, is_fixed = mesh
    twin = half ^ 1
    second, twins_second = following[half], following[twin]
    third, twins_third = following[second], following[twins_second]
    leaving[origins[half]], leaving[origins[twin]] = twins_second, second
    origins[half], origins[twin] = origins[twins_third], origins[third]
    following[half], following[third], following[twins_second] = third, twins_second, half
    following[twin], following[twins_third], following[second] = twins_third, second, twin
    is_fixed[half // 2] = False


@inlined
def _make_delaunay(points: np.ndarray, mesh: _Mesh, suspects: list[int]) -> None:
    """Flip edges, from the suspects on, while the two angles opposite one exceed 180° (Lawson, 1977)."""
    origins, following, _, is_fixed = mesh
    while suspects:
        half = suspects.pop()
        if is_fixed[half // 2] or following[half ^ 1] == _NO_EDGE:
            continue
        start, end = origins[half], origins[half ^ 1]
        second, twins_second = following[half], following[half ^ 1]
        left, right = origins[following[second]], origins[following[twins_second]]
        # The sine of a sum, without its positive denominator.
        one = float(_leftness(points, start, end, left)) * float(_dot(points, right, start, end))
        other = float(_leftness(points, end, start, right)) * float(_dot(points, left, start, end))
        if one + other < -_ROUNDING * (abs(one) + abs(other)):
            for side in (second, following[second], twins_second, following[twins_second]):
                suspects.append(side)
            _flip(mesh, half)


@kernel
def _triangles_of(mesh: _Mesh, count: int) -> np.ndarray:
    """The int32 corners of all `count`."""
    origins, following, _, _ = mesh
    triangles = np.empty((count, 3), np.int32)
    found = 0
    for half in range(len(following)):
        second = following[half]
        if half < second and half < following[second]:
            triangles[found, 0], triangles[found, 1] = origins[half], origins[second]
            triangles[found, 2] = origins[following[second]]
            found += 1
    return triangles


@kernel
def reaching(vertices: np.ndarray, triangles: np.ndarray, indexes: np.ndarray, window: Window) -> np.ndarray:
    """Those of the indexes whose triangles have a box that meets a window. The vertices are float64, in cells."""
    top, left, height, width = window
    is_near = np.empty(len(indexes), np.bool_)
    for i in range(len(indexes)):
        a, b, c = triangles[indexes[i], 0], triangles[indexes[i], 1], triangles[indexes[i], 2]
        x, y = (vertices[a, X], vertices[b, X], vertices[c, X]), (vertices[a, Y], vertices[b, Y], vertices[c, Y])
        is_near[i] = min(x) <= left + width and max(x) >= left and min(y) <= top + height and max(y) >= top
    return indexes[is_near]


@kernel
def interpolate(corners: np.ndarray, top: int, left: int, heights: np.ndarray) -> None:
    """Give each cell whose centre lies in or on a triangle the height there. Of several, the last one counts.

    `corners` is float64, triangles by 3 by x, y and z, in cells. `heights` holds a window with this top and left. As in
    Gouraud's shading (1971), a height is blended along two edges and then between them, so even a sliver gives none
    beyond those of its corners.
    """
    for i in range(len(corners)):
        highest = min(corners[i, 0, Y], corners[i, 1, Y], corners[i, 2, Y])
        lowest = max(corners[i, 0, Y], corners[i, 1, Y], corners[i, 2, Y])
        first_row, end_row = _centres_between(highest, lowest, top, top + heights.shape[0])
        for row in range(first_row, end_row):
            y = min(max(row + 0.5, highest), lowest)
            from_x, to_x, from_z, to_z = np.inf, -np.inf, 0.0, 0.0
            for start in range(3):
                end = (start + 1) % 3
                rise = corners[i, end, Y] - corners[i, start, Y]
                share = (y - corners[i, start, Y]) / rise if rise else -1.0
                if 0 <= share <= 1:
                    x = corners[i, start, X] + share * (corners[i, end, X] - corners[i, start, X])
                    z = corners[i, start, Z] + share * (corners[i, end, Z] - corners[i, start, Z])
                    if x < from_x:
                        from_x, from_z = x, z
                    if x > to_x:
                        to_x, to_z = x, z
            if from_x > to_x:
                continue
            slope = (to_z - from_z) / (to_x - from_x) if to_x > from_x else 0.0
            first_column, end_column = _centres_between(from_x, to_x, left, left + heights.shape[1])
            for column in range(first_column, end_column):
                heights[row - top, column - left] = from_z + slope * (min(max(column + 0.5, from_x), to_x) - from_x)


@inlined
def _centres_between(low: float, high: float, first: int, end: int) -> tuple[int, int]:
    """The first and the end of the rows or columns, within limits, whose centres lie from `low` to `high`."""
    return max(math.ceil(low - 0.5 - _ON_EDGE), first), min(math.floor(high - 0.5 + _ON_EDGE) + 1, end)
