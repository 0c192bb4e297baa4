"""Burning rivers from start to end: read the lines, find their levels, paint, report, and publish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..burning.dimensions import rises_of
from ..dem.edit import DemEdit, in_frame
from ..dem.paint import TilePainter, check_rounding
from ..dem.plan import outline_of_features
from ..engine.runner import Result, run_one_here
from ..features.placing import Widths
from ..features.source import Features
from ..feedback import Feedback
from ..gdal_utils import writing
from ..geo.measures import Lengths
from ..kernels.statistics.summaries import occurring
from ..tables.columns import Contents
from ..tables.table import Table
from ..tables.write import check_table, write_table
from .channels import Channels, RiverPainter, TileRivers, Water, channels_in
from .chart import chart_facts, chart_page
from .levels import Solution, solve
from .network import Lines, lines_of
from .plan import REGIONS_COLUMNS, Dimensions, RiverPlan, WantedTable
from .report import (
    RiverSummary,
    deep_cuts_warning,
    nearest_feature,
    profile_table,
    regions_table,
    skipped_features,
    tell_of_false_zeros,
    tell_of_flow,
)


def run(plan: RiverPlan, scheduler: object, feedback: Feedback) -> RiverSummary:
    return in_frame(lambda plan, frame: _Run(plan, frame, feedback).burn(), plan, scheduler, feedback)


class _Run:
    """Making one reads the features, and so refuses bad ones before any cell is read."""

    def __init__(self, plan: RiverPlan, frame: DemEdit, feedback: Feedback) -> None:
        self._plan, self._frame, self._feedback = plan, frame, feedback
        feedback.phase("Reading the rivers", 0.1)
        self._copied_fields = plan.rivers.attributes if plan.regions else []
        fields = list(dict.fromkeys([*self._copied_fields, *plan.values.fields]))
        self._features: Features = plan.rivers.read(fields, feedback)
        frame.runner.journal.depend_on(self._features)
        self._dimensions: Dimensions = plan.values.of(self._features, feedback)
        check_rounding(self._dimensions.depths, plan.format, feedback)
        self._rises = rises_of(self._dimensions.side_slopes, plan)
        self._lengths = self._needed_lengths()
        feedback.advance()
        self._lines = self._placed_lines()
        if plan.regions and plan.regions.destination and plan.regions.destination.is_converted:
            outline = outline_of_features(self._features, self._copied_fields, REGIONS_COLUMNS)
            check_table(plan.regions.destination, outline)
        self._water = None
        if plan.water:
            feedback.phase("Reading the water", 0.03)
            polygons = plan.water.read([], feedback)
            frame.runner.journal.depend_on(polygons)
            self._water = Water(polygons, plan.water.name, plan.dem.grid, feedback)

    def burn(self) -> RiverSummary:
        plan, frame, feedback, lines = self._plan, self._frame, self._feedback, self._lines
        tile_painter = frame.tile_painter(relative=False, apply="always", fill_voids=plan.fill_voids)
        ruler = self._lengths.overview()
        solution = solve(plan, lines, self._dimensions.depths, tile_painter.brush, ruler, frame.runner, feedback)
        skipped = skipped_features(lines, solution, plan.rivers.name, feedback)
        reversed_lines = int(np.count_nonzero(lines.features_with(solution.is_turned)))
        blocked_places = int(np.count_nonzero(solution.is_blocked))
        tell_of_flow(reversed_lines, blocked_places, feedback)
        tell_of_false_zeros(solution, plan.dem.name, feedback)
        frame.totals.fill_values = solution.fill_values
        self._paint(solution, tile_painter)
        depths, deepest_cut = self._dimensions.depths, frame.totals.deepest_cut
        if warning := self._awaited(partial(deep_cuts_warning, plan, lines, solution, depths, deepest_cut)):
            feedback.warn(warning)
        frame.warn_of_bank_step(
            lambda step: self._awaited(partial(nearest_feature, lines, solution, self._rises, step))
        )
        if len(solution.network.cells) and not frame.totals.changed_cells:
            feedback.note("No cell had to change, so the output is a copy of the DEM. To deepen the rivers, set DEPTH.")

        regions, profile = self._tables(solution)
        summary = RiverSummary(
            **vars(frame.summary(len(self._features.geometries), skipped, regions)),
            reversed_lines=reversed_lines,
            blocked_places=blocked_places,
            profile=Table(profile, plan.input_files, feedback.warnings) if profile else None,
            chart=None,
        )
        return replace(summary, chart=self._write_chart(solution, summary))

    def _awaited(self, task: Callable[[], Result]) -> Result:
        """For whatever goes through all river cells, which may take many seconds."""
        return run_one_here(task, self._frame.runner, self._feedback)

    def _needed_lengths(self) -> Lengths:
        """The log tells how lengths are measured only if the user gives or sees one."""
        plan = self._plan
        shows_lengths = plan.regions or plan.profile or plan.chart
        uses_lengths = plan.fall_per_metre or plan.water or plan.method == "fit" or self._dimensions.reaches.any()
        return plan.earth.lengths(self._feedback) if shows_lengths or uses_lengths else plan.earth.rough_lengths()

    def _placed_lines(self) -> Lines:
        reaches = self._dimensions.reaches
        widths = None
        if reaches.any():
            # The nearest river cell may lie further from a cell than the line does.
            radii = np.where(reaches > 0, reaches + self._lengths.most_metres_to_corner(), 0)
            widths = Widths(radii, self._lengths)
        return lines_of(self._features, self._plan.rivers.name, self._plan.dem.grid, widths, self._feedback)

    def _paint(self, solution: Solution, tile_painter: TilePainter) -> None:
        plan, feedback, tiling = self._plan, self._feedback, self._plan.tiling
        cells, levels, ruler = solution.network.cells, solution.levels, solution.streams.ruler
        feedback.phase("Finding the tiles of the rivers", 0.02)
        channels = Channels(self._lines.placed, self._dimensions, self._rises)
        wide_lines = channels.lines_by_tile(tiling, feedback)
        water_tiles = self._water.tiles(cells, levels, tiling, ruler) if self._water else []
        water = {tile.index: tile.payload for tile in water_tiles}
        is_false_zero = occurring(solution.false_zeros, len(cells))

        def rivers_at(index: int) -> TileRivers:
            window = tiling.window(index)
            inside = cells.within(window)
            wide = channels_in(window, wide_lines[index], cells, levels, ruler) if index in wide_lines else None
            return TileRivers(cells.subset(inside), levels[inside], is_false_zero[inside], wide, water.get(index))

        indexes = sorted({*solution.tiles, *wide_lines, *water})
        corner = self._lengths.most_metres_to_corner()
        has_false_zeros = len(solution.false_zeros) > 0
        painter = RiverPainter(tiling, tile_painter, self._lengths, channels.sections, corner, has_false_zeros)
        share = 0.6 if plan.other_outputs else 0.95  # Of the progress that remains.
        for _ in self._frame.paint(painter, indexes, rivers_at, share):
            pass

    def _tables(self, solution: Solution) -> tuple[Contents | None, Contents | None]:
        """REGIONS and PROFILE if they are wanted, after writing those that have a file."""
        plan, grid = self._plan, self._plan.dem.grid
        regions = profile = None
        if plan.regions:
            self._feedback.phase("Measuring the lines", 0.2)
            regions = self._awaited(
                partial(regions_table, self._features, self._copied_fields, self._lines, solution, grid)
            )
            self._write(plan.regions, regions)
        if plan.profile:
            self._feedback.phase("Sorting the profile", 0.2)
            profile = self._awaited(partial(profile_table, self._lines, solution, grid))
            self._write(plan.profile, profile)
        return regions, profile

    def _write(self, wanted: WantedTable, table: Contents) -> None:
        if wanted.destination:
            write_table(self._frame.stage_of(wanted.destination), table, self._feedback)

    def _write_chart(self, solution: Solution, summary: RiverSummary) -> str | None:
        """Returns its path, if it is wanted."""
        if self._plan.chart is None:
            return None
        stage = self._frame.stage_of(self._plan.chart)
        self._feedback.phase("Drawing the chart", 0.5)
        page = self._awaited(lambda: chart_page(chart_facts(self._plan, self._lines, solution, summary)))
        with writing(stage.name):
            stage.path.write_text(page, encoding="utf-8")
        return stage.name
