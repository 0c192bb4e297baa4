"""A zonal run from start to end: find the tiles, summarise them, rank values if asked, and build the table.

Where every value raster is known to be empty, a tile is grouped without reading them. Without zones, the tiles in which
no raster has data are not visited, and KEEP_MISSING measures them all at once.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine import quantiles
from ..engine.checkpoint import Checkpoint, open_workspace
from ..engine.groups import Groups, count_distinct
from ..engine.merging import Limit
from ..engine.runner import Runner, local_threads, run_one_here, start_runner
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import CellAreas
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import occurring
from ..rasters.align import AlignedRaster
from ..rasters.derived import stored_rasters
from ..rasters.file_changes import refusing_changes
from ..rasters.nodata import warn_of_fill_values
from ..statistics import AREA, SUM, WEIGHT, WEIGHTED_ORDERS, order_needs
from ..tables.columns import Contents
from ..tables.table import Table
from ..tables.write import write_table
from .group_layer import read_group_layer
from .layout import Layout
from .plan import ZonalPlan
from .rasterize import ZONE_TYPE, AllNodata, PlacedZones, WholeGrid
from .subtotals import Subtotals
from .table import ZonalResult, as_table
from .tiles import SIZE, Summarised, TileTasks
from .weights import WeighBy
from .zones import Zones, read_zones

# On a grid of up to so many cells, values are read even where a grouper has no data, to count what is left out.
MOST_CELLS_TO_COUNT = 2**26


def run(plan: ZonalPlan, scheduler: object, feedback: Feedback) -> Table:
    with open_workspace(plan, [plan.destination] if plan.destination else [], feedback) as (stages, checkpoint, _):
        table = _as_table(_compute(plan, scheduler, checkpoint, feedback), plan, feedback)
        for stage in stages:
            write_table(stage, table, feedback)
        feedback.finish()
    return Table(table, plan.input_files, feedback.warnings)


def _as_table(result: ZonalResult, plan: ZonalPlan, feedback: Feedback) -> Contents:
    with local_threads(1, feedback) as runner:
        table = run_one_here(partial(as_table, result, plan.layout), runner, feedback)
    _tell_of_zones(result, feedback)
    feedback.note(f"Summarised {result.cell_count:,.0f} cell(s) in {table.row_count:,} row(s).")
    return table


def _compute(plan: ZonalPlan, scheduler: object, checkpoint: Checkpoint, feedback: Feedback) -> ZonalResult:
    if plan.resampled_to:
        feedback.note(
            f"The run works on the grid of '{plan.resampled_to}'. Rasters that do not line up with it are "
            "resampled, and cut to its extent."
        )
    areas = plan.measures.areas(feedback)
    with ExitStack() as cleanup:
        for source in plan.sources:
            cleanup.callback(source.close)
        reads_again = bool(order_needs(plan.statistics)) or plan.layout.counts_groups_first
        runner = cleanup.enter_context(
            start_runner(plan.threads, scheduler, plan.sources, plan.tiling, [], checkpoint, feedback, reads_again)
        )
        cleanup.enter_context(refusing_changes(plan.sources))
        zones: Zones | None = None
        placed: PlacedZones = WholeGrid()
        ranks_by_fraction = False
        subtotals = None
        if plan.zones:
            zones, placed = read_zones(
                plan.zones, plan.grid, plan.measures, plan.tiling, plan.groupers, checkpoint, feedback
            )
            ranks_by_fraction = plan.zones.cell_rule == "auto" and zones.cell_rule == "fraction"
            if plan.zones.has_subtotals:
                plain_ranks = set(order_needs(plan.statistics)).difference(WEIGHTED_ORDERS)
                subtotals = Subtotals(zones, counts_whole_cells=bool(plain_ranks) and not ranks_by_fraction)
                zones = subtotals.added_to(zones)
            plan.layout.check_band_rows(zones.count)
        if plan.group_layer:
            layer = read_group_layer(plan.group_layer, plan.grid, plan.tiling, checkpoint, feedback)
            plan = replace(plan, groupers=(*plan.groupers, layer))
        tasks = TileTasks(plan, areas, ranks_by_fraction, subtotals)

        feedback.phase("Looking for tiles with data", 0.02)
        unread: set[str] = set()
        tiles = plan.tiling.search(placed, partial(_narrow, plan, areas, unread), feedback, has_shapes=bool(zones))
        if tiles and plan.groupers and plan.layout.counts_groups_first:
            feedback.phase("Counting the groups", 0.02)
            _reduced(tasks.groups_in, _reading_only_groupers(plan, tiles), plan.layout, runner)
        feedback.phase("Summarising", _share_of_summarising(plan))
        summarised = _reduced(tasks.summarise, tiles, plan.layout, runner) if tiles else tasks.nothing()
        if _measures_empty_space(plan, areas) and len(tiles) < len(plan.tiling):
            empty_space = tasks.empty_space(*_size_without(tiles, plan.tiling, areas, feedback))
            summarised = Summarised.merge([summarised, empty_space])
        _tell_of_unlabelled(plan, summarised.unlabelled, unread, feedback)
        _tell_of_weightless(plan, summarised.weightless, feedback)
        warn_of_fill_values(summarised.fill_values, feedback)
        _tell_of_incomplete_sums(summarised.incomplete, feedback)
        sizes = run_one_here(partial(_roll_up, summarised, tasks, zones, bool(plan.grid.crs)), runner, feedback)
        plan.layout.check_groups(len(summarised))
        size = summarised.groups.subjects[SIZE]
        whole_weights = size[SUM] / plan.weighting.nominal_area if areas.differ else size[WEIGHT]
        columns = _statistics(plan, tasks, runner, tiles, summarised.groups, whole_weights, feedback)
        return _result(plan, zones, summarised.groups, sizes, columns)


def _narrow(
    plan: ZonalPlan, areas: CellAreas, unread: set[str], window: Window, placed: PlacedZones
) -> PlacedZones | None:
    """What matters of the zones to a window; None if nothing there needs to be read.

    Adds to `unread` the title of a grouper for whose gap the window is skipped, though it may have cells to count.
    """
    rasters = plan.values.rasters
    if rasters and not isinstance(placed, AllNodata) and all(raster.is_empty(window) for raster in rasters):
        placed = AllNodata(placed)
    lacking = [grouper for grouper in plan.groupers if not grouper.counts_missing and grouper.raster.is_empty(window)]
    if not all(grouper.loses_missing for grouper in lacking) or (lacking and isinstance(placed, AllNodata)):
        return None
    may_be_empty_space = _measures_empty_space(plan, areas) and (isinstance(placed, AllNodata) or not rasters)
    if may_be_empty_space and all(grouper.raster.is_empty(window) for grouper in plan.groupers):
        return None
    narrowed = placed.within(window)
    if narrowed and lacking and plan.grid.height * plan.grid.width > MOST_CELLS_TO_COUNT:
        unread.add(lacking[0].title)
        return None
    return narrowed


def _measures_empty_space(plan: ZonalPlan, areas: CellAreas) -> bool:
    """Whether the tiles in which no raster has data count, and can be measured all at once without visiting them."""
    return not plan.zones and not areas.differ_along_rows and all(one.counts_missing for one in plan.groupers)


def _size_without(
    tiles: Sequence[Tile[PlacedZones]], tiling: Tiling, areas: CellAreas, feedback: Feedback
) -> tuple[int, float]:
    """The cells and the area of all other tiles. The cells of a row must have one area."""
    widths = [tiling.extent.width] * tiling.rows
    for tile in tiles:
        widths[tile.index // tiling.columns] -= tiling.window(tile.index).width
    cells, area = 0, 0.0
    for row, width in enumerate(widths):
        feedback.advance()
        first = tiling.window(row * tiling.columns)
        cells += width * first.height
        area += width * float(areas(first).sum())
    return cells, area


def _reading_only_groupers(plan: ZonalPlan, tiles: Sequence[Tile[PlacedZones]]) -> Sequence[Tile[PlacedZones]]:
    by_index = {tile.index: tile for tile in tiles}
    reading = stored_rasters(grouper.raster.source for grouper in plan.groupers)
    return LazyTiles(plan.tiling, list(by_index), by_index.__getitem__, reading)


def _share_of_summarising(plan: ZonalPlan) -> float:
    if len(plan.values) and order_needs(plan.statistics):
        return 0.35
    return 0.5 if plan.destination else 0.9


def _reduced(
    task: Callable[[Tile[PlacedZones]], Summarised], tiles: Sequence[Tile[PlacedZones]], layout: Layout, runner: Runner
) -> Summarised:
    """Once the parts that wait to be merged have more rows than the limit allows, their distinct keys are counted."""
    limit = Limit(layout.most_groups, partial(_checked_count, layout))
    return runner.reduce(task, partial(_checked_merge, layout), tiles, limit)


def _checked_merge(layout: Layout, parts: Sequence[Summarised]) -> Summarised:
    merged = Summarised.merge(parts)
    layout.check_groups(len(merged))
    return merged


def _checked_count(layout: Layout, parts: Sequence[Summarised]) -> int:
    count = count_distinct([part.groups for part in parts])
    layout.check_groups(count)
    return count


class _Sizes(NamedTuple):
    """As in `ZonalResult`."""

    of_zones: np.ndarray
    cell_count: float


def _roll_up(summarised: Summarised, tasks: TileTasks, zones: Zones | None, has_areas: bool) -> _Sizes:
    """Give `summarised` the groups of the subtotals and of the classes that overlap, and measure the zones."""
    found, excluded = summarised.groups, summarised.excluded
    for nesting in tasks.of_zones:
        found, excluded = nesting.rolled_up(found), excluded and nesting.rolled_up(excluded)
    sizes = np.zeros(zones.count if zones else 1)
    for part in filter(None, (found, excluded)):
        zone_of_group = part.keys[0] if zones else np.zeros(len(part), int)
        sizes += np.bincount(zone_of_group, part.subjects[SIZE][SUM if has_areas else WEIGHT], len(sizes))
    is_no_subtotal = found.keys[0] < len(zones.reach_beyond) if zones else slice(None)
    cell_count = float(found.subjects[SIZE][WEIGHT][is_no_subtotal].sum())
    for nesting in tasks.of_classes:
        found = nesting.rolled_up(found)
    summarised.groups = found
    return _Sizes(sizes, cell_count)


def _statistics(
    plan: ZonalPlan,
    tasks: TileTasks,
    runner: Runner,
    tiles: Sequence[Tile[PlacedZones]],
    found: Groups,
    whole_weights: np.ndarray,
    feedback: Feedback,
) -> list[list[np.ndarray]]:
    """For each band, a column for each statistic. The bands that are read together are ranked together.

    `whole_weights` are the groups' summary AREA. Takes the bands' summaries out of `found`, so that each is freed once
    its statistics are known.
    """
    needs_scans = bool(len(plan.values) and order_needs(plan.statistics))
    all_keys = keys.comparable_rows(found.keys) if needs_scans else np.empty((0, 0), np.int64)

    def scan(bands_left: int, weigh_by: WeighBy, query: quantiles.Query) -> quantiles.Tallies:
        feedback.phase("Ranking values", 0.6 * len(query.ranges) / bands_left)
        return runner.reduce(partial(tasks.tally, all_keys, weigh_by, query), quantiles.Tallies.merge, tiles)

    awaited = partial(run_one_here, runner=runner, feedback=feedback)
    columns: dict[tuple[int, str], np.ndarray] = {}
    for bands in _cut(tasks.batches, quantiles.most_bands_per_scan(len(found))):
        for number, aggregation in enumerate(tasks.aggregations):
            own_bands = [band for band in bands if number in tasks.aggregations_of_band[band]]
            summaries = {band: found.subjects.pop((band, number)) | {AREA: whole_weights} for band in own_bands}
            own_scan = partial(scan, len(plan.values) - bands[0], aggregation.weigh_by)
            statistics = aggregation.statistics
            evaluated = quantiles.evaluate(statistics, summaries, own_scan, tasks.ranks_by_fraction, awaited)
            for band, own in evaluated.items():
                columns.update({(band, statistic.name): one for statistic, one in zip(statistics, own)})
    return [[columns[band, statistic.name] for statistic in plan.statistics] for band in range(len(plan.values))]


def _cut(batches: list[list[int]], longest: int) -> list[list[int]]:
    return [batch[start : start + longest] for batch in batches for start in range(0, len(batch), longest)]


def _result(
    plan: ZonalPlan, zones: Zones | None, found: Groups, sizes: _Sizes, columns: list[list[np.ndarray]]
) -> ZonalResult:
    key_columns = iter(found.keys)
    zone_of_group = next(key_columns) if zones else np.empty(0, ZONE_TYPE)
    labels = [grouper.labels([next(key_columns) for _ in range(grouper.key_count)]) for grouper in plan.groupers]
    return ZonalResult(
        zones=zones,
        zone_of_group=zone_of_group,
        labels=labels,
        cells=found.subjects[SIZE][WEIGHT],
        area_m2=found.subjects[SIZE][SUM],
        zone_sizes=sizes.of_zones,
        cell_count=sizes.cell_count,
        statistics=plan.statistics,
        band_titles=plan.band_titles,
        of_bands=columns,
        is_weighted=plan.weighting.is_used or "count" in plan.values_for,
        has_areas=bool(plan.grid.crs),
    )


def _tell_of_unlabelled(plan: ZonalPlan, counts: np.ndarray, unread: Collection[str], feedback: Feedback) -> None:
    """`counts` has an entry per grouper. `unread` are the titles of those for whose gaps tiles were skipped."""
    lacking = [grouper for grouper, count in zip(plan.groupers, counts) if count or grouper.title in unread]
    if not lacking:
        return
    titles = " or ".join(f"'{grouper.title}'" for grouper in lacking)
    cells = "cell(s) with a value" if len(plan.values) else "cell(s)"
    text = f"{counts.sum():,} {cells} were left out because {titles} has no label there."
    if unread:
        text += " So were any in the wide areas where it has no data at all, which were not read."
    text += " KEEP_MISSING keeps them, with a NULL label."
    _tell_of_gaps(text, [grouper.raster for grouper in lacking], feedback)


def _tell_of_weightless(plan: ZonalPlan, count: int, feedback: Feedback) -> None:
    raster = plan.weighting.raster
    if raster and count:
        text = f"{count:,} cell(s) with a value have no weight in '{raster.source.name}', so no statistic counts them."
        _tell_of_gaps(text, [raster], feedback)


def _tell_of_incomplete_sums(count: int, feedback: Feedback) -> None:
    if count:
        feedback.warn(
            f"In {count:,} case(s), a cell has a value on only some dates of a period, and its sum is of those alone. "
            "If the other dates are unknown and not 0, PERIOD_STATISTIC 'mean' gives a fairer figure."
        )


def _tell_of_gaps(text: str, rasters: list[AlignedRaster], feedback: Feedback) -> None:
    """A raster's own nodata is usually meant to leave cells out. Where it merely ends, it is not."""
    if all(raster.spans_the_grid() for raster in rasters):
        feedback.note(text)
    else:
        feedback.warn(text)


def _tell_of_zones(result: ZonalResult, feedback: Feedback) -> None:
    """Of those that the rasters do not hold whole, and of those without cells."""
    zones = result.zones
    if not zones or not zones.count:
        return
    count = len(zones.reach_beyond)  # Without the subtotals.
    is_empty = ~occurring(result.zone_of_group, zones.count)[:count]
    if is_empty.all() and zones.reach_beyond.all():
        feedback.warn("No zone has a cell. Check that the zones lie on the rasters, and their CRS.")
        return
    if beyond := int(zones.reach_beyond.sum()):
        feedback.warn(
            f"{beyond:,} zone(s) of {count:,} reach beyond the rasters, and their rows tell only of the part on "
            f"the rasters. {(zones.reach_beyond & is_empty).sum():,} of them have no cell."
        )
    empty = int((is_empty & ~zones.reach_beyond).sum())
    text = f"{empty:,} zone(s) of {count:,} have no cell"
    if empty and result.labels:  # It is usual that a class is absent from some zones.
        feedback.note(f"{text} with a label that is kept. They keep their rows, with 0 cells.")
    elif empty:
        feedback.warn(
            f"{text}: they have no geometry, or are too small for CELL_RULE 'center'. They keep their rows, with 0 "
            "cells."
        )
