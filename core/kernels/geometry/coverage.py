"""The exact share of each cell that polygons cover, in a time that follows their edges and rows.

Most owners are done by one sweep, which `plane_sweep` explains. If it gives up on an owner, there are two remedies.
Polygons that lie in many layers, such as dissolved buffers, are first united. For anything else, such as a ragged
coast, the window is halved, so that fewer edges lie side by side.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...feedback import stop_if_over
from ..jit import kernel
from ..runs import move, no_runs, runs_before, sorting_order, union, without
from .clipping import clip
from .plane_sweep import ready_to_sweep, simplified, sweep
from .shapes import FIRST, OWNER, STOP, Shapes, Window, portions_of_shapes, sides_in, vertex

_MANY_LAYERS = 4  # Uniting is tried if the boxes around an owner's rings would cover the window so many times.


class Coverage(NamedTuple):
    runs: np.ndarray  # They count from the window's corner, and have the owner as id.
    shares: np.ndarray  # For each run, the float64 share of each of its cells that is covered.


def fractions(shapes: Shapes, window: Window) -> Coverage:
    """The cells that share some area with an owner, as runs of equal coverage, sorted by owner, row and column."""
    _, _, height, width = window
    swept = sweep(ready_to_sweep(shapes, window), height, width, may_give_up=True)
    found = [Coverage(swept.runs, swept.shares)]
    if not len(swept.given_up):
        return found[0]
    for owner in swept.given_up:
        first, stop = np.searchsorted(shapes.paths[:, OWNER], [owner, owner + 1])
        found.append(_of_tangled(shapes.select(np.arange(first, stop)), window))
    runs, shares = joined(found)
    order = sorting_order(runs, (height, width))
    return Coverage(runs.take(order, axis=0), shares.take(order))


def _of_tangled(shapes: Shapes, window: Window) -> Coverage:
    """Of one owner that a sweep has given up on. The runs are in no order."""
    top, left, height, width = window
    is_one_cell = height == width == 1
    heights, widths = sides_in(shapes, window)
    if is_one_cell or heights @ widths >= _MANY_LAYERS * height * width:
        table = ready_to_sweep(shapes, window)
        swept = sweep(simplified(table, height) or table, height, width, may_give_up=not is_one_cell)
        if not len(swept.given_up):
            return Coverage(swept.runs, swept.shares)

    found = []
    for half in _halves(window):
        half_top, half_left, _, _ = half
        found.append(_of_one_owner(shapes, half))
        move(found[-1].runs, half_top - top, half_left - left)
    return joined(found)


def _halves(window: Window) -> tuple[Window, Window]:
    """Cut across the longer side."""
    top, left, height, width = window
    if width >= height:
        half = width // 2
        return (top, left, height, half), (top, left + half, height, width - half)
    half = height // 2
    return (top, left, half, width), (top + half, left, height - half, width)


def _of_one_owner(shapes: Shapes, window: Window) -> Coverage:
    stop_if_over()
    top, left, height, width = window
    near = clip(shapes, top, left, top + height, left + width)
    if near is None:
        return Coverage(no_runs(), np.empty(0))
    swept = sweep(ready_to_sweep(near, window), height, width, may_give_up=True)
    return _of_tangled(near, window) if len(swept.given_up) else Coverage(swept.runs, swept.shares)


def touched(shapes: Shapes, window: Window) -> np.ndarray:
    """The `union` of the cells that share some area with an owner."""
    _, _, height, width = window
    found = [union(fractions(some, window).runs, (height, width)) for some in portions_of_shapes(shapes, window, OWNER)]
    return np.concatenate([no_runs(), *found])


def with_whole(covered: Coverage, whole: np.ndarray, shape: tuple[int, int]) -> Coverage:
    """The coverage, with a share of 1 in the cells of the `union` named `whole`. The runs are in no order."""
    if not len(whole):
        return covered
    order = sorting_order(covered.runs, shape)
    runs, shares = covered.runs[order], covered.shares[order]
    rest = without(runs, whole)
    return joined([Coverage(rest, shares[runs_before(runs, rest, shape)]), Coverage(whole, np.ones(len(whole)))])


def joined(parts: Sequence[Coverage]) -> Coverage:
    return Coverage(np.concatenate([part.runs for part in parts]), np.concatenate([part.shares for part in parts]))


@kernel
def ring_sizes(points: np.ndarray, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The float64 area that each path encloses, by the shoelace formula and without a sign, and its length.

    Both are in the unit of `points`. The area means nothing for a path that is no ring.
    """
    areas = np.empty(len(paths))
    lengths = np.empty(len(paths))
    for path in range(len(paths)):
        # Measuring from the first vertex keeps the digits of a small ring that lies far from the origin.
        origin = vertex(points, paths[path, FIRST])
        last_x = last_y = twice_area = length = 0.0
        for i in range(paths[path, FIRST] + 1, paths[path, STOP]):
            point = vertex(points, i)
            x = point.x - origin.x
            y = point.y - origin.y
            twice_area += last_x * y - x * last_y
            length += math.sqrt((x - last_x) ** 2 + (y - last_y) ** 2)
            last_x, last_y = x, y
        areas[path] = abs(twice_area) / 2
        lengths[path] = length
    return areas, lengths
