"""terraburn:zonalstatistics"""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputNumber,
    QgsProcessingUtils,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from .. import core
from ..core.feedback import Feedback
from ..core.parsing import is_empty
from ..core.table import contents_of
from ..core.zonal.grid import finest
from ..core.zonal.options import ZonalOptions
from ..core.zonal.plan import ZonalPlan, plan_zonal_statistics
from .data_defined import data_defined
from .features import QgisFeatures
from .job import Job
from .loading import style_on_load
from .parameters import Keywords, Parameters, given_value, is_null, tr
from .rasters import ListedRaster
from .sinks import TableSink
from .styles import graduated, with_aliases
from .zonal_commands import naming_rasters, without_layer_names
from .zonal_parameters import zonal_definitions


class ZonalStatistics(Job):
    function = core.zonal_statistics

    def plan(self, keywords: Keywords) -> ZonalPlan:
        return plan_zonal_statistics(ZonalOptions.among(keywords))

    def name(self) -> str:
        return "zonalstatistics"

    def displayName(self) -> str:
        return tr("Zonal statistics by rasters and polygons")

    def tags(self) -> list[str]:
        return tr(
            "crosstab,cross tabulate,tabulate area,combine,group by,histogram,median,majority,land cover,sum"
        ).split(",")

    def shortDescription(self) -> str:
        return tr("Summarises rasters for each combination of polygon zones and raster classes.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Makes a table with a row for each combination of zone and raster labels that occurs: its cells, its "
            "true area, and exact statistics of the value rasters. The rasters may be far larger than memory.</p>"
            "<p><b>Mean elevation by catchment:</b> pick the DEM as a value raster and the catchments as zones.</p>"
            "<p><b>Land-cover area by county:</b> group by the land cover, pick the counties as zones, and leave the "
            "value rasters empty.</p>"
            "<p>Point at a parameter to see its help.</p>"
        )

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(configuration)
        self.addOutput(QgsProcessingOutputNumber("GROUP_COUNT", tr("Rows")))

    def definitions(self) -> list[Definition]:
        return zonal_definitions()

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        values = self._rasters(parameters, "VALUES", context)
        groupers = self._rasters(parameters, "GROUPERS", context)
        weights = self._rasters(parameters, "WEIGHTS", context)
        reference = self._rasters(parameters, "REFERENCE", context)
        self._zones = None
        fields, expressions = data_defined(self, parameters, "ZONES")
        crs = reference[0].crs if reference else _crs_of_finest([groupers, values, weights])
        if self._is_given(parameters, "ZONES"):
            # Every polygon has a well-defined inside, valid or not.
            self._zones = QgisFeatures(self, parameters, "ZONES", context, crs, expressions, checks_validity=False)
        self._raster_name = next((raster.shown_name for raster in values + groupers + reference), "")
        return fields | {
            "values": [raster.input_for(crs, context) for raster in values],
            "groupers": [raster.input_for(crs, context) for raster in groupers],
            "weights": weights[0].input_for(crs, context) if weights else None,
            "reference": reference[0].input_for(crs, context) if reference else None,
            "zones": self._zones,
            "zone_fields": self.parameterAsStrings(parameters, "ZONE_FIELDS", context),
        }

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        self._sink = TableSink(self, parameters, "OUTPUT", context, self._zones)
        return {"output": self._sink.path}

    def results(self, result: core.Table, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        output = self._sink.deliver(result, context, feedback)
        contents = contents_of(result)
        styler = graduated(contents.columns, contents.headline) if contents.geometries and contents.headline else None
        if contents.aliases:
            styler = with_aliases(list(contents.columns), contents.aliases, styler)
        style_on_load(context, output, styler)
        return {"OUTPUT": output, "GROUP_COUNT": len(result)}

    def layer_names(self, result: core.Table) -> dict[str, str]:
        """A map is named after the column that it shows, since its legend has no title."""
        contents = contents_of(result)
        subject = self._zones.name if self._zones else self._raster_name
        return {"OUTPUT": f"{subject}_{(contents.geometries and contents.headline) or 'statistics'}"}

    def asQgisProcessCommand(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[str, bool]:
        command, is_possible = super().asQgisProcessCommand(self._portable(parameters, context), context)
        return command, is_possible

    def asPythonCommand(self, parameters: Parameters, context: QgsProcessingContext) -> str:
        return str(super().asPythonCommand(self._portable(parameters, context), context))

    def asMap(self, parameters: Parameters, context: QgsProcessingContext) -> dict[str, Any]:
        return dict(super().asMap(self._portable(parameters, context), context))

    def _portable(self, parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """A copied command has the rasters' files and not their layers' names, so it must call them otherwise."""
        typed = naming_rasters(parameters)
        if not typed:
            return parameters
        try:
            rasters = [self._rasters(parameters, name, context) for name in ("VALUES", "GROUPERS", "WEIGHTS")]
            return {**parameters, **without_layer_names(typed, *rasters)}
        except (core.TerraburnError, QgsProcessingException):
            return parameters  # The run will say what is wrong with them.

    @staticmethod
    def _is_given(parameters: Parameters, name: str) -> bool:
        given = parameters.get(name)
        is_blank = isinstance(given, (str, list)) and is_empty(given)
        return not is_null(given) and not is_blank

    def _rasters(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> list[ListedRaster]:
        """One by one, since QGIS drops from a list what it cannot load."""
        if not self._is_given(parameters, name):
            return []
        given = given_value(self.parameterDefinition(name), parameters, context)
        return [self._raster(item, name, context) for item in (given if isinstance(given, (list, tuple)) else [given])]

    def _raster(self, item: object, name: str, context: QgsProcessingContext) -> ListedRaster:
        """A file that is not loaded yet is loaded in a context of its own, and is closed with that."""
        owner = context
        if isinstance(item, str) and QgsProcessingUtils.mapLayerFromString(item, context, False) is None:
            owner = QgsProcessingContext()
            owner.copyThreadSafeSettings(context)
        # QGIS loads a layer only for a parameter of that type, and REFERENCE is one.
        layer = self.parameterAsRasterLayer({"REFERENCE": item}, "REFERENCE", owner)
        if layer is None:
            raise QgsProcessingException(self.invalidRasterError({name: item}, name))
        return ListedRaster(layer, context)


def _crs_of_finest(roles: list[list[ListedRaster]]) -> QgsCoordinateReferenceSystem:
    """That of the grid which `core` will choose, since the project's datum transformations must lead to it."""
    systems = [raster.crs for role in roles for raster in role]
    if all(system == systems[0] for system in systems):
        return systems[0] if systems else QgsCoordinateReferenceSystem()
    return systems[finest([[raster.grid() for raster in role] for role in roles])]
