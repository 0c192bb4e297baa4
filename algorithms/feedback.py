"""How progress, warnings and errors of `core` reach the user of QGIS."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple

from qgis.core import Qgis, QgsProcessingAlgorithm, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..core import Cancelled, TerraburnError
from ..core.feedback import Feedback
from ..core.installation import SetupNeeded
from ..core.parameters import NAME_IN_MESSAGE
from ..core.redaction import without_secrets
from .parameters import tr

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
    names = dict.fromkeys(NAME_IN_MESSAGE.findall(message))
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
