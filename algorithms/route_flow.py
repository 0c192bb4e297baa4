"""terraburn:routeflow"""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from .. import core
from ..core.flow.plan import plan_flow
from .dem import DemJob
from .parameters import tr
from .styles import Styler, by_compass, by_order, logarithmic, patchwork


class RouteFlow(DemJob):
    function = core.route_flow
    plan = plan_flow
    task = "catchments"
    number_outputs: ClassVar[Mapping[str, str]] = {"MAX_ACCUMULATION": "Largest accumulation"}

    def name(self) -> str:
        return "routeflow"

    def displayName(self) -> str:
        return tr("Route flow and find catchments")

    def tags(self) -> list[str]:
        return tr(
            "flow direction,flow accumulation,d8,stream,network,strahler,catchment,watershed,basin,delineate,"
            "pour point,gauge,upstream area,hand,height above nearest drainage"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Finds the streams and catchments of a DEM.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Follows the water from every cell of a DEM, down the steepest slope and across flats and lakes.</p>"
            "<p><b>Map streams and catchments:</b> pick the DEM, and run. For fewer and larger ones, raise the area at "
            "which a stream begins.</p>"
            "<p><b>Find the catchments of gauges or culverts:</b> give them as outlets. Each moves onto the nearest "
            "stream, and gets all the land that drains to it.</p>"
            "<p><b>Use lidar:</b> run <i>Remove depressions from DEM</i> first. Otherwise the valley behind each road "
            "counts as a lake, and water leaves it wherever that would overflow.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def table_style(self, name: str, table: core.Table) -> Styler:
        return by_order(int(table["strahler"].max(initial=1))) if name == "STREAMS" else patchwork

    def raster_style(self, name: str, result: core.FlowSummary) -> Styler | None:
        if name == "ACCUMULATION":
            return logarithmic(result.max_accumulation or 1)
        return by_compass if name == "DIRECTION" else None

    def in_words(self, result: core.FlowSummary) -> str:
        counts = {tr("Found {:,} reach(es)."): result.streams, tr("Found {:,} catchment(s)."): result.catchments}
        found = [sentence.format(len(table)) for sentence, table in counts.items() if table is not None]
        return " ".join([tr("Routed the flow."), *found])
