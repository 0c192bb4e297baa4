"""Whether two grids line up, and reading a raster on the job's grid by the cell that lies under each centre.

Each cell is the one that transforming its centre would give, in any tiling. `gdal.Warp` takes 1.5 times as long if it
transforms every centre. By default it does not, and is then 1.5 times as fast, but gave 4% of the cells of a trial
another value, and 1% a value that depended on the tiling.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo import crs
from ..geo.crs import Operation, Transformation, period, warn_of_gaps
from ..geo.grid import Grid, Window, between_knots
from .band import Band, Cells, buffer_type
from .nodata import either
from .source import RasterSource

TOLERANCE = 1e-3  # Cells by which two grids may differ and still be one lattice.
SAMPLES_PER_SIDE = 65
MAX_READ_CELLS = 2**23  # A much finer source is sampled in pieces.
_TIE = 1e-6  # A centre on a cell border takes the later cell, whatever the rounding.
_KNOT_SPACING = 16
_STEPS = ((0, 0), (1, 0), (0, 1))  # In columns and rows.


class ReferenceGrid(Protocol):
    """The job's grid, with the name of the raster that it is taken from. Every `RasterSource` is one."""

    name: str
    grid: Grid


class AlignedRaster:
    """A raster on the job's grid, whatever its own. Picklable. Windows are those of the reference's grid."""

    def __init__(self, source: RasterSource, reference: ReferenceGrid, align: bool, feedback: Feedback) -> None:
        """`align` is the user's switch that allows resampling."""
        self.source = source
        self._placement = Placement(source.grid, reference.grid, source.operation)
        if bool(source.grid.crs) != bool(reference.grid.crs):
            bare, other = (reference, source) if source.grid.crs else (source, reference)
            feedback.warn(f"'{bare.name}' has no CRS, so it is taken to be in that of '{other.name}'.")
        difference = self._placement.difference()
        if difference and not align:
            raise TerraburnError(
                f"'{source.name}' is not on the grid of '{reference.name}': {difference}. Turn on ALIGN to resample it."
            )
        if not self._placement.overlaps():
            raise TerraburnError(
                f"'{source.name}' and '{reference.name}' do not overlap. Check the extent and the CRS of both."
            )
        warn_of_gaps(source.operation, source.name, source.grid.crs, reference.grid, feedback)
        self.is_resampled = difference is not None
        self._offset = self._placement.window_offset()

    @property
    def band(self) -> Band:
        """The first band, which is the only one of a mask or a grouper."""
        return self.source.bands[0]

    def is_empty(self, window: Window) -> bool:
        """Whether every cell is known to be missing without reading."""
        if self._offset is None:
            return False
        inside = window.moved(*self._offset).overlap(self.source.grid.window)
        return inside is None or self.source.is_empty(inside)

    def extent(self) -> Window:
        """A window beyond which every cell is missing."""
        if self._offset is None:
            return self._placement.target.window
        rows, columns = self._offset
        return self.source.grid.window.moved(-rows, -columns)

    def spans_the_grid(self) -> bool:
        """Whether the source lies under the grid's corners, and under the middles between them."""
        grid = self._placement.target
        rows, columns = ((0, side // 2, side - 1) for side in grid.window.shape)
        under = (self._placement.cells_under(Window(row, column, 1, 1)) for row in rows for column in columns)
        return all(self.source.grid.window.holds(*cell).all() for cell in under)

    def read_band(self, window: Window) -> Cells:
        """The cells of the first band."""
        return self.read(window, [0])[0]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        """As `RasterSource.read`. Cells beyond the source are missing."""
        if self._offset is None:
            buffers = self._blank(window, places)
            rows, columns = np.broadcast_arrays(*self._placement.cells_under(window))
            self._sample(buffers, places, rows, columns, Window(0, 0, *window.shape))
        else:
            wanted = window.moved(*self._offset)
            inside = wanted.overlap(self.source.grid.window)
            if inside == wanted:
                return self.source.read(wanted, places)
            buffers = self._blank(window, places)
            if inside:
                for buffer, cells in zip(buffers, self.source.read(inside, places)):
                    buffer.put(inside.slices_in(wanted), slice(None), cells)
        return [buffer.cells() for buffer in buffers]

    def _blank(self, window: Window, places: Sequence[int]) -> list[_BandBuffer]:
        return [_BandBuffer(window.shape, buffer_type(self.source.bands[place].dtype)) for place in places]

    def _sample(
        self, buffers: list[_BandBuffer], places: Sequence[int], rows: np.ndarray, columns: np.ndarray, part: Window
    ) -> None:
        """Give each cell in a part of the buffers the source's cell at its entry in `rows` and `columns`."""
        slices = part.slices_in(Window(0, 0, *rows.shape))
        is_inside = self.source.grid.window.holds(rows[slices], columns[slices])
        if not is_inside.any():
            return
        own_rows = rows[slices][is_inside]
        own_columns = columns[slices][is_inside]
        needed = Window.around(own_rows, own_columns)
        if needed.height * needed.width > MAX_READ_CELLS:
            for half in part.halves(side_by_side=part.width > part.height):
                self._sample(buffers, places, rows, columns, half)
            return
        index = (own_rows - needed.top) * needed.width + (own_columns - needed.left)
        for buffer, cells in zip(buffers, self.source.read(needed, places)):
            arrays = cells._replace(masked=None)
            buffer.put(slices, is_inside, Cells._make(None if one is None else one.take(index) for one in arrays))


class _BandBuffer:
    """A window of one band on the job's grid, while it is being filled."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self._stored = np.zeros(shape, dtype)
        self._missing = np.ones(shape, bool)
        self._rare: dict[str, np.ndarray] = {}  # The fields of `Cells` that are usually None, by their names.

    def put(self, part: tuple[slice, slice], where: slice | np.ndarray, cells: Cells) -> None:
        """Set those cells of a part that an index picks."""
        self._stored[part][where] = cells.stored
        self._missing[part][where] = False if cells.missing is None else cells.missing
        for name, array in (("fills", cells.fills), ("incomplete", cells.incomplete)):
            if array is not None:
                self._rare.setdefault(name, np.zeros(self._stored.shape, array.dtype))[part][where] = array

    def cells(self) -> Cells:
        return Cells(self._stored, either([self._missing]), None, **self._rare)


class Placement:
    """How `source` lies on `target`, and which of its cells lies under each cell of that.

    An `operation` leads from the CRS of the first to that of the second.
    """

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

    def source_window(self) -> Window | None:
        """One that holds all cells of the source under the target, generously. None if there are none."""
        shares = np.linspace(0, 1, SAMPLES_PER_SIDE)
        columns, rows = self._locate(*np.meshgrid(shares * self.target.width, shares * self.target.height))
        if not np.isfinite([columns, rows]).all():
            return self.source.window
        step = max(np.abs(np.diff([columns, rows], axis=axis)).max() for axis in (1, 2))
        return Window.around(rows, columns).grown(math.ceil(step) + 1).overlap(self.source.window)

    def source_cells_per_cell(self) -> float:
        """The area of a usual cell of the target, in cells of the source."""
        columns, rows = self._sample_places()
        place, right, below = (np.array(np.broadcast_arrays(*self._locate(columns + x, rows + y))) for x, y in _STEPS)
        (a, c), (b, d) = right - place, below - place
        areas = np.abs(a * d - b * c)
        return float(np.median(areas[np.isfinite(areas)])) if np.isfinite(areas).any() else math.nan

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
            np.arange(cells[0] // _KNOT_SPACING - 1, cells[-1] // _KNOT_SPACING + 3) * _KNOT_SPACING
            for cells in (rows, columns)
        )
        all_knots = self._locate(knot_columns + 0.5, knot_rows[:, None] + 0.5)
        down, across = rows - knot_rows[1], columns - knot_columns[1]
        estimates = [between_knots(knots[1:-1, 1:-1], down, across, _KNOT_SPACING) for knots in all_knots]
        is_close = np.maximum(*map(_interpolation_errors, all_knots)) <= TOLERANCE
        if not is_close.all():
            doubtful = np.nonzero(~is_close[np.ix_(down // _KNOT_SPACING, across // _KNOT_SPACING)])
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
            west, east = np.subtract(x_range(self.source), _TIE * abs(self.source.transform[1]))
            # A source of more than one turn has some places twice, and then the cell that lies right there counts.
            is_on_source = (x >= west) & (x < east)
            turns = np.floor((x - west) / self.turn)
            x = np.where(is_on_source, x, x - turns * self.turn)
        return self.source.to_cells(x, y)

    def _to_source(self, points: np.ndarray) -> np.ndarray:
        return Transformation(self.target.crs, self.source.crs, self._backwards)(points)

    def _interpolate(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Transform a coarse lattice, then only those centres that its error could move into another cell."""
        knot_rows, knot_columns = (np.arange(side // _KNOT_SPACING + 3) * _KNOT_SPACING + 0.5 for side in window.shape)
        estimates = []  # Of the columns, and of the rows.
        is_doubtful = np.zeros(window.shape, bool)
        for knots in self._locate(window.left + knot_columns, window.top + knot_rows[:, None]):
            estimate = between_knots(knots, np.arange(window.height), np.arange(window.width), _KNOT_SPACING)
            estimates.append(estimate)
            # Four times the error of bilinear interpolation; NaN at the edge of the CRS's domain.
            curvature = sum(np.abs(np.diff(knots, 2, axis)).max() for axis in (0, 1))
            error = curvature / 2 + 2 * _TIE
            is_clear_of_borders = np.abs(estimate - np.round(estimate)) > error
            is_doubtful |= ~is_clear_of_borders
        rows, columns = np.nonzero(is_doubtful)
        for estimate, exact in zip(estimates, self._locate(window.left + columns + 0.5, window.top + rows + 0.5)):
            estimate[is_doubtful] = exact
        return estimates[0], estimates[1]

    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The source's columns and rows at centres all over the target."""
        return self._locate(*self._sample_places())

    def _sample_places(self) -> tuple[np.ndarray, np.ndarray]:
        columns = np.linspace(0.5, self.target.width - 0.5, SAMPLES_PER_SIDE)
        rows = np.linspace(0.5, self.target.height - 0.5, SAMPLES_PER_SIDE)
        return columns, rows[:, None]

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
    within_reach = np.nan_to_num(fractional + _TIE, nan=-1).clip(-1, 2**31)
    return np.floor(within_reach).astype(np.int64)


def x_range(grid: Grid) -> tuple[float, float]:
    x = [grid.to_map(column, row)[0] for column in (0, grid.width) for row in (0, grid.height)]
    return min(x), max(x)


def _cells(grid: Grid) -> str:
    """The size of the grid's cells, in words."""
    _, a, b, _, c, d = grid.transform
    rotation = f" rotated by {math.degrees(math.atan2(c, a)):.6g} degrees" if b or c else ""
    return f"{math.hypot(a, c):.12g} x {math.hypot(b, d):.12g}{rotation}"
