import pytest
from qgis.core import Qgis, QgsApplication, QgsProcessingContext
from qgis.gui import QgsGui, QgsProcessingGui

from terraburn.algorithms.parameters import WORDS

JOBS = ("burn", "burnfeatures", "burnrivers", "zonalstatistics")


def definitions(name):
    return QgsApplication.processingRegistry().algorithmById(f"terraburn:{name}").parameterDefinitions()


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
        for option in definition.options():
            wrapper.setParameterValue(option, context)
            assert (box.currentText(), wrapper.parameterValue()) == (WORDS[definition.name()][option], option)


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
