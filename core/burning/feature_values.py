"""The numbers that may differ from feature to feature: the burn value or the offset, the lengths and the slope."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..features.first_error import FirstError
from ..features.per_feature import PerFeature
from ..features.source import Features, FeatureSource
from ..feedback import Feedback
from ..parsing import is_empty
from ..rasters.z_unit import metres_per_height_for
from .dem_plan import DemPlan
from .methods import methods_using
from .methods.method import Method, Parameter
from .options import FeatureBurnOptions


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
        return [one.field for one in self._parameters if one.field is not None]

    @property
    def has_side_slope(self) -> bool:
        return self._side_slope.is_given

    def of_batch(self, batch: Features, errors: FirstError) -> FeatureNumbers:
        """The numbers mean nothing until `check_count` too has added no error."""
        return FeatureNumbers(
            amounts=self._amount.of_batch(batch, errors),
            widths=self._width.of_batch(batch, errors),
            end_radii=self._end_radius.of_batch(batch, errors),
            bank_widths=self._bank_width.of_batch(batch, errors),
            side_slopes=self._side_slope.of_batch(batch, errors),
            tapers=self._taper.of_batch(batch, errors),
        )

    def first_null(self, numbers: FeatureNumbers, batch: Features, counts: np.ndarray) -> str:
        """A sentence on where the first NULL is among the features that count; empty if they have none."""
        found = np.argwhere(np.isnan(np.column_stack([column[counts] for column in numbers])))
        if not len(found):
            return ""
        feature, parameter = found[0]
        place = self._parameters[parameter].place_of(batch, np.flatnonzero(counts)[feature])
        return f" The layer's first such NULL is in {place}."

    def title_of(self, name: str) -> str:
        """A parameter's name, with the field that it is taken from."""
        field = next((one.field for one in self._parameters if one.name == name), None)
        return name if field is None else f"{name} (from '{field}')"

    def check_count(self, count: int, errors: FirstError) -> None:
        """Each sequence must have a number for each of the layer's `count` features."""
        for parameter in self._parameters:
            parameter.check_count(count, errors)

    @property
    def _parameters(self) -> list[PerFeature | SideSlope]:
        """In the order of `FeatureNumbers`."""
        return [self._amount, self._width, self._end_radius, self._bank_width, self._side_slope, self._taper]


class SideSlope:
    """SIDE_SLOPE, which need not be given. Picklable."""

    name = "SIDE_SLOPE"

    def __init__(self, source: FeatureSource, given: object, bank_width: PerFeature) -> None:
        self._slope = None if is_empty(given) else PerFeature(source, "SIDE_SLOPE", given)
        self.is_given = self._slope is not None
        self.field = self._slope.field if self._slope else None
        if self._slope and self._slope.single is not None and self._slope.single <= 0:
            raise _upright(self._slope.single)
        if self._slope and bank_width.is_zero:
            raise TerraburnError(
                "SIDE_SLOPE needs BANK_WIDTH, which is how far the slope may reach. Set that to at least the greatest "
                "depth or height times the slope."
            )

    def of(self, features: Features) -> np.ndarray:
        """A float64 for each feature, with NaN where it has none."""
        slopes = self._slope.of(features) if self._slope else np.full(len(features.geometries), np.nan)
        self._refuse_upright(slopes, features)
        return slopes

    def of_batch(self, batch: Features, errors: FirstError) -> np.ndarray:
        """As `PerFeature.of_batch`."""
        slopes = self._slope.of_batch(batch, errors) if self._slope else np.full(len(batch.geometries), np.nan)
        with errors.checking("upright slopes"):
            self._refuse_upright(slopes, batch)
        return slopes

    def check_count(self, count: int, errors: FirstError) -> None:
        if self._slope:
            self._slope.check_count(count, errors)

    def place_of(self, batch: Features, index: int) -> str:
        return self._slope.place_of(batch, index) if self._slope else ""

    def _refuse_upright(self, slopes: np.ndarray, batch: Features) -> None:
        wrong = np.flatnonzero(slopes <= 0)
        if self._slope and len(wrong):
            raise self._slope.bad_value(batch, wrong[0], _upright(slopes[wrong[0]]))


def rises_of(side_slopes: np.ndarray, plan: DemPlan) -> np.ndarray:
    """Each slope in the DEM's units of height per metre. If all are NaN, that unit need not be known."""
    metres = 1.0 if np.isnan(side_slopes).all() else metres_per_height_for("SIDE_SLOPE", plan.z_unit, plan.dem)
    return 1 / (side_slopes * metres)


def _upright(side_slope: float) -> TerraburnError:
    return TerraburnError(
        f"SIDE_SLOPE is {side_slope:g}, but must be more than 0. It is the horizontal distance per unit of height, "
        "in cuts and fills alike. For upright sides, set BANK_WIDTH to 0 and give no slope."
    )
