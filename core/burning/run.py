"""A burn from start to end: survey the regions, measure the shared ones, paint, and publish."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Generic

import numpy as np

from ..dem.edit import BurnSummary, DemEdit, in_frame
from ..dem.paint import Extreme, PaintedTile, TilePainter, check_rounding
from ..engine import groups
from ..engine.groups import Groups, merge
from ..engine.runner import fold
from ..engine.tiling import Tile
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.geometry.shapes import portions_of_runs
from ..kernels.paint import Winners, bank_levels, highest_step, highest_wins
from ..kernels.runs import ID, ROW, START, blank_out, grown, no_runs, single_cells
from ..kernels.statistics.summaries import occurring
from ..rasters.band import fill_counts_under
from ..spill import storable
from ..tables.write import write_table
from .features import surveyed_features
from .mask import MaskSurvey
from .methods import Method
from .plan import BurnPlan, MaskPlan
from .regions import NOT_SHARED, Finder, Payload, Strokes, Survey, TileRegions, shared_statistics, tile_statistics
from .report import Meter

## A tile's strokes, a portion at a time: those of the method, and the tapers and banks that follow from them.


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


## The last pass: one tile of the DEM, with its regions rewritten.


@storable
@dataclass
class Painted(PaintedTile):
    """A painted tile, with what became of its regions."""

    # Of the regions that have cells here: how many lie within the tile, and how many of those had no sample.
    inner_regions: int = 0
    inner_unsampled: int = 0
    shared_regions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # The numbers of the others.
    report: Groups | None = None


class Painter(Generic[Payload]):
    """The task of the last pass. Picklable."""

    def __init__(
        self, plan: BurnPlan, finder: Finder[Payload], shared_statistics: np.ndarray, tile_painter: TilePainter
    ) -> None:
        self._rule, self._tiling = plan.rule, plan.tiling
        self._finder = finder
        self._shared_statistics = shared_statistics
        self._tile_painter = tile_painter
        self._meter = Meter(plan.dem.grid, tile_painter.cell_areas, tile_painter.brush) if plan.reports else None

    def __call__(self, tile: Tile[Payload | None]) -> Painted:
        """A tile without a payload has no regions, and is only passed on."""
        window = self._tiling.window(tile.index)
        regions = None if tile.payload is None else self._finder.find(window, tile.payload, shared_only=False)
        if regions is not None and not regions.is_empty:
            return self._burned(window, regions)
        result = Painted(**vars(self._tile_painter.untouched(window)))
        if regions is not None and len(regions.beyond):  # The tile has only a shore.
            part = regions.needed_of(window)
            regions.count_from(part, window)
            fills = self._tile_painter.read(part).fills
            result.totals.fill_values = fill_counts_under(self._looked_at(regions, part), fills)
        return result

    def _burned(self, tile: Window, regions: TileRegions) -> Painted:
        window = self._tile_painter.window_for(regions.needed_of(tile), tile)
        regions.count_from(window, tile)
        sheet = self._tile_painter.read(window)
        dem = sheet.dem
        if sample := self._rule.sample:
            regions.statistics = tile_statistics(sample, self._rule.reach, regions, dem, self._shared_statistics)
        result = self._counted(regions)
        stroker = Stroker(self._rule.method, regions, window, dem, self._tile_painter.brush.direction)
        runs_with_levels = self._settled(stroker, result)
        result = replace(result, **vars(self._tile_painter.paint(tile, sheet, runs_with_levels)))
        result.totals.bank_step = stroker.bank_step
        result.totals.fill_values = fill_counts_under(self._looked_at(regions, window), sheet.fills)
        return result

    def _counted(self, regions: TileRegions) -> Painted:
        if self._finder.regions_overlap:  # A feature may reach into a tile without taking a cell there.
            has_cells = occurring(regions.region_of_run, len(regions))
            if self._rule.sample is None:  # Then a region needs no cell of its own to give its bank a level.
                has_cells[regions.bank_runs[:, ID]] = True
        else:
            has_cells = np.ones(len(regions), bool)
        is_inner = has_cells & (regions.shared == NOT_SHARED)
        result = Painted(inner_regions=int(np.count_nonzero(is_inner)))
        result.shared_regions = regions.shared[has_cells & ~is_inner]
        if self._rule.sample:
            result.inner_unsampled = int(np.count_nonzero(is_inner & np.isnan(regions.statistics)))
        return result

    def _looked_at(self, regions: TileRegions, window: Window) -> Iterator[np.ndarray]:
        """Runs of the cells whose height matters to the burn."""
        yield regions.bank_runs
        if self._rule.samples_the_shore:
            yield grown(np.concatenate([regions.runs, regions.beyond]), window.shape, self._rule.reach)
        else:
            yield regions.runs

    def _settled(self, stroker: Stroker, result: Painted) -> list[tuple[np.ndarray, np.ndarray]]:
        """Runs that have each cell once, and their levels. What the strokes do is noted in the result."""
        regions = stroker.regions
        shapes = self._reported(stroker, result, are_banks=False)
        if not self._finder.regions_overlap:
            return [(strokes.runs, strokes.levels) for strokes in shapes]
        settled = [self._winners(shapes, stroker, closed=no_runs())]
        if len(regions.bank_runs):
            banks = self._reported(stroker, result, are_banks=True)
            settled.append(self._winners(banks, stroker, closed=regions.runs))
        return settled

    def _reported(self, stroker: Stroker, result: Painted, are_banks: bool) -> Iterator[Strokes]:
        """The strokes of the shapes or of the banks, each added to the result's report as it passes."""
        for portion, strokes in stroker.banks() if are_banks else stroker.shapes():
            if self._meter:
                measure = self._meter.measure_banks if are_banks else self._meter.measure
                measured = measure(stroker.window, portion, strokes, stroker.dem)
                result.report = measured if result.report is None else merge([result.report, measured])
            yield strokes

    def _winners(
        self, strokes: Iterator[Strokes], stroker: Stroker, closed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The winning level in each cell that is not among the `closed` runs."""
        winners = Winners(stroker.window.shape)
        for portion in strokes:
            winners.add(portion.runs, portion.levels)
        winners.remove(closed)
        winners.settle(stroker.dem, self._tile_painter.brush)
        return winners.as_runs()


class _RegionTotals:
    """What became of the regions, over all painted tiles."""

    def __init__(self, shared_count: int) -> None:
        self.inner_regions = 0
        self.inner_unsampled = 0
        self.shared_has_cells = np.zeros(shared_count, bool)

    def add(self, tile: Painted) -> None:
        self.inner_regions += tile.inner_regions
        self.inner_unsampled += tile.inner_unsampled
        self.shared_has_cells[tile.shared_regions] = True


def run(plan: BurnPlan, scheduler: object, feedback: Feedback) -> BurnSummary:
    def burn(plan: BurnPlan, frame: DemEdit) -> BurnSummary:
        if isinstance(plan.regions, MaskPlan):
            if not plan.rule.method.amount_is_a_height:
                check_rounding(plan.regions.selection.possible_amounts, plan.format, feedback)
            return _burn(plan, MaskSurvey(plan, plan.regions, frame.runner, feedback), frame, feedback)
        with surveyed_features(plan, plan.regions, frame, feedback) as survey:
            summary = _burn(plan, survey, frame, feedback)
            frame.warn_of_bank_step(lambda step: survey.first_feature_of(step.region))
            return summary

    return in_frame(burn, plan, scheduler, feedback)


def _burn(plan: BurnPlan, survey: Survey[Payload], frame: DemEdit, feedback: Feedback) -> BurnSummary:
    rule = plan.rule
    statistics = shared_statistics(plan, survey, frame.runner, feedback)
    tile_painter = frame.tile_painter(relative=rule.method.is_relative, apply=rule.apply, fill_voids=rule.fill_voids)
    painter = Painter(plan, survey.finder, statistics, tile_painter)

    share = 0.7 if plan.report_destination else 0.95  # Of the progress that remains: a report may follow.
    totals = _RegionTotals(survey.shared_count)
    painted = frame.paint(painter, survey.tiles.indexes, lambda index: survey.tiles.item_at(index).payload, share)
    measured = _add_up(painted, totals)

    with_cells = totals.inner_regions + int(totals.shared_has_cells.sum())
    unsampled = _unsampled(plan, totals, statistics, feedback)
    counts = survey.account(with_cells, unsampled)
    has_levels = with_cells > unsampled  # If no region has one, the user has just been told why.
    if has_levels and not frame.totals.changed_cells:
        feedback.warn(f"The burn changed no cell. {_why_unchanged(plan, frame.totals.written_cells)}")

    report = survey.report(measured) if plan.reports else None
    if report and plan.report_destination:
        write_table(frame.stage_of(plan.report_destination), report, feedback)
    return frame.summary(counts.total, counts.skipped, report)


def _add_up(tiles: Iterable[Painted], totals: _RegionTotals) -> groups.Groups | None:
    """Add each tile to the totals as it is painted. Returns what they measured for the report, if any."""

    def reports() -> Iterator[groups.Groups]:
        for tile in tiles:
            totals.add(tile)
            if tile.report is not None:
                yield tile.report

    # The reports are merged as they come, so that they are never all in memory.
    remaining = reports()
    first = next(remaining, None)
    return None if first is None else fold(chain([first], remaining), groups.merge)


def _why_unchanged(plan: BurnPlan, written_cells: int) -> str:
    """The likely cause, and its cure, when regions had cells and levels but left the DEM as it was."""
    rule = plan.rule
    if written_cells:
        rounding = (
            ""
            if plan.format.band.dtype.kind == "f"
            else " If a small change was rounded away, set DATA_TYPE to float32."
        )
        return f"Every cell had its new height already. Check the burn value or OFFSET.{rounding}"
    if rule.apply == "always":
        cure = "" if rule.method.is_relative else " To give such cells a level, set FILL_VOIDS."
        return f"The likely cause is that the DEM is missing under all regions.{cure}"
    if rule.method.is_relative:
        return (
            f"APPLY is '{rule.apply}', and METHOD '{rule.method.name}' lowers by a positive burn value and raises by a "
            "negative one. Check its sign, or choose APPLY 'always'."
        )
    side = "above" if rule.apply == "raise" else "below"
    return f"APPLY is '{rule.apply}', and no level lies {side} the DEM. Check the levels, or choose APPLY 'always'."


def _unsampled(plan: BurnPlan, totals: _RegionTotals, shared_statistics: np.ndarray, feedback: Feedback) -> int:
    """How many regions have cells but no statistic, of which the user is told."""
    if plan.rule.sample is None:
        return 0
    count = totals.inner_unsampled + int(np.isnan(shared_statistics[totals.shared_has_cells]).sum())
    if count:
        under = "under them (for voids, try SAMPLE 'shoreline' with FILL_VOIDS)"
        where = "on their shore" if plan.rule.samples_the_shore else under
        feedback.warn(f"{count:,} region(s) were left untouched because the DEM has no value {where}.")
    return count
