"""terraburn:flattenlakes, terraburn:openculverts and terraburn:raiselevees"""

from __future__ import annotations

from .. import core
from ..core import Table
from ..core.burning.short_tools import plan_culverts, plan_lakes, plan_levees
from .dem import BurnJob
from .parameters import tr
from .styles import Styler, in_equal_steps


class FlattenLakes(BurnJob):
    function = core.flatten_lakes
    plan = plan_lakes

    def name(self) -> str:
        return "flattenlakes"

    def displayName(self) -> str:
        return tr("Flatten lakes")

    def tags(self) -> list[str]:
        return tr("hydro-flatten,water body,reservoir,pond,void,lidar,level").split(",")

    def shortDescription(self) -> str:
        return tr("Sets each lake to its water level, and fills its voids.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Gives each lake one level, and keeps its islands. Pick the DEM and the lakes, and run.</p>"
            "<p>The level is the median of the lake's cells, so a stray return does not set it. A lake with few "
            "returns or none takes the low side of its shore, and its voids are filled.</p>"
            "<p>For a level that you know, or a sloping bed, use <i>Burn features into DEM</i>.</p>"
        )


class OpenCulverts(BurnJob):
    function = core.open_culverts
    plan = plan_culverts

    def name(self) -> str:
        return "openculverts"

    def displayName(self) -> str:
        return tr("Open culverts")

    def tags(self) -> list[str]:
        return tr("road,bridge,crossing,embankment,pipe,hydro-enforce,cut").split(",")

    def shortDescription(self) -> str:
        return tr("Cuts a way for the water through roads, along lines.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Cuts an even ramp along each line, from its higher end to its lower one. The cut never climbs, and no "
            "cell is raised.</p>"
            "<p>Draw each line across the whole embankment, from the stream on one side to the stream on the "
            "other.</p>"
            "<p>If you have no lines, <i>Remove depressions from DEM</i> finds the likely culverts.</p>"
        )


class RaiseLevees(BurnJob):
    function = core.raise_levees
    plan = plan_levees

    def name(self) -> str:
        return "raiselevees"

    def displayName(self) -> str:
        return tr("Raise levees")

    def tags(self) -> list[str]:
        return tr("dike,dyke,embankment,berm,bund,dam,flood wall,crest,defence").split(",")

    def shortDescription(self) -> str:
        return tr("Builds levees with a crest and side slopes, along lines.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Raises a levee along each line. Its sides slope down until they meet the ground, and no cell is "
            "lowered.</p>"
            "<p>Give the crest a <b>level</b>, or a <b>height</b> above the ground. Leave both empty to take it from "
            "the Z of the lines.</p>"
            "<p>Each number can come from a field, with the button beside it.</p>"
        )

    def table_style(self, name: str, table: Table) -> Styler:
        return in_equal_steps(table, "max_fill")
