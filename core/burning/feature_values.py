"""The numbers that may differ from feature to feature: burn value, offset and width."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

import numpy as np

from ..errors import TerraburnError
from ..features.source import Features, FeatureSource, find_field
from ..parsing import is_empty, number
from ..tables.columns import nulls, python_values

FeatureValue = Union[float, str, Sequence[Any], np.ndarray]


class FeatureValues:
    def __init__(
        self,
        source: FeatureSource,
        method: str,
        burn_value: FeatureValue | None,
        offset: FeatureValue,
        width: FeatureValue,
    ) -> None:
        amount = ("BURN_VALUE", burn_value) if method in ("constant", "relative") else ("OFFSET", offset)
        if is_empty(amount[1]):
            raise TerraburnError(
                f"METHOD '{method}' needs {amount[0]}: a number, or a field or expression that gives one."
            )
        self._given = {name: _checked(source, name, given) for name, given in (amount, ("WIDTH", width))}

    @property
    def fields(self) -> list[str]:
        return [given for given in self._given.values() if isinstance(given, str)]

    def evaluate(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's burn value or offset, and its width; NaN for NULL."""
        amounts, widths = (_numbers(name, given, features) for name, given in self._given.items())
        return amounts, widths


def _lowest(name: str) -> float:
    return 0 if name == "WIDTH" else -np.inf


def _checked(source: FeatureSource, name: str, given: Any) -> float | str | np.ndarray:
    if isinstance(given, str) and (given in source.attributes or any(map(str.isalpha, given[:1] + given[-1:]))):
        return find_field(source, name, given)
    if isinstance(given, str) and given in source.computed:
        return given
    return np.asanyarray(given) if np.ndim(given) else float(number(name, given, _lowest(name)))


def _numbers(name: str, given: float | str | np.ndarray, features: Features) -> np.ndarray:
    count = len(features.geometries)
    if isinstance(given, float):
        return np.full(count, given)
    column = features.columns[given] if isinstance(given, str) else given
    if len(column) != count:
        raise TerraburnError(f"{name} has {len(column):,} numbers for {count:,} features. Give one for each.")
    if column.dtype.kind in "iuf":
        values = np.where(nulls(column), np.nan, np.ma.getdata(column)).astype(np.float64)
    else:
        items = python_values(column)
        values = np.array([np.nan if is_empty(item) or item != item else number(name, item) for item in items], float)
    for wrong in values[np.isinf(values) | (values < _lowest(name))][:1]:
        number(name, wrong, _lowest(name))
    return values
