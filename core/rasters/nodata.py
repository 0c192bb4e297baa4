"""Nodata values and fill values: which stored numbers they are, and counting and reporting the fill values.

A *nodata value* is declared, by the raster or by the user. A *fill value* is one that programs commonly write where
they have no data, and is missing among measurements although nothing declares it. `Band.cells` applies both.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from ..feedback import Feedback
from ..kernels.runs import blank_out
from ..parsing import Interval, Number

# What programs write where they have no value. Files often lose the tag that says so.
FILL_VALUES = (-9999, -32767, -32768, -99999, -999999)
FILL_THRESHOLD = 1e20  # So is all from here on, with either sign: the largest floats, infinity, and netCDF's 9.97e36.
FILL_INTERVALS = (*((value, value) for value in FILL_VALUES), (-math.inf, -FILL_THRESHOLD), (FILL_THRESHOLD, math.inf))

_LARGEST_FLOATS = (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max))
_FEW_INTERVALS = 8  # Up to here, comparing with each beats a binary search.

# By value, a number of cells. All huge values of one sign count under the furthest, since there may be millions.
FillCounts = dict[float, int]


def tagged_values(tag: Number | None, dtype: np.dtype) -> list[Interval]:
    """The stored values that a nodata tag stands for, the likeliest first."""
    if tag is None:
        return []
    meant = []
    if dtype.kind == "f":
        # Many programs print the largest float with six digits, and a tag may be rounded past it.
        meant = [math.copysign(limit, tag) for limit in _LARGEST_FLOATS if abs(abs(tag) / limit - 1) < 2e-6]
    return fitted([(value, value) for value in [*meant, tag]], dtype)


class ValueSet:
    """Closed intervals of stored values, compared exactly in the cells' own type. What that cannot hold is dropped."""

    def __init__(self, intervals: Iterable[Interval], dtype: np.dtype) -> None:
        merged: list[Interval] = []
        for low, high in sorted(fitted(intervals, dtype)):
            if merged and low <= merged[-1][1]:
                last_low, last_high = merged.pop()
                merged.append((last_low, max(high, last_high)))
            else:
                merged.append((low, high))
        self.lows = np.array([low for low, _ in merged], dtype)
        self.highs = np.array([high for _, high in merged], dtype)

    def __len__(self) -> int:
        return len(self.lows)

    def contains(self, values: np.ndarray) -> np.ndarray:
        if len(self) > _FEW_INTERVALS:
            index = np.searchsorted(self.lows, values, side="right") - 1
            return (index >= 0) & (values <= self.highs[index])
        found = None
        for low, high in zip(self.lows, self.highs):
            inside = values == low if low == high else (values >= low) & (values <= high)
            found = inside if found is None else found | inside
        return np.zeros(values.shape, bool) if found is None else found


def fitted(intervals: Iterable[Interval], dtype: np.dtype) -> list[Interval]:
    """Each interval as `fit` gives it, without those of which the type holds nothing."""
    parts = (fit(interval, dtype) for interval in intervals)
    return [part for part in parts if part is not None]


def fit(interval: Interval, dtype: np.dtype) -> Interval | None:
    """The part of an interval that a type can hold, with ends of that type; None if there is none."""
    low, high = interval
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            low, high = float(dtype.type(low)), float(dtype.type(high))
        has_overflowed = low == high and math.isinf(low) and low not in interval
        return (low, high) if low <= high and not has_overflowed else None
    limits = np.iinfo(dtype)
    meets_the_type = low <= limits.max and high >= limits.min  # NaN does not.
    if not meets_the_type:
        return None
    low = math.ceil(max(low, limits.min))
    high = math.floor(min(high, limits.max))
    return (low, high) if low <= high else None


def either(masks: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """The union of boolean arrays; None stands for one that is false everywhere."""
    union = None
    for mask in masks:
        if mask is not None and mask.any():
            union = mask if union is None else union | mask
    return union


def merged_fills(all_fills: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """The `fills` of cells that are computed from several others."""
    merged = None
    for fills in all_fills:
        if fills is not None:
            merged = fills if merged is None else np.where(fills != 0, fills, merged)
    return merged


class StoredFills:
    """The fill values as a band stores them. `zero` is how it stores a 0, around which the ordinary values lie."""

    def __init__(self, values: ValueSet, zero: Number) -> None:
        self._values = values
        self._below = max(values.highs[values.highs < zero], default=None)
        self._above = min(values.lows[values.lows >= zero], default=None)

    def cells_among(self, stored: np.ndarray, lowest: Number, missing: np.ndarray | None) -> np.ndarray | None:
        """Those that are not `missing` already; None if there are none. `lowest` is NaN if any stored value is."""
        low = stored <= self._below if self._below is not None and not lowest > self._below else None
        may_be_high = self._above is not None and (math.isnan(lowest) or stored.max() >= self._above)
        is_fill = either([low, stored >= self._above if may_be_high else None])
        if is_fill is not None and missing is not None:
            is_fill = either([is_fill & ~missing])
        if is_fill is None:
            return None
        is_fill[is_fill] = self._values.contains(stored[is_fill])
        return either([is_fill])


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
    return added_counts([dict(zip(values.tolist(), counts.tolist()))])


def added_counts(parts: Iterable[FillCounts]) -> FillCounts:
    """The counts of several tiles together."""
    totals: Counter[float] = Counter()
    for part in parts:
        totals.update(part)
    for sign in (-1, 1):
        if huge := [value for value in totals if sign * value >= FILL_THRESHOLD]:
            totals[max(huge, key=abs)] = sum([totals.pop(value) for value in huge])
    return dict(totals)


def warn_of_fill_values(by_raster: Mapping[str, FillCounts], feedback: Feedback) -> None:
    """One warning for all rasters, which are given by name, of the fill values that a run has taken for missing."""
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
    """A value with just enough digits to be given as a nodata value."""
    if abs(value) < FILL_THRESHOLD:
        return f"{value:.9g}"
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return str(narrow if float(narrow) == value else value)
