"""A grid in metres. Every area, volume and width is measured here, on the surface that MEASURE picks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import choices
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import choice
from . import crs
from .areas import CellAreas
from .grid import Grid, Window
from .surfaces import LatLonGround, Plane, Surface, cell_metres, ground_under

PLANE_TOLERANCE = 0.01  # By how much the plane may be off before MEASURE 'auto' turns to the ground.
SAMPLES_PER_SIDE = 33
RULER_KNOT_METRES = 5000
MOST_KNOTS_BEYOND = 256  # How far a ruler reaches out of its window. Further out, its last knots hold.


class Ruler(NamedTuple):
    """The steps (see `surfaces`) around a window, as knots for a kernel to interpolate."""

    knots: np.ndarray  # Rows by columns by 2 by 2. An axis along which the steps do not change has one knot.
    top: float  # The fractional row and column of the first knot.
    left: float
    spacing: float  # In cells.
    drift: float  # The most that a length changes from one cell to the next, as a share of itself.


class Lengths:
    """Picklable. Lengths on a grid, on one surface."""

    def __init__(self, grid: Grid, surface: Surface) -> None:
        self._grid, self._surface = grid, surface
        self._plane_step = Plane(grid).step
        self._knot_spacing = float(RULER_KNOT_METRES / cell_metres(grid).max())

    def ruler(self, window: Window, margin: int) -> Ruler:
        """For a window and `margin` cells around it. The knots are fixed to the grid, so all tiles agree."""
        spacing = max(self._knot_spacing, 1.0)
        reach = min(margin, MOST_KNOTS_BEYOND * spacing)

        def knots_along(start: int, end: int, changes: bool) -> np.ndarray:
            if not changes:
                return np.zeros(1)
            return np.arange((start - reach) // spacing, (end + reach) // spacing + 2) * spacing

        rows = knots_along(window.top, window.bottom, self._surface.changes_down)
        columns = knots_along(window.left, window.right, self._surface.changes_across)
        knots = self._steps(*np.meshgrid(columns, rows))
        return Ruler(knots, float(rows[0]), float(columns[0]), spacing, _drift(knots) / spacing)

    def cells_per_metre(self, rows: np.ndarray) -> np.ndarray:
        """For each of the rows, the most columns and the most rows that a metre spans there, along a last axis."""
        if self._surface.changes_across:
            # The samples may just miss the place where cells are smallest.
            most = 1.05 * _cells_per_metre(self._steps(*_samples(self._grid))).max(axis=(0, 1))
            return np.broadcast_to(most, (*rows.shape, 2))
        whole_rows = np.floor(rows) if self._surface.changes_down else np.zeros(rows.shape)
        distinct, places = np.unique(whole_rows, return_inverse=True)
        return _cells_per_metre(self._steps(np.zeros(len(distinct)), distinct + 0.5))[places.reshape(rows.shape)]

    def _steps(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        steps = self._surface.steps(columns, rows)
        return np.where(_have_area(steps)[..., None, None], steps, self._plane_step)


class Earth:
    """Picks the surface for areas and for lengths. A job asks only for what it uses, so the log tells only of that."""

    def __init__(self, grid: Grid, measure: str, feedback: Feedback) -> None:
        self._grid, self._feedback = grid, feedback
        self._measure = choice("MEASURE", measure, choices.MEASURES)

    def areas(self) -> CellAreas:
        return CellAreas(self._grid, self._surface("Areas"))

    def lengths(self, matter: bool) -> Lengths:
        """Where lengths do not `matter`, they serve only to find a line's nearest place, and the log says nothing."""
        return Lengths(self._grid, self._surface("Lengths") if matter else self._nominal_surface())

    def _nominal_surface(self) -> Surface:
        turn = crs.full_turn(self._grid.crs)
        return LatLonGround(self._grid, turn) if turn else Plane(self._grid)

    def _surface(self, what: str) -> Surface:
        plane, ground = Plane(self._grid), ground_under(self._grid)
        if ground and crs.full_turn(self._grid.crs):
            if self._measure == "map":
                self._feedback.warn(
                    "MEASURE 'map' does nothing on latitude and longitude, which have no plane in metres. "
                    "The ground is measured."
                )
            return ground
        if self._measure == "map":
            return plane
        error = _plane_error(plane, ground, self._grid, what) if ground else np.nan
        if ground is None or np.isnan(error):
            if self._measure == "ground":
                raise TerraburnError(
                    "MEASURE 'ground' needs to know where on Earth the raster lies, and its CRS does not tell. "
                    "Assign the raster its right CRS, or choose 'auto'."
                )
            return plane
        if self._measure == "ground":
            return ground
        if error <= PLANE_TOLERANCE:
            return plane
        self._feedback.note(
            f"{what} are measured on the ground, because in the plane of {crs.describe(self._grid.crs)} they are off "
            f"by up to {error:,.1%} on this raster. MEASURE 'map' keeps to the plane."
        )
        return ground


def _plane_error(plane: Plane, ground: Surface, grid: Grid, what: str) -> float:
    """The largest relative error of the plane's "Areas" or "Lengths"; NaN if the ground cannot be found."""
    try:
        steps = ground.steps(*_samples(grid))
    except TerraburnError:  # PROJ lacks the projection, or its inverse.
        return np.nan
    steps = steps[_have_area(steps)]
    if not len(steps):
        return np.nan
    # The most and the least that a metre on the ground is stretched on the map.
    stretches = np.linalg.svd(plane.step @ np.linalg.inv(steps), compute_uv=False)
    ratios = stretches.prod(axis=1) if what == "Areas" else stretches
    return float(np.abs(ratios - 1).max())


def _samples(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Columns and rows all over the grid. They keep off its very edge, where a world map has no scale."""
    shares = np.linspace(0.001, 0.999, SAMPLES_PER_SIDE)
    columns, rows = np.meshgrid(shares * grid.width, shares * grid.height)
    return columns, rows


def _have_area(steps: np.ndarray) -> np.ndarray:
    """Steps off the Earth do not, nor those where a map stretches a pole into a line."""
    return np.linalg.det(np.nan_to_num(steps)) != 0


def _drift(knots: np.ndarray) -> float:
    """Twice the most that a length changes from one knot to the next, as a share of itself."""
    inverses = np.linalg.inv(knots)
    changes = np.diff(knots, axis=0) @ inverses[1:], np.diff(knots, axis=1) @ inverses[:, 1:]
    return 2 * max(float(np.linalg.norm(change, axis=(-2, -1)).max(initial=0)) for change in changes)


def _cells_per_metre(steps: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.linalg.inv(steps), axis=-1)
