"""Where the ends of lines touch lines. Coordinates are in cells, and Z is the position, as in `network`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..geometry.metric import IDENTITY, blend, closest_place
from ..geometry.shapes import FIRST, STOP, Segment, Shapes, X, Y, Z, vertex
from ..jit import inlined, kernel
from ..union_find import join_roots, root_of

_CROWD = 16  # An end or a segment that has touched other lines so often is *crowded*.


class Touches(NamedTuple):
    """An entry for each pair of an end and a segment."""

    ends: np.ndarray
    positions: np.ndarray  # The nearest on the segment.
    gaps: np.ndarray  # In cells.


class _Ends(NamedTuple):
    """Sorted by row and then by x."""

    points: np.ndarray
    paths: np.ndarray
    tolerances: np.ndarray
    first_in_row: np.ndarray  # It has one entry more than the rows.


def touches(lines: Shapes, ends: np.ndarray, end_paths: np.ndarray, tolerances: np.ndarray, height: int) -> Touches:
    """An entry for each pair of an end, by its index, and a segment within its tolerance, in the order of the segments.

    `ends` has a row (x, y) for each end, and `end_paths` the index of its path. Those that are not in the grid's rows
    are passed over. So is a segment that has the end as a vertex.

    Where many lines end in one spot, the pairs would grow with the square of their number. So a crowded end and a
    crowded segment are left out if other pairs already connect their paths. Which those are follows the coordinates,
    and not the order of the paths.
    """
    rows = np.floor(ends[:, Y])
    by_row = np.lexsort((ends[:, Y], ends[:, X], rows))
    first_in_row = np.searchsorted(rows[by_row], np.arange(height + 1))
    sorted_ends = _Ends(ends[by_row], end_paths[by_row], tolerances[by_row], first_in_row)
    networks = np.arange(len(lines.paths), dtype=np.int32)
    skips = np.arange(1, len(ends) + 1)
    widest = float(tolerances.max(initial=0.0))
    pairs = _touches(lines, _by_coordinates(lines), sorted_ends, widest, networks, skips)
    segments, found, positions, gaps = pairs.T
    order = np.argsort(segments, kind="stable")
    return Touches(by_row[found[order].astype(np.int64)], positions[order], gaps[order])


@kernel
def _touches(
    lines: Shapes, order: np.ndarray, sorted_ends: _Ends, widest: float, networks: np.ndarray, skips: np.ndarray
) -> np.ndarray:
    """As `touches`, for the paths in the given order, as float64 rows (segment's first vertex, end, position, gap).

    `widest` is the largest tolerance. The other two arrays change in place. `networks` holds the paths that the pairs
    so far connect, as disjoint sets. The ends from `k` to before `skips[k]` are in one network, and all are crowded if
    `k` is.
    """
    points, paths = lines
    ends, end_paths, tolerances, first_in_row = sorted_ends
    pairs = []
    end_counts = np.zeros(len(ends), np.int64)

    def is_crowded_in(k: int, network: int) -> bool:
        return bool(end_counts[k] >= _CROWD and root_of(networks, end_paths[k]) == network)

    def past_crowd(first: int, stop: int, network: int) -> int:
        """The first end from `first` on that is not a crowded one of the network, or any number from `stop` on."""
        past = first
        while past < stop and is_crowded_in(past, network):
            past = skips[past]
        while first < past:
            following = skips[first]
            skips[first] = past
            first = following
        return past

    height = len(first_in_row) - 1
    for path in order:
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            segment = Segment(vertex(points, i), vertex(points, i + 1))
            segment_count = 0
            top = max(min(segment.start.y, segment.end.y) - widest, 0.0)
            bottom = min(max(segment.start.y, segment.end.y) + widest, height - 1.0)
            for row in range(math.floor(top), math.floor(bottom) + 1):
                left, right = _x_between(segment, row - widest, row + 1 + widest)
                stop = first_in_row[row + 1]
                k = _first_end_from(ends, first_in_row[row], stop, left - widest)
                while k < stop and ends[k, X] <= right + widest:
                    if segment_count >= _CROWD and is_crowded_in(k, root_of(networks, path)):
                        k = past_crowd(k, stop, root_of(networks, path))
                        continue
                    end = vertex(ends, k)
                    closest = closest_place(segment, end, IDENTITY)
                    if closest.squared_metres <= tolerances[k] ** 2 and end not in (segment.start, segment.end):
                        position = blend(points[i, Z], points[i + 1, Z], closest.along)
                        pairs.append((float(i), float(k), position, math.sqrt(closest.squared_metres)))
                        if end_paths[k] != path:
                            end_counts[k] += 1
                            segment_count += 1
                            join_roots(networks, root_of(networks, path), root_of(networks, end_paths[k]))
                    k += 1
    return np.array(pairs) if pairs else np.empty((0, 4))


@inlined
def _x_between(segment: Segment, top: float, bottom: float) -> tuple[float, float]:
    """The lowest and the highest x that a segment has between two heights, which it must reach."""
    start, end = segment
    if start.y == end.y:
        return min(start.x, end.x), max(start.x, end.x)
    at_top = blend(start.x, end.x, min(max((top - start.y) / (end.y - start.y), 0.0), 1.0))
    at_bottom = blend(start.x, end.x, min(max((bottom - start.y) / (end.y - start.y), 0.0), 1.0))
    return min(at_top, at_bottom), max(at_top, at_bottom)


@inlined
def _first_end_from(ends: np.ndarray, first: int, stop: int, x: float) -> int:
    """The first of `ends[first:stop]`, which are sorted by x, that is not left of `x`; `stop` if all are."""
    while first < stop:
        middle = (first + stop) // 2
        if ends[middle, X] < x:
            first = middle + 1
        else:
            stop = middle
    return first


def _by_coordinates(lines: Shapes) -> np.ndarray:
    """The indexes that sort the paths by the sums of their x and of their y."""
    sum_x, sum_y = (np.add.reduceat(lines.points[:, axis], lines.paths[:, FIRST]) for axis in (X, Y))
    return np.lexsort((sum_y, sum_x))
