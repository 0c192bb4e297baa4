"""The statistic of each region, under it or on its shore: on the spot in a tile, or by passes over the shared regions.

A shore is the region grown by a cell, over a DEM in which the cells of all regions are missing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from ..engine import groups
from ..engine.quantiles import Query, Scan, Tallies, evaluate
from ..engine.runner import Runner
from ..engine.seams import NOT_SHARED
from ..engine.tiling import Tile, Tiling
from ..feedback import Feedback
from ..kernels.runs import END, ID, START, blank_out, grown, moved, no_runs, relabelled, union
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import UNWEIGHTED
from ..rasters.source import RasterSource, read_values
from ..statistics import AREA, CELLS, order_needs, summaries_for
from .methods import Sample
from .plan import BurnPlan
from .regions import Payload, RegionsIn, Survey, TileRegions

FEWEST_VALUES = 3  # That outvote a stray one.
_DEM = 0  # The one band that is summarised and ranked.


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
    summaries = sampled.summaries(sample)
    statistics = _statistic(sample, summaries, sampled.tallies)
    if sample.if_mostly_void and (is_void := _is_mostly_void(summaries) & ~is_shared).any():
        statistics[is_void] = tile_statistics(sample.if_mostly_void, reach, regions, dem, of_shared)[is_void]
    statistics[is_shared] = of_shared[regions.shared[is_shared]]
    return statistics


def shared_statistics(
    sample: Sample | None, plan: BurnPlan, survey: Survey[Payload], runner: Runner, feedback: Feedback
) -> np.ndarray:
    """The statistic of each shared region; NaN where the DEM has no value, and without a sample."""
    statistics = np.full(survey.shared_count, np.nan)
    if sample is None or not survey.shared_tiles:
        return statistics
    sampler = _SharedSampler(sample, plan.rule.reach, plan.tiling, plan.dem, survey.regions_in)
    feedback.phase("Measuring regions across tiles", 0.25)
    found = runner.reduce(sampler.summarise, groups.merge, survey.shared_tiles)
    (shared_numbers,) = found.keys

    def scan(query: Query) -> Tallies:
        feedback.phase("Ranking elevations across tiles", 0.3)
        return runner.reduce(partial(sampler.tally, shared_numbers, query), Tallies.merge, survey.shared_tiles)

    statistics[shared_numbers] = _statistic(sample, found.subjects[_DEM], scan)
    if sample.if_mostly_void and len(void := shared_numbers[_is_mostly_void(found.subjects[_DEM])]):
        statistics[void] = shared_statistics(sample.if_mostly_void, plan, survey, runner, feedback)[void]
    return statistics


def _is_mostly_void(summaries: groups.Summaries) -> np.ndarray:
    return (2 * summaries[CELLS] <= summaries[AREA]) | (summaries[CELLS] < FEWEST_VALUES)


class _Sampled(NamedTuple):
    """The cells of one tile that count towards some regions' statistics."""

    runs: np.ndarray
    values: np.ndarray  # Of the whole tile, with NaN for cells that count for no region.
    group_of_id: np.ndarray  # For each id of the runs, the group that it counts towards.

    def summaries(self, sample: Sample) -> groups.Summaries:
        wanted = summaries_for([sample.statistic])
        found = groups.summarise(wanted, self.runs, UNWEIGHTED, self.values, len(self.group_of_id))
        if sample.if_mostly_void:  # The area is in cells, with the missing ones.
            lengths = self.runs[:, END] - self.runs[:, START]
            found[AREA] = np.bincount(self.runs[:, ID], lengths, len(self.group_of_id)).astype(np.float64)
        return found

    def tallies(self, query: Query) -> Tallies:
        return Tallies({_DEM: query.tally(_DEM, self.runs, self.group_of_id, self.values)}, query.limit)


@dataclass
class _SharedSampler(Generic[Payload]):
    """The tasks of the passes over the shared regions. Picklable."""

    sample: Sample
    reach: int
    tiling: Tiling
    dem: RasterSource
    regions_in: RegionsIn[Payload]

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
        regions = self.regions_in(whole, tile.payload, shared_only=True)
        if regions is None:
            return _Sampled(no_runs(), np.empty((0, 0), np.float32), np.empty(0, np.int32))
        window = regions.needed_of(whole)
        regions.count_from(window, whole)
        runs = relabelled(regions.runs, regions.shared)
        if self.sample.is_shoreline:
            # Both have shared numbers as ids. They may overlap, which does no harm, since growing unites them.
            runs = np.concatenate([runs, regions.beyond])
        # Few of the shared regions lie in one tile, so they are numbered anew from 0, for short arrays of summaries.
        shared_of_run = runs[:, ID].copy()
        runs[:, ID], first_runs = keys.number(shared_of_run.astype(np.int64))
        numbers = shared_of_run[first_runs]
        dem = read_values(self.dem, window)
        return _Sampled(*_cells_to_sample(self.sample, self.reach, runs, regions, dem), numbers)


def _cells_to_sample(
    sample: Sample, reach: int, runs: np.ndarray, regions: TileRegions, dem: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The runs and the values of a `_Sampled`."""
    if not sample.is_shoreline:
        return runs, dem
    unselected = dem.copy()
    blank_out(unselected, regions.runs)
    height, width = dem.shape
    shores = grown(runs, (height, width), reach)
    if not sample.adds_interior:
        return shores, unselected
    # A cell of one region is no shore of its neighbour, so each kind of run counts in a copy of its own.
    return np.concatenate([union(runs, (height, width)), moved(shores, height, 0)]), np.concatenate([dem, unselected])


def _statistic(sample: Sample, summaries: groups.Summaries, scan: Scan) -> np.ndarray:
    (statistic,) = evaluate([sample.statistic], {_DEM: summaries}, scan)[_DEM]
    return statistic.astype(np.float64, copy=False)
