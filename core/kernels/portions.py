"""Cutting a tile's work into portions. Where shapes overlap, a tile may cover many times the cells that it has."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..stopping import stop_if_over
from .runs import END, START
from .shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, Shapes, Window

MOST_EXTENT = 2**18  # The rows plus the columns of all the paths that are scanned at once. Their runs follow that.


def portions(costs: np.ndarray, most: float) -> Iterator[slice]:
    """Consecutive slices that each cost at most `most`, or hold a single item. A cancelled task stops between them."""
    totals = np.cumsum(costs)
    first = 0
    while first < len(totals):
        stop_if_over()
        spent = totals[first - 1] if first else 0
        stop = max(int(np.searchsorted(totals, spent + most, side="right")), first + 1)
        yield slice(first, stop)
        first = stop


def portions_of_runs(runs: np.ndarray, most_cells: int) -> Iterator[np.ndarray]:
    """The runs in order, as views of at most so many cells."""
    for portion in portions(runs[:, END] - runs[:, START], most_cells):
        yield runs[portion]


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
