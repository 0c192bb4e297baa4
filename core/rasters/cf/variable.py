"""A variable as it is stored: its dimensions, attributes and coordinates, with no convention applied yet."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...parsing import Number

Index = tuple[slice, ...]
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Variable:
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


def packing_in(attributes: Mapping[str, Any]) -> tuple[float, float]:
    """The scale and the offset."""
    scales, offsets = (numbers_in(attributes, key) for key in ("scale_factor", "add_offset"))
    return (scales or [1])[0] or 1, (offsets or [0])[0]


def numbers_in(attributes: Mapping[str, Any], key: str) -> list[Number]:
    """An attribute of any number of numbers, which may stand in text like "0 - 100" or "-9999.f".

    Integers stay integers. A float32 is taken as it is printed, so that a scale of 0.1 is not 0.100000001.
    """
    given = attributes.get(key)
    texts = _NUMBER.findall(" ".join(map(str, np.ravel([] if given is None else given))))
    return [int(text) if text.lstrip("+-").isdigit() else float(text) for text in texts]
