"""terraburn:burn"""

from __future__ import annotations

from .. import core
from ..core.burning.plan import plan_mask_burn
from .dem import BurnJob
from .parameters import tr


class Burn(BurnJob):
    function = core.burn
    plan = plan_mask_burn

    def name(self) -> str:
        return "burn"

    def displayName(self) -> str:
        return tr("Burn mask into DEM")

    def tags(self) -> list[str]:
        return tr("lake,flatten,hydro-flatten,stream,carve,building,raise,water,void,shoreline,dtm").split(",")

    def shortDescription(self) -> str:
        return tr("Flattens, lowers or raises a DEM inside the regions of a mask raster.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Rewrites a DEM inside the regions of a mask raster. A region is a connected set of selected cells with "
            "the same mask value. All other cells stay exactly as they are, and the DEM may be far larger than "
            "memory.</p>"
            "<p><b>Flatten lakes:</b> pick the DEM and a water mask, and the level <i>Percentile</i>, which a stray "
            "low cell cannot move. For polygons, use <i>Flatten lakes</i>.</p>"
            "<p><b>Lower a class by 2 m:</b> method <i>Relative</i>, burn values <i>2</i>. To make streams drain, use "
            "<i>Burn rivers into DEM</i> instead.</p>"
            "<p><b>Raise buildings by 6 m:</b> level <i>Maximum</i>, offset <i>-6</i>.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )
