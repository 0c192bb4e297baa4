"""What the burns share: the DEM and the outputs, and the parameters of those that have a rule."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsRasterFileWriter,
    QgsRasterLayer,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from ..core import BurnSummary, Table
from ..core.burning.methods import DEFAULT_PERCENTILE, Method, Parameter
from ..core.feedback import Feedback
from ..core.outputs.format import PathWithDriver
from ..core.parameters import APPLY, BURN_STATISTICS, DATA_TYPES, SAMPLES, Z_UNITS
from . import parameters as define
from .features import QgisFeatures
from .job import Job
from .outputs import TableSink, pass_on_style, style_of_dem, style_on_load
from .parameters import Keywords, Parameters, advanced, described, tr
from .rasters import raster_input, shown_name
from .styles import Styler, diverging, graduated_by_cut


class BurnAlgorithm(Job):
    features: QgisFeatures | None = None

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(configuration)
        self.addOutput(QgsProcessingOutputNumber("BURNED_CELLS", tr("Cells written")))
        self.addOutput(QgsProcessingOutputNumber("REGION_COUNT", tr("Regions")))
        self.addOutput(QgsProcessingOutputNumber("SKIPPED_REGIONS", tr("Regions skipped")))
        self.addOutput(QgsProcessingOutputNumber("CUT_M3", tr("Volume cut, in cubic metres")))
        self.addOutput(QgsProcessingOutputNumber("FILL_M3", tr("Volume filled, in cubic metres")))
        self.addOutput(QgsProcessingOutputNumber("DEEPEST_CUT", tr("Deepest cut, in the DEM's units")))
        self.addOutput(QgsProcessingOutputNumber("HIGHEST_FILL", tr("Highest fill, in the DEM's units")))

    def region_style(self, regions: Table) -> Styler:
        return graduated_by_cut(regions["max_cut"])

    def raster_layer(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> QgsRasterLayer:
        layer = self.parameterAsRasterLayer(parameters, name, context)
        if layer is None:
            raise QgsProcessingException(self.invalidRasterError(parameters, name))
        return layer

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        dem = self.raster_layer(parameters, "INPUT", context)
        self._style = style_of_dem(dem, self.parameterAsInt(parameters, "BAND", context), context)
        self._dem_name = shown_name(dem)
        return {"input": raster_input(dem, dem.crs(), context)}

    def table_sink(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> TableSink:
        """One that will not overwrite the features that are burned."""
        return TableSink(self, parameters, name, context, self.features)

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        self._output = self.parameterAsOutputLayer(parameters, "OUTPUT", context)
        self._change = self.parameterAsOutputLayer(parameters, "CHANGE", context)
        self._regions = self.table_sink(parameters, "REGIONS", context)
        return {
            "output": self._with_picked_format(self._output, parameters, "OUTPUT", context),
            "change": self._with_picked_format(self._change, parameters, "CHANGE", context) if self._change else None,
            "regions": self._regions.keyword,
        }

    def _with_picked_format(
        self, path: str, parameters: Parameters, name: str, context: QgsProcessingContext
    ) -> str | PathWithDriver:
        """The file dialog of QGIS 4 tells apart formats that share an extension, such as GeoTIFF and COG."""
        if not hasattr(self, "parameterAsOutputRasterFormat"):
            return path
        driver = self.parameterAsOutputRasterFormat(parameters, name, context)
        # If none was picked, QGIS goes by the last extension alone, and would not see the COG in .cog.tif.
        is_picked = driver and driver != QgsRasterFileWriter.driverForExtension(Path(path).suffix)
        return PathWithDriver(path, driver) if is_picked else path

    def layer_names(self, result: object) -> dict[str, str]:
        regions = self.features.name if self.features else self._dem_name
        return {
            "OUTPUT": f"{self._dem_name}_burned",
            "CHANGE": f"{self._dem_name}_change",
            "REGIONS": f"{regions}_report",
            "PROFILE": f"{regions}_profile",
        }

    def results(self, result: BurnSummary, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        results: dict[str, Any] = {"OUTPUT": os.path.expanduser(self._output), "BURNED_CELLS": result.burned_cells}
        results |= {"DEEPEST_CUT": result.deepest_cut, "HIGHEST_FILL": result.highest_fill}
        style_on_load(context, self._output, self._style)
        pass_on_style(results["OUTPUT"], self._style)
        if self._change:
            results["CHANGE"] = os.path.expanduser(self._change)
            style_on_load(context, self._change, diverging(max(result.deepest_cut, result.highest_fill)))
        if result.regions is not None:
            results["REGIONS"] = self._regions.deliver(result.regions, context, feedback)
            style_on_load(context, results["REGIONS"], self.region_style(result.regions))
        if result.region_count is not None:
            results |= {"REGION_COUNT": result.region_count, "SKIPPED_REGIONS": result.skipped_regions}
        feedback.note(_in_words(result))
        if result.cut_m3 is not None:
            results |= {"CUT_M3": result.cut_m3, "FILL_M3": result.fill_m3}
            feedback.note(tr("Cut {:,.1f} m³ and filled {:,.1f} m³.").format(result.cut_m3, result.fill_m3))
        return results


def _in_words(result: BurnSummary) -> str:
    cells = tr("Burned {:,} cell(s).").format(result.burned_cells)
    if result.region_count is None:
        return cells
    regions = tr("Regions: {:,}, of which {:,} were skipped").format(result.region_count, result.skipped_regions)
    ending = tr(", for the reasons given above.") if result.skipped_regions else "."
    return f"{cells} {regions}{ending}"


def dem_layer() -> Definition:
    return described(
        QgsProcessingParameterRasterLayer("INPUT", tr("DEM")), tr("The elevations. The file is not changed.")
    )


def dem_band() -> Definition:
    return advanced(define.band("BAND", tr("DEM band"), "INPUT", tr("The band to burn. The output has only this one.")))


def method(methods: Mapping[str, Method]) -> Definition:
    help_text = " ".join(f"<b>{name}</b>: {tr(one.help)}" for name, one in methods.items())
    return define.enum("METHOD", tr("Method"), methods, help_text)


def for_methods(label: str, parameter: Parameter, methods: Mapping[str, Method]) -> str:
    """The label of a parameter that only some of the methods use, which says which."""
    using = [name.capitalize() for name, one in methods.items() if parameter in one.uses]
    others = [name.capitalize() for name, one in methods.items() if parameter not in one.uses]
    if len(using) == 1:
        return tr("{}, for the method {}").format(label, *using)
    if len(using) > 2 and len(others) == 1:
        return tr("{}, for all methods but {}").format(label, *others)
    return tr("{}, for the methods {} and {}").format(label, ", ".join(using[:-1]), using[-1])


def statistic(methods: Mapping[str, Method]) -> list[Definition]:
    def label(text: str) -> str:
        return for_methods(text, Parameter.STATISTIC, methods)

    return [
        define.enum(
            "STATISTIC",
            label(tr("Level of each region")),
            BURN_STATISTICS,
            tr(
                "Always exact, and of the original DEM. A low percentile ignores the one bad return that would set a "
                "minimum."
            ),
        ),
        define.number(
            "PERCENTILE",
            label(tr("Percentile if that is the level")),
            tr("From 0 to 100, interpolated linearly between the two nearest values."),
            DEFAULT_PERCENTILE,
            minValue=0,
            maxValue=100,
        ),
        define.enum(
            "SAMPLE",
            label(tr("Cells that give the level")),
            SAMPLES,
            tr(
                "<b>interior</b>: the DEM under the region. <b>shoreline</b>: the unselected cells that touch it, "
                "which suits lidar lakes with no elevations inside. A region with no value there is left untouched."
            ),
        ),
    ]


def limits(methods: Mapping[str, Method]) -> list[Definition]:
    return [
        define.enum(
            "APPLY",
            tr("Change cells"),
            APPLY,
            tr("<b>always</b>: in both directions. <b>lower</b>: never raise a cell. <b>raise</b>: never lower one."),
        ),
        define.switch(
            "FILL_VOIDS",
            for_methods(tr("Fill missing cells"), Parameter.FILL_VOIDS, methods),
            tr("Missing DEM cells in a region take its level, instead of staying missing."),
        ),
    ]


def outputs(region_geometry: Qgis.ProcessingSourceType, regions_help: str) -> list[Definition]:
    options = define.text(
        "CREATION_OPTIONS",
        tr("Creation options"),
        tr(
            "GDAL options, like COMPRESS=ZSTD|PREDICTOR=3. By default the output is tiled, with the DEM's lossless "
            "codec."
        ),
    )
    options.setMetadata({"widget_wrapper": {"widget_type": "rasteroptions"}})
    nodata = define.number(
        "NODATA",
        tr("Further nodata value of the DEM"),
        tr("A DEM value to treat as missing. It becomes the output's nodata if the DEM declares none."),
    )
    data_type = define.enum(
        "DATA_TYPE",
        tr("Output data type"),
        DATA_TYPES,
        tr(
            "<b>auto</b>: the DEM's type, or a float type if that would round a depth or an offset. Integer types "
            "round heights to the nearest value. A result that does not fit the type is an error."
        ),
    )
    z_unit = define.enum(
        "Z_UNIT",
        tr("Unit of the DEM's heights"),
        Z_UNITS,
        tr(
            "It turns volumes into cubic metres, and slopes into heights. The Z of features with a vertical CRS is "
            "converted to it. <b>auto</b>: the band's unit, "
            "or else that of the vertical CRS, or else metres, unless the CRS is in feet. <b>us-ft</b> is the US "
            "survey foot."
        ),
    )
    regions = QgsProcessingParameterFeatureSink(
        "REGIONS", tr("Report of regions"), region_geometry, optional=True, createByDefault=False
    )
    change = QgsProcessingParameterRasterDestination(
        "CHANGE", tr("Change of height"), optional=True, createByDefault=False
    )
    return [
        *map(advanced, (nodata, define.keep_fill_values(), data_type, options, define.measure(), z_unit)),
        *define.engine(),
        described(
            QgsProcessingParameterRasterDestination("OUTPUT", tr("Burned DEM")),
            tr(
                "A .vrt is fastest: it holds only the changed tiles, laid over the DEM. A name ending in .cog.tif "
                "gives a COG."
            ),
        ),
        described(
            regions,
            regions_help + " " + tr("Sort it by max_cut to find what went wrong. A GeoPackage keeps its other layers."),
        ),
        described(
            change,
            tr(
                "The new height less the old one, so cuts are negative. It is nodata where nothing changed or a "
                "missing cell was filled."
            ),
        ),
    ]
