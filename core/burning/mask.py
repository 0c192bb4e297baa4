"""Regions from a mask raster: which cells are selected, and which of those are connected.

Tiles are labelled again for painting, so no raster of labels is ever stored, and memory grows only with the regions
that touch the seams. `engine/seams.py` joins those, and their runs wait on disk to be measured.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..dem.edit import DemEdit
from ..engine.groups import Groups
from ..engine.seams import NOT_SHARED, UNJOINED, Joined, TileEdges, join
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..errors import TerraburnError
from ..gdal_utils import writing
from ..geo.grid import Window
from ..kernels import labels
from ..kernels.runs import ID, ROW, RUN_FIELDS, START, relabelled, whole_rows
from ..kernels.split_runs import Splitter
from ..kernels.statistics.keys import gather
from ..parameters import Options
from ..parsing import Interval, intervals, is_empty, values_by_class
from ..rasters.align import AlignedRaster
from ..rasters.band import Band, Cells, buffer_type
from ..rasters.source import RasterSource
from ..spill import Spilled, SpillFolder
from ..tables.columns import Contents
from .methods import Method, Rule, Setting
from .regions import RegionsIn, TileRegions
from .report import mask_report

_CELLS_PER_SHORT_RUN = 6  # A tile with fewer cells for each run is labelled quicker by its cells.


@dataclass(frozen=True)
class MaskPlan:
    """Regions that are the connected cells of one value in a mask."""

    mask: AlignedRaster
    selection: Selection

    @property
    def rasters(self) -> list[RasterSource]:
        return [self.mask.source]

    @property
    def files(self) -> Collection[str]:
        return self.mask.source.files


class Selection:
    """Which cells of a mask are selected, and the amount of each class: its burn value, or the offset. Picklable.

    A *class* is a stored value of the mask.
    """

    def __init__(self, band: Band, method: Method, options: Options) -> None:
        self._band = band
        burn_values = None if is_empty(options.burn_values) else values_by_class("BURN_VALUES", options.burn_values)
        by_class = burn_values if isinstance(burn_values, list) else []
        # The lowest stored value of each entry's classes, with its amount. The band's type may hold none of them.
        starts = sorted((low, entry.value) for entry in by_class for low in band.value_set([entry.classes]).lows)
        self._lows = np.array([low for low, _ in starts], buffer_type(band.dtype))
        self._with_amount = None  # The classes that have one, unless all have the same.
        if method.amount is Setting.OFFSET:
            amounts = [options.offset]
        elif burn_values is None:
            raise TerraburnError(
                f"METHOD '{method.name}' needs BURN_VALUES: one number, or one per class like 1:225.5,3:210."
            )
        elif isinstance(burn_values, list):
            self._with_amount = band.value_set(entry.classes for entry in by_class)
            amounts = [amount for _, amount in starts]
        else:
            amounts = [burn_values]
        self.possible_amounts = np.array(amounts, np.float64)

        # Selected are the listed classes, or else those that have a burn value, or else all but 0.
        listed = intervals("MASK_VALUES", options.mask_values)
        wanted = listed or [entry.classes for entry in by_class]
        self._refuse_nodata("MASK_VALUES" if listed else "BURN_VALUES", wanted)
        self._is_inverted = not wanted
        self._classes = band.value_set(wanted or [(0, 0)])
        # This raises now, and not in mid-run, for the most evident classes that lack a burn value.
        self.amounts(np.concatenate([self._classes.lows, self._classes.highs]))

    def selected(self, cells: Cells) -> np.ndarray:
        is_selected = self._classes.contains(cells.stored)
        if self._is_inverted:
            np.logical_not(is_selected, out=is_selected)
        return is_selected if cells.missing is None else is_selected & ~cells.missing

    def amounts(self, classes: np.ndarray) -> np.ndarray:
        if self._with_amount is None:
            return np.broadcast_to(self.possible_amounts, len(classes))
        lacking = classes[~self._with_amount.contains(classes)]
        if len(lacking):
            raise TerraburnError(
                f"Mask value {self._band.real(lacking)[0]} is selected, but BURN_VALUES has no value for it. "
                "Add one, or take it out of MASK_VALUES."
            )
        return self.possible_amounts[np.searchsorted(self._lows, classes, side="right") - 1]

    def _refuse_nodata(self, parameter: str, wanted: list[Interval]) -> None:
        for value in {end for interval in wanted for end in interval}:
            stored = self._band.value_set([(value, value)]).lows
            if self._band.missing_values.contains(stored).any():
                raise TerraburnError(
                    f"{parameter} names {value}, which is the mask's nodata, and a missing cell is never selected. "
                    "Leave it out, or give the mask another nodata value."
                )


class MaskSurvey:
    """A `Survey`. Making it is the first pass over the mask, unless the regions need not be told apart."""

    regions_overlap = False

    def __init__(self, edit: DemEdit, regions: MaskPlan, rule: Rule, reports: bool) -> None:
        plan, runner, feedback = edit.plan, edit.runner, edit.feedback
        self._plan, self._mask, self._method, self._feedback = plan, regions.mask, rule.method, feedback
        self._tells_regions_apart = rule.sample is not None or reports
        labeller = _Labeller(regions.mask, regions.selection, rule.reach, self._tells_regions_apart, reports)
        if rule.sample and not rule.samples_the_shore:  # A shore needs the cells of all other regions too.
            labeller.folder = edit.cleanup.enter_context(runner.intermediate_folder(edit.scratch))
            labeller.folder_name = edit.scratch_name
        self.regions_in: RegionsIn[Joined] = labeller.regions_in

        feedback.phase("Looking for tiles with data", 0.01)
        indexes = plan.tiling.indexes_without(regions.mask.is_empty, feedback)
        fragments: dict[int, Spilled | None] = {}
        if self._tells_regions_apart:
            feedback.phase("Finding regions", 0.15)
            items = LazyTiles(plan.tiling, indexes, int, reading=[regions.mask.source])
            all_edges = _noting(fragments, runner.map(partial(labeller.edges, plan.tiling), items))
            tiles, self.shared_count = join(plan.tiling, all_edges, rule.reach, rule.samples_the_shore)
        else:
            tiles = [Tile(index, UNJOINED, plan.tiling) for index in indexes]
            self.shared_count = 0
        by_index = {tile.index: tile for tile in tiles if tile.payload.may_have_cells or tile.payload.neighbours}
        self.tiles = LazyTiles(plan.tiling, list(by_index), by_index.__getitem__)
        self.shared_tiles: Sequence[Tile[Joined]] = [
            replace(tile, payload=tile.payload._replace(fragments=fragments.get(tile.index)))
            for tile in tiles
            if tile.payload.has_shared_sample
        ]

    def account(self, with_cells: int, unsampled: int) -> tuple[int | None, int | None]:
        if not with_cells:
            self._feedback.warn(
                f"No cell of '{self._mask.source.name}' is selected, so the output is a copy of the DEM. "
                "Check MASK_VALUES."
            )
        return (with_cells, unsampled) if self._tells_regions_apart else (None, None)

    def report(self, measured: Groups | None) -> Contents:
        return mask_report(self._plan, self._method, self._mask.band, measured)


def _noting(
    fragments: dict[int, Spilled | None], surveyed: Iterable[tuple[TileEdges, Spilled | None] | None]
) -> Iterator[TileEdges]:
    for edges, spilled in filter(None, surveyed):
        fragments[edges.tile] = spilled
        yield edges


class _Labelled(NamedTuple):
    """The selected cells of a tile."""

    runs: np.ndarray  # A run's id is its region.
    classes: np.ndarray  # Each region's stored mask value.
    leading_runs: np.ndarray  # The index of one of each region's runs: the first, unless only the edges were labelled.


@dataclass
class _Labeller:
    """Labels the connected cells of a tile, for the tasks of all passes. Picklable."""

    mask: AlignedRaster
    selection: Selection
    reach: int
    # Whether touching runs are joined. A method without a sample can do with each run as a region of its own.
    connects_runs: bool
    names_regions: bool  # Whether there is a report, which needs their keys.
    folder: SpillFolder | None = None  # For the runs of the fragments, if they are to be kept.
    folder_name: str = ""  # For messages.

    def regions_in(self, window: Window, payload: Joined, shared_only: bool) -> TileRegions | None:
        if self.folder and payload.fragments:
            with writing(self.folder_name):
                runs = np.frombuffer(self.folder.get(payload.fragments), np.int32).reshape(-1, RUN_FIELDS)
            return TileRegions(runs.copy(), np.zeros(len(payload.shared)), payload.shared)
        labelled = self._labelled(window, edges_only=shared_only)
        if not len(labelled.runs) and not payload.neighbours:
            return None
        count = len(labelled.classes)
        shared = np.full(count, NOT_SHARED, np.int32)
        if len(payload.shared):
            # Labelling again finds the fragments in the order that they had in the survey.
            perimeter = labels.perimeter(labelled.runs, count, *window.shape)
            shared[perimeter.ids] = payload.shared
        regions = TileRegions(labelled.runs, self.selection.amounts(labelled.classes), shared)
        if payload.neighbours:
            regions.beyond = np.concatenate([neighbour.runs_around(window) for neighbour in payload.neighbours])
        if self.names_regions:
            regions.keys = [_names(labelled, shared, window), labelled.classes]
        return regions

    def edges(self, tiling: Tiling, index: int) -> tuple[TileEdges, Spilled | None] | None:
        """The survey's task, which also gives the runs of the fragments. None if the tile has no selected cell."""
        window = tiling.window(index)
        runs, classes, _ = self._labelled(window, edges_only=True)
        if not len(runs):
            return None
        perimeter = labels.perimeter(runs, len(classes), *window.shape)
        sides = [side[:length].copy() for side, length in zip(perimeter.sides, perimeter.lengths)]
        return TileEdges(index, sides, classes[perimeter.ids]), self._kept(runs, len(classes), perimeter.ids, window)

    def _kept(self, runs: np.ndarray, count: int, fragment_ids: np.ndarray, window: Window) -> Spilled | None:
        """None if they would take over a byte for each cell. They are then found again."""
        if not self.folder:
            return None
        fragment_of = np.full(count, -1, np.int32)
        fragment_of[fragment_ids] = np.arange(len(fragment_ids))
        kept = relabelled(runs, fragment_of)
        with writing(self.folder_name):
            return self.folder.put(kept.tobytes()) if 0 < kept.nbytes <= window.height * window.width else None

    def _labelled(self, window: Window, edges_only: bool) -> _Labelled:
        """With `edges_only`, the regions that do not touch the tile's edge may share one id."""
        cells = self.mask.read_band(window)
        is_selected = self.selection.selected(cells)
        rows = whole_rows(window.shape)[is_selected.any(axis=1)]
        if not len(rows):
            return _Labelled(rows, np.empty(0, cells.stored.dtype), np.empty(0, np.int32))
        runs, first_cells = Splitter([cells.stored], is_selected).split(rows)
        classes_at = partial(gather, cells.stored.ravel())
        if not self.connects_runs:
            own_indexes = np.arange(len(runs))
            runs[:, ID] = own_indexes
            return _Labelled(runs, classes_at(first_cells), own_indexes)
        if edges_only:
            leading_runs = labels.label_fragments(
                runs, labels.comparable(classes_at(first_cells)), self.reach, window.shape
            )
        elif len(runs) * _CELLS_PER_SHORT_RUN > is_selected.size:
            leading_runs = labels.label_by_cells(runs, first_cells, cells.stored, is_selected, self.reach)
        else:
            leading_runs = labels.label(runs, labels.comparable(classes_at(first_cells)), self.reach)
        return _Labelled(runs, classes_at(gather(first_cells, leading_runs)), leading_runs)


def _names(labelled: _Labelled, shared: np.ndarray, window: Window) -> np.ndarray:
    """An int64 that is unique to each region in the whole grid: its first cell, or below 0 its shared number."""
    rows = labelled.runs[labelled.leading_runs, ROW].astype(np.int64) + window.top
    columns = labelled.runs[labelled.leading_runs, START].astype(np.int64) + window.left
    return np.where(shared == NOT_SHARED, rows * 2**31 + columns, -1 - shared)
