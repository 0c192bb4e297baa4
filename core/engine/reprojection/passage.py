"""The way between the features' own CRS and the cells of a grid, and where it can be trusted.

Far from its home a projection fails, or worse, returns numbers that belong to another place. So a point counts only if
it comes back from a round trip.
"""

from __future__ import annotations

import math

import numpy as np

from ...earth import crs
from ...earth.ogr_paths import Bounds
from ...earth.surfaces import ROUND_TRIP_METRES
from ...earth.transformation import POINTS_PER_CALL, Operation, Transformation, period, wrapped
from ...feedback import Feedback
from .cone import cone_of
from .frame import SAMPLES_PER_SIDE, Frame, bounds_of, drawn_in, lattice, most_central
from .tracing import UNKNOWN_BEND, Bend

PROBE_COUNT = 63  # Each has a bit of an int64.
PROBE_CANDIDATES = 1024
# Steps by the plastic number's powers fill a square evenly and never repeat (Roberts's R2 sequence).
_R2_STEPS = (0.7548776662466927, 0.5698402909980532)
ZOOMS = 14  # Each looks four times closer at where the frame reaches furthest.
BEND_SAFETY = 4
PRECISION_METRES = 1e-6
_NEIGHBOURHOOD = lattice((-1, -1, 1, 1), 9).reshape(-1, 2)


class Passage:
    """The transformations between the own CRS and the frame's map, both ways. Belongs to the thread that made it."""

    def __init__(self, own_crs: str, operation: Operation | None, frame: Frame, feedback: Feedback) -> None:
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


class Carrier:
    """Carries own points within some bounds to cells, with no more care than those bounds call for."""

    def __init__(self, passage: Passage, points: np.ndarray, footprint: Bounds) -> None:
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
