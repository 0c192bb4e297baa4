"""The work on one tile: group its cells, then summarise or tally the values, a batch of bands at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..earth.areas import CellAreas
from ..earth.grid import Window
from ..engine import groups
from ..engine.groups import Groups, Subject, Summaries
from ..engine.order import Query, Tallies
from ..kernels.keys import find_rows, gather, number, pack
from ..kernels.runs import ID, no_runs, split
from ..kernels.summaries import UNWEIGHTED
from ..rasters.band import either
from ..rasters.stack import Batch
from ..rasters.tiling import Tile
from ..statistics import SUM, WEIGHT, summaries_for
from .plan import ZonalPlan
from .zones import ZONE_TYPE, Cover, CoveredRuns

COVERAGE = "coverage"  # The subject that holds the groups' cells and area. The others are the indexes of the bands.


class _Grouping(NamedTuple):
    """A tile's cells by group. A run's id is its group, numbered within the tile."""

    runs: np.ndarray
    weights: np.ndarray  # An entry per run, or `UNWEIGHTED`.
    keys: list[np.ndarray]  # An entry per group: the zone if there are zones, and then the keys of each grouper.

    @property
    def group_count(self) -> int:
        return len(self.keys[0])

    def without(self, is_left_out: np.ndarray) -> _Grouping:
        """The same groups, less some cells."""
        numbered = self.runs.copy()
        numbered[:, ID] = np.arange(len(numbered))
        pieces, _ = split(numbered, [], ~is_left_out)
        origins = pieces[:, ID].copy()
        pieces[:, ID] = self.runs[origins, ID]
        return _Grouping(pieces, _weights_at(self.weights, origins), self.keys)


class TileWork:
    """Picklable. A cell takes part if it is covered, every grouper keeps it, and any band has a value there."""

    def __init__(self, plan: ZonalPlan, cell_areas: CellAreas) -> None:
        self._tiling, self._values, self._groupers = plan.tiling, plan.values, plan.groupers
        self._has_zones = plan.zones is not None
        self._cell_areas = cell_areas
        self._summaries = summaries_for(plan.statistics)
        tile = plan.tiling.window(0)
        self.batches = plan.values.batches(tile.height * tile.width)

    def summarise(self, tile: Tile[Cover]) -> Groups:
        window = self._tiling.window(tile.index)
        covered = tile.payload.runs(window)
        if not len(covered.runs):
            return self.no_groups()
        if len(self.batches) == 1:
            return self._summarise_at_once(window, covered)
        return self._summarise_in_batches(window, covered)

    def tally(self, all_keys: np.ndarray, query: Query, tile: Tile[Cover]) -> Tallies:
        """`all_keys` are those of the whole run's groups, as `keys.comparable_rows` gives them."""
        window = self._tiling.window(tile.index)
        covered = tile.payload.runs(window)
        if not len(covered.runs):
            return query.no_tallies()
        batch = self._values.read(window, list(query.ranges))
        grouping = self._group(window, covered, batch.valueless())
        group_numbers = find_rows(all_keys, grouping.keys)
        found = {band: query.tally(band, grouping.runs, group_numbers, values) for band, values in batch.values()}
        return Tallies(found, query.limit)

    def no_groups(self) -> Groups:
        nothing = np.empty(0)
        subjects: dict[Subject, Summaries] = {COVERAGE: {WEIGHT: nothing, SUM: nothing}}
        for band in range(len(self._values)):
            subjects[band] = dict.fromkeys(self._summaries, nothing)
        return Groups(self._no_grouping().keys, subjects)

    def _summarise_at_once(self, window: Window, covered: CoveredRuns) -> Groups:
        """The cells without any value are known before grouping, which spares the work on them."""
        batch = self._values.read(window, self.batches[0])
        grouping = self._group(window, covered, batch.valueless())
        subjects = self._summaries_of(batch, grouping)
        subjects[COVERAGE] = self._coverage(window, grouping)
        return Groups(grouping.keys, subjects)

    def _summarise_in_batches(self, window: Window, covered: CoveredRuns) -> Groups:
        """The cells without any value are known only at the end, and are then taken out of the coverage."""
        grouping = self._group(window, covered, None)
        if not grouping.group_count:
            return self.no_groups()
        subjects: dict[Subject, Summaries] = {}
        is_valueless = np.ones(window.shape, bool)
        for indexes in self.batches:
            batch = self._values.read(window, indexes)
            subjects.update(self._summaries_of(batch, grouping))
            valueless_here = batch.valueless()
            is_valueless &= False if valueless_here is None else valueless_here
            del batch  # Before the next one is read.
        subjects[COVERAGE] = self._coverage(window, grouping.without(is_valueless))
        return Groups(grouping.keys, subjects).where(subjects[COVERAGE][WEIGHT] > 0)

    def _summaries_of(self, batch: Batch, grouping: _Grouping) -> dict[Subject, Summaries]:
        return {
            band: groups.summarise(self._summaries, grouping.runs, grouping.weights, values, grouping.group_count)
            for band, values in batch.values()
        }

    def _coverage(self, window: Window, grouping: _Grouping) -> Summaries:
        return groups.coverage(grouping.runs, grouping.weights, self._cell_areas(window), grouping.group_count)

    def _group(self, window: Window, covered: CoveredRuns, valueless: np.ndarray | None) -> _Grouping:
        """Cut the covered runs wherever a label changes, and number the distinct combinations of keys."""
        if valueless is not None and valueless.all():
            return self._no_grouping()
        classified = [grouper.classify(grouper.raster.read_band(window)) for grouper in self._groupers]
        key_rasters = [raster for one in classified for raster in one.keys]
        left_out = either([valueless, *(one.left_out for one in classified)])
        is_kept = np.ones(window.shape, bool) if left_out is None else ~left_out
        del classified, left_out

        runs, first_cells = split(covered.runs, key_rasters, is_kept)
        columns = [gather(raster.ravel(), first_cells) for raster in key_rasters]
        weights = UNWEIGHTED
        if self._has_zones:
            origins = np.ascontiguousarray(runs[:, ID])  # The covered run that each is a piece of.
            columns = [gather(column, origins) for column in covered.keys] + columns
            weights = _weights_at(covered.weights, origins)
        group_of_run, first_runs = number(pack(columns))
        runs[:, ID] = group_of_run  # Until here, it was the covered run.
        return _Grouping(runs, weights, [gather(column, first_runs) for column in columns])

    def _no_grouping(self) -> _Grouping:
        columns: list[np.ndarray] = [np.empty(0, ZONE_TYPE)] if self._has_zones else []
        columns += [column for grouper in self._groupers for column in grouper.no_keys()]
        return _Grouping(no_runs(), UNWEIGHTED, columns)


def _weights_at(weights: np.ndarray, index: np.ndarray) -> np.ndarray:
    return gather(weights, index) if len(weights) else UNWEIGHTED
