"""The Z of a tile's features, cell by cell where it changes along a line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Ruler
from ..kernels.nearest import nearest
from ..kernels.portions import portions_of_runs
from ..kernels.runs import ID, cut_to, holds, move, no_runs, single_cells, union

MOST_CELLS = 2**17  # That get their Z at once, at about 100 bytes each.


class TileLines(NamedTuple):
    runs: np.ndarray  # A `union`.
    points: np.ndarray
    segments: np.ndarray
    ruler: Ruler


@dataclass
class TileHeights:
    """The runs count from the corner of `seen`, and have the region as id."""

    seen: Window
    polygon_runs: np.ndarray
    polygon_levels: np.ndarray  # An entry per region.
    lines: TileLines | None
    highest_wins: bool  # Where a region's polygon and its line share a cell. If not, the lower Z counts.

    def in_portions(self, window: Window) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The regions' cells in a window, each once for its region, as runs and the Z of each run."""
        polygon_runs = self._within(self.polygon_runs, window)
        line_runs = self._within(self.lines.runs, window) if self.lines else no_runs()
        has_lines = np.bincount(line_runs[:, ID], minlength=len(self.polygon_levels)) > 0
        is_beside_lines = has_lines[polygon_runs[:, ID]]
        for runs in portions_of_runs(polygon_runs[~is_beside_lines], MOST_CELLS):
            yield runs, self.polygon_levels[runs[:, ID]]
        if self.lines is None:
            return

        beside_lines = union(polygon_runs[is_beside_lines], window.shape)
        for runs in portions_of_runs(union(np.concatenate([line_runs, beside_lines]), window.shape), MOST_CELLS):
            cells = single_cells(runs)
            levels = nearest(self.lines.points, self.lines.segments, runs, self.lines.ruler, window).levels
            if len(beside_lines):
                of_lines = np.where(holds(line_runs, cells, window.shape), levels, np.nan)
                is_in_polygon = holds(beside_lines, cells, window.shape)
                of_polygons = np.where(is_in_polygon, self.polygon_levels[cells[:, ID]], np.nan)
                levels = np.fmax(of_lines, of_polygons) if self.highest_wins else np.fmin(of_lines, of_polygons)
            yield cells, levels

    def _within(self, runs: np.ndarray, window: Window) -> np.ndarray:
        moved = runs.copy()
        move(moved, self.seen.top - window.top, self.seen.left - window.left)
        return cut_to(moved, window.shape)
