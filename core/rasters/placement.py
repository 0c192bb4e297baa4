"""Which cell of one grid lies under each cell of another."""

from __future__ import annotations

import math

import numpy as np

from ..earth import crs
from ..earth.grid import Grid, Window
from ..earth.knots import between_knots
from ..earth.transformation import Operation, Transformation, period

TOLERANCE = 1e-3  # Cells by which two grids may differ and still be one lattice.
TIE = 1e-6  # A centre on a cell border takes the later cell, whatever the rounding.
KNOT_SPACING = 16


class Placement:
    """How `source` lies on `target`. An `operation` leads from the CRS of the first to that of the second."""

    def __init__(self, source: Grid, target: Grid, operation: Operation | None = None) -> None:
        self.source, self.target = source, target
        self._backwards = operation.reversed() if operation else None
        self.turn = period(source.crs or target.crs)
        self.reprojects = not crs.equivalent(source.crs, target.crs) and not self._only_spelling_differs()

    def difference(self) -> str | None:
        """In words, why the grids are not one lattice; None if they are."""
        if self.reprojects:
            return f"its CRS is {crs.describe(self.source.crs)}, not {crs.describe(self.target.crs)}"
        corners = np.array([[0, self.source.width] * 2, [0, 0, self.source.height, self.source.height]], float)
        placed = np.array(self.target.to_cells(*self.source.to_map(*corners)))
        steps = (placed[:, 1:3] - placed[:, :1]) / [self.source.width, self.source.height]
        whole = np.round(steps)
        drift = placed - placed[:, :1] - whole @ corners
        # A grid stored bottom-up or transposed has the same cells.
        if not np.array_equal(whole @ whole.T, np.eye(2)) or np.abs(drift).max() > 2 * TOLERANCE:
            return f"its cells are {_cells(self.source)}, not {_cells(self.target)}"
        shift = placed[:, :1] - np.round(placed[:, :1])
        if np.abs(shift + drift).max() > TOLERANCE:
            across, down = np.abs(shift + drift).max(axis=1)
            return f"it is shifted by {across:.4g} of a cell across and {down:.4g} of a cell down"
        return None

    def window_offset(self) -> tuple[int, int] | None:
        """The rows and columns to add to a target window to get the source's, if that is all it takes."""
        if self.difference():
            return None
        columns, rows = self.source.to_cells(*self.target.to_map(np.array([0, 1, 0]), np.array([0, 0, 1])))
        if np.round([columns[1] - columns[0], rows[2] - rows[0]]).tolist() != [1, 1]:
            return None
        if self.turn:
            (west, east), (start, end) = _x_range(self.source), _x_range(self.target)
            slack = abs(self.source.transform[1]) / 2
            fills_the_west = start + slack < min(west, east - self.turn)
            fills_the_east = end - slack > max(east, west + self.turn)
            if fills_the_west or fills_the_east:
                return None  # A turn further, it covers more of the target.
        return round(rows[0]), round(columns[0])

    def overlaps(self) -> bool:
        """Tried from both sides, since either grid may be tiny beside the other."""
        if self._samples_hit():
            return True
        return Placement(self.target, self.source, self._backwards)._samples_hit() or self._crosses()

    def cells_under(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Source row and column under each cell's centre, negative or too large where there is none."""
        rows = np.arange(window.top, window.bottom)[:, None] + 0.5
        columns = np.arange(window.left, window.right) + 0.5
        found = self._interpolate(window) if self.reprojects else self._locate(columns, rows)
        column, row = (np.floor(np.nan_to_num(axis + TIE, nan=-1).clip(-1, 2**31)).astype(np.int64) for axis in found)
        return row, column

    def _locate(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.target.to_map(columns, rows)
        if self.reprojects:
            x, y = np.moveaxis(self._to_source(np.stack([x, y], axis=-1)), -1, 0)
        if self.turn:
            west, east = np.subtract(_x_range(self.source), TIE * abs(self.source.transform[1]))
            # A source of more than one turn has some places twice, and then the cell that lies right there counts.
            x = np.where((x >= west) & (x < east), x, x - np.floor((x - west) / self.turn) * self.turn)
        return self.source.to_cells(x, y)

    def _to_source(self, points: np.ndarray) -> np.ndarray:
        return Transformation(self.target.crs, self.source.crs, self._backwards)(points)

    def _interpolate(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Transform a coarse lattice, then only those centres that its error could move into another cell."""
        down, across = (np.arange(size // KNOT_SPACING + 3) * KNOT_SPACING + 0.5 for size in window.shape)
        estimates, doubtful = [], np.zeros(window.shape, bool)
        for knots in self._locate(window.left + across, window.top + down[:, None]):
            # Four times the error of bilinear interpolation; NaN at the edge of the CRS's domain.
            error = sum(np.abs(np.diff(knots, 2, axis)).max() for axis in (0, 1)) / 2 + 2 * TIE
            estimate = between_knots(knots, np.arange(window.height), np.arange(window.width), KNOT_SPACING)
            doubtful |= ~(np.abs(estimate - np.round(estimate)) > error)
            estimates.append(estimate)
        rows, columns = np.nonzero(doubtful)
        for estimate, exact in zip(estimates, self._locate(window.left + columns + 0.5, window.top + rows + 0.5)):
            estimate[doubtful] = exact
        return estimates[0], estimates[1]

    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        columns = np.linspace(0.5, self.target.width - 0.5, 65)
        return self._locate(columns, np.linspace(0.5, self.target.height - 0.5, 65)[:, None])

    def _samples_hit(self) -> bool:
        columns, rows = self._samples()
        return bool(((columns >= 0) & (columns < self.source.width) & (rows >= 0) & (rows < self.source.height)).any())

    def _crosses(self) -> bool:
        """Whether a patch between samples reaches over the source, as when two thin strips cross."""
        hit = np.ones((64, 64), bool)
        for axis, size in zip(self._samples(), (self.source.width, self.source.height)):
            corners = np.stack([axis[1:, 1:], axis[1:, :-1], axis[:-1, 1:], axis[:-1, :-1]])
            hit &= (corners.min(axis=0) < size) & (corners.max(axis=0) > 0)
        return bool(hit.any())

    def _only_spelling_differs(self) -> bool:
        """A CRS without a code is the same as another if transforming moves nothing."""
        codes = crs.code(self.source.crs), crs.code(self.target.crs)
        if all(codes) and codes[0] != codes[1]:
            return False
        points = self.target.lattice(5)
        before, after = (np.array(self.target.to_cells(*xy.T)) for xy in (points, self._to_source(points)))
        return bool(np.abs(after - before).max() < TOLERANCE)


def _x_range(grid: Grid) -> tuple[float, float]:
    x = [grid.to_map(column, row)[0] for column in (0, grid.width) for row in (0, grid.height)]
    return min(x), max(x)


def _cells(grid: Grid) -> str:
    _, a, b, _, c, d = grid.transform
    rotation = f" rotated by {math.degrees(math.atan2(c, a)):.6g} degrees" if b or c else ""
    return f"{math.hypot(a, c):.12g} x {math.hypot(b, d):.12g}{rotation}"
