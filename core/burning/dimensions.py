"""The numbers that may differ from feature to feature: the burn value or the offset, the lengths and the slope."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..dem.plan import DemPlan
from ..dem.z_unit import metres_per_height_for
from ..errors import TerraburnError
from ..features.source import Features, FeatureSource
from ..features.values import FirstError, PerFeature
from ..feedback import Feedback
from ..kernels.geometry.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.statistics.summaries import occurring
from ..parameters import Options, is_empty
from .methods import Parameter, methods_using

if TYPE_CHECKING:
    from .features import FeatureGroups
    from .methods import Method
    from .plan import BurnPlan, FeaturePlan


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

    def __init__(self, source: FeatureSource, method: Method, options: Options, feedback: Feedback) -> None:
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


## The numbers of a burn's features as the engine uses them: for each region, and without those that do not apply.


class FeatureSizes(NamedTuple):
    """Lengths are in metres, and 0 where they are NULL or do not apply."""

    # An entry per feature:
    has_null: np.ndarray  # In a number that its burn needs.
    has_outline: np.ndarray  # Whether it has polygons with a bank or a taper.
    radii: np.ndarray  # Half the width of its lines and points.
    end_radii: np.ndarray
    # An entry per region:
    amounts: np.ndarray
    bank_widths: np.ndarray
    rises: np.ndarray  # The side slope, in the DEM's units of height per metre; NaN if there is none.
    tapers: np.ndarray


class LayerSizes:
    """Makes the sizes of each batch, and learns from them what holds for the whole layer."""

    def __init__(self, plan: BurnPlan, layer: FeaturePlan) -> None:
        self._plan, self._layer = plan, layer
        self.has_slopes = False  # Whether any feature has a bank or a taper.
        self.widest = 0.0  # The most metres that a width with its bank, or a taper, reaches from a path.
        # For the warnings, whether there is any such feature:
        self._has_lines = self._has_polygons = self._has_usable = False
        self._is_given_width = self._is_given_taper = self._has_bank = False
        self._banks_without_slope = 0
        self._first_null_slope = self.first_null = ""  # Sentences on where those are.

    def of_batch(self, features: Features, given: FeatureNumbers, own: Shapes, groups: FeatureGroups) -> FeatureSizes:
        """`own` are the shapes of the features."""
        is_open = own.paths[:, PART] == OPEN
        has_lines = occurring(own.paths[is_open, OWNER], len(given.amounts))
        has_polygons = occurring(own.paths[~is_open, OWNER], len(given.amounts))
        widths = np.where(has_lines, given.widths, 0.0)
        tapers = np.where(has_polygons, given.tapers, 0.0)
        has_null = np.isnan([given.amounts, widths, given.end_radii, given.bank_widths, tapers]).any(axis=0)
        is_usable = (has_lines | has_polygons) & ~has_null
        has_bank = is_usable & (given.bank_widths > 0)

        self._has_lines |= bool(has_lines.any())
        self._has_polygons |= bool(has_polygons.any())
        self._has_usable |= bool(is_usable.any())
        self._is_given_width |= bool((given.widths > 0).any())
        self._is_given_taper |= bool((given.tapers > 0).any())
        self._has_bank |= bool(has_bank.any())
        self._banks_without_slope += int(np.isnan(given.side_slopes[has_bank]).sum())
        values = self._layer.values
        needed = given._replace(widths=widths, tapers=tapers, side_slopes=np.zeros(len(widths)))
        self.first_null = self.first_null or values.first_null(needed, features, has_null & (has_lines | has_polygons))
        if values.has_side_slope and not self._first_null_slope:
            self._first_null_slope = values.first_null(
                needed._replace(side_slopes=given.side_slopes), features, has_bank
            )

        side_slopes = groups.one_each(values.title_of("SIDE_SLOPE"), given.side_slopes, has_bank)
        sizes = FeatureSizes(
            has_null=has_null,
            has_outline=is_usable & has_polygons & (has_bank | (tapers > 0)),
            radii=np.where(is_usable, widths / 2, 0.0),
            end_radii=np.nan_to_num(given.end_radii),
            amounts=groups.one_each(values.title_of(self._plan.rule.method.amount.name), given.amounts, is_usable),
            bank_widths=groups.one_each(values.title_of("BANK_WIDTH"), given.bank_widths, is_usable, otherwise=0),
            rises=rises_of(side_slopes, self._plan),
            tapers=groups.one_each(values.title_of("TAPER"), tapers, is_usable & has_polygons, otherwise=0),
        )
        reaches = sizes.radii + sizes.bank_widths[groups.region_of_feature]
        self.widest = float(max(self.widest, reaches.max(initial=0), sizes.tapers.max(initial=0)))
        self.has_slopes |= bool(sizes.bank_widths.any() or sizes.tapers.any())
        return sizes

    def warn(self, feedback: Feedback) -> None:
        """After the last batch."""
        name = self._layer.source.name
        if self._has_polygons and not self._has_lines and self._is_given_width:
            feedback.warn(f"WIDTH widens only lines and points, and '{name}' has none. Buffer polygons beforehand.")
        if self._has_lines and not self._has_polygons and self._is_given_taper:
            feedback.warn(
                f"TAPER shapes only the beds of polygons, and '{name}' has none. To slope the sides of lines and "
                "points, use BANK_WIDTH."
            )
        if self._layer.values.has_side_slope:
            self._warn_of_unused_slopes(feedback)

    def _warn_of_unused_slopes(self, feedback: Feedback) -> None:
        if self._has_usable and not self._has_bank:
            feedback.warn("SIDE_SLOPE does nothing, because BANK_WIDTH is 0 for every feature. Give the slope room.")
        elif self._banks_without_slope:
            feedback.warn(
                f"{self._banks_without_slope:,} feature(s) have a NULL SIDE_SLOPE, so their banks blend into the "
                f"terrain over all of BANK_WIDTH. Give them a slope unless that is meant.{self._first_null_slope}"
            )
