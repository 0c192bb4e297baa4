import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QDateTime

from helpers import box, vector


def run(processing, dem, zones, output="TEMPORARY_OUTPUT", context=None):
    parameters = {"VALUES": [dem], "ZONES": zones, "OUTPUT": output}
    return list(processing.run("terraburn:zonalstatistics", parameters, context=context)["OUTPUT"].getFeatures())


def test_selected_features_only(processing, project, dem, polygons):
    layer = project.addMapLayer(QgsVectorLayer(polygons))
    layer.selectByExpression("name = 'east'")
    selection = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    assert [(row["name"], row["dem_sum"]) for row in run(processing, dem, selection)] == [("east", 12)]
    with pytest.raises(QgsProcessingException, match="is an input"):
        run(processing, dem, selection, polygons)


def test_attributes_keep_their_types(processing, dem):
    fields = "field=n:integer&field=ok:boolean&field=day:date&field=at:datetime&field=text:string"
    layer = QgsVectorLayer(f"Polygon?crs=EPSG:32617&{fields}", "zones", "memory")
    values = [7, True, QDate(2020, 2, 29), QDateTime(2020, 2, 29, 10, 30), "é"]
    full, empty = QgsFeature(layer.fields()), QgsFeature(layer.fields())
    full.setAttributes(values)
    full.setGeometry(QgsGeometry.fromWkt(box(0, 0, 1, 1).wkt))
    layer.dataProvider().addFeatures([full, empty])
    first, second = run(processing, dem, layer)
    assert first.attributes()[:6] == [*values, 1]
    assert not any(second.attributes())


def test_the_projects_choice_of_transformation_is_used(processing, dem):
    zones = vector("z.gpkg", [box(0, 0, 1, 1)], "EPSG:26917")
    context = QgsProcessingContext()
    assert run(processing, dem, zones, context=context)[0]["dem_sum"] == pytest.approx(5)
    choices = context.transformContext()
    systems = map(QgsCoordinateReferenceSystem, ("EPSG:26917", "EPSG:32617"))
    choices.addCoordinateOperation(*systems, "+proj=affine +xoff=3")
    context.setTransformContext(choices)
    assert run(processing, dem, zones, context=context)[0]["dem_sum"] == pytest.approx(9)


def test_a_table_without_geometries_is_refused(processing, dem, tmp_path):
    (tmp_path / "points.csv").write_text("a,b\n1,2\n")
    with pytest.raises(QgsProcessingException, match="holds no geometries"):
        processing.run("terraburn:burnfeatures", {"INPUT": dem, "FEATURES": "points.csv", "OUTPUT": "out.tif"})
