"""What our algorithms share: each turns its parameters into the keywords of one `core` function, and reports to QGIS."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import wraps
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from qgis.core import Qgis, QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback
from qgis.core import QgsProcessingParameterDefinition as Definition
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtGui import QIcon

from ..core import Cancelled, TerraburnError
from ..core.feedback import Feedback
from ..core.installation import SetupNeeded, require_gdal_and_numpy
from ..core.redaction import without_secrets
from .outputs import load_no_unwanted, name_on_load, refuse_loaded, reload_layers
from .parameters import Keywords, Parameters, given_value, is_null, tr
from .rasters import has_provider_raster, with_files

## What all our algorithms share: an icon, a page of the manual and a list of parameters.


ROOT = Path(__file__).parents[1]


class Algorithm(QgsProcessingAlgorithm):
    def definitions(self) -> Iterable[Definition]:
        raise NotImplementedError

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
        for definition in self.definitions():
            self.addParameter(definition)


## How progress, warnings and errors of `core` reach the user of QGIS.


# What a message quotes is the user's own text, such as a file or a field, which may be named like a parameter.
_QUOTED = r"""(?<!\w)'.*?'(?!\w)|".*?"|“.*?”"""
_NAME = r"(?<![\w./\\-])[A-Z][A-Z_]+(?![\w/\\-]|\.\w)"
_ADVANCED = Qgis.ProcessingParameterFlag.Advanced


class _Events(QObject):
    setup_needed = pyqtSignal()  # A signal, since a run is on a thread of its own.


EVENTS = _Events()


class Control(NamedTuple):
    """A parameter as the dialog shows it."""

    label: str
    is_advanced: bool

    def __str__(self) -> str:
        return (tr('"{}" under Advanced Parameters') if self.is_advanced else '"{}"').format(self.label)


def controls_of(algorithm: QgsProcessingAlgorithm) -> dict[str, Control]:
    return {
        definition.name(): Control(definition.description(), bool(definition.flags() & _ADVANCED))
        for definition in algorithm.parameterDefinitions()
    }


def with_labels(message: str, controls: Mapping[str, Control]) -> str:
    """`core` calls a parameter by its name, which no dialog shows. So this adds which control each one is."""
    names = dict.fromkeys(re.findall(_NAME, re.sub(_QUOTED, "", message)))
    unexplained = [name for name in names if name in controls and f"'{controls[name].label}'" not in message]
    if not unexplained:
        return message
    explanations = "; ".join(tr("{} is {}").format(name, controls[name]) for name in unexplained)
    return tr("{} (In the dialog, {}.)").format(message, explanations)


def error_text(error: Exception, algorithm: QgsProcessingAlgorithm) -> str:
    message = without_secrets(str(error))  # QGIS quotes a source that it cannot load.
    return with_labels(message, controls_of(algorithm))


def reporting_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    """QGIS never frees an exception that passes through it, so give it one that holds no arrays or files."""

    @wraps(method)
    def wrapper(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except (TerraburnError, Cancelled, QgsProcessingException) as error:
            message = error_text(error, algorithm=arguments[0])
            if isinstance(error, SetupNeeded):
                EVENTS.setup_needed.emit()
        del arguments
        raise QgsProcessingException(message)

    return wrapper


class _ProgressBar:
    """Apart from `QgisFeedback`, since a cycle would leave Qt's objects to be destroyed on any thread."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self._feedback = feedback
        self._shown_phase = ""

    def __call__(self, fraction: float, phase: str) -> bool:
        if phase != self._shown_phase:
            self._shown_phase = phase
            self._feedback.setProgressText(tr(phase))
        self._feedback.setProgress(100 * fraction)
        return not self._feedback.isCanceled()


class QgisFeedback(Feedback):
    def __init__(self, feedback: QgsProcessingFeedback | None, algorithm: QgsProcessingAlgorithm) -> None:
        self._feedback = feedback or QgsProcessingFeedback()
        self._controls = controls_of(algorithm)
        super().__init__(_ProgressBar(self._feedback))

    def show_warning(self, text: str) -> None:
        self._feedback.pushWarning(with_labels(text, self._controls))

    def show_note(self, text: str) -> None:
        self._feedback.pushInfo(with_labels(text, self._controls))


## What the burns and the zonal statistics share: each turns its parameters into the keywords of one `core` function.


_PLAIN_TYPES = ("enum", "string", "number", "band", "file")


class Job(Algorithm):
    function: Callable[..., Any]  # The public function of `core` that does the work.

    def plan(self, keywords: Keywords) -> object:
        """Have `core` check the function's keywords, without doing the work."""
        raise NotImplementedError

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
                self.plan(keywords)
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
