"""The part of a grid's map within which features must be placed exactly."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...earth import crs
from ...earth.grid import Grid, Window
from ...earth.ogr_paths import Bounds, convex_hull, corners, segmentized
from ...earth.surfaces import Ellipsoid, Projection
from ...earth.transformation import period, wrapped
from ...kernels.curves import TOLERANCE
from ...kernels.shapes import OPEN, Shapes
from .tracing import Tracer

SAMPLES_PER_SIDE = 65
Test = Callable[[np.ndarray], np.ndarray]  # Gives a boolean for each point.


class Frame:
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
        """The column and row of points on the map, in the repeat of the map that the frame lies in."""
        x = wrapped(points[..., 0], self._centre_x, self.period)
        return np.stack(self.grid.to_cells(x, points[..., 1]), axis=-1)

    def samples(self) -> np.ndarray:
        """Points of the map all over the frame, and ever nearer to a pole in it, where other CRSs run to extremes."""
        evenly = lattice(self.bounds, SAMPLES_PER_SIDE).reshape(-1, 2)
        if not self._lat_lon:
            return evenly
        ever_nearer = 90 - 0.1 ** np.arange(8)  # 89, 89.9, 89.99 and so on.
        latitudes = np.concatenate([-ever_nearer, ever_nearer])
        degrees = np.stack(np.meshgrid(np.arange(-170, 180, 20), latitudes), axis=-1).reshape(-1, 2)
        polar = self._projection.to_map(degrees * (crs.full_turn(self._lat_lon) or 360) / 360)
        is_in_frame = ((polar >= self.bounds[:2]) & (polar <= self.bounds[2:])).all(axis=1)
        return np.concatenate([evenly, polar[is_in_frame]])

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
        """A convex ring, in cells, around what is both in the frame and on Earth."""
        samples = self.to_cells(self.samples())
        on_earth = samples[self.is_on_earth(samples)]
        if len(on_earth) == len(samples):
            return self._corners
        anchor = most_central(on_earth)
        size = float(np.ptp(self._corners, axis=0).max())

        def onto_earth(cells: np.ndarray) -> np.ndarray:
            return drawn_in(cells, anchor, self.is_on_earth, TOLERANCE / 100)

        border = segmentized(self._corners, size / SAMPLES_PER_SIDE)
        path = Shapes(border, np.array([[0, len(border), 0, OPEN, 0]]))
        tracer = Tracer(
            onto_earth, self.cell_bounds, finest=TOLERANCE, least_jump=np.inf, minds_centres=False, may_be_noisy=True
        )
        return convex_hull(np.concatenate([tracer.trace(path).points, on_earth]))

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.grid.crs)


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


def drawn_in(points: np.ndarray, anchor: np.ndarray, is_valid: Test, precision: float) -> np.ndarray:
    """The points, with each that is not valid moved towards a valid anchor until it just is."""
    strays = ~is_valid(points)
    if not strays.any():
        return points
    invalid = points[strays]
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
    result[strays] = valid
    return result
