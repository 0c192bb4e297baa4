"""A zonal run from start to end: find the tiles, summarise them, rank values if asked, and build the table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from ..checkpoints.folder import workplace
from ..earth.grid import Window
from ..engine import order
from ..engine.groups import Groups
from ..engine.journal import Journal
from ..engine.runner import Runner, start_runner
from ..feedback import Feedback
from ..kernels import keys
from ..rasters.tiling import Tile
from ..rasters.watching import watching
from ..statistics import SUM, WEIGHT, order_needs
from ..table import Table
from ..tables.contents import Contents
from ..writing.table_file import write_table
from .layout import as_table
from .plan import ZonalPlan
from .remarks import tell_of_unlabelled, tell_of_weightless, warn_of_empty_zones, warn_of_strays
from .result import BandResult, ZonalResult, Zones
from .tiles import COVERAGE, Summarised, TileWork
from .zones import ZONE_TYPE, Cover, WholeGrid, read_zones

# On a grid of up to so many cells, values are read even where a grouper has no data, to count what is left out.
MOST_CELLS_TO_COUNT = 2**26


def run(plan: ZonalPlan, scheduler: object, feedback: Feedback) -> Table:
    with workplace(plan, [plan.destination] if plan.destination else [], feedback) as (stages, journal, _):
        table = _as_table(_compute(plan, scheduler, journal, feedback), plan, feedback)
        for stage in stages:
            write_table(stage, table, feedback)
        feedback.finish()
    return Table(table, plan.input_files, feedback.warnings)


def _as_table(result: ZonalResult, plan: ZonalPlan, feedback: Feedback) -> Contents:
    table = as_table(result, plan.arrangement)
    warn_of_empty_zones(result, feedback)
    feedback.note(f"Summarised {result.cells.sum():,.0f} cell(s) in {table.row_count:,} row(s).")
    return table


def _compute(plan: ZonalPlan, scheduler: object, journal: Journal, feedback: Feedback) -> ZonalResult:
    work = TileWork(plan, plan.earth.areas(feedback))
    with ExitStack() as cleanup:
        for source in plan.sources:
            cleanup.callback(source.close)
        runner = cleanup.enter_context(start_runner(plan.threads, scheduler, plan.sources, [], journal, feedback))
        cleanup.enter_context(watching(plan.sources))
        zones: Zones | None = None
        cover: Cover = WholeGrid()
        if plan.zones:
            zones, cover = read_zones(plan.zones, plan.grid, plan.earth, journal, feedback)

        feedback.phase("Looking for tiles with data", 0.02)
        unread: set[str] = set()
        tiles = plan.tiling.search(cover, partial(_narrow, plan, unread), feedback)
        feedback.phase("Summarising", _share_of_summarising(plan))
        summarised = runner.reduce(work.summarise, Summarised.merge, tiles) if tiles else work.nothing()
        tell_of_unlabelled(plan, summarised.unlabelled, unread, feedback)
        tell_of_weightless(plan, summarised.weightless, feedback)
        warn_of_strays(plan, summarised.strays, feedback)
        found = summarised.groups
        columns = _statistics(plan, work, runner, tiles, found, feedback)
        return _result(plan, zones, found, columns)


def _narrow(plan: ZonalPlan, unread: set[str], window: Window, cover: Cover) -> Cover | None:
    """The part of the cover that matters to a window; None if nothing there needs to be read.

    Adds to `unread` the title of a grouper for whose gap the window is skipped, though it may have cells to count.
    """
    if plan.values.rasters and all(raster.is_empty(window) for raster in plan.values.rasters):
        return None
    lacking = [grouper for grouper in plan.groupers if not grouper.keeps_missing and grouper.raster.is_empty(window)]
    if not all(grouper.loses_missing for grouper in lacking):
        return None
    narrowed = cover.within(window)
    if narrowed and lacking and plan.grid.height * plan.grid.width > MOST_CELLS_TO_COUNT:
        unread.add(lacking[0].title)
        return None
    return narrowed


def _share_of_summarising(plan: ZonalPlan) -> float:
    if len(plan.values) and order_needs(plan.statistics):
        return 0.35
    return 0.5 if plan.destination else 0.9


def _statistics(
    plan: ZonalPlan, work: TileWork, runner: Runner, tiles: Sequence[Tile[Cover]], found: Groups, feedback: Feedback
) -> list[list[np.ndarray]]:
    """For each band, a column for each statistic. The bands that are read together are ranked together.

    Takes the bands' summaries out of `found`, so that each is freed once its statistics are known.
    """
    needs_scans = bool(len(plan.values) and order_needs(plan.statistics))
    all_keys = keys.comparable_rows(found.keys) if needs_scans else np.empty((0, 0), np.int64)

    def scan(bands_left: int, query: order.Query) -> order.Tallies:
        feedback.phase("Ranking values", 0.6 * len(query.ranges) / bands_left)
        return runner.reduce(partial(work.tally, all_keys, query), order.Tallies.merge, tiles)

    columns: list[list[np.ndarray]] = []
    for bands in _cut(work.batches, order.most_bands_per_scan(len(found))):
        summaries = {band: found.subjects.pop(band) for band in bands}
        by_band = order.evaluate(plan.statistics, summaries, partial(scan, len(plan.values) - bands[0]))
        columns += by_band.values()
    return columns


def _cut(batches: list[list[int]], longest: int) -> list[list[int]]:
    return [batch[start : start + longest] for batch in batches for start in range(0, len(batch), longest)]


def _result(plan: ZonalPlan, zones: Zones | None, found: Groups, columns: list[list[np.ndarray]]) -> ZonalResult:
    key_columns = iter(found.keys)
    zone_of_group = next(key_columns) if zones else np.empty(0, ZONE_TYPE)
    labels = [grouper.labels([next(key_columns) for _ in range(grouper.key_count)]) for grouper in plan.groupers]
    return ZonalResult(
        zones=zones,
        zone_of_group=zone_of_group,
        labels=labels,
        cells=found.subjects[COVERAGE][WEIGHT],
        area_m2=found.subjects[COVERAGE][SUM],
        statistics=plan.statistics,
        bands=[BandResult(title, own) for title, own in zip(plan.band_titles, columns)],
        has_partial_cells=plan.zones is not None and plan.zones.cell_rule == "fraction",
        is_weighted=plan.weighting.is_used,
        has_areas=bool(plan.grid.crs),
    )
