import numpy as np
import pytest
import shapely
from qgis.core import QgsProcessingException, QgsVectorLayer
from surfaces import layer

from helpers import raster, read

GROUND = np.full((10, 10), 10.0)


@pytest.fixture
def run(processing):
    def run(loads=False, feedback=None, **parameters):
        start = processing.runAndLoadResults if loads else processing.run
        inputs = {"INPUT": raster("lidar.tif", GROUND), "OUTPUT": "TEMPORARY_OUTPUT"}
        return start("terraburn:burnsurface", inputs | parameters, feedback=feedback)

    return run


def test_a_raster(run, log):
    result = run(SURFACE=raster("patch.tif", np.full((6, 6), 4.0)), BLEND=2, feedback=log)
    assert read(result.pop("OUTPUT"))[2, :7].tolist() == [8.5, 5.5, 4, 4, 5.5, 8.5, 10]
    assert result == {"BURNED_CELLS": 36, "CUT_M3": 108, "FILL_M3": 0, "DEEPEST_CUT": 6, "HIGHEST_FILL": 0}
    assert "Along its edge, the surface lies a median of 6.00 below the DEM." in log.infos
    assert (log.warnings, log.percents) == ([], sorted(log.percents))


def test_depths_in_a_field_of_layers(run, log):
    sections = [shapely.LineString([(x, 2), (x, 8)]) for x in (1, 9)]
    given = {
        "SURVEY": layer("sections", [*sections, shapely.LineString([(0, 0), (1, 1)])], depth=[1.0, 5.0, None]),
        "AREA": layer("river", [shapely.box(1, 2, 9, 8)]),
        "CENTERLINE": layer("middle", [shapely.LineString([(0, 5), (10, 5)])]),
    }
    layers = {name: QgsVectorLayer(path, name) for name, path in given.items()}
    result = run(**layers, Z_FIELD="depth", VALUES="depths", feedback=log)
    np.testing.assert_allclose(read(result["OUTPUT"])[4, 1:9], 9.25 - np.arange(1, 9) / 2)
    assert (result["REGION_COUNT"], result["SKIPPED_REGIONS"]) == (1, 0)
    assert ["feature number 3 (id 3) of 'SURVEY'" in text for text in log.warnings] == [True]


def test_results_are_named_after_the_dem(run, project):
    run(loads=True, SURFACE=raster("patch.tif", [[4.0]]), CHANGE="TEMPORARY_OUTPUT")
    assert {one.name() for one in project.mapLayers().values()} == {"lidar_burned", "lidar_change"}


def test_a_surface_is_needed(run):
    with pytest.raises(QgsProcessingException, match="Give either SURFACE"):
        run()
