"""What our algorithms share. Each turns its parameters into the keywords of one function of `core`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import Any, ClassVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
)
from qgis.core import QgsProcessingParameterDefinition as Definition
from qgis.PyQt.QtGui import QIcon

from ..core import TerraburnError
from ..core import parameters as declare
from ..core.feedback import Feedback
from ..core.installation import require_gdal_and_numpy
from ..core.redaction import without_secrets
from .features import QgisFeatures
from .feedback import QgisFeedback, error_text, reporting_errors
from .outputs import load_no_unwanted, name_on_load, refuse_loaded, reload_layers, stack_on_load
from .parameters import Keywords, Parameters, data_defined, definitions_of, given_value, is_given, is_null, tr
from .rasters import has_provider_raster, with_files

ROOT = Path(__file__).parents[1]
_PLAIN_TYPES = ("enum", "string", "number", "band", "file")
_STACKED = ("", "any", "polygon", "line", "point")
# The groups of the toolbox, by the page of the manual that goes through their task.
_TASKS = {
    "conditioning": "Condition a DEM",
    "catchments": "Find catchments",
    "riverbed": "Model a river bed or a lake",
    "reports": "Report by zones",
}


class Algorithm(QgsProcessingAlgorithm):
    """It has an icon and a page of the manual, which are named after it."""

    declared: ClassVar[Mapping[str, declare.Parameter]]  # Its parameters, by keyword.
    number_outputs: ClassVar[Mapping[str, str]] = {}  # Their labels, by name.

    def createInstance(self) -> Algorithm:
        return type(self)()

    def svgIconPath(self) -> str:
        return str(ROOT / "icons" / f"{self.name()}.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def helpUrl(self) -> str:
        page = ROOT / "docs" / f"{self.name()}.html"  # The plugin ZIP has the manual as HTML.
        return (page if page.exists() else page.with_suffix(".md")).as_uri()

    def initAlgorithm(self, _configuration: dict[str, Any] | None = None) -> None:
        for definition in definitions_of(self.declared):
            self.addParameter(definition)
        for name, label in self.number_outputs.items():
            self.addOutput(QgsProcessingOutputNumber(name, tr(label)))


class Job(Algorithm):
    """Its parameters are those that its function declares. Plain values reach the function by themselves."""

    function: ClassVar[Callable[..., Any]]  # The public function of `core` that does the work.
    plan: ClassVar[Callable[[declare.Options], object]]  # What checks that function's arguments.
    task: ClassVar[str]  # Its group in the toolbox.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "function"):
            cls.declared = declare.parameters_of(cls.function)

    def groupId(self) -> str:
        return self.task

    def group(self) -> str:
        return tr(_TASKS[self.task])

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        """The keywords that stand for input layers. Runs on the thread that owns the layers."""
        raise NotImplementedError

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        raise NotImplementedError

    def results(self, result: Any, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
        raise NotImplementedError

    def layer_names(self, result: Any) -> dict[str, str]:
        """By output, the name of its layer: that of its input, with what it holds."""
        raise NotImplementedError

    def names_of(self, kind: type[declare.Parameter]) -> list[str]:
        """Those of the parameters of one kind."""
        return [keyword.upper() for keyword, parameter in self.declared.items() if isinstance(parameter, kind)]

    def feature_keywords(
        self, parameters: Parameters, context: QgsProcessingContext, grid_crs: QgsCoordinateReferenceSystem
    ) -> Keywords:
        """Those of the vector layers, with their fields and expressions. It keeps the layers as `features`."""
        keywords: Keywords = {}
        self.features: list[QgisFeatures] = []
        for name in self.names_of(declare.Features):
            parameter = self.declared[name.lower()]
            fields, expressions = data_defined(self, parameters, name)
            keywords |= fields | {name.lower(): None}
            given = given_value(self.parameterDefinition(name), parameters, context)
            if parameter.is_required or is_given(given):
                layer = QgisFeatures(self, parameters, name, context, grid_crs, expressions, parameter.must_be_valid)
                self.features.append(layer)
                keywords[name.lower()] = layer
        for name in self.names_of(declare.Fields):
            is_one = isinstance(self.declared[name.lower()], declare.Field)
            keywords[name.lower()] = (self.parameterAsString if is_one else self.parameterAsStrings)(
                parameters, name, context
            )
        return keywords

    def checkParameterValues(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[bool, str]:
        # A context of its own, or the outputs named here would be loaded as results.
        scratch = QgsProcessingContext()
        scratch.copyThreadSafeSettings(context)
        scratch.setTemporaryFolder(context.temporaryFolder())
        try:
            keywords = self._input_keywords(parameters, context) | self.output_keywords(parameters, scratch)
            for definition in self.destinationParameterDefinitions():
                if definition.type() == "rasterDestination":
                    name = definition.name()
                    refuse_loaded(name, self.parameterAsOutputLayer(parameters, name, scratch), context)
            if not has_provider_raster(keywords):  # That has no file until the run saves it.
                type(self).plan(declare.Options(type(self).function, keywords))
        except (TerraburnError, QgsProcessingException) as error:
            return False, error_text(error, self)
        # `core` checks the choices, and takes 4 and "Median" too.
        choices = {one.name(): one.defaultValue() for one in self.parameterDefinitions() if one.type() == "enum"}
        valid, message = super().checkParameterValues(parameters | choices, context)
        return valid, without_secrets(message)

    @reporting_errors
    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, _: QgsProcessingFeedback) -> bool:
        self._prepared = self._input_keywords(parameters, context)
        self._results: dict[str, Any] = {}
        return True

    @reporting_errors
    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        progress = QgisFeedback(feedback, self)
        earlier_results = context.layersToLoadOnCompletion()  # Of a model's earlier steps.
        try:
            with ExitStack() as cleanup:
                # Not when preparing: a background run has a context of its own, whose outputs alone are loaded.
                keywords = self.output_keywords(parameters, context)
                load_no_unwanted(context)
                keywords |= with_files(self._prepared, context, progress, cleanup)
                result = type(self).function(**keywords, progress=progress)
                self._results = self.results(result, context, progress)
                for output, name in self.layer_names(result).items():
                    name_on_load(context, self._results.get(output, ""), parameters.get(output), name)
                stack_on_load(context, [self._results.get(name, "") for name in self._from_bottom_to_top()])
                return self._results
        except Exception:
            context.setLayersToLoadOnCompletion(earlier_results)  # Or the dialog would complain of missing files too.
            raise
        finally:
            del self._prepared

    def postProcessAlgorithm(self, context: QgsProcessingContext, _: QgsProcessingFeedback) -> dict[str, Any]:
        for definition in self.destinationParameterDefinitions():
            if definition.type() == "sink" and definition.name() in self._results:
                reload_layers(self._results[definition.name()], context)
        return self._results

    def _from_bottom_to_top(self) -> list[str]:
        """The outputs: the DEM, the other rasters, and then polygons, lines and points."""
        tables = self.names_of(declare.TableOutput)
        tables.sort(key=lambda name: _STACKED.index(getattr(self.declared[name.lower()], "geometry", "")))
        return self.names_of(declare.RasterOutput) + tables

    def _input_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        require_gdal_and_numpy()  # Before a layer is looked at with GDAL.
        keywords: Keywords = {}
        for definition in self.parameterDefinitions():
            name = definition.name()
            if isinstance(parameters.get(name), PurePath):
                raise QgsProcessingException(tr("{}: QGIS takes a path as text only. Give str(path).").format(name))
            if definition.type() == "boolean":
                keywords[name.lower()] = self.parameterAsBoolean(parameters, name, context)
            elif definition.type() in _PLAIN_TYPES:
                value = given_value(definition, parameters, context)
                _refuse_place_of_choice(definition, value)
                keywords[name.lower()] = None if is_null(value) else value
        if keywords["threads"] is None and context.maximumThreads() > 0:
            keywords["threads"] = context.maximumThreads()
        return keywords | self.layer_keywords(parameters, context)


def _refuse_place_of_choice(definition: Definition, value: object) -> None:
    """Most algorithms take a choice by its place in the list. That of a model's input may differ from ours."""
    if definition.type() == "enum" and isinstance(value, int) and str(value) not in definition.options():
        message = tr(
            "{} cannot be '{}'. Give the choice as text: {}. In a model, take it from a String input, since an Enum "
            "input gives only a number."
        )
        raise QgsProcessingException(message.format(definition.name(), value, ", ".join(definition.options())))
