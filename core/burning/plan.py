"""What a burn will do, checked before any work."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from ..dem.plan import (
    EditPlan,
    WantedTable,
    input_files_of,
    open_dem,
    optional_table,
    plan_edit,
    sample_report_on_grid,
    wanted_table,
)
from ..engine.job import planning, refuse_unplaced
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource, find_field
from ..features.values import PerFeature, SideSlope
from ..feedback import Feedback
from ..parameters import Options
from ..parsing import is_empty, names
from ..rasters.align import AlignedRaster
from ..rasters.opening import open_raster
from ..rasters.source import RasterSource
from ..tables.destination import TableDestination
from ..tables.write import check_table
from .mask import MaskPlan, Selection
from .methods import FEATURE_METHODS, MASK_METHODS, Method, Rule, Setting, methods_using

_COUNTS = ("region", "cells")
_MEASURES = ("area_m2", "dem_min", "dem_max", "dem_mean", "level", "max_cut", "max_fill", "cut_m3", "fill_m3")
REGIONS_COLUMNS = dict.fromkeys(_COUNTS, np.empty(0, np.int64)) | dict.fromkeys(_MEASURES, np.empty(0))


@dataclass(frozen=True)
class FeaturePlan:
    """Regions that are features."""

    source: FeatureSource
    values: dict[str, PerFeature]  # By their keywords, but with "amount" for the burn value or the offset.
    takes_touched: bool  # Whether a feature takes all cells that it overlaps, and not just those whose centre it holds.
    region_fields: tuple[str, ...]
    measure: str  # MEASURE, for lines that are measured in their own CRS.
    needs_polygons: bool = False
    fits_banks: bool = False  # Whether each bank is as wide as its side slope needs to come down to the ground.

    @property
    def reported_fields(self) -> list[str]:
        """The attributes that the report copies. A region of several features has no others that hold for all."""
        return list(self.region_fields or self.source.attributes)

    @property
    def rasters(self) -> list[RasterSource]:
        return []

    @property
    def files(self) -> Collection[str]:
        return self.source.files


@dataclass(frozen=True)
class BurnPlan(EditPlan):
    regions: MaskPlan | FeaturePlan
    rule: Rule
    report: WantedTable | None

    @property
    def reports(self) -> bool:
        return self.report is not None

    @property
    def report_destination(self) -> TableDestination | None:
        return self.report.destination if self.report else None


def plan_mask_burn(options: Options, host: Feedback | None = None) -> BurnPlan:
    feedback = planning(host)
    rule = Rule.parse(options, MASK_METHODS, options.connectivity)
    dem = open_dem(options, feedback)
    with closing(dem), closing(open_raster(options.mask, options.mask_band, advance=feedback.advance)) as source:
        refuse_unplaced([dem, source])
        mask = AlignedRaster(source, dem, options.align, feedback)
    selection = Selection(mask.band, rule.method, options)
    plan = _plan(options, rule, dem, MaskPlan(mask, selection), feedback)
    if plan.report_destination:
        check_table(plan.report_destination, sample_report_on_grid(["mask_value"], dem.grid, REGIONS_COLUMNS))
    rule.warn_of_unused(options, "BURN_VALUES", options.burn_values, feedback)
    return replace(plan, warnings=tuple(feedback.warnings))


def plan_feature_burn(options: Options, host: Feedback | None = None) -> BurnPlan:
    feedback = planning(host)
    rule = Rule.parse(options, FEATURE_METHODS, connectivity="8")
    takes_touched = options.cell_rule == "touched"
    source = open_features(options.features)
    values = _feature_values(source, rule.method, options, feedback)
    features = FeaturePlan(source, values, takes_touched, region_fields_of(source, options), options.measure)
    plan = plan_under_features(options, rule, features, feedback)
    rule.warn_of_unused(options, "BURN_VALUE", options.burn_value, feedback)
    return replace(plan, warnings=tuple(feedback.warnings))


def region_fields_of(source: FeatureSource, options: Options) -> tuple[str, ...]:
    return tuple(dict.fromkeys(find_field(source, "REGION_FIELDS", name) for name in names(options.region_fields)))


def plan_under_features(options: Options, rule: Rule, features: FeaturePlan, feedback: Feedback) -> BurnPlan:
    """Of the `options`, it reads only those of the DEM and of the outputs, which the short tools have too."""
    with closing(open_dem(options, feedback)) as dem:
        refuse_unplaced([dem], [features.source])
        plan = _plan(options, rule, dem, features, feedback)
    if plan.report_destination:
        check_table(plan.report_destination, sample_report_on_grid(features.reported_fields, dem.grid, REGIONS_COLUMNS))
    return replace(plan, warnings=tuple(feedback.warnings))


def _feature_values(
    source: FeatureSource, method: Method, options: Options, feedback: Feedback
) -> dict[str, PerFeature]:
    name = method.amount.name
    amount = options.burn_value if method.amount is Setting.BURN_VALUE else options.offset
    if is_empty(amount):
        raise TerraburnError(f"METHOD '{method.name}' needs {name}: a number, or a field or expression that gives one.")

    def length_if_used(parameter: Setting, given: object) -> PerFeature:
        length = PerFeature(source, parameter.name, given, lowest=0)
        if parameter not in method.uses and not length.is_zero:
            feedback.warn(
                f"{parameter.name} does nothing with METHOD '{method.name}'. "
                f"To use it, choose {methods_using(parameter)}."
            )
        return length if parameter in method.uses else PerFeature(source, parameter.name, 0)

    values = {
        "amount": PerFeature(source, name, amount),
        "width": PerFeature(source, "WIDTH", options.width, lowest=0),
        "end_radius": length_if_used(Setting.END_RADIUS, options.end_radius),
        "taper": length_if_used(Setting.TAPER, options.taper),
        "bank_width": PerFeature(source, "BANK_WIDTH", options.bank_width, lowest=0),
    }
    values["side_slope"] = SideSlope(source, options.side_slope, values["bank_width"])
    if values["amount"].is_zero and not values["taper"].is_zero:
        feedback.warn(f"TAPER does nothing while {name} is 0, since that is the depth that it tapers. Set {name}.")
    return values


def _plan(
    options: Options, rule: Rule, dem: RasterSource, regions: MaskPlan | FeaturePlan, feedback: Feedback
) -> BurnPlan:
    """What both kinds of burn share."""
    input_files = input_files_of(dem, regions.files)
    report_destination = optional_table("REGIONS", options.regions, input_files)
    edit_plan = plan_edit(options, dem, input_files, feedback, [report_destination], regions.rasters)
    report = wanted_table(options.regions, report_destination)
    return BurnPlan(**vars(edit_plan), regions=regions, rule=rule, report=report)
