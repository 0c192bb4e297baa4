"""The last pass: one tile of the DEM, with its regions rewritten."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Generic

import numpy as np

from ..earth.grid import Window
from ..engine.fill_values import fill_counts_under
from ..engine.groups import Groups, merge
from ..kernels.overlaps import Winners
from ..kernels.runs import ID, grown, no_runs
from ..kernels.summaries import occurring
from ..rasters.tiling import Tile
from ..storable import storable
from .plan import BurnPlan
from .regions import NOT_SHARED, Finder, Payload, Strokes, TileRegions
from .report import Meter
from .sampling import tile_statistics
from .stroking import Stroker
from .tile_painter import PaintedTile, TilePainter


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
