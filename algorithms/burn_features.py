"""terraburn:burnfeatures"""

from __future__ import annotations

from .. import core
from ..core.burning.plan import plan_feature_burn
from .dem import BurnJob
from .parameters import tr


class BurnFeatures(BurnJob):
    function = core.burn_features
    plan = plan_feature_burn

    def name(self) -> str:
        return "burnfeatures"

    def displayName(self) -> str:
        return tr("Burn features into DEM")

    def tags(self) -> list[str]:
        return tr(
            "lake,flatten,stream,river,ditch,culvert,carve,building,footprint,levee,breakline,bank,agree,bridge"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Flattens, lowers or raises a DEM under polygons, lines or points.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Rewrites a DEM under polygons, lines or points in any CRS. Each feature is one region, unless region "
            "fields join several. Where regions overlap the lowest result wins, or the highest if they all raise the "
            "cell.</p>"
            "<p><i>Flatten lakes</i>, <i>Open culverts</i> and <i>Raise levees</i> do those tasks more simply.</p>"
            "<p><b>Cut ditches:</b> method <i>Relative</i>, with the burn value and the width from fields. For streams "
            "that must drain, use <i>Burn rivers into DEM</i>.</p>"
            "<p><b>Raise buildings by 6 m:</b> level <i>Maximum</i>, offset <i>-6</i>.</p>"
            "<p><b>Level a platform:</b> level <i>Mean</i>, with banks and a side slope.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )
