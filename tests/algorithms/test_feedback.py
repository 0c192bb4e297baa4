import pytest
from qgis.core import (
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelParameter,
    QgsProcessingParameterEnum,
)

from terraburn.algorithms.feedback import Control, with_labels

from helpers import raster, read

CONTROLS = {"ALIGN": Control("Resample", False), "BAND": Control("DEM band", True), "OUTPUT": Control("DEM", False)}


def test_an_error_names_the_control(processing, dem):
    shifted = raster("shifted.tif", [1], transform=(0.5, 1, 0, 0, 0, -1))
    with pytest.raises(QgsProcessingException, match='ALIGN is "Resample rasters that are on another grid"'):
        processing.run("terraburn:burn", {"INPUT": dem, "MASK": shifted, "OUTPUT": "out.tif"})


def test_a_warning_names_the_control_and_where_it_is(processing, mask, log):
    processing.run(
        "terraburn:burn",
        {"INPUT": raster("d.tif", [5, -9999, 3, 9], "f4"), "MASK": mask, "OUTPUT": "out.tif"},
        feedback=log,
    )
    assert log.warnings[0].endswith(
        'KEEP_FILL_VALUES is "Take values like -9999 as numbers" under Advanced Parameters.)'
    )


def test_a_choice_by_its_number_is_told_what_to_give(processing, dem, mask):
    with pytest.raises(QgsProcessingException, match=r"STATISTIC cannot be '0'.*min, max.*String input"):
        processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, "STATISTIC": 0, "OUTPUT": "out.tif"})


def test_the_expression_of_the_manual_turns_a_models_enum_into_a_choice(processing, dem, mask):
    model, step = QgsProcessingModelAlgorithm(), QgsProcessingModelChildAlgorithm("terraburn:burn")
    model.addModelParameter(QgsProcessingParameterEnum("level", "", ["a", "b"]), QgsProcessingModelParameter("level"))
    source = QgsProcessingModelChildParameterSource
    for name, value in {"INPUT": dem, "MASK": mask, "OUTPUT": "out.tif"}.items():
        step.addParameterSources(name, [source.fromStaticValue(value)])
    step.addParameterSources("STATISTIC", [source.fromExpression("array('min', 'median')[@level]")])
    model.addChildAlgorithm(step)
    processing.run(model, {"level": 1})
    assert read("out.tif").tolist() == [[4.5, 4.5, 3, 9]]


def test_each_name_is_explained_once():
    message = "The DEM's BAND is off. Set ALIGN, or the layer's BAND='2'."
    explained = '(In the dialog, BAND is "DEM band" under Advanced Parameters; ALIGN is "Resample".)'
    assert with_labels(message, CONTROLS) == f"{message} {explained}"


@pytest.mark.parametrize(
    "message",
    ["Cannot read 'my OUTPUT'.", "No field 'BAND'.", "/tmp/OUTPUT.tif is full.", "Set MASK_BAND.", 'Try "ALIGN" * 2.'],
)
def test_the_users_own_text_is_no_parameter(message):
    assert with_labels(message, CONTROLS) == message
