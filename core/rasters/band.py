"""What a band's stored numbers mean: nodata, fill values, scale and offset."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..feedback import Feedback
from ..kernels.runs import blank_out
from ..parameters import Interval, Number

## A set of cell values, compared exactly in the cells' own type.


FEW_INTERVALS = 8  # Up to here, comparing with each beats a binary search.


class ValueSet:
    """Closed intervals of stored values. Those that the type cannot hold are dropped."""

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
        if len(self) > FEW_INTERVALS:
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


## What a band's stored numbers mean: which are missing, and their real units.


_LARGEST_FLOATS = (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max))

# What programs write where they have no value. Files often lose the tag that says so.
FILL_VALUES = (-9999, -32767, -32768, -99999, -999999)
HUGE = 1e20  # So is all from here on, with either sign: the largest floats, infinity, and netCDF's 9.97e36.


class Cells(NamedTuple):
    """A window of one band."""

    stored: np.ndarray
    missing: np.ndarray | None  # None when no cell is.
    masked: np.ndarray | None  # The part of `missing` that comes from a mask or alpha band.
    # The real value of each cell that is missing only for being a fill value, and 0 in the others; None if none is.
    fills: np.ndarray | None = None


class _StoredFills(NamedTuple):
    """The fill values as a band stores them."""

    values: ValueSet
    below: Number | None  # The one next below the ordinary values.
    above: Number | None


@dataclass(frozen=True)
class Band:
    """A cell's real value is its stored one times `scale`, plus `offset`."""

    number: int  # In its raster, from 1.
    dtype: np.dtype
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    description: str = ""
    nodata_tag: Number | None = None  # The stored value that the raster declares to be missing.
    also_missing: tuple[Interval, ...] = ()  # What the user adds to that, in real units.
    invalid: tuple[Interval, ...] = ()  # Further stored values that it declares missing. They are read as its nodata.
    is_masked: bool = False  # Whether a mask or alpha band marks missing cells too.
    time: datetime | None = None  # When its values hold, without a time zone.
    fills_are_missing: bool = False  # Whether fill values are missing although the raster does not declare them.
    is_colour: bool = False  # Whether it is the red, the green or the blue of a picture.

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @cached_property
    def nodata(self) -> Number | None:
        """The tag as the band's type holds it; None if there is no tag, or the type cannot hold it."""
        if self.nodata_tag is not None and self.dtype.kind == "f" and math.isnan(self.nodata_tag):
            return math.nan
        tagged = self._tagged_values()
        return tagged[0][0] if tagged else None

    @cached_property
    def missing_values(self) -> ValueSet:
        """The stored values that are missing, apart from NaN."""
        added = [self.stored_interval(interval) for interval in self.also_missing]
        return self._set_of(self._tagged_values() + added)

    def cells(self, stored: np.ndarray, masked: np.ndarray | None = None) -> Cells:
        """Find the missing cells among stored ones, which must be of the band's `buffer_type`.

        Invalid ones become the nodata value in place, since a copy of the raster can have only that one.
        """
        if self.invalid:
            np.putmask(stored, self.invalid_values.contains(stored), stored.dtype.type(self.nodata))
        # Most windows have no missing cell, and this one pass shows it, since nodata is usually below all values.
        is_float = self.dtype.kind == "f"
        fills = self._stored_fills if stored.size else None
        lowest = stored.min() if fills or (is_float and stored.size) else -np.inf
        not_a_number = np.isnan(stored) if is_float and np.isnan(lowest) else None
        may_be_tagged = len(self.missing_values) > 0 and not lowest > self.missing_values.highs[-1]
        tagged = self.missing_values.contains(stored) if may_be_tagged else None
        missing = either([masked, not_a_number, tagged])
        is_fill = _fill_cells(stored, fills, lowest, missing) if fills else None
        if is_fill is None:
            return Cells(stored, missing, masked)
        return Cells(stored, either([missing, is_fill]), masked, np.where(is_fill, self.real(stored), 0))

    def values(self, cells: Cells) -> np.ndarray:
        """Real units with NaN for missing, as float32 where that loses nothing. May be `cells.stored` itself."""
        is_narrow = not self.is_scaled and np.can_cast(self.dtype, np.float32)
        float_type = np.float32 if is_narrow else np.float64
        values = self.real(cells.stored).astype(float_type, copy=False)
        if cells.missing is None:
            return values
        return np.where(cells.missing, float_type(np.nan), values)

    def real(self, stored: np.ndarray) -> np.ndarray:
        if not self.is_scaled:
            return stored
        return stored.astype(np.float64) * self.scale + self.offset

    def stored_number(self, value: Number) -> Number:
        """A parameter in stored units, freed of the rounding that undoing the scale brings."""
        if not self.is_scaled:
            return value
        stored = (value - self.offset) / self.scale
        is_whole = math.isfinite(stored) and abs(stored - round(stored)) < 1e-6
        return round(stored) if is_whole else stored

    def stored_interval(self, interval: Interval) -> Interval:
        low, high = sorted(self.stored_number(end) for end in interval)  # A negative scale swaps the ends.
        return low, high

    def value_set(self, intervals: Iterable[Interval]) -> ValueSet:
        """The stored values that lie in intervals of real units."""
        return self._set_of(self.stored_interval(interval) for interval in intervals)

    @cached_property
    def invalid_values(self) -> ValueSet:
        return self._set_of(self.invalid)

    @cached_property
    def _stored_fills(self) -> _StoredFills | None:
        return _fills_stored_as(self.dtype, self.scale, self.offset) if self.fills_are_missing else None

    def _set_of(self, stored: Iterable[Interval]) -> ValueSet:
        return ValueSet(fitted(stored, self.dtype), buffer_type(self.dtype))

    def _tagged_values(self) -> list[Interval]:
        """The stored values that the tag stands for, the likeliest first."""
        tag = self.nodata_tag
        if tag is None:
            return []
        meant = []
        if self.dtype.kind == "f":
            # Many programs print the largest float with six digits, and a tag may be rounded past it.
            meant = [math.copysign(limit, tag) for limit in _LARGEST_FLOATS if abs(abs(tag) / limit - 1) < 2e-6]
        return fitted([(value, value) for value in [*meant, tag]], self.dtype)


@lru_cache(maxsize=64)  # The bands of a series are many, and all alike.
def _fills_stored_as(dtype: np.dtype, scale: float, offset: float) -> _StoredFills | None:
    """None if such a band can hold none."""
    band = Band(1, dtype, scale, offset)
    fills = band.value_set([*((value, value) for value in FILL_VALUES), (-math.inf, -HUGE), (HUGE, math.inf)])
    zero = band.stored_number(0)
    below = max(fills.highs[fills.highs < zero], default=None)
    above = min(fills.lows[fills.lows >= zero], default=None)
    return _StoredFills(fills, below, above) if len(fills) else None


def _fill_cells(
    stored: np.ndarray, fills: _StoredFills, lowest: Number, missing: np.ndarray | None
) -> np.ndarray | None:
    """Those that are not `missing` already; None if there are none. `lowest` is NaN if any stored value is."""
    low = stored <= fills.below if fills.below is not None and not lowest > fills.below else None
    may_be_high = fills.above is not None and (math.isnan(lowest) or stored.max() >= fills.above)
    is_fill = either([low, stored >= fills.above if may_be_high else None])
    if is_fill is not None and missing is not None:
        is_fill = either([is_fill & ~missing])
    if is_fill is None:
        return None
    is_fill[is_fill] = fills.values.contains(stored[is_fill])
    return either([is_fill])


def buffer_type(dtype: np.dtype) -> np.dtype:
    """The type that cells have in memory: numba has no float16."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def either(masks: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """The union of boolean arrays; None stands for one that is false everywhere."""
    union = None
    for mask in masks:
        if mask is not None and mask.any():
            union = mask if union is None else union | mask
    return union


## Telling the user of the fill values that a run has taken for missing. `Band` says which values those are.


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
