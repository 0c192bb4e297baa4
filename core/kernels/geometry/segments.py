"""Loose straight segments in a plane: which is closest to a point, where they cross, and what they enclose.

Segments are a float64 array of shape (n, 2, 2) or (n, 2, 3), with the x, y and perhaps z of both their ends. A point is
a segment from itself to itself. A *share* tells a place on a segment, from 0 at its start to 1 at its end.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from .metric import IDENTITY, closest_place
from .rtree import boxes_meeting, tree_of, z_order
from .shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, Point, Segment, X, Y

_AT_END = 1e-9  # As a share. A crossing that is this near to an end lies on it.
_PARALLEL = 1e-9  # A sine.


class Closest(NamedTuple):
    """For each of some points."""

    segments: np.ndarray  # Indexes.
    shares: np.ndarray
    distances: np.ndarray


class Crossings(NamedTuple):
    """For each place where one of some other segments meets one of an index."""

    others: np.ndarray
    other_shares: np.ndarray
    segments: np.ndarray
    shares: np.ndarray


class SegmentIndex:
    """Any thread may ask it. Z is ignored."""

    def __init__(self, segments: np.ndarray) -> None:
        flat = _flat(segments)
        boxes = np.hstack([np.minimum(flat[:, 0], flat[:, 1]), np.maximum(flat[:, 0], flat[:, 1])])
        self._order = z_order(boxes, np.zeros(len(boxes), np.uint8))
        self._segments, self._tree = flat[self._order], tree_of(boxes[self._order])

    def around(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The indexes of the segments whose boxes meet the one between two corners, in order."""
        found = np.empty(len(self._order), np.int64)
        count = boxes_meeting(self._tree, 0, len(found), (low[X], low[Y], high[X], high[Y]), found)
        return np.sort(self._order[found[:count]])

    def closest(self, points: np.ndarray) -> Closest:
        """There must be a segment."""
        found, shares, distances = _closest(self._tree, self._segments, _flat(points))
        return Closest(self._order[found], shares, distances)

    def crossings(self, others: np.ndarray) -> Crossings:
        """Also where they only touch, unless they are parallel."""
        found, found_shares, own, shares = _crossings(self._tree, self._segments, _flat(others)).T
        return Crossings(found.astype(np.int64), found_shares, self._order[own.astype(np.int64)], shares)

    def encloses(self, points: np.ndarray) -> np.ndarray:
        """A bool for each point, by the even-odd rule. The segments must make up closed rings."""
        return _encloses(self._tree, self._segments, _flat(points))


def _flat(coordinates: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(coordinates[..., :2], np.float64)


def segments_of(path: np.ndarray) -> np.ndarray:
    """Those between its vertices."""
    return np.stack([path[:-1], path[1:]], axis=1)


def lengths_of(segments: np.ndarray) -> np.ndarray:
    return np.hypot(segments[:, 1, X] - segments[:, 0, X], segments[:, 1, Y] - segments[:, 0, Y])


def places_on(segments: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A row for each segment. At its ends, it is exactly those."""
    starts, ends = segments[:, 0], segments[:, 1]
    return np.where(shares[:, None] == 1, ends, starts + shares[:, None] * (ends - starts))


def cut(segments: np.ndarray, indexes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pieces in order, after cutting each `segments[indexes[i]]` at `shares[i]`, and the segment of each piece."""
    is_inner = (shares > _AT_END) & (shares < 1 - _AT_END)
    if not is_inner.any():
        return segments, np.arange(len(segments))
    origins = np.concatenate([np.arange(len(segments)), indexes[is_inner]])
    starts = np.concatenate([np.zeros(len(segments)), shares[is_inner]])
    order = np.lexsort((starts, origins))
    origins, starts = origins[order], starts[order]
    is_new = (np.diff(origins, prepend=-1) != 0) | (np.diff(starts, prepend=0) > _AT_END)
    origins, starts = origins[is_new], starts[is_new]
    ends = np.where(np.diff(origins, append=-1) == 0, np.roll(starts, -1), 1.0)
    whole = segments[origins]
    return np.stack([places_on(whole, starts), places_on(whole, ends)], axis=1), origins


@inlined
def _segment(segments: np.ndarray, i: int) -> Segment:
    return Segment(Point(segments[i, 0, X], segments[i, 0, Y]), Point(segments[i, 1, X], segments[i, 1, Y]))


@kernel
def _closest(tree: np.ndarray, segments: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of `Closest`, by branch and bound (Roussopoulos, Kelley and Vincent, 1995)."""
    found = np.zeros(len(points), np.int64)
    shares, distances = np.zeros(len(points)), np.empty(len(points))
    pending = np.empty(128, np.int64)  # At most one node waits for each level of the tree.

    def squared_gap(node: int, point: Point) -> float:
        across = max(tree[node, LOW_X] - point.x, point.x - tree[node, HIGH_X], 0.0)
        up = max(tree[node, LOW_Y] - point.y, point.y - tree[node, HIGH_Y], 0.0)
        return float(across * across + up * up)

    for i in range(len(points)):
        point = Point(points[i, X], points[i, Y])
        least = np.inf
        pending[0], count = 1, 1
        while count:
            count -= 1
            node = pending[count]
            if squared_gap(node, point) >= least:
                continue
            if node < len(segments):
                nearer = 2 * node + int(squared_gap(2 * node + 1, point) < squared_gap(2 * node, point))
                pending[count], pending[count + 1] = nearer ^ 1, nearer
                count += 2
                continue
            squared, share, _, _ = closest_place(_segment(segments, node - len(segments)), point, IDENTITY)
            if squared < least:
                least, found[i], shares[i] = squared, node - len(segments), share
        distances[i] = math.sqrt(least)
    return found, shares, distances


@kernel
def _crossings(tree: np.ndarray, segments: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A float64 row with the four fields of `Crossings` for each, in the order of the others."""
    near = np.empty(len(segments), np.int64)
    rows = np.empty((1, 4))
    count = 0
    for i in range(len(others)):
        start, end = _segment(others, i)
        across, up = end.x - start.x, end.y - start.y
        slack = _AT_END * (abs(across) + abs(up))
        low_x, high_x = min(start.x, end.x) - slack, max(start.x, end.x) + slack
        low_y, high_y = min(start.y, end.y) - slack, max(start.y, end.y) + slack
        for k in range(boxes_meeting(tree, 0, len(segments), (low_x, low_y, high_x, high_y), near)):
            own_start, own_end = _segment(segments, near[k])
            own_across, own_up = own_end.x - own_start.x, own_end.y - own_start.y
            turn = across * own_up - up * own_across
            if abs(turn) <= _PARALLEL * math.hypot(across, up) * math.hypot(own_across, own_up):
                continue
            share = ((own_start.x - start.x) * own_up - (own_start.y - start.y) * own_across) / turn
            own_share = ((own_start.x - start.x) * up - (own_start.y - start.y) * across) / turn
            if max(abs(share - 0.5), abs(own_share - 0.5)) <= 0.5 + _AT_END:
                if count == len(rows):
                    rows = np.concatenate((rows, rows))
                rows[count, 0], rows[count, 1] = i, min(max(share, 0.0), 1.0)
                rows[count, 2], rows[count, 3] = near[k], min(max(own_share, 0.0), 1.0)
                count += 1
    return rows[:count]


@kernel
def _encloses(tree: np.ndarray, segments: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether a ray from each point crosses an odd number of the segments (Shimrat, 1962)."""
    near = np.empty(len(segments), np.int64)
    is_inside = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y = points[i, X], points[i, Y]
        for k in range(boxes_meeting(tree, 0, len(segments), (x, y, np.inf, y), near)):
            start, end = _segment(segments, near[k])
            if (start.y > y) != (end.y > y):
                is_inside[i] ^= start.x + (y - start.y) * (end.x - start.x) / (end.y - start.y) > x
    return is_inside
