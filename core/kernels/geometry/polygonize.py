"""Turning runs into valid polygons that cover exactly their cells.

GDAL's Polygonize would need a raster of labels for the whole grid. Runs take only as much room as the outlines do.

Each run has two *edges*: its left one leads down, and has the number `2 * run`, and its right one leads up. On a line
between two rows, the ends of the edges pair up from left to right, which links the edges into rings.
"""

from __future__ import annotations

import numpy as np

from ..jit import kernel
from ..labels import comparable, label
from ..runs import END, ID, ROW, START
from .shapes import Shapes, X, Y, of_lengths


def polygons_of(runs: np.ndarray) -> Shapes:
    """In cells, owned by the ids. The runs must be sorted by row and column, and neither overlap nor abut within an id.

    Cells that meet only at a corner are separate polygons. The first ring of each is its outline.
    """
    parts = runs.copy()
    label(parts, comparable(runs[:, ID].copy()), 0)
    order = np.lexsort((parts[:, ID], runs[:, ID]))
    owners, parts = runs[order, ID], parts[order]
    points, lengths, first_runs = _trace_rings(parts, _following_edges(parts))
    return of_lengths(points, lengths, owners[first_runs], parts[first_runs, ID])


def _following_edges(parts: np.ndarray) -> np.ndarray:
    """For each edge, the one that its ring goes on with. Each polygon has an id of its own."""
    # Four ends for each run: where its left edge begins and ends, and then its right one.
    columns = parts[:, [START, START, END, END]].astype(np.int64)
    rows = parts[:, [ROW]].astype(np.int64) + np.array([0, 1, 1, 0])
    # Where a polygon touches itself at a corner, the left edge goes first. Then no ring passes that corner twice.
    places = 2 * (rows * (columns.max(initial=0) + 1) + columns) + np.array([0, 0, 1, 1])
    pairs = np.lexsort((places.ravel(), parts[:, ID].repeat(4))).reshape(-1, 2)
    edges, ends_here = np.divmod(pairs, 2)
    following = np.empty(2 * len(parts), np.int64)
    following[edges[ends_here == 1]] = edges[ends_here == 0]
    return following


@kernel
def _trace_rings(runs: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corners of all rings, how many each has, and a run of each. The rings follow the order of the runs."""
    points = np.empty((2 * len(following) + len(runs), 2))
    lengths = np.empty(len(runs), np.int64)
    first_runs = np.empty(len(runs), np.int64)
    is_traced = np.zeros(len(following), np.bool_)
    count = rings = 0
    for first in range(len(following)):
        if is_traced[first]:
            continue
        ring_start = count
        edge = first
        while not is_traced[edge]:
            is_traced[edge] = True
            after = following[edge]
            column = runs[edge // 2, END if edge % 2 else START]
            next_column = runs[after // 2, END if after % 2 else START]
            if column != next_column:
                points[count, X] = column
                points[count + 1, X] = next_column
                points[count, Y] = points[count + 1, Y] = runs[edge // 2, ROW] + 1 - edge % 2
                count += 2
            edge = after
        points[count, X] = points[ring_start, X]
        points[count, Y] = points[ring_start, Y]
        count += 1
        lengths[rings] = count - ring_start
        first_runs[rings] = first // 2
        rings += 1
    return points[:count], lengths[:rings], first_runs[:rings]
