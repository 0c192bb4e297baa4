import os
from pathlib import Path

import pytest
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMarkerLineSymbolLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsVectorLayer,
)

from helpers import box, raster, read, rows, snapshot, vector

DOWNSTREAM, UPSTREAM = "LINESTRING (0.5 -0.5, 4.5 -0.5)", "LINESTRING (4.5 -0.5, 0.5 -0.5)"


@pytest.fixture
def run(processing):
    def run(cells=(10, 9, 14, 8, 7), lines=(DOWNSTREAM,), loads=False, **parameters):
        inputs = {"INPUT": raster("dem.tif", cells, "f4", -1), "OUTPUT": "TEMPORARY_OUTPUT"}
        if "RIVERS" not in parameters:
            inputs["RIVERS"] = vector("rivers.gpkg", lines, deep=[1.0] * len(lines))
        result = (processing.runAndLoadResults if loads else processing.run)(
            "terraburn:burnrivers", inputs | parameters
        )
        return read(result.pop("OUTPUT")).squeeze().tolist(), result

    return run


def test_two_layers_are_enough(run):
    cells, result = run(lines=[UPSTREAM])
    assert cells == [10, 9, 9, 8, 7]
    del result["BURNED_CELLS"]
    counts = {"REGION_COUNT": 1, "SKIPPED_REGIONS": 0, "REVERSED_LINES": 1, "BLOCKED_PLACES": 0}
    assert result == counts | {"CUT_M3": 5, "FILL_M3": 0, "DEEPEST_CUT": 5, "HIGHEST_FILL": 0}


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"DEPTH": 1}, [9, 8, 8, 7, 6]),
        ({"DEPTH": QgsProperty.fromField("deep")}, [9, 8, 8, 7, 6]),
        ({"DEPTH": QgsProperty.fromExpression("length($geometry) / 2")}, [8, 7, 7, 6, 5]),
        ({"DIRECTION": "drawn", "lines": [UPSTREAM]}, [7, 7, 7, 7, 7]),
        ({"MIN_SLOPE": 1.5}, [10, 8.5, 7, 5.5, 4]),
        ({"METHOD": "fit", "cells": [10, 8, 2, 8, 8]}, [10, 8, 8, 8, 8]),
        ({"FILL_VOIDS": True, "cells": [10, -1, -1, 11, 8]}, [10, 10, 10, 10, 8]),
        ({"WATER": "", "MAX_CUT": None, "SIDE_SLOPE": None, "CHART": "", "CHANGE": ""}, [10, 9, 9, 8, 7]),
    ],
)
def test_parameters_reach_the_engine(parameters, expected, run):
    assert run(**parameters)[0] == expected


def test_a_blocked_place_is_counted(run):
    cells, result = run(MAX_CUT=2)
    assert (cells, result["BLOCKED_PLACES"]) == ([10, 9, 14, 8, 7], 1)


def test_a_channel_from_expressions(run):
    numbers = {"DEPTH": 3, "WIDTH": 3, "BANK_WIDTH": 5, "SIDE_SLOPE": 1}
    cells, _ = run([[10] * 5] * 6, **{name: QgsProperty.fromExpression(f"deep * {n}") for name, n in numbers.items()})
    assert [row[2] for row in cells] == [7, 7, 7.5, 8.5, 9.5, 10]


def test_selected_water(run, project):
    layer = QgsVectorLayer(vector("water.gpkg", [box(0, 0, 3, 2), box(3, 0, 5, 2)]))
    project.addMapLayer(layer)
    layer.selectByIds([1])
    cells, _ = run([[10, 9, 14, 8, 7], [20] * 5], WATER=QgsProcessingFeatureSourceDefinition(layer.id(), True))
    assert cells == [[10, 9, 9, 8, 7], [10, 9, 9, 20, 20]]


def test_a_line_without_length_is_no_invalid_geometry(processing):
    context = QgsProcessingContext()
    context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.AbortOnInvalid)
    rivers = vector("rivers.gpkg", [DOWNSTREAM, "LINESTRING (0.5 -0.5, 0.5 -0.5)"])
    parameters = {"INPUT": raster("dem.tif", [10, 9, 14, 8, 7], "f4", -1), "RIVERS": rivers, "OUTPUT": "out.tif"}
    assert processing.run("terraburn:burnrivers", parameters, context=context)["CUT_M3"] == 5


def test_all_results_load_and_the_lines_point_downstream(run, project):
    outputs = dict.fromkeys(["CHANGE", "REGIONS", "PROFILE", "CHART"], "TEMPORARY_OUTPUT")
    _, result = run(lines=[UPSTREAM], loads=True, **outputs)
    assert len(project.mapLayers()) == 4
    regions, profile = (project.mapLayer(result[name]) for name in ("REGIONS", "PROFILE"))
    (line,) = regions.getFeatures()
    assert (line["deep"], line["reversed"], line["max_cut"], line.geometry().vertexAt(0).x()) == (1, True, 5, 0.5)
    ranges = regions.renderer().ranges()
    assert all(isinstance(one.symbol().symbolLayer(1), QgsMarkerLineSymbolLayer) for one in ranges)
    assert [(row["to_outlet_m"], row["after"]) for row in profile.getFeatures()][:3] == [(4, 10), (3, 9), (2, 9)]
    assert (result["CHART"].endswith(".html"), "<svg" in Path(result["CHART"]).read_text("utf-8")) == (True, True)
    algorithm = QgsApplication.processingRegistry().algorithmById("terraburn:burnrivers")
    assert algorithm.outputDefinition("CHART").type() == "outputHtml"  # Which the results viewer shows.


def test_both_tables_go_into_the_geopackage_of_the_rivers(run, project):
    path = os.path.abspath("rivers.gpkg")
    outputs = {name: f"ogr:dbname='{path}' table=\"{name.lower()}\" (geom)" for name in ("REGIONS", "PROFILE")}
    _, result = run(loads=True, **outputs)
    assert [result[name] for name in outputs] == [f"{path}|layername=regions", f"{path}|layername=profile"]
    vectors = [layer for layer in project.mapLayers().values() if isinstance(layer, QgsVectorLayer)]
    assert sorted(layer.featureCount() for layer in vectors) == [1, 5]
    assert rows(path) == [{"deep": 1}]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"METHOD": "carve"}, "METHOD cannot be 'carve'"),
        ({"SIDE_SLOPE": 2}, "BANK_WIDTH"),
        ({"DEPTH": QgsProperty.fromExpression("1 +")}, "DEPTH.*cannot evaluate"),
        ({"WATER": "nowhere.gpkg"}, "nowhere.gpkg"),
        ({"REGIONS": "both.gpkg", "PROFILE": "both.gpkg"}, "its own layer"),
        ({"WATER": "water.shp", "PROFILE": "water.shp"}, "PROFILE would overwrite"),
        ({"CHART": "dem.tif"}, "CHART would overwrite"),
    ],
)
def test_errors_name_the_cause(parameters, message, run):
    raster("dem.tif", [10, 9, 14, 8, 7], "f4", -1)
    vector("water.shp", [box(0, 0, 3, 1)])
    rivers = vector("rivers.shp", [DOWNSTREAM])
    before = snapshot()
    with pytest.raises(QgsProcessingException, match=message):
        run(RIVERS=rivers, **parameters)
    assert snapshot() == before
