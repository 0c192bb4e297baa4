"""The cells of one tile by group, in portions of bounded size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..earth.grid import Window
from ..kernels.keys import gather, number, pack
from ..kernels.runs import ID, count_under
from ..kernels.splitting import Splitter
from ..kernels.summaries import UNWEIGHTED
from ..rasters.band import either
from .grouper import Grouper
from .zones import Cover, CoveredRuns

MOST_PIECES = 2**20  # The runs that are grouped at once, at about 50 bytes each.
MOST_KEPT_RUNS = 2**20


class Grouping(NamedTuple):
    """Some of a tile's cells by group. A run's id is its group, numbered within this grouping."""

    runs: np.ndarray
    weights: np.ndarray  # An entry per run, or `UNWEIGHTED`.
    keys: list[np.ndarray]  # An entry per group: the zone if there are zones, and then the keys of each grouper.

    @property
    def group_count(self) -> int:
        return len(self.keys[0])


Portion = TypeVar("Portion", CoveredRuns, Grouping)


class Replay(Generic[Portion]):
    """Portions that can be gone through again. They are kept if they have few runs, and are else made anew."""

    def __init__(self, make: Callable[[], Iterator[Portion]]) -> None:
        self._make: Callable[[], Iterator[Portion]] = make
        self._first: list[Portion] = []
        self._is_kept = True
        portions = make()
        for portion in portions:
            self._first.append(portion)
            if sum(len(one.runs) for one in self._first) > MOST_KEPT_RUNS:
                self._is_kept = False
                break
        self._begun: Iterator[Portion] | None = portions
        self.is_empty = not self._first

    def __iter__(self) -> Iterator[Portion]:
        if self._is_kept:
            yield from self._first
        elif self._begun is None:
            yield from self._make()
        else:
            rest, self._begun = self._begun, None
            while self._first:
                yield self._first.pop(0)
            yield from rest


def covered_runs(cover: Cover, window: Window) -> Replay[CoveredRuns]:
    return Replay(partial(cover.runs, window))


class LabelledTile:
    """The cells that a tile's zones cover, with the labels of the groupers."""

    def __init__(self, covered: Replay[CoveredRuns], groupers: Sequence[Grouper], window: Window) -> None:
        all_cells = [grouper.raster.read_band(window) for grouper in groupers]
        classified = [grouper.classify(cells) for grouper, cells in zip(groupers, all_cells)]
        self.fills = [cells.fills for cells in all_cells]  # Of each grouper.
        self._covered, self._shape = covered, window.shape
        self._key_rasters = [raster for one in classified for raster in one.keys]
        self._unlabelled = [one.unlabelled for one in classified]
        self._unwanted = either(one.unwanted for one in classified)
        self._left_out = either([self._unwanted, *self._unlabelled])
        self._outside_totals = [one.outside_totals for one in classified]

    def groupings(self) -> Replay[Grouping]:
        """Of the cells that take part."""
        if not self._key_rasters:
            return Replay(self._grouped_by_zone)
        is_kept = np.ones(self._shape, bool) if self._left_out is None else ~self._left_out
        return Replay(partial(self._grouped, self._key_rasters, Splitter(self._key_rasters, is_kept)))

    def excluded(self) -> Iterator[Grouping]:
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
        return sum(count_under(covered.runs, counted) for covered in self._covered)

    def _grouped_by_zone(self) -> Iterator[Grouping]:
        """Without groupers, no run needs to be cut."""
        for covered in self._covered:
            yield self._numbered(covered, covered.runs.copy(), [])

    def _grouped(self, key_rasters: list[np.ndarray], splitter: Splitter) -> Iterator[Grouping]:
        for covered in self._covered:
            for runs, first_cells in splitter.split_in_portions(covered.runs, MOST_PIECES):
                if len(runs):
                    yield self._numbered(covered, runs, [gather(raster.ravel(), first_cells) for raster in key_rasters])

    @staticmethod
    def _numbered(covered: CoveredRuns, runs: np.ndarray, columns: list[np.ndarray]) -> Grouping:
        """Number the distinct combinations of zone and `columns` among pieces of the covered runs. Changes `runs`."""
        weights = UNWEIGHTED
        if covered.keys:
            origins = np.ascontiguousarray(runs[:, ID])  # The covered run that each is a piece of.
            columns = [gather(column, origins) for column in covered.keys] + columns
            weights = _weights_at(covered.weights, origins)
        group_of_run, first_runs = number(pack(columns))
        runs[:, ID] = group_of_run  # Until here, it was the covered run.
        return Grouping(runs, weights, [gather(column, first_runs) for column in columns])


def _weights_at(weights: np.ndarray, index: np.ndarray) -> np.ndarray:
    return gather(weights, index) if len(weights) else UNWEIGHTED
