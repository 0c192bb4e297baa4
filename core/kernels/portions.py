"""Cutting a tile's work into portions. Where shapes overlap, a tile may cover many times the cells that it has."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..stopping import stop_if_over
from .runs import END, START


def portions(costs: np.ndarray, most: float) -> Iterator[slice]:
    """Consecutive slices that each cost at most `most`, or hold a single item. A cancelled task stops between them."""
    totals = np.cumsum(costs)
    first = 0
    while first < len(totals):
        stop_if_over()
        spent = totals[first - 1] if first else 0
        stop = max(int(np.searchsorted(totals, spent + most, side="right")), first + 1)
        yield slice(first, stop)
        first = stop


def portions_of_runs(runs: np.ndarray, most_cells: int) -> Iterator[np.ndarray]:
    """The runs in order, as views of at most so many cells."""
    for portion in portions(runs[:, END] - runs[:, START], most_cells):
        yield runs[portion]
