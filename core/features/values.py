"""Numbers that may differ from feature to feature: a constant, a field, or a sequence."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Union

import numpy as np

from ..errors import TerraburnError
from ..parameters import is_empty, number
from ..tables.columns import nulls, python_values
from .geodataframe import in_feature_order
from .source import Features, FeatureSource, find_field

## Which error a layer gets if it has several faults, so that this does not depend on where its batches end.


class FirstError:
    """Of all the errors in checks, it keeps the one that making each check of the whole layer in turn meets first.

    Subjects take their turns in the order in which they are first checked, and the checks of one subject by `step`.
    """

    def __init__(self, *leading: str) -> None:
        """These subjects come before all others."""
        self._turns = {subject: turn for turn, subject in enumerate(leading)}
        self._errors: dict[tuple[int, int], TerraburnError] = {}

    @property
    def is_found(self) -> bool:
        return bool(self._errors)

    @contextmanager
    def checking(self, subject: str, step: int = 0) -> Iterator[None]:
        """An error ends the block, and is held back."""
        turn = self._turns.setdefault(subject, len(self._turns))
        try:
            yield
        except TerraburnError as error:
            self._errors.setdefault((turn, step), error)

    def raise_if_found(self) -> None:
        if self._errors:
            raise self._errors[min(self._errors)]


## A number that may differ from feature to feature.


FeatureValue = Union[float, str, Sequence[object], np.ndarray]
_COUNT_STEP, _PARSING_STEP, _RANGE_STEP = range(3)  # The order in which a parameter is checked.


class PerFeature:
    """A parameter that is one number, the name of a field, or a sequence with a number per feature."""

    def __init__(self, source: FeatureSource, name: str, given: object, lowest: float = -math.inf) -> None:
        self.name, self._lowest, self._source_name = name, lowest, source.name
        self.field: str | None = None
        self._numbers = np.empty(0)  # Without dimensions if it is one number.
        given = in_feature_order(source, name, given)
        if isinstance(given, str) and _names_a_field(given, source):
            self.field = find_field(source, name, given)
        elif np.asanyarray(given).ndim:
            self._numbers = np.asanyarray(given)
        else:
            self._numbers = np.array(float(number(name, given, lowest)))
        self._is_computed = self.field in source.computed

    @property
    def single(self) -> float | None:
        """The number, if one was given for all features."""
        return float(self._numbers) if self._numbers.ndim == 0 else None

    @property
    def is_zero(self) -> bool:
        return self.single == 0

    def of(self, features: Features) -> np.ndarray:
        """A float64 for each feature of a whole layer, with NaN for NULL."""
        errors = FirstError()
        values = self.of_batch(features, errors)
        self.check_count(len(features.geometries), errors)
        errors.raise_if_found()
        return values

    def of_batch(self, batch: Features, errors: FirstError) -> np.ndarray:
        """As `of`. The numbers mean nothing until `check_count` too has added no error."""
        count = len(batch.geometries)
        if self.single is not None:
            return np.full(count, self.single)
        column = self._numbers[batch.places] if self.field is None else batch.columns[self.field]
        values = np.full(count, np.nan)
        with errors.checking(self.name, _PARSING_STEP):
            if len(column) == count:  # Or else the sequence has run out.
                values = self._as_floats(column, batch)
        with errors.checking(self.name, _RANGE_STEP):
            for index in np.flatnonzero(np.isinf(values) | (values < self._lowest)).tolist():
                self._number(values[index], batch, index, self._lowest)  # Raises.
        return values

    def place_of(self, batch: Features, index: int) -> str:
        """Where the value of one feature is, to follow "in". For a number that differs from feature to feature."""
        kind = "expression" if self._is_computed else "field"
        holder = f"the sequence {self.name}" if self.field is None else f"the {kind} '{self.field}'"
        return f"{holder} for feature {batch.named(index)} of '{self._source_name}'"

    def bad_value(self, batch: Features, index: int, error: TerraburnError) -> TerraburnError:
        """From the error that a single such number would get."""
        return TerraburnError(f"There is a bad value in {self.place_of(batch, index)}. {error}")

    def check_count(self, count: int, errors: FirstError) -> None:
        """A sequence must have a number for each of the layer's `count` features."""
        with errors.checking(self.name, _COUNT_STEP):
            if self.field is None and self.single is None and len(self._numbers) != count:
                raise TerraburnError(
                    f"{self.name} has {len(self._numbers):,} numbers for {count:,} features. Give one for each."
                )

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
            raise self.bad_value(batch, index, error) from None


def _with_decimal_points(items: list[object]) -> list[object]:
    """Where points occur beside the commas, either may separate thousands, so those items are left to be refused."""
    if any(isinstance(item, str) and "." in item for item in items):
        return items
    return [re.sub(r"^([-+]?\d+),(\d+)$", r"\1.\2", item) if isinstance(item, str) else item for item in items]


def _names_a_field(text: str, source: FeatureSource) -> bool:
    """Other text is read as a number, which may have a letter inside, like 1e3, but not at an end."""
    return text in source.attributes or text in source.computed or text[:1].isalpha() or text[-1:].isalpha()
