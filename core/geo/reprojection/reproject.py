"""Reprojecting shapes onto a grid: cropping them, densifying their edges, and mending their rings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...feedback import Feedback
from ...kernels.geometry.clipping import reaching
from ...kernels.geometry.densify import TOLERANCE, enclosed
from ...kernels.geometry.shapes import OPEN, OWNER, PART, Shapes, combined
from ..antimeridian import repeats_within
from ..geometry import Bounds, clipped_ring, segmentized
from ..measures import cell_metres
from .bounds import BoundedTransformation, MapBounds, Reprojector
from .densify import Densifier

## Reducing shapes, in their own CRS, to what lies within the footprint of a grid.


def cropped_rings(rings: Shapes, footprint: Bounds, longest_edge: float, feedback: Feedback) -> Shapes:
    """Each ring is clipped alone. By the even-odd rule that clips its polygon, whether that is valid or not."""
    clipped = {}
    for index in _sticking_out(rings, footprint):
        feedback.advance()
        clipped[index] = clipped_ring(rings.path(index), footprint)
    return _with_short_edges(rings.replaced(clipped), longest_edge)


def cropped_lines(lines: Shapes, footprint: Bounds, longest_edge: float, feedback: Feedback) -> Shapes:
    """Only whole edges are dropped. GEOS would also cut a line where it crosses itself, and mix the two Zs there."""
    lines = _with_short_edges(lines, longest_edge)
    cropped = {}
    for index in _sticking_out(lines, footprint):
        feedback.advance()
        line = lines.path(index)
        starts, ends = line[:-1, :2], line[1:, :2]
        is_beyond = (np.maximum(starts, ends) < footprint[:2]) | (np.minimum(starts, ends) > footprint[2:])
        cropped[index] = [line[first : stop + 1] for first, stop in stretches(~is_beyond.any(axis=1))]
    return lines.replaced(cropped)


def stretches(flags: np.ndarray) -> list[list[int]]:
    """The first index and the stop of each unbroken stretch of true flags."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes.reshape(-1, 2).tolist()


def _sticking_out(shapes: Shapes, bounds: Bounds) -> list[int]:
    boxes = shapes.boxes()
    is_beyond = (boxes[:, :2] < bounds[:2]) | (boxes[:, 2:] > bounds[2:])
    return np.flatnonzero(is_beyond.any(axis=1)).tolist()


def _with_short_edges(shapes: Shapes, longest_edge: float) -> Shapes:
    boxes = shapes.boxes()
    large = np.flatnonzero(np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1) > longest_edge)
    return shapes.replaced({index: [segmentized(shapes.path(index), longest_edge)] for index in large.tolist()})


## Giving traced rings the inside that they have in their own CRS.
##
## A ring that crosses the edge of the map, as at the antimeridian, comes out torn. It is closed along the frame's outline.
## By the even-odd rule, either way round gives the right cells or exactly all the others, and so may a ring that holds a
## pole or the far side of the globe. A few probes, tested in both CRSs, tell which.


GAP_SAMPLES = 15
# A smaller jump is no tear. PROJ makes them where it turns from one datum shift to another, and next to a pole.
LEAST_JUMP_METRES = 10_000


class Probes(NamedTuple):
    own: np.ndarray
    cells: np.ndarray


def mended(own: Shapes, traced: Shapes, probes: Probes, frame: MapBounds) -> tuple[Shapes, np.ndarray]:
    """The traced rings, closed and with the right inside, and the owners of those for which that failed."""
    has_jump = np.isnan(traced.boxes()[:, 0])
    torn = set(np.flatnonzero(has_jump).tolist())
    closed = traced.replaced({index: [_closed(traced.path(index), frame, inverted=False)] for index in torn})

    differing = _enclosed(own, probes.own) ^ _enclosed(closed, probes.cells)
    corrected: dict[int, list[np.ndarray]] = {}
    failed = [own.paths[index, OWNER] for index in torn if _skips_ground(traced.path(index), frame)]
    for index in np.flatnonzero(differing).tolist():
        wrong = bin(differing[index]).count("1")
        right = len(probes.own) - wrong
        if min(wrong, right) > 1:  # One probe may lie within the tolerance of an edge.
            failed.append(own.paths[index, OWNER])
        elif wrong > right and index in torn:
            corrected[index] = [_closed(traced.path(index), frame, inverted=True)]
        elif wrong > right:
            corrected[index] = _inverted(closed.select(np.array([index])), frame)
    return closed.replaced(corrected), np.array(failed, np.int64)


def _skips_ground(ring: np.ndarray, frame: MapBounds) -> bool:
    """Whether a jump has lost a stretch of the ring. A mere tear stays in one place on Earth, or on the outline."""
    _, jumps = _arcs_and_jumps(ring)
    places = frame.in_space(jumps)
    has_moved = np.linalg.norm(places[:, 1] - places[:, 0], axis=1) > LEAST_JUMP_METRES
    ends = jumps[has_moved].reshape(-1, 2)
    stations, stops = _stations(frame.outline, ends)
    middle = _middle(frame.outline)
    depths = np.linalg.norm(stations[stops] - middle, axis=1) - np.linalg.norm(ends - middle, axis=1)
    return bool((depths > 10 * TOLERANCE).any())


def _arcs_and_jumps(ring: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The stretches between a ring's NaN marks, and for each mark the vertices before and after it."""
    arcs = [ring[first:stop] for first, stop in stretches(~np.isnan(ring[:, 0]))]
    jumps = [(before[-1], after[0]) for before, after in zip(arcs, arcs[1:])]
    return arcs, np.array(jumps).reshape(-1, 2, 2)


def _enclosed(rings: Shapes, points: np.ndarray) -> np.ndarray:
    """For each ring, an integer with a bit set for each of the points that it encloses."""
    return enclosed(rings.points, rings.paths, rings.boxes(), points)


def _inverted(ring: Shapes, frame: MapBounds) -> list[np.ndarray]:
    """Rings that enclose the part of the frame that one ring does not."""
    left, top, right, bottom = (round(side) for side in frame.cell_bounds)
    as_line = ring.paths.copy()
    as_line[:, PART] = OPEN
    (reaches,) = reaching(ring.points, ring.paths, top, left, bottom, right)
    (crosses,) = reaching(ring.points, as_line, top, left, bottom, right)
    surrounds_frame = reaches and not crosses
    return [] if surrounds_frame else [ring.points, frame.outline]


def _closed(ring: np.ndarray, frame: MapBounds, inverted: bool) -> np.ndarray:
    """A ring whose jumps are marked with NaN, with a way along the outline in place of each."""
    arcs, jumps = _arcs_and_jumps(ring)
    stations, stops = _stations(frame.outline, jumps.reshape(-1, 2))
    stops = stops.reshape(-1, 2)

    pieces = [arcs[0]]
    for (leaves, returns), jump, arc in zip(stops.tolist(), jumps, arcs[1:]):
        if not _spans_a_gap(jump, frame):
            # No way passes the first station, so that ways there and back run over the same edges and cancel.
            step = 1 if leaves <= returns else -1
            pieces.append(stations[np.arange(leaves, returns + step, step)])
        pieces.append(arc)
    if inverted:
        # A lap of the whole outline swaps inside and outside. It starts where the first arc ends, and returns there.
        lap = np.roll(stations, -stops[0, 0], axis=0)
        detour = np.concatenate([lap, lap[:1], arcs[0][-1:]])
        pieces.insert(1, detour)
    return np.concatenate(pieces)


def _stations(outline: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stations on a convex outline in order, and the index of each end's station.

    The stations are the outline's vertices, and one more for each of the ends of jumps.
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
    stations = np.concatenate([vertices, met])[order]
    return stations, np.argsort(order)[len(vertices) :]


def _middle(outline: np.ndarray) -> np.ndarray:
    return outline[:-1].mean(axis=0)


def _spans_a_gap(jump: np.ndarray, frame: MapBounds) -> bool:
    """Whether the straight way across is off the Earth, as between the lobes of an interrupted map."""
    return not frame.is_on_earth(np.linspace(jump[0], jump[1], GAP_SAMPLES + 2)[1:-1]).any()


## The steps that take shapes from their own CRS to the cells of a grid.


LONGEST_EDGE_METRES = 500_000  # Over this length, two points along an edge tell how it curves.
FINEST_METRES = 1e-4
# Cells are rounded to this, so that points which differ only by PROJ's rounding become one. The two sides of a polar
# cap's cut along the antimeridian must, since that line runs through the very centres of a polar grid's cells.
QUANTUM = 2.0**-26


def reprojected(shapes: Shapes, passage: BoundedTransformation) -> tuple[Shapes, np.ndarray]:
    """What the shapes cover within the passage's frame, in cells, and the owners that could not be placed."""
    failed = np.empty(0, np.int64)
    footprint = passage.footprint()
    if footprint is None:
        return shapes.select(failed), failed
    near = repeats_within(shapes, np.array([passage.own_period or 0, 0]), footprint)
    is_open = near.paths[:, PART] == OPEN
    lines = _lines(near.where(is_open), passage, footprint)
    rings, failed = _rings(near.where(~is_open), passage, footprint)
    placed = combined(rings, lines)
    cells = placed.points[:, :2]
    cells[:] = np.rint(cells / QUANTUM) * QUANTUM
    return placed, failed


def _lines(lines: Shapes, passage: BoundedTransformation, footprint: Bounds) -> Shapes:
    """A line falls into pieces where it jumps or has no place."""
    lines = cropped_lines(lines, footprint, LONGEST_EDGE_METRES / passage.own_unit_metres, passage.feedback)
    if not len(lines.paths):
        return lines
    carrier = Reprojector(passage, lines.points, footprint)
    traced = _tracer(passage, carrier, for_rings=False).trace(lines)
    pieces = {}
    for index in np.flatnonzero(np.isnan(traced.boxes()[:, 0])).tolist():
        line = traced.path(index)
        pieces[index] = [line[first:stop] for first, stop in stretches(~np.isnan(line[:, 0]))]
    return traced.replaced(pieces)


def _rings(rings: Shapes, passage: BoundedTransformation, footprint: Bounds) -> tuple[Shapes, np.ndarray]:
    """A polygon is level, so its Z is not carried along. It becomes NaN."""
    dimensions = rings.points.shape[1]
    flat = Shapes(np.ascontiguousarray(rings.points[:, :2]), rings.paths)
    flat = cropped_rings(flat, footprint, LONGEST_EDGE_METRES / passage.own_unit_metres, passage.feedback)
    failed = np.empty(0, np.int64)
    if len(flat.paths):
        carrier = Reprojector(passage, flat.points, footprint)
        traced = _tracer(passage, carrier, for_rings=True).trace(flat)
        flat, failed = mended(flat, traced, Probes(carrier.probes, carrier.to_cells(carrier.probes)), passage.frame)
    if dimensions == 2:
        return flat, failed
    return Shapes(np.column_stack([flat.points, np.full(len(flat.points), np.nan)]), flat.paths), failed


def _tracer(passage: BoundedTransformation, carrier: Reprojector, for_rings: bool) -> Densifier:
    return Densifier(
        carry=carrier.to_nearest_cells if for_rings else carrier.to_cells,
        bounds=passage.frame.cell_bounds,
        finest=FINEST_METRES / passage.own_unit_metres,
        least_jump=LEAST_JUMP_METRES / float(cell_metres(passage.frame.grid).min()),
        minds_centres=for_rings,
        bend=carrier.bend,
        may_be_noisy=not carrier.is_safe,
    )
