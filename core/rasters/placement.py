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
SAMPLES_PER_SIDE = 65


class Placement:
    """How `source` lies on `target`. An `operation` leads from the CRS of the first to that of the second."""

    def __init__(self, source: Grid, target: Grid, operation: Operation | None = None) -> None:
        self.source, self.target = source, target
        self.operation = operation
        self._backwards = operation.reversed() if operation else None
        self.turn = period(source.crs or target.crs)
        self.reprojects = not crs.equivalent(source.crs, target.crs) and not self._only_spelling_differs()

    def difference(self) -> str | None:
        """In words, why the grids are not one lattice; None if they are."""
        if self.reprojects:
            return f"its CRS is {crs.describe(self.source.crs)}, not {crs.describe(self.target.crs)}"
        # The source's corners, with columns in the first row of each array and rows in the second.
        width, height = self.source.width, self.source.height
        corners = np.array([[0, width, 0, width], [0, 0, height, height]], float)
        placed = np.array(self.target.to_cells(*self.source.to_map(*corners)))
        origin = placed[:, :1]

        # How far one column and one row of the source move on the target. If it is stored bottom-up or transposed,
        # it has the same cells all the same, so any turn or flip by whole cells will do.
        steps = np.round((placed[:, 1:3] - origin) / [width, height])
        is_turn_or_flip = np.array_equal(steps @ steps.T, np.eye(2))
        drift = placed - origin - steps @ corners
        if not is_turn_or_flip or np.abs(drift).max() > 2 * TOLERANCE:
            return f"its cells are {_cells(self.source)}, not {_cells(self.target)}"

        shift = origin - np.round(origin)
        across, down = np.abs(shift + drift).max(axis=1)
        if max(across, down) > TOLERANCE:
            return f"it is shifted by {across:.4g} of a cell across and {down:.4g} of a cell down"
        return None

    def window_offset(self) -> tuple[int, int] | None:
        """The rows and columns to add to a target window to get the source's, if that is all it takes."""
        if self.difference():
            return None
        # The target's origin, and the points one column and one row further, on the source.
        columns, rows = self.source.to_cells(*self.target.to_map(np.array([0, 1, 0]), np.array([0, 0, 1])))
        runs_alike = round(columns[1] - columns[0]) == 1 and round(rows[2] - rows[0]) == 1
        if not runs_alike or self._covers_more_a_turn_further():
            return None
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
        column, row = self._interpolate(window) if self.reprojects else self._locate(columns, rows)
        return _whole_cells(row), _whole_cells(column)

    def positions(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The source's fractional column and row at each cell's centre, to within `TOLERANCE`, alike in any window."""
        rows, columns = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        if not self.reprojects:
            return self._locate(columns + 0.5, rows[:, None] + 0.5)
        # The knots are fixed to the grid. One more on each side shows how the mapping bends.
        knot_rows, knot_columns = (
            np.arange(cells[0] // KNOT_SPACING - 1, cells[-1] // KNOT_SPACING + 3) * KNOT_SPACING
            for cells in (rows, columns)
        )
        all_knots = self._locate(knot_columns + 0.5, knot_rows[:, None] + 0.5)
        down, across = rows - knot_rows[1], columns - knot_columns[1]
        estimates = [between_knots(knots[1:-1, 1:-1], down, across, KNOT_SPACING) for knots in all_knots]
        is_close = np.maximum(*map(_interpolation_errors, all_knots)) <= TOLERANCE
        if not is_close.all():
            doubtful = np.nonzero(~is_close[np.ix_(down // KNOT_SPACING, across // KNOT_SPACING)])
            for estimate, exact in zip(estimates, self._locate(columns[doubtful[1]] + 0.5, rows[doubtful[0]] + 0.5)):
                estimate[doubtful] = exact
        return estimates[0], estimates[1]

    @property
    def source_is_a_ring(self) -> bool:
        """Whether the source goes just once round the earth, so that its first column follows its last."""
        if not self.turn or not self.source.rows_are_level:
            return False
        return abs(self.turn / abs(self.source.transform[1]) - self.source.width) <= TOLERANCE

    def _covers_more_a_turn_further(self) -> bool:
        """As a source from 0 to 360 degrees does, on a target that reaches west of Greenwich."""
        if not self.turn:
            return False
        west, east = x_range(self.source)
        target_west, target_east = x_range(self.target)
        slack = abs(self.source.transform[1]) / 2
        fills_the_west = target_west + slack < min(west, east - self.turn)
        fills_the_east = target_east - slack > max(east, west + self.turn)
        return fills_the_west or fills_the_east

    def _locate(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source's fractional columns and rows for the target's."""
        x, y = self.target.to_map(columns, rows)
        if self.reprojects:
            x, y = np.moveaxis(self._to_source(np.stack([x, y], axis=-1)), -1, 0)
        if self.turn:
            west, east = np.subtract(x_range(self.source), TIE * abs(self.source.transform[1]))
            # A source of more than one turn has some places twice, and then the cell that lies right there counts.
            is_on_source = (x >= west) & (x < east)
            turns = np.floor((x - west) / self.turn)
            x = np.where(is_on_source, x, x - turns * self.turn)
        return self.source.to_cells(x, y)

    def _to_source(self, points: np.ndarray) -> np.ndarray:
        return Transformation(self.target.crs, self.source.crs, self._backwards)(points)

    def _interpolate(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Transform a coarse lattice, then only those centres that its error could move into another cell."""
        knot_rows, knot_columns = (np.arange(side // KNOT_SPACING + 3) * KNOT_SPACING + 0.5 for side in window.shape)
        estimates = []  # Of the columns, and of the rows.
        is_doubtful = np.zeros(window.shape, bool)
        for knots in self._locate(window.left + knot_columns, window.top + knot_rows[:, None]):
            estimate = between_knots(knots, np.arange(window.height), np.arange(window.width), KNOT_SPACING)
            estimates.append(estimate)
            # Four times the error of bilinear interpolation; NaN at the edge of the CRS's domain.
            curvature = sum(np.abs(np.diff(knots, 2, axis)).max() for axis in (0, 1))
            error = curvature / 2 + 2 * TIE
            is_clear_of_borders = np.abs(estimate - np.round(estimate)) > error
            is_doubtful |= ~is_clear_of_borders
        rows, columns = np.nonzero(is_doubtful)
        for estimate, exact in zip(estimates, self._locate(window.left + columns + 0.5, window.top + rows + 0.5)):
            estimate[is_doubtful] = exact
        return estimates[0], estimates[1]

    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The source's columns and rows at centres all over the target."""
        columns = np.linspace(0.5, self.target.width - 0.5, SAMPLES_PER_SIDE)
        rows = np.linspace(0.5, self.target.height - 0.5, SAMPLES_PER_SIDE)
        return self._locate(columns, rows[:, None])

    def _samples_hit(self) -> bool:
        columns, rows = self._samples()
        return bool(self.source.window.holds(rows, columns).any())

    def _crosses(self) -> bool:
        """Whether a patch between samples reaches over the source, as when two thin strips cross."""
        reaches = np.ones((SAMPLES_PER_SIDE - 1, SAMPLES_PER_SIDE - 1), bool)
        for samples, side in zip(self._samples(), (self.source.width, self.source.height)):
            corners = np.stack([samples[1:, 1:], samples[1:, :-1], samples[:-1, 1:], samples[:-1, :-1]])
            reaches &= (corners.min(axis=0) < side) & (corners.max(axis=0) > 0)
        return bool(reaches.any())

    def _only_spelling_differs(self) -> bool:
        """A CRS without a code is the same as another if transforming moves nothing."""
        codes = crs.code(self.source.crs), crs.code(self.target.crs)
        if all(codes) and codes[0] != codes[1]:
            return False
        points = self.target.lattice(5)
        before = np.array(self.target.to_cells(*points.T))
        after = np.array(self.target.to_cells(*self._to_source(points).T))
        return bool(np.abs(after - before).max() < TOLERANCE)


def _interpolation_errors(knots: np.ndarray) -> np.ndarray:
    """For each square between the inner knots, how far a bilinear value may be off; NaN at the edge of a CRS."""
    bends = np.abs(np.diff(knots, 2, axis=0))[:, 1:-1] + np.abs(np.diff(knots, 2, axis=1))[1:-1]
    return np.max([bends[1:, 1:], bends[1:, :-1], bends[:-1, 1:], bends[:-1, :-1]], axis=0) / 8


def _whole_cells(fractional: np.ndarray) -> np.ndarray:
    """The columns or rows that hold these positions. NaN, and all that is far away, stays off any grid."""
    within_reach = np.nan_to_num(fractional + TIE, nan=-1).clip(-1, 2**31)
    return np.floor(within_reach).astype(np.int64)


def x_range(grid: Grid) -> tuple[float, float]:
    x = [grid.to_map(column, row)[0] for column in (0, grid.width) for row in (0, grid.height)]
    return min(x), max(x)


def _cells(grid: Grid) -> str:
    """The size of the grid's cells, in words."""
    _, a, b, _, c, d = grid.transform
    rotation = f" rotated by {math.degrees(math.atan2(c, a)):.6g} degrees" if b or c else ""
    return f"{math.hypot(a, c):.12g} x {math.hypot(b, d):.12g}{rotation}"
