"""Measuring in metres on a grid. Coordinates are in cells.

A *Jacobian* turns a difference in columns and rows into metres. It may change from place to place, as it does on
latitude and longitude, and the grid's *metric* tells what it is where. A distance is measured by the Jacobian halfway.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from .shapes import (
    FIRST,
    STOP,
    Point,
    Segment,
    vertex,
)

# A *doubt* is the share by which one Jacobian may be off across some cells: the metric's drift times their number.
MOST_DOUBT = 0.1  # Up to here, changes of scale from cell to cell can be taken to add up.


class SampledMetric(NamedTuple):
    """The Jacobians at evenly spaced knots of the grid, for a kernel to interpolate."""

    # float64, rows by columns by 2 by 2. Each matrix turns (columns, rows) into metres (east, north). An axis along
    # which they do not change has one knot.
    knots: np.ndarray
    top: float  # The fractional row and column of the first knot.
    left: float
    spacing: float  # The cells from one knot to the next.
    drift: float  # The most that a length changes from one cell to the next, as a share of itself.


class Jacobian(NamedTuple):
    """The matrix that turns a difference in columns and rows into metres east and north, row by row."""

    east_per_column: float
    east_per_row: float
    north_per_column: float
    north_per_row: float


IDENTITY = Jacobian(1.0, 0.0, 0.0, 1.0)  # Measures in the unit of the coordinates.
IN_CELLS = SampledMetric(np.eye(2).reshape(1, 1, 2, 2), 0.0, 0.0, 1.0, 0.0)


class Closest(NamedTuple):
    """The place on a segment that is closest to some point."""

    squared_metres: float  # From the point.
    along: float  # From 0 at the segment's start to 1 at its end.
    east: float  # How many metres east and north of the place the point lies.
    north: float


@kernel
def jacobian_at(metric: SampledMetric, point: Point) -> Jacobian:
    """The Jacobian at a point, interpolated bilinearly between the knots. Beyond them, the outermost ones hold."""
    knots = metric.knots
    upper, lower, down = _knots_around((point.y - metric.top) / metric.spacing, knots.shape[0])
    before, after, across = _knots_around((point.x - metric.left) / metric.spacing, knots.shape[1])

    def entry(i: int, j: int) -> float:
        """The matrix's entry in row i and column j."""
        above = blend(knots[upper, before, i, j], knots[upper, after, i, j], across)
        below = blend(knots[lower, before, i, j], knots[lower, after, i, j], across)
        return blend(above, below, down)

    return Jacobian(entry(0, 0), entry(0, 1), entry(1, 0), entry(1, 1))


@inlined
def _knots_around(position: float, count: int) -> tuple[int, int, float]:
    """Of `count` knots at 0, 1, 2 and so on: the two around a position, and the share of the second."""
    held = min(max(0.0, position), count - 1.0)  # In this order, NaN becomes 0. A Jacobian at a pole may lead to it.
    before = int(held)
    after = min(before + 1, count - 1)
    return before, after, held - before


@kernel
def jacobian_towards(segment: Segment, point: Point, metric: SampledMetric) -> Jacobian:
    """The Jacobian halfway from a point to a segment, which measures that way truly although the scale changes."""
    along = closest_place(segment, point, jacobian_at(metric, point)).along
    closest = place_along(segment, along)
    halfway = Point((closest.x + point.x) / 2, (closest.y + point.y) / 2)
    return jacobian_at(metric, halfway)


@kernel
def metres_between(start: Point, end: Point, jacobian: Jacobian) -> tuple[float, float]:
    """How many metres east and north of one point another lies."""
    columns = end.x - start.x
    rows = end.y - start.y
    east = jacobian.east_per_column * columns + jacobian.east_per_row * rows
    north = jacobian.north_per_column * columns + jacobian.north_per_row * rows
    return east, north


@kernel
def closest_place(segment: Segment, point: Point, jacobian: Jacobian) -> Closest:
    """The place on a segment that is the fewest metres from a point, where one Jacobian holds for both."""
    east, north = metres_between(segment.start, segment.end, jacobian)
    point_east, point_north = metres_between(segment.start, point, jacobian)
    squared_length = east * east + north * north
    along = 0.0
    if squared_length != 0:
        projection = (point_east * east + point_north * north) / squared_length
        along = min(max(projection, 0.0), 1.0)
    gap_east = point_east - along * east
    gap_north = point_north - along * north
    return Closest(gap_east * gap_east + gap_north * gap_north, along, gap_east, gap_north)


@kernel
def metres_along_paths(points: np.ndarray, paths: np.ndarray, metric: SampledMetric) -> np.ndarray:
    """For each vertex of some `Shapes`, the length of its path up to there, by the Jacobians at the midpoints."""
    metres = np.zeros(len(points))
    for path in range(len(paths)):
        for i in range(paths[path, FIRST] + 1, paths[path, STOP]):
            start = vertex(points, i - 1)
            end = vertex(points, i)
            middle = Point((start.x + end.x) / 2, (start.y + end.y) / 2)
            east, north = metres_between(start, end, jacobian_at(metric, middle))
            metres[i] = metres[i - 1] + math.hypot(east, north)
    return metres


@kernel
def place_along(segment: Segment, share: float) -> Point:
    """The place that is a share of the way along a segment."""
    start, end = segment
    return Point(blend(start.x, end.x, share), blend(start.y, end.y, share))


@kernel
def blend(first: float, second: float, share: float) -> float:
    """The value that lies a share of the way from one value to another."""
    return float(first + share * (second - first))
