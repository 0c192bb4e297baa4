"""Telling the user of the fill values that a run has taken for missing. `Band` says which values those are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from ..feedback import Feedback
from ..kernels.runs import blank_out
from ..rasters.band import HUGE

# By value, a number of cells. All huge values of one sign count under the furthest, since there may be millions.
FillCounts = dict[float, int]


def fill_counts_under(all_runs: Iterable[np.ndarray], fills: np.ndarray | None) -> FillCounts:
    """Of the cells under any of the runs, each once. `fills` are those of the window's `Cells`."""
    if fills is None:
        return {}
    marks = np.zeros(fills.shape, np.float32)
    for runs in all_runs:
        blank_out(marks, runs)
    return fill_counts(fills[np.isnan(marks)])


def fill_counts(fills: np.ndarray) -> FillCounts:
    """Of some of the `fills` of `Cells`."""
    values, counts = np.unique(fills[fills != 0], return_counts=True)
    return added([dict(zip(values.tolist(), counts.tolist()))])


def added(parts: Iterable[FillCounts]) -> FillCounts:
    totals: Counter[float] = Counter()
    for part in parts:
        totals.update(part)
    for sign in (-1, 1):
        if huge := [value for value in totals if sign * value >= HUGE]:
            totals[max(huge, key=abs)] = sum([totals.pop(value) for value in huge])
    return dict(totals)


def warn_of_fill_values(by_raster: Mapping[str, FillCounts], feedback: Feedback) -> None:
    """One warning for all rasters, which are given by name."""
    clauses = [
        f"{count:,} cell(s) of {spelled(value)} in '{name}'"
        for name, counts in by_raster.items()
        for value, count in sorted(counts.items(), reverse=True)
    ]
    if clauses:
        feedback.warn(
            f"{' and '.join(clauses)} count as missing, since files use that value for no data, although it is not "
            "declared so here. If it is a true number, turn on KEEP_FILL_VALUES."
        )


def spelled(value: float) -> str:
    """With just enough digits to be given as a nodata value."""
    if abs(value) < HUGE:
        return f"{value:.9g}"
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return str(narrow if float(narrow) == value else value)
