"""The last pass: one tile of the DEM, with its regions rewritten."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic

import numpy as np

from ..earth.grid import Window
from ..engine.groups import Groups, merge
from ..engine.strays import is_stray, spelled, stray_in, stray_under
from ..errors import TerraburnError
from ..kernels.overlaps import Winners
from ..kernels.runs import grown
from ..rasters.tiling import Tile
from .plan import BurnPlan
from .regions import NOT_SHARED, Finder, Payload, Strokes, TileRegions
from .report import Meter
from .sampling import tile_statistics
from .tile_painter import PaintedTile, TilePainter


@dataclass
class Painted(PaintedTile):
    """A painted tile, with what became of its regions."""

    # Of the regions that have cells here: how many lie within the tile, and how many of those had no sample.
    inner_regions: int = 0
    inner_unsampled: int = 0
    shared_regions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # The numbers of the others.
    report: Groups | None = None
    stray: float | None = None  # A value under the regions that looks like an undeclared nodata value.


class Painter(Generic[Payload]):
    """The task of the last pass. Picklable."""

    def __init__(
        self, plan: BurnPlan, finder: Finder[Payload], shared_statistics: np.ndarray, tile_painter: TilePainter
    ) -> None:
        self._rule, self._tiling, self._dem = plan.rule, plan.tiling, plan.dem
        self._finder = finder
        self._shared_statistics = shared_statistics
        self._tile_painter = tile_painter
        self._meter = Meter(plan.dem.grid, tile_painter.cell_areas, tile_painter.brush) if plan.reports else None

    def __call__(self, tile: Tile[Payload | None]) -> Painted:
        """A tile without a payload has no regions, and is only passed on."""
        window = self._tiling.window(tile.index)
        regions = None if tile.payload is None else self._finder.find(window, tile.payload, shared_only=False)
        if regions is None or not len(regions.runs):
            return Painted(**vars(self._tile_painter.untouched(window)))
        return self._burned(window, regions)

    def _burned(self, tile: Window, regions: TileRegions) -> Painted:
        window = regions.crop_in_place(tile) if self._tile_painter.may_crop else tile
        sheet = self._tile_painter.read(window)
        dem = sheet.dem
        if sample := self._rule.sample:
            regions.statistics = tile_statistics(sample, self._rule.reach, regions, dem, self._shared_statistics)
        result = self._counted(regions)
        result.stray = self._stray(regions, dem)
        runs_with_levels = self._without_overlaps(self._strokes(window, regions, dem, result), window)
        return replace(result, **vars(self._tile_painter.paint(tile, sheet, runs_with_levels)))

    def _counted(self, regions: TileRegions) -> Painted:
        if self._finder.regions_overlap:  # A feature may reach into a tile without taking a cell there.
            has_cells = np.bincount(regions.region_of_run, minlength=len(regions)) > 0
        else:
            has_cells = np.ones(len(regions), bool)
        is_inner = has_cells & (regions.shared == NOT_SHARED)
        result = Painted(inner_regions=int(np.count_nonzero(is_inner)))
        result.shared_regions = regions.shared[has_cells & ~is_inner]
        if self._rule.sample:
            result.inner_unsampled = int(np.count_nonzero(is_inner & np.isnan(regions.statistics)))
        return result

    def _stray(self, regions: TileRegions, dem: np.ndarray) -> float | None:
        """A stray value among the cells that the burn looks at. Raises if one has set a region's level."""
        set_by_strays = regions.statistics[is_stray(regions.statistics)]
        if len(set_by_strays):
            raise TerraburnError(
                f"A region's level would be {spelled(set_by_strays[0])}, because '{self._dem.name}' has cells there "
                "that are no elevations, such as -3.4e38 or infinity, and are not declared missing. "
                "Give their value as NODATA."
            )
        if stray_in(dem) is None:
            return None
        height, width = dem.shape
        looked_at = grown(regions.runs, (height, width), int(self._rule.samples_the_shore), self._rule.reach)
        return stray_under(looked_at, dem)

    def _strokes(self, window: Window, regions: TileRegions, dem: np.ndarray, result: Painted) -> Iterator[Strokes]:
        """The method's strokes for each portion of the regions. What they do is added to the result's report."""
        for portion in regions.in_portions(window):
            strokes = self._rule.method.strokes(portion, dem)
            if self._meter:
                measured = self._meter.measure(window, portion, strokes, dem)
                result.report = measured if result.report is None else merge([result.report, measured])
            yield strokes

    def _without_overlaps(self, strokes: Iterable[Strokes], window: Window) -> list[tuple[np.ndarray, np.ndarray]]:
        """Runs that have each cell once, and their levels."""
        if not self._finder.regions_overlap:
            return [(portion.runs, portion.levels) for portion in strokes]
        winners = Winners(window.shape, self._rule.highest_wins)
        for portion in strokes:
            winners.add(portion.runs, portion.levels)
        return [winners.as_runs()]
