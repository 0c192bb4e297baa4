"""A variable, and what its stored numbers mean: which are missing, and how they are packed (CF, 2.5.1 and 8.1)."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import TerraburnError
from ...parsing import Interval, Number
from ..band import Band
from ..nodata import fitted

RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
_MISSING_KEYS = ("_FillValue", "missing_value", "nodata")
# What the netCDF library puts in cells that were never written. Its manual says to take any byte for a value.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
# NASA's products of reflectance and of vegetation indices state the number to divide by.
_PRODUCTS_THAT_DIVIDE = r"(m[oy]d|vnp|vj\d)(09|13).*"
_UNITS_OF_RATIOS = ("reflectance", "ndvi", "evi", "evi2")
_DIVISORS = (10, 100, 1000, 10_000)
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)", re.IGNORECASE)

Index = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Variable:
    """As it is stored: its dimensions, attributes and coordinates, with no convention applied yet."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attributes: Mapping[str, Any]
    read: Callable[[Index], np.ndarray]
    # The variables that describe this one: its coordinates and grid mapping, or a coordinate's bounds.
    coordinates: Mapping[str, Variable] = field(default_factory=dict)
    # The attributes that xarray has applied already, and under "dtype" the type that the values had before.
    applied: Mapping[str, Any] = field(default_factory=dict)
    is_netcdf: bool = False  # That format fills the cells that were never written, whatever the attributes say.
    is_computed: bool = False  # Its attributes are inherited from a file's variable, and may no longer hold.
    is_bottom_up: bool = False  # Unless it has coordinates, its last row is the top one.

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "iuf"

    def size(self, dim: str) -> int:
        return self.shape[self.dims.index(dim)]

    def text(self, key: str) -> str:
        """An attribute in lower case, to be compared. Empty if there is none."""
        return str(self.attributes.get(key, "")).strip().lower()

    def numbers(self, key: str) -> list[Number]:
        return numbers_in(self.attributes, key)

    @cached_property
    def values(self) -> np.ndarray:
        """All values of a coordinate."""
        return self.values_at((slice(None),) * len(self.dims))

    def values_at(self, index: Index) -> np.ndarray:
        """Some values of a coordinate, which may be packed like any other variable."""
        stored = np.asarray(self.read(index))
        if not self.is_numeric:
            return stored
        fills = self.numbers("_FillValue") + self.numbers("missing_value")
        is_missing = np.isin(stored, [fill for fill in fills if fill])  # Zarr fills with 0 unless it is told otherwise.
        scale, offset = packing_in(self.attributes)
        values = stored if (scale, offset) == (1, 0) else stored.astype(np.float64) * scale + offset
        return np.where(is_missing, np.nan, values) if is_missing.any() else values


def numbers_in(attributes: Mapping[str, Any], key: str) -> list[Number]:
    """An attribute of any number of numbers, which may stand in text like "0 - 100" or "-9999.f".

    Integers stay integers. A float32 is taken as it is printed, so that a scale of 0.1 is not 0.100000001.
    """
    given = attributes.get(key)
    texts = _NUMBER.findall(" ".join(map(str, np.ravel([] if given is None else given))))
    return [int(text) if text.lstrip("+-").isdigit() else float(text) for text in texts]


def as_text(value: object, variable: Variable) -> str:
    """An attribute or a coordinate's value, which may be bytes."""
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError as error:
        raise TerraburnError(
            f"'{variable.name}' has the text {value!r}, which is not UTF-8 as its format demands. "
            "Save the text anew, as with ncatted, or decode it in xarray with str.decode and its encoding."
        ) from error


def packing_in(attributes: Mapping[str, Any]) -> tuple[float, float]:
    """The scale and the offset."""
    scales, offsets = (numbers_in(attributes, key) for key in ("scale_factor", "add_offset"))
    return (scales or [1])[0] or 1, (offsets or [0])[0]


def true_scale(scale: float, offset: float, attributes: Mapping[str, Any]) -> float:
    """The factor that a scale stands for, given the attributes of its variable and its file."""
    if scale not in _DIVISORS or offset:
        return scale
    texts = {key.lower(): str(value).strip().lower() for key, value in attributes.items()}
    divides = texts.get("units") in _UNITS_OF_RATIOS or re.fullmatch(_PRODUCTS_THAT_DIVIDE, texts.get("shortname", ""))
    return 1 / scale if divides else scale


def dtype_of(variable: Variable) -> np.dtype:
    """The classic format has no unsigned types, so an attribute or the valid range says when one is meant."""
    dtype = variable.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TerraburnError(f"'{variable.name}' holds values of the type {dtype}. Convert them to real numbers.")
    if dtype.kind == "f":
        return np.dtype(f"f{max(dtype.itemsize, 4)}")  # Few formats can hold a float16.
    _, highest = _valid_range(variable.attributes)
    reaches_past_a_signed_byte = dtype == np.int8 and isinstance(highest, int) and 127 < highest <= 255
    is_unsigned = dtype.kind != "i" or variable.text("_Unsigned") == "true" or reaches_past_a_signed_byte
    return np.dtype(f"{'u' if is_unsigned else 'i'}{dtype.itemsize}")


def with_missing_values(band: Band, variable: Variable) -> Band:
    """The band, which has the variable's type and scale, with all that the variable declares to be missing."""
    if variable.dtype.kind == "b":  # A comparison may have kept the attributes of what it compared.
        return band
    tags = [tag for key in _MISSING_KEYS for tag in variable.numbers(key)]
    if variable.dtype.kind == "i" and band.dtype.kind == "u":
        tags = [_unsigned(tag, band.dtype) for tag in tags]
    if band.dtype.kind == "f" and any(variable.applied.get(key) is not None for key in _MISSING_KEYS):
        tags.append(math.nan)
    missing = [(tag, tag) for tag in tags if not math.isnan(tag)]
    missing += _never_written(variable, band) + _overlooked_by_xarray(variable, band)
    if not variable.is_computed:
        missing += _out_of_range(variable, band)
    held = [tag for tag in tags if (math.isnan(tag) and band.dtype.kind == "f") or fitted([(tag, tag)], band.dtype)]
    return with_invalid(replace(band, nodata_tag=held[0] if held else None), missing)


def with_invalid(band: Band, invalid: list[Interval]) -> Band:
    """The band with more missing values, in stored units. If it has no nodata value, it gets one of them."""
    held = fitted(invalid, band.dtype)
    if held and band.nodata is None:
        low, high = held[0]
        outermost = max(low, high, key=abs)
        band = replace(band, nodata_tag=outermost if math.isfinite(outermost) else math.nan)
    return replace(band, invalid=tuple(interval for interval in held if interval != (band.nodata, band.nodata)))


def outside_valid_range(attributes: Mapping[str, Any], band: Band) -> list[Interval]:
    """For a band that is read as it is stored, and whose attributes are only text, as in HDF4."""
    low, high = _valid_range(attributes)
    is_of_stored_values = not band.is_scaled or all(math.isinf(end) or end == round(end) for end in (low, high))
    return _beyond(low, high, band.dtype) if low < high and is_of_stored_values else []


def zarrs_missing_value(fill_value: Any, attributes: Mapping[str, Any]) -> Any:
    """What the fill value of an array of version 3 declares to be missing, or None.

    Each array must have one, which is 0 unless it is chosen. Only GDAL, known by its CRS, writes a nodata of 0 there.
    """
    is_chosen = fill_value is not None and (fill_value != 0 or "_CRS" in attributes)
    return fill_value if is_chosen and "_FillValue" not in attributes else None


def _never_written(variable: Variable, band: Band) -> list[Interval]:
    stated = {**variable.attributes, **variable.applied}
    if not variable.is_netcdf or variable.is_computed or stated.get("_FillValue") is not None or "_Unsigned" in stated:
        return []
    fill = _DEFAULT_FILLS.get(_stored_type(variable).str[1:])
    return [] if fill is None else [_as_decoded((fill, fill), variable, band)]


def _overlooked_by_xarray(variable: Variable, band: Band) -> list[Interval]:
    """It makes the values unsigned, but not `missing_value`, which then matches none of them."""
    if str(variable.applied.get("_Unsigned")).lower() != "true":
        return []
    tags = numbers_in(variable.applied, "missing_value")
    unmatched = [_unsigned(tag, _stored_type(variable)) for tag in tags if tag < 0]
    return [_as_decoded((tag, tag), variable, band) for tag in unmatched]


def _out_of_range(variable: Variable, band: Band) -> list[Interval]:
    low, high = _valid_range(variable.attributes)
    stored_type = _stored_type(variable)
    stated = {**variable.attributes, **variable.applied}
    if stored_type.kind != "f" and (band.dtype.kind == "u" or str(stated.get("_Unsigned")).lower() == "true"):
        low, high = (_unsigned(end, stored_type) if variable.dtype.kind != "u" else end for end in (low, high))
    if not low < high or (low, high) == (-math.inf, math.inf):
        return []
    if _is_in_real_units((low, high), stated, stored_type):
        scale, offset = packing_in(stated)
        low, high = sorted(float(np.rint((end - offset) / scale)) for end in (low, high))
    low, high = _as_decoded((low, high), variable, band)
    return _beyond(low, high, band.dtype)


def _is_in_real_units(valid: Interval, stated: Mapping[str, Any], stored_type: np.dtype) -> bool:
    """A range is of the stored values, but netCDF's manual lets floats on packed integers be real ones, as NCEP's are.

    Whole numbers are taken so only if the packing can reach them, and rioxarray has not made floats of them.
    """
    ends = [end for end in valid if math.isfinite(end)]
    if stored_type.kind == "f" or packing_in(stated) == (1, 0) or not any(isinstance(end, float) for end in ends):
        return False
    limits = np.iinfo(f"u{stored_type.itemsize}" if str(stated.get("_Unsigned")).lower() == "true" else stored_type)
    if not all(end == round(end) and limits.min <= end <= limits.max for end in ends):
        return True
    scale, offset = packing_in(stated)
    is_within_reach = all(limits.min - 1 <= (end - offset) / scale <= limits.max + 1 for end in ends)
    return is_within_reach and "rasterio_dtype" not in stated


def _beyond(low: Number, high: Number, dtype: np.dtype) -> list[Interval]:
    """The values of a type that are not from `low` to `high`."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            below, above = np.nextafter(np.array([low, high], dtype), np.array([-np.inf, np.inf], dtype)).tolist()
    else:
        below = math.ceil(low) - 1 if math.isfinite(low) else low
        above = math.floor(high) + 1 if math.isfinite(high) else high
    return [(start, end) for start, end in ((above, math.inf), (-math.inf, below)) if start < end]


def _as_decoded(stored: Interval, variable: Variable, band: Band) -> Interval:
    """Values of the file as xarray has unpacked them. Half a step on each side makes up for its rounding."""
    if not {"scale_factor", "add_offset"} & set(variable.applied) or band.dtype.kind != "f":
        return stored
    scale, offset = packing_in(variable.applied)
    margin = 0.5 if _stored_type(variable).kind != "f" else 0
    low, high = sorted(end * scale + offset for end in (stored[0] - margin, stored[1] + margin))
    return low, high


def _valid_range(attributes: Mapping[str, Any]) -> Interval:
    both = numbers_in(attributes, "valid_range")
    if len(both) == 2:
        return both[0], both[1]
    low, high = numbers_in(attributes, "valid_min"), numbers_in(attributes, "valid_max")
    return (low or [-math.inf])[0], (high or [math.inf])[0]


def _stored_type(variable: Variable) -> np.dtype:
    return np.dtype(variable.applied.get("dtype", variable.dtype))


def _unsigned(number: Number, dtype: np.dtype) -> Number:
    return number + 2 ** (8 * dtype.itemsize) if isinstance(number, int) and number < 0 else number
