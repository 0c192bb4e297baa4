"""The outline of the union of each owner's polygons, where that is beyond doubt.

This is an overlay by noding and labelling (de Berg and others, Computational Geometry, 2.3). The edges are cut wherever
they meet, and the outline is those that have a polygon on just one side. It mends nothing: an owner whose polygons
nearly meet, or leave a crack, is reported as *doubtful*.

Edge `i` leads from vertex `i` to the next. So the last vertex of a ring has none.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from ..statistics.summaries import occurring
from .metric import IDENTITY, closest_place, place_along
from .rtree import boxes_meeting, tree_of, z_order
from .shapes import (
    FIRST,
    HIGH_X,
    HIGH_Y,
    LOW_X,
    LOW_Y,
    OPEN,
    OWNER,
    PART,
    PATH_COLUMNS,
    STOP,
    Point,
    Segment,
    Shapes,
    vertex,
    vertex_counts,
)

_NO_BOX = (np.inf, np.inf, -np.inf, -np.inf)  # It meets nothing.

# In units of the width of a crack:
_CLEARANCE = 3.0  # Parts of an outline that are so far apart have no crack between them.
_ROUNDING = 1e-3  # A vertex that misses an edge by less may seem to lie on either side of it.
_FURTHEST = _ROUNDING * 2.0**48  # Larger coordinates are too coarse for that.

_SHARPEST_NOTCH = 0.45  # A cosine. The tip of a notch of less than this 63° may count as a crack.
_MOST_NEIGHBOURS = 64  # Of an edge, on average. With more, the crossings may grow with the square of the edges.
_NEITHER, _RIGHT, _LEFT, _BOTH = range(4)  # As bits, the sides of an edge that a polygon covers, with y pointing up.


class _Edges(NamedTuple):
    points: np.ndarray
    tree: np.ndarray  # With a box for each vertex.
    # For each owner and for each polygon in turn its first vertex, and last the number of vertices.
    owner_firsts: np.ndarray
    polygon_firsts: np.ndarray


def united_outlines(rings: Shapes, crack: float) -> tuple[Shapes, np.ndarray]:
    """The outlines as lines, and the doubtful owners, which get none. The rings are finite, and have no Z.

    A gap narrower than `crack` is a crack. An edge that several polygons have on the outline is there several times.
    """
    count = int(rings.paths[-1, OWNER]) + 1
    rings = _by_place(rings)
    is_doubtful = occurring(rings.paths[np.abs(rings.boxes()).max(axis=1) > _FURTHEST * crack, OWNER], count)
    cuts, is_crowded = _cuts(_edges_of(rings))
    is_doubtful[np.unique(rings.paths[:, OWNER])[is_crowded]] = True
    rings = _cut(rings, cuts).of_owners(~is_doubtful)
    if not len(rings.paths):
        return rings, np.flatnonzero(is_doubtful)

    noded = _edges_of(rings)
    first_polygons = np.searchsorted(noded.polygon_firsts, noded.owner_firsts)
    sides = _covered_sides(noded, tree_of(_polygon_boxes(rings)), first_polygons)
    is_doubtful[np.unique(rings.paths[:, OWNER])[~_are_clear(noded, sides, crack)]] = True
    is_outline = (sides == _LEFT) | (sides == _RIGHT)
    return _joined(rings, is_outline).of_owners(~is_doubtful), np.flatnonzero(is_doubtful)


def _by_place(rings: Shapes) -> Shapes:
    """Each owner's polygons, and the rings of each polygon, in the order that a tree needs."""
    starts = _polygon_starts(rings)
    ranks = np.argsort(z_order(_polygon_boxes(rings), rings.paths[starts, OWNER]))
    rank_of_ring = ranks.repeat(np.diff(starts, append=len(rings.paths)))
    return rings.select(z_order(rings.boxes(), rank_of_ring))


def _polygon_starts(rings: Shapes) -> np.ndarray:
    """The first ring of each polygon."""
    return np.flatnonzero(np.diff(rings.paths[:, PART], prepend=OPEN))


def _polygon_boxes(rings: Shapes) -> np.ndarray:
    firsts = rings.paths[_polygon_starts(rings), FIRST]
    return np.column_stack([np.minimum.reduceat(rings.points, firsts), np.maximum.reduceat(rings.points, firsts)])


def _edges_of(rings: Shapes) -> _Edges:
    points, paths = rings
    following = np.roll(points, -1, axis=0)
    boxes = np.column_stack([np.minimum(points, following), np.maximum(points, following)])
    boxes[paths[:, STOP] - 1] = _NO_BOX
    owner_starts = np.flatnonzero(np.diff(paths[:, OWNER], prepend=-1))
    firsts = (np.append(paths[starts, FIRST], len(points)) for starts in (owner_starts, _polygon_starts(rings)))
    return _Edges(points, tree_of(boxes), *firsts)


@kernel
def _cuts(edges: _Edges) -> tuple[np.ndarray, np.ndarray]:
    """Where an edge is crossed by another of its owner, or has a vertex exactly on it: float64 rows (edge, x, y).

    Also returns for each owner whether its edges have too many neighbours, in which case it lacks some cuts.
    """
    points, tree, owner_firsts, _ = edges
    cuts = []
    is_crowded = np.zeros(len(owner_firsts) - 1, np.bool_)
    near = np.empty(len(points), np.int64)
    for owner in range(len(is_crowded)):
        first, stop = owner_firsts[owner], owner_firsts[owner + 1]
        allowance = _MOST_NEIGHBOURS * (stop - first)
        for edge in range(first, stop):
            count = boxes_meeting(tree, first, stop, _box_of(tree, edge, 0.0), near)
            allowance -= count
            if allowance < 0:
                is_crowded[owner] = True
                break
            for k in range(count):
                is_cut, place = _meeting(_edge_at(points, edge), _edge_at(points, near[k]))
                if is_cut:
                    cuts.append((float(edge), place.x, place.y))
    return np.array(cuts) if cuts else np.empty((0, 3)), is_crowded


@inlined
def _meeting(edge: Segment, other: Segment) -> tuple[bool, Point]:
    """Whether the other crosses the edge or starts on it, between the edge's ends, and where.

    A crossing has the same bits whichever of the two comes first, and whichever way they point.
    """
    one, two = _rising(edge), _rising(other)
    if _leftness(one, other.start) == 0:
        return one.start < other.start < one.end, other.start
    if two < one:
        one, two = two, one
    from_start, from_end = _leftness(two, one.start), _leftness(two, one.end)
    crosses = from_start * from_end < 0 and _leftness(one, two.start) * _leftness(one, two.end) < 0
    if not crosses:
        return False, edge.start
    x, y = place_along(one, from_start / (from_start - from_end))
    # Rounding must not bend an edge that runs along an axis, or a vertex further on would no longer lie on it.
    return True, Point(two.start.x if two.start.x == two.end.x else x, two.start.y if two.start.y == two.end.y else y)


def _cut(rings: Shapes, cuts: np.ndarray) -> Shapes:
    """With a further vertex for each row (edge, x, y) of `cuts`, and without repeated vertices."""
    edges, places = cuts[:, 0].astype(np.int64), cuts[:, 1:]
    order = np.lexsort((np.abs(places - rings.points[edges]).sum(axis=1), edges))
    points = np.insert(rings.points, edges[order] + 1, places[order], axis=0)
    firsts = rings.paths[:, FIRST] + np.searchsorted(edges[order], rings.paths[:, FIRST])
    is_new = np.append(True, (points[1:] != points[:-1]).any(axis=1))
    is_new[firsts] = True
    paths = rings.paths.copy()
    paths[:, FIRST] = np.cumsum(is_new)[firsts] - 1
    paths[:, STOP] = np.append(paths[1:, FIRST], is_new.sum())
    return Shapes(points[is_new], paths)


@kernel
def _covered_sides(edges: _Edges, polygon_tree: np.ndarray, first_polygons: np.ndarray) -> np.ndarray:
    """For each vertex, the sides of its edge that the owner's polygons cover. The edges meet only at their ends.

    Each polygon is asked by the parity of its crossings with a ray along x from the edge's middle (Shimrat, 1962). The
    answer is _NEITHER for an edge that one polygon has twice, and for a vertex without an edge.

    `first_polygons` has the first polygon of each owner, and last the number of polygons.
    """
    points, tree, owner_firsts, polygon_firsts = edges
    sides = np.full(len(points), _NEITHER, np.int8)
    polygons = np.empty(len(polygon_firsts), np.int64)
    near = np.empty(len(points), np.int64)

    def sides_covered_by(polygon: int, edge: Segment, middle: Point) -> tuple[int, int]:
        """And how often the polygon has this edge."""
        ray = (middle.x, middle.y, np.inf, middle.y)
        is_inside = False
        copies = 0
        for k in range(boxes_meeting(tree, polygon_firsts[polygon], polygon_firsts[polygon + 1], ray, near)):
            other = _edge_at(points, near[k])
            if _rising(other) == _rising(edge):
                copies += 1
            elif (other.start.y > middle.y) != (other.end.y > middle.y):
                is_inside ^= (_leftness(other, middle) > 0) == (other.end.y > middle.y)
        # The ray counts as lying a little higher, and so passes above an edge that is level, or is so but for rounding.
        passes_above = max(edge.start.y, edge.end.y) <= middle.y
        is_on_right = edge.end.x < edge.start.x if passes_above else edge.end.y > edge.start.y
        side_of_ray = _RIGHT if is_on_right else _LEFT
        if copies:
            return (side_of_ray if is_inside else _BOTH - side_of_ray), copies
        return (_BOTH if is_inside else _NEITHER), copies

    for owner in range(len(owner_firsts) - 1):
        for i in range(owner_firsts[owner], owner_firsts[owner + 1]):
            if not _has_edge(tree, i):
                continue
            edge = _edge_at(points, i)
            x, y = middle = place_along(edge, 0.5)
            count = boxes_meeting(
                polygon_tree, first_polygons[owner], first_polygons[owner + 1], (x, y, x, y), polygons
            )
            for k in range(count):
                covered, copies = sides_covered_by(polygons[k], edge, middle)
                sides[i] |= covered
                if copies > 1:
                    sides[i] = _NEITHER
                    break
    return sides


@kernel
def _are_clear(edges: _Edges, sides: np.ndarray, crack: float) -> np.ndarray:
    """For each owner, whether rounding has decided none of its `sides`, and its outline borders on no crack."""
    points, tree, owner_firsts, _ = edges
    are_clear = np.ones(len(owner_firsts) - 1, np.bool_)
    near = np.empty(len(points), np.int64)
    for owner in range(len(are_clear)):
        first, stop = owner_firsts[owner], owner_firsts[owner + 1]
        for i in range(first, stop):
            if not (are_clear[owner] and _has_edge(tree, i)):
                continue
            edge = _edge_at(points, i)
            is_clear = sides[i] != _NEITHER
            for k in range(boxes_meeting(tree, first, stop, _box_of(tree, i, _CLEARANCE * crack), near)):
                other = _edge_at(points, near[k])
                are_outline = sides[i] != _BOTH and sides[near[k]] != _BOTH
                least = (_CLEARANCE if are_outline else _ROUNDING) * crack
                is_clear &= _keeps_off(edge, other.start, least) and _keeps_off(edge, other.end, least)
                is_clear &= not (are_outline and _is_notch(edge, other, sides[i]))
            are_clear[owner] = is_clear
    return are_clear


@inlined
def _keeps_off(edge: Segment, point: Point, least: float) -> bool:
    """Whether a point is an end of the edge, or else at least so far from it."""
    return point in (edge.start, edge.end) or closest_place(edge, point, IDENTITY).squared_metres >= least * least


@inlined
def _is_notch(edge: Segment, other: Segment, covered_side: int) -> bool:
    """Whether the other shares an end with the edge, and leaves it at a sharp angle on the side that is not covered."""
    tip, far = (other.start, other.end) if other.start in (edge.start, edge.end) else (other.end, other.start)
    if tip not in (edge.start, edge.end) or far in (edge.start, edge.end):
        return False
    own_far = edge.end if tip == edge.start else edge.start
    own_x, own_y = own_far.x - tip.x, own_far.y - tip.y
    x, y = far.x - tip.x, far.y - tip.y
    is_sharp = own_x * x + own_y * y > _SHARPEST_NOTCH * math.hypot(own_x, own_y) * math.hypot(x, y)
    return is_sharp and (_leftness(edge, far) > 0) == (covered_side == _RIGHT)


def _joined(rings: Shapes, is_kept: np.ndarray) -> Shapes:
    """A line for each stretch of kept edges."""
    changes = np.diff(is_kept.astype(np.int8), prepend=0)
    firsts, lasts = np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)
    paths = np.zeros((len(firsts), PATH_COLUMNS), np.int64)
    paths[:, OWNER] = rings.paths[:, OWNER].repeat(vertex_counts(rings.paths))[firsts]
    paths[:, PART] = OPEN
    paths[:, STOP] = np.cumsum(lasts + 1 - firsts)
    paths[1:, FIRST] = paths[:-1, STOP]
    return Shapes(rings.points[is_kept | (changes < 0)], paths)


@kernel
def _edge_at(points: np.ndarray, index: int) -> Segment:
    """The edge that begins at a vertex, which must have one."""
    return Segment(vertex(points, index), vertex(points, index + 1))


@kernel
def _box_of(tree: np.ndarray, index: int, margin: float) -> tuple[float, float, float, float]:
    """That of the edge that begins at a vertex, grown by the margin."""
    leaf = len(tree) // 2 + index
    return (
        tree[leaf, LOW_X] - margin,
        tree[leaf, LOW_Y] - margin,
        tree[leaf, HIGH_X] + margin,
        tree[leaf, HIGH_Y] + margin,
    )


@inlined
def _has_edge(tree: np.ndarray, index: int) -> bool:
    """Whether a vertex is not the last of its ring."""
    return _box_of(tree, index, 0.0) != _NO_BOX


@kernel
def _rising(edge: Segment) -> Segment:
    """The edge from its lower end, by x and then by y."""
    return edge if edge.start < edge.end else Segment(edge.end, edge.start)


@kernel
def _leftness(edge: Segment, point: Point) -> float:
    """Positive if a point lies left of the edge's line, with y pointing up, and negative if it lies right of it."""
    start, end = edge
    return (end.x - start.x) * (point.y - start.y) - (end.y - start.y) * (point.x - start.x)
