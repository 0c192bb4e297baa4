"""Regions as the rest of a burn sees them, whether they come from a mask or from features, and the statistic of each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ..engine import groups
from ..engine.groups import Groups
from ..engine.quantiles import Query, Scan, Tallies, evaluate
from ..engine.runner import Runner
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.geometry.shapes import portions_of_runs
from ..kernels.runs import (
    END,
    ID,
    ROW,
    START,
    blank_out,
    bounds,
    grown,
    move,
    no_runs,
    relabelled,
    single_cells,
    without,
)
from ..kernels.statistics.summaries import UNWEIGHTED
from ..rasters.source import RasterSource, read_values
from ..statistics import order_needs, summaries_for
from ..tables.columns import Contents
from .banks import TileSlopes

if TYPE_CHECKING:
    from .heights import TakesHigher, TileHeights
    from .methods import Sample
    from .plan import BurnPlan


## Regions as the rest of a burn sees them, whether they come from a mask or from features.
##
## A region that lies within one tile is finished on the spot. A *shared* one has cells, or shore, in several tiles. It has
## a number that all of them know it by, and is measured before any is painted.


NOT_SHARED = -1
MOST_CELLS = 2**20  # That a method is given at once.

Payload = TypeVar("Payload")
Given = TypeVar("Given", contravariant=True)  # A payload, where it is only taken and never returned.


def shared_numbers(is_shared: np.ndarray, first: int = 0) -> np.ndarray:
    """For each region its number among the shared ones, counted from `first`, or NOT_SHARED."""
    return np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) + np.int32(first - 1), NOT_SHARED)


def _no_numbers() -> np.ndarray:
    return np.empty(0)


def _checked_levels(levels: np.ndarray, count: int, unit: str) -> np.ndarray:
    """A method's levels, fit for the kernels, which would read past the end of too few without a word."""
    if np.shape(levels) != (count,):
        raise ValueError(f"A burn method must give a level for each of {count} {unit}, but gave {np.shape(levels)}.")
    # numba would compile a kernel again for an array that is strided, read-only or of another type.
    return np.require(levels, np.float64, ["C_CONTIGUOUS", "WRITEABLE"])


class Strokes(NamedTuple):
    """Runs with levels: what a method wants painted in a tile."""

    runs: np.ndarray  # A run's id is its index in `levels`.
    levels: np.ndarray
    regions: np.ndarray  # For each run, the region whose line of the report it counts towards.


@dataclass
class TileRegions:
    """The regions of one tile, numbered from 0 within it. Rows and columns count from the tile's corner."""

    runs: np.ndarray  # A run's id is its region.
    # An entry per region:
    amounts: np.ndarray  # Its burn value or offset, whichever the method uses.
    shared: np.ndarray  # Its number among the shared regions, or NOT_SHARED.
    keys: list[np.ndarray] = field(default_factory=list)  # Columns that name it in the report, alike in every tile.
    # The statistic of the whole region, if the method has a sample; NaN if the DEM has no value there.
    statistics: np.ndarray = field(default_factory=_no_numbers)
    # If the method needs Z: where that comes from, and in a portion, the Z of each run's feature there.
    z: TileHeights | None = None
    heights: np.ndarray = field(default_factory=_no_numbers)
    # Runs of shared regions up to a cell outside the tile, with their shared number as id. Only shorelines need them.
    beyond: np.ndarray = field(default_factory=no_runs)
    # If there are banks or tapers: what measures them, the cells around `runs` that a bank may reach, and the cells
    # among `runs` that a taper may reach. All three sets of runs are then a `union`.
    slopes: TileSlopes | None = None
    bank_runs: np.ndarray = field(default_factory=no_runs)
    taper_runs: np.ndarray = field(default_factory=no_runs)

    def __len__(self) -> int:
        return len(self.amounts)

    @property
    def is_empty(self) -> bool:
        return not len(self.runs) and not len(self.bank_runs)

    @property
    def region_of_run(self) -> np.ndarray:
        return self.runs[:, ID]

    def in_portions(self, window: Window, takes_higher: TakesHigher) -> Iterator[TileRegions]:
        """The same regions, with some of their untapered cells at a time. The runs count in `window`."""
        if self.z is None:
            untapered = without(self.runs, self.taper_runs) if len(self.taper_runs) else self.runs
            return (replace(self, runs=runs) for runs in portions_of_runs(untapered, MOST_CELLS))
        portions = self.z.in_portions(window, self.taper_runs, takes_higher)
        return (replace(self, runs=runs, heights=heights) for runs, heights in portions)

    def strokes_by_region(self, levels: np.ndarray) -> Strokes:
        """From a level for each region."""
        return Strokes(self.runs, _checked_levels(levels, len(self), "regions"), self.region_of_run)

    def strokes_by_run(self, levels: np.ndarray) -> Strokes:
        """From a level for each run."""
        runs = self.runs.copy()
        runs[:, ID] = np.arange(len(runs))
        return Strokes(runs, _checked_levels(levels, len(runs), "runs"), self.region_of_run)

    def cell_by_cell(self, dem: np.ndarray) -> tuple[TileRegions, np.ndarray]:
        """The same regions with each cell as a run of its own, and the tile's value in each of those cells."""
        cells = replace(self, runs=single_cells(self.runs))
        if len(self.heights):
            cells.heights = self.heights.repeat(self.runs[:, END] - self.runs[:, START])
        return cells, dem[cells.runs[:, ROW], cells.runs[:, START]]

    def needed_of(self, tile: Window) -> Window:
        """The part of the tile with the regions, their shores and their banks. Reading only that spares blocks."""
        tops, lefts, bottoms, rights = zip(bounds(self.runs), bounds(self.beyond), bounds(self.bank_runs))
        occupied = Window(min(tops), min(lefts), max(bottoms) - min(tops), max(rights) - min(lefts))
        with_shores = occupied.moved(tile.top, tile.left).grown(1)
        return with_shores.overlap(tile) or tile

    def count_from(self, part: Window, tile: Window) -> None:
        """Change the runs to count from the corner of a part of the tile."""
        if part != tile:
            for runs in (self.runs, self.beyond, self.bank_runs, self.taper_runs):
                move(runs, tile.top - part.top, tile.left - part.left)


class Finder(Protocol[Given]):
    """Finds a tile's regions, from what the survey has noted for that tile. Picklable."""

    regions_overlap: bool

    def find(self, window: Window, payload: Given, shared_only: bool) -> TileRegions | None:
        """None if there are none. With `shared_only`, the regions that are not shared need not be told apart."""


class RegionCounts(NamedTuple):
    """Both are None where regions were not told apart."""

    total: int | None
    skipped: int | None


class Survey(Protocol[Payload]):
    """Where the regions are. It stays with the run's own thread, while tasks get the finder and a tile."""

    finder: Finder[Payload]
    tiles: LazyTiles[Tile[Payload]]  # Those that may have a region, in order.
    shared_tiles: Sequence[Tile[Payload]]  # Those with some of a shared region's sample.
    shared_count: int

    def account(self, with_cells: int, unsampled: int) -> RegionCounts:
        """Tell the user of what was skipped, given how many regions got cells, and how many of those had no sample."""

    def report(self, measured: Groups | None) -> Contents:
        """The report, from what the tiles have measured; that is None if no region got a cell."""


## The statistic of each region: on the spot inside a tile, and by passes of their own for the shared regions.


_DEM = 0  # The one band that is summarised and ranked.


class _Sampled(NamedTuple):
    """The cells of one tile that count towards some regions' statistics."""

    runs: np.ndarray
    values: np.ndarray  # Of the whole tile, with NaN for cells that count for no region.
    group_of_id: np.ndarray  # For each id of the runs, the group that it counts towards.

    def summaries(self, sample: Sample) -> groups.Summaries:
        wanted = summaries_for([sample.statistic])
        return groups.summarise(wanted, self.runs, UNWEIGHTED, self.values, len(self.group_of_id))

    def tallies(self, query: Query) -> Tallies:
        return Tallies({_DEM: query.tally(_DEM, self.runs, self.group_of_id, self.values)}, query.limit)


def tile_statistics(
    sample: Sample, reach: int, regions: TileRegions, dem: np.ndarray, of_shared: np.ndarray
) -> np.ndarray:
    """The statistic of each of a tile's regions, or NaN. `of_shared` holds those of the shared regions."""
    ids = np.arange(len(regions))
    is_shared = regions.shared != NOT_SHARED
    runs = regions.runs
    is_costly = sample.is_shoreline or order_needs([sample.statistic])
    if is_costly:  # Then it pays to leave out the shared regions, whose statistics are known.
        runs = relabelled(runs, np.where(is_shared, -1, ids))
    sampled = _Sampled(*_cells_to_sample(sample, reach, runs, regions, dem), ids)
    statistics = _statistic(sample, sampled.summaries(sample), sampled.tallies)
    statistics[is_shared] = of_shared[regions.shared[is_shared]]
    return statistics


def shared_statistics(plan: BurnPlan, survey: Survey[Payload], runner: Runner, feedback: Feedback) -> np.ndarray:
    """The statistic of each shared region; NaN where the DEM has no value, and if the method has no sample."""
    statistics = np.full(survey.shared_count, np.nan)
    sample = plan.rule.sample
    if sample is None or not survey.shared_tiles:
        return statistics
    sampler = _SharedSampler(sample, plan.rule.reach, plan.tiling, plan.dem, survey.finder)
    feedback.phase("Measuring regions across tiles", 0.25)
    found = runner.reduce(sampler.summarise, groups.merge, survey.shared_tiles)
    (shared_numbers,) = found.keys

    def scan(query: Query) -> Tallies:
        feedback.phase("Ranking elevations across tiles", 0.3)
        return runner.reduce(partial(sampler.tally, shared_numbers, query), Tallies.merge, survey.shared_tiles)

    statistics[shared_numbers] = _statistic(sample, found.subjects[_DEM], scan)
    return statistics


@dataclass
class _SharedSampler(Generic[Payload]):
    """The tasks of the passes over the shared regions. Picklable."""

    sample: Sample
    reach: int
    tiling: Tiling
    dem: RasterSource
    finder: Finder[Payload]

    def summarise(self, tile: Tile[Payload]) -> groups.Groups:
        sampled = self._sampled(tile)
        return groups.Groups([sampled.group_of_id], {_DEM: sampled.summaries(self.sample)})

    def tally(self, all_numbers: np.ndarray, query: Query, tile: Tile[Payload]) -> Tallies:
        """The query's groups are places in `all_numbers`, the sorted numbers of the regions that were summarised."""
        sampled = self._sampled(tile)
        places = np.searchsorted(all_numbers, sampled.group_of_id)
        return sampled._replace(group_of_id=places).tallies(query)

    def _sampled(self, tile: Tile[Payload]) -> _Sampled:
        """With one id per shared region, however many fragments it has here, and its shared number as the group."""
        whole = self.tiling.window(tile.index)
        regions = self.finder.find(whole, tile.payload, shared_only=True)
        if regions is None:
            return _Sampled(no_runs(), np.empty((0, 0), np.float32), np.empty(0, np.int32))
        window = regions.needed_of(whole)
        regions.count_from(window, whole)
        # Both have shared numbers as ids. They may overlap, which does no harm to a shore, since growing unites them.
        runs = np.concatenate([relabelled(regions.runs, regions.shared), regions.beyond])
        # Few of the shared regions lie in one tile, so they are numbered anew from 0, for short arrays of summaries.
        numbers, dense_ids = np.unique(runs[:, ID], return_inverse=True)
        runs[:, ID] = dense_ids
        dem = read_values(self.dem, window)
        return _Sampled(*_cells_to_sample(self.sample, self.reach, runs, regions, dem), numbers)


def _cells_to_sample(
    sample: Sample, reach: int, runs: np.ndarray, regions: TileRegions, dem: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Runs and values. A shore is a region grown by a cell, over a DEM in which all regions' cells are missing."""
    if not sample.is_shoreline:
        return runs, dem
    unselected = dem.copy()
    blank_out(unselected, regions.runs)
    height, width = dem.shape
    return grown(runs, (height, width), reach), unselected


def _statistic(sample: Sample, summaries: groups.Summaries, scan: Scan) -> np.ndarray:
    (statistic,) = evaluate([sample.statistic], {_DEM: summaries}, scan)[_DEM]
    return statistic.astype(np.float64, copy=False)
