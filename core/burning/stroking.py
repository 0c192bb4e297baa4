"""A tile's strokes, a portion at a time: those of the method, and the tapers and banks that follow from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..earth.grid import Window
from ..kernels.banks import bank_levels, highest_step
from ..kernels.overlaps import highest_wins
from ..kernels.portions import portions_of_runs
from ..kernels.runs import ID, ROW, START, blank_out, single_cells
from .methods.method import Method
from .regions import Strokes, TileRegions
from .totals import Extreme

MOST_CELLS = 2**16  # That get a level of their own at once, at about 300 bytes each.


@dataclass
class Stroker:
    """Each of its iterators gives a portion of the regions, and the strokes for it."""

    method: Method
    regions: TileRegions
    window: Window  # The one that the runs count in.
    dem: np.ndarray
    direction: int  # That of the brush.
    bank_step: Extreme = field(default_factory=Extreme)  # The greatest among the banks so far.

    def shapes(self) -> Iterator[tuple[TileRegions, Strokes]]:
        regions, slopes = self.regions, self.regions.slopes
        for portion in regions.in_portions(self.window, self._takes_higher):
            yield portion, self.method.strokes(portion, self.dem)
        if slopes is None:
            return
        for runs in portions_of_runs(regions.taper_runs, MOST_CELLS):
            cells = replace(regions, runs=single_cells(runs))
            if regions.z is not None:
                cells.heights = regions.z.polygon_levels[cells.region_of_run]
            yield cells, cells.strokes_by_run(self._levels(cells, slopes.depth_shares(runs, self.window)))

    def banks(self) -> Iterator[tuple[TileRegions, Strokes]]:
        regions, slopes = self.regions, self.regions.slopes
        if slopes is None:
            return
        bank_widths, rises, tapers = slopes.sizes
        has_side_slopes = not np.isnan(rises).all()
        for runs in portions_of_runs(regions.bank_runs, MOST_CELLS):
            cells = replace(regions, runs=single_cells(runs))
            region_of_cell = cells.region_of_run
            gaps = slopes.gaps(runs, self.window)
            if regions.z is not None:
                cells.heights = regions.z.outside(runs, self.window, gaps.is_to_outline)
            # A tapered polygon has no depth at its edge, where its bank begins.
            has_depth = ~gaps.is_to_outline | (tapers[region_of_cell] == 0)
            levels = self._levels(cells, has_depth.astype(np.float64))
            terrain = self.dem[cells.runs[:, ROW], cells.runs[:, START]].astype(np.float64)
            if self.method.is_relative:  # Its levels count from the terrain.
                terrain = np.zeros(len(terrain))
            sizes = gaps.metres, bank_widths[region_of_cell], rises[region_of_cell]
            if has_side_slopes:
                ground = np.where(self._is_open[cells.runs[:, ROW], cells.runs[:, START]], terrain, np.nan)
                step, region = highest_step(cells.runs, levels, ground, *sizes, slopes.rim, self.direction)
                self.bank_step = self.bank_step.or_greater(Extreme.of(step, self.window, int(regions.keys[0][region])))
            yield cells, cells.strokes_by_run(bank_levels(levels, terrain, *sizes))

    @cached_property
    def _is_open(self) -> np.ndarray:
        """For each cell, whether a bank may change it: it has a height, and lies in no shape."""
        ground = self.dem.copy()
        blank_out(ground, self.regions.runs)
        return ~np.isnan(ground)

    def _takes_higher(self, cells: np.ndarray, lower_z: np.ndarray) -> np.ndarray:
        """A `TakesHigher`."""
        levels = self._levels(replace(self.regions, runs=cells, heights=lower_z), np.ones(len(cells)))
        return highest_wins(levels, self.dem[cells[:, ROW], cells[:, START]], self.direction)

    def _levels(self, cells: TileRegions, depth_shares: np.ndarray) -> np.ndarray:
        """The method's level for each of some single cells, if it had only a share of its region's amount."""
        region_of_cell = cells.region_of_run
        runs = cells.runs.copy()
        runs[:, ID] = np.arange(len(runs))
        amounts = cells.amounts[region_of_cell] * depth_shares
        each_alone = TileRegions(runs, amounts, cells.shared[region_of_cell], heights=cells.heights)
        if len(cells.statistics):
            each_alone.statistics = cells.statistics[region_of_cell]
        strokes = self.method.strokes(each_alone, self.dem)
        levels = np.full(len(runs), np.nan)
        levels[strokes.regions] = strokes.levels[strokes.runs[:, ID]]
        return levels
