import pytest
from qgis.core import QgsProcessingException

from drained import ND, between_walls
from helpers import raster, read, rows, vector

DAMMED = [9, 5, 5, 5, 7, 3, 2]


@pytest.fixture
def run(processing):
    def run(row=DAMMED, loads=False, feedback=None, **parameters):
        inputs = {"INPUT": raster("lidar.tif", between_walls(row)), "OUTPUT": "TEMPORARY_OUTPUT"}
        start = processing.runAndLoadResults if loads else processing.run
        result = start("terraburn:removedepressions", inputs | parameters, feedback=feedback)
        return read(result.pop("OUTPUT"))[1].tolist(), result

    return run


def test_a_dem_is_enough(run, log):
    row, result = run(feedback=log)
    assert row == [9, 5, 5, 5, 5, 3, 2]
    assert result == {"BURNED_CELLS": 1, "CUT_M3": 2, "FILL_M3": 0, "DEEPEST_CUT": 2, "HIGHEST_FILL": 0}
    assert "Changed 1 cell(s)." in log.infos
    assert (log.warnings, log.percents) == ([], sorted(log.percents))


@pytest.mark.parametrize(
    ("parameters", "level"),
    [({"METHOD": "fill"}, 7), ({"MAX_CUT": 1}, 6), ({"MAX_LENGTH": 0.5}, 7), ({"row": [9, 5, ND, 5, 7, 3, 2]}, 5)],
)
def test_parameters_reach_the_engine(parameters, level, run):
    assert run(FILL_VOIDS=True, **parameters)[0] == [9, *[level] * 4, 3, 2]


def test_sinks(run):
    assert run(SINKS=vector("sinks.gpkg", ["POINT (1.5 -1.5)"]))[0] == DAMMED
    with pytest.raises(QgsProcessingException, match="lies on the DEM"):
        run(SINKS=vector("far.gpkg", ["POINT (100 100)"]))


def test_both_reports_share_a_geopackage(run):
    run(BREACHES="report.gpkg|layername=breaches", DEPRESSIONS="report.gpkg|layername=depressions")
    assert rows("report.gpkg") == [{"length_m": 2, "max_cut": 2, "level_start": 5, "level_end": 3}]


@pytest.mark.parametrize(("row", "count"), [(DAMMED, 1), ([3, 2, 1], 0)])
def test_all_results_load_with_names_and_styles(row, count, run, project):
    run(row, loads=True, **dict.fromkeys(["CHANGE", "BREACHES", "DEPRESSIONS"], "TEMPORARY_OUTPUT"))
    layers = {layer.name(): layer for layer in project.mapLayers().values()}
    assert set(layers) == {"lidar_drained", "lidar_change", "lidar_breaches", "lidar_depressions"}
    reports = layers["lidar_breaches"], layers["lidar_depressions"]
    assert [layer.renderer().classAttribute() for layer in reports] == ["max_cut", "max_depth"]
    assert [layer.featureCount() for layer in reports] == [count, count]
    assert [layer.geometryType().name for layer in reports] == ["Line", "Polygon"]
