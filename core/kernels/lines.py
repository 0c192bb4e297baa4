"""Lines and points as runs, with a width in metres."""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel
from .polygons import Box
from .runs import END, ID, ROW, START, counting_up, single_cells
from .shapes import FIRST, MARGIN, OPEN, OWNER, PART, STOP, Shapes

Point = tuple[float, float]
Step = tuple[float, float, float, float]  # The 2 x 2 matrix, row by row, that turns columns and rows into metres.
# Steps at evenly spaced knots (rows by columns by 2 by 2), the first knot's row and column, their spacing, and the
# most that a length changes from one cell to the next, as a share of itself.
Ruler = tuple[np.ndarray, float, float, float, float]
MOST_DOUBT = 0.1  # Up to here, changes of scale from cell to cell can be taken to add up.


def segments(shapes: Shapes) -> np.ndarray:
    """Rows of (first vertex, second vertex, owner, margin). A point is a segment from itself to itself."""
    paths = shapes.paths[shapes.paths[:, PART] == OPEN]
    counts = np.maximum(paths[:, STOP] - paths[:, FIRST] - 1, 1)
    paths = paths.repeat(counts, axis=0)
    first = paths[:, FIRST] + counting_up(counts)
    return np.column_stack([first, np.minimum(first + 1, paths[:, STOP] - 1), paths[:, OWNER], paths[:, MARGIN]])


def swept(
    points: np.ndarray, pieces: np.ndarray, radii: np.ndarray, ruler: Ruler, touched: bool, window: Box
) -> np.ndarray:
    """Runs, with the segment's index as id, of the cells that each segment passes through or comes near.

    Near is within `radii[owner]` metres of the centre, or with `touched` of any part of the cell.
    """
    spans = np.abs(points[pieces[:, 0], 1] - points[pieces[:, 1], 1]) + 2 * pieces[:, 3] + 2
    runs = np.empty((2 * int(np.minimum(spans, window[2]).sum()) + 2, 4), np.int32)
    return runs[: _swept(points, pieces, radii, ruler, touched, window, runs)]


@kernel
def _swept(
    points: np.ndarray,
    pieces: np.ndarray,
    radii: np.ndarray,
    ruler: Ruler,
    touched: bool,
    window: Box,
    runs: np.ndarray,
) -> int:
    top, left, height, width = window

    def is_near(a: Point, b: Point, column: int, row: int, radius: float, step: Step, doubt: float) -> bool:
        """The step at the segment's start decides, unless the radius is met to within the share `doubt`."""
        if doubt < MOST_DOUBT:
            if not _near(a, b, column, row, step, radius * (1 + doubt), touched):
                return False
            if doubt == 0 or _near(a, b, column, row, step, radius * (1 - doubt), touched):
                return True
        return _near(a, b, column, row, _step_towards(a, b, (column + 0.5, row + 0.5), ruler), radius, touched)

    count = 0
    for piece in range(len(pieces)):
        a, b, radius, margin = pieces[piece, 0], pieces[piece, 1], radii[pieces[piece, 2]], pieces[piece, 3]
        a, b = (a, b) if points[a, 1] <= points[b, 1] else (b, a)
        upper, lower = (points[a, 0], points[a, 1]), (points[b, 0], points[b, 1])
        step = _step_at(ruler, upper[0], upper[1])
        doubt = ruler[4] * (abs(lower[0] - upper[0]) + lower[1] - upper[1] + 2 * margin)
        first_row = math.floor(upper[1])
        end_row = max(math.ceil(lower[1]), first_row + 1)
        for row in range(max(first_row - margin, top), min(end_row + margin, top + height)):
            for widened in range(0 if first_row <= row < end_row else 1, 2 if radius > 0 else 1):
                start, end = _columns(upper, lower, row - widened * margin, row + 1 + widened * margin)
                start, end = max(start - widened * margin, left), min(end + widened * margin, left + width)
                # The cells near a segment are consecutive, so only the ends need testing.
                while widened and start < end and not is_near(upper, lower, start, row, radius, step, doubt):
                    start += 1
                while widened and start < end and not is_near(upper, lower, end - 1, row, radius, step, doubt):
                    end -= 1
                if start < end:
                    runs[count, ROW], runs[count, START], runs[count, END] = row - top, start - left, end - left
                    runs[count, ID] = piece
                    count += 1
    return count


@kernel
def _columns(upper: Point, lower: Point, top: int, bottom: int) -> tuple[int, int]:
    """The columns that a segment passes through between two heights."""
    (x0, y0), (x1, y1) = upper, lower
    entry = x0 + (top - y0) * (x1 - x0) / (y1 - y0) if y0 < min(top, y1) else x0
    leave = x0 + (bottom - y0) * (x1 - x0) / (y1 - y0) if max(bottom, y0) < y1 else x1
    start = math.floor(min(entry, leave))
    return start, max(math.ceil(max(entry, leave)), start + 1)


@kernel
def _closest(a: Point, b: Point, point: Point, step: Step) -> tuple[float, float]:
    """The squared metres from a point to a segment, and how far along the segment the closest place is."""
    dx, dy, px, py = b[0] - a[0], b[1] - a[1], point[0] - a[0], point[1] - a[1]
    east, north = step[0] * dx + step[1] * dy, step[2] * dx + step[3] * dy
    to_east, to_north = step[0] * px + step[1] * py, step[2] * px + step[3] * py
    length = east * east + north * north
    along = min(max((to_east * east + to_north * north) / length, 0.0), 1.0) if length else 0.0
    return (to_east - along * east) ** 2 + (to_north - along * north) ** 2, along


@kernel
def _knots_around(position: float, count: int) -> tuple[int, int, float]:
    """Of `count` knots at 0, 1, 2 and so on: the two around a position, and the share of the second."""
    held = min(max(position, 0.0), count - 1.0)
    before = int(held)
    return before, min(before + 1, count - 1), held - before


@kernel
def _step_at(ruler: Ruler, column: float, row: float) -> Step:
    """Interpolated bilinearly between the ruler's knots."""
    knots, top, left, spacing, _ = ruler
    upper, lower, down = _knots_around((row - top) / spacing, knots.shape[0])
    before, after, across = _knots_around((column - left) / spacing, knots.shape[1])

    def entry(i: int, j: int) -> float:
        above = knots[upper, before, i, j] + across * (knots[upper, after, i, j] - knots[upper, before, i, j])
        below = knots[lower, before, i, j] + across * (knots[lower, after, i, j] - knots[lower, before, i, j])
        return above + down * (below - above)

    return entry(0, 0), entry(0, 1), entry(1, 0), entry(1, 1)


@kernel
def _step_towards(a: Point, b: Point, point: Point, ruler: Ruler) -> Step:
    """The step halfway from a point to a segment, which measures that way truly although the scale changes on it."""
    along = _closest(a, b, point, _step_at(ruler, point[0], point[1]))[1]
    column = a[0] + along * (b[0] - a[0])
    row = a[1] + along * (b[1] - a[1])
    return _step_at(ruler, (column + point[0]) / 2, (row + point[1]) / 2)


@kernel
def _near(a: Point, b: Point, column: int, row: int, step: Step, radius: float, touched: bool) -> bool:
    """Whether a cell's centre, or with `touched` any part of it, is within `radius` metres of a segment."""
    if _closest(a, b, (column + 0.5, row + 0.5), step)[0] <= radius * radius:
        return True
    for side in range(4 if touched else 0):
        corner = (float(column + ((side + 1) >> 1 & 1)), float(row + (side >> 1)))
        following = (float(column + ((side + 2) >> 1 & 1)), float(row + ((side + 1) >> 1 & 1)))
        ends = min(_closest(corner, following, a, step)[0], _closest(corner, following, b, step)[0])
        if min(ends, _closest(a, b, corner, step)[0]) < radius * radius:
            return True
    return False


def heights(
    points: np.ndarray, pieces: np.ndarray, runs: np.ndarray, ruler: Ruler, window: Box
) -> tuple[np.ndarray, np.ndarray]:
    """The swept cells, once per owner and with it as id, and the Z of the owner's closest place to each."""
    cells = single_cells(runs)
    distances, levels = _heights(points, pieces, cells, ruler, window[0], window[1])
    cells[:, ID] = pieces[cells[:, ID], 2]
    keys = (cells[:, ID].astype(np.int64) * window[2] + cells[:, ROW]) * window[3] + cells[:, START]
    order = np.lexsort((levels, distances, keys))
    best = order[np.unique(keys[order], return_index=True)[1]]
    return cells[best], levels[best]


@kernel
def _heights(
    points: np.ndarray, pieces: np.ndarray, cells: np.ndarray, ruler: Ruler, top: int, left: int
) -> tuple[np.ndarray, np.ndarray]:
    distances, levels = np.empty(len(cells)), np.empty(len(cells))
    is_even = ruler[4] == 0
    even_step = _step_at(ruler, 0.0, 0.0)
    for i in range(len(cells)):
        a, b, row = pieces[cells[i, ID], 0], pieces[cells[i, ID], 1], cells[i, ROW]
        centre = (left + cells[i, START] + 0.5, top + row + 0.5)
        start, end = (points[a, 0], points[a, 1]), (points[b, 0], points[b, 1])
        step = even_step if is_even else _step_towards(start, end, centre, ruler)
        distances[i], along = _closest(start, end, centre, step)
        levels[i] = points[b, 2] if along == 1 else points[a, 2] + along * (points[b, 2] - points[a, 2])
    return distances, levels
