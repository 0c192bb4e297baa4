"""Conservative and bilinear resampling. Values are cubes of (band, row, column), with NaN for missing."""

from __future__ import annotations

import math

import numpy as np

from .jit import inlined, kernel

SNAP = 1e-6  # A position this near to a border or a centre is on it, so that rounding makes no slivers.
_LEAST_SHARE = 1e-12  # An overlap below this is what rounding leaves of none.
_POINT_AREA = 1e-30  # So that a piece without an area still marks its cell as having a value.

_Point = tuple[float, float]
_Quad = tuple[_Point, _Point, _Point, _Point]  # In the order of a walk around it.


@kernel
def share_out(
    values: np.ndarray,
    boxes: np.ndarray,
    corners: np.ndarray,
    window: tuple[int, int, int, int],
    last_x: float,
    keeps_totals: bool,
    result: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Add the source's cells in some patches to the cells of a window of the target that they overlap.

    A row of `boxes` is a patch's top, left, bottom and right in the cells of `values`. It holds whole cells, or a part
    of one. `corners[patch, down, across]` is the target's column and row at a corner, and the patch is bilinear
    between those. What lies beyond the column `last_x` is dropped.

    `areas` and `result` begin as zeros. The first gains each overlap, in target cells. The second is the mean by those
    areas, or with `keeps_totals` gains the overlap's share of each value. No bit depends on the window.
    """
    for patch in range(len(boxes)):
        top, left, bottom, right = boxes[patch, 0], boxes[patch, 1], boxes[patch, 2], boxes[patch, 3]
        rows, columns = math.ceil(bottom - top), math.ceil(right - left)
        part = (bottom - top) * (right - left) / (rows * columns)  # Of a source cell, in each quad.
        for down in range(rows):
            upper = _across(corners, patch, down / rows, columns)
            lower = _across(corners, patch, (down + 1) / rows, columns)
            upper_right, lower_right = _along(upper, 0), _along(lower, 0)
            for across in range(columns):
                upper_left, lower_left = upper_right, lower_right
                upper_right, lower_right = _along(upper, across + 1), _along(lower, across + 1)
                quad = (upper_left, upper_right, lower_right, lower_left)
                cell = (int(top) + down, int(left) + across)
                _share_quad(values, cell, quad, part, window, last_x, keeps_totals, result, areas)


@inlined
def _across(corners: np.ndarray, patch: int, down: float, steps: int) -> tuple[_Point, _Point]:
    """The start and the step of the line across a patch, at a share of the way down."""
    start_x = corners[patch, 0, 0, 0] * (1 - down) + corners[patch, 1, 0, 0] * down
    start_y = corners[patch, 0, 0, 1] * (1 - down) + corners[patch, 1, 0, 1] * down
    end_x = corners[patch, 0, 1, 0] * (1 - down) + corners[patch, 1, 1, 0] * down
    end_y = corners[patch, 0, 1, 1] * (1 - down) + corners[patch, 1, 1, 1] * down
    return (start_x, start_y), ((end_x - start_x) / steps, (end_y - start_y) / steps)


@inlined
def _along(line: tuple[_Point, _Point], steps: int) -> _Point:
    start, step = line
    return _snapped(start[0] + steps * step[0]), _snapped(start[1] + steps * step[1])


@inlined
def _snapped(position: float) -> float:
    whole = np.rint(position)
    return whole if abs(position - whole) < SNAP else position


@inlined
def _share_quad(
    values: np.ndarray,
    cell: tuple[int, int],
    quad: _Quad,
    part: float,
    window: tuple[int, int, int, int],
    last_x: float,
    keeps_totals: bool,
    result: np.ndarray,
    areas: np.ndarray,
) -> None:
    """As `share_out`, for the quad that a `part` of the source's `cell` has become."""
    (ax, ay), (bx, by), (cx, cy), (dx, dy) = quad
    low_x, high_x = min(ax, bx, cx, dx), max(ax, bx, cx, dx)
    low_y, high_y = min(ay, by, cy, dy), max(ay, by, cy, dy)
    signed_area = ((cx - ax) * (dy - by) - (dx - bx) * (cy - ay)) / 2
    area = max(abs(signed_area), _POINT_AREA)
    first_column, first_row = math.floor(low_x), math.floor(low_y)
    end_column, end_row = math.ceil(high_x), math.ceil(high_y)
    is_undivided = area == _POINT_AREA or (end_column - first_column == end_row - first_row == 1 and high_x <= last_x)
    if is_undivided:
        end_column, end_row = first_column + 1, first_row + 1
    is_upright = ax == dx and bx == cx and ay == by and cy == dy
    top, left, height, width = window
    for row in range(max(first_row, top), min(end_row, top + height)):
        for column in range(max(first_column, left), min(end_column, left + width)):
            right = min(column + 1.0, last_x)
            if is_undivided:
                overlap = area if low_x < last_x else 0.0
            elif is_upright:
                overlap = (min(high_x, right) - max(low_x, column)) * (min(high_y, row + 1.0) - max(low_y, row))
            else:
                overlap = _overlap(quad, float(column), right, float(row))
            if overlap > _LEAST_SHARE * min(area, 1.0):
                share = part * overlap / area
                for band in range(len(values)):
                    value = np.float64(values[band, cell[0], cell[1]])
                    if math.isnan(value):
                        continue
                    at = (band, row - top, column - left)
                    areas[at] += overlap
                    if keeps_totals:
                        result[at] += share * value
                    elif math.isinf(result[at]):
                        result[at] += value
                    else:  # A running mean leaves a level area exactly as it is.
                        result[at] += (value - result[at]) * (overlap / areas[at])


@inlined
def _overlap(quad: _Quad, left: float, right: float, top: float) -> float:
    """The area of the quad between two columns, in the row that begins at `top`."""
    a, b, c, d = quad
    first_half = _area_above(a, b, left, right, top) + _area_above(b, c, left, right, top)
    return abs(first_half + _area_above(c, d, left, right, top) + _area_above(d, a, left, right, top))


@inlined
def _area_above(start: _Point, end: _Point, left: float, right: float, top: float) -> float:
    """The part of a cell between its top and an edge. It is negative for an edge that runs leftwards."""
    from_x, to_x = min(max(start[0], left), right), min(max(end[0], left), right)
    if from_x == to_x:
        return 0.0
    slope = (end[1] - start[1]) / (end[0] - start[0])
    from_y = start[1] - top + slope * (from_x - start[0])
    to_y = start[1] - top + slope * (to_x - start[0])
    low, high = min(from_y, to_y), max(from_y, to_y)
    if high <= 0:
        return 0.0
    if low >= 1:
        return to_x - from_x
    if low >= 0 and high <= 1:
        return (to_x - from_x) * (low + high) / 2
    enters, leaves = max(low, 0.0), min(high, 1.0)
    mean_depth = ((leaves - enters) * (enters + leaves) / 2 + (high - leaves)) / (high - low)
    return (to_x - from_x) * mean_depth


@kernel
def interpolate(values: np.ndarray, columns: np.ndarray, rows: np.ndarray, result: np.ndarray) -> None:
    """Fill `result` with the bilinear value at each position, from those of the four nearest centres that have one.

    Positions count the cells of `values`. One is passed over if it is NaN, on a missing cell, or not inside the
    outermost ring of cells.
    """
    bands, height, width = values.shape
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            x, y = columns[row, column], rows[row, column]
            if not (1 <= x + SNAP < width - 1 and 1 <= y + SNAP < height - 1):
                continue
            from_centre_x, from_centre_y = _snapped(x - 0.5), _snapped(y - 0.5)
            left, top = int(from_centre_x), int(from_centre_y)
            for band in range(bands):
                own = np.float64(values[band, int(y + SNAP), int(x + SNAP)])
                if not math.isfinite(own):
                    result[band, row, column] = own
                    continue
                # Adding up differences leaves a level area exactly as it is.
                change = weights = 0.0
                for near_row in range(top, top + 2):
                    for near_column in range(left, left + 2):
                        weight = (1 - abs(near_row - from_centre_y)) * (1 - abs(near_column - from_centre_x))
                        value = values[band, near_row, near_column]
                        if weight > 0 and not math.isnan(value):
                            change += weight * (value - own)
                            weights += weight
                result[band, row, column] = own + change / weights
