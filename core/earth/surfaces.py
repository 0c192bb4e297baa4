"""The surfaces on which a grid's cells can be measured: the plane of its CRS, or the ground.

Each gives *steps*: at a place on the grid, the 2 x 2 matrix that turns a small move in columns and rows into metres
along two perpendicular directions. Every length and area in Terraburn follows from those.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from . import crs
from .grid import Grid
from .transformation import Transformation, period, wrapped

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
