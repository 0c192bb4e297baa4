"""Reprojecting shapes onto a grid: cropping them, and taking their lines and rings through the further steps."""

from __future__ import annotations

import numpy as np

from ...feedback import stop_if_over
from ...kernels.geometry.shapes import OPEN, PART, Shapes, combined, concatenated
from ...parallel import in_parallel
from ..antimeridian import repeats_within
from ..crs import ROUND_TRIP_METRES, Operation, period
from ..geometry import Bounds, clipped_ring, segmentized
from ..grid import Grid, Window
from ..measures import cell_metres
from .bounds import SAMPLES_PER_SIDE, BoundedTransformation, MapBounds, bounds_of, lattice, most_central, moved_to_valid
from .densify import UNKNOWN_BEND, Bend, Densifier
from .rings import LEAST_JUMP_METRES, repaired, stretches

VERTICES_AT_ONCE = 2**17  # On one thread.
_LONGEST_EDGE_METRES = 500_000  # Over this length, two points along an edge tell how it curves.
_FINEST_METRES = 1e-4
_PRECISION_METRES = 1e-6
_BEND_SAFETY = 4
# Cells are rounded to this, so that points which differ only by PROJ's rounding become one. The two sides of a polar
# cap's cut along the antimeridian must, since that line runs through the very centres of a polar grid's cells.
_QUANTUM = 2.0**-26


def reprojected(
    shapes: Shapes, source_crs: str, operation: Operation | None, grid: Grid, window: Window
) -> tuple[Shapes, np.ndarray]:
    """What the shapes cover within a window of the grid, in cells, and the owners that could not be placed."""

    def new_transformation() -> BoundedTransformation:
        return BoundedTransformation(source_crs, operation, MapBounds(grid, window))

    source_bounds = new_transformation().source_bounds()
    if source_bounds is None:
        none = np.empty(0, np.int64)
        return shapes.select(none), none
    near = repeats_within(shapes, np.array([period(source_crs) or 0, 0]), source_bounds)
    portions = near.in_portions(VERTICES_AT_ONCE)
    placed, failed = zip(*in_parallel(lambda some: _placed(some, new_transformation(), source_bounds), portions))
    return concatenated(placed), np.concatenate(failed)


def _placed(near: Shapes, transformation: BoundedTransformation, source_bounds: Bounds) -> tuple[Shapes, np.ndarray]:
    is_open = near.paths[:, PART] == OPEN
    lines = _lines(near.where(is_open), transformation, source_bounds)
    rings, failed = _rings(near.where(~is_open), transformation, source_bounds)
    placed = combined(rings, lines)
    cells = placed.points[:, :2]
    cells[:] = np.rint(cells / _QUANTUM) * _QUANTUM
    return placed, failed


def _lines(lines: Shapes, transformation: BoundedTransformation, source_bounds: Bounds) -> Shapes:
    """A line falls into pieces where it jumps or has no place."""
    lines = _cropped_lines(lines, transformation, source_bounds)
    if not len(lines.paths):
        return lines
    reprojector = _Reprojector(transformation, lines.points, source_bounds)
    densified = reprojector.densifier(for_rings=False).densify(lines)
    pieces = {}
    for index in np.flatnonzero(np.isnan(densified.boxes()[:, 0])).tolist():
        line = densified.path(index)
        pieces[index] = [line[first:stop] for first, stop in stretches(~np.isnan(line[:, 0]))]
    return densified.replaced(pieces)


def _rings(rings: Shapes, transformation: BoundedTransformation, source_bounds: Bounds) -> tuple[Shapes, np.ndarray]:
    """A polygon is level, so its Z is not needed. It becomes NaN."""
    dimensions = rings.points.shape[1]
    flat = Shapes(np.ascontiguousarray(rings.points[:, :2]), rings.paths)
    flat = _cropped_rings(flat, transformation, source_bounds)
    failed = np.empty(0, np.int64)
    if len(flat.paths):
        reprojector = _Reprojector(transformation, flat.points, source_bounds)
        densified = reprojector.densifier(for_rings=True).densify(flat)
        test_cells = reprojector.to_cells(reprojector.test_points)
        flat, failed = repaired(flat, densified, reprojector.test_points, test_cells, transformation.target)
    if dimensions == 2:
        return flat, failed
    return Shapes(np.column_stack([flat.points, np.full(len(flat.points), np.nan)]), flat.paths), failed


def _cropped_lines(lines: Shapes, transformation: BoundedTransformation, source_bounds: Bounds) -> Shapes:
    """Only whole edges are dropped. GEOS would also cut a line where it crosses itself, and mix the two Zs there."""
    lines = _with_short_edges(lines, transformation)
    cropped = {}
    for index in _sticking_out(lines, source_bounds):
        stop_if_over()
        line = lines.path(index)
        starts, ends = line[:-1, :2], line[1:, :2]
        is_beyond = (np.maximum(starts, ends) < source_bounds[:2]) | (np.minimum(starts, ends) > source_bounds[2:])
        cropped[index] = [line[first : stop + 1] for first, stop in stretches(~is_beyond.any(axis=1))]
    return lines.replaced(cropped)


def _cropped_rings(rings: Shapes, transformation: BoundedTransformation, source_bounds: Bounds) -> Shapes:
    """Each ring is clipped alone. By the even-odd rule that clips its polygon, whether that is valid or not."""
    clipped = {}
    for index in _sticking_out(rings, source_bounds):
        stop_if_over()
        clipped[index] = clipped_ring(rings.path(index), source_bounds)
    return _with_short_edges(rings.replaced(clipped), transformation)


def _sticking_out(shapes: Shapes, bounds: Bounds) -> list[int]:
    boxes = shapes.boxes()
    is_beyond = (boxes[:, :2] < bounds[:2]) | (boxes[:, 2:] > bounds[2:])
    return np.flatnonzero(is_beyond.any(axis=1)).tolist()


def _with_short_edges(shapes: Shapes, transformation: BoundedTransformation) -> Shapes:
    longest = _LONGEST_EDGE_METRES / transformation.source_unit_metres
    boxes = shapes.boxes()
    large = np.flatnonzero(np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1) > longest)
    return shapes.replaced({index: [segmentized(shapes.path(index), longest)] for index in large.tolist()})


class _Reprojector:
    """Takes source points within some bounds to cells. It checks each by a round trip only if those bounds need it."""

    def __init__(self, transformation: BoundedTransformation, points: np.ndarray, source_bounds: Bounds) -> None:
        """`points` are the vertices that will be reprojected."""
        self._transformation = transformation
        self.test_points = transformation.test_points(source_bounds)
        self._anchor = most_central(self.test_points)
        least_side = ROUND_TRIP_METRES / transformation.source_unit_metres
        source = lattice(_square_around(points, least_side, source_bounds), SAMPLES_PER_SIDE)
        places = transformation.to_map_and_back(source.reshape(-1, 2))
        cells = transformation.target.to_cells(places).reshape(source.shape)
        self._is_safe = not np.isnan(cells).any()  # Whether all points there have a place.
        self._to_map = transformation.to_map if self._is_safe else transformation.to_map_and_back
        self._bend = _bend(source, cells) if self._is_safe else UNKNOWN_BEND

    def densifier(self, for_rings: bool) -> Densifier:
        target = self._transformation.target
        return Densifier(
            to_cells=self._to_nearest_cells if for_rings else self.to_cells,
            bounds=target.cell_bounds,
            finest=_FINEST_METRES / self._transformation.source_unit_metres,
            least_jump=LEAST_JUMP_METRES / float(cell_metres(target.grid).min()),
            minds_centres=for_rings,
            bend=self._bend,
            may_be_noisy=not self._is_safe,
        )

    def to_cells(self, source: np.ndarray) -> np.ndarray:
        """NaN for a point that has no place on the grid's map."""
        return self._transformation.target.to_cells(self._to_map(source))

    def _to_nearest_cells(self, source: np.ndarray) -> np.ndarray:
        """A point without a place moves to the border of those that have one, so that a ring stays closed."""
        cells = self.to_cells(source)
        invalid = np.flatnonzero(np.isnan(cells[:, 0]))
        if len(invalid) and (cone := self._transformation.source_cone):
            on_earth = cone.nearest_on_earth(source[invalid])
            # A round trip from a side of the wedge may come back on either side.
            returning_here = self._to_map(on_earth)
            returning_opposite = self._transformation.to_map_and_back(on_earth, expected=cone.mirrored(on_earth))
            places = np.fmax(returning_here, returning_opposite)  # Whichever is not NaN.
            cells[invalid] = self._transformation.target.to_cells(places)
            invalid = invalid[np.isnan(cells[invalid, 0])]
        if len(invalid):
            precision = _PRECISION_METRES / self._transformation.source_unit_metres
            cells[invalid] = self.to_cells(moved_to_valid(source[invalid], self._anchor, self._has_a_place, precision))
        return cells

    def _has_a_place(self, source: np.ndarray) -> np.ndarray:
        return ~np.isnan(self._to_map(source)[:, 0])


def _square_around(points: np.ndarray, least_side: float, limits: Bounds) -> Bounds:
    """The bounds of the points, grown towards a square as far as the limits allow."""
    lows, highs = np.reshape(bounds_of(points), (2, 2))
    half_side = max((highs - lows).max(), least_side) / 2
    middle = (lows + highs) / 2
    left, bottom = np.minimum(lows, np.maximum(middle - half_side, limits[:2]))
    right, top = np.maximum(highs, np.minimum(middle + half_side, limits[2:]))
    return left, bottom, right, top


def _bend(source: np.ndarray, cells: np.ndarray) -> Bend:
    """From a lattice of source points and their cells, by the lines through three neighbours in four directions."""
    side = len(source)

    def neighbours(points: np.ndarray, down: int, across: int) -> np.ndarray:
        return points[1 + down : side - 1 + down, 1 + across : side - 1 + across]

    def most_per_square(points: np.ndarray) -> float:
        ratios = []
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
            middles = (neighbours(cells, down, across) + neighbours(cells, -down, -across)) / 2
            strays = np.linalg.norm(middles - neighbours(cells, 0, 0), axis=-1)
            squares = ((neighbours(points, down, across) - neighbours(points, -down, -across)) ** 2).sum(axis=-1)
            with np.errstate(invalid="ignore", divide="ignore"):
                ratios.append(strays / squares)
        return _BEND_SAFETY * float(np.max(ratios))

    return Bend(most_per_square(source), most_per_square(cells))
