"""Where cells lie: windows, and the grid's affine transform."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int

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
        return self.left, self.top, self.width, self.height

    def moved(self, rows: int, columns: int) -> Window:
        return Window(self.top + rows, self.left + columns, self.height, self.width)

    def grown(self, cells: int) -> Window:
        return Window(self.top - cells, self.left - cells, self.height + 2 * cells, self.width + 2 * cells)

    def overlap(self, other: Window) -> Window | None:
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, bottom - top, right - left) if top < bottom and left < right else None

    def slices_in(self, outer: Window) -> tuple[slice, slice]:
        inner = self.moved(-outer.top, -outer.left)
        return slice(inner.top, inner.bottom), slice(inner.left, inner.right)


NO_TRANSFORM = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    transform: tuple[float, ...]  # GDAL's geotransform.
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

    def lattice(self, count: int) -> np.ndarray:
        """Count by count points (x, y) that span the grid from edge to edge."""
        columns, rows = np.meshgrid(np.linspace(0, self.width, count), np.linspace(0, self.height, count))
        return np.stack(self.to_map(columns, rows), axis=-1)

    def to_map(self, column: Any, row: Any) -> tuple[Any, Any]:
        x, a, b, y, c, d = self.transform
        return x + a * column + b * row, y + c * column + d * row

    def to_cells(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Fractional column and row; a cell's centre is at .5."""
        left, a, b, top, c, d = self.transform
        if b == c == 0:
            return (x - left) / a, (y - top) / d
        dx, dy = x - left, y - top
        return (d * dx - b * dy) / self.determinant, (a * dy - c * dx) / self.determinant
