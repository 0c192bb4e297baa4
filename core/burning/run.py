"""A burn from start to end: survey the regions, measure the shared ones, paint, and publish."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..engine import groups
from ..engine.runner import Runner, fold, start_runner
from ..engine.strays import spelled
from ..feedback import Feedback
from ..rasters.tiling import Tile
from ..rasters.watching import watching
from ..table import Table
from ..tables.contents import Contents
from ..writing.raster_sink import RasterSink, open_sink
from ..writing.staging import staged
from ..writing.table_file import write_table
from .feature_survey import FeatureSurvey
from .mask_regions import MaskSurvey
from .painter import Painted, Painter
from .plan import BurnPlan, MaskPlan
from .regions import Payload, RegionCounts, Survey
from .sampling import shared_statistics
from .summary import BurnSummary


@dataclass
class _Outcome:
    burned_cells: int
    counts: RegionCounts
    report: Contents | None


class _Totals:
    """What the painted tiles add up to."""

    def __init__(self, shared_count: int) -> None:
        self.burned_cells = 0
        self.inner_regions = 0
        self.inner_unsampled = 0
        self.shared_has_cells = np.zeros(shared_count, bool)
        self.stray: float | None = None

    def add(self, tile: Painted) -> None:
        self.burned_cells += tile.burned_cells
        self.inner_regions += tile.inner_regions
        self.inner_unsampled += tile.inner_unsampled
        self.shared_has_cells[tile.shared_regions] = True
        self.stray = self.stray or tile.stray


def run(plan: BurnPlan, scheduler: object, feedback: Feedback) -> BurnSummary:
    destinations = [plan.output, plan.report_destination] if plan.report_destination else [plan.output]
    with staged(destinations) as (raster_stage, *report_stages), ExitStack() as cleanup:
        for source in plan.sources:
            cleanup.callback(source.close)
        folders = [str(raster_stage.scratch)]
        runner = cleanup.enter_context(start_runner(plan.threads, scheduler, plan.sources, folders, feedback))
        with watching(plan.sources), open_sink(plan.format, raster_stage, plan.tiling.shape, runner, feedback) as sink:
            if isinstance(plan.regions, MaskPlan):
                outcome = _burn(plan, MaskSurvey(plan, plan.regions, runner, feedback), sink, runner, feedback)
            else:
                outcome = _burn(plan, FeatureSurvey(plan, plan.regions, feedback), sink, runner, feedback)
        if outcome.report and report_stages:
            write_table(report_stages[0], outcome.report, feedback)
        feedback.finish()
    return BurnSummary(
        output=raster_stage.name,
        burned_cells=outcome.burned_cells,
        region_count=outcome.counts.total,
        skipped_regions=outcome.counts.skipped,
        regions=Table(outcome.report, plan.input_files, feedback.warnings) if outcome.report else None,
        warnings=feedback.warnings,
    )


def _burn(plan: BurnPlan, survey: Survey[Payload], sink: RasterSink, runner: Runner, feedback: Feedback) -> _Outcome:
    statistics = shared_statistics(plan, survey, runner, feedback)
    cell_areas = plan.earth.areas(feedback) if plan.reports else None
    painter = Painter(plan, survey.finder, statistics, sink, cell_areas)
    payloads = {tile.index: tile.payload for tile in survey.tiles}
    indexes = range(len(plan.tiling)) if sink.needs_all_tiles else payloads
    tiles = [Tile(index, payloads.get(index)) for index in indexes]

    share = 0.7 if plan.report_destination else 0.95  # Of the progress that remains: a report may follow.
    feedback.phase("Burning", share * (1 - sink.finishing_share))
    totals = _Totals(survey.shared_count)
    measured = _write_all(runner.map(painter, tiles), sink, totals)
    sink.finish(share)
    if totals.stray:
        feedback.warn(
            f"'{plan.dem.name}' has cells of {spelled(totals.stray)} where it is burned, and does not declare them "
            "missing, so they count as elevations. If they are voids, give that value as NODATA."
        )

    with_cells = totals.inner_regions + int(totals.shared_has_cells.sum())
    counts = survey.account(with_cells, _unsampled(plan, totals, statistics, feedback))
    return _Outcome(totals.burned_cells, counts, survey.report(measured) if plan.reports else None)


def _write_all(tiles: Iterable[Painted], sink: RasterSink, totals: _Totals) -> groups.Groups | None:
    """Give each tile to the sink and the totals as it is painted. Returns what they measured for the report, if any."""

    def reports() -> Iterator[groups.Groups]:
        for tile in tiles:
            if tile.parcel is not None:
                sink.add(tile.parcel)
            totals.add(tile)
            if tile.report is not None:
                yield tile.report

    # The reports are merged as they come, so that they are never all in memory.
    remaining = reports()
    first = next(remaining, None)
    return None if first is None else fold(chain([first], remaining), groups.merge)


def _unsampled(plan: BurnPlan, totals: _Totals, shared_statistics: np.ndarray, feedback: Feedback) -> int:
    """How many regions have cells but no statistic, of which the user is told."""
    if plan.rule.sample is None:
        return 0
    count = totals.inner_unsampled + int(np.isnan(shared_statistics[totals.shared_has_cells]).sum())
    if count:
        under = "under them (for voids, try SAMPLE 'shoreline' with FILL_VOIDS)"
        where = "on their shore" if plan.rule.samples_the_shore else under
        feedback.warn(f"{count:,} region(s) were left untouched because the DEM has no value {where}.")
    return count
