import os
import sqlite3
from contextlib import closing

import pytest
from qgis.core import (
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
    QgsWkbTypes,
)

from helpers import box, rows, vector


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


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("way", WAYS_TO_NAME)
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


@pytest.mark.parametrize("way", ["uri", "option", "source"])
@pytest.mark.parametrize("picked", ["", "|layerid=0", "|layername=features", "|subset=SELECT * FROM features"])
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
