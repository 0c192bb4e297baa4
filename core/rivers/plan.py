"""What burning rivers will do, checked before any work."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import choices
from ..burning.dem_plan import DemPlan, input_files_of, open_dem, optional_table, plan_dem
from ..burning.report_outline import outline_on_grid
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..jobs import planning, refuse_unplaced
from ..parsing import choice, is_empty, number, switch
from ..rasters.z_unit import metres_per_height_for
from ..writing.staging import Destination
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table
from .columns import PROFILE_COLUMNS, REGIONS_COLUMNS
from .options import RiverBurnOptions
from .values import RiverValues

STEEPEST = 1e6


class WantedTable(NamedTuple):
    destination: TableDestination | None  # None if it is wanted only in the summary.


@dataclass(frozen=True)
class RiverPlan(DemPlan):
    rivers: FeatureSource
    water: FeatureSource | None
    values: RiverValues
    direction: str
    method: str
    fall_per_metre: float  # In the DEM's units.
    max_cut: float  # Infinite if there is no limit.
    fill_voids: bool
    regions: WantedTable | None
    profile: WantedTable | None
    chart: Destination | None


def plan_river_burn(options: RiverBurnOptions, host: Feedback | None = None) -> RiverPlan:
    feedback = planning(host)
    rivers = open_features(options.rivers)
    water = None if is_empty(options.water) else open_features(options.water)
    with closing(open_dem(options, feedback)) as dem:
        refuse_unplaced([dem], [rivers, water])
        input_files = input_files_of(dem, rivers.files, water.files if water else ())
        regions = optional_table("REGIONS", options.regions, input_files)
        profile = optional_table("PROFILE", options.profile, input_files)
        chart = None if is_empty(options.chart) else Destination("CHART", options.chart, input_files)
        dem_plan = plan_dem(options, dem, input_files, feedback, [regions, profile, chart])
    plan = RiverPlan(
        **vars(dem_plan),
        rivers=rivers,
        water=water,
        values=RiverValues(rivers, options),
        direction=choice("DIRECTION", options.direction, choices.DIRECTIONS),
        method=choice("METHOD", options.method, choices.RIVER_METHODS),
        fall_per_metre=_fall_per_metre(options.min_slope, dem_plan, feedback),
        max_cut=math.inf if is_empty(options.max_cut) else float(number("MAX_CUT", options.max_cut, 0)),
        fill_voids=switch("FILL_VOIDS", options.fill_voids),
        regions=WantedTable(regions) if regions or options.regions is True else None,
        profile=WantedTable(profile) if profile or options.profile is True else None,
        chart=chart,
    )
    if regions:
        check_table(regions, outline_on_grid(rivers.attributes, dem.grid, REGIONS_COLUMNS))
    if profile:
        check_table(profile, outline_on_grid([], dem.grid, PROFILE_COLUMNS))
    return replace(plan, warnings=tuple(feedback.warnings))


def _fall_per_metre(given: object, plan: DemPlan, feedback: Feedback) -> float:
    slope = 0.0 if is_empty(given) else float(number("MIN_SLOPE", given))
    if slope < 0:
        raise TerraburnError(
            f"MIN_SLOPE is the least fall per length, and cannot be negative. For rivers that fall, give {-slope:g}."
        )
    if slope > STEEPEST:
        raise TerraburnError(f"MIN_SLOPE is {slope:g}, but is a fall per length: 0.001 is a metre per kilometre.")
    if not slope:
        return 0.0
    fall_per_metre = slope / metres_per_height_for("MIN_SLOPE", plan.z_unit, plan.dem)
    output = plan.format.band
    if output.dtype.kind != "f":
        outer_rows = np.array([0, plan.dem.grid.height - 1])
        least_fall = fall_per_metre / plan.earth.lengths(feedback).cells_per_metre(outer_rows).max()
        if least_fall < abs(output.scale) and not math.isclose(least_fall, abs(output.scale)):
            raise TerraburnError(
                f"MIN_SLOPE {slope:g} is a fall of {least_fall:.3g} from cell to cell, but the output holds heights in "
                f"steps of {abs(output.scale):g}. Set DATA_TYPE to float32, or MIN_SLOPE to 0."
            )
    return fall_per_metre
