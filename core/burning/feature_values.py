"""The numbers that may differ from feature to feature: the burn value or the offset, the lengths and the slope."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple, Union

import numpy as np

from ..errors import TerraburnError
from ..features.geo_frame import in_feature_order
from ..features.source import Features, FeatureSource, find_field
from ..feedback import Feedback
from ..parsing import is_empty, number
from ..rasters.z_unit import metres_per_height
from ..tables.columns import nulls, python_values
from .dem_plan import DemPlan
from .methods import methods_using
from .methods.method import Method, Parameter
from .options import FeatureBurnOptions

FeatureValue = Union[float, str, Sequence[object], np.ndarray]


class FeatureNumbers(NamedTuple):
    """An entry per feature in each array, with NaN for NULL. Lengths are in metres."""

    amounts: np.ndarray
    widths: np.ndarray
    end_radii: np.ndarray
    bank_widths: np.ndarray
    side_slopes: np.ndarray  # Here NaN asks for a bank that blends into the terrain.
    tapers: np.ndarray


class FeatureValues:
    """Picklable."""

    def __init__(self, source: FeatureSource, method: Method, options: FeatureBurnOptions, feedback: Feedback) -> None:
        name = method.amount.name
        amount = options.burn_value if method.amount is Parameter.BURN_VALUE else options.offset
        if is_empty(amount):
            raise TerraburnError(
                f"METHOD '{method.name}' needs {name}: a number, or a field or expression that gives one."
            )

        def length_if_used(parameter: Parameter, given: object) -> PerFeature:
            length = PerFeature(source, parameter.name, given, lowest=0)
            if parameter not in method.uses and not length.is_zero:
                feedback.warn(
                    f"{parameter.name} does nothing with METHOD '{method.name}'. "
                    f"To use it, choose {methods_using(parameter)}."
                )
            return length if parameter in method.uses else PerFeature(source, parameter.name, 0)

        self._amount = PerFeature(source, name, amount)
        self._width = PerFeature(source, "WIDTH", options.width, lowest=0)
        self._end_radius = length_if_used(Parameter.END_RADIUS, options.end_radius)
        self._taper = length_if_used(Parameter.TAPER, options.taper)
        self._bank_width = PerFeature(source, "BANK_WIDTH", options.bank_width, lowest=0)
        self._side_slope = SideSlope(source, options.side_slope, self._bank_width)
        if self._amount.is_zero and not self._taper.is_zero:
            feedback.warn(f"TAPER does nothing while {name} is 0, since that is the depth that it tapers. Set {name}.")

    @property
    def fields(self) -> list[str]:
        """Those that must be read."""
        values = (self._amount, self._width, self._end_radius, self._taper, self._bank_width, self._side_slope)
        return [one.field for one in values if one.field is not None]

    @property
    def has_side_slope(self) -> bool:
        return self._side_slope.is_given

    def of(self, features: Features) -> FeatureNumbers:
        return FeatureNumbers(
            amounts=self._amount.of(features),
            widths=self._width.of(features),
            end_radii=self._end_radius.of(features),
            bank_widths=self._bank_width.of(features),
            side_slopes=self._side_slope.of(features),
            tapers=self._taper.of(features),
        )


class SideSlope:
    """SIDE_SLOPE, which need not be given. Picklable."""

    def __init__(self, source: FeatureSource, given: object, bank_width: PerFeature) -> None:
        self._slope = None if is_empty(given) else PerFeature(source, "SIDE_SLOPE", given)
        self.is_given = self._slope is not None
        self.field = self._slope.field if self._slope else None
        if self._slope and self._slope.single is not None:
            _refuse_upright(np.array([self._slope.single]))
        if self._slope and bank_width.is_zero:
            raise TerraburnError(
                "SIDE_SLOPE needs BANK_WIDTH, which is how far the slope may reach. Set that to at least the greatest "
                "depth or height times the slope."
            )

    def of(self, features: Features) -> np.ndarray:
        """A float64 for each feature, with NaN where it has none."""
        slopes = self._slope.of(features) if self._slope else np.full(len(features.geometries), np.nan)
        _refuse_upright(slopes)
        return slopes


def rises_of(side_slopes: np.ndarray, plan: DemPlan, feedback: Feedback) -> np.ndarray:
    """Each slope in the DEM's units of height per metre. If all are NaN, the user need not hear of a guessed unit."""
    metres = 1.0 if np.isnan(side_slopes).all() else metres_per_height(plan.z_unit, plan.dem, feedback)
    return 1 / (side_slopes * metres)


def _refuse_upright(side_slopes: np.ndarray) -> None:
    wrong = side_slopes[side_slopes <= 0]
    if len(wrong):
        raise TerraburnError(
            f"SIDE_SLOPE is {wrong[0]:g}, but must be more than 0. It is the horizontal distance per unit of height, "
            "in cuts and fills alike. For upright sides, set BANK_WIDTH to 0 and give no slope."
        )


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
