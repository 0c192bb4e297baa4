"""What the desktop adds: drop-down lists that show each choice in words, and the button that offers the set-up."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import Any

from qgis import processing
from qgis.core import Qgis
from qgis.core import QgsProcessingParameterDefinition as Definition
from qgis.gui import QgisInterface, QgsGui, QgsMessageBar, QgsProcessingParameterWidgetFactoryInterface
from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper as Wrapper
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSlot
from qgis.PyQt.QtWidgets import QApplication, QComboBox, QPushButton, QWidget

from ..feedback import EVENTS
from ..parameters import CHOICE_WIDGET, tr

_NAME = "terraburn_setup_offer"


class ChoiceBoxes(QgsProcessingParameterWidgetFactoryInterface):
    """It has QGIS make its own list, and rewords that. A wrapper written in Python does not survive QGIS's registry."""

    def parameterType(self) -> str:
        return "terraburn_choice"

    def createWidgetWrapper(self, definition: Definition, kind_of_dialog: Any) -> Wrapper:
        metadata = definition.metadata()
        definition.setMetadata({})  # Or the registry would ask us again.
        try:
            wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(definition, kind_of_dialog)
        finally:
            definition.setMetadata(metadata)
        # The list does not exist yet. QGIS gives the wrapper a new Python object, so we find it through a child.
        QTimer.singleShot(0, partial(_reword, QObject(wrapper), metadata["words"]))
        return wrapper


def _reword(child_of_wrapper: QObject, words: dict[str, str]) -> None:
    if sip.isdeleted(child_of_wrapper):
        return
    box = sip.cast(child_of_wrapper.parent(), Wrapper).wrappedWidget()
    if isinstance(box, QComboBox):
        for place in range(box.count()):
            box.setItemText(place, tr(words.get(box.itemData(place), box.itemText(place))))


class SetupOffer(QObject):
    """The button that leads from a run without numba to terraburn:setup."""

    def __init__(self, interface: QgisInterface) -> None:
        super().__init__()
        self._interface = interface

    @pyqtSlot()  # type: ignore[untyped-decorator]
    def show(self) -> None:
        bar = self._bar_in_view()
        if any(item.objectName() == _NAME for item in bar.items()):  # Each row of a batch fails alike.
            return
        item = bar.createMessage("Terraburn", tr("It needs the Python package numba."))
        item.setObjectName(_NAME)
        button = QPushButton(tr("Set up Terraburn…"), item)
        button.clicked.connect(item.dismiss)
        button.clicked.connect(_open_setup)
        item.layout().addWidget(button)
        bar.pushWidget(item, Qgis.MessageLevel.Warning, 0)

    def _bar_in_view(self) -> QgsMessageBar:
        """That of our algorithm's dialog if it is in front, where it may hide the main window's.

        From QGIS 4.2 on, the dialog is no window, but lies within one or in a dock.
        """
        window = QApplication.activeWindow()
        widgets = [window, *window.findChildren(QWidget)] if window else []
        in_view = (widget for widget in widgets if widget.isVisible() and widget.window() is window)
        dialog = next(filter(_is_our_dialog, in_view), None)
        return (dialog or self._interface).messageBar()


def _is_our_dialog(widget: QWidget) -> bool:
    is_dialog = hasattr(widget, "algorithm") and hasattr(widget, "messageBar")
    return is_dialog and widget.algorithm() is not None and widget.algorithm().id().startswith("terraburn:")


def _open_setup() -> None:
    """After the click has ended, since the button is deleted meanwhile. The user still has to press Run."""
    QTimer.singleShot(0, lambda: processing.execAlgorithmDialog("terraburn:setup", {"INSTALL": True}))


def add_to_desktop(interface: QgisInterface | None, unloading: ExitStack) -> None:
    """`unloading` learns how to undo it."""
    registry, boxes = QgsGui.processingGuiRegistry(), ChoiceBoxes()
    if registry.addParameterWidgetFactory(boxes):
        unloading.callback(registry.removeParameterWidgetFactory, boxes)
        CHOICE_WIDGET["widget_type"] = boxes.parameterType()
        unloading.callback(CHOICE_WIDGET.clear)
    if interface is not None:
        offer = SetupOffer(interface)
        EVENTS.setup_needed.connect(offer.show)
        unloading.callback(EVENTS.setup_needed.disconnect, offer.show)
