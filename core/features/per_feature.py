"""A number that may differ from feature to feature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Union

import numpy as np

from ..errors import TerraburnError
from ..parsing import is_empty, number
from ..tables.columns import nulls, python_values
from .geo_frame import in_feature_order
from .source import Features, FeatureSource, find_field

FeatureValue = Union[float, str, Sequence[object], np.ndarray]


class PerFeature:
    """A parameter that is one number, the name of a field, or a sequence with a number per feature."""

    def __init__(self, source: FeatureSource, name: str, given: object, lowest: float = -math.inf) -> None:
        self._name, self._lowest = name, lowest
        self.field: str | None = None
        self._numbers = np.empty(0)  # Without dimensions if it is one number.
        given = in_feature_order(source, name, given)
        if isinstance(given, str) and _names_a_field(given, source):
            self.field = find_field(source, name, given)
        elif np.asanyarray(given).ndim:
            self._numbers = np.asanyarray(given)
        else:
            self._numbers = np.array(float(number(name, given, lowest)))

    @property
    def single(self) -> float | None:
        """The number, if one was given for all features."""
        return float(self._numbers) if self._numbers.ndim == 0 else None

    @property
    def is_zero(self) -> bool:
        return self.single == 0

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
