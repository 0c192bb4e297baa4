"""What the algorithms on a DEM share: their layers and outputs follow from the declared parameters."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsRasterFileWriter,
    QgsRasterLayer,
)

from ..core import BurnSummary, Table
from ..core import parameters as declare
from ..core.dem.edit import DemSummary
from ..core.feedback import Feedback
from ..core.outputs.format import PathWithDriver
from .job import Job
from .outputs import TableSink, pass_on_style, style_of_dem, style_on_load
from .parameters import Keywords, Parameters, given_value, is_given, tr
from .rasters import AddressedRaster, GivenRaster, ListedRaster
from .styles import Styler, diverging, in_equal_steps


class DemJob(Job):
    def table_style(self, name: str, table: Table) -> Styler | None:
        """That of one of the job's tables, by the name of its output."""
        raise NotImplementedError

    def raster_style(self, name: str, result: Any) -> Styler | None:
        """That of one of the job's rasters, by the name of its output."""
        raise NotImplementedError

    def in_words(self, result: Any) -> str:
        """For the log."""
        raise NotImplementedError

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        dem, layer = self._raster(parameters, "INPUT", context)
        self._style = layer and style_of_dem(layer, self.parameterAsInt(parameters, "BAND", context), context)
        self.dem_name = dem.shown_name
        keywords: Keywords = {}
        for name in self.names_of(declare.Raster):
            keywords[name.lower()] = None
            if self.declared[name.lower()].is_required or is_given(parameters.get(name)):
                raster = dem if name == "INPUT" else self._raster(parameters, name, context)[0]
                keywords[name.lower()] = raster.input_for(dem.crs, context)
        return keywords | self.feature_keywords(parameters, context, dem.crs)

    def _raster(
        self, parameters: Parameters, name: str, context: QgsProcessingContext
    ) -> tuple[GivenRaster, QgsRasterLayer | None]:
        given = given_value(self.parameterDefinition(name), parameters, context)
        if AddressedRaster.accepts(given, context):
            return AddressedRaster(given, context), None
        layer = self.parameterAsRasterLayer(parameters, name, context)
        if layer is None:
            raise QgsProcessingException(self.invalidRasterError(parameters, name))
        return ListedRaster(layer), layer

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        rasters, tables = self.names_of(declare.RasterOutput), self.names_of(declare.TableOutput)
        self._rasters = {name: self.parameterAsOutputLayer(parameters, name, context) for name in rasters}
        self._tables = {name: TableSink(self, parameters, name, context, self.features) for name in tables}
        keywords: Keywords = {name.lower(): sink.keyword for name, sink in self._tables.items()}
        for name, path in self._rasters.items():
            keywords[name.lower()] = self._with_picked_format(path, parameters, name, context) if path else ""
        for name in self.names_of(declare.HtmlOutput):
            keywords[name.lower()] = self.parameterAsFileOutput(parameters, name, context)
        return keywords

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
        return {name: f"{self.dem_name}_{name.lower()}" for name in self.names_of(declare.Output)}

    def results(self, result: Any, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        """From a summary, which has each output under its name in lower case."""
        results: dict[str, Any] = {name: os.path.expanduser(path) for name, path in self._rasters.items() if path}
        for name in (*self.number_outputs, *self.names_of(declare.HtmlOutput)):
            if (value := getattr(result, name.lower())) is not None:
                results[name] = value
        for name, sink in self._tables.items():
            if (table := getattr(result, name.lower())) is not None:
                results[name] = sink.deliver(table, context, feedback)
                style_on_load(context, results[name], self.table_style(name, table))

        for name, path in self._rasters.items():
            if path:
                style_on_load(context, path, self.raster_style(name, result))
        feedback.note(self.in_words(result))
        return results


class EditJob(DemJob):
    """One that writes a changed DEM."""

    task = "conditioning"
    number_outputs: ClassVar[Mapping[str, str]] = {
        "BURNED_CELLS": "Cells written",
        "CUT_M3": "Volume cut, in cubic metres",
        "FILL_M3": "Volume filled, in cubic metres",
        "DEEPEST_CUT": "Deepest cut, in the DEM's units",
        "HIGHEST_FILL": "Highest fill, in the DEM's units",
    }

    def raster_style(self, name: str, result: DemSummary) -> Styler | None:
        return self._style if name == "OUTPUT" else diverging(max(result.deepest_cut, result.highest_fill))

    def results(self, result: DemSummary, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        results = super().results(result, context, feedback)
        pass_on_style(results["OUTPUT"], self._style)
        if result.cut_m3 is not None:
            feedback.note(tr("Cut {:,.1f} m³ and filled {:,.1f} m³.").format(result.cut_m3, result.fill_m3))
        return results


class BurnJob(EditJob):
    """One that burns regions."""

    number_outputs: ClassVar[Mapping[str, str]] = {
        **EditJob.number_outputs,
        "REGION_COUNT": "Regions",
        "SKIPPED_REGIONS": "Regions skipped",
    }

    def table_style(self, name: str, table: Table) -> Styler | None:
        return in_equal_steps(table, "max_cut") if name == "REGIONS" else None

    def layer_names(self, result: object) -> dict[str, str]:
        regions = self.features[0].name if self.features else self.dem_name
        return {
            "OUTPUT": f"{self.dem_name}_burned",
            "CHANGE": f"{self.dem_name}_change",
            "REGIONS": f"{regions}_report",
        }

    def in_words(self, result: BurnSummary) -> str:
        cells = tr("Burned {:,} cell(s).").format(result.burned_cells)
        if result.region_count is None:
            return cells
        regions = tr("Regions: {:,}, of which {:,} were skipped").format(result.region_count, result.skipped_regions)
        ending = tr(", for the reasons given above.") if result.skipped_regions else "."
        return f"{cells} {regions}{ending}"
