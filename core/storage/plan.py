"""What the storage curves will be, checked before any work."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from ..dem.plan import DemPlan, input_files_of, open_dem, plan_dem
from ..dem.z_unit import metres_per_height_for, unit_name
from ..engine.job import planning, refuse_unplaced
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.values import PerFeature
from ..feedback import Feedback
from ..outputs.staging import Destination
from ..parameters import Options
from ..parsing import is_empty, number_list
from ..tables.columns import Contents, side_by_side
from ..tables.destination import TableDestination
from ..tables.write import check_table, table_destination
from ..zonal.zones import ZonesPlan, zone_fields_of
from .levels import LevelRule

COLUMNS = ("level", "depth", "area_m2", "volume_m3")


@dataclass(frozen=True)
class StoragePlan(DemPlan):
    zones: ZonesPlan | None
    rule: LevelRule
    metres_per_height: float
    height_unit: str  # For the chart. Empty if it is not stated.
    output: TableDestination | None
    chart: Destination | None


def plan_storage(options: Options, host: Feedback | None = None) -> StoragePlan:
    feedback = planning(host)
    rule, zones = _rule(options), _zones(options)
    with closing(open_dem(options, feedback)) as dem:
        refuse_unplaced([dem], [zones.source if zones else None])
        if not dem.grid.crs:
            raise TerraburnError(f"'{dem.name}' has no CRS, so the size of its cells is not known. Assign it its CRS.")
        input_files = input_files_of(dem, zones.source.files if zones else ())
        output = None if is_empty(options.output) else table_destination("OUTPUT", options.output, input_files, False)
        chart = None if is_empty(options.chart) else Destination("CHART", options.chart, input_files)
        plan = StoragePlan(
            **vars(plan_dem(options, (dem,), input_files, feedback, [], [output, chart])),
            zones=zones,
            rule=rule,
            metres_per_height=metres_per_height_for("A volume", options.z_unit, dem),
            height_unit=unit_name(options.z_unit, dem),
            output=output,
            chart=chart,
        )
    if output:
        copied = dict.fromkeys((zones.fields or zones.source.attributes) if zones else (), np.empty(0, object))
        check_table(output, Contents(side_by_side(copied, dict.fromkeys(COLUMNS, np.empty(0)))))
    return replace(plan, warnings=tuple(feedback.warnings))


def _rule(options: Options) -> LevelRule:
    levels = () if is_empty(options.levels) else tuple(sorted(set(map(float, number_list("LEVELS", options.levels)))))
    if levels and (options.step is not None or options.max_level is not None):
        raise TerraburnError("Give either LEVELS, or STEP and MAX_LEVEL, and leave the others empty.")
    if options.step == 0:
        raise TerraburnError("STEP is 0. Give a larger one, or leave it empty.")
    return LevelRule(levels, options.step, options.max_level)


def _zones(options: Options) -> ZonesPlan | None:
    source = None if is_empty(options.zones) else open_features(options.zones)
    fields = zone_fields_of(source, options.zone_fields)
    if source is None:
        return None
    return ZonesPlan(source, fields, "center", False, False, PerFeature(source, "WIDTH", 0), None)
