"""Cutting a source grid into patches that lie on the target as plain quadrilaterals.

A patch is a square of the source whose side is a power of two, and may be a part of one cell. It is quartered until it
is bilinear on the target. That does not depend on the window that is asked for, which only decides what is dropped.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...earth import crs
from ...earth.grid import Window
from ...earth.transformation import Transformation, period, wrapped
from ...rasters.placement import TOLERANCE, Placement, x_range

FIRST_PATCHES_PER_SIDE = 32  # Even on a map of the world, samples of these show where each lies.
LARGEST_SIDE = 64
# Where the target's map is torn or ends, no patch is ever bilinear. It becomes a point once it is this small.
POINT_SIDE, POINT_REACH = 2**-4, 2  # In cells of the source, and of the target.
SMALLEST_SIDE = 2**-20
ROUND_TRIP_METRES = 10_000  # Far more than datums differ by.
_ENDS_AND_MIDDLE = np.array([0, 0.5, 1])


class Patches(NamedTuple):
    """As `kernels.resampling.share_out` takes them."""

    boxes: np.ndarray
    corners: np.ndarray

    @property
    def window(self) -> Window:
        """The source's cells that they hold."""
        top, left = map(math.floor, self.boxes[:, :2].min(axis=0))
        bottom, right = map(math.ceil, self.boxes[:, 2:].max(axis=0))
        return Window(top, left, bottom - top, right - left)


class _Squares(NamedTuple):
    """Patches of one size that are yet to be looked at."""

    origins: np.ndarray  # A row and a column of the source for each.
    reach: np.ndarray  # That of the patch which each is a quarter of; infinite if it is not known.
    side: float

    def where(self, chosen: np.ndarray) -> _Squares:
        return _Squares(self.origins[chosen], self.reach[chosen], self.side)


class _CheckedTransformation:
    """To the target's CRS. Far from its home a projection gives plausible nonsense, which a round trip turns to NaN."""

    def __init__(self, placement: Placement) -> None:
        own, theirs, operation = placement.source.crs, placement.target.crs, placement.operation
        self._there = Transformation(own, theirs, operation)
        self._back = Transformation(theirs, own, operation.reversed() if operation else None)
        self._turn, self._full_circle = placement.turn, crs.full_turn(own)
        self._allowed = ROUND_TRIP_METRES / crs.metres_per_unit(own)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = self._there(points)
        off_x, off_y = np.moveaxis(self._back(moved) - points, -1, 0)
        off_x = wrapped(off_x, 0, self._turn)
        if self._full_circle:  # At a pole, any longitude is right.
            off_x *= np.cos(points[..., 1] * 2 * math.pi / self._full_circle)
        moved[~(np.hypot(off_x, off_y) <= self._allowed)] = np.nan
        return moved


class PatchFinder:
    """For one window of the target. Belongs to the thread that made it.

    `samples` hold the target's column and row at 3 x 3 points of each patch.
    """

    def __init__(self, placement: Placement, window: Window) -> None:
        self._source, self._target = placement.source, placement.target
        self._low = np.array([window.left, window.top])
        self._high = np.array([window.right, window.bottom])
        self._transformation = _CheckedTransformation(placement) if placement.reprojects else None
        self._turn = period(self._target.crs or self._source.crs)
        self._shifts = self._shifts_by_turns()

    def by_chunk(self, height: int, width: int) -> Iterator[Patches]:
        """The patches that reach the window, for one chunk of the source after the other.

        A chunk's sides are powers of two, of at least `LARGEST_SIDE`, and it is no higher than wide.
        """
        longest = max(self._source.height, self._source.width)
        side = 2.0 ** max(math.ceil(math.log2(longest / FIRST_PATCHES_PER_SIDE)), 0)
        tops, lefts = (np.arange(0, length, side) for length in self._source.window.shape)
        origins = np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)
        squares = self._near(_Squares(origins, np.full(len(origins), np.inf), side))
        while squares.side > height:
            squares = self._near(self._quarters(squares))
        rows, columns = squares.origins.T
        chunks = (rows // height) * self._source.width + columns // width
        order = np.argsort(chunks, kind="stable")
        for in_chunk in np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1):
            found = [patches for patches in self._refined(squares.where(in_chunk)) if len(patches.boxes)]
            if found:
                yield Patches(*map(np.concatenate, zip(*found)))

    def _near(self, squares: _Squares) -> _Squares:
        samples = self._samples(self._boxes(squares))
        return squares.where(self._is_near(samples, _reach(samples, squares.reach)))

    def _refined(self, squares: _Squares) -> Iterator[Patches]:
        while len(squares.origins):
            boxes = self._boxes(squares)
            samples = self._samples(boxes)
            reach = _reach(samples, squares.reach)
            is_plain = (_bend(samples) <= TOLERANCE) & (squares.side <= LARGEST_SIDE)
            yield from self._in_window(boxes[is_plain], samples[is_plain, ::2, ::2])
            is_left = ~is_plain & self._is_near(samples, reach)
            if squares.side <= POINT_SIDE:
                is_point = is_left & ((reach <= POINT_REACH) | np.isinf(reach) | (squares.side <= SMALLEST_SIDE))
                yield from self._in_window(boxes[is_point], _as_points(samples[is_point]))
                is_left &= ~is_point
            squares = self._quarters(squares._replace(reach=reach).where(is_left))

    def _in_window(self, boxes: np.ndarray, corners: np.ndarray) -> Iterator[Patches]:
        low, high = corners.min(axis=(1, 2)), corners.max(axis=(1, 2))
        for shift in self._shifts:
            meets = ((low + shift < self._high) & (high + shift > self._low - TOLERANCE * (low == high))).all(axis=1)
            yield Patches(boxes[meets], corners[meets] + shift)

    def _is_near(self, samples: np.ndarray, reach: np.ndarray) -> np.ndarray:
        is_near = np.zeros(len(samples), bool)
        for shift in self._shifts:
            beyond = np.maximum(self._low - shift - samples, samples - (self._high - shift))
            distances = np.maximum(beyond[..., 0], beyond[..., 1])
            is_near |= (distances <= reach[:, None, None]).any(axis=(1, 2))
        return is_near

    def _quarters(self, squares: _Squares) -> _Squares:
        side = squares.side / 2
        origins = (squares.origins[:, None] + side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(-1, 2)
        return _Squares(origins, squares.reach.repeat(4), side).where(self._source.window.holds(*origins.T))

    def _boxes(self, squares: _Squares) -> np.ndarray:
        return np.hstack([squares.origins, np.minimum(squares.origins + squares.side, self._source.window.shape)])

    def _samples(self, boxes: np.ndarray) -> np.ndarray:
        top, left, bottom, right = boxes.T[:, :, None, None]
        x, y = self._source.to_map(
            left + (right - left) * _ENDS_AND_MIDDLE, top + (bottom - top) * _ENDS_AND_MIDDLE[:, None]
        )
        if self._transformation:
            x, y = np.moveaxis(self._transformation(np.stack([x, y], axis=-1)), -1, 0)
        if self._turn:
            # A patch stays in one piece, and is moved as a whole to the turn in which the target lies.
            any_x = np.fmax.reduce(x, axis=(1, 2), keepdims=True)
            whole = any_x + wrapped(x - any_x, 0, self._turn) if self._transformation else x
            x = whole + self._turn * np.rint((np.mean(x_range(self._target)) - any_x) / self._turn)
        return np.stack(self._target.to_cells(x, y), axis=-1)

    def _shifts_by_turns(self) -> list[np.ndarray]:
        """The columns and rows by which a patch must be moved to each place where the target may show it."""
        if not self._turn:
            return [np.zeros(2)]
        one_turn = np.linalg.solve(self._target.matrix, [self._turn, 0])
        return [turns * one_turn for turns in (-1, 0, 1)]


def _bend(samples: np.ndarray) -> np.ndarray:
    """How far each patch is from being bilinear, in cells of the target; NaN if a sample has no place there."""
    down = samples[:, 1] - (samples[:, 0] + samples[:, 2]) / 2
    across = samples[:, :, 1] - (samples[:, :, 0] + samples[:, :, 2]) / 2
    return np.abs(down).max(axis=(1, 2)) + np.abs(across).max(axis=(1, 2))


def _reach(samples: np.ndarray, of_parents: np.ndarray) -> np.ndarray:
    """A generous bound on how far any point of a patch is from one of its samples, in cells of the target.

    A tear lengthens one of the two steps of a line of samples, and a pole one of the three lines. Neither counts.
    """
    reach = np.zeros(len(samples))
    for lines in (samples, samples.swapaxes(1, 2)):
        moves = np.abs(np.diff(lines, axis=2))
        steps = np.maximum(moves[..., 0], moves[..., 1])
        shortest, middle, _ = np.sort(np.fmin(steps[..., 0], steps[..., 1]), axis=1).T
        reach += 2 * np.fmax(shortest, middle)
    # Where a map ends, too few samples may be left to measure. Towards a pole that is infinitely far away, steps
    # grow as fast as the distance, and without a limit no patch there would ever be dropped.
    return np.where(np.isnan(reach), of_parents / 2, np.minimum(reach, of_parents))


def _as_points(samples: np.ndarray) -> np.ndarray:
    """Corners that all lie at a patch's centre, or else at a sample that has a place on the target."""
    centre_first = np.roll(samples.reshape(-1, 9, 2), -4, axis=1)
    chosen = np.isfinite(centre_first[..., 0]).argmax(axis=1)
    points = centre_first[np.arange(len(samples)), chosen]
    return np.broadcast_to(points[:, None, None], (len(samples), 2, 2, 2))
