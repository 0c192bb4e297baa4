"""A grid's cells in metres, on the ellipsoid for lat/lon."""

from __future__ import annotations

import numpy as np

from .crs import horizontal
from .grid import Grid, Window

# Integrating over a row keeps all digits; the closed formula cancels for thin rows.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


class Earth:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.geographic = False
        self._last_rows = (0, 0), np.empty((0, 1))  # The tiles of a row share their areas.
        self.unit = 1.0  # Radians for lat/lon, else metres.
        if grid.crs:
            reference = horizontal(grid.crs)
            self.geographic = bool(reference.IsGeographic())
            self.unit = reference.GetAngularUnits() if self.geographic else reference.GetLinearUnits()
            if self.geographic:
                self.radius = reference.GetSemiMajor()
                self.eccentricity2 = 1 - (reference.GetSemiMinor() / self.radius) ** 2

    def cell_areas(self, window: Window) -> np.ndarray:
        """Square metres, NaN without a CRS. One column, unless they vary along a row."""
        flat = abs(self.grid.determinant) if self.grid.crs else np.nan
        if not self.geographic:
            return np.full((window.height, 1), flat * self.unit**2)
        rows = np.arange(window.top, window.bottom)[:, None] + 0.5
        if self.grid.transform[4] != 0:
            east, north = self._metres_per_unit(self.grid.to_map(np.arange(window.left, window.right) + 0.5, rows)[1])
            return flat * east * north
        span, areas = self._last_rows
        if span != (window.top, window.bottom):
            self._last_rows = (window.top, window.bottom), (areas := flat * self._row_areas(rows))
        return areas

    def _row_areas(self, rows: np.ndarray) -> np.ndarray:
        """Square metres per square unit of the CRS."""
        pole = np.pi / 2 / self.unit
        middle, half = self.grid.to_map(0, rows)[1], abs(self.grid.transform[5]) / 2
        beyond = np.clip(np.abs(middle) + half - pole, 0, 2 * half) / 2
        east, north = self._metres_per_unit(np.abs(middle) - beyond + (half - beyond) * _NODES)
        return (1 - beyond / half) * (east * north * _WEIGHTS).sum(axis=1, keepdims=True) / 2

    def steps(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the 2 x 2 matrix that turns (columns, rows) into metres (east, north)."""
        _, a, b, _, c, d = self.grid.transform
        scales = np.full((len(rows), 2), self.unit)
        if self.geographic:
            scales = np.column_stack(self._metres_per_unit(self.grid.to_map(self.grid.width / 2, rows)[1]))
        return np.maximum(scales, 1e-9)[:, :, None] * np.array([[a, b], [c, d]])

    def _metres_per_unit(self, latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        angle = np.clip(latitude * self.unit, -np.pi / 2, np.pi / 2)
        squeeze = 1 - self.eccentricity2 * np.sin(angle) ** 2
        across = self.unit * self.radius / np.sqrt(squeeze)
        return across * np.cos(angle), across * (1 - self.eccentricity2) / squeeze
