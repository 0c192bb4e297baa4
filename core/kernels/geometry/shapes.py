"""Geometries as two arrays, which is how every kernel takes them.

`points` is float64, with a row (x, y) or (x, y, z) per vertex. Once it is placed on a grid, x counts columns and y
counts rows downwards, so the cell in row r and column c has its centre at (c + 0.5, r + 0.5).

`paths` is int64, with a row per ring, line or point, sorted by owner. A path has at least one vertex, and a ring's
last vertex repeats its first. The columns are:

    FIRST, STOP  The path's vertices are `points[FIRST:STOP]`. They follow those of the path before it.
    OWNER        The number of the feature that the path belongs to.
    PART         A number that the rings of one polygon share, or OPEN for a line or a point. Those rings
                 follow each other, and the next polygon has another number, even if it has another owner.
    MARGIN       How many cells the width of a line or a point can reach beyond it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned
from ..jit import inlined, kernel
from ..runs import portions

X, Y, Z = range(3)  # The columns of `points`.
PATH_COLUMNS = 5
FIRST, STOP, OWNER, PART, MARGIN = range(PATH_COLUMNS)
OPEN = -1  # The part number of lines and points.
LOW_X, LOW_Y, HIGH_X, HIGH_Y = range(4)  # The entries of a box, and the columns of an array of boxes.

Window = tuple[int, int, int, int]  # Top, left, height and width, in cells.

MOST_EXTENT = 2**18  # The rows plus the columns of all the paths in one portion. The number of runs follows that.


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

    def widest_margin(self) -> int:
        """The largest MARGIN of the paths, of which there must be one."""
        return int(self.paths[:, MARGIN].max())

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

    def where(self, is_kept: np.ndarray) -> Shapes:
        """Some of the paths. `is_kept` has a bool per path."""
        return self.select(np.flatnonzero(is_kept))

    def in_portions(self, vertices: int) -> list[Shapes]:
        """One or more, with whole owners and about so many vertices each. Those are views."""
        owners = self.paths[:, OWNER]
        marks = self.paths[:, STOP].searchsorted(np.arange(vertices, len(self.points), vertices))
        cuts = np.setdiff1d(owners.searchsorted(owners[marks]), [0])
        starts = self.paths[cuts, FIRST]
        found = []
        for start, points, paths in zip([0, *starts], np.split(self.points, starts), np.split(self.paths, cuts)):
            found.append(Shapes(points, paths.copy()))
            found[-1].paths[:, FIRST : STOP + 1] -= start
        return found

    def of_owners(self, is_wanted: np.ndarray) -> Shapes:
        """The paths of some owners. `is_wanted` has a bool per owner."""
        return self.where(is_wanted[self.paths[:, OWNER]])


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


def _packed(points: np.ndarray, paths: np.ndarray) -> Shapes:
    """Shapes that hold just the vertices of the paths, in their order. Changes `paths` in place."""
    lengths = vertex_counts(paths)
    new_stops = np.cumsum(lengths)
    shifts = paths[:, STOP] - new_stops
    old_places = np.arange(lengths.sum()) + shifts.repeat(lengths)
    paths[:, FIRST] = new_stops - lengths
    paths[:, STOP] = new_stops
    return Shapes(points.take(old_places, axis=0), paths)


def as_lines(points: np.ndarray) -> Shapes:
    """From an array of lines by vertices by x and y, which may share its memory. Each line is its own owner."""
    count, length, _ = points.shape
    return of_lengths(points.reshape(-1, 2), np.full(count, length), np.arange(count), OPEN)


def of_lengths(points: np.ndarray, lengths: np.ndarray, owners: np.ndarray, parts: np.ndarray | int) -> Shapes:
    """From the vertices of some paths, one path after the other, and how many each has."""
    paths = np.zeros((len(lengths), PATH_COLUMNS), np.int64)
    paths[:, OWNER] = owners
    paths[:, PART] = parts
    paths[:, STOP] = np.cumsum(lengths)
    paths[:, FIRST] = paths[:, STOP] - lengths
    return Shapes(points, paths)


def combined(first: Shapes, second: Shapes) -> Shapes:
    """The paths of both, sorted by owner. Within an owner, those of `first` come first."""
    if not len(first.paths):
        return second
    if not len(second.paths):
        return first
    points, paths = concatenated([first, second])
    by_owner = np.argsort(paths[:, OWNER], kind="stable")
    return _packed(points, paths[by_owner])


def concatenated(several: Sequence[Shapes]) -> Shapes:
    """The paths of one or more shapes, which are sorted by owner when they follow each other."""
    if len(several) == 1:
        return several[0]
    vertex_totals = [len(shapes.points) for shapes in several]
    shifts = (np.cumsum(vertex_totals) - vertex_totals).repeat([len(shapes.paths) for shapes in several])
    paths = np.concatenate([shapes.paths for shapes in several])
    paths[:, FIRST] += shifts
    paths[:, STOP] += shifts
    return Shapes(np.concatenate([shapes.points for shapes in several]), paths)


def vertex_counts(paths: np.ndarray) -> np.ndarray:
    """How many vertices each path has."""
    return paths[:, STOP] - paths[:, FIRST]


def portions_of_shapes(shapes: Shapes, window: Window, together: int) -> Iterator[Shapes]:
    """The shapes in order. `together` is OWNER or PART, and paths that share that stay in one portion."""
    heights, widths = sides_in(shapes, window)
    return portions_of_paths(shapes, heights + widths, shapes.paths[:, together])


def portions_of_paths(shapes: Shapes, extents: np.ndarray, groups: np.ndarray) -> Iterator[Shapes]:
    """The shapes in order. Each path has an extent and a group, and neighbours of one group stay in one portion."""
    is_first = np.diff(groups, prepend=np.inf) != 0
    firsts = np.append(np.flatnonzero(is_first), len(is_first))
    for portion in portions(np.bincount(np.cumsum(is_first) - 1, weights=extents), MOST_EXTENT):
        yield shapes.select(np.arange(firsts[portion.start], firsts[portion.stop]))


def sides_in(shapes: Shapes, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """For each path, the height and the width of what its box has of a window."""
    top, left, height, width = window
    boxes = shapes.boxes()
    heights = boxes[:, HIGH_Y].clip(top, top + height) - boxes[:, LOW_Y].clip(top, top + height)
    widths = boxes[:, HIGH_X].clip(left, left + width) - boxes[:, LOW_X].clip(left, left + width)
    return heights, widths


@kernel
def vertex(points: np.ndarray, index: int) -> Point:
    """The x and y in one row of `points`. The index must not be negative."""
    row = unsigned(index)
    # Uncompiled, numpy's scalars would warn of arithmetic that gives NaN or infinity. Python's floats do not.
    return Point(float(points[row, X]), float(points[row, Y]))


@inlined
def copy_vertex(source: np.ndarray, source_index: int, target: np.ndarray, target_index: int) -> None:
    """Copy one row between arrays of points that have the same columns. The indices must not be negative."""
    source_row = unsigned(source_index)
    target_row = unsigned(target_index)
    last_axis = source.shape[1] - 1  # Z if there is one, or else Y once more, which is faster than a loop or a branch.
    target[target_row, X] = source[source_row, X]
    target[target_row, Y] = source[source_row, Y]
    target[target_row, last_axis] = source[source_row, last_axis]


def locally_owned(shapes: Shapes) -> tuple[Shapes, np.ndarray]:
    """The shapes with owners numbered from 0, and the owner that each number stands for."""
    paths = shapes.paths.copy()
    owners, paths[:, OWNER] = np.unique(paths[:, OWNER], return_inverse=True)
    return Shapes(shapes.points, paths), owners


def reowned(shapes: Shapes, new_owners: np.ndarray) -> Shapes:
    """The shapes with `new_owners[owner]` as their owners, and sorted by those."""
    paths = shapes.paths.copy()
    paths[:, OWNER] = new_owners[paths[:, OWNER]]
    return Shapes(shapes.points, paths).select(np.argsort(paths[:, OWNER], kind="stable"))
