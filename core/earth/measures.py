"""A grid in metres. Every area, volume and width is measured here, on the surface that MEASURE picks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import choices
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import choice
from . import crs
from .areas import CellAreas
from .grid import Grid, Window
from .surfaces import Plane, Surface, cell_metres, ground_under

PLANE_TOLERANCE = 0.01  # By how much the plane may be off before MEASURE 'auto' turns to the ground.
SAMPLES_PER_SIDE = 33
RULER_KNOT_METRES = 5000
CLOSEST_COSTLY_KNOTS = 8  # In cells. Across so few, a change of scale moves a width by far less than a cell.
MOST_KNOTS_BEYOND = 256  # How far a ruler reaches out of its window. Further out, its last knots hold.
MOST_OVERVIEW_KNOTS = 512  # Along a side, where the steps change both down and across.


class Ruler(NamedTuple):
    """The steps (see `surfaces`) around a window, as knots for a kernel to interpolate."""

    knots: np.ndarray  # Rows by columns by 2 by 2. An axis along which the steps do not change has one knot.
    top: float  # The fractional row and column of the first knot.
    left: float
    spacing: float  # In cells.
    drift: float  # The most that a length changes from one cell to the next, as a share of itself.

    def most_cells_per_metre(self) -> float:
        """The most rows or columns that a metre spans anywhere on the ruler, with some to spare."""
        return 1.01 * float(_cells_per_metre(self.knots).max())


class Lengths:
    """Picklable. Lengths on a grid, on one surface."""

    def __init__(self, grid: Grid, surface: Surface) -> None:
        self._grid, self._surface = grid, surface
        self._plane_step = Plane(grid).step
        closest = CLOSEST_COSTLY_KNOTS if surface.is_costly and surface.changes_across else 1
        self._knot_spacing = float(max(RULER_KNOT_METRES / cell_metres(grid).max(), closest))

    def ruler(self, window: Window, margin: int) -> Ruler:
        """For a window and `margin` cells around it. The knots are fixed to the grid, so all tiles agree."""
        return self._ruler(window, margin, self._knot_spacing)

    def overview(self) -> Ruler:
        """For the whole grid. Its knots lie further apart than those of `ruler` if there would be too many."""
        grid = self._grid
        closest = max(grid.height, grid.width) / MOST_OVERVIEW_KNOTS if self._surface.changes_across else 0
        return self._ruler(grid.window, 0, max(self._knot_spacing, closest))

    def _ruler(self, window: Window, margin: int, spacing: float) -> Ruler:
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
        steps = self._steps(np.zeros(len(distinct)), distinct + 0.5)
        return _cells_per_metre(steps)[places.reshape(rows.shape)]

    def most_metres_to_corner(self) -> float:
        """From the centre of any cell, with some to spare, since the samples may miss the largest cells."""
        half_diagonals = self._steps(*_samples(self._grid)) @ np.array([[0.5, 0.5], [0.5, -0.5]])
        return 1.05 * float(np.linalg.norm(half_diagonals, axis=-2).max())

    def _steps(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Those of the surface, and of the plane where the surface has none."""
        steps = self._surface.steps(columns, rows)
        return np.where(_have_area(steps)[..., None, None], steps, self._plane_step)


class Earth:
    """Picks the surface for areas and for lengths. Picklable.

    A job asks only for what it uses, so the log tells only of that.
    """

    def __init__(self, grid: Grid, measure: object, feedback: Feedback) -> None:
        self._grid = grid
        self._measure = choice("MEASURE", measure, choices.MEASURES)
        self._is_lat_lon = bool(crs.full_turn(grid.crs))
        if self._measure == "ground" and not self._is_lat_lon and not len(self._stretches):
            raise TerraburnError(
                "MEASURE 'ground' needs to know where on Earth the raster lies, and its CRS does not tell. "
                "Assign the raster its right CRS, or choose 'auto'."
            )
        if self._measure == "map" and self._is_lat_lon:
            feedback.warn(
                "MEASURE 'map' does nothing on latitude and longitude, which have no plane in metres. "
                "The ground is measured."
            )

    def areas(self, feedback: Feedback) -> CellAreas:
        is_on_ground = self._needs_ground("Areas", lambda: self._stretches.prod(axis=1), feedback)
        return CellAreas(self._grid, self._surface(is_on_ground))

    def lengths(self, feedback: Feedback) -> Lengths:
        is_on_ground = self._needs_ground("Lengths", lambda: self._stretches, feedback)
        return Lengths(self._grid, self._surface(is_on_ground))

    def rough_lengths(self) -> Lengths:
        """Good enough to find the nearest place on a line, for which any plane will do."""
        return Lengths(self._grid, self._surface(is_on_ground=self._is_lat_lon))

    def _surface(self, is_on_ground: bool) -> Surface:
        ground = ground_under(self._grid) if is_on_ground else None
        return ground or Plane(self._grid)

    def _needs_ground(self, subject: str, plane_ratios: Callable[[], np.ndarray], feedback: Feedback) -> bool:
        """`plane_ratios` gives, for places all over the grid, the measure in the plane over that on the ground."""
        if self._is_lat_lon or self._measure == "ground":
            return True
        if self._measure == "map":
            return False
        error = np.abs(plane_ratios() - 1).max(initial=0)
        if error <= PLANE_TOLERANCE:
            return False
        feedback.note(
            f"{subject} are measured on the ground, because in the plane of {crs.describe(self._grid.crs)} they are "
            f"off by up to {error:,.1%} on this raster. MEASURE 'map' keeps to the plane."
        )
        return True

    @cached_property
    def _stretches(self) -> np.ndarray:
        """A row for each sample that is on Earth: the most and the least that the map stretches a metre there."""
        steps = np.empty((0, 2, 2))
        if ground := ground_under(self._grid):
            with suppress(TerraburnError):  # PROJ lacks some projections, or their inverse.
                steps = ground.steps(*_samples(self._grid))
        on_earth = steps[_have_area(steps)]
        ground_to_plane = Plane(self._grid).step @ _inverted(on_earth)
        return np.linalg.svd(ground_to_plane, compute_uv=False)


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
    inverses = _inverted(knots)
    changes = np.diff(knots, axis=0) @ inverses[1:], np.diff(knots, axis=1) @ inverses[:, 1:]
    return 2 * max(float(np.linalg.norm(change, axis=(-2, -1)).max(initial=0)) for change in changes)


def _cells_per_metre(steps: np.ndarray) -> np.ndarray:
    return np.linalg.norm(_inverted(steps), axis=-1)


def _inverted(steps: np.ndarray) -> np.ndarray:
    """The OpenBLAS of numpy 1.26 shares even a 2 x 2 inverse among its threads, and stalls when tasks ask at once."""
    (a, b), (c, d) = np.moveaxis(steps, (-2, -1), (0, 1))
    return np.moveaxis(np.array([[d, -b], [-c, a]]) / (a * d - b * c), (0, 1), (-2, -1))
