"""The exact share of each cell that polygons cover, in a time that follows their edges and rows.

Most owners are done by one sweep, which `slabs` explains. One that the sweep gives up on, such as thousands of
overlapping buffers, is done in the halves of the window. A half that lies inside a single polygon needs no sweep, and
any other has fewer edges side by side. A window of one cell is magnified, so that it can be halved further.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..stopping import stop_if_over
from .clipping import clip, is_inside_a_part
from .runs import END, ID, START, move, no_runs, sorting_order, whole_rows
from .shapes import OWNER, Shapes, Window, X, Y
from .slabs import NOISE, sweep

MAGNIFICATION = 16  # A power of two, by which coordinates multiply without rounding.
MOST_MAGNIFICATIONS = 3  # Edges that are still tangled then all but coincide, and dividing would not part them.


class Coverage(NamedTuple):
    runs: np.ndarray  # They count from the window's corner, and have the owner as id.
    shares: np.ndarray  # For each run, the float64 share of each of its cells that is covered.


def fractions(shapes: Shapes, window: Window) -> Coverage:
    """The cells that share some area with an owner, as runs of equal coverage, sorted by owner, row and column."""
    swept = sweep(shapes, window, may_give_up=True)
    found = [Coverage(swept.runs, swept.shares)]
    if not len(swept.given_up):
        return found[0]
    for owner in swept.given_up:
        first, stop = np.searchsorted(shapes.paths[:, OWNER], [owner, owner + 1])
        found.append(_divided(shapes.select(np.arange(first, stop)), window, magnifications=0))
    runs, shares = _joined(found)
    _, _, height, width = window
    order = sorting_order(runs, (height, width))
    return Coverage(runs.take(order, axis=0), shares.take(order))


def _divided(shapes: Shapes, window: Window, magnifications: int) -> Coverage:
    """Of one owner, by dividing the window. The runs are in no order."""
    top, left, height, width = window
    if height == width == 1:
        return _magnified(shapes, window, magnifications + 1)
    found = []
    for half in _halves(window):
        half_top, half_left, _, _ = half
        found.append(_of_one_owner(shapes, half, magnifications))
        move(found[-1].runs, half_top - top, half_left - left)
    return _joined(found)


def _of_one_owner(shapes: Shapes, window: Window, magnifications: int) -> Coverage:
    """By the cheapest way that works."""
    stop_if_over()
    top, left, height, width = window
    near = clip(shapes, top, left, top + height, left + width)
    if near is None:
        return Coverage(no_runs(), np.empty(0))
    if is_inside_a_part(near.points, near.paths, top, left, top + height, left + width):
        return _evenly(near, window, 1.0)
    swept = sweep(near, window, may_give_up=magnifications < MOST_MAGNIFICATIONS)
    if len(swept.given_up):
        return _divided(near, window, magnifications)
    return Coverage(swept.runs, swept.shares)


def _magnified(shapes: Shapes, cell: Window, magnifications: int) -> Coverage:
    """Of one owner in one cell, as the mean of its coverage on a finer grid."""
    top, left, _, _ = cell
    points = (shapes.points[:, [X, Y]] - (left, top)) * MAGNIFICATION
    finer = Shapes(np.ascontiguousarray(points), shapes.paths)
    runs, shares = _divided(finer, (0, 0, MAGNIFICATION, MAGNIFICATION), magnifications)
    share = float(shares @ (runs[:, END] - runs[:, START])) / MAGNIFICATION**2
    if share < NOISE:
        return Coverage(no_runs(), np.empty(0))
    return _evenly(shapes, cell, 1.0 if share > 1 - NOISE else share)


def _evenly(shapes: Shapes, window: Window, share: float) -> Coverage:
    """The one owner of the shapes covers this share of every cell."""
    _, _, height, width = window
    runs = whole_rows((height, width))
    runs[:, ID] = shapes.paths[0, OWNER]
    return Coverage(runs, np.full(height, share))


def _halves(window: Window) -> tuple[Window, Window]:
    """Cut across the longer side."""
    top, left, height, width = window
    if width >= height:
        half = width // 2
        return (top, left, height, half), (top, left + half, height, width - half)
    half = height // 2
    return (top, left, half, width), (top + half, left, height - half, width)


def _joined(parts: Sequence[Coverage]) -> Coverage:
    return Coverage(np.concatenate([part.runs for part in parts]), np.concatenate([part.shares for part in parts]))
