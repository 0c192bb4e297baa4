"""terraburn:burnfeatures"""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from .. import core
from ..core import choices
from ..core.burning.methods import FEATURE_METHODS
from ..core.burning.options import FeatureBurnOptions
from ..core.burning.plan import BurnPlan, plan_feature_burn
from . import burn_base
from . import parameters as define
from .data_defined import data_defined, per_feature
from .features import QgisFeatures
from .parameters import Keywords, Parameters, described, tr


class BurnFeatures(burn_base.BurnAlgorithm):
    function = core.burn_features

    def plan(self, keywords: Keywords) -> BurnPlan:
        return plan_feature_burn(FeatureBurnOptions.among(keywords))

    def name(self) -> str:
        return "burnfeatures"

    def displayName(self) -> str:
        return tr("Burn features into DEM")

    def tags(self) -> list[str]:
        return tr("lake,flatten,stream,river,ditch,culvert,carve,building,footprint,levee,breakline").split(",")

    def shortDescription(self) -> str:
        return tr("Flattens, lowers or raises a DEM under polygons, lines or points.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Rewrites a DEM under polygons, lines or points in any CRS. Each feature is one region. Where features "
            "overlap the lowest result wins, or the highest if cells may only be raised.</p>"
            "<p><b>Flatten lakes:</b> pick the DEM and the lakes, and run. For lidar voids, take the statistic from "
            "the <i>shoreline</i> and fill missing cells.</p>"
            "<p><b>Cut streams:</b> method <i>relative</i>, with the burn value and the width from fields.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def definitions(self) -> list[Definition]:
        any_geometry = Qgis.ProcessingSourceType.VectorAnyGeometry
        return [
            burn_base.dem_layer(),
            burn_base.dem_band(),
            described(
                QgsProcessingParameterFeatureSource("FEATURES", tr("Features"), [any_geometry]),
                tr("Polygons, lines or points. Islands in polygons are kept."),
            ),
            burn_base.method(FEATURE_METHODS),
            per_feature(
                "FEATURES",
                "BURN_VALUE",
                tr("Burn value, for constant and relative"),
                tr("In the DEM's units. NULL skips the feature."),
            ),
            *burn_base.statistic(),
            per_feature(
                "FEATURES",
                "OFFSET",
                tr("Offset below the statistic or Z"),
                tr("Negative raises. NULL skips the feature."),
                default=0,
            ),
            per_feature(
                "FEATURES",
                "WIDTH",
                tr("Width of lines and points in metres"),
                tr(
                    "The full width, in metres whatever the CRS. The cells that a line passes through are always "
                    "burned."
                ),
                default=0,
                minValue=0,
            ),
            define.enum(
                "CELL_RULE",
                tr("Cells that a polygon or a width takes"),
                choices.BURN_CELL_RULES,
                tr("<b>center</b>: those whose centre is inside. <b>touched</b>: all that it overlaps."),
            ),
            *burn_base.limits(),
            *burn_base.outputs(any_geometry, tr("The features, with their level, deepest cut and fill, and volumes.")),
        ]

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        keywords = super().layer_keywords(parameters, context)
        fields, expressions = data_defined(self, parameters, "FEATURES")
        crs = self.raster_layer(parameters, "INPUT", context).crs()
        self.features = QgisFeatures(self, parameters, "FEATURES", context, crs, expressions, checks_validity=True)
        return keywords | fields | {"features": self.features}
