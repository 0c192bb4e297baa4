"""The river cells. They are few beside a DEM's cells, so all of them are held in memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Window
from ..kernels.rivers.cells import cells_in, rows_and_columns
from ..kernels.runs import END, ID, ROW, START, counting_up


@dataclass(frozen=True)
class RiverCells:
    """A cell's index here is its number as a node."""

    keys: np.ndarray  # For each cell, row * width + column, in rising order.
    extent: Window  # That of the grid.

    def __len__(self) -> int:
        return len(self.keys)

    def any_in(self, window: Window) -> bool:
        return len(self._within(window, most=1)) > 0

    def within(self, window: Window) -> np.ndarray:
        """The cells in a window of the grid, in order."""
        return self._within(window, most=len(self))

    def under(self, runs: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The cells under each run in turn, and the id of each one's run. The runs count from the window's corner."""
        row_starts = (runs[:, ROW].astype(np.int64) + window.top) * self.extent.width + window.left
        firsts = self.keys.searchsorted(row_starts + runs[:, START])
        counts = self.keys.searchsorted(row_starts + runs[:, END]) - firsts
        return firsts.repeat(counts) + counting_up(counts), runs[:, ID].repeat(counts)

    def subset(self, cells: np.ndarray) -> RiverCells:
        """Cells can be looked up in it only if these are in order."""
        return RiverCells(self.keys[cells], self.extent)

    def rows_and_columns(self) -> tuple[np.ndarray, np.ndarray]:
        return rows_and_columns(self.keys, self.extent.width)

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y of each, in cells."""
        rows, columns = self.rows_and_columns()
        return columns + 0.5, rows + 0.5

    def _within(self, window: Window, most: int) -> np.ndarray:
        return cells_in(self.keys, self.extent.width, window.top, window.left, window.bottom, window.right, most)
