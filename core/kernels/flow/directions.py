"""Where each cell drains to: the neighbour with the steepest slope, which is D8 (O'Callaghan and Mark, 1984)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned
from ..geometry.metric import SampledMetric, jacobian_at, metres_between
from ..geometry.shapes import Point
from ..jit import inlined, kernel

NEIGHBOURS = 8
OUTLET, MISSING, LEVEL = range(NEIGHBOURS, NEIGHBOURS + 3)  # A cell is LEVEL if it is no outlet and none is lower.
_SLIGHTEST_SLOPE = 1e-300  # That off the DEM, which any lower neighbour beats.
_SHARING_COLUMNS = 8  # Where lengths change along a row, so many cells go by the same.


class StepLengths(NamedTuple):
    """From the centre of each cell in a window to those of its neighbours. They do not depend on the window."""

    metres: np.ndarray  # By row, by span of columns, and by way.
    columns: np.ndarray  # Where each span begins in the window, and where the last one ends.

    @staticmethod
    def of(metric: SampledMetric, moves: np.ndarray, window: tuple[int, int, int, int]) -> StepLengths:
        top, left, height, width = window
        borders = np.array([left, left + width])
        if metric.knots.shape[1] > 1:
            borders = np.arange(left // _SHARING_COLUMNS, -(-(left + width) // _SHARING_COLUMNS) + 1) * _SHARING_COLUMNS
        metres = _step_metres(metric, moves, np.arange(top, top + height) + 0.5, (borders[:-1] + borders[1:]) / 2)
        return StepLengths(metres, (borders - left).clip(0, width))


@kernel
def _step_metres(metric: SampledMetric, moves: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The length of each move from each of the fractional rows and columns, by the Jacobian halfway."""
    metres = np.empty((len(rows), len(columns), NEIGHBOURS))
    for i in range(len(rows)):
        for j in range(len(columns)):
            for way in range(NEIGHBOURS):
                move = Point(float(moves[way, 1]), float(moves[way, 0]))
                jacobian = jacobian_at(metric, Point(columns[j] + move.x / 2, rows[i] + move.y / 2))
                east, north = metres_between(Point(0.0, 0.0), move, jacobian)
                metres[i, j, way] = math.sqrt(east * east + north * north)
    return metres


@kernel
def steepest(heights: np.ndarray, moves: np.ndarray, lengths: StepLengths) -> np.ndarray:
    """The ways of all but the outermost cells, for which `lengths` must be. Minus infinity is a missing height.

    A cell without a lower neighbour is an OUTLET beside a missing one. Of equal slopes, the first way counts.
    """
    height, width = heights.shape[0] - 2, heights.shape[1] - 2
    ways = np.empty((height, width), np.uint8)
    # A row's entries are all as wide as a slope, so that the loops over them are vectorised.
    per_metre = np.empty((NEIGHBOURS, width))
    slopes = np.empty(width)
    found = np.empty(width, np.int64)
    for row in range(height):
        _spread_over_row(lengths, row, per_metre)
        here = heights[row + 1, 1:]
        for column in range(unsigned(0), unsigned(width)):
            slopes[column] = 0.0
            found[column] = LEVEL
        for way in range(NEIGHBOURS):
            there, own_per_metre = heights[row + 1 + moves[way, 0], 1 + moves[way, 1] :], per_metre[way]
            for column in range(unsigned(0), unsigned(width)):
                slope = (np.float64(here[column]) - there[column]) * own_per_metre[column]
                is_missing = there[column] == -np.inf
                slope = _SLIGHTEST_SLOPE if is_missing else slope
                steepest_yet, its_way = slopes[column], found[column]
                this_way = OUTLET if is_missing else way
                found[column] = this_way if slope > steepest_yet else its_way
                slopes[column] = slope if slope > steepest_yet else steepest_yet
        own = ways[row]
        for column in range(unsigned(0), unsigned(width)):
            way = found[column]
            own[column] = MISSING if here[column] == -np.inf else way
    return ways


@inlined
def _spread_over_row(lengths: StepLengths, row: int, per_metre: np.ndarray) -> None:
    """Write 1 over each length, by way and column, unless that of the row above is the same."""
    for span in range(len(lengths.columns) - 1):
        for way in range(NEIGHBOURS):
            metres = lengths.metres[row, span, way]
            if row == 0 or metres != lengths.metres[row - 1, span, way]:
                for column in range(unsigned(lengths.columns[span]), unsigned(lengths.columns[span + 1])):
                    per_metre[way, column] = 1 / metres


@kernel
def downstream_cells(ways: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each of the flat `ways` the int32 cell that it drains to, or itself. `steps` has what to add, by way."""
    downstream = np.empty(len(ways), np.int32)
    for cell in range(len(ways)):
        downstream[cell] = cell + steps[ways[cell]]
    return downstream


@kernel
def lengths_of(ways: np.ndarray, lengths: StepLengths) -> np.ndarray:
    """For each cell, the metres to the one that it drains to, or 0."""
    metres = np.empty(ways.shape)
    of_way = np.zeros(LEVEL + 1)
    for row in range(len(ways)):
        for span in range(len(lengths.columns) - 1):
            for way in range(NEIGHBOURS):
                of_way[way] = lengths.metres[row, span, way]
            for column in range(unsigned(lengths.columns[span]), unsigned(lengths.columns[span + 1])):
                metres[row, column] = of_way[ways[row, column]]
    return metres
