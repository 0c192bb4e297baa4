"""Polygons as runs. Inside is even-odd within a part and the union of an owner's parts, so any geometry has one."""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel
from .runs import END, ID, ROW, START, union
from .shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes

NOISE = 1e-11  # Coverage this near to 0 or 1 is rounding.
_NEARBY = 1e-10
_X0, _Y0, _X1, _Y1, _SLOPE = range(5)
Box = tuple[int, int, int, int]  # Top, left, height and width.


def centres(shapes: Shapes, window: Box) -> np.ndarray:
    """The cells whose centre is inside. A centre on an edge goes to the polygon left of or below it, as in GDAL."""
    edges, parts, owners = _edges(shapes.points, shapes.paths, *window)
    crossings = _crossings(edges, parts, len(owners), *window)
    crossings.sort()
    runs = _pair(crossings, owners, window[3])
    return union(runs, window[2:]) if (owners[1:] == owners[:-1]).any() else runs


def fractions(shapes: Shapes, window: Box) -> tuple[np.ndarray, np.ndarray]:
    """The cells that share some area with an owner, and the exact share of each run's cells."""
    edges, parts, owners = _edges(shapes.points, shapes.paths, *window)
    edges[:, :_SLOPE] -= (window[1], window[0]) * 2
    order = np.argsort(edges[:, _Y0])
    order = order[np.argsort(owners[parts[order]].astype(np.min_scalar_type(owners.max(initial=0))), kind="stable")]
    edges, parts = edges.take(order, axis=0), parts.take(order)
    capacity = 8 * len(edges) + 8 * window[2]
    while True:
        runs, weights = np.empty((capacity, 4), np.int32), np.empty(capacity)
        count = _sweep(edges, parts, owners, window[2], window[3], runs, weights)
        if count <= capacity:
            return runs[:count], weights[:count]
        capacity = count


@kernel
def _edges(
    points: np.ndarray, paths: np.ndarray, top: int, left: int, height: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges that span some of the window's rows, each pointing down; their parts from 0; the parts' owners."""
    edges, parts, owners = np.empty((len(points), 5)), np.empty(len(points), np.int64), np.empty(len(paths), np.int64)
    count, part, previous = 0, -1, OPEN
    for path in range(len(paths)):
        if paths[path, PART] == OPEN:
            continue
        if paths[path, PART] != previous:
            part, previous = part + 1, paths[path, PART]
            owners[part] = paths[path, OWNER]
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            # Two polygons then compute the same crossings on an edge that they share.
            upper, lower = (i, i + 1) if points[i, 1] < points[i + 1, 1] else (i + 1, i)
            x0, y0, x1, y1 = points[upper, 0], points[upper, 1], points[lower, 0], points[lower, 1]
            if y0 < y1 and y1 > top and y0 < top + height:
                edges[count, _X0], edges[count, _Y0], edges[count, _X1], edges[count, _Y1] = x0, y0, x1, y1
                edges[count, _SLOPE], parts[count] = (x1 - x0) / (y1 - y0), part
                count += 1
    return edges[:count], parts[:count], owners[: part + 1]


@kernel
def _crossings(
    edges: np.ndarray, parts: np.ndarray, part_count: int, top: int, left: int, height: int, width: int
) -> np.ndarray:
    """A sortable key (row, part, first column to the right) wherever an edge crosses a row of centres."""
    total = 0
    for i in range(len(edges)):
        total += math.ceil(min(edges[i, _Y1], top + height) - 0.5) - math.ceil(max(edges[i, _Y0], top) - 0.5)
    keys, count = np.empty(total, np.int64), 0
    for i in range(len(edges)):
        x0, y0, x1, y1 = edges[i, _X0], edges[i, _Y0], edges[i, _X1], edges[i, _Y1]
        for row in range(math.ceil(max(y0, top) - 0.5), math.ceil(min(y1, top + height) - 0.5)):
            x = x0 + (row + 0.5 - y0) * (x1 - x0) / (y1 - y0)
            column = math.floor(min(max(x + 0.5, left), left + width)) - left
            keys[count] = ((row - top) * part_count + parts[i]) * (width + 1) + column
            count += 1
    return keys


@kernel
def _pair(crossings: np.ndarray, owners: np.ndarray, width: int) -> np.ndarray:
    runs, count = np.empty((len(crossings) // 2, 4), np.int32), 0
    for i in range(0, len(crossings), 2):
        length = crossings[i + 1] - crossings[i]
        if length:
            line, start = crossings[i] // (width + 1), crossings[i] % (width + 1)
            runs[count, ROW], runs[count, START], runs[count, END] = line // len(owners), start, start + length
            runs[count, ID] = owners[line % len(owners)]
            count += 1
    return runs[:count]


@kernel
def _sweep(
    edges: np.ndarray,
    parts: np.ndarray,
    owners: np.ndarray,
    height: int,
    width: int,
    runs: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Cut each owner into slabs in which no edge begins, ends or crosses another, and add up their trapezoids.

    Returns the number of runs, which may be more than fitted.
    """
    active, spans = np.empty(len(edges), np.int64), np.empty((len(edges), 2))
    odd, steps = np.zeros(len(owners), np.bool_), np.zeros(width + 2)
    count = waiting = 0
    while waiting < len(edges):
        owner, stop = owners[parts[waiting]], waiting
        while stop < len(edges) and owners[parts[stop]] == owner:
            stop += 1
        y, size, low, high = max(edges[waiting, _Y0], 0.0), 0, width, 0
        while y < height and (size or waiting < stop):
            row = int(y)
            while waiting < stop and edges[waiting, _Y0] <= y:
                active[size], size, waiting = waiting, size + 1, waiting + 1
            floor = min(row + 1.0, edges[waiting, _Y0]) if waiting < stop else row + 1.0
            for k in range(size):
                floor = min(floor, edges[active[k], _Y1])
            floor = _order_slab(edges, active, spans, size, y, floor)
            depth = 0
            for k in range(size):
                part = parts[active[k]]
                odd[part] = not odd[part]
                depth += 1 if odd[part] else -1
                if depth == odd[part]:  # The first part is entered, or the last one left.
                    first, last = _deposit(steps, spans[k, 0], spans[k, 1], floor - y if depth else y - floor)
                    low, high = min(low, first), max(high, last)
            y, remaining = floor, 0
            for k in range(size):
                active[remaining] = active[k]
                remaining += edges[active[k], _Y1] > y
            size = remaining
            if not size:
                y = edges[waiting, _Y0] if waiting < stop else height
            if y >= row + 1:
                count = _emit_row(steps, low, high, row, owner, runs, weights, count)
                low, high = width, 0
        waiting = stop
    return count


@kernel
def _order_slab(edges: np.ndarray, active: np.ndarray, spans: np.ndarray, size: int, y: float, floor: float) -> float:
    """Sort the active edges from left to right, and raise the slab's floor until none crosses another."""
    while True:
        for k in range(size):
            edge, place = active[k], k
            upper = edges[edge, _X0] + (y - edges[edge, _Y0]) * edges[edge, _SLOPE]
            lower = edges[edge, _X0] + (floor - edges[edge, _Y0]) * edges[edge, _SLOPE]
            if floor == edges[edge, _Y1]:
                lower = edges[edge, _X1]
            while place and spans[place - 1, 0] + spans[place - 1, 1] > upper + lower:
                active[place], spans[place, 0], spans[place, 1] = (
                    active[place - 1],
                    spans[place - 1, 0],
                    spans[place - 1, 1],
                )
                place -= 1
            active[place], spans[place, 0], spans[place, 1] = edge, upper, lower
        crossing = floor
        for k in range(size - 1):
            upper, lower = spans[k, 0] - spans[k + 1, 0], spans[k, 1] - spans[k + 1, 1]
            if max(upper, lower) > _NEARBY:
                at = y + (floor - y) * upper / (upper - lower)
                if y + _NEARBY < at < floor - _NEARBY:
                    crossing = min(crossing, at)
        if crossing == floor:
            return floor
        floor = crossing


@kernel
def _deposit(steps: np.ndarray, upper: float, lower: float, height: float) -> tuple[int, int]:
    """Add the area right of a piece of edge to `steps`, whose running sum is the row's coverage.

    Returns the first and last entry touched.
    """
    width, left, right = len(steps) - 2, min(upper, lower), max(upper, lower)
    first, last = int(min(max(left, 0.0), width)), int(min(max(right, 0.0), width))
    if right <= 0 or (first == last and left >= 0):
        middle = min(max((left + right) / 2 - first, 0.0), 1.0)
        steps[first] += height * (1 - middle)
        steps[first + 1] += height * middle
        return first, last + 1
    per_column = height / (right - left)
    steps[0] += per_column * max(-left, 0.0)
    for column in range(first, min(last + 1, width)):
        start, end = max(left, column), min(right, column + 1)
        middle = (start + end) / 2 - column
        steps[column] += per_column * (end - start) * (1 - middle)
        steps[column + 1] += per_column * (end - start) * middle
    return first, last + 1


@kernel
def _emit_row(
    steps: np.ndarray, low: int, high: int, row: int, owner: int, runs: np.ndarray, weights: np.ndarray, count: int
) -> int:
    """Turn a row's steps into runs of equal coverage, and clear them."""
    width, total, current, start = len(steps) - 2, 0.0, 0.0, 0
    for column in range(low, high + 1):
        if steps[np.uintp(column)] == 0 and column < min(high, width):
            continue
        total += steps[column]
        steps[column] = 0
        share = 0.0 if total < NOISE or column >= min(high + 1, width) else 1.0 if total > 1 - NOISE else total
        if share != current or column == high:
            if current:
                if count < len(runs):
                    runs[count, ROW], runs[count, START], runs[count, END], runs[count, ID] = row, start, column, owner
                    weights[count] = current
                count += 1
            current, start = share, column
    return count
