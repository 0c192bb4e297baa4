import os

import interruptions
import pytest
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsProperty,
    QgsVectorLayer,
)

from helpers import read, sweep

GIVEN = {"INPUT": "dem.tif", "TILE_SIZE": 16, "OUTPUT": "TEMPORARY_OUTPUT"}
JOBS = {
    "burn": GIVEN | {"MASK": "mask.tif"},
    "burnfeatures": GIVEN | {"FEATURES": "zones.gpkg"},
    "burnrivers": GIVEN | {"RIVERS": "rivers.gpkg"},
    "zonalstatistics": GIVEN | {"VALUES": ["dem.tif"], "ZONES": "zones.gpkg"},
}


class Feedback(QgsProcessingFeedback):
    def __init__(self, cancels_at=101):
        super().__init__()
        self.progressChanged.connect(lambda percent: self.cancel() if percent >= cancels_at else None)


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    interruptions.write_inputs()


def run(processing, name, parameters, cancels_at=101):
    feedback = Feedback(cancels_at)
    output = processing.run(f"terraburn:{name}", parameters, feedback=feedback)["OUTPUT"]
    result = read(output).tolist() if isinstance(output, str) else [one.attributes() for one in output.getFeatures()]
    return result, feedback.textLog()


def cancel(processing, name, parameters):
    with pytest.raises(QgsProcessingException, match="cancelled"):
        run(processing, name, parameters, cancels_at=60)


@pytest.mark.parametrize("name", ["burnfeatures", sweep("burn"), sweep("burnrivers"), "zonalstatistics"])
def test_a_cancelled_run_to_a_temporary_output_goes_on(name, processing):
    expected, _ = run(processing, name, JOBS[name])
    parameters = JOBS[name] | {"CHECKPOINT": os.path.abspath("kept")}
    cancel(processing, name, parameters)
    found, log = run(processing, name, parameters)
    assert found == expected
    assert "Going on from the work" in log
    assert not os.listdir("kept")


@pytest.mark.parametrize("change", ["selection", "edit", "expression"])
def test_what_no_file_shows_counts_as_a_change(change, processing):
    # QGIS shares open files by their names, and 3.40 crashes if an earlier test still holds another of the same name.
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(os.path.abspath("zones.gpkg")))
    layer.selectAll()
    parameters = GIVEN | {"FEATURES": QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)}
    parameters["OFFSET"] = QgsProperty.fromExpression("fid")
    kept = {"CHECKPOINT": os.path.abspath("kept")}
    try:
        cancel(processing, "burnfeatures", parameters | kept)
        if change == "selection":
            layer.deselect(1)
        elif change == "edit":
            layer.startEditing()
            layer.translateFeature(2, 1, 0)
        else:
            parameters["OFFSET"] = QgsProperty.fromExpression("2 * fid")
        found, log = run(processing, "burnfeatures", parameters | kept)
        assert "afresh" in log
        assert found == run(processing, "burnfeatures", parameters)[0]
    finally:
        QgsProject.instance().clear()
