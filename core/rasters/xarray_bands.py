"""The bands of a DataArray, and the names of its classes.

Decoding moves `_FillValue` and `scale_factor` from an array's attributes to its encoding. So those among the attributes
are still to be applied, and those in the encoding are not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import TerraburnError
from ..parsing import Number
from .band import Band
from .source import Category
from .xarray_axes import Axes

if TYPE_CHECKING:
    from xarray import DataArray

_NODATA_KEYS = ("_FillValue", "missing_value", "nodata")


def bands_of(
    array: DataArray, axes: Axes, numbers: Sequence[int], nodata: float | None, fills_are_missing: bool, name: str
) -> list[Band]:
    """The bands with these numbers, counted from 1. `nodata` is one more missing value."""
    count = axes.size(axes.band)
    dtype = _dtype(array, name)
    tags = _nodata_tags(array, dtype, name)
    scales = _numbers_by_band(array, count, name, "scale_factor", "scales") or [1.0] * count
    offsets = _numbers_by_band(array, count, name, "add_offset", "offsets") or [0.0] * count
    units = _by_band(array, count, "units") or [""] * count
    times = _times(array, axes)
    descriptions = [""] * count if times else _descriptions(array, axes)

    def band(number: int) -> Band:
        scale, offset = scales[number - 1] or 1.0, offsets[number - 1]
        also_missing = [tag if (scale, offset) == (1, 0) else tag * scale + offset for tag in tags[1:]]
        also_missing += [] if nodata is None else [nodata]
        return Band(
            number,
            dtype,
            scale,
            offset,
            unit=str(units[number - 1]),
            description=descriptions[number - 1],
            nodata_tag=tags[0] if tags else None,
            also_missing=tuple((value, value) for value in also_missing if not math.isnan(value)),
            time=times[number - 1] if times else None,
            fills_are_missing=fills_are_missing,
        )

    return [band(number) for number in numbers]


def categories_of(array: DataArray, name: str) -> list[Category]:
    """From CF's flags. With `flag_masks` they are bits, which name no single value."""
    meanings = array.attrs.get("flag_meanings", [])
    names = meanings.split() if isinstance(meanings, str) else list(meanings)
    if not names or "flag_masks" in array.attrs:
        return []
    values = _numbers(array, "flag_values", name)
    if len(values) != len(names):  # Then there is no telling which name belongs to which value.
        return []
    return sorted(Category(value, value, str(text)) for value, text in zip(values, names))


def _dtype(array: DataArray, name: str) -> np.dtype:
    dtype = array.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TerraburnError(f"'{name}' holds values of the type {dtype}. Convert them to real numbers with astype.")
    is_unsigned = dtype.kind == "b" or (dtype.kind == "i" and str(array.attrs.get("_Unsigned")).lower() == "true")
    if dtype.kind == "f":
        return np.dtype(f"f{max(dtype.itemsize, 4)}")  # Few formats can hold a float16.
    return np.dtype(f"{'u' if is_unsigned else dtype.kind}{dtype.itemsize}")


def _nodata_tags(array: DataArray, dtype: np.dtype, name: str) -> list[Number]:
    """The stored values that are declared missing."""
    if array.dtype.kind == "b":  # A comparison may have kept the attributes of what it compared.
        return []
    tags = [tag for key in _NODATA_KEYS for tag in _numbers(array, key, name)]
    if array.dtype.kind == "i" and dtype.kind == "u":
        tags = [tag + 2 ** (8 * dtype.itemsize) if tag < 0 else tag for tag in tags]
    is_decoded = dtype.kind == "f" and any(array.encoding.get(key) is not None for key in _NODATA_KEYS)
    return list(dict.fromkeys(tags)) or ([math.nan] if is_decoded else [])


def _numbers(array: DataArray, key: str, name: str) -> list[Number]:
    """An attribute of any number of numbers, which may be written as text."""
    given = array.attrs.get(key)
    if given is None:
        return []
    items = given.replace(",", " ").split() if isinstance(given, str) else np.ravel(given).tolist()
    try:
        return [item if isinstance(item, int) else float(item) for item in items]
    except (TypeError, ValueError) as error:
        raise TerraburnError(f"The attribute {key} of '{name}' is {given!r}, not a number. Correct it.") from error


def _numbers_by_band(array: DataArray, count: int, name: str, key_for_all: str, key_for_each: str) -> list[float]:
    """Empty if the array has neither attribute."""
    key = key_for_each if key_for_each in array.attrs else key_for_all
    numbers = _numbers(array, key, name)
    if not numbers or array.dtype.kind == "b":
        return []
    picked = _picked(array, count, numbers)
    if not picked:
        raise TerraburnError(f"The attribute {key} of '{name}' has {len(numbers)} numbers, not {count}. Correct it.")
    return [float(number) for number in picked]


def _by_band(array: DataArray, count: int, key: str) -> list[Any]:
    return _picked(array, count, np.ravel(array.attrs.get(key) or []).tolist())


def _picked(array: DataArray, count: int, items: list[Any]) -> list[Any]:
    """An attribute's item for each band; empty if that is unknown.

    rioxarray lists an item for every band of the file, and after a selection only `band` tells which are left.
    """
    if len(items) == 1:
        return items * count
    numbers = np.ravel(array.coords["band"].values).tolist() if "band" in array.coords else []
    if len(numbers) == count and all(isinstance(number, int) and 1 <= number <= len(items) for number in numbers):
        return [items[number - 1] for number in numbers]
    return items if len(items) == count else []


def _times(array: DataArray, axes: Axes) -> list[datetime]:
    """Empty unless every band has a time that the usual calendar has too. A single band's may be a scalar."""
    if axes.size(axes.band) > 1:
        candidates = [array.coords[axes.band]] if axes.band in array.coords else []
    else:
        candidates = [coordinate for coordinate in array.coords.values() if coordinate.size == 1]
        candidates.sort(key=lambda coordinate: coordinate.name not in (axes.band, "time"))
    for coordinate in candidates:
        values = np.ravel(coordinate.to_numpy())
        moments = values.astype("M8[us]").tolist() if values.dtype.kind == "M" else values.tolist()
        try:
            return [_as_datetime(moment) for moment in moments]
        except (AttributeError, ValueError):  # They are no times, or one is a day like 30 February.
            continue
    return []


def _as_datetime(moment: Any) -> datetime:
    """From a datetime of Python, pandas or cftime."""
    if moment.tzinfo:
        moment = moment.astimezone(timezone.utc)
    return datetime(
        moment.year, moment.month, moment.day, moment.hour, moment.minute, moment.second, moment.microsecond
    )


def _descriptions(array: DataArray, axes: Axes) -> list[str]:
    count = axes.size(axes.band)
    if axes.band not in array.coords:
        return [""] * count
    labels = array.coords[axes.band].values
    if axes.band != "band" or labels.dtype.kind not in "iu":
        return [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels]
    # rioxarray only numbers the bands, and keeps their descriptions in an attribute.
    if not isinstance(array.attrs.get("long_name"), str) and (names := _by_band(array, count, "long_name")):
        return [str(text or "") for text in names]
    return [""] * count if labels.tolist() == list(range(1, count + 1)) else [str(label) for label in labels]
