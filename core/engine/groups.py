"""The sparse table that tiles return: a row per combination of keys, with summaries that merge.

A *group* is such a combination, as of a zone and labels. A *summary* is a number per group that can be merged across
tiles: a weight, a sum, an extreme or a sum of squared deviations. Sums carry their rounding error along while they are
added, so they barely depend on the tiling.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Union

import numpy as np

from ..errors import TerraburnError
from ..feedback import stop_if_over
from ..kernels.statistics import keys, summaries
from ..spill import storable
from ..statistics import CELLS, COSINES, MAX, MIN, SINES, SQUARES, SUM, WEIGHT, Summary
from .tiling import LazySequence

MAX_GROUPS = 60_000_000
MOST_ROWS_AT_ONCE = 2**22  # More are merged a range of keys at a time.
ROWS_PER_RANGE = 2**16  # Of each part. So few are sorted within the processor's cache.

Summaries = dict[Summary, np.ndarray]  # Of one subject, with an entry per group in each array.
Subject = Union[int, str, tuple[int, int]]  # What is summarised, such as a band by its index.


@storable
@dataclass
class Groups:
    keys: list[np.ndarray]  # Columns, whose rows name the groups.
    subjects: dict[Subject, Summaries]
    is_sorted: bool = False  # Whether the rows are known to be in the order of their keys.

    def __len__(self) -> int:
        return len(self.keys[0])

    @property
    def columns(self) -> list[np.ndarray]:
        return [*self.keys, *(column for own in self.subjects.values() for column in own.values())]


class _Sorting(NamedTuple):
    """How the rows of several tables, one after the other, fall into groups."""

    order: np.ndarray  # The rows, sorted by their keys.
    starts: np.ndarray  # Where in that order each group begins, and last where all end.


def summarise(
    wanted: Collection[Summary],
    runs: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    count: int,
    cell_weights: np.ndarray | None = None,
) -> Summaries:
    """Summaries of the values under the runs, for each of `count` ids. The arguments are as in `summaries`."""
    found: Summaries = {}
    if cell_weights is not None:
        found[WEIGHT], found[SUM], found[CELLS] = summaries.cell_weighted_sums(
            runs, weights, values, count, cell_weights
        )
    elif WEIGHT in wanted:
        found[WEIGHT], found[SUM] = summaries.sums(runs, weights, values, count)
    if SQUARES in wanted:
        means = np.where(found[WEIGHT] > 0, _means(found), 0)
        found[SQUARES] = summaries.squared_deviations(runs, weights, values, means, cell_weights)
    if SINES in wanted:
        found[SINES], found[COSINES] = summaries.unit_vectors(runs, weights, values, count, cell_weights)
    if MIN in wanted or MAX in wanted:
        found[MIN], found[MAX] = summaries.extremes(runs, with_weights(values, cell_weights), count)
    if CELLS in wanted and CELLS not in found:
        found[CELLS], _ = summaries.sums(runs, summaries.UNWEIGHTED, values, count)
    return {summary: found[summary] for summary in wanted}


def with_weights(values: np.ndarray, cell_weights: np.ndarray | None) -> np.ndarray:
    """The values, with NaN in the cells that have no weight."""
    if cell_weights is None:
        return values
    return np.where(np.isnan(cell_weights), values.dtype.type(np.nan), values)


def coverage(runs: np.ndarray, weights: np.ndarray, cell_areas: np.ndarray, count: int) -> Summaries:
    """For each of `count` ids, its cells as the WEIGHT and its area as the SUM."""
    cells, area = summaries.coverage(runs, weights, cell_areas, count)
    return {WEIGHT: cells, SUM: area}


def check_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise TerraburnError(
            f"There are more than {MAX_GROUPS:,} groups, which is the limit. If a grouper is continuous, such as a "
            "DEM, classify it with BINS; otherwise keep fewer labels with GROUP_VALUES."
        )


def count_distinct(parts: Sequence[Groups]) -> int:
    """How many rows `merge` would give."""
    only_keys = [replace(part, subjects={}) for part in parts]
    return sum(len(_merged_at_once(some)) for some in _by_range(only_keys))


def merge(parts: Sequence[Groups]) -> Groups:
    """One row per distinct key, sorted by the keys. All parts must have the same subjects and summaries."""
    most_rows = sum(map(len, parts))
    if _are_in_order(parts):
        check_count(most_rows)
        return replace(_combined(parts, np.concatenate), is_sorted=True)
    merged = _merged_at_once(parts) if most_rows <= MOST_ROWS_AT_ONCE else _merged_by_range(parts, most_rows)
    check_count(len(merged))
    return replace(merged, is_sorted=True)


def _are_in_order(parts: Sequence[Groups]) -> bool:
    """Whether each has been merged, and ends before the next begins."""
    if not all(part.is_sorted and len(part) for part in parts):
        return False
    return all(_key_at(part, -1) < _key_at(following, 0) for part, following in zip(parts, parts[1:]))


def _merged_by_range(parts: Sequence[Groups], most_rows: int) -> Groups:
    """This needs no memory but that of the result, and a cancelled run can stop between two ranges."""
    no_rows = _merged_at_once([rows_of(part, slice(0)) for part in parts])
    # The pages that are not written take no memory.
    merged = _combined([no_rows], lambda columns: np.empty(min(most_rows, MAX_GROUPS), columns[0].dtype))
    count = 0
    for piece in map(_merged_at_once, _by_range(parts)):
        check_count(count + len(piece))
        for column, added in zip(merged.columns, piece.columns):
            column[count : count + len(piece)] = added
        count += len(piece)
    for column in merged.columns:
        column.resize(count, refcheck=False)  # It has no views.
    return merged


def _by_range(parts: Sequence[Groups]) -> Iterator[Sequence[Groups]]:
    """For each of some rising ranges of keys, the rows that the parts have in it. Rows of one key keep their order."""
    remaining: list[Groups] = []
    for is_sorted, alike in groupby(parts, attrgetter("is_sorted")):
        some = list(alike)
        remaining += some if is_sorted else [_sorted(_combined(some, np.concatenate))]
    while any(remaining):
        all_keys = [LazySequence(range(len(part)), partial(_key_at, part)) for part in remaining]
        stops = [len(part) for part in remaining]
        if last_keys := [own[ROWS_PER_RANGE - 1] for own in all_keys if len(own) > ROWS_PER_RANGE]:
            stops = [bisect_right(own, min(last_keys)) for own in all_keys]
        yield [rows_of(part, slice(stop)) for part, stop in zip(remaining, stops)]
        remaining = [rows_of(part, slice(stop, None)) for part, stop in zip(remaining, stops)]


def _key_at(part: Groups, row: int) -> list[float]:
    return [column[row].item() for column in part.keys]


def _sorted(part: Groups) -> Groups:
    order, _ = keys.sort(keys.pack(part.keys))
    return rows_of(part, order)


def rows_of(part: Groups, index: slice | np.ndarray) -> Groups:
    return _combined([part], lambda columns: columns[0][index])


def _combined(parts: Sequence[Groups], combine: Callable[[Sequence[np.ndarray]], np.ndarray]) -> Groups:
    """Each of its columns is made from that column of all parts."""
    subjects: dict[Subject, Summaries] = {}
    for subject, first in parts[0].subjects.items():
        stop_if_over()
        subjects[subject] = {one: combine([part.subjects[subject][one] for part in parts]) for one in first}
    return Groups([combine(columns) for columns in zip(*(part.keys for part in parts))], subjects)


def _merged_at_once(parts: Sequence[Groups]) -> Groups:
    stop_if_over()
    merged_keys, sorting = _merge_keys(parts)
    subjects = {
        subject: _merge_summaries([part.subjects[subject] for part in parts], sorting) for subject in parts[0].subjects
    }
    return Groups(merged_keys, subjects)


def _merge_keys(parts: Sequence[Groups]) -> tuple[list[np.ndarray], _Sorting]:
    columns = [np.concatenate(column) for column in zip(*(part.keys for part in parts))]
    sorting = _Sorting(*keys.sort(keys.pack(columns)))
    first_rows = keys.gather(sorting.order, sorting.starts[:-1])
    return [keys.gather(column, first_rows) for column in columns], sorting


def _merge_summaries(parts: Sequence[Summaries], sorting: _Sorting) -> Summaries:
    def stacked(summary: Summary) -> np.ndarray:
        return np.concatenate([part[summary] for part in parts])

    stop_if_over()
    merged: Summaries = {}
    for summary in [summary for summary in Summary if summary in parts[0]]:  # SQUARES follows what it needs.
        terms = stacked(summary)
        if summary is SQUARES:
            terms += _squares_between_means({WEIGHT: stacked(WEIGHT), SUM: stacked(SUM)}, merged, sorting)
        if summary in (MIN, MAX):
            extreme = np.fmin if summary is MIN else np.fmax
            merged[summary] = extreme.reduceat(terms.take(sorting.order), sorting.starts[:-1])
        else:
            merged[summary] = summaries.add_sorted(terms, sorting.order, sorting.starts)
    return merged


def _squares_between_means(rows: Summaries, merged: Summaries, sorting: _Sorting) -> np.ndarray:
    """What each row's squares lack for being about its own mean, not its group's (Chan, Golub and LeVeque, 1979)."""
    group_means = np.empty(len(sorting.order))
    group_means[sorting.order] = _means(merged).repeat(np.diff(sorting.starts))
    with np.errstate(invalid="ignore"):
        squares = rows[WEIGHT] * (_means(rows) - group_means) ** 2
    return np.where(rows[WEIGHT] > 0, squares, 0)


def _means(found: Summaries) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return found[SUM] / found[WEIGHT]
