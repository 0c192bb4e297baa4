"""terraburn:zonalstatistics, and the maps that it makes."""

import json
import os
import subprocess
from functools import partial

import pytest
from open_files import room_for
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProperty,
    QgsRasterLayer,
    QgsRenderContext,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source

from helpers import box, raster, rows, vector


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
    shell = partial(subprocess.run, shell=True, env=child_environment, check=True, capture_output=True, text=True)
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


ZONAL = "terraburn:zonalstatistics"


def loaded(processing, project, **parameters):
    processing.runAndLoadResults(ZONAL, {"OUTPUT": "TEMPORARY_OUTPUT", "KEEP_GEOMETRY": True, **parameters})
    (layer,) = project.mapLayers().values()
    return layer


def colours_of(layer):
    """That of each feature, or None if it is not drawn."""
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    context.expressionContext().setFields(layer.fields())
    renderer.startRender(context, layer.fields())
    colours = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        symbol = renderer.symbolForFeature(feature, context)
        colours.append(symbol and symbol.color().name())
    renderer.stopRender(context)
    return colours


def test_a_data_defined_width(processing, dem):
    zones = vector("z.gpkg", ["POINT (1.5 -0.5)"] * 2, reach=[0.0, 1.2])
    parameters = {"VALUES": [dem], "WIDTH": QgsProperty.fromExpression("2 * reach"), "OUTPUT": "TEMPORARY_OUTPUT"}
    table = processing.run(ZONAL, parameters | {"ZONES": zones})["OUTPUT"]
    assert table.fields().names() == ["fid", "reach", "cells", "area_m2", "dem_sum", "dem_mean"]
    assert [row["dem_sum"] for row in table.getFeatures()] == [4, 12]
    with pytest.raises(QgsProcessingException, match="WIDTH needs ZONES"):
        processing.run(ZONAL, parameters | {"GROUPERS": [dem]})


@pytest.mark.parametrize("output", ["TEMPORARY_OUTPUT", "./out.gpkg", "./out.shp", "./out.geojson", "./out.fgb"])
@pytest.mark.parametrize(
    ("cells", "colour_count"), [([1 / 3, 2 / 3, 7 / 3], 3), ([5, 5, 5], 1), ([-1, 0, 3], 3), ([-1, -1, -1], 1)]
)
def test_every_zone_is_drawn(processing, project, output, cells, colour_count):
    values = raster("a_long_name.tif", cells, "f8", -1)
    zones = vector("z.gpkg", [box(left, 0, left + 1, 1) for left in range(3)])
    layer = loaded(processing, project, VALUES=[values], ZONES=zones, STATISTICS="mean,count", OUTPUT=output)
    assert layer.renderer().type() == "graduatedSymbol"
    assert layer.fields().names()[-2] in layer.renderer().classAttribute()
    colours = colours_of(layer)
    assert (None in colours, len(set(colours))) == (False, colour_count)


def test_the_map_shows_the_mean(processing, project, dem, polygons):
    layer = loaded(processing, project, VALUES=[dem], ZONES=polygons)
    assert (layer.name(), layer.renderer().classAttribute()) == ("polygons_dem_mean", "dem_mean")


@pytest.mark.parametrize("output", ["TEMPORARY_OUTPUT", "./out.gpkg", "./out.shp"])
def test_a_pivot_shows_its_largest_class_and_names_its_columns(processing, project, polygons, output, monkeypatch):
    monkeypatch.setenv("GDAL_PAM_ENABLED", "YES")  # The names are stored beside the raster.
    with gdal.Open(raster("cover.tif", [1, 2, 2, 3], "u1"), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetCategoryNames(["", "Water", "Forest"])
    parameters = {"GROUPERS": ["cover.tif"], "ZONES": polygons, "PIVOT": "cover", "SHARES": True}
    layer = loaded(processing, project, **parameters, OUTPUT=output)
    assert layer.renderer().classAttribute() == "share_2"
    aliases = {field.name(): field.alias() for field in layer.fields()}
    assert [aliases[name] for name in ("name", "cells_1", "share_2", "share_3")] == [
        "",
        "cells (Water)",
        "share (Forest)",
        "",
    ]


def test_zones_with_several_rows_repeat_their_geometry(processing, project, mask, polygons):
    layer = loaded(processing, project, GROUPERS=[mask], ZONES=polygons)
    assert (layer.renderer().type(), layer.crs().authid()) == ("categorizedSymbol", "EPSG:32617")
    assert [row.geometry().boundingBox().xMinimum() for row in layer.getFeatures()] == [0, 2, 2]


def test_mixed_geometries_load(processing, project, dem):
    layer = loaded(processing, project, VALUES=[dem], ZONES=vector("z.gpkg", [box(0, 0, 2, 1), "POINT (3.5 -0.5)"]))
    assert [(row["dem_sum"], row.geometry().area()) for row in layer.getFeatures()] == [(9, 2), (9, 0)]


def test_the_map_feeds_the_next_step_of_a_model(processing, dem, polygons):
    model = QgsProcessingModelAlgorithm("map")
    zonal, centroids = QgsProcessingModelChildAlgorithm(ZONAL), QgsProcessingModelChildAlgorithm("native:centroids")
    zonal.setChildId("zonal")
    centroids.setChildId("centroids")
    for name, value in {"VALUES": dem, "ZONES": polygons, "KEEP_GEOMETRY": True}.items():
        zonal.addParameterSources(name, [Source.fromStaticValue(value)])
    centroids.addParameterSources("INPUT", [Source.fromChildOutput("zonal", "OUTPUT")])
    output = QgsProcessingModelOutput("points")
    output.setChildOutputName("OUTPUT")
    centroids.setModelOutputs({"points": output})
    model.addChildAlgorithm(zonal)
    model.addChildAlgorithm(centroids)
    model.updateDestinationParameters()

    wanted = [int(Qgis.ProcessingSourceType.VectorPolygon)]
    offered = model.availableSourcesForChild("centroids", [], ["outputVector"], wanted)
    assert [source.outputChildId() for source in offered] == ["zonal"]
    points = processing.run(model, {"centroids:points": "TEMPORARY_OUTPUT"})["centroids:points"]
    assert [(row["dem_sum"], row.geometry().asPoint().x()) for row in points.getFeatures()] == [(9, 1), (12, 3)]


def in_project(project):
    context = QgsProcessingContext()
    context.setProject(project)
    return context


def test_a_pattern_is_given_in_a_formula_and_begins_in_the_projects_folder(processing, project, polygons):
    os.makedirs("study/daily")
    for day in (1, 2):
        raster(f"study/daily/rain_2010.01.0{day}.tif", [day] * 4)
    project.setFileName(os.path.abspath("study/rain.qgz"))
    parameters = {"ZONES": polygons, "ZONE_FIELDS": "name", "PERIOD": "year", "OUTPUT": "TEMPORARY_OUTPUT"}
    with pytest.raises(QgsProcessingException, match="takes a pattern in a formula"):
        run(processing, **parameters, VALUES=["study/daily/*.tif"])
    parameters["VALUE_FORMULAS"] = 'rain="daily/*.tif"\nhalf=rain/2'
    table = processing.run("terraburn:zonalstatistics", parameters, context=in_project(project))["OUTPUT"]
    assert [(row["dates"], row["rain_mean"], row["half_mean"]) for row in table.getFeatures()] == [(2, 1.5, 0.75)] * 2


def test_copied_commands_keep_formulas_and_thresholds(processing, project, dem, mask, polygons):
    heights, classes = (
        project.addMapLayer(QgsRasterLayer(*names)).id() for names in ((dem, "Height 1.5"), (mask, "kind"))
    )
    parameters = {"FORMULA_INPUTS": [heights], "GROUPERS": [classes], "BINS": "kind >= 1,2", "NODATA": "Height 1.5=4"}
    parameters |= {"VALUE_FORMULAS": 'v="Height 1.5@1" * kind', "GROUP_LAYER": polygons, "GROUP_FIELD": "name"}
    parameters["OUTPUT"] = os.path.abspath("out.csv")
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:zonalstatistics")
    command = algorithm.asPythonCommand(parameters, in_project(project))
    run(processing, **parameters)
    assert [(row["kind"], row["name"], row["v_sum"]) for row in rows("out.csv")] == [
        (1, "east", 6),
        (1, "west", 5),
        (2, "east", 6),
    ]
    project.removeAllMapLayers()
    exec(command, {"processing": processing})
    assert [row["v_sum"] for row in rows("out.csv")] == [6, 5, 6]


def test_subtotals_take_no_part_in_the_colours(processing, project, dem, polygons):
    parameters = {"VALUES": dem, "ZONES": polygons, "STATISTICS": "sum", "SUBTOTALS": True, "KEEP_GEOMETRY": True}
    result = processing.runAndLoadResults("terraburn:zonalstatistics", parameters | {"OUTPUT": "TEMPORARY_OUTPUT"})
    layer = project.mapLayer(result["OUTPUT"])
    assert [row["dem_sum"] for row in layer.getFeatures()] == [9, 12, 21]
    assert [one.label() for one in layer.renderer().ranges()] == ["dem_sum: 9 - 10.5", "dem_sum: 10.5 - 12"]
