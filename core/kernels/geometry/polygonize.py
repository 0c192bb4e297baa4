"""Turning runs into valid polygons that cover exactly their cells.

GDAL's Polygonize would need a raster of labels for the whole grid. Runs take only as much room as the outlines do.

Each run has two *edges*: its left one leads down, and has the number `2 * run`, and its right one leads up. On a line
between two rows, the ends of the edges pair up from left to right, which links the edges into rings.
"""

from __future__ import annotations

import numpy as np

from ..jit import kernel
from ..labels import label_connected
from ..runs import END, ID, ROW, START
from .shapes import Shapes, X, Y, of_lengths


def polygons_of(runs: np.ndarray) -> Shapes:
    """In cells, owned by the ids. The runs must be a `union`, and those of different ids may overlap.

    Cells that meet only at a corner are separate polygons. The first ring of each is its outline.
    """
    parts = _stacked(runs)
    label_connected(parts, 0)
    order = np.argsort(parts[:, ID], kind="stable")
    runs, parts = runs.take(order, axis=0), parts.take(order, axis=0)
    points, lengths, first_runs = _trace_rings(runs, _following_edges(_stacked(parts)))
    return of_lengths(points, lengths, runs[first_runs, ID], parts[first_runs, ID])


def _stacked(runs: np.ndarray) -> np.ndarray:
    """A copy of a `union` in which each id has rows of its own, below those of the one before and not touching them."""
    rows_down = np.diff(runs[:, ROW]).clip(max=2)
    rows_down[np.diff(runs[:, ID]) != 0] = 2
    stacked = runs.copy()
    stacked[:1, ROW] = 0
    stacked[1:, ROW] = np.cumsum(rows_down)
    return stacked


def _following_edges(parts: np.ndarray) -> np.ndarray:
    """For each edge, the one that its ring goes on with. The polygons are `_stacked`."""
    line = 2 * (np.int64(parts[:, END].max(initial=0)) + 1)
    # Where a polygon touches itself at a corner, the left edge goes first. Then no ring passes that corner twice.
    tops = (parts[:, [ROW]].astype(np.int64) * line + 2 * parts[:, [START, END]].astype(np.int64) + [0, 1]).ravel()
    # The upper ends are in order, and so are the lower ones. A stable sort then only merges the two.
    ends = np.argsort(np.append(tops, tops + line), kind="stable")
    is_lower = ends >= len(tops)
    edges = ends - is_lower * len(tops)
    first_ends_here = is_lower[::2] != (edges[::2] & 1)
    arriving = np.where(first_ends_here, edges[::2], edges[1::2])
    following = np.empty(len(tops), np.int64)
    following[arriving] = edges[::2] + edges[1::2] - arriving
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
