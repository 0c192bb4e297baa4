"""Exact statistics that depend on the order of the values, in bounded memory.

A *scan* is a pass over the cells that tallies each group's distinct values. If they are too many, the tally coarsens
into a histogram, and the next scan looks only into the bins that matter. Several bands share their scans, so that each
is read only a few times. Nothing goes to disk, so a cluster works the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arithmetic import from_ordinals
from ..kernels.runs import END, ID, START, portions
from ..kernels.statistics import tally
from ..kernels.statistics.summaries import UNWEIGHTED
from ..kernels.statistics.tally import Ranges, Tally
from ..spill import storable
from ..statistics import CELLS, MAX, MIN, WEIGHT, WEIGHTED_ORDERS, Need, Order, Percentile, Statistic, order_needs
from .groups import Summaries
from .merging import fold

MAX_BINS = 2**23  # Of all bands in a scan together, at 16 bytes each.
MOST_CELLS = 2**22  # That are tallied at once, at 8 bytes each.
BINS_PER_RANGE = 4  # With at least so many, each scan narrows every range.
UNIT_BITS = 60  # A group's total weight is just under 2**60 units, so weights that are whole numbers stay exact.
SLACK = 2**19  # Weights that differ by so few units, which is under a part in 10**12 of the total, count as equal.
SMALLEST_WEIGHT = 1e-280  # The units of a smaller total weight would overflow.
_MODES = (Order.MAJORITY, Order.MINORITY, Order.VARIETY, Order.WEIGHTED_MAJORITY)


class Query(NamedTuple):
    """What one scan is to tally."""

    ranges: Mapping[int, Ranges]  # By band.
    limit: int  # The most bins for each band.
    units_per_weight: Mapping[int, np.ndarray]  # By band, for each group. Empty if every cell counts once.

    def tally(
        self,
        band: int,
        runs: np.ndarray,
        groups: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray = UNWEIGHTED,
        cell_weights: np.ndarray | None = None,
    ) -> Tally:
        """Of one tile. `groups[id]` is the group of a run, or -1. The others are as in `summaries`."""

        def of_portion(some: slice) -> Tally:
            run_units = None
            if self.units_per_weight:
                run_units = self.units_per_weight[band][groups[runs[some, ID]]]
                run_units *= weights[some] if len(weights) else 1
            return tally.tally(runs[some], groups, values, self.ranges[band], run_units, cell_weights)

        parts = map(of_portion, portions(runs[:, END] - runs[:, START], MOST_CELLS))
        return tally.coarsened(fold(parts, partial(tally.merge, self.limit)), self.limit)

    def no_tallies(self) -> Tallies:
        """The answer of a tile that has no cells in any group."""
        return Tallies({band: tally.merge(self.limit, []) for band in self.ranges}, self.limit)


@storable
@dataclass
class Tallies:
    """The answer to a query, of one tile or of several."""

    by_band: Mapping[int, Tally]
    limit: int

    def __len__(self) -> int:
        return sum(len(found) for found in self.by_band.values())

    @staticmethod
    def merge(parts: Sequence[Tallies]) -> Tallies:
        first = parts[0]
        merged = {band: tally.merge(first.limit, [part.by_band[band] for part in parts]) for band in first.by_band}
        return Tallies(merged, first.limit)


Scan = Callable[[Query], Tallies]
_Run = Callable[[Callable[[], Any]], Any]


def most_bands_per_scan(group_count: int) -> int:
    """With more, the bins that their groups need at the least would pass MAX_BINS."""
    return max(MAX_BINS // (BINS_PER_RANGE * max(group_count, 1)), 1)


def evaluate(
    statistics: Sequence[Statistic],
    summaries: Mapping[int, Summaries],
    scan: Scan,
    weighs_all: bool = False,
    run: _Run = lambda task: task(),
) -> dict[int, list[np.ndarray]]:
    """For each band, each of the statistics for every group. Scans only if a statistic needs the values' order.

    With `weighs_all`, the plain median, majority and percentiles go by weight too, so the summaries must hold it.
    `run` is given each step that goes through all groups, and returns its result. The host may cancel meanwhile.
    """
    found: dict[int, dict[Need, np.ndarray]] = {band: dict(own.items()) for band, own in summaries.items()}
    weighted = [need for need in order_needs(statistics) if weighs_all or need in WEIGHTED_ORDERS]
    plain = [need for need in order_needs(statistics) if need not in weighted]

    def rank(needs: Sequence[Order | Percentile], kind: type[_Ranking]) -> None:
        bins = MAX_BINS // len(summaries)
        rankings = run(lambda: {band: kind(own, needs, bins) for band, own in summaries.items()})
        _settle(rankings, scan, run)
        results = run(lambda: {band: [one.result(need) for need in needs] for band, one in rankings.items()})
        for band, own in results.items():
            found[band].update(zip(needs, own))

    for needs, kind in ((plain, _Ranking), (weighted, _WeightedRanking)):  # Each kind has scans of its own.
        if needs and summaries:
            rank(needs, kind)
    columns: dict[int, list[np.ndarray]] = run(
        lambda: {band: [statistic.of(own) for statistic in statistics] for band, own in found.items()}
    )
    return columns


def _settle(rankings: Mapping[int, _Ranking], scan: Scan, run: _Run) -> None:
    def take(tallies: Tallies, ranges: Mapping[int, Ranges]) -> None:
        for band, found in tallies.by_band.items():
            rankings[band].take(found, ranges[band])

    while ranges := {band: ranking.pending.pop() for band, ranking in rankings.items() if ranking.pending}:
        limit = max(MAX_BINS // len(ranges), BINS_PER_RANGE * max(map(len, ranges.values())))
        units = {band: own.units_per_weight for band, own in rankings.items() if isinstance(own, _WeightedRanking)}
        run(partial(take, scan(Query(ranges, limit, units)), ranges))


class _Ranking:
    """What is known so far of the order of one band's values in each group."""

    _slack = 0

    def __init__(self, summaries: Summaries, needs: Sequence[Order | Percentile], bins: int) -> None:
        """`bins` is this band's share of MAX_BINS."""
        self._cells = summaries[CELLS]
        group_count = len(self._cells)
        # A quantile lies between two ranks, which count a group's sorted values from 0. Each has a column here.
        self._quantiles = [need for need in needs if need not in _MODES]
        self._ranks = np.empty((group_count, 2 * len(self._quantiles)), np.int64)
        for place, quantile in enumerate(self._quantiles):
            position = self._position(quantile)
            self._ranks[:, 2 * place] = np.floor(position)
            self._ranks[:, 2 * place + 1] = np.ceil(position)
        self._ordinals_at_ranks = np.zeros_like(self._ranks)
        needs_modes = len(self._quantiles) < len(needs)
        self._modes = np.zeros((group_count if needs_modes else 0, tally.MODE_FIELDS), np.int64)

        # Majority and variety must see every value, so all their bins are looked into, this many at a time.
        self._ranges_per_scan = max(bins // BINS_PER_RANGE, self._ranks.size, group_count, 1)
        self.pending: list[Ranges] = []
        self._look_into(Ranges.spanning(summaries[MIN], summaries[MAX]))

    def take(self, found: Tally, ranges: Ranges) -> None:
        """Learn from the tally of some ranges that were pending."""
        self._look_into(tally.settle(found, ranges, self._ranks, self._ordinals_at_ranks, self._modes, self._slack))

    def result(self, need: Order | Percentile) -> np.ndarray:
        """Once nothing is pending. Medians and percentiles are rounded just as numpy's are."""
        if need is Order.VARIETY:
            return self._modes[:, tally.VARIETY]
        if need is Order.MINORITY:
            return from_ordinals(self._modes[:, tally.RAREST_ORDINAL])
        if need in _MODES:
            return from_ordinals(self._modes[:, tally.MODE_ORDINAL])
        place = self._quantiles.index(need)
        lower = from_ordinals(self._ordinals_at_ranks[:, 2 * place])
        upper = from_ordinals(self._ordinals_at_ranks[:, 2 * place + 1])
        with np.errstate(invalid="ignore", over="ignore"):
            between = self._between(need, lower, upper)
        return np.where(lower == upper, lower, between)  # Between two equal infinities, arithmetic would give NaN.

    def _between(self, quantile: Order | Percentile, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        if quantile is Order.MEDIAN:
            return (lower + upper) / 2
        return _interpolated(lower, upper, self._position(quantile) % 1)

    def _position(self, quantile: Order | Percentile) -> np.ndarray:
        return (self._cells - 1) * _share_below(quantile)

    def _look_into(self, ranges: Ranges) -> None:
        step = self._ranges_per_scan
        self.pending += [ranges[start : start + step] for start in range(0, len(ranges), step)]


class _WeightedRanking(_Ranking):
    """A rank counts units of weight here, and not values.

    Where the weights reach a quantile's share exactly, it lies halfway to the next value, so that equal weights give
    the usual median. The weighted median is the lower of the two.
    """

    _slack = SLACK

    def __init__(self, summaries: Summaries, needs: Sequence[Order | Percentile], bins: int) -> None:
        super().__init__(summaries, needs, bins)
        self._has_weight = summaries[WEIGHT] >= SMALLEST_WEIGHT
        _, exponents = np.frexp(summaries[WEIGHT] * self._has_weight)
        self.units_per_weight = np.ldexp(1.0, UNIT_BITS - exponents)
        self._are_ranks_known = False

    def take(self, found: Tally, ranges: Ranges) -> None:
        # The first tally holds every value. Its own total is halved, since each cell's units were rounded.
        if not self._are_ranks_known:
            totals = tally.totals(found, ranges, len(self._ranks))
            for place, quantile in enumerate(self._quantiles):
                reached = (totals * _share_below(quantile)).astype(np.int64)
                lower = np.maximum(reached - SLACK, 0)
                upper = np.minimum(reached + SLACK, totals - 1)
                self._ranks[:, 2 * place] = lower
                self._ranks[:, 2 * place + 1] = lower if quantile is Order.WEIGHTED_MEDIAN else upper
            self._are_ranks_known = True
        super().take(found, ranges)

    def result(self, need: Order | Percentile) -> np.ndarray:
        return np.where(self._has_weight, super().result(need), np.nan)

    def _between(self, quantile: Order | Percentile, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return (lower + upper) / 2


def _share_below(quantile: Order | Percentile) -> float:
    return quantile.rank / 100 if isinstance(quantile, Percentile) else 0.5


def _interpolated(lower: np.ndarray, upper: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """From the nearer end, so that rounding never takes it past the other."""
    gap = upper - lower
    return np.where(fraction < 0.5, lower + gap * fraction, upper - gap * (1 - fraction))
