"""What a band's stored numbers mean: which are missing, and their real units."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..parsing import Interval, Number
from .valueset import ValueSet, fit

_FLOAT_LIMITS = (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max))


class Cells(NamedTuple):
    stored: np.ndarray
    missing: np.ndarray | None  # None when no cell is.
    masked: np.ndarray | None  # The part of `missing` that comes from a mask or alpha band.


def gdal_type(dtype: np.dtype) -> int:
    return int(gdal.GetDataTypeByName("Byte" if dtype == np.uint8 else dtype.name))


def buffer_type(dtype: np.dtype) -> np.dtype:
    """The type that cells have in memory: numba has no float16."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


class Band:
    def __init__(self, dataset: gdal.Dataset, number: int, use_nodata: bool, also_missing: Sequence[Interval]) -> None:
        band = dataset.GetRasterBand(number)
        type_name = gdal.GetDataTypeName(band.DataType)
        if gdal.DataTypeIsComplex(band.DataType):
            raise TerraburnError(
                f"Band {number} of '{dataset.GetDescription()}' holds complex numbers ({type_name}), which have no "
                "order. Extract the real part or the amplitude first."
            )
        self.number = number
        self.dtype = np.dtype("uint8" if type_name == "Byte" else type_name.lower())
        self.scale: float = band.GetScale() or 1.0
        self.offset: float = band.GetOffset() or 0.0
        self.unit: str = band.GetUnitType()
        self.description: str = band.GetDescription()
        self.block_shape: tuple[int, int] = tuple(band.GetBlockSize()[::-1])

        tag = band.GetNoDataValue()
        tagged = _nodata_intervals(tag, self.dtype) if use_nodata and tag is not None else []
        self.nodata: Number | None = tagged[0][0] if tagged else None
        if use_nodata and self.dtype.kind == "f" and tag is not None and math.isnan(tag):
            self.nodata = math.nan
        self.missing_values = self._set(tagged + [self.stored_interval(interval) for interval in also_missing])
        # What GDAL puts where a sparse file or a mosaic has no data.
        gap = fit((tag, tag), self.dtype) if tag is not None else (0, 0)
        self.gaps_are_missing = (
            self.dtype.kind == "f" and tag is not None and math.isnan(tag)
            if gap is None
            else bool(self.missing_values.contains(np.array([gap[0]], buffer_type(self.dtype)))[0])
        )

        # GDAL's mask ignores an alpha band beside a nodata value or of a float type, so alpha is read directly.
        flags = band.GetMaskFlags()
        self.has_mask = not flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA) and flags != gdal.GMF_NODATA
        last = dataset.RasterCount
        is_alpha = last != number and dataset.GetRasterBand(last).GetColorInterpretation() == gdal.GCI_AlphaBand
        self.alpha: int | None = last if is_alpha else None

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def is_masked(self) -> bool:
        return self.has_mask or self.alpha is not None

    def read(self, dataset: gdal.Dataset, window: tuple[int, int, int, int]) -> Cells:
        band = dataset.GetRasterBand(self.number)
        stored = band.ReadAsArray(*window, buf_obj=np.empty((window[3], window[2]), buffer_type(self.dtype)))
        masks = [band.GetMaskBand()] if self.has_mask else []
        masks += [dataset.GetRasterBand(self.alpha)] if self.alpha else []
        masked = either(mask.ReadAsArray(*window) == 0 for mask in masks)
        not_a_number = np.isnan(stored) if self.dtype.kind == "f" else None
        tagged = self.missing_values.contains(stored) if len(self.missing_values) else None
        return Cells(stored, either([masked, not_a_number, tagged]), masked)

    def values(self, cells: Cells) -> np.ndarray:
        """Real units with NaN for missing, as float32 where that loses nothing. May be `cells.stored` itself."""
        narrow = not self.is_scaled and np.can_cast(self.dtype, np.float32)
        values = self.real(cells.stored).astype(np.float32 if narrow else np.float64, copy=False)
        return values if cells.missing is None else np.where(cells.missing, values.dtype.type(np.nan), values)

    def real(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(np.float64) * self.scale + self.offset if self.is_scaled else stored

    def stored_number(self, value: Number) -> Number:
        """A parameter in stored units, freed of the rounding that undoing the scale brings."""
        if not self.is_scaled or math.isinf(value):
            return value
        stored = (value - self.offset) / self.scale
        return round(stored) if abs(stored - round(stored)) < 1e-6 else stored

    def stored_interval(self, interval: Interval) -> Interval:
        low, high = sorted(self.stored_number(end) for end in interval)
        return low, high

    def value_set(self, intervals: Iterable[Interval]) -> ValueSet:
        """The stored values that lie in intervals of real units."""
        return self._set(self.stored_interval(interval) for interval in intervals)

    def _set(self, intervals: Iterable[Interval]) -> ValueSet:
        return ValueSet(filter(None, (fit(interval, self.dtype) for interval in intervals)), buffer_type(self.dtype))


def either(masks: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """The union of boolean arrays; None stands for one that is false everywhere."""
    union = None
    for mask in masks:
        if mask is not None and mask.any():
            union = mask if union is None else union | mask
    return union


def _nodata_intervals(tag: Number, dtype: np.dtype) -> list[Interval]:
    """The values that a nodata tag stands for; none if the type cannot hold it."""
    meant = [tag]
    if dtype.kind == "f":
        # Many programs print the largest float with six digits, and a tag may be rounded past it.
        meant = [math.copysign(limit, tag) for limit in _FLOAT_LIMITS if abs(abs(tag) / limit - 1) < 2e-6] + meant
    return list(filter(None, (fit((value, value), dtype) for value in meant)))
