"""The last pass: one tile of the DEM, with its regions rewritten."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from ..earth.areas import CellAreas
from ..earth.grid import Window
from ..engine.groups import Groups
from ..kernels.runs import ID
from ..rasters.tiling import Tile
from ..writing.raster_sink import RasterSink
from ..writing.raster_tiles import Parcel, TileCells
from .canvas import Canvas
from .plan import BurnPlan
from .regions import NOT_SHARED, Finder, Payload, Strokes, TileRegions
from .report import Meter
from .sampling import tile_statistics


@dataclass
class Painted:
    """What a task returns for a tile."""

    parcel: Parcel | None = None  # None if the sink needs nothing of this tile.
    burned_cells: int = 0
    # Of the regions that have cells here: how many lie within the tile, and how many of those had no sample.
    inner_regions: int = 0
    inner_unsampled: int = 0
    shared_regions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # The numbers of the others.
    report: Groups | None = None


class Painter(Generic[Payload]):
    """The task of the last pass. Picklable."""

    def __init__(
        self,
        plan: BurnPlan,
        finder: Finder[Payload],
        shared_statistics: np.ndarray,
        sink: RasterSink,
        cell_areas: CellAreas | None,
    ) -> None:
        """`cell_areas` are given if there is a report."""
        self._rule, self._tiling, self._dem = plan.rule, plan.tiling, plan.dem
        self._finder = finder
        self._shared_statistics = shared_statistics
        self._pack = sink.pack
        self._packs_all_tiles = sink.needs_all_tiles
        self._canvas = Canvas(plan.rule, plan.dem.bands[0], plan.format.band)
        self._meter = Meter(plan.dem.grid, cell_areas, self._canvas.brush) if cell_areas else None

    def __call__(self, tile: Tile[Payload | None]) -> Painted:
        """A tile without a payload has no regions, and is only passed on."""
        window = self._tiling.window(tile.index)
        regions = None if tile.payload is None else self._finder.find(window, tile.payload, shared_only=False)
        if regions is None or not len(regions.runs):
            return self._untouched(window)
        if not self._packs_all_tiles:
            window = regions.crop_in_place(window)
        return self._burned(window, regions)

    def _untouched(self, window: Window) -> Painted:
        if not self._packs_all_tiles:
            return Painted()
        # Read even if its blocks will be copied as they are, so that a corrupt one is noticed.
        (cells,) = self._dem.read(window, [0])
        return Painted(self._pack(window, TileCells(self._canvas.unpainted(cells), cells.masked)))

    def _burned(self, window: Window, regions: TileRegions) -> Painted:
        (cells,) = self._dem.read(window, [0])
        # To spare a copy, these two may be one array. So all that reads `dem` must come before the painting.
        stored = self._canvas.unpainted(cells)
        dem = self._dem.bands[0].values(cells)
        if sample := self._rule.sample:
            regions.statistics = tile_statistics(sample, self._rule.reach, regions, dem, self._shared_statistics)
        strokes = self._rule.method.strokes(regions, dem)

        result = self._counted(regions)
        if self._meter:
            result.report = self._meter.measure(window, regions, strokes, dem)
        if self._finder.regions_overlap:
            strokes = self._winners_first(strokes)
        is_written = np.zeros(window.shape, bool)
        result.burned_cells = self._canvas.paint(strokes, dem, stored, is_written)
        if result.burned_cells or self._packs_all_tiles:
            masked = None if cells.masked is None else cells.masked & ~is_written
            result.parcel = self._pack(window, TileCells(stored, masked, is_written))
        return result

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

    def _winners_first(self, strokes: Strokes) -> Strokes:
        """Where regions overlap the lowest level wins, or the highest if cells may only be raised."""
        levels = strokes.levels[strokes.runs[:, ID]]
        order = np.argsort(-levels if self._rule.apply == "raise" else levels)
        return Strokes(strokes.runs.take(order, axis=0), strokes.levels, strokes.regions.take(order))
