"""The bounds within which features must be placed exactly: on the grid's map, and in the CRS of the features."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...feedback import stop_if_over
from ...kernels.geometry.densify import TOLERANCE
from ...kernels.geometry.shapes import as_lines
from .. import crs
from ..crs import POINTS_PER_CALL, ROUND_TRIP_METRES, Ellipsoid, Operation, Projection, Transformation, period, wrapped
from ..geometry import Bounds, convex_hull, corners, segmentized
from ..grid import Grid, Window
from .conic import cone_of
from .densify import Densifier

SAMPLES_PER_SIDE = 65
_ZOOMS = 14  # Each looks four times closer at where the target reaches furthest.
_ZOOM_SAMPLES = 9  # Along each side.
_TEST_POINTS = 63  # Each has a bit of an int64.
_CANDIDATES = 1024
# Steps by the plastic number's powers fill a square evenly and never repeat (Roberts's R2 sequence).
_R2_STEPS = (0.7548776662466927, 0.5698402909980532)


class MapBounds:
    """A rectangle on the map around a window of the grid. Where the map repeats, it spans at most one period."""

    def __init__(self, grid: Grid, window: Window) -> None:
        self.grid = grid
        self.period = period(grid.crs)
        self._centre_x = grid.to_map(grid.width / 2, grid.height / 2)[0]
        self._lat_lon = crs.lat_lon_of(grid.crs)
        x, y = grid.to_map(*corners((window.left, window.top, window.right, window.bottom)).T)
        if self.period:
            x = x.clip(self._centre_x - self.period / 2, self._centre_x + self.period / 2)
        if turn := crs.full_turn(grid.crs):
            y = y.clip(-turn / 4, turn / 4)
        self.bounds = bounds_of(np.column_stack([x, y]))
        self._corners = self.to_cells(corners(self.bounds))
        self.cell_bounds = bounds_of(self._corners)

    def to_cells(self, points: np.ndarray) -> np.ndarray:
        """The column and row of points on the map, in the repeat of the map that the bounds lie in."""
        x = wrapped(points[..., 0], self._centre_x, self.period)
        return np.stack(self.grid.to_cells(x, points[..., 1]), axis=-1)

    def samples(self) -> np.ndarray:
        """Points of the map all over the bounds, and ever nearer to a pole there, where other CRSs run to extremes."""
        evenly = lattice(self.bounds, SAMPLES_PER_SIDE).reshape(-1, 2)
        if not self._lat_lon:
            return evenly
        ever_nearer = 90 - 0.1 ** np.arange(8)  # 89, 89.9, 89.99 and so on.
        latitudes = np.concatenate([-ever_nearer, ever_nearer])
        degrees = np.stack(np.meshgrid(np.arange(-170, 180, 20), latitudes), axis=-1).reshape(-1, 2)
        polar = self._projection.to_map(degrees * (crs.full_turn(self._lat_lon) or 360) / 360)
        is_within = ((polar >= self.bounds[:2]) & (polar <= self.bounds[2:])).all(axis=1)
        return np.concatenate([evenly, polar[is_within]])

    def is_on_earth(self, cells: np.ndarray) -> np.ndarray:
        if not self._lat_lon:
            return np.ones(cells.shape[:-1], bool)
        return self._projection.is_on_earth(np.stack(self.grid.to_map(cells[..., 0], cells[..., 1]), axis=-1))

    def in_space(self, cells: np.ndarray) -> np.ndarray:
        """Columns and rows as metres from the Earth's centre."""
        points = np.stack(self.grid.to_map(cells[..., 0], cells[..., 1]), axis=-1)
        if not self._lat_lon:
            return Ellipsoid(self.grid.crs).in_space(points)
        return Ellipsoid(self._lat_lon).in_space(self._projection.to_lat_lon(points))

    @cached_property
    def outline(self) -> np.ndarray:
        """A convex ring, in cells, around what is both in the bounds and on Earth."""
        samples = self.to_cells(self.samples())
        on_earth = samples[self.is_on_earth(samples)]
        if len(on_earth) == len(samples):
            return self._corners
        anchor = most_central(on_earth)
        size = float(np.ptp(self._corners, axis=0).max())

        def onto_earth(cells: np.ndarray) -> np.ndarray:
            return moved_to_valid(cells, anchor, self.is_on_earth, TOLERANCE / 100)

        border = segmentized(self._corners, size / SAMPLES_PER_SIDE)
        path = as_lines(border[None])
        densifier = Densifier(
            onto_earth, self.cell_bounds, finest=TOLERANCE, least_jump=np.inf, minds_centres=False, may_be_noisy=True
        )
        return convex_hull(np.concatenate([densifier.densify(path).points, on_earth]))

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.grid.crs)


class BoundedTransformation:
    """The transformations between the source CRS and the target, both ways. Belongs to the thread that made it.

    Far from its home a projection fails, or worse, returns numbers that belong to another place. So a point counts only
    if it comes back from a round trip.
    """

    def __init__(self, source_crs: str, operation: Operation | None, target: MapBounds) -> None:
        self.target = target
        self.source_period = period(source_crs)
        self.source_cone = cone_of(source_crs)
        self.source_unit_metres = crs.metres_per_unit(source_crs)
        self._source_turn = crs.full_turn(source_crs)
        self._map_unit_metres = crs.metres_per_unit(target.grid.crs)
        self._to_map = Transformation(source_crs, target.grid.crs, operation)
        self._to_source = Transformation(target.grid.crs, source_crs, operation.reversed() if operation else None)

    def source_bounds(self) -> Bounds | None:
        """Bounds in the source CRS that hold the whole target, with room to spare. None if it does not reach there."""
        places = self.target.samples()
        source = self._to_source_and_back(places)
        is_found = ~np.isnan(source[:, 0])
        if not is_found.any():
            return None
        places, source = places[is_found], source[is_found]
        start_x = source[0, 0]
        source[:, 0] = wrapped(source[:, 0], start_x, self.source_period)
        lows = np.array([-self._furthest(places, source, start_x, axis, -1) for axis in (0, 1)])
        highs = np.array([self._furthest(places, source, start_x, axis, 1) for axis in (0, 1)])
        room = (highs - lows) / 16 + ROUND_TRIP_METRES / self.source_unit_metres
        left, bottom = (lows - room).tolist()
        right, top = (highs + room).tolist()
        if self.source_period and right - left > self.source_period / 2:
            left, right = -self.source_period / 2, self.source_period / 2
        if self._source_turn:
            bottom = max(bottom, -self._source_turn / 4)
            top = min(top, self._source_turn / 4)
        return left, bottom, right, top

    def test_points(self, source_bounds: Bounds) -> np.ndarray:
        """A few source points that are spread over the target, on no line that an edge is likely to follow."""
        shares = (np.arange(1, _CANDIDATES + 1)[:, None] * _R2_STEPS) % 1
        lows, highs = np.reshape(self.target.bounds, (2, 2))
        source = self._to_source_and_back(lows + shares * (highs - lows))
        if np.isnan(source).all():  # The source CRS reaches only a sliver of the target.
            source = self._to_source_and_back(self.target.samples())
        source = source[~np.isnan(source[:, 0])][:_TEST_POINTS]
        source[:, 0] = wrapped(source[:, 0], (source_bounds[0] + source_bounds[2]) / 2, self.source_period)
        return source

    def to_map(self, source: np.ndarray) -> np.ndarray:
        places = np.empty((len(source), 2))
        for start in range(0, len(source), POINTS_PER_CALL):
            stop_if_over()
            places[start : start + POINTS_PER_CALL] = self._to_map(source[start : start + POINTS_PER_CALL])
        return places

    def to_map_and_back(self, source: np.ndarray, expected: np.ndarray | None = None) -> np.ndarray:
        """As `to_map`, but NaN too for the points that do not come back to where they were, or to `expected`."""
        places = self.to_map(source)
        returned = self._to_source(places)
        miss = returned - (source if expected is None else expected)
        miss_x = wrapped(miss[:, 0], 0, self.source_period)
        if self._source_turn:  # At a pole, any longitude is right.
            miss_x = miss_x * np.cos(source[:, 1] / self._source_turn * math.tau)
        comes_back = np.hypot(miss_x, miss[:, 1]) * self.source_unit_metres < ROUND_TRIP_METRES
        if self.source_cone:  # There, any place on the pole's arc is right.
            comes_back |= self.source_cone.is_at_pole(source) & self.source_cone.is_at_pole(returned)
        places[~comes_back] = np.nan
        return places

    def _to_source_and_back(self, places: np.ndarray) -> np.ndarray:
        """The source points of places on the map; NaN for those that they do not lead back to."""
        source = self._to_source(places)
        miss = self._to_map(source) - places
        miss_x = wrapped(miss[:, 0], 0, self.target.period)
        comes_back = np.hypot(miss_x, miss[:, 1]) * self._map_unit_metres < ROUND_TRIP_METRES
        source[~comes_back] = np.nan
        return source

    def _furthest(self, places: np.ndarray, source: np.ndarray, start_x: float, axis: int, sign: int) -> float:
        """The most that sign times a source coordinate reaches in the target, given samples of that.

        Zooming in finds what lies between the samples, such as the very edge of what a satellite sees.
        """
        lows, highs = np.reshape(self.target.bounds, (2, 2))
        radius = (highs - lows) / (SAMPLES_PER_SIDE - 1)
        best = int((sign * source[:, axis]).argmax())
        place = places[best]
        furthest = sign * source[best, axis]
        offsets = lattice((-1, -1, 1, 1), _ZOOM_SAMPLES).reshape(-1, 2)
        for _ in range(_ZOOMS):
            around = (place + offsets * radius).clip(lows, highs)
            found = self._to_source_and_back(around)
            found[:, 0] = wrapped(found[:, 0], start_x, self.source_period)
            reaches = np.nan_to_num(sign * found[:, axis], nan=-np.inf)
            if reaches.max() > furthest:
                place = around[reaches.argmax()]
                furthest = reaches.max()
            radius = radius / 4
        return float(furthest)


def bounds_of(points: np.ndarray) -> Bounds:
    x, y = points[:, 0], points[:, 1]
    return float(x.min()), float(y.min()), float(x.max()), float(y.max())


def lattice(bounds: Bounds, count: int) -> np.ndarray:
    """Count by count points that span the bounds."""
    left, bottom, right, top = bounds
    return np.stack(np.meshgrid(np.linspace(left, right, count), np.linspace(bottom, top, count)), axis=-1)


def most_central(points: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[distances.argmin()]


def moved_to_valid(
    points: np.ndarray, anchor: np.ndarray, is_valid: Callable[[np.ndarray], np.ndarray], precision: float
) -> np.ndarray:
    """The points, with each that is not valid moved towards a valid anchor until it just is."""
    is_invalid = ~is_valid(points)
    if not is_invalid.any():
        return points
    invalid = points[is_invalid]
    valid = np.broadcast_to(anchor, invalid.shape).copy()
    # Each point is halved as often as it needs itself, so that it ends alike whatever points come with it.
    halvings = np.log2(np.linalg.norm(invalid - anchor, axis=1) / precision)
    for done in range(int(halvings.max()) + 1):
        pending = np.flatnonzero(done <= halvings)
        middles = (valid[pending] + invalid[pending]) / 2
        passes = is_valid(middles)
        valid[pending[passes]] = middles[passes]
        invalid[pending[~passes]] = middles[~passes]
    result = points.copy()
    result[is_invalid] = valid
    return result
