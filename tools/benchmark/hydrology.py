"""How water runs over a DEM that fits in memory. It shares no code with the engine, which it is there to judge.

Heights are float64 arrays with NaN for missing cells. A cell goes by its index in the flattened array.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import ndimage

OUT = -1  # Stands for a cell beyond the DEM.
_NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


class Flood(NamedTuple):
    filled: np.ndarray  # The heights with every pit filled to its rim.
    reached_from: np.ndarray  # For each cell, the neighbour by which the flood came; OUT on the edge and in voids.


def flood(heights: np.ndarray) -> Flood:
    """Let water rise from the DEM's edge and from its voids, through all eight neighbours (a priority flood)."""
    height, width = heights.shape
    is_valid = ~np.isnan(heights)
    is_inner = ndimage.binary_erosion(is_valid, np.ones((3, 3)))
    filled = heights.ravel().tolist()
    is_waiting = is_inner.ravel().tolist()
    reached_from = [OUT] * heights.size
    arrivals = count()  # Among equal heights the earlier goes first, so a flat drains by the shortest way.
    front = [(filled[cell], next(arrivals), cell) for cell in np.flatnonzero(is_valid & ~is_inner).tolist()]
    heapq.heapify(front)
    while front:
        level, _, cell = heapq.heappop(front)
        for down, across in _NEIGHBOURS:
            # A step that wraps round the side of the grid lands on its edge, which is never waiting.
            neighbour = cell + down * width + across
            if 0 <= neighbour < heights.size and is_waiting[neighbour]:
                is_waiting[neighbour] = False
                filled[neighbour] = max(filled[neighbour], level)
                reached_from[neighbour] = cell
                heapq.heappush(front, (filled[neighbour], next(arrivals), neighbour))
    return Flood(np.reshape(filled, (height, width)), np.reshape(reached_from, (height, width)))


def d8_receivers(flooded: Flood) -> np.ndarray:
    """For each square cell, the neighbour of steepest descent on the filled DEM, or on a flat the way to its outlet."""
    filled = flooded.filled
    height, width = filled.shape
    padded = np.pad(filled, 1, constant_values=np.nan)
    cells = np.arange(filled.size).reshape(filled.shape)
    receivers = flooded.reached_from.copy()
    steepest = np.zeros(filled.shape)
    for down, across in _NEIGHBOURS:
        neighbours = padded[1 + down : 1 + down + height, 1 + across : 1 + across + width]
        slopes = (filled - neighbours) / math.hypot(down, across)
        is_steeper = slopes > steepest
        steepest[is_steeper] = slopes[is_steeper]
        receivers[is_steeper] = cells[is_steeper] + down * width + across
    return np.where(flooded.reached_from == OUT, OUT, receivers)


def receivers_of(codes: np.ndarray) -> np.ndarray:
    """For each cell off the edge of a north-up raster of D8 codes, the one that it drains to, or else OUT."""
    width = codes.shape[1]
    steps = (1, width + 1, width, width - 1, -1, -width - 1, -width, -width + 1)
    cells = np.arange(codes.size).reshape(codes.shape)
    return np.select([codes == 2**turn for turn in range(len(steps))], [cells + step for step in steps], OUT)


class Walk(NamedTuple):
    cells: np.ndarray  # Each cell that a line passes through, once.
    steps: np.ndarray  # A row for each distinct step of a line: the cell that it leaves and the one that it enters.


def walk(lines: Iterable[np.ndarray], shape: tuple[int, int]) -> Walk:
    """Each line has a row of fractional column and row for each vertex."""
    height, width = shape
    cells: set[int] = set()
    steps: set[tuple[int, int]] = set()
    for vertices in lines:
        columns, rows = _cells_along(vertices).T
        is_inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        visited = np.where(is_inside, rows * width + columns, OUT).tolist()
        cells.update(visited)
        steps.update(step for step in zip(visited, visited[1:]) if OUT not in step and step[0] != step[1])
    return Walk(np.array(sorted(cells - {OUT}), int), np.array(sorted(steps), int).reshape(-1, 2))


def _cells_along(vertices: np.ndarray) -> np.ndarray:
    """The column and row of the middle of each piece into which the sides of the cells cut a line, in order."""
    middles = []
    for start, end in zip(vertices, vertices[1:]):
        cuts = [np.array([0.0, 1.0])]  # As shares of the way.
        for first, last in zip(start, end):
            if first != last:
                sides = np.arange(math.ceil(min(first, last)), math.floor(max(first, last)) + 1)
                cuts.append((sides - first) / (last - first))
        shares = np.unique(np.concatenate(cuts))
        middles.append(start + np.outer((shares[:-1] + shares[1:]) / 2, end - start))
    return np.floor(np.concatenate(middles)).astype(int)
