"""terraburn:burnfeatures"""

from __future__ import annotations

from qgis.core import Qgis, QgsProcessingContext, QgsProcessingParameterFeatureSource, QgsProcessingParameterField
from qgis.core import QgsProcessingParameterDefinition as Definition

from .. import core
from ..core.burning.methods import FEATURE_METHODS, Parameter
from ..core.burning.plan import BurnPlan, plan_feature_burn
from ..core.parameters import BURN_CELL_RULES, Options
from . import dem
from . import parameters as define
from .features import QgisFeatures
from .parameters import Keywords, Parameters, data_defined, described, per_feature, tr


class BurnFeatures(dem.BurnAlgorithm):
    function = core.burn_features

    def plan(self, keywords: Keywords) -> BurnPlan:
        return plan_feature_burn(Options(keywords))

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
            "<p><b>Flatten lakes:</b> pick the DEM and the lakes, and run. For lidar voids, take the level from "
            "the <i>Shoreline</i> and fill missing cells.</p>"
            "<p><b>Cut ditches:</b> method <i>Relative</i>, with the burn value and the width from fields. For streams "
            "that must drain, use <i>Burn rivers into DEM</i>.</p>"
            "<p><b>Open culverts:</b> method <i>Ends</i>, changing cells only to <i>lower</i> them.</p>"
            "<p><b>Build levees:</b> method <i>Constant</i> or <i>Z</i> with banks and a side slope.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def definitions(self) -> list[Definition]:
        any_geometry = Qgis.ProcessingSourceType.VectorAnyGeometry
        return [
            dem.dem_layer(),
            dem.dem_band(),
            described(
                QgsProcessingParameterFeatureSource("FEATURES", tr("Features"), [any_geometry]),
                tr(
                    "Polygons, lines or points, or a CSV with columns x and y, or lon and lat. Islands in polygons are "
                    "kept. If the layer has a vertical CRS, its Z is converted to the unit of the DEM's heights."
                ),
            ),
            dem.method(FEATURE_METHODS),
            per_feature(
                "FEATURES",
                "BURN_VALUE",
                _for_methods(tr("Burn value"), Parameter.BURN_VALUE),
                tr("In the DEM's units. NULL skips the feature."),
            ),
            *dem.statistic(FEATURE_METHODS),
            per_feature(
                "FEATURES",
                "OFFSET",
                _for_methods(tr("Offset below the level"), Parameter.OFFSET),
                tr("Negative raises. NULL skips the feature."),
                default=0,
            ),
            *dem.limits(FEATURE_METHODS),
            *_lengths(),
            described(
                QgsProcessingParameterField(
                    "REGION_FIELDS",
                    tr("Fields that join features into one region"),
                    None,
                    "FEATURES",
                    allowMultiple=True,
                    optional=True,
                ),
                tr(
                    "Features that share these values are one region with one level, like a lake that is stored in "
                    "pieces. Without fields, or with NULL in one, a feature is a region of its own."
                ),
            ),
            define.enum(
                "CELL_RULE",
                tr("Cells that a polygon or a width takes"),
                BURN_CELL_RULES,
                tr("<b>center</b>: those whose centre is inside. <b>touched</b>: all that it overlaps."),
            ),
            *dem.outputs(any_geometry, tr("The features, with their level, deepest cut and fill, and volumes.")),
        ]

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        keywords = super().layer_keywords(parameters, context)
        fields, expressions = data_defined(self, parameters, "FEATURES")
        crs = self.raster_layer(parameters, "INPUT", context).crs()
        self.features = QgisFeatures(self, parameters, "FEATURES", context, crs, expressions, checks_validity=True)
        region_fields = self.parameterAsStrings(parameters, "REGION_FIELDS", context)
        return keywords | fields | {"features": self.features, "region_fields": region_fields}


def _lengths() -> list[Definition]:
    """With the slope, which belongs beside the width of the banks."""

    def length(name: str, label: str, help_text: str) -> Definition:
        return per_feature("FEATURES", name, label, help_text, default=0, minValue=0)

    return [
        length(
            "WIDTH",
            tr("Width of lines and points in metres"),
            tr("The full width, in metres whatever the CRS. The cells that a line passes through are always burned."),
        ),
        length(
            "BANK_WIDTH",
            tr("Width of the banks in metres"),
            tr(
                "A band outside each shape, in which its level blends evenly into the terrain. With a side slope, "
                "it is the furthest that the slope reaches. A bank never changes a cell inside any feature."
            ),
        ),
        per_feature(
            "FEATURES",
            "SIDE_SLOPE",
            tr("Side slope of the banks, horizontal per vertical"),
            tr(
                "With 2, a bank rises or falls by 1 m in 2 m until it meets the terrain, as in a trapezoid channel, "
                "a levee or a platform. It needs a width of the banks."
            ),
            minValue=0,
        ),
        length(
            "TAPER",
            _for_methods(tr("Taper of lake beds in metres"), Parameter.TAPER),
            tr(
                "For lake beds. The depth, which is the offset or the burn value of <b>relative</b>, grows from 0 at "
                "a polygon's edge to all of it at this distance."
            ),
        ),
        length(
            "END_RADIUS",
            _for_methods(tr("Search radius in metres"), Parameter.END_RADIUS),
            tr("Each end of a line takes the lowest cell within this distance, so that it finds the stream's bed."),
        ),
    ]


def _for_methods(label: str, parameter: Parameter) -> str:
    return dem.for_methods(label, parameter, FEATURE_METHODS)
