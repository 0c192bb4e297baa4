"""Regions from a mask raster. Tiles are labelled again whenever needed, so no label raster is ever stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..engine.groups import Groups
from ..engine.lazy import LazyTiles
from ..engine.runner import Runner
from ..feedback import Feedback
from ..kernels import labels
from ..kernels.keys import gather
from ..kernels.runs import ID, ROW, START, whole_rows
from ..kernels.splitting import Splitter
from ..rasters.aligned import AlignedRaster
from ..rasters.tiling import Tile, Tiling
from ..tables.contents import Contents
from .plan import BurnPlan, MaskPlan
from .regions import NOT_SHARED, Finder, RegionCounts, TileRegions
from .report import mask_report
from .seams import UNJOINED, Joined, Perimeter, join
from .selection import Selection


class _Labelled(NamedTuple):
    """The selected cells of a tile."""

    runs: np.ndarray  # A run's id is its region.
    classes: np.ndarray  # Each region's stored mask value.
    leading_runs: np.ndarray  # The index of one of each region's runs: the first, unless only the rim was labelled.


@dataclass
class MaskFinder:
    """A `Finder`."""

    mask: AlignedRaster
    selection: Selection
    reach: int
    # Whether touching runs are joined. A method without a sample can do with each run as a region of its own.
    connects_runs: bool
    names_regions: bool  # Whether there is a report, which needs their keys.
    regions_overlap = False

    def find(self, window: Window, payload: Joined, shared_only: bool) -> TileRegions | None:
        labelled = self._labelled(window, rim_only=shared_only)
        if not len(labelled.runs) and not payload.neighbours:
            return None
        count = len(labelled.classes)
        shared = np.full(count, NOT_SHARED, np.int32)
        if len(payload.shared):
            # Labelling again finds the fragments in the order that they had in the survey.
            rim = labels.perimeter(labelled.runs, count, *window.shape)
            shared[rim.ids] = payload.shared
        regions = TileRegions(labelled.runs, self.selection.amounts(labelled.classes), shared)
        if payload.neighbours:
            regions.beyond = np.concatenate([neighbour.runs_around(window) for neighbour in payload.neighbours])
        if self.names_regions:
            regions.keys = [_names(labelled, shared, window), labelled.classes]
        return regions

    def perimeter(self, tiling: Tiling, index: int) -> Perimeter | None:
        """The survey's task. None if the tile has no selected cell."""
        window = tiling.window(index)
        runs, classes, _ = self._labelled(window, rim_only=True)
        if not len(runs):
            return None
        rim = labels.perimeter(runs, len(classes), *window.shape)
        sides = [side[:length].copy() for side, length in zip(rim.sides, rim.lengths)]
        return Perimeter(index, sides, classes[rim.ids])

    def _labelled(self, window: Window, rim_only: bool) -> _Labelled:
        """With `rim_only`, the regions that do not touch the tile's edge may share one id."""
        cells = self.mask.read_band(window)
        is_selected = self.selection.selected(cells)
        rows = whole_rows(window.shape)[is_selected.any(axis=1)]
        if not len(rows):
            return _Labelled(rows, np.empty(0, cells.stored.dtype), np.empty(0, np.int32))
        runs, first_cells = Splitter([cells.stored], is_selected).split(rows)
        class_of_run = gather(cells.stored.ravel(), first_cells)
        if not self.connects_runs:
            own_indexes = np.arange(len(runs))
            runs[:, ID] = own_indexes
            return _Labelled(runs, class_of_run, own_indexes)
        if rim_only:
            leading_runs = labels.label_rim(runs, labels.comparable(class_of_run), self.reach, window.shape)
        else:
            leading_runs = labels.label(runs, labels.comparable(class_of_run), self.reach)
        return _Labelled(runs, gather(class_of_run, leading_runs), leading_runs)


def _names(labelled: _Labelled, shared: np.ndarray, window: Window) -> np.ndarray:
    """An int64 that is unique to each region in the whole grid: its first cell, or below 0 its shared number."""
    rows = labelled.runs[labelled.leading_runs, ROW].astype(np.int64) + window.top
    columns = labelled.runs[labelled.leading_runs, START].astype(np.int64) + window.left
    return np.where(shared == NOT_SHARED, rows * 2**31 + columns, -1 - shared)


class MaskSurvey:
    """A `Survey`. Making it is the first pass over the mask, unless the regions need not be told apart."""

    def __init__(self, plan: BurnPlan, regions: MaskPlan, runner: Runner, feedback: Feedback) -> None:
        self._plan, self._mask, self._feedback = plan, regions.mask, feedback
        rule = plan.rule
        self._tells_regions_apart = rule.sample is not None or plan.reports
        finder = MaskFinder(regions.mask, regions.selection, rule.reach, self._tells_regions_apart, plan.reports)
        self.finder: Finder[Joined] = finder

        feedback.phase("Looking for tiles with data", 0.01)
        indexes = plan.tiling.indexes_without(regions.mask.is_empty, feedback)
        if self._tells_regions_apart:
            feedback.phase("Finding regions", 0.15)
            items = LazyTiles(plan.tiling, indexes, int, reading=[regions.mask.source])
            perimeters = filter(None, runner.map(partial(finder.perimeter, plan.tiling), items))
            tiles, self.shared_count = join(plan.tiling, perimeters, rule.reach, rule.samples_the_shore)
        else:
            tiles = [Tile(index, UNJOINED, plan.tiling) for index in indexes]
            self.shared_count = 0
        by_index = {tile.index: tile for tile in tiles if tile.payload.may_have_cells or tile.payload.neighbours}
        self.tiles = LazyTiles(plan.tiling, list(by_index), by_index.__getitem__)
        self.shared_tiles: Sequence[Tile[Joined]] = [tile for tile in tiles if tile.payload.has_shared_sample]

    def account(self, with_cells: int, unsampled: int) -> RegionCounts:
        if not with_cells:
            self._feedback.warn(
                f"No cell of '{self._mask.source.name}' is selected, so the output is a copy of the DEM. "
                "Check MASK_VALUES."
            )
        return RegionCounts(with_cells, unsampled) if self._tells_regions_apart else RegionCounts(None, None)

    def report(self, measured: Groups | None) -> Contents:
        return mask_report(self._plan, self._mask.band, measured)
