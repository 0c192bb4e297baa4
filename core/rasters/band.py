"""One band of a raster, whatever holds it: its type, its scale and offset, and which of its cells are missing."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError, some_of
from ..parsing import Interval, Number
from .nodata import (
    FILL_INTERVALS,
    StoredFills,
    ValueSet,
    either,
    fitted,
    tagged_values,
)

_MOST_NAMED = 20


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
    date: str = ""  # In a series or of a period, its time as briefly as it is known, like 2010-05.
    date_count: int = 0  # Of a period, how many dates it holds.
    layer: int | None = None  # Bands of one layer share their blocks. It is given if their numbers do not tell that.
    held_as: Band | None = None  # If its cells are taken from a band that rounds them more, the type and scale of that.

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @cached_property
    def nodata(self) -> Number | None:
        """The tag as the band's type holds it; None if there is no tag, or the type cannot hold it."""
        if self.nodata_tag is not None and self.dtype.kind == "f" and math.isnan(self.nodata_tag):
            return math.nan
        tagged = tagged_values(self.nodata_tag, self.dtype)
        return tagged[0][0] if tagged else None

    @cached_property
    def missing_values(self) -> ValueSet:
        """The stored values that are missing, apart from NaN."""
        also_missing = [self.stored_interval(interval) for interval in self.also_missing]
        return self._set_of(tagged_values(self.nodata_tag, self.dtype) + also_missing)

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
        is_fill = fills.cells_among(stored, lowest, missing) if fills else None
        if is_fill is None:
            return Cells(stored, missing, masked)
        return Cells(stored, either([missing, is_fill]), masked, np.where(is_fill, self.real(stored), 0))

    @cached_property
    def value_type(self) -> np.dtype:
        """float32 where that loses nothing of the real values, and else float64."""
        is_narrow = not self.is_scaled and np.can_cast(self.dtype, np.float32)
        return np.dtype(np.float32 if is_narrow else np.float64)

    def values(self, cells: Cells) -> np.ndarray:
        """Real units with NaN for missing, in the `value_type`. May be `cells.stored` itself."""
        values = self.real(cells.stored).astype(self.value_type, copy=False)
        if cells.missing is None:
            return values
        return np.where(cells.missing, self.value_type.type(np.nan), values)

    def real(self, stored: np.ndarray) -> np.ndarray:
        if not self.is_scaled:
            return stored
        return stored.astype(np.float64) * self.scale + self.offset

    def stored_number(self, value: Number) -> Number:
        """A parameter in stored units, freed of the rounding that undoing the scale brings."""
        if self.held_as:
            return self.held_as.as_held(np.array([value], np.float64)).item()
        if not self.is_scaled:
            return value
        stored = (value - self.offset) / self.scale
        is_whole = math.isfinite(stored) and abs(stored - round(stored)) < 1e-6
        return round(stored) if is_whole else stored

    def as_held(self, values: np.ndarray) -> np.ndarray:
        """Real values, rounded as the band's cells are, so that a cell of 0.7 equals the number 0.7. As float64."""
        stored = np.array([self.stored_number(value) for value in values.tolist()], np.float64)
        if self.dtype.kind == "f":
            with np.errstate(over="ignore"):
                stored = stored.astype(self.dtype).astype(np.float64)
        return self.real(stored)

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
    def _stored_fills(self) -> StoredFills | None:
        return _fills_stored_as(self.dtype, self.scale, self.offset) if self.fills_are_missing else None

    def _set_of(self, stored: Iterable[Interval]) -> ValueSet:
        return _value_set(tuple(stored), self.dtype)


class Cells(NamedTuple):
    """A window of one band."""

    stored: np.ndarray
    missing: np.ndarray | None  # None when no cell is.
    masked: np.ndarray | None  # The part of `missing` that comes from a mask or alpha band.
    # The real value of each cell that is missing only for being a fill value, and 0 in the others; None if none is.
    fills: np.ndarray | None = None
    incomplete: np.ndarray | None = None  # The cells whose sum over a period lacks some dates; None if there are none.


def places_in_dates(bands: Sequence[Band]) -> list[int]:
    """For each band, how many of those before it have the same time. One without a time counts as alone."""
    earlier: Counter[datetime | None] = Counter()
    places = []
    for band in bands:
        places.append(earlier[band.time] if band.time else 0)
        earlier[band.time] += 1
    return places


def numbers_in_dates(bands: Sequence[Band]) -> list[int]:
    """The number of each band: within its date if dates have several, and else among all."""
    in_dates = places_in_dates(bands)
    return [place + 1 for place in (in_dates if max(in_dates) else range(len(bands)))]


def common_description(bands: Iterable[Band]) -> str:
    """For a band that is computed from these. One of B04 and B08 is neither."""
    descriptions = {band.description for band in bands} - {""}
    return descriptions.pop() if len(descriptions) == 1 else ""


def places_described(name: str, bands: Sequence[Band], description: str) -> list[int]:
    """Those of the bands of the raster `name` that have a description, or in a series a date. Case does not matter."""
    wanted = description.strip().lower()
    places = [
        place for place, band in enumerate(bands) if wanted in (band.description.strip().lower(), band.date.lower())
    ]
    if not places or not wanted:
        known = list(dict.fromkeys(text for band in bands if (text := band.description or band.date)))
        listed = some_of(known, _MOST_NAMED)
        cure = f"Choose from: {listed}." if known else "Its bands have no descriptions, so give a number."
        raise TerraburnError(f"'{name}' has no band '{description}'. {cure}")
    return places


@lru_cache(maxsize=64)  # The bands of a series are many, and all alike.
def _value_set(stored: tuple[Interval, ...], dtype: np.dtype) -> ValueSet:
    return ValueSet(fitted(stored, dtype), buffer_type(dtype))


@lru_cache(maxsize=64)
def _fills_stored_as(dtype: np.dtype, scale: float, offset: float) -> StoredFills | None:
    """None if such a band can hold none."""
    band = Band(1, dtype, scale, offset)
    values = band.value_set(FILL_INTERVALS)
    return StoredFills(values, zero=band.stored_number(0)) if len(values) else None


def buffer_type(dtype: np.dtype) -> np.dtype:
    """The type that cells have in memory: numba has no float16."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype
