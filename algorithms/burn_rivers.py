"""terraburn:burnrivers"""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from .. import core
from ..core import Table
from ..core.feedback import Feedback
from ..core.parameters import DIRECTIONS, RIVER_METHODS, Options
from ..core.rivers.plan import RiverPlan, plan_river_burn
from . import dem
from . import parameters as define
from .features import QgisFeatures
from .outputs import TableSink
from .parameters import Keywords, Parameters, data_defined, described, given_value, is_null, per_feature, tr
from .styles import Styler, graduated_by_cut

_LINES = Qgis.ProcessingSourceType.VectorLine


class BurnRivers(dem.BurnAlgorithm):
    function = core.burn_rivers

    def plan(self, keywords: Keywords) -> RiverPlan:
        return plan_river_burn(Options(keywords))

    def name(self) -> str:
        return "burnrivers"

    def displayName(self) -> str:
        return tr("Burn rivers into DEM")

    def tags(self) -> list[str]:
        return tr(
            "river,stream,stream burning,carve,breach,hydro-enforce,condition,drainage,downhill,agree,channel,profile"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Makes a network of rivers run downhill in a DEM.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Changes a DEM along a network of lines, so that no step down a river goes up. The lines may be in any "
            "CRS and drawn in either direction, and they join wherever they share a cell.</p>"
            "<p><b>Make streams drain:</b> pick the DEM and the streams, and run. Only what is in the way is cut.</p>"
            "<p><b>A noisy DEM:</b> method <i>Fit</i> fills a false pit, instead of digging out the river below it.</p>"
            "<p><b>Dig a channel:</b> give a depth, a width, a bank width and a side slope.</p>"
            "<p><b>Check the result:</b> ask for the chart, which lists the deepest cuts, and the change of height.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(configuration)
        self.addOutput(QgsProcessingOutputNumber("REVERSED_LINES", tr("Lines reversed")))
        self.addOutput(QgsProcessingOutputNumber("BLOCKED_PLACES", tr("Places where a river is blocked")))

    def definitions(self) -> list[Definition]:
        return [
            dem.dem_layer(),
            dem.dem_band(),
            described(
                QgsProcessingParameterFeatureSource("RIVERS", tr("Rivers"), [_LINES]),
                tr("Lines. They need no topology: they join wherever they share a cell."),
            ),
            *_level_parameters(),
            *_channel_parameters(),
            *_flow_parameters(),
            define.switch(
                "FILL_VOIDS",
                tr("Fill missing cells in rivers"),
                tr("Missing DEM cells in a river take its level. The level carries across them either way."),
            ),
            *dem.outputs(
                _LINES, tr("The lines, turned downstream, with their levels at both ends and their deepest cut.")
            ),
            *_further_outputs(),
        ]

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        keywords = super().layer_keywords(parameters, context)
        fields, expressions = data_defined(self, parameters, "RIVERS")
        crs = self.raster_layer(parameters, "INPUT", context).crs()
        # GEOS finds fault with a line of no length, which many networks have and which does no harm here.
        rivers = QgisFeatures(self, parameters, "RIVERS", context, crs, expressions, checks_validity=False)
        water = None
        if not is_null(given_value(self.parameterDefinition("WATER"), parameters, context)):
            water = QgisFeatures(self, parameters, "WATER", context, crs, {}, checks_validity=True)
        self.features, self._water = rivers, water
        return keywords | fields | {"rivers": rivers, "water": water}

    def table_sink(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> TableSink:
        return TableSink(self, parameters, name, context, self.features, self._water)

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        self._profile = self.table_sink(parameters, "PROFILE", context)
        self._chart = self.parameterAsFileOutput(parameters, "CHART", context)
        ours = {"profile": self._profile.keyword, "chart": self._chart or None}
        return super().output_keywords(parameters, context) | ours

    def region_style(self, regions: Table) -> Styler:
        return graduated_by_cut(regions["max_cut"], with_arrows=True)

    def results(self, result: Any, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        results = super().results(result, context, feedback)
        results |= {"REVERSED_LINES": result.reversed_lines, "BLOCKED_PLACES": result.blocked_places}
        if result.profile is not None:
            results["PROFILE"] = self._profile.deliver(result.profile, context, feedback)
        if result.chart is not None:
            results["CHART"] = result.chart
        return results


def _level_parameters() -> list[Definition]:
    """Those that set the levels along the rivers."""
    return [
        define.enum(
            "METHOD",
            tr("Method"),
            RIVER_METHODS,
            tr(
                "<b>cut</b>: lower each river cell to the lowest level upstream of it, and raise nothing. <b>fit</b>: "
                "the downhill profile that changes the least, by cutting and filling, so that one false pit is filled "
                "and not dug out for miles."
            ),
        ),
        per_feature(
            "RIVERS",
            "DEPTH",
            tr("Depth below the DEM"),
            tr("In the DEM's units. With 0, only what is in the way is cut. NULL counts as 0."),
            default=0,
            minValue=0,
        ),
    ]


def _flow_parameters() -> list[Definition]:
    """Those that say which way the rivers fall, and within which limits."""
    min_slope = define.number(
        "MIN_SLOPE",
        tr("Least slope, as fall per length"),
        tr(
            "0.001 is a metre per kilometre. With 0, a river may run level. Above 0, every step falls, which needs a "
            "float output if the slope is small."
        ),
        0,
        minValue=0,
    )
    min_slope.setMetadata({"widget_wrapper": {"decimals": 8}})
    return [
        define.enum(
            "DIRECTION",
            tr("Direction of flow"),
            DIRECTIONS,
            tr(
                "<b>auto</b>: keep the lines as they were drawn, but turn those that contradict their neighbours or "
                "clearly climb. <b>drawn</b>: each line flows from its first vertex to its last."
            ),
        ),
        min_slope,
        define.number(
            "MAX_CUT",
            tr("Deepest cut beyond the depth"),
            tr(
                "In the DEM's units. Where a river would be cut deeper, it starts anew from the DEM, as behind a dam, "
                "and the place is reported as blocked. If not set, there is no limit."
            ),
            minValue=0,
        ),
    ]


def _channel_parameters() -> list[Definition]:
    """Those that carry the levels out to the sides."""
    polygons = [Qgis.ProcessingSourceType.VectorPolygon]
    return [
        per_feature(
            "RIVERS",
            "WIDTH",
            tr("Width in metres"),
            tr("The full width of the bed, whose cells are lowered to the level of the nearest river cell."),
            default=0,
            minValue=0,
        ),
        per_feature(
            "RIVERS",
            "BANK_WIDTH",
            tr("Width of each bank in metres"),
            tr("A band beside the bed, in which the terrain drops smoothly to the river. It is only lowered."),
            default=0,
            minValue=0,
        ),
        per_feature(
            "RIVERS",
            "SIDE_SLOPE",
            tr("Side slope, horizontal per vertical"),
            tr("Cuts the banks to a plane slope instead, as far as the bank width reaches. 2 rises 1 m in 2 m."),
            minValue=0,
        ),
        described(
            QgsProcessingParameterFeatureSource("WATER", tr("Water of wide rivers"), polygons, optional=True),
            tr(
                "Polygons. Each of their cells takes the level of the nearest river cell in the same polygon, so the "
                "water is level from bank to bank and falls downstream. A polygon without a river is left alone."
            ),
        ),
    ]


def _further_outputs() -> list[Definition]:
    optional = {"optional": True, "createByDefault": False}
    points = Qgis.ProcessingSourceType.VectorPoint
    return [
        described(
            QgsProcessingParameterFeatureSink("PROFILE", tr("Profile points"), points, **optional),
            tr(
                "A point for each river cell, with its distance to the outlet and its height before and after. For a "
                "large network, a file is much faster than a temporary layer."
            ),
        ),
        described(
            QgsProcessingParameterFileDestination("CHART", tr("Chart"), tr("HTML files (*.html)"), **optional),
            tr("A page with the profile of the longest river before and after, the totals and the ten deepest cuts."),
        ),
    ]
