"""What the algorithms share: each turns its parameters into the keywords of one `core` function."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path, PurePath
from typing import Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback
from qgis.core import QgsProcessingParameterDefinition as Definition
from qgis.PyQt.QtGui import QIcon

from ..core import Cancelled, TerraburnError
from ..core.feedback import Feedback
from ..core.redaction import without_secrets
from .parameters import Keywords, Parameters, given_value, is_null, tr
from .rasters import has_provider_raster, with_files
from .sinks import reload_layers

ROOT = Path(__file__).parents[1]
_PLAIN_TYPES = ("enum", "string", "number", "band", "file")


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
    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        super().__init__(_ProgressBar(feedback))
        self._feedback = feedback

    def show_warning(self, text: str) -> None:
        self._feedback.pushWarning(text)

    def show_note(self, text: str) -> None:
        self._feedback.pushInfo(text)


def _reporting_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    """QGIS never frees an exception that passes through it, so give it one that holds no arrays or files."""

    @wraps(method)
    def wrapper(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except (TerraburnError, Cancelled, QgsProcessingException) as error:
            message = without_secrets(str(error))  # QGIS quotes a source that it cannot load.
        del arguments
        raise QgsProcessingException(message)

    return wrapper


class Algorithm(QgsProcessingAlgorithm):
    function: Callable[..., Any]  # The public function of `core` that does the work.

    def plan(self, keywords: Keywords) -> object:
        """Have `core` check the function's keywords, without doing the work."""
        raise NotImplementedError

    def definitions(self) -> Iterable[Definition]:
        raise NotImplementedError

    def layer_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        """The keywords that stand for input layers. Runs on the thread that owns the layers."""
        raise NotImplementedError

    def output_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        raise NotImplementedError

    def results(self, result: Any, context: QgsProcessingContext, feedback: Feedback) -> dict[str, Any]:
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

    def checkParameterValues(self, parameters: Parameters, context: QgsProcessingContext) -> tuple[bool, str]:
        # A context of its own, or the outputs named here would be loaded as results.
        scratch = QgsProcessingContext()
        scratch.copyThreadSafeSettings(context)
        scratch.setTemporaryFolder(context.temporaryFolder())
        try:
            keywords = self._input_keywords(parameters, context) | self.output_keywords(parameters, scratch)
            if not has_provider_raster(keywords):  # That has no file until the run saves it.
                self.plan(keywords)
        except (TerraburnError, QgsProcessingException) as error:
            return False, without_secrets(str(error))
        # `core` checks the choices, and takes 4 and "Median" too.
        choices = {one.name(): one.defaultValue() for one in self.parameterDefinitions() if one.type() == "enum"}
        valid, message = super().checkParameterValues(parameters | choices, context)
        return valid, without_secrets(message)

    @_reporting_errors
    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, _: QgsProcessingFeedback) -> bool:
        self._prepared = self._input_keywords(parameters, context)
        self._results: dict[str, Any] = {}
        return True

    @_reporting_errors
    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        progress = QgisFeedback(feedback or QgsProcessingFeedback())
        try:
            with ExitStack() as cleanup:
                # Not when preparing: a background run has a context of its own, whose outputs alone are loaded.
                keywords = self.output_keywords(parameters, context)
                keywords |= with_files(self._prepared, context, progress, cleanup)
                result = type(self).function(**keywords, progress=progress)
                self._results = self.results(result, context, progress)
                return self._results
        finally:
            del self._prepared

    def postProcessAlgorithm(self, context: QgsProcessingContext, _: QgsProcessingFeedback) -> dict[str, Any]:
        for definition in self.destinationParameterDefinitions():
            if definition.type() == "sink" and definition.name() in self._results:
                reload_layers(self._results[definition.name()], context)
        return self._results

    def _input_keywords(self, parameters: Parameters, context: QgsProcessingContext) -> Keywords:
        keywords: Keywords = {}
        for definition in self.parameterDefinitions():
            name = definition.name()
            if isinstance(parameters.get(name), PurePath):
                raise QgsProcessingException(tr("{}: QGIS takes a path as text only. Give str(path).").format(name))
            if definition.type() == "boolean":
                keywords[name.lower()] = self.parameterAsBoolean(parameters, name, context)
            elif definition.type() in _PLAIN_TYPES:
                value = given_value(definition, parameters, context)
                keywords[name.lower()] = None if is_null(value) else value
        if keywords["threads"] is None and context.maximumThreads() > 0:
            keywords["threads"] = context.maximumThreads()
        return keywords | self.layer_keywords(parameters, context)
