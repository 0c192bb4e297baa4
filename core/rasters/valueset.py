"""A set of cell values, compared exactly in the cells' own type."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from ..parsing import Interval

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
