"""The bounds of a grid in the CRS of some features, and the transformation that can be trusted within them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...feedback import Feedback
from ...kernels.geometry.densify import TOLERANCE
from ...kernels.geometry.shapes import OPEN, Shapes
from .. import crs
from ..crs import POINTS_PER_CALL, Operation, Transformation, period, wrapped
from ..geometry import Bounds, convex_hull, corners, segmentized
from ..grid import Grid, Window
from ..measures import ROUND_TRIP_METRES, Ellipsoid, Projection
from .densify import UNKNOWN_BEND, Bend, Densifier

## The Earth on a conic map, such as Albers's or Lambert's: a fan, with a hole at the pole and an empty wedge behind it.
##
## Other maps are convex enough that a point off the Earth can be drawn in towards one middle. A fan has no such middle.


POLE_WIDTH = 1e-6  # PROJ's Albers gives the pole itself for all points within a metre or so of the pole's arc.


class Cone(NamedTuple):
    """Points are complex numbers here, and distances are multiples of the axis."""

    apex: complex
    axis: complex  # From the apex to the equator, along the central meridian.
    half_angle: float
    inner_radius: float
    outer_radius: float

    def nearest_on_earth(self, points: np.ndarray) -> np.ndarray:
        relative = (_as_complex(points) - self.apex) / self.axis
        radii = np.abs(relative).clip(self.inner_radius, self.outer_radius)
        angles = np.angle(relative).clip(-self.half_angle, self.half_angle)
        moved = self.apex + self.axis * radii * np.exp(1j * angles)
        return np.column_stack([moved.real, moved.imag])

    def is_at_pole(self, points: np.ndarray) -> np.ndarray:
        """Whether points lie on the inner or the outer arc of the fan, each of which is one place on Earth."""
        relative = (_as_complex(points) - self.apex) / self.axis
        is_on_inner_arc = np.abs(np.abs(relative) - self.inner_radius) < POLE_WIDTH
        is_on_outer_arc = np.abs(np.abs(relative) - self.outer_radius) < POLE_WIDTH
        return (is_on_inner_arc | is_on_outer_arc) & (np.abs(np.angle(relative)) <= self.half_angle)

    def mirrored(self, points: np.ndarray) -> np.ndarray:
        """About the central meridian. On the sides of the wedge, a point and its mirror image are one place."""
        moved = self.apex + self.axis * np.conj((_as_complex(points) - self.apex) / self.axis)
        return np.column_stack([moved.real, moved.imag])


def cone_of(system: str) -> Cone | None:
    """None unless the CRS has straight meridians that fan out from an apex and leave a wedge."""
    lat_lon = crs.lat_lon_of(system)
    if not lat_lon:
        return None
    reference = crs.horizontal(system)
    centre = reference.GetNormProjParm("central_meridian", reference.GetNormProjParm("longitude_of_center", 0))
    longitudes = centre + np.array([-90, 0, 90])
    latitudes = [-30, 0, 30, -90, 90]  # The equator has the index 1, and the poles come last.
    degrees = np.stack(np.meshgrid(longitudes, latitudes, indexing="ij"), axis=-1)
    units_per_degree = (crs.full_turn(lat_lon) or 360) / 360
    west, middle, east = _as_complex(Transformation(lat_lon, system)(degrees * units_per_degree))

    with np.errstate(invalid="ignore", divide="ignore"):
        # Turning about the apex takes the western meridian to the central one, and that to the eastern.
        turn = (east[1] - middle[1]) / (middle[1] - west[1])
        apex = (middle[1] - turn * west[1]) / (1 - turn)
        turned_west = apex + turn**2 * (west[:3] - apex)
        is_fan = np.abs(turned_west - east[:3]).max() < 1e-6 * abs(middle[2] - middle[0])
    half_angle = 2 * abs(np.angle(turn))
    if not is_fan or not 1e-6 < half_angle < np.pi - 1e-6:
        return None
    axis = middle[1] - apex
    poles = np.nan_to_num(np.abs((middle[3:] - apex) / axis), nan=np.inf)
    return Cone(apex, axis, half_angle, poles.min(), poles.max())


def _as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


## The part of a grid's map within which features must be placed exactly.


SAMPLES_PER_SIDE = 65
Test = Callable[[np.ndarray], np.ndarray]  # Gives a boolean for each point.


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
        tracer = Densifier(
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


## The way between the features' own CRS and the cells of a grid, and where it can be trusted.
##
## Far from its home a projection fails, or worse, returns numbers that belong to another place. So a point counts only if
## it comes back from a round trip.


PROBE_COUNT = 63  # Each has a bit of an int64.
PROBE_CANDIDATES = 1024
# Steps by the plastic number's powers fill a square evenly and never repeat (Roberts's R2 sequence).
_R2_STEPS = (0.7548776662466927, 0.5698402909980532)
ZOOMS = 14  # Each looks four times closer at where the frame reaches furthest.
BEND_SAFETY = 4
PRECISION_METRES = 1e-6
_NEIGHBOURHOOD = lattice((-1, -1, 1, 1), 9).reshape(-1, 2)


class BoundedTransformation:
    """The transformations between the own CRS and the frame's map, both ways. Belongs to the thread that made it."""

    def __init__(self, own_crs: str, operation: Operation | None, frame: MapBounds, feedback: Feedback) -> None:
        self.frame, self.feedback = frame, feedback
        self.own_period = period(own_crs)
        self.own_cone = cone_of(own_crs)
        self.own_unit_metres = crs.metres_per_unit(own_crs)
        self._own_turn = crs.full_turn(own_crs)
        self._map_unit_metres = crs.metres_per_unit(frame.grid.crs)
        self._to_map = Transformation(own_crs, frame.grid.crs, operation)
        self._to_own = Transformation(frame.grid.crs, own_crs, operation.reversed() if operation else None)

    def footprint(self) -> Bounds | None:
        """Bounds in the own CRS that hold the whole frame, with room to spare. None if that CRS does not reach it."""
        places = self.frame.samples()
        own = self._carried_back(places)
        is_found = ~np.isnan(own[:, 0])
        if not is_found.any():
            return None
        places, own = places[is_found], own[is_found]
        start_x = own[0, 0]
        own[:, 0] = wrapped(own[:, 0], start_x, self.own_period)
        lows = np.array([-self._furthest(places, own, start_x, axis, -1) for axis in (0, 1)])
        highs = np.array([self._furthest(places, own, start_x, axis, 1) for axis in (0, 1)])
        room = (highs - lows) / 16 + ROUND_TRIP_METRES / self.own_unit_metres
        left, bottom = (lows - room).tolist()
        right, top = (highs + room).tolist()
        if self.own_period and right - left > self.own_period / 2:
            left, right = -self.own_period / 2, self.own_period / 2
        if self._own_turn:
            bottom = max(bottom, -self._own_turn / 4)
            top = min(top, self._own_turn / 4)
        return left, bottom, right, top

    def probes(self, footprint: Bounds) -> np.ndarray:
        """A few own points that are spread over the frame, on no line that an edge is likely to follow."""
        shares = (np.arange(1, PROBE_CANDIDATES + 1)[:, None] * _R2_STEPS) % 1
        lows, highs = np.reshape(self.frame.bounds, (2, 2))
        own = self._carried_back(lows + shares * (highs - lows))
        if np.isnan(own).all():  # The own CRS reaches only a sliver of the frame.
            own = self._carried_back(self.frame.samples())
        own = own[~np.isnan(own[:, 0])][:PROBE_COUNT]
        own[:, 0] = wrapped(own[:, 0], (footprint[0] + footprint[2]) / 2, self.own_period)
        return own

    def to_map(self, own: np.ndarray) -> np.ndarray:
        places = np.empty((len(own), 2))
        for start in range(0, len(own), POINTS_PER_CALL):
            self.feedback.advance()
            places[start : start + POINTS_PER_CALL] = self._to_map(own[start : start + POINTS_PER_CALL])
        return places

    def to_map_and_back(self, own: np.ndarray, expected: np.ndarray | None = None) -> np.ndarray:
        """As `to_map`, but NaN too for the points that do not come back to where they were, or to `expected`."""
        places = self.to_map(own)
        returned = self._to_own(places)
        miss = returned - (own if expected is None else expected)
        miss_x = wrapped(miss[:, 0], 0, self.own_period)
        if self._own_turn:  # At a pole, any longitude is right.
            miss_x = miss_x * np.cos(own[:, 1] / self._own_turn * math.tau)
        comes_back = np.hypot(miss_x, miss[:, 1]) * self.own_unit_metres < ROUND_TRIP_METRES
        if self.own_cone:  # There, any place on the pole's arc is right.
            comes_back |= self.own_cone.is_at_pole(own) & self.own_cone.is_at_pole(returned)
        places[~comes_back] = np.nan
        return places

    def _carried_back(self, places: np.ndarray) -> np.ndarray:
        """The own points of places on the map; NaN for those that they do not lead back to."""
        own = self._to_own(places)
        miss = self._to_map(own) - places
        miss_x = wrapped(miss[:, 0], 0, self.frame.period)
        comes_back = np.hypot(miss_x, miss[:, 1]) * self._map_unit_metres < ROUND_TRIP_METRES
        own[~comes_back] = np.nan
        return own

    def _furthest(self, places: np.ndarray, own: np.ndarray, start_x: float, axis: int, sign: int) -> float:
        """The most that sign times an own coordinate reaches in the frame, given samples of the frame.

        Zooming in finds what lies between the samples, such as the very edge of what a satellite sees.
        """
        lows, highs = np.reshape(self.frame.bounds, (2, 2))
        radius = (highs - lows) / (SAMPLES_PER_SIDE - 1)
        best = int((sign * own[:, axis]).argmax())
        place = places[best]
        furthest = sign * own[best, axis]
        for _ in range(ZOOMS):
            around = (place + _NEIGHBOURHOOD * radius).clip(lows, highs)
            found = self._carried_back(around)
            found[:, 0] = wrapped(found[:, 0], start_x, self.own_period)
            reaches = np.nan_to_num(sign * found[:, axis], nan=-np.inf)
            if reaches.max() > furthest:
                place = around[reaches.argmax()]
                furthest = reaches.max()
            radius = radius / 4
        return float(furthest)


class Reprojector:
    """Carries own points within some bounds to cells, with no more care than those bounds call for."""

    def __init__(self, passage: BoundedTransformation, points: np.ndarray, footprint: Bounds) -> None:
        """`points` are the vertices that will be carried."""
        self._passage = passage
        self.probes = passage.probes(footprint)
        self._anchor = most_central(self.probes)
        least_side = ROUND_TRIP_METRES / passage.own_unit_metres
        own = lattice(_square_around(points, least_side, footprint), SAMPLES_PER_SIDE)
        cells = passage.frame.to_cells(passage.to_map_and_back(own.reshape(-1, 2))).reshape(own.shape)
        self.is_safe = not np.isnan(cells).any()  # Whether all points there have a place.
        self._to_map = passage.to_map if self.is_safe else passage.to_map_and_back
        self.bend = _bend(own, cells) if self.is_safe else UNKNOWN_BEND

    def to_cells(self, own: np.ndarray) -> np.ndarray:
        """NaN for a point that has no place on the grid's map."""
        return self._passage.frame.to_cells(self._to_map(own))

    def to_nearest_cells(self, own: np.ndarray) -> np.ndarray:
        """A point without a place moves to the border of those that have one, so that a ring stays closed."""
        cells = self.to_cells(own)
        strays = np.flatnonzero(np.isnan(cells[:, 0]))
        if len(strays) and (cone := self._passage.own_cone):
            on_earth = cone.nearest_on_earth(own[strays])
            # A round trip from a side of the wedge may come back on either side.
            returning_here = self._to_map(on_earth)
            returning_opposite = self._passage.to_map_and_back(on_earth, expected=cone.mirrored(on_earth))
            places = np.fmax(returning_here, returning_opposite)  # Whichever is not NaN.
            cells[strays] = self._passage.frame.to_cells(places)
            strays = strays[np.isnan(cells[strays, 0])]
        if len(strays):
            precision = PRECISION_METRES / self._passage.own_unit_metres
            cells[strays] = self.to_cells(drawn_in(own[strays], self._anchor, self._has_a_place, precision))
        return cells

    def _has_a_place(self, own: np.ndarray) -> np.ndarray:
        return ~np.isnan(self._to_map(own)[:, 0])


def _square_around(points: np.ndarray, least_side: float, limits: Bounds) -> Bounds:
    """The bounds of the points, grown towards a square as far as the limits allow."""
    lows, highs = np.reshape(bounds_of(points), (2, 2))
    half_side = max((highs - lows).max(), least_side) / 2
    middle = (lows + highs) / 2
    left, bottom = np.minimum(lows, np.maximum(middle - half_side, limits[:2]))
    right, top = np.maximum(highs, np.minimum(middle + half_side, limits[2:]))
    return left, bottom, right, top


def _bend(own: np.ndarray, cells: np.ndarray) -> Bend:
    """From a lattice of own points and their cells, by the lines through three neighbours in four directions."""
    side = len(own)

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
        return BEND_SAFETY * float(np.max(ratios))

    return Bend(most_per_square(own), most_per_square(cells))
