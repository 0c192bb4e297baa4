"""True areas and lengths of a grid, on the surface that MEASURE picks: the plane of its CRS, or the ellipsoid."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..parameters import MEASURES, choice
from . import crs
from .crs import Transformation, period, wrapped
from .grid import Grid, Window, between_knots

## The surfaces on which a grid's cells can be measured: the plane of its CRS, or the ground.
##
## Each gives *steps*: at a place on the grid, the 2 x 2 matrix that turns a small move in columns and rows into metres
## along two perpendicular directions. Every length and area in Terraburn follows from those.


PROBE_METRES = 50  # Far above the rounding of a projection, and far below the distance over which its scale changes.
# A point that comes back from a round trip this near to its start was on Earth. Datum shifts and the iterations of
# some projections can be off by hundreds of metres, while a point off the Earth comes back on its other side.
ROUND_TRIP_METRES = 2000


class Surface(Protocol):
    """Picklable."""

    changes_down: bool  # Whether the steps differ from row to row.
    changes_across: bool
    is_costly: bool  # Whether the steps take too long to compute for every cell.
    row_limits: tuple[float, float]  # Between which rows the surface lies.

    def steps(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A matrix for each pair of a fractional column and row, which have one shape. NaN off the Earth."""


class Plane:
    changes_down = changes_across = is_costly = False
    row_limits = (-math.inf, math.inf)

    def __init__(self, grid: Grid) -> None:
        self.step = crs.metres_per_unit(grid.crs) * grid.matrix

    def steps(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.step, (*rows.shape, 2, 2))


class Ellipsoid:
    def __init__(self, lat_lon: str) -> None:
        reference = crs.horizontal(lat_lon)
        self._radians_per_unit = reference.GetAngularUnits()
        self._radius = reference.GetSemiMajor()
        self._eccentricity_squared = 1 - (reference.GetSemiMinor() / self._radius) ** 2

    def metres_per_unit(self, latitudes: np.ndarray) -> np.ndarray:
        """Eastwards and northwards, along a last axis."""
        angles = np.clip(latitudes * self._radians_per_unit, -np.pi / 2, np.pi / 2)
        squeeze = 1 - self._eccentricity_squared * np.sin(angles) ** 2
        across = self._radians_per_unit * self._radius / np.sqrt(squeeze)
        return np.stack([across * np.cos(angles), across * (1 - self._eccentricity_squared) / squeeze], axis=-1)

    def in_space(self, points: np.ndarray) -> np.ndarray:
        """Longitude and latitude as metres from the Earth's centre, which know no pole and no antimeridian."""
        longitudes, latitudes = np.moveaxis(points * self._radians_per_unit, -1, 0)
        normal = self._radius / np.sqrt(1 - self._eccentricity_squared * np.sin(latitudes) ** 2)
        from_axis = normal * np.cos(latitudes)
        above_equator = normal * (1 - self._eccentricity_squared) * np.sin(latitudes)
        return np.stack([from_axis * np.cos(longitudes), from_axis * np.sin(longitudes), above_equator], axis=-1)


class LatLonGround:
    changes_down = True
    is_costly = False

    def __init__(self, grid: Grid, turn: float) -> None:
        self._grid, self._ellipsoid = grid, Ellipsoid(grid.crs)
        self.changes_across = not grid.rows_are_level
        self.row_limits = (-math.inf, math.inf)
        if grid.rows_are_level:
            north, south = (grid.to_cells(0, pole)[1] for pole in (turn / 4, -turn / 4))
            self.row_limits = min(north, south), max(north, south)

    def steps(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        _, latitudes = self._grid.to_map(columns, rows)
        return self._ellipsoid.metres_per_unit(latitudes)[..., None] * self._grid.matrix


class ProjectedGround:
    """Measures the projection by carrying points on either side of a place back to the ellipsoid."""

    changes_down = is_costly = True
    row_limits = (-math.inf, math.inf)

    def __init__(self, grid: Grid, lat_lon: str) -> None:
        self._grid, self._ellipsoid = grid, Ellipsoid(lat_lon)
        self._probe_cells = PROBE_METRES / cell_metres(grid)
        self.changes_across = not (period(grid.crs) and grid.rows_are_level)

    def steps(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        projection = Projection(self._grid.crs)
        places = np.stack(self._grid.to_map(columns, rows), axis=-1)
        # Points without a place slow a transformation down, so only those on Earth are probed.
        is_on_earth = projection.is_on_earth(places)
        steps = np.full((*rows.shape, 2, 2), np.nan)
        steps[is_on_earth] = self._probed_steps(places[is_on_earth], projection)
        return steps

    def _probed_steps(self, places: np.ndarray, projection: Projection) -> np.ndarray:
        def metres_per_cell(axis: int) -> np.ndarray:
            offset = self._grid.matrix[:, axis] * self._probe_cells[axis]
            behind, ahead = self._ellipsoid.in_space(
                projection.to_lat_lon(np.stack([places - offset, places + offset]))
            )
            return (ahead - behind) / (2 * self._probe_cells[axis])

        across, down = metres_per_cell(0), metres_per_cell(1)
        # The first direction is that of the rows, and the second is perpendicular to it.
        width = np.linalg.norm(across, axis=-1)
        steps = np.zeros((len(places), 2, 2))
        steps[..., 0, 0] = width
        with np.errstate(invalid="ignore"):
            steps[..., 0, 1] = (across * down).sum(axis=-1) / width
            steps[..., 1, 1] = np.linalg.norm(np.cross(across, down), axis=-1) / width
        return steps


class Projection:
    """Between a projected CRS and its own latitude and longitude. Belongs to the thread that made it."""

    def __init__(self, system: str) -> None:
        lat_lon = crs.lat_lon_of(system)
        self.to_lat_lon = Transformation(system, lat_lon)
        self.to_map = Transformation(lat_lon, system)
        self._period = period(system)
        self._tolerance = ROUND_TRIP_METRES / crs.metres_per_unit(system)

    def is_on_earth(self, points: np.ndarray) -> np.ndarray:
        """The corners of a world map in Mollweide's projection are not, for example."""
        lat_lon = self.to_lat_lon(points)
        has_a_place = ~np.isnan(lat_lon[..., 0])
        miss = np.full(points.shape, np.nan)
        miss[has_a_place] = self.to_map(lat_lon[has_a_place]) - points[has_a_place]
        return np.hypot(wrapped(miss[..., 0], 0, self._period), miss[..., 1]) < self._tolerance


def ground_under(grid: Grid) -> Surface | None:
    """None if the grid has no CRS, or one that is not tied to the Earth."""
    turn = crs.full_turn(grid.crs)
    if turn:
        return LatLonGround(grid, turn)
    lat_lon = crs.lat_lon_of(grid.crs)
    return ProjectedGround(grid, lat_lon) if lat_lon else None


def cell_metres(grid: Grid) -> np.ndarray:
    """The nominal width and height of a cell, which tell how finely a grid must be sampled."""
    return np.linalg.norm(Plane(grid).step, axis=0)


## The area of each cell of a grid, on one surface.


KNOT_METRES = 20_000  # Between knots this far apart, the area of a cell is linear to a few parts in a million.
KNOT_TOLERANCE = 2e-5
MOST_NODES = 12  # Enough to integrate a cell that reaches from the equator to a pole.


class CellAreas:
    """Picklable. A cell's area does not depend on the window in which it is asked for."""

    def __init__(self, grid: Grid, surface: Surface) -> None:
        self._surface = surface
        self._has_crs = bool(grid.crs)
        self.differ = surface.changes_down  # As they do on the ground.
        self.differ_along_rows = surface.changes_across
        size = float(cell_metres(grid).max())
        self._knot_spacing = int(KNOT_METRES / size) if surface.is_costly else 1
        self._node_count = min(math.ceil(math.sqrt(2 * size / KNOT_METRES)), MOST_NODES)
        # The span of rows that was last asked for, and its areas, since the tiles of a row share them.
        self._last_rows = (0, 0), np.empty((0, 1))

    def __call__(self, window: Window) -> np.ndarray:
        """Square metres; 0 off the Earth and NaN without a CRS. One column, unless they vary along a row."""
        if not self._has_crs:
            return np.full((window.height, 1), np.nan)
        rows = np.arange(window.top, window.bottom)
        columns = np.arange(window.left, window.right)
        if not self._surface.changes_down:
            return np.full((window.height, 1), self._density(np.zeros(1), np.zeros(1))[0])
        if self._surface.changes_across and self._knot_spacing < 2:
            return self._of_cells(columns, rows[:, None])
        if self._surface.changes_across:
            return self._interpolated(columns, rows)
        span, areas = self._last_rows
        if span != (window.top, window.bottom):
            areas = self._of_rows(rows[:, None])
            self._last_rows = (window.top, window.bottom), areas
        return areas

    def _density(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The square metres per cell at fractional columns and rows."""
        steps = self._surface.steps(*np.broadcast_arrays(columns, rows))
        determinant = steps[..., 0, 0] * steps[..., 1, 1] - steps[..., 0, 1] * steps[..., 1, 0]
        return np.nan_to_num(np.abs(determinant))

    def _of_rows(self, rows: np.ndarray) -> np.ndarray:
        """Integrating keeps all digits, where the closed formula for lat/lon cancels for thin rows."""
        nodes, weights = _gauss(MOST_NODES)
        tops = np.clip(rows, *self._surface.row_limits)
        heights = np.clip(rows + 1, *self._surface.row_limits) - tops
        densities = self._density(np.zeros(1), tops + heights * nodes)
        return heights * (densities * weights).sum(axis=1, keepdims=True)

    def _of_cells(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The density integrated over each cell, whose columns and rows broadcast against each other."""
        nodes, weights = _gauss(self._node_count)
        areas = np.zeros(np.broadcast(columns, rows).shape)
        for down, across in np.ndindex(len(nodes), len(nodes)):
            areas += weights[down] * weights[across] * self._density(columns + nodes[across], rows + nodes[down])
        return areas

    def _interpolated(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From knots that are fixed to the grid. A patch whose middle does not fit is measured cell by cell."""
        spacing = self._knot_spacing
        knot_columns = np.arange(columns[0] // spacing, columns[-1] // spacing + 2) * spacing
        knot_rows = np.arange(rows[0] // spacing, rows[-1] // spacing + 2) * spacing
        knots = self._of_cells(knot_columns, knot_rows[:, None])
        down = rows - knot_rows[0]
        across = columns - knot_columns[0]
        areas = between_knots(knots, down, across, spacing)

        middles = self._of_cells(knot_columns[:-1] + spacing / 2, knot_rows[:-1, None] + spacing / 2)
        expected = (knots[1:, 1:] + knots[1:, :-1] + knots[:-1, 1:] + knots[:-1, :-1]) / 4
        is_uneven = np.abs(middles - expected) > KNOT_TOLERANCE * middles
        if is_uneven.any():
            row, column = np.nonzero(is_uneven[down // spacing][:, across // spacing])
            areas[row, column] = self._of_cells(columns[column], rows[row])
        return areas


def _gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of Gauss-Legendre integration from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


## A grid in metres. Every area, volume and width is measured here, on the surface that MEASURE picks.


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
        self._measure = choice("MEASURE", measure, MEASURES)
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
