"""The Z of a tile's features, cell by cell where it changes along a line."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..earth.grid import Window
from ..kernels.portions import portions_of_runs
from ..kernels.runs import ID, ROW, START, cut_to, holds, moved, single_cells, union, without
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.summaries import occurring
from .feature_joints import Joints, end_vertices, place_numbers
from .tile_segments import Search, TileSegments

MOST_CELLS = 2**17  # That get their Z at once, at about 100 bytes each.
CLEARLY_NEARER = 1 - 1e-9  # A share of a distance that rounding does not explain.

# From runs of one cell, and the lower Z that each has of its region's polygon and line: whether the higher one counts.
TakesHigher = Callable[[np.ndarray, np.ndarray], np.ndarray]


class LineLevels:
    """The level of a tile's lines at any cell: the Z of the nearest place.

    That place may lie on any line of the region's chain. Beyond the chain's own ends, it may lie anywhere on its
    network. So the round end of a wide line follows the line that it meets, and cuts no shelf into it.
    """

    def __init__(self, segments: TileSegments, shapes: Shapes, joints: Joints | None) -> None:
        """`joints` has an entry for each of the tile's regions."""
        is_line = ~segments.owners.is_outline
        self._on_chains = segments.search(is_line, joints.chains if joints else None)
        self._on_networks = None
        self._is_loose_end = np.zeros(len(shapes.points) + 1, bool)  # The last entry is for NO_VERTEX.
        if joints is not None:
            self._on_networks = _KeptSearch(segments.search(is_line, joints.networks), joints.networks)
            lines = shapes.paths[(shapes.paths[:, PART] == OPEN) & is_line[shapes.paths[:, OWNER]]]
            ends = end_vertices(lines)
            places = place_numbers(
                shapes.points[ends], joints.chains[segments.owners.regions[lines[:, OWNER]]].repeat(2)
            )
            self._is_loose_end[ends[np.bincount(places)[places] == 1]] = True

    def at(self, runs: np.ndarray, window: Window) -> np.ndarray:
        """For the cells of `single_cells(runs)`."""
        found = self._on_chains.nearest(runs, window)
        if self._on_networks is None:
            return found.levels
        beyond_ends = np.flatnonzero(self._is_loose_end[found.vertices])
        if len(beyond_ends):
            metres, levels = self._on_networks.nearest(single_cells(runs)[beyond_ends], window)
            is_nearer = metres < CLEARLY_NEARER * found.metres[beyond_ends]
            found.levels[beyond_ends[is_nearer]] = levels[is_nearer]
        return found.levels


class _KeptSearch:
    """Keeps its latest answers. Where many lines end in one place, every portion asks for the same cells."""

    def __init__(self, search: Search, groups: np.ndarray) -> None:
        self._search, self._groups = search, groups
        self._window: Window | None = None
        self._codes = np.empty(0, np.int64)  # Of a group and a cell of that window, in rising order.
        self._answers = np.empty((0, 2))

    def nearest(self, cells: np.ndarray, window: Window) -> np.ndarray:
        """The metres and the levels as two rows, for runs of one cell."""
        if window != self._window or len(self._codes) > MOST_CELLS:
            self._window, self._codes, self._answers = window, self._codes[:0], self._answers[:0]
        lines = self._groups[cells[:, ID]].astype(np.int64) * window.height + cells[:, ROW]
        codes, examples, places = np.unique(
            lines * window.width + cells[:, START], return_index=True, return_inverse=True
        )
        is_new = np.searchsorted(self._codes, codes) == np.searchsorted(self._codes, codes, side="right")
        if is_new.any():
            found = self._search.nearest(cells[examples[is_new]], window)
            gaps = np.searchsorted(self._codes, codes[is_new])
            self._codes = np.insert(self._codes, gaps, codes[is_new])
            self._answers = np.insert(self._answers, gaps, np.column_stack([found.metres, found.levels]), axis=0)
        return self._answers[np.searchsorted(self._codes, codes)[places]].T


@dataclass
class TileHeights:
    """The runs count from the corner of `seen`, and have the region as id."""

    seen: Window
    polygon_runs: np.ndarray
    polygon_levels: np.ndarray  # An entry per region.
    line_runs: np.ndarray  # A `union`.
    line_levels: LineLevels | None  # None if the tile has no segments.

    def in_portions(
        self, window: Window, left_out: np.ndarray, takes_higher: TakesHigher
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The regions' cells in a window, each once for its region, as runs and the Z of each run.

        `left_out` is a `union` of cells that only polygons have, and counts from the window's corner.
        """
        polygon_runs = self._within(self.polygon_runs, window)
        if len(left_out):
            polygon_runs = without(union(polygon_runs, window.shape), left_out)
        line_runs = self._within(self.line_runs, window)
        has_lines = occurring(line_runs[:, ID], len(self.polygon_levels))
        is_beside_lines = has_lines[polygon_runs[:, ID]]
        for runs in portions_of_runs(polygon_runs[~is_beside_lines], MOST_CELLS):
            yield runs, self.polygon_levels[runs[:, ID]]
        if self.line_levels is None:
            return

        beside_lines = union(polygon_runs[is_beside_lines], window.shape)
        for runs in portions_of_runs(union(np.concatenate([line_runs, beside_lines]), window.shape), MOST_CELLS):
            cells = single_cells(runs)
            levels = self.line_levels.at(runs, window)
            if len(beside_lines):
                of_lines = np.where(holds(line_runs, cells, window.shape), levels, np.nan)
                is_in_polygon = holds(beside_lines, cells, window.shape)
                of_polygons = np.where(is_in_polygon, self.polygon_levels[cells[:, ID]], np.nan)
                lower = np.fmin(of_lines, of_polygons)
                levels = np.where(takes_higher(cells, lower), np.fmax(of_lines, of_polygons), lower)
            yield cells, levels

    def outside(self, runs: np.ndarray, window: Window, is_by_polygon: np.ndarray) -> np.ndarray:
        """For the cells of `single_cells(runs)`, the Z of their region's polygons, or else of its lines."""
        of_polygons = self.polygon_levels[single_cells(runs)[:, ID]]
        if self.line_levels is None or is_by_polygon.all():
            return of_polygons
        return np.where(is_by_polygon, of_polygons, self.line_levels.at(runs, window))

    def _within(self, runs: np.ndarray, window: Window) -> np.ndarray:
        return cut_to(moved(runs, self.seen.top - window.top, self.seen.left - window.left), window.shape)
