"""Regions from a mask raster. Tiles are labelled again whenever needed, so no label raster is ever stored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..earth.grid import Window
from ..engine.runner import Runner
from ..kernels import labels
from ..kernels.keys import gather
from ..kernels.runs import ID, ROW, START, split, whole_rows
from ..rasters.aligned import Source
from ..rasters.tiling import Tiling
from .regions import Survey, Tile, TileRegions
from .report import mask_report
from .request import Request
from .seams import Joined, Perimeter, join
from .selection import Selection


@dataclass
class MaskFinder:
    mask: Source
    selection: Selection
    reach: int | None  # None leaves each run a region of its own, which is all a constant or relative burn needs.
    with_keys: bool
    regions_overlap = False

    def find(self, window: Window, payload: Joined, shared_only: bool) -> TileRegions | None:
        runs, classes, firsts = self._labelled(window, shared_only)
        if not len(runs) and not payload.neighbours:
            return None
        regions = TileRegions(runs, self.selection.amounts(classes), np.full(len(classes), -1, np.int32))
        if payload.shared is not None and len(payload.shared):
            regions.shared[labels.perimeter(runs, len(classes), *window.shape)[2]] = payload.shared
        if payload.neighbours:
            regions.beyond = np.concatenate([neighbour.runs_around(window) for neighbour in payload.neighbours])
        if self.with_keys:
            # A region inside the tile is named by its first cell, and a shared one by its number.
            rows, columns = runs[firsts, ROW] + np.int64(window.top), runs[firsts, START] + np.int64(window.left)
            regions.keys = [np.where(regions.shared < 0, rows << 31 | columns, -1 - regions.shared), classes]
        return regions

    def perimeter(self, tiling: Tiling, index: int) -> Perimeter | None:
        window = tiling.window(index)
        runs, classes, _ = self._labelled(window, rim_only=True)
        if not len(runs):
            return None
        sides, lengths, ids = labels.perimeter(runs, len(classes), *window.shape)
        return Perimeter(index, [side[:length].copy() for side, length in zip(sides, lengths)], classes[ids])

    def _labelled(self, window: Window, rim_only: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The selected runs, and each id's mask value and first run."""
        (cells,) = self.mask.read(window)
        selected = self.selection.selected(cells)
        rows = whole_rows(window.shape)[selected.any(axis=1)]
        if not len(rows):
            return rows, np.empty(0, cells.stored.dtype), np.empty(0, np.int32)
        runs, starts = split(rows, [cells.stored], selected)
        classes = gather(cells.stored.ravel(), starts)
        if self.reach is None:
            runs[:, ID] = firsts = np.arange(len(runs))
            return runs, classes, firsts
        arguments = runs, labels.comparable(classes), self.reach
        firsts = labels.label_rim(*arguments, window.shape) if rim_only else labels.label(*arguments)
        return runs, gather(classes, firsts), firsts


def survey_mask(request: Request, mask: Source, selection: Selection, runner: Runner) -> Survey:
    rule, tiling, feedback = request.rule, request.tiling, request.feedback
    is_labelled = rule.method == "statistic" or request.reports
    finder = MaskFinder(mask, selection, rule.reach if is_labelled else None, request.reports)
    feedback.phase("Looking for tiles with data", 0.01)
    indexes = [index for index, _ in tiling.search(True, lambda window, _: not mask.is_empty(window) or None, feedback)]
    joined, shared_count = dict.fromkeys(indexes, Joined(None, [])), 0
    if is_labelled:
        feedback.phase("Finding regions", 0.15)
        perimeters = filter(None, runner.map(partial(finder.perimeter, tiling), indexes))
        joined, shared_count = join(tiling, perimeters, rule.reach, rule.shoreline)
    tiles: list[Tile] = [(index, tile) for index, tile in joined.items() if not is_labelled or tile.shared is not None]
    shared_tiles: list[Tile] = [
        (index, tile)
        for index, tile in joined.items()
        if tile.neighbours or (tile.shared is not None and (tile.shared >= 0).any())
    ]

    def account(with_cells: int, unsampled: int) -> tuple[int | None, int | None]:
        if not with_cells:
            feedback.warn(
                f"No cell of '{mask.raster.name}' is selected, so the output is a copy of the DEM. Check MASK_VALUES."
            )
        return (with_cells, unsampled) if is_labelled else (None, None)

    return Survey(finder, tiles, shared_tiles, shared_count, account, partial(mask_report, request, mask.band))
