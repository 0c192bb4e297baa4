"""The area of each cell of a grid, on one surface."""

from __future__ import annotations

import math

import numpy as np

from .grid import Grid, Window
from .knots import between_knots
from .surfaces import Surface, cell_metres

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
