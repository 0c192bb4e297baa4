"""A burn from start to end: survey the regions, measure the shared ones, paint, and publish."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Generic

import numpy as np

from ..dem.cut_and_fill import Extreme
from ..dem.edit import WIDER_BANK, BurnSummary, DemEdit, edit_dem
from ..dem.paint import PaintedTile, TilePainter, check_rounding
from ..engine.groups import Groups, merge
from ..engine.merging import fold
from ..engine.seams import NOT_SHARED
from ..engine.tiling import Tile
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.paint import OverlappingLevels, bank_levels, highest_step, highest_wins
from ..kernels.runs import ID, ROW, START, blank_out, grown, no_runs, portions_of_runs, single_cells
from ..kernels.statistics.summaries import occurring
from ..rasters.nodata import fill_counts_under
from ..spill import storable
from .features import FeatureSurvey
from .levees import STEP_CURE, Toes
from .mask import MaskPlan, MaskSurvey
from .methods import Method
from .plan import BurnPlan
from .rasterize import TileStore
from .regions import Payload, RunLevels, Survey, TileRegions
from .report import measure_banks, measure_shapes
from .statistics import shared_statistics, tile_statistics

MOST_CELLS = 2**16  # That get a level of their own at once, at about 300 bytes each.


def run(plan: BurnPlan, scheduler: object, feedback: Feedback) -> BurnSummary:
    def burn(plan: BurnPlan, edit: DemEdit) -> BurnSummary:
        if isinstance(plan.regions, MaskPlan):
            if not plan.rule.method.amount_is_a_height:
                check_rounding(plan.regions.selection.possible_amounts, plan.format, feedback)
            mask = MaskSurvey(edit, plan.regions, plan.rule, plan.reports)
            return _burn(plan, mask, edit)
        stage = edit.stage_of(plan.output)
        with closing(TileStore(stage)) as store:
            features = FeatureSurvey(plan, plan.regions, stage, store, edit.runner, feedback)
            summary = _burn(plan, features, edit, features.bank_halo)
        cure = STEP_CURE if plan.regions.fits_banks else WIDER_BANK
        edit.warn_of_bank_step(lambda step: features.first_feature_of(step.region), cure)
        return summary

    return edit_dem(burn, plan, scheduler, feedback)


def _burn(plan: BurnPlan, survey: Survey[Payload], edit: DemEdit, bank_halo: int = 0) -> BurnSummary:
    rule, feedback = plan.rule, edit.feedback
    statistics = shared_statistics(rule.sample, plan, survey, edit.runner, feedback)
    tile_painter = edit.tile_painter(relative=rule.method.is_relative, apply=rule.apply, fill_voids=rule.fill_voids)
    task = _BurnTask(plan, survey, statistics, tile_painter, bank_halo)
    share = 0.7 if plan.report_destination else 0.95  # Of the progress that remains: a report may follow.
    with_cells = unsampled = 0  # Numbers of regions.
    shared_has_cells = np.zeros(survey.shared_count, bool)

    def paint_and_count() -> Iterator[Groups]:
        """Yields what the tiles measure for the report, which is merged as it comes, and so never all in memory."""
        nonlocal with_cells, unsampled
        tiles = survey.tiles
        for tile in edit.paint(task, tiles.indexes, lambda index: tiles.item_at(index).payload, share, halo=bank_halo):
            with_cells += tile.inner_regions
            unsampled += tile.inner_unsampled
            shared_has_cells[tile.shared_regions] = True
            if tile.report is not None:
                yield tile.report

    reports = paint_and_count()
    first = next(reports, None)
    measured = None if first is None else fold(chain([first], reports), merge)

    with_cells += int(shared_has_cells.sum())
    if rule.sample:
        unsampled += int(np.isnan(statistics[shared_has_cells]).sum())
        if unsampled:
            where = rule.sample.place
            feedback.warn(f"{unsampled:,} region(s) were left untouched because the DEM has no value {where}.")
    region_count, skipped = survey.account(with_cells, unsampled)
    has_levels = with_cells > unsampled  # If no region has one, the user has just been told why.
    if has_levels and not edit.totals.changed_cells:
        feedback.warn(f"The burn changed no cell. {_why_unchanged(plan, edit.totals.written_cells)}")

    report = None
    if plan.report:
        report = survey.report(measured)
        edit.write(plan.report, report)
    return edit.summary(region_count, skipped, report)


def _why_unchanged(plan: BurnPlan, written_cells: int) -> str:
    """The likely cause, and its cure, when regions had cells and levels but left the DEM as it was."""
    rule = plan.rule
    side = "above" if rule.apply == "raise" else "below"
    if not rule.is_chosen:
        return "Every cell had its new height already." if written_cells else f"No new height lies {side} the DEM."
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
    return f"APPLY is '{rule.apply}', and no level lies {side} the DEM. Check the levels, or choose APPLY 'always'."


@storable
@dataclass
class _BurnedTile(PaintedTile):
    """A painted tile, with what became of its regions."""

    # Of the regions that have cells here: how many lie within the tile, and how many of those had no sample.
    inner_regions: int = 0
    inner_unsampled: int = 0
    shared_regions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # The numbers of the others.
    report: Groups | None = None


class _BurnTask(Generic[Payload]):
    """The task of the last pass, which burns the regions of one tile. Picklable."""

    def __init__(
        self,
        plan: BurnPlan,
        survey: Survey[Payload],
        shared_statistics: np.ndarray,
        tile_painter: TilePainter,
        bank_halo: int,
    ) -> None:
        self._rule, self._tiling, self._grid, self._reports = plan.rule, plan.tiling, plan.dem.grid, plan.reports
        self._regions_in, self._regions_overlap = survey.regions_in, survey.regions_overlap
        self._shared_statistics = shared_statistics
        self._tile_painter = tile_painter
        self._dem, self._bank_halo = plan.dem, bank_halo

    def __call__(self, tile: Tile[Payload | None]) -> _BurnedTile:
        """A tile without a payload has no regions, and is only passed on."""
        window = self._tiling.window(tile.index)
        regions = None if tile.payload is None else self._regions_in(window, tile.payload, shared_only=False)
        if regions is not None and not regions.is_empty:
            return self._burned(window, regions)
        result = _BurnedTile(**vars(self._tile_painter.untouched(window)))
        if regions is not None and len(regions.beyond):  # The tile has only a shore.
            part = regions.needed_of(window)
            regions.count_from(part, window)
            fills = self._tile_painter.read(part).fills
            result.totals.fill_values = fill_counts_under(self._looked_at(regions, part), fills)
        return result

    def _burned(self, tile: Window, regions: TileRegions) -> _BurnedTile:
        window = self._tile_painter.window_for(regions.needed_of(tile), tile)
        regions.count_from(window, tile)
        original = self._tile_painter.read(window)
        dem = original.dem
        if sample := self._rule.sample:
            regions.statistics = tile_statistics(sample, self._rule.reach, regions, dem, self._shared_statistics)
        result = self._counted(regions)
        toes = Toes(self._dem, self._bank_halo, regions.slopes, window) if self._bank_halo and regions.slopes else None
        levels = _TileLevels(self._rule.method, regions, window, dem, self._tile_painter.paint_rule.direction, toes)
        runs_with_levels = self._settled(levels, result)
        result = replace(result, **vars(self._tile_painter.paint(tile, original, runs_with_levels)))
        result.totals.bank_step = levels.bank_step
        result.totals.fill_values = fill_counts_under(self._looked_at(regions, window), original.fills)
        return result

    def _counted(self, regions: TileRegions) -> _BurnedTile:
        if self._regions_overlap:  # A feature may reach into a tile without taking a cell there.
            has_cells = occurring(regions.region_of_run, len(regions))
            if self._rule.sample is None:  # Then a region needs no cell of its own to give its bank a level.
                has_cells[regions.bank_runs[:, ID]] = True
        else:
            has_cells = np.ones(len(regions), bool)
        is_inner = has_cells & (regions.shared == NOT_SHARED)
        result = _BurnedTile(inner_regions=int(np.count_nonzero(is_inner)))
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

    def _settled(self, levels: _TileLevels, result: _BurnedTile) -> list[tuple[np.ndarray, np.ndarray]]:
        """Runs that have each cell once, and their levels. Shapes and banks overlap among themselves only."""
        regions = levels.regions
        shapes = self._reported(levels, result, are_banks=False)
        if not self._regions_overlap:
            return [(portion.runs, portion.levels) for portion in shapes]
        settled = [self._winners(shapes, levels, closed=no_runs())]
        if len(regions.bank_runs):
            banks = self._reported(levels, result, are_banks=True)
            settled.append(self._winners(banks, levels, closed=regions.runs))
        return settled

    def _reported(self, levels: _TileLevels, result: _BurnedTile, are_banks: bool) -> Iterator[RunLevels]:
        """The levels of the shapes or of the banks, each portion added to the result's report as it passes."""
        measure = measure_banks if are_banks else measure_shapes
        for regions, portion in levels.of_banks() if are_banks else levels.of_shapes():
            if self._reports:
                measured = measure(self._grid, self._tile_painter, levels.window, regions, portion, levels.dem)
                result.report = measured if result.report is None else merge([result.report, measured])
            yield portion

    def _winners(
        self, portions: Iterator[RunLevels], levels: _TileLevels, closed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The winning level in each cell that is not among the `closed` runs."""
        winners = OverlappingLevels(levels.window.shape)
        for portion in portions:
            winners.add(portion.runs, portion.levels)
        winners.remove(closed)
        winners.settle(levels.dem, self._tile_painter.paint_rule)
        return winners.as_runs()


@dataclass
class _TileLevels:
    """The levels of a tile: those of the method, and of the tapers and banks that follow from them.

    Each iterator gives a portion of the regions at a time, with its levels. For a taper or a bank the method is asked
    for the level of each cell, so it need know nothing of them.
    """

    method: Method
    regions: TileRegions
    window: Window  # The one that the runs count in.
    dem: np.ndarray
    direction: int  # That of the `PaintRule`.
    toes: Toes | None  # If the banks end where they first meet the ground.
    bank_step: Extreme = field(default_factory=Extreme)  # The greatest among the banks so far.

    def of_shapes(self) -> Iterator[tuple[TileRegions, RunLevels]]:
        regions, slopes = self.regions, self.regions.slopes
        for portion in regions.in_portions(self.window, self._takes_higher):
            yield portion, self.method.levels(portion, self.dem)
        if slopes is None:
            return
        for runs in portions_of_runs(regions.taper_runs, MOST_CELLS):
            cells = replace(regions, runs=single_cells(runs))
            if regions.z is not None:
                cells.heights = regions.z.polygon_levels[cells.region_of_run]
            yield cells, cells.levels_by_run(self._levels(cells, slopes.depth_shares(runs, self.window)))

    def of_banks(self) -> Iterator[tuple[TileRegions, RunLevels]]:
        regions, slopes = self.regions, self.regions.slopes
        if slopes is None:
            return
        has_side_slopes = not np.isnan(slopes.rises).all()
        for runs in portions_of_runs(regions.bank_runs, MOST_CELLS):
            cells = replace(regions, runs=single_cells(runs))
            region_of_cell = cells.region_of_run
            distances = slopes.distances(runs, self.window)
            if regions.z is not None:
                cells.heights = regions.z.outside(runs, self.window, distances.is_to_outline)
            # A tapered polygon has no depth at its edge, where its bank begins.
            has_depth = ~distances.is_to_outline | (slopes.tapers[region_of_cell] == 0)
            levels = self._levels(cells, has_depth.astype(np.float64))
            if self.toes:
                levels[~self.toes.are_reached(runs, levels, distances.metres)] = np.nan
            terrain = self.dem[cells.runs[:, ROW], cells.runs[:, START]].astype(np.float64)
            if self.method.is_relative:  # Its levels count from the terrain.
                terrain = np.zeros(len(terrain))
            sizes = distances.metres, slopes.bank_widths[region_of_cell], slopes.rises[region_of_cell]
            if has_side_slopes:
                ground = np.where(self._is_open[cells.runs[:, ROW], cells.runs[:, START]], terrain, np.nan)
                step, region = highest_step(cells.runs, levels, ground, *sizes, slopes.rim, self.direction)
                self.bank_step = self.bank_step.or_greater(Extreme.of(step, self.window, int(regions.keys[0][region])))
            yield cells, cells.levels_by_run(bank_levels(levels, terrain, *sizes))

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
        found = self.method.levels(each_alone, self.dem)
        levels = np.full(len(runs), np.nan)
        levels[found.regions] = found.levels[found.runs[:, ID]]
        return levels
