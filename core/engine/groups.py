"""The sparse table that tiles return: a row per combination of keys, with summaries that merge."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Union

import numpy as np

from ..errors import TerraburnError
from ..kernels import keys, summaries
from ..statistics import CELLS, MAX, MIN, SQUARES, SUM, WEIGHT, Summary
from ..storable import storable

MAX_GROUPS = 60_000_000

Summaries = dict[Summary, np.ndarray]  # Of one subject, with an entry per group in each array.
Subject = Union[int, str, tuple[int, int]]  # What is summarised, such as a band by its index.


@storable
@dataclass
class Groups:
    keys: list[np.ndarray]  # Columns, whose rows name the groups.
    subjects: dict[Subject, Summaries]

    def __len__(self) -> int:
        return len(self.keys[0])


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
    """Summaries of the values under the runs, for each of `count` ids. The arguments are as in `kernels.summaries`."""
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


def merge(parts: Sequence[Groups]) -> Groups:
    """One row per distinct key, sorted by the keys. All parts must have the same subjects and summaries."""
    merged_keys, sorting = _merge_keys(parts)
    subjects = {
        subject: _merge_summaries([part.subjects[subject] for part in parts], sorting) for subject in parts[0].subjects
    }
    return Groups(merged_keys, subjects)


def _merge_keys(parts: Sequence[Groups]) -> tuple[list[np.ndarray], _Sorting]:
    columns = [np.concatenate(column) for column in zip(*(part.keys for part in parts))]
    sorting = _Sorting(*keys.sort(keys.pack(columns)))
    first_rows = keys.gather(sorting.order, sorting.starts[:-1])
    if len(first_rows) > MAX_GROUPS:
        raise TerraburnError(
            f"There are more than {MAX_GROUPS:,} groups, which is the limit. If a grouper is continuous, such as a "
            "DEM, classify it with BINS; otherwise keep fewer labels with GROUP_VALUES."
        )
    return [keys.gather(column, first_rows) for column in columns], sorting


def _merge_summaries(parts: Sequence[Summaries], sorting: _Sorting) -> Summaries:
    def stacked(summary: Summary) -> np.ndarray:
        return np.concatenate([part[summary] for part in parts])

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
