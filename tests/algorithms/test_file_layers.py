"""The features that are read from a layer's file in bulk are those that QGIS gives."""

from os.path import abspath

import numpy as np
import pytest
import shapely
from osgeo import gdal, ogr
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsField,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsVectorLayer,
    QgsVectorLayerJoinInfo,
)
from qgis.PyQt.QtCore import QMetaType

from terraburn.algorithms.features import QgisFeatures
from terraburn.core import TerraburnError, zonal_statistics
from terraburn.core.features.source import BatchLimit
from terraburn.core.feedback import Feedback

from helpers import UTM, box, reference, vector

BOW_TIE = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
WITH_HOLE = box(0, 0, 5, 5) - box(1, 1, 2, 2)
SQUARES = [box(number, 0, number + 1, 1) for number in range(5)]


@pytest.fixture
def read(processing, monkeypatch):
    """Gives what a layer holds, and whether QGIS was asked. It asserts that QGIS alone gives the same."""
    asked, by_qgis = [], QgisFeatures._whole_features
    monkeypatch.setattr(QgisFeatures, "_whole_features", lambda *given: asked.append(1) or by_qgis(*given))

    def contents(features, fields):
        batches = list(features.batches(fields, Feedback(), BatchLimit(2, 2**30)))
        return {
            "ids": [number for batch in batches for number in batch.ids.tolist()],
            "wkbs": [wkb for batch in batches for wkb in batch.geometries],
            "crs": {batch.crs for batch in batches},
            **{name: [one for batch in batches for one in batch.columns[name].tolist()] for name in fields},
            "types": [{batch.columns[name].dtype for batch in batches} for name in fields],
        }

    def read(given, fields=(), check=Qgis.InvalidGeometryCheck.AbortOnInvalid, project=None):
        context = QgsProcessingContext()
        context.setProject(project)
        context.setInvalidGeometryCheck(check)
        context.setInvalidGeometryCallback(lambda _: None)
        algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:burnfeatures")
        crs = QgsVectorLayer().crs()
        features = QgisFeatures(algorithm, {"FEATURES": given}, "FEATURES", context, crs, {}, checks_validity=True)
        asked.clear()
        found, was_asked = contents(features, fields), bool(asked)
        features._file = None
        np.testing.assert_equal(found, contents(features, fields))
        return found, was_asked

    return read


def with_fields(path, kinds, rows):
    with ogr.GetDriverByName("GPKG" if path.endswith("gpkg") else "ESRI Shapefile").CreateDataSource(path) as made:
        layer = made.CreateLayer("features", reference(UTM), ogr.wkbPolygon)
        for name, (kind, subtype) in kinds.items():
            field = ogr.FieldDefn(name, kind)
            field.SetSubType(subtype)
            field.SetWidth(12 if name == "code" else 0)
            layer.CreateField(field)
        for square, values in zip(SQUARES, rows):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkb(square.wkb))
            for name, value in zip(kinds, values):
                feature[name] = value
            layer.CreateFeature(feature)
    return abspath(path)


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
@pytest.mark.parametrize(
    "geometries",
    [
        [*SQUARES, None, WITH_HOLE],
        [shapely.MultiPolygon(SQUARES[::2]), shapely.MultiPolygon(SQUARES[:1])],
        [shapely.LineString([(0, 0, 1), (1, 1, 2)])] * 3,
        [shapely.Point(1, 2), None, shapely.Point(3, 4)],
    ],
)
def test_geometries(read, ending, geometries):
    kind = ogr.CreateGeometryFromWkb(geometries[0].wkb).GetGeometryName() + "Z" * geometries[0].has_z
    gdal.VectorTranslate(f"f.{ending}", vector("any.gpkg", geometries), geometryType=kind).Close()
    found, was_asked = read(abspath(f"f.{ending}"))
    assert (len(found["wkbs"]), was_asked) == (len(geometries), False)


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_fields(read, ending):
    kinds = {"n": (ogr.OFTInteger, 0), "big": (ogr.OFTInteger64, 0), "x": (ogr.OFTReal, 0)}
    kinds |= {"ok": (ogr.OFTInteger, ogr.OFSTBoolean), "name": (ogr.OFTString, 0), "code": (ogr.OFTString, 0)}
    rows = [(1, 2**55 + 1, 0.1, 1, "é", "ab"), (None,) * 6, (-3, 0, -1.5, 0, "", ""), (4, 1, 2, 1, " b ", "cd")]
    path = with_fields(f"f.{ending}", kinds, rows)
    found, was_asked = read(path, ["n", "big", "x", "ok"])
    assert (found["n"], found["big"][0], was_asked) == ([1, None, -3, 4], 2**55 + 1, False)
    assert read(path, ["name", "code"])[1] == (ending == "shp")


def test_a_float_of_32_bits_keeps_all_that_is_stored(read):
    path = with_fields("f.gpkg", {"x": (ogr.OFTReal, ogr.OFSTFloat32)}, [(1,)])
    with gdal.OpenEx(path, gdal.OF_UPDATE) as file:
        file.ExecuteSQL("UPDATE features SET x = 0.1")
    assert read(path, ["x"])[0]["x"] == pytest.approx([0.1])


def test_qgis_goes_on_where_the_file_cannot(read):
    path = with_fields("f.gpkg", {"name": (ogr.OFTString, 0)}, [("a",), ("b",), ("c",), ("d\ufffd",), ("e",)])
    found, was_asked = read(path, ["name"])
    assert (found["ids"], was_asked) == ([1, 2, 3, 4, 5], True)


def test_the_setting_for_invalid_geometries(read):
    gdal.VectorTranslate("f.gpkg", vector("any.gpkg", [*SQUARES, BOW_TIE]), geometryType="POLYGON").Close()
    path, checks = abspath("f.gpkg"), Qgis.InvalidGeometryCheck
    with pytest.raises(QgsProcessingException, match=r"Feature 6 of .* invalid"):
        read(path)
    assert [len(read(path, check=check)[0]["ids"]) for check in (checks.SkipInvalid, checks.NoCheck)] == [5, 6]


@pytest.fixture
def layer(project):
    return project.addMapLayer(
        QgsVectorLayer(with_fields("f.gpkg", {"n": (ogr.OFTInteger, 0)}, [(n,) for n in range(5)]))
    )


def test_what_chooses_features(read, project, layer):
    def chosen(**choice):
        return read(QgsProcessingFeatureSourceDefinition(layer.id(), **choice), ["n"], project=project)[0]["n"]

    layer.selectByIds([2])
    assert chosen() == [0, 1, 2, 3, 4]
    assert chosen(selectedFeaturesOnly=True) == [1]
    assert chosen(featureLimit=2) == [0, 1]
    assert chosen(filterExpression="n > 3") == [4]
    layer.setSubsetString("n = 3")
    assert chosen() == [3]


def test_unsaved_edits(read, layer):
    layer.startEditing()
    layer.deleteFeature(1)
    layer.changeAttributeValue(2, 1, 70)
    layer.changeGeometry(3, QgsGeometry.fromWkt(WITH_HOLE.wkt))
    found, _ = read(layer, ["n"])
    layer.rollBack()
    assert (found["n"], found["wkbs"][1]) == ([70, 2, 3, 4], WITH_HOLE.wkb)


def test_joined_and_virtual_fields(read, project, layer):
    other = project.addMapLayer(QgsVectorLayer(abspath(vector("o.gpkg", SQUARES[:1], n=[2], depth=[7.5]))))
    join = QgsVectorLayerJoinInfo()
    join.setJoinLayer(other)
    join.setJoinFieldName("n")
    join.setTargetFieldName("n")
    join.setPrefix("o_")
    layer.addJoin(join)
    layer.addExpressionField("n * 2", QgsField("twice", QMetaType.Type.Int))
    found, _ = read(layer, ["o_depth", "twice"])
    assert (found["o_depth"][2], found["twice"]) == (7.5, [0, 2, 4, 6, 8])
    assert not read(layer, ["n"])[1]


def test_a_crs_that_is_set_on_the_layer(read, layer):
    crs = layer.crs()
    crs.createFromString("EPSG:3857")
    layer.setCrs(crs)
    found, was_asked = read(layer)
    assert ("3857" in found["crs"].pop(), was_asked) == (True, False)


def test_a_number_beyond_its_fields_type(read, dem):
    path = with_fields("f.gpkg", {"n": (ogr.OFTInteger, ogr.OFSTInt16)}, [(1,), (None,)])
    assert read(path, ["n"])[1] is False
    with gdal.OpenEx(path, gdal.OF_UPDATE) as file:
        file.ExecuteSQL("UPDATE features SET n = 40000")
    assert read(path, ["n"])[0]["n"] == [40_000, 40_000]
    with pytest.raises(TerraburnError, match=r"'n' .* is a SMALLINT"):
        zonal_statistics(dem, zones=path, zone_fields="n")


def test_a_byte_order_mark_makes_no_other_name(read):
    path = with_fields("f.gpkg", {"name": (ogr.OFTString, 0)}, [("a",), ("\ufeffa",)])
    assert read(path, ["name"])[1]


@pytest.mark.parametrize("wkt", ["POLYGON ((0 0,3 0,3 1,0 1))", "POLYGON Z ((0 0 1,3 0 1,3 1 1,0 0 2))"])
@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_an_open_ring_is_closed(read, wkt):
    with ogr.GetDriverByName("GPKG").CreateDataSource("f.gpkg") as made:
        geometry = ogr.CreateGeometryFromWkt(wkt)
        layer = made.CreateLayer("features", reference(UTM), geometry.GetGeometryType())
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(geometry)
        layer.CreateFeature(feature)
    (wkb,) = read(abspath("f.gpkg"))[0]["wkbs"]
    assert shapely.from_wkb(wkb).is_valid
