"""The tasks on one tile: group its cells, then summarise or tally the values, a batch of bands at a time.

The cells that the zones cover are cut into runs of equal labels. A run's labels are packed into one integer, and hashed
once per run. Each tile returns a sparse table of its groups. It is grouped once for all batches, unless its zones
overlap so much that their runs must be made anew each time, in portions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..engine import groups
from ..engine.groups import Groups, Subject, Summaries
from ..engine.merging import fold
from ..engine.quantiles import Query, Tallies
from ..engine.tiling import BandBatch, Tile
from ..feedback import stop_if_over
from ..geo.grid import Window
from ..geo.measures import CellAreas
from ..kernels.runs import ID, bounds, count_under, move
from ..kernels.split_runs import Splitter
from ..kernels.statistics import keys
from ..kernels.statistics.keys import gather
from ..kernels.statistics.summaries import UNWEIGHTED
from ..rasters.align import AlignedRaster
from ..rasters.derived import sharing_reads
from ..rasters.nodata import FillCounts, added_counts, either, fill_counts_under
from ..spill import storable
from ..statistics import CELLS, MAX, MIN, STATISTICS, SUM, WEIGHT, Statistic, Summary, order_needs, summaries_for
from .groupers import Grouper
from .plan import ZonalPlan
from .rasterize import ZONE_TYPE, AllNodata, CoveredRuns, PlacedZones
from .subtotals import Nesting, Subtotals, rows_holding
from .weights import TileWeights, WeighBy, Weights

MOST_PIECES = 2**20  # The runs that are grouped at once, at about 50 bytes each.
MOST_KEPT_RUNS = 2**20
MOST_CROPPED_SHARE = 0.75  # A larger part of a tile is read whole, which spares a copy of its blocks.
# The subject that holds the groups' cells and area. Any other is a band's index and an aggregation's number.
SIZE = "size"
# A band that is resampled for `count` holds the shares of its own cells, so their sum is the count.
_COUNT_OF_SHARES = replace(STATISTICS["count"], needs=(SUM,), finish=itemgetter(SUM))


class Aggregation(NamedTuple):
    """Statistics of a band that take the same values with the same weights, and so share their summaries.

    A mean may go by area where a sum does not, and each may have the band resampled in its own way. The usual run on a
    plane has only one aggregation.
    """

    resampled_for: str | None  # A key of the plan's `values_for`, or None for its `values`.
    weigh_by: WeighBy
    statistics: tuple[Statistic, ...]
    summaries: tuple[Summary, ...]


class _Grouping(NamedTuple):
    """Some of a tile's cells by group. A run's id is its group, numbered within this grouping."""

    runs: np.ndarray
    shares: np.ndarray  # An entry per run, or `UNWEIGHTED`.
    keys: list[np.ndarray]  # An entry per group: the zone if there are zones, and then the keys of each grouper.

    @property
    def group_count(self) -> int:
        return len(self.keys[0])


@storable
@dataclass
class Summarised:
    """Of one tile or of several."""

    groups: Groups
    unlabelled: np.ndarray  # For each grouper, how many cells were left out because it has no label there.
    excluded: Groups | None = None  # The SIZE of what `_LabelledTile.excluded` gives, if SHARES needs it.
    fill_values: dict[str, FillCounts] = field(default_factory=dict)  # By raster, among the cells that take part.
    weightless: int = 0  # How many of the cells that take part have a value and no weight.
    incomplete: int = 0  # How many of their sums over a period lack some dates.

    def __len__(self) -> int:
        return len(self.groups)

    @staticmethod
    def merge(parts: Sequence[Summarised]) -> Summarised:
        excluded = [part.excluded for part in parts if part.excluded]
        return Summarised(
            groups.merge([part.groups for part in parts]),
            unlabelled=np.sum([part.unlabelled for part in parts], axis=0),
            excluded=groups.merge(excluded) if excluded else None,
            fill_values=_by_raster(entry for part in parts for entry in part.fill_values.items()),
            weightless=sum(part.weightless for part in parts),
            incomplete=sum(part.incomplete for part in parts),
        )


class TileTasks:
    """Picklable. A cell takes part if it is covered and every grouper keeps it, with or without a value."""

    def __init__(
        self, plan: ZonalPlan, cell_areas: CellAreas, ranks_by_fraction: bool, subtotals: Subtotals | None
    ) -> None:
        """With `ranks_by_fraction`, a cell counts in medians and the like by the share of it that its zone covers."""
        self._tiling, self._groupers, self._weighting = plan.tiling, plan.groupers, plan.weighting
        self._values, self._values_for = plan.values, plan.values_for
        self._measures_excluded = plan.layout.has_shares and any(one.excludes for one in plan.groupers)
        self._cell_areas = cell_areas
        self.ranks_by_fraction = ranks_by_fraction
        self._layout = plan.layout
        self.batches = plan.batches()
        self.aggregations: list[Aggregation] = []
        self.aggregations_of_band: list[list[int]] = []  # Their numbers.
        for raster in plan.values.rasters:
            own = self._aggregations_of(raster, len(self.aggregations_of_band), plan.statistics)
            self.aggregations += [aggregation for aggregation in own if aggregation not in self.aggregations]
            self.aggregations_of_band += [[self.aggregations.index(aggregation) for aggregation in own]] * len(
                raster.source.bands
            )
        no_keys: list[np.ndarray] = [np.empty(0, ZONE_TYPE)] if plan.zones else []
        self._subtotals = subtotals
        self.of_zones = [subtotals.nesting] if subtotals else []
        self.of_classes = []
        for grouper in self._groupers:
            no_keys += grouper.keys_of_missing(0)
            if grouper.threshold_count:
                self.of_classes.append(Nesting.of_thresholds(len(no_keys) - 1, grouper.threshold_count))
        self._no_groups = self._without_values(Groups(no_keys, {SIZE: dict.fromkeys((WEIGHT, SUM), np.empty(0))}))

    def summarise(self, tile: Tile[PlacedZones]) -> Summarised:
        with self._reading(range(len(self._values))):
            return self._summarise(tile)

    def _summarise(self, tile: Tile[PlacedZones]) -> Summarised:
        window, covered = self._covered(tile)
        if covered.is_empty:
            return self.nothing()
        labelled = _LabelledTile(covered, self._groupers, window)
        groupings = labelled.groupings()
        weights = TileWeights(self._weighting, self._cell_areas, window)
        found = self.nothing()
        found.fill_values = _by_raster(
            _fill_counts(grouper.raster, fills, covered) for grouper, fills in zip(self._groupers, labelled.fills)
        )
        if self._measures_excluded and (parts := [_sized(one, weights) for one in labelled.excluded()]):
            found.excluded = groups.merge(parts)
        if isinstance(tile.payload, AllNodata):
            if not groupings.is_empty:
                found.groups = self._without_values(_merged(_sized(one, weights) for one in groupings))
            return found
        if groupings.is_empty and not labelled.unlabelled_counts(None).any():
            return found

        subjects: dict[Subject, Summaries] = {}
        valueless = None  # The cells that are missing in every band so far.
        fill_values = []
        for indexes in self.batches:
            stop_if_over()
            is_first = indexes is self.batches[0]
            batch = self._values.read(window, indexes)
            if not groupings.is_empty:
                summarised = partial(self._summarised, self._readings(window, batch), weights, is_first)
                of_batch = _merged(map(summarised, groupings))
                self._layout.check_groups(len(of_batch))
                subjects.update(of_batch.subjects)
                found.groups = Groups(of_batch.keys, subjects)
                del summarised
                for band, fills in batch.fills():
                    fill_values.append(_fill_counts(self._values.raster_of(band), fills, groupings))
                found.incomplete += sum(labelled.count_taking_part(one.incomplete, None) for one in batch.cells)
            valueless = batch.valueless() if is_first else _both(valueless, batch.valueless())
            del batch  # Before the next one is read.
        if self._weighting.raster:
            fill_values.append(_fill_counts(self._weighting.raster, weights.fills, groupings))
        found.fill_values = _by_raster(fill_values) | found.fill_values  # A grouper may be a value raster too.
        found.unlabelled = labelled.unlabelled_counts(valueless)
        found.weightless = labelled.count_taking_part(weights.missing, valueless)
        return found

    def groups_in(self, tile: Tile[PlacedZones]) -> Summarised:
        """The groups that `summarise` finds, without any summaries."""
        window, covered = self._covered(tile)
        found = [Groups(self._no_groups.keys, {})]
        if not covered.is_empty:
            with self._reading([]):
                found += [Groups(one.keys, {}) for one in _LabelledTile(covered, self._groupers, window).groupings()]
        return replace(self.nothing(), groups=groups.merge(found))

    def tally(self, all_keys: np.ndarray, weigh_by: WeighBy, query: Query, tile: Tile[PlacedZones]) -> Tallies:
        """`all_keys` are those of the whole run's groups, as `keys.comparable_rows` gives them."""
        if isinstance(tile.payload, AllNodata):
            return query.no_tallies()
        with self._reading(query.ranges):
            return self._tally(all_keys, weigh_by, query, tile)

    def _tally(self, all_keys: np.ndarray, weigh_by: WeighBy, query: Query, tile: Tile[PlacedZones]) -> Tallies:
        window, covered = self._covered(tile)
        if covered.is_empty:
            return query.no_tallies()
        batch = self._values.read(window, list(query.ranges))
        valueless = batch.valueless()
        if valueless is not None and valueless.all():
            return query.no_tallies()
        groupings = _LabelledTile(covered, self._groupers, window).groupings()
        if groupings.is_empty:
            return query.no_tallies()
        weights = TileWeights(self._weighting, self._cell_areas, window).by(weigh_by)
        tallies = (
            _tallied(all_keys, query, batch, weights, grouping, *rows)
            for grouping in groupings
            for rows in rows_holding(grouping.keys, self.of_zones + self.of_classes)
        )
        return fold(tallies, Tallies.merge)

    def nothing(self) -> Summarised:
        return Summarised(self._no_groups, np.zeros(len(self._groupers), np.int64))

    def empty_space(self, cells: int, area: float) -> Summarised:
        """Of cells outside any zone that are missing in every raster, where KEEP_MISSING makes them count."""
        found = self.nothing()
        size: dict[Subject, Summaries] = {SIZE: {WEIGHT: np.array([float(cells)]), SUM: np.array([area])}}
        if all(grouper.keeps_missing for grouper in self._groupers):
            of_missing = [column for grouper in self._groupers for column in grouper.keys_of_missing(1)]
            found.groups = self._without_values(Groups(of_missing, size))
        else:
            found.excluded = Groups([np.ones(1, np.uint8)], size)
        return found

    def _covered(self, tile: Tile[PlacedZones]) -> tuple[Window, _Portions[CoveredRuns]]:
        """The window to read, and the runs in it."""
        window = self._tiling.window(tile.index)
        runs = partial(self._subtotals.runs, tile.payload) if self._subtotals else tile.payload.runs
        covered = _Portions(partial(runs, window))
        return _crop(window, covered), covered

    def _reading(self, bands: Iterable[int]) -> AbstractContextManager[None]:
        """For a task that reads these value bands, the groupers and the weights."""
        others = filter(None, [*(grouper.raster for grouper in self._groupers), self._weighting.raster])
        return sharing_reads([*self._values.requests(bands), *((raster.source, [0]) for raster in others)])

    def _aggregations_of(
        self, raster: AlignedRaster, first_band: int, statistics: Sequence[Statistic]
    ) -> list[Aggregation]:
        alike: dict[tuple[str | None, WeighBy], list[Statistic]] = {}
        for statistic in statistics:
            stack = self._values_for.get(statistic.name, self._values)
            resampled_for = None if stack.raster_of(first_band) is raster else statistic.name
            weigh_by = self._weighting.of(statistic, self._cell_areas.differ, self.ranks_by_fraction)
            own = _COUNT_OF_SHARES if resampled_for == "count" else statistic
            alike.setdefault((resampled_for, weigh_by), []).append(own)
        return [Aggregation(*way, tuple(own), self._summaries_for(own)) for way, own in alike.items()]

    def _summaries_for(self, statistics: Sequence[Statistic]) -> tuple[Summary, ...]:
        summaries = summaries_for(statistics)
        if self._weighting.raster:
            summaries.append(CELLS)  # Weights of 0 give a sum of 0, where no values give NULL.
        if self.ranks_by_fraction and order_needs(statistics):
            summaries.append(WEIGHT)
        return tuple(dict.fromkeys(summaries))

    def _readings(self, window: Window, batch: BandBatch) -> dict[str | None, BandBatch]:
        """The batch, and those of its bands that some statistic takes resampled in another way, by `resampled_for`."""
        readings: dict[str | None, BandBatch] = {None: batch}
        for name, stack in self._values_for.items():
            indexes = [band for band in batch.indexes if stack.raster_of(band) is not self._values.raster_of(band)]
            readings[name] = stack.read(window, indexes)
        return readings

    def _summarised(
        self,
        readings: Mapping[str | None, BandBatch],
        weights: TileWeights,
        with_size: bool,
        grouping: _Grouping,
    ) -> Groups:
        """The summaries of a batch."""
        runs, count = grouping.runs, grouping.group_count
        subjects = _sized(grouping, weights).subjects if with_size else {}
        run_weights = cache(lambda way: weights.by(way).per_run(grouping.runs, grouping.shares))

        def of_band(resampled_for: str | None, band: int, values: np.ndarray) -> dict[Subject, Summaries]:
            found: dict[Subject, Summaries] = {}
            for number in self.aggregations_of_band[band]:
                aggregation = self.aggregations[number]
                if aggregation.resampled_for == resampled_for:
                    per_run, per_cell = run_weights(aggregation.weigh_by), weights.by(aggregation.weigh_by).per_cell
                    found[band, number] = groups.summarise(
                        aggregation.summaries, runs, per_run, values, count, per_cell
                    )
            if resampled_for is None:
                weights.check(runs, values)
            return found

        for resampled_for, batch in readings.items():
            for found in batch.map(partial(of_band, resampled_for)):
                subjects.update(found)
        return Groups(grouping.keys, subjects)

    def _without_values(self, sized: Groups) -> Groups:
        """The groups, with the summaries of bands that have no value in any of them."""
        zeros, nulls = np.zeros(len(sized)), np.full(len(sized), np.nan)
        empty = [
            {one: nulls if one in (MIN, MAX) else zeros for one in aggregation.summaries}
            for aggregation in self.aggregations
        ]
        subjects = dict(sized.subjects)
        for band, numbers in enumerate(self.aggregations_of_band):
            subjects.update({(band, number): empty[number] for number in numbers})
        return Groups(sized.keys, subjects)


def _crop(window: Window, covered: _Portions[CoveredRuns]) -> Window:
    """Move the runs to count from the part of a tile that they reach, and return that. Small zones need few blocks."""
    if covered.is_empty or not covered.is_kept:
        return window
    tops, lefts, bottoms, rights = zip(*(bounds(one.runs) for one in covered))
    part = Window(min(tops), min(lefts), max(bottoms) - min(tops), max(rights) - min(lefts))
    if part.height * part.width > MOST_CROPPED_SHARE * window.height * window.width:
        return window
    for one in covered:
        move(one.runs, -part.top, -part.left)
    return part.moved(window.top, window.left)


def _sized(grouping: _Grouping, weights: TileWeights) -> Groups:
    size = groups.coverage(grouping.runs, grouping.shares, weights.areas(), grouping.group_count)
    return Groups(grouping.keys, {SIZE: size})


def _tallied(
    all_keys: np.ndarray,
    query: Query,
    batch: BandBatch,
    weights: Weights,
    grouping: _Grouping,
    some: np.ndarray,
    row_keys: list[np.ndarray],
) -> Tallies:
    """Of `some` of the groups, for the rows of the table that have these keys."""
    rows = np.full(grouping.group_count, -1, np.int64)
    rows[some] = keys.find_rows(all_keys, row_keys)
    run_weights = weights.per_run(grouping.runs, grouping.shares)
    found = batch.map(
        lambda band, values: query.tally(band, grouping.runs, rows, values, run_weights, weights.per_cell)
    )
    return Tallies(dict(zip(batch.indexes, found)), query.limit)


def _merged(parts: Iterable[Groups]) -> Groups:
    """A tile's groups need no order, so a single part is spared the sorting."""
    return fold(parts, lambda some: some[0] if len(some) == 1 else groups.merge(some))


def _fill_counts(
    raster: AlignedRaster, fills: np.ndarray | None, portions: Iterable[CoveredRuns | _Grouping]
) -> tuple[str, FillCounts]:
    return raster.source.name, fill_counts_under((portion.runs for portion in portions), fills)


def _by_raster(entries: Iterable[tuple[str, FillCounts]]) -> dict[str, FillCounts]:
    """Without the rasters that have no fill values."""
    parts: dict[str, list[FillCounts]] = {}
    for name, counts in entries:
        if counts:
            parts.setdefault(name, []).append(counts)
    return {name: added_counts(parts[name]) for name in sorted(parts)}


def _both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """None stands for an array that is false everywhere."""
    return None if first is None or second is None else first & second


_Portion = TypeVar("_Portion", CoveredRuns, _Grouping)


class _Portions(Generic[_Portion]):
    """Portions that can be gone through again. They are kept if they have few runs, and are else made anew."""

    def __init__(self, make: Callable[[], Iterator[_Portion]]) -> None:
        self._make: Callable[[], Iterator[_Portion]] = make
        self._first: list[_Portion] = []
        self.is_kept = True
        portions = make()
        for portion in portions:
            self._first.append(portion)
            if sum(len(one.runs) for one in self._first) > MOST_KEPT_RUNS:
                self.is_kept = False
                break
        self._begun: Iterator[_Portion] | None = portions
        self.is_empty = not self._first

    def __iter__(self) -> Iterator[_Portion]:
        if self.is_kept:
            yield from self._first
        elif self._begun is None:
            yield from self._make()
        else:
            rest, self._begun = self._begun, None
            while self._first:
                yield self._first.pop(0)
            yield from rest


class _LabelledTile:
    """The cells that a tile's zones cover, with the labels of the groupers."""

    def __init__(self, covered: _Portions[CoveredRuns], groupers: Sequence[Grouper], window: Window) -> None:
        all_cells = [grouper.raster.read_band(window) for grouper in groupers]
        classified = [grouper.classify(cells) for grouper, cells in zip(groupers, all_cells)]
        self.fills = [cells.fills for cells in all_cells]  # Of each grouper.
        self._covered, self._shape = covered, window.shape
        self._key_rasters = [raster for one in classified for raster in one.keys]
        self._unlabelled = [one.unlabelled for one in classified]
        self._unwanted = either(one.unwanted for one in classified)
        self._left_out = either([self._unwanted, *self._unlabelled])
        self._outside_totals = [one.outside_totals for one in classified]

    def groupings(self) -> _Portions[_Grouping]:
        """Of the cells that take part."""
        if not self._key_rasters:
            return _Portions(self._grouped_by_zone)
        is_kept = np.ones(self._shape, bool) if self._left_out is None else ~self._left_out
        return _Portions(partial(self._grouped, self._key_rasters, Splitter(self._key_rasters, is_kept)))

    def excluded(self) -> Iterator[_Grouping]:
        """Of the cells that only GROUP_VALUES or BINS keep from taking part. The groupers' keys are a single 1."""
        if self._left_out is None:
            return iter(())
        outside = either(self._outside_totals)
        is_excluded = self._left_out if outside is None else self._left_out & ~outside
        return self._grouped([is_excluded.view(np.uint8)], Splitter([], is_excluded))

    def count_taking_part(self, flags: np.ndarray | None, valueless: np.ndarray | None) -> int:
        """How many of the flagged cells take part. A cell counts once for each zone that covers it."""
        return self._count(flags, unless=[valueless, self._left_out])

    def unlabelled_counts(self, valueless: np.ndarray | None) -> np.ndarray:
        """For each grouper, how many cells are left out only for lack of a label, where it is the first to lack one.

        A cell counts once for each zone that covers it.
        """
        counts = [
            self._count(unlabelled, unless=[valueless, self._unwanted, *self._unlabelled[:place]])
            for place, unlabelled in enumerate(self._unlabelled)
        ]
        return np.array(counts, np.int64)

    def _count(self, flags: np.ndarray | None, unless: list[np.ndarray | None]) -> int:
        if flags is None:
            return 0
        excepted = either(unless)
        counted = flags if excepted is None else flags & ~excepted
        return sum(count_under(covered.runs, counted) for covered in self._covered if not covered.is_repeat)

    def _grouped_by_zone(self) -> Iterator[_Grouping]:
        """Without groupers, no run needs to be cut."""
        for covered in self._covered:
            yield self._numbered(covered, covered.runs.copy(), [])

    def _grouped(self, key_rasters: list[np.ndarray], splitter: Splitter) -> Iterator[_Grouping]:
        for covered in self._covered:
            for runs, first_cells in splitter.split_in_portions(covered.runs, MOST_PIECES):
                if len(runs):
                    yield self._numbered(covered, runs, [gather(raster.ravel(), first_cells) for raster in key_rasters])

    @staticmethod
    def _numbered(covered: CoveredRuns, runs: np.ndarray, columns: list[np.ndarray]) -> _Grouping:
        """Number the distinct combinations of zone and `columns` among pieces of the covered runs. Changes `runs`."""
        shares = UNWEIGHTED
        if covered.keys:
            origins = np.ascontiguousarray(runs[:, ID])  # The covered run that each is a piece of.
            columns = [gather(column, origins) for column in covered.keys] + columns
            shares = gather(covered.shares, origins) if len(covered.shares) else UNWEIGHTED
        group_of_run, first_runs = keys.number(keys.pack(columns))
        runs[:, ID] = group_of_run  # Until here, it was the covered run.
        return _Grouping(runs, shares, [gather(column, first_runs) for column in columns])
