"""True areas and lengths on a grid. Every area, volume and width is measured here, in the way that MEASURE picks.

All follow from a *metric*, which gives the Jacobian at any place on the grid: the 2 x 2 matrix that turns a small move
in columns and rows into metres along two perpendicular directions. There are three: the plane of the CRS, the ellipsoid
under latitude and longitude, and the ellipsoid under a projection. An area integrates the Jacobian's determinant, and a
length applies it halfway between a cell and a line. Where that takes PROJ, both are interpolated between knots that are
fixed to the grid, so that all tilings agree.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels.geometry.metric import SampledMetric
from . import crs
from .crs import Ellipsoid, Projection, period
from .grid import Grid, Window, between_knots

SQUARE_METRES = {"m2": 1.0, "ha": 1e4, "km2": 1e6}  # In each unit of area.
_PLANE_TOLERANCE = 0.01  # By how much the plane may be off before MEASURE 'auto' turns to the ground.
_SAMPLES_PER_SIDE = 33
# Of a central difference. Far above the rounding of a projection, and far below the distance at which scale changes.
_STEP_METRES = 50

_KNOT_METRES = 20_000  # Between knots this far apart, the area of a cell is linear to a few parts in a million.
_KNOT_TOLERANCE = 2e-5
_MOST_NODES = 12  # Enough to integrate a cell that reaches from the equator to a pole.

_METRIC_KNOT_METRES = 5000
_CLOSEST_COSTLY_KNOTS = 8  # In cells. Across so few, a change of scale moves a width by far less than a cell.
_MOST_KNOTS_BEYOND = 256  # How far a sample reaches out of its window. Further out, its last knots hold.
_MOST_OVERVIEW_KNOTS = 512  # Along a side, where the Jacobians change both down and across.


class Measures:
    """Picks the metric of a grid for areas and for lengths. Picklable.

    A job asks only for what it uses, so the log tells only of that.
    """

    def __init__(self, grid: Grid, measure: str, feedback: Feedback) -> None:
        self._grid = grid
        self._measure = measure
        self._is_lat_lon = bool(crs.full_turn(grid.crs))
        if self._measure == "ground" and not self._is_lat_lon and not len(_stretches(grid)):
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
        is_on_ground = self._needs_ground("Areas", lambda: _stretches(self._grid).prod(axis=1), feedback)
        return CellAreas(self._grid, self._metric(is_on_ground))

    def lengths(self, feedback: Feedback) -> Lengths:
        is_on_ground = self._needs_ground("Lengths", lambda: _stretches(self._grid), feedback)
        return Lengths(self._grid, self._metric(is_on_ground))

    def rough_lengths(self) -> Lengths:
        """Good enough to find the nearest place on a line, for which any plane will do."""
        return Lengths(self._grid, self._metric(is_on_ground=self._is_lat_lon))

    def _metric(self, is_on_ground: bool) -> _Metric:
        ground = _ground_metric(self._grid) if is_on_ground else None
        return ground or _PlaneMetric(self._grid)

    def _needs_ground(self, subject: str, plane_ratios: Callable[[], np.ndarray], feedback: Feedback) -> bool:
        """`plane_ratios` gives, for places all over the grid, the measure in the plane over that on the ground."""
        if self._is_lat_lon or self._measure == "ground":
            return True
        if self._measure == "map":
            return False
        error = np.abs(plane_ratios() - 1).max(initial=0)
        if error <= _PLANE_TOLERANCE:
            return False
        feedback.note(
            f"{subject} are measured on the ground, because in the plane of {crs.describe(self._grid.crs)} they are "
            f"off by up to {error:,.1%} on this raster. MEASURE 'map' keeps to the plane."
        )
        return True


@lru_cache(maxsize=16)
def _stretches(grid: Grid) -> np.ndarray:
    """A row for each sample that is on Earth: the most and the least that the map stretches a metre there."""
    jacobians = np.empty((0, 2, 2))
    if ground := _ground_metric(grid):
        with suppress(TerraburnError):  # PROJ lacks some projections, or their inverse.
            jacobians = ground.jacobians(*_samples(grid))
    on_earth = jacobians[_have_area(jacobians)]
    ground_to_plane = _PlaneMetric(grid).jacobian @ _inverted(on_earth)
    return np.linalg.svd(ground_to_plane, compute_uv=False)


def cell_metres(grid: Grid) -> np.ndarray:
    """The nominal width and height of a cell, which tell how finely a grid must be sampled."""
    return np.linalg.norm(_PlaneMetric(grid).jacobian, axis=0)


def known_scale(grid: Grid) -> float:
    """A factor that makes lengths NULL if there is no CRS to tell their unit, as areas are."""
    return 1.0 if grid.crs else np.nan


class CellAreas:
    """The area of each cell, by one metric. Picklable. An area does not depend on the window that is asked for."""

    def __init__(self, grid: Grid, metric: _Metric) -> None:
        self._metric = metric
        self._has_crs = bool(grid.crs)
        self.differ = metric.changes_down  # As they do on the ground.
        self.differ_along_rows = metric.changes_across
        size = float(cell_metres(grid).max())
        self._knot_spacing = int(_KNOT_METRES / size) if metric.is_costly else 1
        self._node_count = min(math.ceil(math.sqrt(2 * size / _KNOT_METRES)), _MOST_NODES)
        # The span of rows that was last asked for, and its areas, since the tiles of a row share them.
        self._last_rows = (0, 0), np.empty((0, 1))

    def __call__(self, window: Window) -> np.ndarray:
        """Square metres; 0 off the Earth and NaN without a CRS. One column, unless they vary along a row."""
        if not self._has_crs:
            return np.full((window.height, 1), np.nan)
        rows = np.arange(window.top, window.bottom)
        columns = np.arange(window.left, window.right)
        if not self._metric.changes_down:
            return np.full((window.height, 1), self._density(np.zeros(1), np.zeros(1))[0])
        if self._metric.changes_across and self._knot_spacing < 2:
            return self._of_cells(columns, rows[:, None])
        if self._metric.changes_across:
            return self._interpolated(columns, rows)
        span, areas = self._last_rows
        if span != (window.top, window.bottom):
            areas = self._of_rows(rows[:, None])
            self._last_rows = (window.top, window.bottom), areas
        return areas

    def _density(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The square metres per cell at fractional columns and rows."""
        jacobians = self._metric.jacobians(*np.broadcast_arrays(columns, rows))
        determinant = jacobians[..., 0, 0] * jacobians[..., 1, 1] - jacobians[..., 0, 1] * jacobians[..., 1, 0]
        return np.nan_to_num(np.abs(determinant))

    def _of_rows(self, rows: np.ndarray) -> np.ndarray:
        """Integrating keeps all digits, where the closed formula for lat/lon cancels for thin rows."""
        nodes, weights = _gauss(_MOST_NODES)
        tops = np.clip(rows, *self._metric.row_limits)
        heights = np.clip(rows + 1, *self._metric.row_limits) - tops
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
        is_uneven = np.abs(middles - expected) > _KNOT_TOLERANCE * middles
        if is_uneven.any():
            row, column = np.nonzero(is_uneven[down // spacing][:, across // spacing])
            areas[row, column] = self._of_cells(columns[column], rows[row])
        return areas


def _gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of Gauss-Legendre integration from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


class Lengths:
    """Picklable. Lengths on a grid, by one metric."""

    def __init__(self, grid: Grid, metric: _Metric) -> None:
        self._grid, self._metric = grid, metric
        self._plane_jacobian = _PlaneMetric(grid).jacobian
        closest = _CLOSEST_COSTLY_KNOTS if metric.is_costly and metric.changes_across else 1
        self._knot_spacing = float(max(_METRIC_KNOT_METRES / cell_metres(grid).max(), closest))

    def metric(self, window: Window, margin: int) -> SampledMetric:
        """For a window and `margin` cells around it. The knots are fixed to the grid, so all tiles agree."""
        return self._sampled(window, margin, self._knot_spacing)

    def overview(self) -> SampledMetric:
        """For the whole grid. Its knots lie further apart than those of `metric` if there would be too many."""
        grid = self._grid
        closest = max(grid.height, grid.width) / _MOST_OVERVIEW_KNOTS if self._metric.changes_across else 0
        return self._sampled(grid.window, 0, max(self._knot_spacing, closest))

    def _sampled(self, window: Window, margin: int, spacing: float) -> SampledMetric:
        reach = min(margin, _MOST_KNOTS_BEYOND * spacing)

        def knots_along(start: int, end: int, changes: bool) -> np.ndarray:
            if not changes:
                return np.zeros(1)
            return np.arange((start - reach) // spacing, (end + reach) // spacing + 2) * spacing

        rows = knots_along(window.top, window.bottom, self._metric.changes_down)
        columns = knots_along(window.left, window.right, self._metric.changes_across)
        knots = self._jacobians(*np.meshgrid(columns, rows))
        return SampledMetric(knots, float(rows[0]), float(columns[0]), spacing, _drift(knots) / spacing)

    def cells_per_metre(self, rows: np.ndarray) -> np.ndarray:
        """For each of the rows, the most columns and the most rows that a metre spans there, along a last axis."""
        if self._metric.changes_across:
            # The samples may just miss the place where cells are smallest.
            most = 1.05 * _cells_per_metre(self._jacobians(*_samples(self._grid))).max(axis=(0, 1))
            return np.broadcast_to(most, (*rows.shape, 2))
        whole_rows = np.floor(rows) if self._metric.changes_down else np.zeros(rows.shape)
        distinct, places = np.unique(whole_rows, return_inverse=True)
        jacobians = self._jacobians(np.zeros(len(distinct)), distinct + 0.5)
        return _cells_per_metre(jacobians)[places.reshape(rows.shape)]

    def most_cells_per_metre(self) -> float:
        """Along a row or a column, anywhere on the grid."""
        return float(self.cells_per_metre(np.array([0, self._grid.height - 1])).max())

    def most_metres_to_corner(self) -> float:
        """From the centre of any cell, with some to spare, since the samples may miss the largest cells."""
        half_diagonals = self._jacobians(*_samples(self._grid)) @ np.array([[0.5, 0.5], [0.5, -0.5]])
        return 1.05 * float(np.linalg.norm(half_diagonals, axis=-2).max())

    def _jacobians(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Those of the metric, and of the plane where it has none."""
        jacobians = self._metric.jacobians(columns, rows)
        return np.where(_have_area(jacobians)[..., None, None], jacobians, self._plane_jacobian)


def most_cells_per_metre(metric: SampledMetric) -> float:
    """The most rows or columns that a metre spans at any of the knots, with some to spare."""
    return 1.01 * float(_cells_per_metre(metric.knots).max())


def _drift(knots: np.ndarray) -> float:
    """Twice the most that a length changes from one knot to the next, as a share of itself."""
    inverses = _inverted(knots)
    changes = np.diff(knots, axis=0) @ inverses[1:], np.diff(knots, axis=1) @ inverses[:, 1:]
    return 2 * max(float(np.linalg.norm(change, axis=(-2, -1)).max(initial=0)) for change in changes)


def _cells_per_metre(jacobians: np.ndarray) -> np.ndarray:
    return np.linalg.norm(_inverted(jacobians), axis=-1)


def _samples(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Columns and rows all over the grid. They keep off its very edge, where a world map has no scale."""
    shares = np.linspace(0.001, 0.999, _SAMPLES_PER_SIDE)
    columns, rows = np.meshgrid(shares * grid.width, shares * grid.height)
    return columns, rows


def _have_area(jacobians: np.ndarray) -> np.ndarray:
    """Jacobians off the Earth do not, nor those where a map stretches a pole into a line."""
    return np.linalg.det(np.nan_to_num(jacobians)) != 0


def _inverted(jacobians: np.ndarray) -> np.ndarray:
    """The OpenBLAS of numpy 1.26 shares even a 2 x 2 inverse among its threads, and stalls when tasks ask at once."""
    (a, b), (c, d) = np.moveaxis(jacobians, (-2, -1), (0, 1))
    return np.moveaxis(np.array([[d, -b], [-c, a]]) / (a * d - b * c), (0, 1), (-2, -1))


class _Metric(Protocol):
    """Picklable."""

    changes_down: bool  # Whether the Jacobians differ from row to row.
    changes_across: bool
    is_costly: bool  # Whether the Jacobians take too long to compute for every cell.
    row_limits: tuple[float, float]  # Between which rows the Earth lies.

    def jacobians(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A matrix for each pair of a fractional column and row, which have one shape. NaN off the Earth."""


def _ground_metric(grid: Grid) -> _Metric | None:
    """None if the grid has no CRS, or one that is not tied to the Earth."""
    turn = crs.full_turn(grid.crs)
    if turn:
        return _LatLonMetric(grid, turn)
    lat_lon = crs.lat_lon_of(grid.crs)
    return _ProjectedMetric(grid, lat_lon) if lat_lon else None


class _PlaneMetric:
    changes_down = changes_across = is_costly = False
    row_limits = (-math.inf, math.inf)

    def __init__(self, grid: Grid) -> None:
        self.jacobian = crs.metres_per_unit(grid.crs) * grid.matrix

    def jacobians(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.jacobian, (*rows.shape, 2, 2))


class _LatLonMetric:
    changes_down = True
    is_costly = False

    def __init__(self, grid: Grid, turn: float) -> None:
        self._grid, self._ellipsoid = grid, Ellipsoid(grid.crs)
        self.changes_across = not grid.rows_are_level
        self.row_limits = (-math.inf, math.inf)
        if grid.rows_are_level:
            north, south = (grid.to_cells(0, pole)[1] for pole in (turn / 4, -turn / 4))
            self.row_limits = min(north, south), max(north, south)

    def jacobians(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        _, latitudes = self._grid.to_map(columns, rows)
        return self._ellipsoid.metres_per_unit(latitudes)[..., None] * self._grid.matrix


class _ProjectedMetric:
    """Differentiates the projection, by taking points on either side of a place back to the ellipsoid."""

    changes_down = is_costly = True
    row_limits = (-math.inf, math.inf)

    def __init__(self, grid: Grid, lat_lon: str) -> None:
        self._grid, self._ellipsoid = grid, Ellipsoid(lat_lon)
        self._step_cells = _STEP_METRES / cell_metres(grid)
        self.changes_across = not (period(grid.crs) and grid.rows_are_level)

    def jacobians(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        projection = Projection(self._grid.crs)
        places = np.stack(self._grid.to_map(columns, rows), axis=-1)
        # Points without a place slow a transformation down, so only those on Earth are measured.
        is_on_earth = projection.is_on_earth(places)
        jacobians = np.full((*rows.shape, 2, 2), np.nan)
        jacobians[is_on_earth] = self._differentiated(places[is_on_earth], projection)
        return jacobians

    def _differentiated(self, places: np.ndarray, projection: Projection) -> np.ndarray:
        def metres_per_cell(axis: int) -> np.ndarray:
            offset = self._grid.matrix[:, axis] * self._step_cells[axis]
            lat_lon = projection.to_lat_lon(np.stack([places - offset, places + offset]))
            behind, ahead = self._ellipsoid.in_space(lat_lon)
            return (ahead - behind) / (2 * self._step_cells[axis])

        across, down = metres_per_cell(0), metres_per_cell(1)
        # The first direction is that of the rows, and the second is perpendicular to it.
        width = np.linalg.norm(across, axis=-1)
        jacobians = np.zeros((len(places), 2, 2))
        jacobians[..., 0, 0] = width
        with np.errstate(invalid="ignore"):
            jacobians[..., 0, 1] = (across * down).sum(axis=-1) / width
            jacobians[..., 1, 1] = np.linalg.norm(np.cross(across, down), axis=-1) / width
        return jacobians
