"""Giving reprojected rings the inside that they have in the source CRS.

A ring that crosses the edge of the map, as at the antimeridian, comes out cut by jumps. It is closed along the target's
outline. By the even-odd rule, either way round gives the right cells or exactly all the others, and so may a ring that
holds a pole or the far side of the globe. A few points, tested in both CRSs, tell which. If they all disagree, the ring
is inverted. If only some do, its feature is reported and not guessed at.
"""

from __future__ import annotations

import numpy as np

from ...kernels.geometry.clipping import reaching
from ...kernels.geometry.densify import TOLERANCE, enclosed
from ...kernels.geometry.shapes import OPEN, OWNER, PART, Shapes
from .bounds import MapBounds

# A smaller jump cuts no ring. PROJ makes them where it turns from one datum shift to another, and next to a pole.
LEAST_JUMP_METRES = 10_000
_GAP_SAMPLES = 15


def repaired(
    source: Shapes, densified: Shapes, test_points: np.ndarray, test_cells: np.ndarray, target: MapBounds
) -> tuple[Shapes, np.ndarray]:
    """The densified rings, closed and with the right inside, and the owners of those for which that failed.

    `test_points` are in the source CRS, and `test_cells` are the same points on the grid.
    """
    has_jump = np.isnan(densified.boxes()[:, 0])
    cut = set(np.flatnonzero(has_jump).tolist())
    closed = densified.replaced({index: [_closed(densified.path(index), target, inverted=False)] for index in cut})

    differing = _enclosed(source, test_points) ^ _enclosed(closed, test_cells)
    corrected: dict[int, list[np.ndarray]] = {}
    failed = [source.paths[index, OWNER] for index in cut if _skips_ground(densified.path(index), target)]
    for index in np.flatnonzero(differing).tolist():
        wrong = bin(differing[index]).count("1")
        right = len(test_points) - wrong
        if min(wrong, right) > 1:  # One point may lie within the tolerance of an edge.
            failed.append(source.paths[index, OWNER])
        elif wrong > right and index in cut:
            corrected[index] = [_closed(densified.path(index), target, inverted=True)]
        elif wrong > right:
            corrected[index] = _inverted(closed.select(np.array([index])), target)
    return closed.replaced(corrected), np.array(failed, np.int64)


def _enclosed(rings: Shapes, points: np.ndarray) -> np.ndarray:
    """For each ring, an integer with a bit set for each of the points that it encloses."""
    return enclosed(rings.points, rings.paths, rings.boxes(), points)


def _closed(ring: np.ndarray, target: MapBounds, inverted: bool) -> np.ndarray:
    """A ring whose jumps are marked with NaN, with a way along the outline in place of each."""
    arcs, jumps = _arcs_and_jumps(ring)
    outline_points, stops = _onto_outline(target.outline, jumps.reshape(-1, 2))
    stops = stops.reshape(-1, 2)

    pieces = [arcs[0]]
    for (leaves, returns), jump, arc in zip(stops.tolist(), jumps, arcs[1:]):
        if not _spans_a_gap(jump, target):
            # No way passes the first point, so that ways there and back run over the same edges and cancel.
            step = 1 if leaves <= returns else -1
            pieces.append(outline_points[np.arange(leaves, returns + step, step)])
        pieces.append(arc)
    if inverted:
        # A lap of the whole outline swaps inside and outside. It starts where the first arc ends, and returns there.
        lap = np.roll(outline_points, -stops[0, 0], axis=0)
        detour = np.concatenate([lap, lap[:1], arcs[0][-1:]])
        pieces.insert(1, detour)
    return np.concatenate(pieces)


def _spans_a_gap(jump: np.ndarray, target: MapBounds) -> bool:
    """Whether the straight way across is off the Earth, as between the lobes of an interrupted map."""
    return not target.is_on_earth(np.linspace(jump[0], jump[1], _GAP_SAMPLES + 2)[1:-1]).any()


def _inverted(ring: Shapes, target: MapBounds) -> list[np.ndarray]:
    """Rings that enclose the part of the target that one ring does not."""
    left, top, right, bottom = (round(side) for side in target.cell_bounds)
    as_line = ring.paths.copy()
    as_line[:, PART] = OPEN
    (reaches,) = reaching(ring.points, ring.paths, top, left, bottom, right)
    (crosses,) = reaching(ring.points, as_line, top, left, bottom, right)
    surrounds_target = reaches and not crosses
    return [] if surrounds_target else [ring.points, target.outline]


def _skips_ground(ring: np.ndarray, target: MapBounds) -> bool:
    """Whether a jump has lost a stretch of the ring. A mere cut stays in one place on Earth, or on the outline."""
    _, jumps = _arcs_and_jumps(ring)
    places = target.in_space(jumps)
    has_moved = np.linalg.norm(places[:, 1] - places[:, 0], axis=1) > LEAST_JUMP_METRES
    ends = jumps[has_moved].reshape(-1, 2)
    outline_points, stops = _onto_outline(target.outline, ends)
    middle = _middle(target.outline)
    depths = np.linalg.norm(outline_points[stops] - middle, axis=1) - np.linalg.norm(ends - middle, axis=1)
    return bool((depths > 10 * TOLERANCE).any())


def _arcs_and_jumps(ring: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The stretches between a ring's NaN marks, and for each mark the vertices before and after it."""
    arcs = [ring[first:stop] for first, stop in stretches(~np.isnan(ring[:, 0]))]
    jumps = [(before[-1], after[0]) for before, after in zip(arcs, arcs[1:])]
    return arcs, np.array(jumps).reshape(-1, 2, 2)


def stretches(flags: np.ndarray) -> list[list[int]]:
    """The first index and the stop of each unbroken stretch of true flags."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes.reshape(-1, 2).tolist()


def _onto_outline(outline: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of a convex outline in order, with one more for each of the ends of jumps, and the index of each.

    An end gets the place where the ray to it from the outline's middle meets the outline.
    """
    middle = _middle(outline)

    def angles(points: np.ndarray) -> np.ndarray:
        return np.arctan2(points[:, 1] - middle[1], points[:, 0] - middle[0])

    def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]

    vertices = outline[:-1][np.argsort(angles(outline[:-1]))]
    following = np.searchsorted(angles(vertices), angles(ends))
    starts = vertices[following - 1]
    sides = vertices[following % len(vertices)] - starts
    rays = ends - middle
    shares = cross(middle - starts, rays) / cross(sides, rays)
    met = starts + shares[:, None] * sides

    order = np.argsort(np.concatenate([angles(vertices), angles(ends)]), kind="stable")
    outline_points = np.concatenate([vertices, met])[order]
    return outline_points, np.argsort(order)[len(vertices) :]


def _middle(outline: np.ndarray) -> np.ndarray:
    return outline[:-1].mean(axis=0)
