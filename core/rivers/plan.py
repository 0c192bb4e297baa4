"""What burning rivers will do, checked before any work."""

from __future__ import annotations

import math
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
from ..dem.z_unit import metres_per_height_for
from ..engine.job import planning, refuse_unplaced
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource
from ..features.values import PerFeature, SideSlope
from ..feedback import Feedback
from ..outputs.staging import Destination
from ..parameters import Options
from ..parsing import is_empty, number
from ..tables.write import check_table

STEEPEST = 1e6  # As MIN_SLOPE.

# The columns of the tables without their rows, so that a file that cannot hold them is refused in time.
_INTEGERS = np.empty(0, np.int64)
_REALS = np.empty(0)
REGIONS_COLUMNS = {
    "region": _INTEGERS,
    "reversed": np.empty(0, bool),
    **dict.fromkeys(("length_m", "level_start", "level_end", "max_cut", "max_fill"), _REALS),
    "blocked": _INTEGERS,
}
PROFILE_COLUMNS = {"region": _INTEGERS, **dict.fromkeys(("to_outlet_m", "before", "after"), _REALS)}


@dataclass(frozen=True)
class RiverPlan(EditPlan):
    rivers: FeatureSource
    water: FeatureSource | None
    values: dict[str, PerFeature]  # By their keywords.
    direction: str
    method: str
    fall_per_metre: float  # In the DEM's units.
    max_cut: float  # Infinite if there is no limit.
    fill_voids: bool
    regions: WantedTable | None
    profile: WantedTable | None
    chart: Destination | None


def plan_river_burn(options: Options, host: Feedback | None = None) -> RiverPlan:
    feedback = planning(host)
    rivers = open_features(options.rivers)
    water = None if is_empty(options.water) else open_features(options.water)
    with closing(open_dem(options, feedback)) as dem:
        refuse_unplaced([dem], [rivers, water])
        input_files = input_files_of(dem, rivers.files, water.files if water else ())
        regions = optional_table("REGIONS", options.regions, input_files)
        profile = optional_table("PROFILE", options.profile, input_files)
        chart = None if is_empty(options.chart) else Destination("CHART", options.chart, input_files)
        edit_plan = plan_edit(options, dem, input_files, feedback, [regions, profile, chart])
    plan = RiverPlan(
        **vars(edit_plan),
        rivers=rivers,
        water=water,
        values=_feature_values(rivers, options),
        direction=options.direction,
        method=options.method,
        fall_per_metre=_fall_per_metre(options.min_slope, edit_plan, feedback),
        max_cut=math.inf if options.max_cut is None else float(options.max_cut),
        fill_voids=options.fill_voids,
        regions=wanted_table(options.regions, regions),
        profile=wanted_table(options.profile, profile),
        chart=chart,
    )
    if regions:
        check_table(regions, sample_report_on_grid(rivers.attributes, dem.grid, REGIONS_COLUMNS))
    if profile:
        check_table(profile, sample_report_on_grid([], dem.grid, PROFILE_COLUMNS))
    return replace(plan, warnings=tuple(feedback.warnings))


def _feature_values(rivers: FeatureSource, options: Options) -> dict[str, PerFeature]:
    lengths = {"depth": options.depth, "width": options.width, "bank_width": options.bank_width}
    values = {name: PerFeature(rivers, name.upper(), given, lowest=0, if_empty=0) for name, given in lengths.items()}
    return values | {"side_slope": SideSlope(rivers, options.side_slope, values["bank_width"])}


def least_slope(given: object) -> float:
    """The check of MIN_SLOPE."""
    slope = float(number("MIN_SLOPE", given))
    if slope < 0:
        raise TerraburnError(
            f"MIN_SLOPE is the least fall per length, and cannot be negative. For rivers that fall, give {-slope:g}."
        )
    if slope > STEEPEST:
        raise TerraburnError(f"MIN_SLOPE is {slope:g}, but is a fall per length: 0.001 is a metre per kilometre.")
    return slope


def _fall_per_metre(slope: float, plan: EditPlan, feedback: Feedback) -> float:
    if not slope:
        return 0.0
    fall_per_metre = slope / metres_per_height_for("MIN_SLOPE", plan.z_unit, plan.dem)
    output = plan.format.band
    if output.dtype.kind != "f":
        least_fall = fall_per_metre / plan.measures.lengths(feedback).most_cells_per_metre()
        if least_fall < abs(output.scale) and not math.isclose(least_fall, abs(output.scale)):
            raise TerraburnError(
                f"MIN_SLOPE {slope:g} is a fall of {least_fall:.3g} from cell to cell, but the output holds heights in "
                f"steps of {abs(output.scale):g}. Set DATA_TYPE to float32, or MIN_SLOPE to 0."
            )
    return fall_per_metre
