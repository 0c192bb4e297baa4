"""The statistic of each region: on the spot inside a tile, and by extra passes for regions that tiles share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..engine import groups
from ..engine.order import Scan, order_statistics
from ..engine.runner import Runner
from ..kernels import tally
from ..kernels.runs import ID, blank_out, grown, relabelled
from ..kernels.summaries import UNWEIGHTED
from ..rasters.gdal_raster import Raster
from ..rasters.tiling import Tiling
from .regions import Finder, Survey, Tile, TileRegions
from .request import Request, Rule


def tile_levels(rule: Rule, regions: TileRegions, values: np.ndarray, shared_statistics: np.ndarray) -> np.ndarray:
    """Each id's level, or for a relative burn what is added; NaN for a region without a sample."""
    if rule.method != "statistic":
        return regions.amounts * (1 if rule.method == "constant" else -1)
    is_shared, ids = regions.shared >= 0, np.arange(len(regions))
    runs = regions.runs
    if rule.shoreline or groups.needs_order(str(rule.statistic)):  # Worth leaving the shared ones out.
        runs = relabelled(runs, np.where(is_shared, -1, ids))
    runs, values = _sample(rule, runs, regions, values)
    found = groups.summarise("dem", _kinds(rule), runs, UNWEIGHTED, values, len(regions))
    levels = _statistic(rule, found, lambda ranges, _limit: tally.tally(runs, ids, values, ranges))
    levels[is_shared] = shared_statistics[regions.shared[is_shared]]
    return levels - regions.amounts


def shared_statistics(request: Request, survey: Survey, runner: Runner) -> np.ndarray:
    """The statistic of each shared region."""
    statistics = np.full(survey.shared_count, np.nan)
    if request.rule.method != "statistic" or not survey.shared_tiles:
        return statistics
    sampler = _Sampler(request.rule, request.tiling, request.dem, survey.finder)
    request.feedback.phase("Measuring regions across tiles", 0.25)
    found = runner.reduce(sampler.summarise, groups.merge, survey.shared_tiles)
    (numbers,) = found.keys

    def scan(ranges: tally.Ranges, limit: int) -> tally.Tally:
        request.feedback.phase("Ranking elevations across tiles", 0.3)
        return runner.reduce(partial(sampler.tally, numbers, ranges), partial(tally.merge, limit), survey.shared_tiles)

    statistics[numbers] = _statistic(request.rule, found.summaries, scan)
    return statistics


@dataclass
class _Sampler:
    rule: Rule
    tiling: Tiling
    dem: Raster
    finder: Finder

    def summarise(self, tile: Tile) -> groups.Groups:
        runs, values, numbers = self._shared_sample(tile)
        return groups.Groups(
            [numbers], groups.summarise("dem", _kinds(self.rule), runs, UNWEIGHTED, values, len(numbers))
        )

    def tally(self, all_numbers: np.ndarray, ranges: tally.Ranges, tile: Tile) -> tally.Tally:
        runs, values, numbers = self._shared_sample(tile)
        return tally.tally(runs, np.searchsorted(all_numbers, numbers), values, ranges)

    def _shared_sample(self, tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample runs with one id per shared region, however many fragments it has here, and those regions."""
        window = self.tiling.window(tile[0])
        regions = self.finder.find(window, tile[1], shared_only=True)
        if regions is None:
            return np.empty((0, 4), np.int32), np.empty((0, 0), np.float32), np.empty(0, np.int32)
        window = regions.crop(window)
        runs = np.concatenate([relabelled(regions.runs, regions.shared), regions.beyond])
        numbers, runs[:, ID] = np.unique(runs[:, ID], return_inverse=True)
        values = self.dem.bands[0].values(self.dem.read(window)[0])
        return (*_sample(self.rule, runs, regions, values), numbers)


def _sample(rule: Rule, runs: np.ndarray, regions: TileRegions, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A shore is a region grown by a cell, over a DEM in which all selected cells are missing."""
    if not rule.shoreline:
        return runs, values
    unselected = values.copy()
    blank_out(unselected, regions.runs)
    return grown(runs, (values.shape[0], values.shape[1]), 1, rule.reach), unselected


def _kinds(rule: Rule) -> set[str]:
    return groups.kinds_for([str(rule.statistic)])


def _statistic(rule: Rule, found: groups.Summaries, scan: Scan) -> np.ndarray:
    if groups.needs_order(str(rule.statistic)):
        return order_statistics(found, "dem", [rule.statistic], scan)[0]
    return groups.statistic_of(found, "dem", str(rule.statistic))
