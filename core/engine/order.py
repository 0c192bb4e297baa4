"""Exact statistics that depend on the order of the values, in bounded memory.

A scan tallies each group's distinct values. If they are too many, the tally coarsens into a histogram, and the
next scan looks only into the bins that matter. Nothing goes to disk, so a cluster works the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Union

import numpy as np

from ..kernels.tally import Ranges, Tally, from_ordinals, settle
from .groups import Summaries

MAX_BINS = 2**23  # At 16 bytes each.

Statistic = Union[str, float]  # "median", "majority", "variety", or a percentile.
Scan = Callable[[Ranges, int], Tally]  # Tallies the values in the ranges, in at most so many bins.


class _Position(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    fraction: np.ndarray


def order_statistics(found: Summaries, subject: str, wanted: Sequence[Statistic], scan: Scan) -> list[np.ndarray]:
    """The wanted statistics of each group, given the groups' "cells", "min" and "max" summaries."""
    cells = found[subject, "cells"]
    positions = {
        statistic: _position(cells, statistic) for statistic in wanted if statistic not in ("majority", "variety")
    }
    ranks = np.empty((len(cells), 2 * len(positions)), np.int64)
    for place, position in enumerate(positions.values()):
        ranks[:, 2 * place], ranks[:, 2 * place + 1] = position.lower, position.upper
    at_ranks = np.zeros_like(ranks)
    modes = np.zeros((len(cells) if len(positions) < len(wanted) else 0, 3), np.int64)

    pending = [Ranges.spanning(found[subject, "min"], found[subject, "max"])]
    # Majority and variety must see every value, so their bins are looked into a share at a time.
    share = max(MAX_BINS // 4, ranks.size, len(cells))
    while pending:
        ranges = pending.pop()
        if len(ranges):
            # With four bins to a range, each scan narrows every range.
            unsettled = settle(scan(ranges, max(MAX_BINS, 4 * len(ranges))), ranges, ranks, at_ranks, modes)
            pending += [unsettled[start : start + share] for start in range(0, len(unsettled), share)]

    results: dict[Statistic, np.ndarray] = {"majority": from_ordinals(modes[:, 2])}
    for place, (statistic, position) in enumerate(positions.items()):
        lower, upper = from_ordinals(at_ranks[:, 2 * place]), from_ordinals(at_ranks[:, 2 * place + 1])
        results[statistic] = _between(lower, upper, None if statistic == "median" else position.fraction)
    return [modes[:, 0] if name == "variety" else np.where(cells > 0, results[name], np.nan) for name in wanted]


def _position(cells: np.ndarray, statistic: Statistic) -> _Position:
    rank = (cells - 1) * (0.5 if statistic == "median" else float(statistic) / 100)
    return _Position(np.floor(rank), np.ceil(rank), rank - np.floor(rank))


def _between(lower: np.ndarray, upper: np.ndarray, fraction: np.ndarray | None) -> np.ndarray:
    """Rounds as numpy's `percentile` does, or without a fraction as its `median`."""
    with np.errstate(invalid="ignore", over="ignore"):
        if fraction is None:
            mixed = (lower + upper) / 2
        else:
            gap = upper - lower
            mixed = np.where(fraction < 0.5, lower + gap * fraction, upper - gap * (1 - fraction))
    return np.where(lower == upper, lower, mixed)
