"""Removing depressions from start to end: breach, fill, paint, report, and publish."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from ..dem.edit import DemEdit, edit_dem
from ..dem.paint import PaintedTile, TilePainter
from ..dem.z_unit import metres_per_height
from ..engine.intermediate import IntermediateRaster
from ..engine.runner import run_one_here
from ..engine.tiling import Tile
from ..feedback import Feedback
from ..kernels.depressions.breaches import Limits
from ..kernels.geometry.metric import IN_CELLS
from ..kernels.paint import level_runs
from ..rasters.nodata import fill_counts
from ..spill import SpilledLists, storable
from ..tables.columns import Contents
from .breach import Breacher, Ways, breach
from .fill import Filler, Ground, with_edge_levels
from .outlets import LevelledDem, Sinks, level_holes
from .plan import DepressionPlan
from .report import DepressionSummary, PoolFinder, breach_table, depression_table

_NO_CELLS = np.empty(0, np.int64)
_NO_BREACHES = Ways(_NO_CELLS, np.empty(0), _NO_CELLS, np.empty(0))


def run(plan: DepressionPlan, scheduler: object, feedback: Feedback) -> DepressionSummary:
    return edit_dem(lambda plan, edit: _Run(plan, edit).remove(), plan, scheduler, feedback)


class _Run:
    """Making one reads the sinks, and so refuses bad ones before any cell is read."""

    def __init__(self, plan: DepressionPlan, edit: DemEdit) -> None:
        self._plan, self._edit, self._feedback = plan, edit, edit.feedback
        self._filler = Filler(plan.dem, plan.tiling, plan.holes_drain)
        self._painter = edit.tile_painter(relative=False, apply="always", fill_voids=plan.fill_voids)
        self._sinks = Sinks.read(plan.sinks, edit)
        self._sinks_of = self._sinks.by_tile(plan.tiling, 0, edit.feedback)

    def remove(self) -> DepressionSummary:
        plan, edit, feedback = self._plan, self._edit, self._feedback
        cuts = edit.new_lists()
        breaches = self._breach(cuts) if plan.is_breaching else _NO_BREACHES
        is_cut = bool(cuts.numbers)
        ground_at = self._surveyed(cuts, share=0.2 if plan.depressions else 0.35)
        before, after = self._paint(ground_at, breaches.cells, share=0.4 if plan.depressions else 0.9)
        if not edit.totals.changed_cells:
            feedback.note("No cell had to change, so the output is a copy of the DEM.")

        lines = polygons = None
        if plan.breaches:
            feedback.phase("Measuring the breaches", 0.1)
            metric = plan.measures.lengths(feedback).overview()
            measure = partial(breach_table, breaches, before, after, plan.min_depth, plan.dem.grid, metric)
            lines = run_one_here(measure, edit.runner, feedback)
            edit.write(plan.breaches, lines)
        if plan.depressions:
            polygons = self._depressions(self._surveyed(edit.new_lists(), share=0.3) if is_cut else ground_at)
            edit.write(plan.depressions, polygons)
        totals = vars(edit.summary_of_totals())
        return DepressionSummary(**totals, breaches=edit.table(lines), depressions=edit.table(polygons))

    def _breach(self, cuts: SpilledLists) -> Ways:
        """Add the cuts of each tile to its list, and return the breaches to report."""
        plan, runner, feedback = self._plan, self._edit.runner, self._feedback
        lengths = None if plan.max_length is None else plan.measures.lengths(feedback)
        length = float(plan.halo) if plan.max_length is None else plan.max_length
        limits = Limits(length, IN_CELLS, plan.halo, plan.max_cut, self._painter.paint_rule)
        breacher = Breacher(plan.tiling, limits, lengths, plan.min_depth if plan.breaches else math.inf)
        with runner.intermediate_folder(self._edit.scratch) as folder:
            types = plan.dem.bands[0].value_type, np.dtype(bool)
            name = self._edit.scratch_name
            dem = LevelledDem(*(IntermediateRaster(plan.tiling, dtype, folder, name) for dtype in types))
            level_holes(plan.dem, plan.holes_drain, self._sinks_of, dem, runner, feedback)
            return breach(breacher, dem, self._sinks, cuts, runner, feedback)

    def _surveyed(self, cuts: SpilledLists, share: float) -> Callable[[int], Ground]:
        """What gives each tile all that it needs to fill itself."""

        def ground_at(index: int) -> Ground:
            return Ground(self._sinks_of.get(index), cuts[index])

        return with_edge_levels(self._filler, ground_at, self._edit, share)

    def _paint(self, ground_at: Callable[[int], Ground], cells: np.ndarray, share: float) -> np.ndarray:
        """Returns the heights of some cells before and after, as two rows."""
        tiling = self._plan.tiling
        places_of = tiling.by_tile(cells)

        def payload_at(index: int) -> _ToPaint:
            return _ToPaint(ground_at(index), cells[places_of.get(index, _NO_CELLS)])

        heights = np.empty((2, len(cells)))
        task = _Drainer(self._filler, self._painter)
        for drained in self._edit.paint(task, range(len(tiling)), payload_at, share, "Filling and writing"):
            heights[:, places_of.get(drained.index, _NO_CELLS)] = drained.heights
        return heights

    def _depressions(self, ground_at: Callable[[int], Ground]) -> Contents:
        plan, runner, feedback = self._plan, self._edit.runner, self._feedback
        tiling, grid = plan.tiling, plan.dem.grid
        feedback.phase("Measuring the depressions", 0.5)
        finder = PoolFinder(self._filler, self._painter.cell_areas, self._painter.paint_rule, plan.min_depth)
        pools = list(runner.map(finder, tiling.all_tiles(ground_at)))
        feedback.phase("Outlining the depressions", 0.4)
        metres = metres_per_height(plan.z_unit, plan.dem)
        return run_one_here(partial(depression_table, pools, plan.min_depth, metres, grid), runner, feedback)


class _ToPaint(NamedTuple):
    ground: Ground
    cells: np.ndarray  # Those whose heights are wanted, as `row * width + column`.


@storable
@dataclass
class DrainedTile(PaintedTile):
    index: int = 0
    heights: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # Of those cells, before and after.


@dataclass(frozen=True)
class _Drainer:
    """The task that paints."""

    filler: Filler
    painter: TilePainter

    def __call__(self, tile: Tile[_ToPaint | None]) -> DrainedTile:
        ground, cells = cast(_ToPaint, tile.payload)  # Every tile may change, and so has a payload.
        tiling = self.filler.tiling
        window = tiling.window(tile.index)
        before = self.painter.read(window)
        after = self.filler.filled(window, before.dem, ground)
        places = window.place_of(cells, tiling.extent.width)
        heights = np.array([before.dem[places], after[places]], np.float64)
        painted = self.painter.paint(window, before, [level_runs((after != before.dem) & (after > -np.inf), after)])
        if before.fills is not None:
            painted.totals.fill_values = fill_counts(before.fills)
        return DrainedTile(**vars(painted), index=tile.index, heights=heights)
