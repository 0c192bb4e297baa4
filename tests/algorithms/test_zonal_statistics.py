import json
import os
import subprocess
from functools import partial

import pytest
from open_files import room_for
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingException, QgsRasterLayer

from helpers import raster, rows, vector


def run(processing, **parameters):
    return processing.run("terraburn:zonalstatistics", {"OUTPUT": "TEMPORARY_OUTPUT", **parameters})


def test_rasters_and_polygons_together(processing, dem, mask, polygons):
    result = run(processing, VALUES=[dem], GROUPERS=[mask], ZONES=polygons, ZONE_FIELDS=["name"], PERCENTILES="50")
    assert result["GROUP_COUNT"] == 3
    assert result["OUTPUT"].fields().names() == ["name", "mask", "cells", "area_m2", "dem_sum", "dem_mean", "dem_p50"]
    assert [row.attributes() for row in result["OUTPUT"].getFeatures()] == [
        ["east", 0, 1, 1, 9, 9, 9],
        ["east", 2, 1, 1, 3, 3, 3],
        ["west", 1, 2, 2, 9, 4.5, 4.5],
    ]


@pytest.mark.parametrize("statistics", ["min,max", ["min", "max"]])
def test_statistics_as_text_or_list(statistics, processing, dem, mask):
    run(processing, VALUES=dem, GROUPERS=mask, STATISTICS=statistics, GROUP_VALUES="mask=1", OUTPUT="./out.csv")
    assert rows("out.csv") == [{"mask": 1, "cells": 2, "area_m2": 2, "dem_min": 4, "dem_max": 5}]


def test_invalid_and_curved_zones_are_taken_as_they_are(processing, dem):
    zones = vector(
        "z.gpkg", ["POLYGON ((0 0, 2 -1, 2 0, 0 -1, 0 0))", "CURVEPOLYGON (CIRCULARSTRING (3 -0.5, 4 -0.5, 3 -0.5))"]
    )
    result = run(processing, VALUES=[dem], ZONES=zones, CELL_RULE="fraction")
    assert [row["cells"] for row in result["OUTPUT"].getFeatures()] == pytest.approx([1, 0.7854], 1e-4)


def test_the_defaults_suit_small_zones_and_coarse_values(processing, mask):
    people = raster("people.tif", [[100, -99]], "i2", transform=(0, 2, 0, 0, 0, -1))
    zones = vector("z.gpkg", ["POLYGON ((0 0, 0.2 0, 0.2 -1, 0 -1, 0 0))", "POLYGON ((2 0, 3 0, 3 -1, 2 -1, 2 0))"])
    run(processing, VALUES=people, GROUPERS=mask, ZONES=zones, ALIGN=True, NODATA="people=-99", OUTPUT="./out.gpkg")
    found = [[row[name] for name in ("cells", "people_sum", "people_mean")] for row in rows("out.gpkg")]
    assert found == [pytest.approx([0.2, 10, 100]), [1, None, None]]


def test_errors(processing, dem, mask):
    with pytest.raises(QgsProcessingException, match="nothing to group by"):
        run(processing, VALUES=[dem])
    with pytest.raises(QgsProcessingException, match=r"lost\.tif"):
        run(processing, GROUPERS=[mask, "lost.tif"])


def test_copied_commands_find_groupers_whose_layers_have_other_names(processing, project, dem, mask, child_environment):
    # Each layer has the name of the other's file.
    groupers = [project.addMapLayer(QgsRasterLayer(*names)).id() for names in ((dem, "mask"), (mask, "dem"))]
    output = os.path.abspath("out.csv")
    parameters = {"GROUPERS": groupers, "BINS": "Mask=0,5,10", "GROUP_VALUES": "dem=1;2", "OUTPUT": output}
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:zonalstatistics")
    context = QgsProcessingContext()
    context.setProject(project)
    command, _ = algorithm.asQgisProcessCommand(parameters, context)
    as_json = json.dumps(algorithm.asMap(parameters, context))
    environment = child_environment | {"QGIS_CUSTOM_CONFIG_PATH": os.path.abspath("profile")}
    shell = partial(subprocess.run, shell=True, env=environment, check=True, capture_output=True, text=True)
    shell("qgis_process plugins enable terraburn")
    for copied in (
        partial(shell, command),
        partial(shell, "qgis_process run terraburn:zonalstatistics -", input=as_json),
        partial(exec, algorithm.asPythonCommand(parameters, context), {"processing": processing}),
    ):
        copied()
        assert [list(row.values())[:3] for row in rows(output)] == [[0, 1, 1], [0, 2, 1], [5, 1, 1]]
        os.remove(output)


@pytest.mark.parametrize("bands", ["Heights=3", "heights=3,2;classes=2", "#1=3;people=2"])
def test_copied_commands_keep_bands_and_pivots(processing, project, bands):
    stack = raster("stack.tif", [[[1, 1, 2]], [[3, 4, 4]], [[5, 6, 7]]])
    heights, classes, people = (
        project.addMapLayer(QgsRasterLayer(stack, name)).id() for name in ("heights", "classes", "people")
    )
    parameters = {"VALUES": [heights], "GROUPERS": [classes], "WEIGHTS": people, "BANDS": bands, "PIVOT": "Classes"}
    parameters |= {"NODATA": "Heights=6;people=3", "OUTPUT": os.path.abspath("out.csv")}
    run(processing, **parameters)
    (expected,) = rows("out.csv")
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:zonalstatistics")
    context = QgsProcessingContext()
    context.setProject(project)
    command = algorithm.asPythonCommand(parameters, context)
    project.removeAllMapLayers()
    exec(command, {"processing": processing})
    assert rows("out.csv") == [{name.replace("heights", "stack"): value for name, value in expected.items()}]


def test_more_files_than_may_be_open(processing, mask):
    paths = [raster(f"v{day}.tif", [day] * 4) for day in range(80)]
    parameters = {"GROUPERS": [mask], "STATISTICS": ["mean"], "OUTPUT": "memory:"}
    processing.run("terraburn:zonalstatistics", parameters | {"VALUES": paths[:2]})
    with room_for(40):
        table = processing.run("terraburn:zonalstatistics", parameters | {"VALUES": paths})["OUTPUT"]
    assert {row["v79_mean"] for row in table.getFeatures()} == {79}
