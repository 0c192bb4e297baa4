"""The bands of a variable, and the names of its classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import TerraburnError
from ..band import Band
from ..source import Category
from .axes import Axes
from .packing import dtype_of, true_scale, with_missing_values
from .positions import Position, as_text, positions_of
from .variable import Variable, packing_in


def bands_of(
    variable: Variable, axes: Axes, numbers: Sequence[int], nodata: float | None, fills_are_missing: bool
) -> list[Band]:
    """The bands with these numbers, counted from 1. `nodata` is one more missing value."""
    count = axes.band_count
    dtype = dtype_of(variable)
    scales = _numbers_by_band(variable, count, "scale_factor", "scales") or [_correction(variable)] * count
    offsets = _numbers_by_band(variable, count, "add_offset", "offsets") or [0.0] * count
    units = _by_band(variable, count, "units") or [""] * count
    positions = _named_by_rioxarray(variable, axes) or positions_of(variable, axes.others)
    also_missing = () if nodata is None else ((nodata, nodata),)

    @cache
    def packed_as(scale: float, offset: float) -> Band:
        scale = true_scale(scale, offset, variable.attributes)
        band = Band(1, dtype, scale, offset, also_missing=also_missing, fills_are_missing=fills_are_missing)
        return with_missing_values(band, variable)

    def band(number: int) -> Band:
        packed = packed_as(scales[number - 1] or 1.0, offsets[number - 1])
        time, text = positions[number - 1]
        return replace(packed, number=number, unit=str(units[number - 1] or ""), description=text, time=time)

    return [band(number) for number in numbers]


def categories_of(variable: Variable) -> list[Category]:
    """From CF's flags (section 3.5). With `flag_masks` they are bits, which name no single value."""
    meanings = variable.attributes.get("flag_meanings", [])
    names = [as_text(one, variable) for one in np.ravel(meanings).tolist()]
    names = names[0].split() if len(names) == 1 else names
    if not names or "flag_masks" in variable.attributes:
        return []
    values = variable.numbers("flag_values")
    if len(values) != len(names):  # Then there is no telling which name belongs to which value.
        return []
    if dtype_of(variable).kind == "u":
        values = [value % 2 ** (8 * variable.dtype.itemsize) for value in values]
    return sorted(Category(value, value, text) for value, text in zip(values, names))


def _correction(variable: Variable) -> float:
    """The scale that is left to apply if xarray has multiplied by a number to divide by."""
    scale, offset = packing_in(variable.applied)
    return true_scale(scale, offset, variable.attributes) / scale


def _numbers_by_band(variable: Variable, count: int, key_for_all: str, key_for_each: str) -> list[float]:
    """Empty if the variable has neither attribute."""
    key = key_for_each if key_for_each in variable.attributes else key_for_all
    numbers = variable.numbers(key)
    if variable.attributes.get(key) is None or variable.dtype.kind == "b":
        return []
    picked = _picked(variable, count, numbers)
    if not picked:
        raise TerraburnError(
            f"The attribute {key} of '{variable.name}' has {len(numbers)} numbers, and not one a band. Correct it."
        )
    return [float(number) for number in picked]


def _by_band(variable: Variable, count: int, key: str) -> list[Any]:
    items = np.ravel(variable.attributes.get(key, [])).tolist()
    # These only describe, so a byte that is not UTF-8, as in the degree sign of an old file, is shown by its number.
    texts = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else item for item in items]
    return _picked(variable, count, texts)


def _picked(variable: Variable, count: int, items: list[Any]) -> list[Any]:
    """An attribute's item for each band; empty if that is unknown.

    rioxarray lists an item for every band of the file, and after a selection only `band` tells which are left.
    """
    if len(items) == 1:
        return items * count
    numbers = _band_numbers(variable)
    if len(numbers) == count and all(1 <= number <= len(items) for number in numbers):
        return [items[number - 1] for number in numbers]
    return items if len(items) == count else []


def _band_numbers(variable: Variable) -> list[int]:
    coordinate = variable.coordinates.get("band")
    return np.ravel(coordinate.values).tolist() if coordinate and coordinate.dtype.kind in "iu" else []


def _named_by_rioxarray(variable: Variable, axes: Axes) -> list[Position]:
    """It only numbers the bands, and keeps their descriptions in an attribute. Empty for any other variable."""
    numbers = _band_numbers(variable)
    if axes.others != ["band"] or not numbers:
        return []
    if not isinstance(variable.attributes.get("long_name"), str) and (
        names := _by_band(variable, len(numbers), "long_name")
    ):
        texts = [str(name or "") for name in names]
    else:
        texts = [""] * len(numbers) if numbers == list(range(1, len(numbers) + 1)) else list(map(str, numbers))
    return [Position(position.time, text) for position, text in zip(positions_of(variable, ["band"]), texts)]
