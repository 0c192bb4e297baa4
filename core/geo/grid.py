"""Where cells lie: a grid with its affine transform, windows of it, and interpolation over its cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ..spill import storable

# One coordinate, or an array of them.
Coordinate = TypeVar("Coordinate", float, np.ndarray)
NO_TRANSFORM = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    # GDAL's geotransform (left, a, b, top, c, d): x = left + a * column + b * row, and y = top + c * column + d * row.
    transform: tuple[float, ...]
    crs: str  # As text: see `crs`.

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def determinant(self) -> float:
        _, a, b, _, c, d = self.transform
        return a * d - b * c

    @property
    def matrix(self) -> np.ndarray:
        """Turns a move in columns and rows into one in x and y."""
        _, a, b, _, c, d = self.transform
        return np.array([[a, b], [c, d]], np.float64)

    @property
    def rows_are_level(self) -> bool:
        """Whether y stays the same along a row."""
        return self.transform[4] == 0

    def transform_of(self, window: Window) -> tuple[float, ...]:
        """The geotransform of a raster that holds just this window."""
        left, top = self.to_map(window.left, window.top)
        _, a, b, _, c, d = self.transform
        return left, a, b, top, c, d

    def lattice(self, count: int) -> np.ndarray:
        """Count by count points (x, y) that span the grid from edge to edge."""
        columns, rows = np.meshgrid(np.linspace(0, self.width, count), np.linspace(0, self.height, count))
        return np.stack(self.to_map(columns, rows), axis=-1)

    def to_map(self, column: Coordinate, row: Coordinate) -> tuple[Coordinate, Coordinate]:
        left, a, b, top, c, d = self.transform
        return left + a * column + b * row, top + c * column + d * row

    def place_in_words(self, cell: int) -> str:
        """The coordinates of the centre of `row * width + column`, as QGIS takes them in its status bar."""
        row, column = divmod(cell, self.width)
        return "({:.10g}, {:.10g})".format(*self.to_map(column + 0.5, row + 0.5))

    def to_cells(self, x: Coordinate, y: Coordinate) -> tuple[Coordinate, Coordinate]:
        """Fractional column and row; a cell's centre is at .5."""
        left, a, b, top, c, d = self.transform
        if b == c == 0:
            return (x - left) / a, (y - top) / d
        dx, dy = x - left, y - top
        return (d * dx - b * dy) / self.determinant, (a * dy - c * dx) / self.determinant


@storable
class Window(NamedTuple):
    """A rectangle of cells. `bottom` and `right` are the first row and column beyond it."""

    top: int
    left: int
    height: int
    width: int

    @staticmethod
    def around(rows: np.ndarray, columns: np.ndarray) -> Window:
        """The smallest window that holds these cells."""
        top = int(rows.min())
        left = int(columns.min())
        return Window(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def gdal(self) -> tuple[int, int, int, int]:
        """In the order that GDAL's functions take."""
        return self.left, self.top, self.width, self.height

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (rows >= self.top) & (rows < self.bottom) & (columns >= self.left) & (columns < self.right)

    def place_of(self, cells: np.ndarray, grid_width: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns from this window's corner, of cells that are given as `row * width + column`."""
        rows, columns = np.divmod(cells, grid_width)
        return rows - self.top, columns - self.left

    def cells_at(self, places: np.ndarray | int, grid_width: int) -> np.ndarray:
        """As `row * width + column` on the grid, the cells at some flat indexes of an array of this window."""
        rows, columns = np.divmod(np.asarray(places, np.int64), self.width)
        return (rows + self.top) * grid_width + columns + self.left

    def halves(self, side_by_side: bool) -> tuple[Window, Window]:
        """The left and the right half, or else the upper and the lower."""
        if side_by_side:
            half = self.width // 2
            return self._replace(width=half), self._replace(left=self.left + half, width=self.width - half)
        half = self.height // 2
        return self._replace(height=half), self._replace(top=self.top + half, height=self.height - half)

    def moved(self, rows: int, columns: int) -> Window:
        return Window(self.top + rows, self.left + columns, self.height, self.width)

    def grown(self, cells: int) -> Window:
        return Window(self.top - cells, self.left - cells, self.height + 2 * cells, self.width + 2 * cells)

    def snapped(self, grain: tuple[int, int]) -> Window:
        """The smallest window around this one whose edges lie at multiples of a height and a width."""
        height, width = grain
        top, left = self.top - self.top % height, self.left - self.left % width
        bottom, right = self.bottom + -self.bottom % height, self.right + -self.right % width
        return Window(top, left, bottom - top, right - left)

    def blocks(self, shape: tuple[int, int]) -> Iterator[Window]:
        """Windows of one shape that cover this one from its corner, row by row. The last ones may reach beyond it."""
        height, width = shape
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Window(top, left, height, width)

    def overlap(self, other: Window) -> Window | None:
        """The cells that both have; None if there are none."""
        top = max(self.top, other.top)
        left = max(self.left, other.left)
        bottom = min(self.bottom, other.bottom)
        right = min(self.right, other.right)
        if top >= bottom or left >= right:
            return None
        return Window(top, left, bottom - top, right - left)

    def slices_in(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that holds the cells of `outer`."""
        inner = self.moved(-outer.top, -outer.left)
        return slice(inner.top, inner.bottom), slice(inner.left, inner.right)


def between_knots(knots: np.ndarray, rows: np.ndarray, columns: np.ndarray, spacing: int) -> np.ndarray:
    """Bilinear values at each of the rows and columns, which count cells from the first knot.

    The *knots* are the values at evenly spaced cells, of something that is too costly to compute for every cell.
    """
    at_columns = _stretch(knots.T, columns, spacing).T
    return _stretch(at_columns, rows, spacing)


def _stretch(knots: np.ndarray, cells: np.ndarray, spacing: int) -> np.ndarray:
    """Linear values at the cells, along the first axis. It works in place, since the result may be a whole tile."""
    index, beyond = np.divmod(cells, spacing)
    values = np.diff(knots, axis=0)[index]
    values *= (beyond / spacing)[:, None]
    values += knots[index]
    return values
