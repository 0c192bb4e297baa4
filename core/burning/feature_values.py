"""The numbers that may differ from feature to feature: the burn value or the offset, and the width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Union

import numpy as np

from ..errors import TerraburnError
from ..features.source import Features, FeatureSource, find_field
from ..parsing import is_empty, number
from ..tables.columns import nulls, python_values
from .methods.method import Method, Parameter
from .options import FeatureBurnOptions

FeatureValue = Union[float, str, Sequence[object], np.ndarray]


class FeatureValues:
    """Picklable."""

    def __init__(self, source: FeatureSource, method: Method, options: FeatureBurnOptions) -> None:
        name = method.amount.name
        amount = options.burn_value if method.amount is Parameter.BURN_VALUE else options.offset
        if is_empty(amount):
            raise TerraburnError(
                f"METHOD '{method.name}' needs {name}: a number, or a field or expression that gives one."
            )
        self.amount = PerFeature(source, name, amount)
        self.width = PerFeature(source, "WIDTH", options.width, lowest=0)

    @property
    def fields(self) -> list[str]:
        """Those that must be read."""
        return [one.field for one in (self.amount, self.width) if one.field is not None]


class PerFeature:
    """A parameter that is one number, the name of a field, or a sequence with a number per feature."""

    def __init__(self, source: FeatureSource, name: str, given: object, lowest: float = -math.inf) -> None:
        self._name, self._lowest = name, lowest
        self.field: str | None = None
        self._numbers = np.empty(0)  # Without dimensions if it is one number.
        if isinstance(given, str) and _names_a_field(given, source):
            self.field = find_field(source, name, given)
        elif np.asanyarray(given).ndim:
            self._numbers = np.asanyarray(given)
        else:
            self._numbers = np.array(float(number(name, given, lowest)))

    def of(self, features: Features) -> np.ndarray:
        """A float64 for each feature, with NaN for NULL."""
        count = len(features.geometries)
        column = self._numbers if self.field is None else features.columns[self.field]
        if column.ndim == 0:
            return np.full(count, column)
        if len(column) != count:
            raise TerraburnError(f"{self._name} has {len(column):,} numbers for {count:,} features. Give one for each.")
        if column.dtype.kind in "iuf":
            values = np.where(nulls(column), np.nan, np.ma.getdata(column)).astype(np.float64)
        else:
            values = np.array([self._parsed(item) for item in python_values(column)], np.float64)
        wrong = values[np.isinf(values) | (values < self._lowest)]
        if len(wrong):
            number(self._name, wrong[0], self._lowest)  # Raises the error that a single such number would get.
        return values

    def _parsed(self, item: object) -> float:
        is_null = is_empty(item) or (isinstance(item, Real) and math.isnan(item))
        return math.nan if is_null else number(self._name, item)


def _names_a_field(text: str, source: FeatureSource) -> bool:
    """Other text is read as a number, which may have a letter inside, like 1e3, but not at an end."""
    return text in source.attributes or text in source.computed or text[:1].isalpha() or text[-1:].isalpha()
