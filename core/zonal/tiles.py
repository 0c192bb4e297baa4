"""The work on one tile: group its cells, then summarise or tally the values, a batch of bands at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..earth.areas import CellAreas
from ..earth.grid import Window
from ..engine import groups
from ..engine.groups import Groups, Subject, Summaries
from ..engine.order import Query, Tallies
from ..engine.runner import fold
from ..engine.strays import are_sums_ordinary, stray_in, stray_under
from ..kernels.keys import find_rows
from ..kernels.splitting import Splitter
from ..rasters.stack import Batch
from ..rasters.tiling import Tile
from ..statistics import CELLS, SUM, WEIGHT, summaries_for
from ..storable import storable
from .grouping import Grouping, LabelledTile, Replay, covered_runs
from .plan import ZonalPlan
from .tile_weights import TileWeights
from .zones import ZONE_TYPE, Cover

COVERAGE = "coverage"  # The subject that holds the groups' cells and area. The others are the indexes of the bands.


@storable
@dataclass
class Summarised:
    """Of one tile or of several."""

    groups: Groups
    unlabelled: np.ndarray  # For each grouper, how many cells were left out because it has no label there.
    strays: dict[int, float] = field(default_factory=dict)  # By band, a value that looks like undeclared nodata.
    weightless: int = 0  # How many of the cells that take part have no weight.

    def __len__(self) -> int:
        return len(self.groups)

    @staticmethod
    def merge(parts: Sequence[Summarised]) -> Summarised:
        unlabelled = np.sum([part.unlabelled for part in parts], axis=0)
        strays = {band: value for part in parts for band, value in part.strays.items()}
        weightless = sum(part.weightless for part in parts)
        return Summarised(groups.merge([part.groups for part in parts]), unlabelled, strays, weightless)


class TileWork:
    """Picklable. A cell takes part if it is covered, every grouper keeps it, and any band has a value there."""

    def __init__(self, plan: ZonalPlan, cell_areas: CellAreas) -> None:
        self._tiling, self._values, self._groupers = plan.tiling, plan.values, plan.groupers
        self._has_zones = plan.zones is not None
        self._cell_areas = cell_areas
        self._weighting = plan.weighting
        self._summaries = summaries_for(plan.statistics)
        if plan.weighting.raster and CELLS not in self._summaries:
            self._summaries.append(CELLS)  # Weights of 0 give a sum of 0, where no values give NULL.
        tile = plan.tiling.window(0)
        self.batches = plan.values.batches(tile.height * tile.width)

    def summarise(self, tile: Tile[Cover]) -> Summarised:
        window = self._tiling.window(tile.index)
        covered = covered_runs(tile.payload, window)
        if covered.is_empty:
            return self.nothing()
        if len(self.batches) > 1:
            return self._summarise_in_batches(window, LabelledTile(covered, self._groupers, window))

        # The cells without any value are known before grouping, which spares the work on them.
        batch = self._values.read(window, self.batches[0])
        valueless = batch.valueless()
        if valueless is not None and valueless.all():
            return self.nothing()
        labelled = LabelledTile(covered, self._groupers, window)
        unlabelled = labelled.unlabelled_counts(valueless)
        groupings = labelled.groupings(valueless)
        if groupings.is_empty:
            return Summarised(self._no_groups(), unlabelled)
        strays: dict[int, float] = {}
        weights = self._weights(window)
        found = self._summarised(groupings, batch, weights, self._cell_areas(window), strays)
        return Summarised(found, unlabelled, strays, labelled.count_taking_part(weights.missing, valueless))

    def tally(self, all_keys: np.ndarray, query: Query, tile: Tile[Cover]) -> Tallies:
        """`all_keys` are those of the whole run's groups, as `keys.comparable_rows` gives them."""
        window = self._tiling.window(tile.index)
        covered = covered_runs(tile.payload, window)
        if covered.is_empty:
            return query.no_tallies()
        batch = self._values.read(window, list(query.ranges))
        valueless = batch.valueless()
        if valueless is not None and valueless.all():
            return query.no_tallies()
        groupings = LabelledTile(covered, self._groupers, window).groupings(valueless)
        if groupings.is_empty:
            return query.no_tallies()
        return fold(map(partial(_tallied, all_keys, query, batch, self._weights(window)), groupings), Tallies.merge)

    def nothing(self) -> Summarised:
        return Summarised(self._no_groups(), np.zeros(len(self._groupers), np.int64))

    def _weights(self, window: Window) -> TileWeights:
        return TileWeights(self._weighting, self._cell_areas, window)

    def _summarise_in_batches(self, window: Window, labelled: LabelledTile) -> Summarised:
        """The cells without any value are known only at the end, and are then left out of the coverage."""
        groupings = labelled.groupings(None)
        if groupings.is_empty and not labelled.unlabelled_counts(None).any():
            return self.nothing()
        subjects: dict[Subject, Summaries] = {}
        strays: dict[int, float] = {}
        weights = self._weights(window)
        is_valueless = np.ones(window.shape, bool)
        for indexes in self.batches:
            batch = self._values.read(window, indexes)
            if not groupings.is_empty:
                subjects.update(self._summarised(groupings, batch, weights, None, strays).subjects)
            valueless_here = batch.valueless()
            is_valueless &= False if valueless_here is None else valueless_here
            del batch  # Before the next one is read.

        unlabelled = labelled.unlabelled_counts(is_valueless)
        if groupings.is_empty:
            return Summarised(self._no_groups(), unlabelled)
        covered = _merged(self._coverage(groupings, self._cell_areas(window), is_valueless))
        found = Groups(covered.keys, subjects | covered.subjects)
        weightless = labelled.count_taking_part(weights.missing, is_valueless)
        return Summarised(found.where(found.subjects[COVERAGE][WEIGHT] > 0), unlabelled, strays, weightless)

    def _summarised(
        self,
        groupings: Replay[Grouping],
        batch: Batch,
        weights: TileWeights,
        areas: np.ndarray | None,
        strays: dict[int, float],
    ) -> Groups:
        """The summaries of a batch, and with `areas` the coverage too. Adds the batch's strays to `strays`."""

        def of_one(grouping: Grouping) -> Groups:
            runs, shares, keys = grouping
            count = grouping.group_count
            run_weights = weights.per_run(grouping)
            subjects: dict[Subject, Summaries] = {}
            for band, values in batch.values():
                weights.check(runs, values)
                subjects[band] = groups.summarise(self._summaries, runs, run_weights, values, count, weights.per_cell)
                is_float = self._values.bands[band].dtype.kind == "f"
                is_suspect = is_float and band not in strays and not are_sums_ordinary(subjects[band])
                if is_suspect and stray_in(values) and (stray := stray_under(runs, values)):
                    strays[band] = stray
            if areas is not None:
                subjects[COVERAGE] = groups.coverage(runs, shares, areas, count)
            return Groups(keys, subjects)

        return _merged(map(of_one, groupings))

    @staticmethod
    def _coverage(groupings: Iterable[Grouping], areas: np.ndarray, is_valueless: np.ndarray) -> Iterator[Groups]:
        """Of the cells that have a value. Groups without any keep their rows, to match those of the summaries."""
        splitter = Splitter([], ~is_valueless)
        for grouping in groupings:
            runs, weights, keys = grouping.cut_by(splitter)
            yield Groups(keys, {COVERAGE: groups.coverage(runs, weights, areas, grouping.group_count)})

    def _no_groups(self) -> Groups:
        nothing = np.empty(0)
        subjects: dict[Subject, Summaries] = {COVERAGE: {WEIGHT: nothing, SUM: nothing}}
        for band in range(len(self._values)):
            subjects[band] = dict.fromkeys(self._summaries, nothing)
        keys: list[np.ndarray] = [np.empty(0, ZONE_TYPE)] if self._has_zones else []
        keys += [column for grouper in self._groupers for column in grouper.no_keys()]
        return Groups(keys, subjects)


def _tallied(all_keys: np.ndarray, query: Query, batch: Batch, weights: TileWeights, grouping: Grouping) -> Tallies:
    group_numbers = find_rows(all_keys, grouping.keys)
    run_weights = weights.per_run(grouping)
    found = {
        band: query.tally(band, grouping.runs, group_numbers, values, run_weights, weights.per_cell)
        for band, values in batch.values()
    }
    return Tallies(found, query.limit)


def _merged(parts: Iterable[Groups]) -> Groups:
    """A tile's groups need no order, so a single part is spared the sorting."""
    return fold(parts, lambda some: some[0] if len(some) == 1 else groups.merge(some))
