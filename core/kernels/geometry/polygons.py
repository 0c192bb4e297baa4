"""Rasterizing polygons, as the runs of the cells whose centres they hold. All coordinates are in cells.

A place is inside a part by the even-odd rule, and inside an owner if it is inside any of the owner's parts. That gives
every geometry an inside, even one whose rings cross or overlap.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from ..runs import END, ID, ROW, RUN_FIELDS, START, no_runs, union
from .shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, Window, X, Y, portions_of_shapes

# The columns of an array of edges. The upper end has the lower y, and the slope is the change of x per unit of y.
_EDGE_COLUMNS = 5
UPPER_X, UPPER_Y, LOWER_X, LOWER_Y, SLOPE = range(_EDGE_COLUMNS)


class EdgeTable(NamedTuple):
    """The edges of some polygons, without the level ones, which no row crosses."""

    edges: np.ndarray  # float64, a row (UPPER_X, UPPER_Y, LOWER_X, LOWER_Y, SLOPE) per edge.
    parts: np.ndarray  # int64, each edge's part. Here the parts are numbered from 0, without gaps.
    owners: np.ndarray  # int64, each part's owner, in rising order.


def centres(shapes: Shapes, window: Window) -> np.ndarray:
    """Runs, counted from the window's corner and with the owner as id, of the cells whose centre is inside.

    A centre on an edge goes to the polygon left of or below it, as in GDAL. This is a scanline fill: along a row of
    centres, a part's inside lies between its first crossing and its second, its third and its fourth, and so on.
    """
    found = [_centres(some, window) for some in portions_of_shapes(shapes, window, PART)]
    if len(found) == 1:
        return found[0]
    _, _, height, width = window
    return union(np.concatenate([no_runs(), *found]), (height, width))


def _centres(shapes: Shapes, window: Window) -> np.ndarray:
    """As `centres`, all at once."""
    top, left, height, width = window
    edges, parts, owners = edge_table(shapes, window)
    crossings = _crossings(edges, parts, len(owners), top, left, height, width)
    crossings.sort()
    runs = _runs_between(crossings, owners, width)
    parts_may_overlap = (owners[1:] == owners[:-1]).any()
    return union(runs, (height, width)) if parts_may_overlap else runs


@kernel
def _crossings(
    edges: np.ndarray, parts: np.ndarray, part_count: int, top: int, left: int, height: int, width: int
) -> np.ndarray:
    """An int64 key for each place where an edge of an `EdgeTable` crosses a row of the window's centres, unsorted.

    A scanline is one row of one part, numbered `row * part_count + part`. A key is `scanline * (width + 1) + column`,
    so keys sort by row, part and column. The column is the first whose centre is right of the edge, held to between
    0 and `width`. Rows and columns count from the window's corner.
    """
    total = 0
    for i in range(len(edges)):
        first_row, end_row = _rows_crossed(edges[i, UPPER_Y], edges[i, LOWER_Y], top, top + height)
        total += end_row - first_row
    keys = np.empty(total, np.int64)
    count = 0
    for i in range(len(edges)):
        upper_x, upper_y = edges[i, UPPER_X], edges[i, UPPER_Y]
        lower_x, lower_y = edges[i, LOWER_X], edges[i, LOWER_Y]
        first_row, end_row = _rows_crossed(upper_y, lower_y, top, top + height)
        for row in range(first_row, end_row):
            # The slope is already rounded. Dividing last instead keeps a centre that is on the edge exactly on it.
            x = upper_x + (row + 0.5 - upper_y) * (lower_x - upper_x) / (lower_y - upper_y)
            column = math.floor(min(max(x + 0.5, left), left + width)) - left
            scanline = (row - top) * part_count + parts[i]
            keys[count] = scanline * (width + 1) + column
            count += 1
    return keys


@inlined
def _rows_crossed(upper_y: float, lower_y: float, top: int, bottom: int) -> tuple[int, int]:
    """The first and the end row, between `top` and `bottom`, of those whose centres an edge passes.

    The edge's upper end counts and its lower end does not, so a ring crosses each row an even number of times.
    """
    first_row = math.ceil(max(upper_y, top) - 0.5)
    end_row = math.ceil(min(lower_y, bottom) - 0.5)
    return first_row, end_row


@kernel
def _runs_between(crossings: np.ndarray, owners: np.ndarray, width: int) -> np.ndarray:
    """The runs between each pair of the sorted keys of `_crossings`, in their order, with `owners[part]` as id."""
    runs = np.empty((len(crossings) // 2, RUN_FIELDS), np.int32)
    count = 0
    for i in range(0, len(crossings), 2):
        # Each scanline has an even number of crossings, so the two keys of a pair differ only in their column.
        length = crossings[i + 1] - crossings[i]
        if length:
            scanline, start = divmod(crossings[i], width + 1)
            row, part = divmod(scanline, len(owners))
            runs[count, ROW] = row
            runs[count, START] = start
            runs[count, END] = start + length
            runs[count, ID] = owners[part]
            count += 1
    return runs[:count]


def edge_table(shapes: Shapes, window: Window) -> EdgeTable:
    """The edges of rings that span some of the window's rows.

    Those to the left and right of the window are among them, because they decide what is inside.
    """
    top, _, height, _ = window
    return EdgeTable(*_edges(shapes.points, shapes.paths, top, top + height))


@kernel
def _edges(points: np.ndarray, paths: np.ndarray, top: int, bottom: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three arrays of an `EdgeTable`, for the edges that reach between the heights `top` and `bottom`."""
    edges = np.empty((len(points), _EDGE_COLUMNS))
    parts = np.empty(len(points), np.int64)
    owners = np.empty(len(paths), np.int64)
    edge_count = 0
    part_count = 0
    previous_part = OPEN
    for path in range(len(paths)):
        if paths[path, PART] == OPEN:
            continue
        if paths[path, PART] != previous_part:
            previous_part = paths[path, PART]
            owners[part_count] = paths[path, OWNER]
            part_count += 1
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            # Every edge is turned to point down, so two polygons compute the same crossings on one that they share.
            upper, lower = (i, i + 1) if points[i, Y] < points[i + 1, Y] else (i + 1, i)
            upper_x, upper_y = points[upper, X], points[upper, Y]
            lower_x, lower_y = points[lower, X], points[lower, Y]
            if upper_y < lower_y and lower_y > top and upper_y < bottom:
                edges[edge_count, UPPER_X] = upper_x
                edges[edge_count, UPPER_Y] = upper_y
                edges[edge_count, LOWER_X] = lower_x
                edges[edge_count, LOWER_Y] = lower_y
                edges[edge_count, SLOPE] = (lower_x - upper_x) / (lower_y - upper_y)
                parts[edge_count] = part_count - 1
                edge_count += 1
    return edges[:edge_count], parts[:edge_count], owners[:part_count]
