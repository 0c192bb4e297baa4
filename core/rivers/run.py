"""Burning rivers from start to end: read the lines, find their levels, paint, report, and publish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..dem.edit import DemEdit, edit_dem
from ..dem.paint import TilePainter, check_rounding
from ..dem.plan import sample_report_of_features
from ..dem.z_unit import metres_per_height_for
from ..engine.merging import Result
from ..engine.runner import run_one_here
from ..features.placing import Widths, within
from ..features.values import fields_of, rises_of
from ..feedback import Feedback
from ..geo.measures import Lengths
from ..kernels.statistics.summaries import occurring
from ..outputs.chart import write_page
from ..tables.columns import Contents
from ..tables.write import check_table
from .channels import RiverPainter, TileRivers, Water, channels_in, cross_sections
from .chart import chart_facts, chart_page
from .levels import LevelledRivers, level_rivers
from .network import Lines, lines_of
from .plan import REGIONS_COLUMNS, RiverPlan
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
    return edit_dem(lambda plan, edit: _Run(plan, edit).burn(), plan, scheduler, feedback)


class _Run:
    """Making one reads the features, and so refuses bad ones before any cell is read."""

    def __init__(self, plan: RiverPlan, edit: DemEdit) -> None:
        feedback = edit.feedback
        self._plan, self._edit, self._feedback = plan, edit, feedback
        feedback.phase("Reading the rivers", 0.1)
        self._copied_fields = plan.rivers.attributes if plan.regions else []
        fields = list(dict.fromkeys([*self._copied_fields, *fields_of(plan.values.values())]))
        self._features = edit.read(plan.rivers, fields)
        self._depths = self._without_nulls("depth")
        self._radii = self._without_nulls("width") / 2
        self._bank_widths = self._without_nulls("bank_width")
        side_slopes = plan.values["side_slope"].of(self._features)
        check_rounding(self._depths, plan.format, feedback)
        self._rises = rises_of(side_slopes, partial(metres_per_height_for, "SIDE_SLOPE", plan.z_unit, plan.dem))
        self._buffer_radii = self._radii + self._bank_widths  # How many metres from its line each may change the DEM.
        self._lengths = self._needed_lengths()
        feedback.advance()
        self._lines = self._placed_lines()
        if plan.regions and plan.regions.destination and plan.regions.destination.is_converted:
            sample = sample_report_of_features(self._features, self._copied_fields, REGIONS_COLUMNS)
            check_table(plan.regions.destination, sample)
        self._water = None
        if plan.water:
            feedback.phase("Reading the water", 0.03)
            polygons = edit.read(plan.water, [])
            self._water = Water(polygons, plan.water.name, plan.dem.grid, feedback)

    def burn(self) -> RiverSummary:
        plan, edit, feedback, lines = self._plan, self._edit, self._feedback, self._lines
        tile_painter = edit.tile_painter(relative=False, apply="always", fill_voids=plan.fill_voids)
        metric = self._lengths.overview()
        rivers = level_rivers(plan, lines, self._depths, tile_painter.paint_rule, metric, edit.runner, feedback)
        skipped = skipped_features(lines, rivers, plan.rivers.name, feedback)
        reversed_lines = int(np.count_nonzero(lines.features_with(rivers.is_turned)))
        blocked_places = int(np.count_nonzero(rivers.is_blocked))
        tell_of_flow(reversed_lines, blocked_places, feedback)
        tell_of_false_zeros(rivers, plan.dem.name, feedback)
        edit.totals.fill_values = rivers.fill_values
        self._paint(rivers, tile_painter)
        if warning := self._awaited(
            partial(deep_cuts_warning, plan, lines, rivers, self._depths, edit.totals.deepest_cut)
        ):
            feedback.warn(warning)
        edit.warn_of_bank_step(lambda step: self._awaited(partial(nearest_feature, lines, rivers, self._rises, step)))
        if len(rivers.network.cells) and not edit.totals.changed_cells:
            feedback.note("No cell had to change, so the output is a copy of the DEM. To deepen the rivers, set DEPTH.")

        regions, profile = self._tables(rivers)
        summary = RiverSummary(
            **vars(edit.summary(len(self._features.geometries), skipped, regions)),
            reversed_lines=reversed_lines,
            blocked_places=blocked_places,
            profile=edit.table(profile),
            chart=None,
        )
        return replace(summary, chart=self._write_chart(rivers, summary))

    def _awaited(self, task: Callable[[], Result]) -> Result:
        """For whatever goes through all river cells, which may take many seconds."""
        return run_one_here(task, self._edit.runner, self._feedback)

    def _without_nulls(self, keyword: str) -> np.ndarray:
        """A length for each feature. NULL counts as 0, since skipping such a line would cut its network in two."""
        value = self._plan.values[keyword]
        lengths = value.of(self._features)
        if len(absent := np.flatnonzero(np.isnan(lengths))):
            self._feedback.warn(
                f"{len(absent):,} feature(s) have NULL as their {value.name}, which counts as 0. The first is in "
                f"{value.place_of(self._features, absent[0])}."
            )
        return np.nan_to_num(lengths)

    def _needed_lengths(self) -> Lengths:
        """The log tells how lengths are measured only if the user gives or sees one."""
        plan = self._plan
        shows_lengths = plan.regions or plan.profile or plan.chart
        uses_lengths = plan.fall_per_metre or plan.water or plan.method == "fit" or self._buffer_radii.any()
        return plan.measures.lengths(self._feedback) if shows_lengths or uses_lengths else plan.measures.rough_lengths()

    def _placed_lines(self) -> Lines:
        widths = None
        if self._buffer_radii.any():
            # The nearest river cell may lie further from a cell than the line does.
            radii = np.where(self._buffer_radii > 0, self._buffer_radii + self._lengths.most_metres_to_corner(), 0)
            widths = Widths(radii, self._lengths)
        return lines_of(self._features, self._plan.rivers.name, self._plan.dem.grid, widths, self._feedback)

    def _paint(self, rivers: LevelledRivers, tile_painter: TilePainter) -> None:
        plan, feedback, tiling = self._plan, self._feedback, self._plan.tiling
        cells, levels, metric = rivers.network.cells, rivers.levels, rivers.graph.metric
        feedback.phase("Finding the tiles of the rivers", 0.02)
        sections, lines = cross_sections(self._lines.placed, self._radii, self._bank_widths, self._rises)
        wide_lines = {tile.index: tile.payload for tile in tiling.search(lines, within, feedback)}
        water_tiles = self._water.tiles(cells, levels, tiling, metric) if self._water else []
        water = {tile.index: tile.payload for tile in water_tiles}
        is_false_zero = occurring(rivers.false_zeros, len(cells))

        def rivers_at(index: int) -> TileRivers:
            window = tiling.window(index)
            inside = cells.within(window)
            wide = channels_in(window, wide_lines[index], cells, levels, metric) if index in wide_lines else None
            return TileRivers(cells.subset(inside), levels[inside], is_false_zero[inside], wide, water.get(index))

        indexes = sorted({*rivers.tiles, *wide_lines, *water})
        corner = self._lengths.most_metres_to_corner()
        has_false_zeros = len(rivers.false_zeros) > 0
        painter = RiverPainter(tiling, tile_painter, self._lengths, sections, corner, has_false_zeros)
        share = 0.6 if plan.other_outputs else 0.95  # Of the progress that remains.
        for _ in self._edit.paint(painter, indexes, rivers_at, share):
            pass

    def _tables(self, rivers: LevelledRivers) -> tuple[Contents | None, Contents | None]:
        """REGIONS and PROFILE if they are wanted, after writing those that have a file."""
        plan, grid = self._plan, self._plan.dem.grid
        regions = profile = None
        if plan.regions:
            self._feedback.phase("Measuring the lines", 0.2)
            regions = self._awaited(
                partial(regions_table, self._features, self._copied_fields, self._lines, rivers, grid)
            )
            self._edit.write(plan.regions, regions)
        if plan.profile:
            self._feedback.phase("Sorting the profile", 0.2)
            profile = self._awaited(partial(profile_table, self._lines, rivers, grid))
            self._edit.write(plan.profile, profile)
        return regions, profile

    def _write_chart(self, rivers: LevelledRivers, summary: RiverSummary) -> str | None:
        """Returns its path, if it is wanted."""
        if self._plan.chart is None:
            return None
        stage = self._edit.stage_of(self._plan.chart)
        self._feedback.phase("Drawing the chart", 0.5)
        page = self._awaited(lambda: chart_page(chart_facts(self._plan, self._lines, rivers, summary)))
        write_page(stage, page)
        return stage.name
