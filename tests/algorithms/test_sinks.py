import pytest
from qgis.core import QgsProcessingException, QgsProcessingOutputLayerDefinition, QgsVectorLayer, QgsWkbTypes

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


@pytest.mark.parametrize("name", ["out.gpkg", "out.csv", "out.xlsx", "out.dbf", "out.fgb", "out"])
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
