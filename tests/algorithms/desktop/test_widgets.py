import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from qgis.core import Qgis, QgsApplication, QgsProcessingContext, QgsProcessingException
from qgis.gui import QgsGui, QgsMessageBar, QgsProcessingGui
from qgis.PyQt.QtWidgets import QPushButton, QWidget

from terraburn.algorithms.desktop import widgets
from terraburn.algorithms.desktop.widgets import add_to_desktop

from helpers import raster

JOBS = ("burn", "burnfeatures", "burnrivers", "removedepressions", "routeflow", "zonalstatistics")
JOBS += ("burnsurface", "storagecurves", "flattenlakes", "openculverts", "raiselevees")


def algorithm(name):
    return QgsApplication.processingRegistry().algorithmById(f"terraburn:{name}")


def definitions(name):
    return algorithm(name).parameterDefinitions()


@pytest.mark.parametrize("kind", ["Standard", "Batch", "Modeler"])
@pytest.mark.parametrize("name", JOBS)
def test_a_choice_shows_its_words_and_gives_its_string(name, kind, processing):
    context = QgsProcessingContext()
    choices = [one for one in definitions(name) if one.type() == "enum" and not one.allowMultiple()]
    assert choices
    for definition in choices:
        registry = QgsGui.processingGuiRegistry()
        wrapper = registry.createParameterWidgetWrapper(definition, getattr(QgsProcessingGui.WidgetType, kind))
        box = wrapper.createWrappedWidget(context)
        QgsApplication.processEvents()
        assert wrapper.parameterValue() == definition.defaultValue()
        words = algorithm(name).declared[definition.name().lower()].choices
        for option in definition.options():
            wrapper.setParameterValue(option, context)
            assert (box.currentText(), wrapper.parameterValue()) == (words[option], option)
            assert words[option] != option


def test_a_dialog_that_is_closed_at_once_raises_nothing(processing, monkeypatch):
    errors = []
    monkeypatch.setattr("sys.excepthook", lambda *error: errors.append(error))
    method = next(one for one in definitions("burn") if one.name() == "METHOD")
    QgsGui.processingGuiRegistry().createParameterWidgetWrapper(method, QgsProcessingGui.WidgetType.Standard)
    QgsApplication.processEvents()
    assert errors == []


def test_labels_say_which_method_a_parameter_belongs_to(processing):
    labels = {one.name(): one.description() for one in definitions("burnfeatures")}
    assert labels["SAMPLE"].endswith("for the method Statistic")
    assert labels["END_RADIUS"].endswith("for the method Ends")
    assert labels["BURN_VALUE"].endswith("for the methods Constant and Relative")
    assert labels["FILL_VOIDS"].endswith("for all methods but Relative")


def test_bins_and_labels_are_in_plain_view(processing):
    advanced = Qgis.ProcessingParameterFlag.Advanced
    assert {"BINS", "GROUP_VALUES"} <= {
        one.name() for one in definitions("zonalstatistics") if not one.flags() & advanced
    }


@pytest.mark.parametrize("name", JOBS)
def test_nodata_is_in_plain_view(name, processing):
    assert not algorithm(name).parameterDefinition("NODATA").flags() & Qgis.ProcessingParameterFlag.Advanced


@pytest.mark.parametrize("place", ["window", "embedded", "hidden"])
def test_the_offer_goes_to_the_dialog_in_view(place, processing, monkeypatch):
    """QGIS 4.2 embeds the dialog in a window or a dock."""
    main_bar, own_bar, window = QgsMessageBar(), QgsMessageBar(), QWidget()
    dialog = window if place == "window" else QWidget(window)
    dialog.algorithm, dialog.messageBar = lambda: algorithm("burn"), lambda: own_bar
    window.show()
    dialog.setVisible(place != "hidden")
    monkeypatch.setattr(widgets, "QApplication", SimpleNamespace(activeWindow=lambda: window))
    widgets.SetupOffer(SimpleNamespace(messageBar=lambda: main_bar)).show()
    window.close()
    assert (len(own_bar.items()), len(main_bar.items())) == ((0, 1) if place == "hidden" else (1, 0))


def test_runs_without_numba_offer_one_button_that_opens_the_setup(processing, monkeypatch):
    bar, opened = QgsMessageBar(), []
    dialogs = SimpleNamespace(execAlgorithmDialog=lambda *arguments: opened.append(arguments))
    monkeypatch.setattr(widgets, "processing", dialogs)
    monkeypatch.setitem(sys.modules, "numba", None)
    parameters = {"INPUT": raster("dem.tif", [1]), "MASK": raster("mask.tif", [1]), "OUTPUT": "out.tif"}
    with ExitStack() as unloading:
        add_to_desktop(SimpleNamespace(messageBar=lambda: bar), unloading)
        for _ in range(2):
            with pytest.raises(QgsProcessingException, match="terraburn:setup"):
                processing.run("terraburn:burn", parameters)
        (item,) = bar.items()
        assert opened == []
        item.findChild(QPushButton).click()
        QgsApplication.processEvents()
    assert (opened, bar.items()) == ([("terraburn:setup", {"INSTALL": True})], [])
