"""terraburn:burn"""

from __future__ import annotations

from qgis.core import Qgis, QgsProcessingContext, QgsProcessingParameterRasterLayer
from qgis.core import QgsProcessingParameterDefinition as Definition

from .. import core
from ..core.burning.methods import MASK_METHODS, Parameter
from ..core.burning.plan import BurnPlan, plan_mask_burn
from ..core.parameters import CONNECTIVITIES, Options
from . import dem as burn_base
from . import parameters as define
from .parameters import Keywords, Parameters, advanced, described, tr
from .rasters import raster_input


class Burn(burn_base.BurnAlgorithm):
    function = core.burn

    def plan(self, keywords: Keywords) -> BurnPlan:
        return plan_mask_burn(Options(keywords))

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
            "<p><b>Flatten lakes:</b> pick the DEM and a water mask, and run. Each lake drops to its lowest cell.</p>"
            "<p><b>Lower a class by 2 m:</b> method <i>Relative</i>, burn values <i>2</i>. To make streams drain, use "
            "<i>Burn rivers into DEM</i> instead.</p>"
            "<p><b>Raise buildings by 6 m:</b> level <i>Maximum</i>, offset <i>-6</i>.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def definitions(self) -> list[Definition]:
        return [
            burn_base.dem_layer(),
            burn_base.dem_band(),
            described(
                QgsProcessingParameterRasterLayer("MASK", tr("Mask")),
                tr("Marks where to burn: a water mask or a land-cover raster, for example."),
            ),
            advanced(define.band("MASK_BAND", tr("Mask band"), "MASK", tr("The band that holds the classes."))),
            define.text(
                "MASK_VALUES",
                tr("Mask values to burn, like 1,3,10-12"),
                tr("If empty, the classes that have a burn value, or else every value but 0."),
            ),
            burn_base.method(MASK_METHODS),
            define.text(
                "BURN_VALUES",
                burn_base.for_methods(tr("Burn values"), Parameter.BURN_VALUE, MASK_METHODS),
                tr("One number, or one per class like 1:225.5,3:210, in the DEM's units."),
            ),
            *burn_base.statistic(MASK_METHODS),
            define.number(
                "OFFSET",
                burn_base.for_methods(tr("Offset below the level"), Parameter.OFFSET, MASK_METHODS),
                tr("Subtracted from the statistic. Negative raises."),
                0,
            ),
            *burn_base.limits(MASK_METHODS),
            define.enum(
                "CONNECTIVITY",
                tr("Neighbours of a cell"),
                CONNECTIVITIES,
                tr("With 8, cells that share only a corner belong to one region. With 4, they must share a side."),
            ),
            define.align(),
            *burn_base.outputs(
                Qgis.ProcessingSourceType.VectorPoint,
                tr("A point in each region, with its level, deepest cut and fill, and volumes."),
            ),
        ]

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        keywords = super().layer_keywords(parameters, context)
        dem, mask = (self.raster_layer(parameters, name, context) for name in ("INPUT", "MASK"))
        return keywords | {"mask": raster_input(mask, dem.crs(), context)}
