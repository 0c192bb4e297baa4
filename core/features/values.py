"""Parameters that may differ from feature to feature: each is one number, a field, or a sequence."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Union

import numpy as np

from ..errors import TerraburnError
from ..parsing import is_empty, number
from ..tables.columns import nulls, python_values
from .geodataframe import in_feature_order
from .source import Features, FeatureSource, find_field

FeatureValue = Union[float, str, Sequence[object], np.ndarray]


class PerFeature:
    """A parameter that is one number, the name of a field, or a sequence with a number per feature. Picklable."""

    def __init__(
        self, source: FeatureSource, name: str, given: object, lowest: float = -math.inf, if_empty: float | None = None
    ) -> None:
        """With `if_empty` the parameter is optional, and that is then the number of all features."""
        self.name, self._lowest, self._source_name = name, lowest, source.name
        self.field: str | None = None
        self._numbers = np.empty(0)  # Without dimensions if it is one number.
        self.is_given = if_empty is None or not is_empty(given)
        if not self.is_given:
            self._numbers = np.array(if_empty, np.float64)
        elif isinstance(given, str) and _names_a_field(given, source):
            self.field = find_field(source, name, given)
        elif np.asanyarray(given).ndim:
            self._numbers = np.asanyarray(in_feature_order(source, name, given))
        else:
            self._numbers = np.array(float(number(name, given, lowest)))
        self._is_computed = self.field in source.computed

    @property
    def single(self) -> float | None:
        """The number, if all features have the same one."""
        return float(self._numbers) if self._numbers.ndim == 0 else None

    @property
    def is_zero(self) -> bool:
        return self.single == 0

    @property
    def title(self) -> str:
        """Its name for a message, with the field that it is taken from."""
        return self.name if self.field is None else f"{self.name} (from '{self.field}')"

    def of(self, features: Features) -> np.ndarray:
        """A float64 for each feature of a whole layer, with NaN for NULL."""
        self.check_count(len(features.geometries))
        return self.of_batch(features)

    def of_batch(self, batch: Features) -> np.ndarray:
        """As `of`. The numbers mean nothing until the layer has passed `check_count` too."""
        count = len(batch.geometries)
        if self.single is not None:
            return np.full(count, self.single)
        column = self._numbers[batch.places] if self.field is None else batch.columns[self.field]
        if len(column) < count:  # The sequence has run out.
            return np.full(count, np.nan)
        values = self._as_floats(column, batch)
        for index in np.flatnonzero(np.isinf(values) | (values < self._lowest)).tolist():
            self._number(values[index], batch, index, self._lowest)  # Raises.
        return values

    def check_count(self, count: int) -> None:
        """A sequence must have a number for each of the layer's `count` features."""
        if self.field is None and self.single is None and len(self._numbers) != count:
            raise TerraburnError(
                f"{self.name} has {len(self._numbers):,} numbers for {count:,} features. Give one for each."
            )

    def place_of(self, batch: Features, index: int) -> str:
        """Where the value of one feature is, to follow "in". For a number that differs from feature to feature."""
        kind = "expression" if self._is_computed else "field"
        holder = f"the sequence {self.name}" if self.field is None else f"the {kind} '{self.field}'"
        return f"{holder} for feature {batch.named(index)} of '{self._source_name}'"

    def _as_floats(self, column: np.ndarray, batch: Features) -> np.ndarray:
        if column.dtype.kind in "iuf":
            return np.where(nulls(column), np.nan, np.ma.getdata(column)).astype(np.float64)
        items = python_values(column)
        if batch.may_have_decimal_commas and self.field is not None:
            items = _with_decimal_points(items)
        return np.array([self._number(item, batch, index) for index, item in enumerate(items)], np.float64)

    def _number(self, item: object, batch: Features, index: int, lowest: float = -math.inf) -> float:
        is_null = is_empty(item) or (isinstance(item, Real) and math.isnan(item))
        try:
            return math.nan if is_null else number(self.name, item, lowest)
        except TerraburnError as error:
            raise self._bad_value(batch, index, error) from None

    def _bad_value(self, batch: Features, index: int, error: TerraburnError) -> TerraburnError:
        """From the error that a single such number would get."""
        return TerraburnError(f"There is a bad value in {self.place_of(batch, index)}. {error}")


class SideSlope(PerFeature):
    """SIDE_SLOPE, which need not be given. NaN asks for a bank that blends into the terrain."""

    def __init__(self, source: FeatureSource, given: object, bank_width: PerFeature) -> None:
        super().__init__(source, "SIDE_SLOPE", given, if_empty=math.nan)
        if self.single is not None and self.single <= 0:
            raise _upright(self.single)
        if self.is_given and bank_width.is_zero:
            raise TerraburnError(
                "SIDE_SLOPE needs BANK_WIDTH, which is how far the slope may reach. Set that to at least the greatest "
                "depth or height times the slope."
            )

    def of_batch(self, batch: Features) -> np.ndarray:
        slopes = super().of_batch(batch)
        wrong = np.flatnonzero(slopes <= 0)
        if len(wrong):
            raise self._bad_value(batch, wrong[0], _upright(slopes[wrong[0]]))
        return slopes


def fields_of(values: Iterable[PerFeature]) -> list[str]:
    """Those that must be read."""
    return [value.field for value in values if value.field is not None]


def rises_of(side_slopes: np.ndarray, metres_per_height: Callable[[], float]) -> np.ndarray:
    """Each slope in the DEM's units of height per metre. If all are NaN, that unit is not asked for."""
    metres = 1.0 if np.isnan(side_slopes).all() else metres_per_height()
    return 1 / (side_slopes * metres)


def _names_a_field(text: str, source: FeatureSource) -> bool:
    """Other text is read as a number, which may have a letter inside, like 1e3, but not at an end."""
    return text in source.attributes or text in source.computed or text[:1].isalpha() or text[-1:].isalpha()


def _with_decimal_points(items: list[object]) -> list[object]:
    """Where points occur beside the commas, either may separate thousands, so those items are left to be refused."""
    if any(isinstance(item, str) and "." in item for item in items):
        return items
    return [re.sub(r"^([-+]?\d+),(\d+)$", r"\1.\2", item) if isinstance(item, str) else item for item in items]


def _upright(side_slope: float) -> TerraburnError:
    return TerraburnError(
        f"SIDE_SLOPE is {side_slope:g}, but must be more than 0. It is the horizontal distance per unit of height, "
        "in cuts and fills alike. For upright sides, set BANK_WIDTH to 0 and give no slope."
    )
