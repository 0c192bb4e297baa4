"""Results in sinks and in the project."""

import os
import sqlite3
import sys
from contextlib import closing

import pytest
from qgis.core import (
    QgsApplication,
    QgsGeometry,
    QgsHillshadeRenderer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsRasterLayer,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
    QgsWkbTypes,
)

from terraburn.tools.samples import write_samples

from helpers import ROOT, box, combinations, read, rows, vector


def run(processing, dem, polygons, output):
    return processing.run("terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": polygons, "OUTPUT": output})["OUTPUT"]


def test_a_new_table_in_a_geopackage_keeps_the_others(processing, dem, polygons):
    other = vector("other.gpkg", [box(0, 0, 1, 1)])
    layer = QgsVectorLayer(run(processing, dem, polygons, f"ogr:dbname='{other}' table=\"sums\""))
    assert [row["dem_sum"] for row in layer.getFeatures()] == [9, 12]
    assert QgsVectorLayer(f"{other}|layername=features").featureCount() == 1
    with pytest.raises(QgsProcessingException, match="would overwrite the input layer"):
        run(processing, dem, f"{polygons}|layername=features", f"ogr:dbname='{polygons}' table=\"features\" (geom)")
    assert len(rows(polygons)) == 2


@pytest.mark.parametrize("name", ["out.gpkg", "out.csv", "out.xlsx", "out.dbf", "out.fgb", "out.sqlite", "out"])
def test_a_file_is_loaded_with_numbers_as_numbers(name, processing, project, dem, polygons, tmp_path):
    output = QgsProcessingOutputLayerDefinition(str(tmp_path / name), project)
    processing.runAndLoadResults("terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": polygons, "OUTPUT": output})
    (layer,) = project.mapLayers().values()
    assert [(row["name"], row["dem_mean"]) for row in layer.getFeatures()] == [("west", 4.5), ("east", 6)]


def test_a_shapefile_is_refused_before_the_run(processing, dem, polygons):
    with pytest.raises(QgsProcessingException, match=r"Unable to execute algorithm\n.*\.dbf"):
        run(processing, dem, polygons, "out.shp")


@pytest.mark.parametrize(
    ("geometries", "kind"),
    [
        ([], "Point"),
        (["LINESTRING (0 -0.5, 1 -0.5)", "LINESTRING Z (2 -0.5 1, 3 -0.5 1)"], "LineStringZ"),
        (["POINT (0.5 -0.5)", "MULTIPOINT (1.5 -0.5)"], "MultiPoint"),
        (["POINT (0.5 -0.5)", box(2, 0, 3, 1), None], "GeometryCollection"),
    ],
)
def test_a_temporary_report_takes_any_geometries(geometries, kind, processing, dem):
    parameters = {"INPUT": dem, "FEATURES": vector("f.gpkg", geometries), "OUTPUT": "out.tif", "REGIONS": "memory:"}
    layer = processing.run("terraburn:burnfeatures", parameters)["REGIONS"]
    assert QgsWkbTypes.displayString(layer.wkbType()) == kind
    assert [row.hasGeometry() for row in layer.getFeatures()] == [shape is not None for shape in geometries]


def test_a_report_left_empty_in_the_batch_dialog_is_not_made(processing, project, dem, mask):
    outputs = {"OUTPUT": "out.tif", "REGIONS": QgsProcessingOutputLayerDefinition("", project)}
    assert "REGIONS" not in processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask} | outputs)


def named_by_option(path, layer, project):
    definition = QgsProcessingOutputLayerDefinition(path, project)
    definition.createOptions = {"layerName": layer}
    return definition


WAYS_TO_NAME = {
    "uri": lambda path, layer, project: QgsProcessingOutputLayerDefinition(
        f"ogr:dbname='{path}' table=\"{layer}\" (geom)", project
    ),
    "option": named_by_option,
    "source": lambda path, layer, project: QgsProcessingOutputLayerDefinition(f"{path}|layername={layer}", project),
    "plain": lambda path, _layer, project: QgsProcessingOutputLayerDefinition(path, project),
}


@pytest.mark.parametrize(("is_edited", "way"), combinations([False, True], list(WAYS_TO_NAME)))
@pytest.mark.filterwarnings("ignore:.*saveStyleToDatabase")  # Its successor is not in QGIS 3.40.
def test_a_layer_goes_into_a_geopackage_that_is_open(way, is_edited, processing, project, dem, tmp_path):
    path = vector("sums.gpkg", [box(0, 0, 2, 1)], layer_name="lakes")
    vector(path, [box(0, 0, 1, 1)], layer_name="roads")
    lakes = project.addMapLayer(QgsVectorLayer(f"{path}|layername=lakes"))
    lakes.saveStyleToDatabase("blue", "", True, "")
    assert project.write(f"geopackage:{path}?projectName=mine")
    if is_edited:
        lakes.startEditing()
        assert lakes.dataProvider().changeGeometryValues({1: QgsGeometry.fromWkt(box(0, 0, 2, 1).wkt)})
        assert os.path.exists(f"{path}-wal")

    for statistic, expected in (("min", 4), ("max", 5), ("sum", 9)):
        output = WAYS_TO_NAME[way](path, "sums", project)
        parameters = {"VALUES": [dem], "ZONES": lakes, "STATISTICS": [statistic], "OUTPUT": output}
        result = processing.runAndLoadResults("terraburn:zonalstatistics", parameters)
        (loaded,) = (layer for layer in project.mapLayers().values() if layer is not lakes)
        assert loaded.source() == result["OUTPUT"] == f"{path}|layername=sums"
        assert [row[f"dem_{statistic}"] for row in loaded.getFeatures()] == [expected]

    if is_edited:
        lakes.deleteFeature(1)
        assert lakes.commitChanges()
    project.clear()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        tables = ("lakes", "roads", "sums", "layer_styles", "qgis_projects")
        counts = [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
    assert counts == [0 if is_edited else 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("way", "picked"),
    combinations(
        ["uri", "option", "source"], ["", "|layerid=0", "|layername=features", "|subset=SELECT * FROM features"]
    ),
)
def test_the_input_layer_is_not_overwritten(picked, way, processing, project, dem, polygons):
    with pytest.raises(QgsProcessingException, match="would overwrite the input layer"):
        run(processing, dem, polygons + picked, WAYS_TO_NAME[way](polygons, "Features", project))
    assert run(processing, dem, polygons + picked, f"{polygons}|layername=new") == f"{polygons}|layername=new"
    assert [row["name"] for row in rows(polygons)] == ["west", "east"]


@pytest.mark.parametrize("name", ["out.gpkg", "out.csv", "out.xlsx"])
def test_a_loaded_result_shows_the_next_one(name, processing, project, dem, polygons, tmp_path):
    for statistic, expected in (("min", [4, 3]), ("max", [5, 9])):
        output = QgsProcessingOutputLayerDefinition(str(tmp_path / name), project)
        parameters = {"VALUES": [dem], "ZONES": polygons, "STATISTICS": [statistic], "OUTPUT": output}
        processing.runAndLoadResults("terraburn:zonalstatistics", parameters)
        (layer,) = project.mapLayers().values()
        assert [row[f"dem_{statistic}"] for row in layer.getFeatures()] == expected


def test_a_plain_path_written_twice_is_returned_as_it_is(processing, dem, polygons):
    assert [run(processing, dem, polygons, "out.gpkg") for _ in range(2)] == ["out.gpkg"] * 2
    assert len(rows("out.gpkg")) == 2


def test_a_table_in_a_sqlite_database_keeps_the_others(processing, dem, polygons):
    run(processing, dem, polygons, "all.sqlite")
    run(processing, dem, polygons, "ogr:dbname='all.sqlite' table=\"more\"")
    assert [QgsVectorLayer(f"all.sqlite|layername={name}").featureCount() for name in ("all", "more")] == [2, 2]


def test_a_report_in_a_geopackage_loads_with_its_style(processing, project, dem, polygons):
    regions = WAYS_TO_NAME["uri"](polygons, "report", project)
    parameters = {"INPUT": dem, "FEATURES": polygons, "OUTPUT": "out.tif", "REGIONS": regions}
    processing.runAndLoadResults("terraburn:burnfeatures", parameters)
    (layer,) = (layer for layer in project.mapLayers().values() if isinstance(layer, QgsVectorLayer))
    assert [row["level"] for row in layer.getFeatures()] == [4, 3]
    assert layer.renderer().classAttribute() == "max_cut"


def test_rows_can_be_appended_to_a_layer_but_not_to_the_input(processing, dem, polygons):
    def appending_to(source):
        remapping = QgsRemappingSinkDefinition()
        remapping.setDestinationFields(QgsVectorLayer(source).fields())
        remapping.addMappedField("name", QgsProperty.fromField("name"))
        definition = QgsProcessingOutputLayerDefinition(QgsProcessingUtils.encodeProviderKeyAndUri("ogr", source))
        definition.setRemappingDefinition(remapping)
        return definition

    run(processing, dem, polygons, "out.gpkg")
    run(processing, dem, polygons, appending_to("out.gpkg|layername=out"))
    assert [row["name"] for row in rows("out.gpkg")] == ["west", "east"] * 2
    with pytest.raises(QgsProcessingException, match="would overwrite the input layer"):
        run(processing, dem, polygons, appending_to(f"{polygons}|layername=features"))


TEMPORARY = "TEMPORARY_OUTPUT"


def names_in(project):
    return sorted(layer.name() for layer in project.mapLayers().values())


def test_burns_are_named_after_their_inputs(processing, project, dem):
    rivers = vector("creeks.gpkg", ["LINESTRING (0.5 -0.5, 3.5 -0.5)"])
    outputs = dict.fromkeys(("OUTPUT", "CHANGE", "REGIONS", "PROFILE"), TEMPORARY)
    processing.runAndLoadResults(
        "terraburn:burnrivers", {"INPUT": QgsRasterLayer(dem, "lidar"), "RIVERS": rivers, **outputs}
    )
    assert names_in(project) == ["creeks_profile", "creeks_report", "lidar_burned", "lidar_change"]


def test_a_table_is_named_after_its_zones_or_raster_and_a_map_after_its_column(
    processing, project, dem, mask, polygons
):
    for given in ({"GROUPERS": [mask]}, {"ZONES": polygons}, {"ZONES": polygons, "KEEP_GEOMETRY": True}):
        parameters = {"VALUES": [dem], "STATISTICS": ["mean"], "OUTPUT": TEMPORARY}
        processing.runAndLoadResults("terraburn:zonalstatistics", parameters | given)
    assert names_in(project) == ["dem_statistics", "polygons_dem_mean", "polygons_statistics"]


def test_a_name_that_the_user_gave_stays(processing, project, dem, mask):
    named = QgsProcessingOutputLayerDefinition(TEMPORARY, project)
    named.destinationName = "mine"
    processing.runAndLoadResults("terraburn:burn", {"INPUT": dem, "MASK": mask, "OUTPUT": named})
    assert names_in(project) == ["mine"]


def test_the_dems_style_comes_through_three_steps_of_a_model(processing, project, tmp_path):
    write_samples(tmp_path)
    model = QgsProcessingModelAlgorithm()
    model.fromFile(str(ROOT / "models" / "condition_dem.model3"))
    dem = QgsRasterLayer("valley/dem.tif", "valley")
    dem.setRenderer(QgsHillshadeRenderer(dem.dataProvider(), 1, 123, 45))
    inputs = {name.upper(): f"valley/{name}.gpkg" for name in ("lakes", "culverts", "rivers")}
    outputs = dict.fromkeys(("conditioned_dem", "report_of_rivers"), TEMPORARY)
    processing.runAndLoadResults(model, {"DEM": dem, "RIVER_WIDTH": 12, **inputs, **outputs})
    assert project.mapLayersByName("Conditioned DEM")[0].renderer().azimuth() == 123
    assert project.mapLayersByName("Report of rivers")[0].renderer().classAttribute() == "max_cut"


def test_an_output_that_a_batch_leaves_empty_is_not_loaded(processing, project, dem, mask):
    context = QgsProcessingContext()
    outputs = {"OUTPUT": os.path.abspath("out.tif"), "CHANGE": "", "REGIONS": ""}
    definitions = {name: QgsProcessingOutputLayerDefinition(path, project) for name, path in outputs.items()}
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:burn")
    algorithm.run({"INPUT": dem, "MASK": mask, **definitions}, context, QgsProcessingFeedback())
    assert list(context.layersToLoadOnCompletion()) == [outputs["OUTPUT"]]


def test_a_failed_run_leaves_nothing_to_load(processing, project, dem, mask):
    from processing.tools.dataobjects import createContext

    context, output = createContext(), QgsProcessingOutputLayerDefinition(TEMPORARY, project)
    parameters = {"INPUT": dem, "MASK": mask, "METHOD": "constant", "BURN_VALUES": "1e39", "OUTPUT": output}
    with pytest.raises(QgsProcessingException, match="does not fit"):
        processing.run("terraburn:burn", parameters, context=context)
    assert not context.layersToLoadOnCompletion()


@pytest.mark.parametrize("name", ["OUTPUT", "CHANGE"])
def test_on_windows_a_loaded_output_is_refused_before_the_work(name, processing, project, dem, mask, log, monkeypatch):
    parameters = {"INPUT": dem, "MASK": mask, "OUTPUT": "other.tif", name: os.path.abspath("loaded.vrt")}
    processing.run("terraburn:burn", parameters)
    earlier = read("loaded.vrt").tobytes()
    layer = project.addMapLayer(QgsRasterLayer(parameters[name], "Yesterday"))
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(QgsProcessingException, match=f"{name} cannot replace .* the layer 'Yesterday'"):
        processing.run("terraburn:burn", parameters | {"OFFSET": 1}, feedback=log)
    assert (log.phases, read("loaded.vrt").tobytes()) == ([], earlier)

    project.removeMapLayer(layer)
    processing.run("terraburn:burn", parameters | {"OFFSET": 1})
    assert read("loaded.vrt").tobytes() != earlier
