"""Geometries as two arrays, which is how every kernel takes them.

`points` is float64, with a row (x, y) or (x, y, z) per vertex. Once it is placed on a grid, x counts columns and y
counts rows downwards, so the cell in row r and column c has its centre at (c + 0.5, r + 0.5).

`paths` is int64, with a row per ring, line or point, sorted by owner. A path has at least one vertex, and a ring's
last vertex repeats its first. The columns are:

    FIRST, STOP  The path's vertices are `points[FIRST:STOP]`. They follow those of the path before it.
    OWNER        The number of the feature that the path belongs to.
    PART         A number that the rings of one polygon share, or OPEN for a line or a point.
    MARGIN       How many cells the width of a line or a point can reach beyond it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .jit import kernel

X, Y, Z = range(3)  # The columns of `points`.
PATH_COLUMNS = 5
FIRST, STOP, OWNER, PART, MARGIN = range(PATH_COLUMNS)
OPEN = -1  # The part number of lines and points.
LOW_X, LOW_Y, HIGH_X, HIGH_Y = range(4)  # The entries of a box, and the columns of an array of boxes.

Window = tuple[int, int, int, int]  # Top, left, height and width, in cells.

# numba tests each signed index for being negative. Casting an index to this type spares a hot loop that test.
unsigned = np.uintp


class Point(NamedTuple):
    x: float
    y: float


class Segment(NamedTuple):
    start: Point
    end: Point


class Shapes(NamedTuple):
    points: np.ndarray
    paths: np.ndarray

    def bounds(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Each path's lowest and highest coordinate along the axis X, Y or Z."""
        coordinates = self.points[:, axis]
        firsts = self.paths[:, FIRST]
        return np.minimum.reduceat(coordinates, firsts), np.maximum.reduceat(coordinates, firsts)

    def boxes(self) -> np.ndarray:
        """A row (LOW_X, LOW_Y, HIGH_X, HIGH_Y) per path. It is all NaN if a vertex has NaN in x or y."""
        return _boxes(self.points, self.paths)

    def path(self, index: int) -> np.ndarray:
        """A view of one path's vertices."""
        return self.points[self.paths[index, FIRST] : self.paths[index, STOP]]

    def per_vertex(self, per_path: np.ndarray) -> np.ndarray:
        """Each path's entry, repeated for each of its vertices."""
        return per_path.repeat(vertex_counts(self.paths), axis=0)

    def replaced(self, replacements: Mapping[int, Sequence[np.ndarray]]) -> Shapes:
        """The shapes with some paths, by index, each replaced by any number of others of the same owner and part."""
        if not replacements:
            return self
        added = [(index, vertices) for index, paths in replacements.items() for vertices in paths]
        origins = np.array([index for index, _ in added], np.int64)
        lengths = np.array([len(vertices) for _, vertices in added], np.int64)

        # The new vertices go behind the old ones at first.
        points = np.concatenate([self.points, *(vertices for _, vertices in added)])
        new_paths = self.paths[origins]
        new_paths[:, STOP] = len(self.points) + np.cumsum(lengths)
        new_paths[:, FIRST] = new_paths[:, STOP] - lengths

        # Each new path then moves to the place of the one that it replaces.
        kept = np.delete(np.arange(len(self.paths)), list(replacements))
        paths = np.concatenate([self.paths[kept], new_paths])
        places = np.concatenate([kept, origins])
        return _packed(points, paths[np.argsort(places, kind="stable")])

    def select(self, index: np.ndarray) -> Shapes:
        """The paths at `index`, in that order."""
        if np.array_equal(index, np.arange(len(self.paths))):
            return self
        return _packed(self.points, self.paths[index])


def combined(first: Shapes, second: Shapes) -> Shapes:
    """The paths of both, sorted by owner. Within an owner, those of `first` come first."""
    if not len(first.paths):
        return second
    if not len(second.paths):
        return first
    points = np.concatenate([first.points, second.points])
    paths = np.concatenate([first.paths, second.paths])
    second_paths = paths[len(first.paths) :]
    second_paths[:, FIRST] += len(first.points)
    second_paths[:, STOP] += len(first.points)
    by_owner = np.argsort(paths[:, OWNER], kind="stable")
    return _packed(points, paths[by_owner])


def vertex_counts(paths: np.ndarray) -> np.ndarray:
    """How many vertices each path has."""
    return paths[:, STOP] - paths[:, FIRST]


def _packed(points: np.ndarray, paths: np.ndarray) -> Shapes:
    """Shapes that hold just the vertices of the paths, in their order. Changes `paths` in place."""
    lengths = vertex_counts(paths)
    new_stops = np.cumsum(lengths)
    shifts = paths[:, STOP] - new_stops
    old_places = np.arange(lengths.sum()) + shifts.repeat(lengths)
    paths[:, FIRST] = new_stops - lengths
    paths[:, STOP] = new_stops
    return Shapes(points.take(old_places, axis=0), paths)


@kernel
def vertex(points: np.ndarray, index: int) -> Point:
    """The x and y in one row of `points`. The index must not be negative."""
    row = unsigned(index)
    # Uncompiled, numpy's scalars would warn of arithmetic that gives NaN or infinity. Python's floats do not.
    return Point(float(points[row, X]), float(points[row, Y]))


@kernel
def copy_vertex(source: np.ndarray, source_index: int, target: np.ndarray, target_index: int) -> None:
    """Copy one row between arrays of points that have the same columns. The indices must not be negative."""
    source_row = unsigned(source_index)
    target_row = unsigned(target_index)
    last_axis = source.shape[1] - 1  # Z if there is one, or else Y once more, which is faster than a loop or a branch.
    target[target_row, X] = source[source_row, X]
    target[target_row, Y] = source[source_row, Y]
    target[target_row, last_axis] = source[source_row, last_axis]


@kernel
def _boxes(points: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """A float64 row (LOW_X, LOW_Y, HIGH_X, HIGH_Y) per path, in the unit of `points`, or four times NaN."""
    boxes = np.empty((len(paths), 4))
    for path in range(len(paths)):
        low_x = low_y = np.inf
        high_x = high_y = -np.inf
        has_nan = False
        for i in range(paths[path, FIRST], paths[path, STOP]):
            x, y = vertex(points, i)
            low_x = min(low_x, x)
            low_y = min(low_y, y)
            high_x = max(high_x, x)
            high_y = max(high_y, y)
            has_nan |= math.isnan(x) | math.isnan(y)
        # min and max pass over NaN, so it is added afterwards.
        nan_or_zero = np.nan if has_nan else 0.0
        boxes[path, LOW_X] = low_x + nan_or_zero
        boxes[path, LOW_Y] = low_y + nan_or_zero
        boxes[path, HIGH_X] = high_x + nan_or_zero
        boxes[path, HIGH_Y] = high_y + nan_or_zero
    return boxes


_POINT, _LINE, _POLYGON = 1, 2, 3


def from_wkb(geometries: Sequence[bytes], dimensions: int) -> Shapes:
    """From linear little-endian WKB, in map units. A path's owner is its geometry's index."""
    data = np.frombuffer(b"".join(geometries), np.uint8)
    ends = np.cumsum([len(wkb) for wkb in geometries], dtype=np.int64)
    # A vertex takes 16 bytes or more, and a ring may need one more to close it.
    points, paths = np.empty((len(data) // 8, dimensions)), np.empty((len(data) // 20, 5), np.int64)
    vertices, count = _parse(data, ends, points, paths)
    return Shapes(points[:vertices], paths[:count].copy())


@kernel
def _integer(data: np.ndarray, at: int) -> int:
    return int(np.int64(data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24))


@kernel
def _parse(data: np.ndarray, ends: np.ndarray, points: np.ndarray, paths: np.ndarray) -> tuple[int, int]:
    at = vertices = count = part = 0
    for owner in range(len(ends)):
        while at < ends[owner]:
            code = _integer(data, at + 1)
            kind, extra = code % 2**31 % 1000, code % 2**31 // 1000
            has_z = code >= 2**31 or extra % 2 == 1
            stride = 2 + has_z + (extra >= 2)
            at += 5
            rings = _integer(data, at) if kind == _POLYGON else 1 if kind < _POLYGON else 0
            at += 4 * (kind >= _POLYGON)  # A collection's members simply follow.
            part += 1
            for _ in range(rings):
                size = 1 if kind == _POINT else _integer(data, at)
                at += 4 * (kind != _POINT)
                numbers = data[at : at + 8 * stride * size].view(np.float64)
                at += 8 * stride * size
                if size == 0 or numbers[0] != numbers[0]:
                    continue
                unclosed = kind == _POLYGON and (numbers[0] != numbers[-stride] or numbers[1] != numbers[1 - stride])
                paths[count, FIRST] = vertices
                for k in range(size + unclosed):
                    first = stride * k if k < size else 0
                    points[vertices, 0], points[vertices, 1] = numbers[first], numbers[first + 1]
                    if points.shape[1] == 3:
                        points[vertices, 2] = numbers[first + 2] if has_z else np.nan
                    vertices += 1
                paths[count, STOP], paths[count, OWNER], paths[count, MARGIN] = vertices, owner, 0
                paths[count, PART] = part if kind == _POLYGON else OPEN
                count += 1
    return vertices, count


def clip(shapes: Shapes, top: int, left: int, bottom: int, right: int) -> Shapes | None:
    """What matters to a window, None if nothing does. Edges that reach it are kept bit for bit."""
    points, paths = np.empty_like(shapes.points), np.empty_like(shapes.paths)
    vertices, count = _clip(shapes.points, shapes.paths, top, left, bottom, right, points, paths)
    if vertices == len(points):
        return shapes
    return Shapes(points[:vertices].copy(), paths[:count].copy()) if count else None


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
    """Drop each vertex that lies, with both its neighbours, beyond one side: that changes nothing inside."""
    vertices = count = 0
    for path in range(len(paths)):
        first, stop, margin = paths[path, FIRST], paths[path, STOP], paths[path, MARGIN]
        box = (float(left - margin), float(top - margin), float(right + margin), float(bottom + margin))
        start, last_kept, sides = vertices, 0, _sides(points[first, 0], points[first, 1], box)
        reaches, everywhere = False, sides
        for i in range(first, stop):
            following = _sides(points[i + 1, 0], points[i + 1, 1], box) if i + 1 < stop else 0
            if not last_kept & sides & following:
                for axis in range(points.shape[1]):
                    kept_points[np.uintp(vertices), axis] = points[np.uintp(i), axis]
                vertices, last_kept = vertices + 1, sides
            reaches |= sides == 0
            everywhere &= sides
            sides = following
        if reaches or (not everywhere and _meets(kept_points[start:vertices], box, paths[path, PART] != OPEN)):
            for column in range(5):
                kept_paths[count, column] = paths[path, column]
            kept_paths[count, FIRST], kept_paths[count, STOP] = start, vertices
            count += 1
        else:
            vertices = start
    return vertices, count


@kernel
def reaching(points: np.ndarray, paths: np.ndarray, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    """For each path, whether it enters or encloses a window that is grown by the path's margin."""
    found = np.zeros(len(paths), np.bool_)
    for path in range(len(paths)):
        first, stop, margin = paths[path, FIRST], paths[path, STOP], paths[path, MARGIN]
        box = (float(left - margin), float(top - margin), float(right + margin), float(bottom + margin))
        outside = first
        while outside < stop and _sides(points[outside, 0], points[outside, 1], box):
            outside += 1
        found[path] = outside < stop or _meets(points[first:stop], box, paths[path, PART] != OPEN)
    return found


@kernel
def _sides(x: float, y: float, box: tuple[float, float, float, float]) -> int:
    """A bit for each side of the box that the point lies beyond."""
    return (x < box[0]) | (y < box[1]) << 1 | (x > box[2]) << 2 | (y > box[3]) << 3


@kernel
def _meets(path: np.ndarray, box: tuple[float, float, float, float], is_ring: bool) -> bool:
    """Whether a path with no vertex in the box crosses or encloses it."""
    x, y, half_width, half_height = (
        (box[0] + box[2]) / 2,
        (box[1] + box[3]) / 2,
        (box[2] - box[0]) / 2,
        (box[3] - box[1]) / 2,
    )
    inside = False
    for i in range(len(path) - 1):
        x0, y0, dx, dy = path[i, 0], path[i, 1], path[i + 1, 0] - path[i, 0], path[i + 1, 1] - path[i, 1]
        turn = dx * (y - y0) - dy * (x - x0)
        apart = _sides(x0, y0, box) & _sides(path[i + 1, 0], path[i + 1, 1], box)
        if not apart and abs(turn) <= abs(dx) * (half_height + 1) + abs(dy) * (half_width + 1):
            return True
        if (y0 > y) != (path[i + 1, 1] > y) and (turn > 0) == (dy > 0):
            inside = not inside
    return is_ring and inside
