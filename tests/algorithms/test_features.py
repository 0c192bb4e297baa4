"""Vector layers as input: what QGIS adds to a file, and that a file gives the same features as in Python."""

import json
import os
import sqlite3
import struct
import subprocess
from contextlib import closing
from os.path import abspath
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, ogr
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QDateTime

from terraburn.core import TerraburnError, burn_features, zonal_statistics
from terraburn.core.features import source

from geography import LAT_LON, moved
from helpers import UTM, box, drawing, legacy_shapefile, polyline, raster, read, vector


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


def sums(processing, dem, zones, feedback=None):
    parameters = {"VALUES": [dem], "ZONES": zones, "OUTPUT": "TEMPORARY_OUTPUT"}
    table = processing.run("terraburn:zonalstatistics", parameters, feedback=feedback)["OUTPUT"]
    return [row["dem_sum"] for row in table.getFeatures()]


def burned(processing, dem, features, feedback=None, **parameters):
    given = {"INPUT": dem, "FEATURES": features, "OUTPUT": "out.tif"}
    processing.run("terraburn:burnfeatures", given | parameters, feedback=feedback)
    return read("out.tif")


def two_folders():
    placemark = "<Placemark><Point><coordinates>{}.5,-0.5</coordinates></Point></Placemark>"
    folders = "".join(f"<Folder><name>{name}</name>{placemark.format(x)}</Folder>" for x, name in enumerate("ab"))
    Path("two.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>')
    return abspath("two.kml")


def two_tables():
    vector("two.gpkg", [box(0, 0, 1, 1)], LAT_LON, "a")
    return vector("two.gpkg", [box(1, 0, 2, 1)], LAT_LON, "b")


@pytest.mark.parametrize("make", [two_folders, two_tables])
def test_a_path_must_name_one_of_several_layers_unless_the_project_shows_it(processing, project, make):
    path, dem = make(), raster("dem.tif", [5, 4], crs=LAT_LON)
    for zones in (path, QgsProcessingFeatureSourceDefinition(path, featureLimit=5)):
        with pytest.raises(QgsProcessingException, match=r"has the layers a, b. Pick one by adding \|layername="):
            sums(processing, dem, zones)
    assert sums(processing, dem, f"{path}|layername=b") == sums(processing, dem, f"{path}|layerid=1") == [4]
    layer = project.addMapLayer(QgsVectorLayer(path, "first"))
    assert sums(processing, dem, layer) == sums(processing, dem, layer.id()) == [5]


def test_further_layers_without_features_do_no_harm(processing, dem):
    vector("two.gpkg", [box(0, 0, 1, 1)], layer_name="a")
    assert sums(processing, dem, vector("two.gpkg", [], layer_name="b")) == [5]


def test_qgis_process_reads_a_csv_and_refuses_several_layers(child_environment):
    def run(*arguments):
        return subprocess.run(["qgis_process", *arguments], env=child_environment, capture_output=True, text=True)

    dem = raster("dem.tif", [5, 4], crs=LAT_LON)
    command = ["run", "terraburn:zonalstatistics", "--", f"VALUES={dem}", "STATISTICS=sum", "OUTPUT=out.csv"]
    refused = run(*command, f"ZONES={two_folders()}")
    assert refused.returncode
    assert "has the layers a, b" in refused.stderr + refused.stdout
    Path("sites.csv").write_text("name,lon,lat\n007,1.5,-0.5\n")
    assert run(*command, "ZONES=sites.csv").returncode == 0
    assert Path("out.csv").read_text().splitlines()[1].startswith("007,1.5,-0.5,1,")


def test_a_csv_gives_points_by_its_path_and_as_a_layer(processing, project, dem):
    Path("sites.csv").write_text("name;x;y;level\na;0,5;-0,5;1,5\n;;;\nb;3,5;-0,5;2\n")
    assert sums(processing, dem, abspath("sites.csv")) == [5, 9]
    level = QgsProperty.fromField("level")
    assert burned(processing, dem, abspath("sites.csv"), METHOD="constant", BURN_VALUE=level).tolist() == [
        [1.5, 4, 3, 2]
    ]
    layer = project.addMapLayer(QgsVectorLayer(abspath("sites.csv"), "sites"))
    layer.selectByExpression("name = 'b'")
    assert sums(processing, dem, QgsProcessingFeatureSourceDefinition(layer.id(), True)) == [9]
    layer.setSubsetString("name = 'a'")
    assert sums(processing, dem, layer) == [5]
    assert not layer.isSpatial()


def test_the_longitudes_of_a_csv_are_placed_on_a_projected_raster(processing, log):
    dem = raster("dem.tif", [1, 2, 4], transform=(500_000, 100, 0, 4_000_000, 0, -100))
    lon, lat = moved(500_250, 3_999_950, UTM, LAT_LON)
    Path("sites.csv").write_text(f"lat,lon\n{lat},{lon}\n")
    assert (sums(processing, dem, abspath("sites.csv"), log), log.warnings) == ([4], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sites\nname,x,y\na,0.5,-0.5\n", "its first line, 'Sites'"),
        ("name,x,y\na,0,5,-0,5\n", "has 5 cells"),
        ('name,WKT\na,"POINT (0.5 -0.5)"\nb,POINT\n', "line 3 .* is no geometry"),
    ],
)
def test_the_faults_of_a_csv_are_named(processing, dem, text, message):
    Path("sites.csv").write_text(text)
    with pytest.raises(QgsProcessingException, match=message):
        sums(processing, dem, abspath("sites.csv"))


def test_a_feature_of_a_geojson_that_gdal_would_leave_out_is_named(processing, dem):
    point = {"properties": {}, "geometry": {"type": "Point", "coordinates": [0.5, -0.5]}}
    features = [point | {"type": "Feature"}, point]
    Path("z.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(QgsProcessingException, match="Feature number 2"):
        sums(processing, dem, "z.geojson")


@pytest.mark.parametrize("addition", ["", "|layername=entities|geometrytype=LineString"])
def test_a_closed_polyline_is_a_lake_or_with_a_width_a_levee(processing, addition):
    dem = raster("dem.tif", np.pad([[11.0]], 2, constant_values=10))
    ring = polyline([(0.4, -0.4), (4.6, -0.4), (4.6, -4.6), (0.4, -4.6)], is_closed=True)
    source = drawing("ring.dxf", ring) + addition
    assert (burned(processing, dem, source, STATISTIC="min") == 10).all()
    assert burned(processing, dem, source, METHOD="constant", BURN_VALUE=12, WIDTH=0.5)[2].tolist() == [
        12,
        10,
        11,
        10,
        12,
    ]
    with pytest.raises(QgsProcessingException, match="ring levees"):
        burned(processing, dem, source, METHOD="constant", BURN_VALUE=12)


def test_the_vertical_crs_of_the_dems_layer_counts(processing):
    dem = QgsRasterLayer(raster("dem.tif", [10.0, 10.0]))
    assert dem.setVerticalCrs(QgsCoordinateReferenceSystem("EPSG:6360"))[0]
    levee = vector("levee.gpkg", ["LINESTRING Z (0.5 -0.5 12.192, 1.5 -0.5 12.192)"], f"{UTM}+5703")
    assert burned(processing, dem, levee, METHOD="z")[0] == pytest.approx([40, 40], abs=1e-3)


@pytest.mark.parametrize("is_in_the_file", [True, False])
def test_z_in_feet_is_converted(processing, log, is_in_the_file):
    dem = raster("dem.tif", [10.0, 10.0], crs=f"{UTM}+5703")
    levee = vector("levee.gpkg", ["LINESTRING Z (0.5 -0.5 40, 1.5 -0.5 40)"], f"{UTM}+6360" if is_in_the_file else UTM)
    if not is_in_the_file:
        levee = QgsVectorLayer(levee)
        assert levee.setVerticalCrs(QgsCoordinateReferenceSystem("EPSG:6360"))[0]
    assert burned(processing, dem, levee, log, METHOD="z")[0] == pytest.approx([12.192, 12.192], abs=1e-4)
    assert any("US survey foot" in line and "multiplied by 0.3048006" in line for line in log.infos)


@pytest.mark.parametrize(
    ("width", "message"),
    [
        (QgsProperty.fromField("size"), r"""'WIDTH = "size"' for feature number 1 \(id 2\) of 'lines'. WIDTH: '3 m'"""),
        (
            QgsProperty.fromExpression("size * 2"),
            r"WIDTH = size \* 2: cannot evaluate this for feature number 1 \(id 2",
        ),
    ],
)
def test_a_bad_data_defined_value_is_named_with_its_field_and_feature(processing, project, dem, width, message):
    lines = vector("lines.gpkg", ["LINESTRING (0.5 -0.5, 1.5 -0.5)"] * 2, size=["1", "3 m"])
    layer = project.addMapLayer(QgsVectorLayer(lines, "lines"))
    layer.selectByIds([2])
    with pytest.raises(QgsProcessingException, match=message):
        burned(processing, dem, QgsProcessingFeatureSourceDefinition(layer.id(), True), WIDTH=width)


TOWNS = {"Омск": 5, "Тула": 4}
CURE = r"option:ENCODING=.*Layer Properties.*\.cpg"


def sums_by_name(processing, dem, zones, field="name", feedback=None):
    parameters = {"VALUES": [dem], "ZONES": zones, "ZONE_FIELDS": [field], "OUTPUT": "TEMPORARY_OUTPUT"}
    table = processing.run("terraburn:zonalstatistics", parameters, feedback=feedback)["OUTPUT"]
    return {row[field]: row["dem_sum"] for row in table.getFeatures()}


def legacy_csv():
    path = Path("towns.csv").absolute()
    path.write_text("name,x,y\n{},0.5,-0.5\n{},1.5,-0.5\n".format(*TOWNS), "cp1251")
    return path


@pytest.fixture(params=["shp", "csv"])
def towns(request):
    if request.param == "shp":
        return legacy_shapefile("towns.shp", "CP1251")
    return str(legacy_csv())


def test_text_that_qgis_cannot_decode_is_refused_until_the_encoding_is_stated(processing, dem, towns):
    layer = QgsVectorLayer(towns, "towns")
    for zones in (towns, layer):
        with pytest.raises(QgsProcessingException, match=f"field 'name' of feature number 1 .*{CURE}"):
            sums_by_name(processing, dem, zones)
    assert sums_by_name(processing, dem, f"{towns}|option:ENCODING=CP1251") == TOWNS
    layer.setProviderEncoding("windows-1251")
    assert sums_by_name(processing, dem, layer) == TOWNS


def test_a_delimited_text_layer_is_checked_too(processing, dem):
    uri = f"{legacy_csv().as_uri()}?xField=x&yField=y"
    with pytest.raises(QgsProcessingException, match=CURE):
        sums_by_name(processing, dem, QgsVectorLayer(uri, "towns", "delimitedtext"))
    assert (
        sums_by_name(processing, dem, QgsVectorLayer(f"{uri}&encoding=windows-1251", "towns", "delimitedtext")) == TOWNS
    )


def test_the_names_of_fields_are_checked_too(processing, dem):
    towns = legacy_shapefile("towns.shp", "CP1251", field="имя", names=("a", "b"))
    for fields in (["имя"], []):
        with pytest.raises(QgsProcessingException, match=CURE):
            processing.run(
                "terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": towns, "ZONE_FIELDS": fields, "OUTPUT": "o.csv"}
            )
    assert sums_by_name(processing, dem, f"{towns}|option:ENCODING=CP1251", "имя") == {"a": 5, "b": 4}


def test_text_counts_only_if_it_is_used_and_an_expression_uses_it(processing, dem, towns):
    parameters = {"INPUT": dem, "FEATURES": towns, "OFFSET": 1, "OUTPUT": "out.tif"}
    processing.run("terraburn:burnfeatures", parameters)
    assert read("out.tif").tolist() == [[4, 3, 3, 9]]
    by_name = QgsProperty.fromExpression("if(name = 'Омск', 2, 1)")
    with pytest.raises(QgsProcessingException, match=CURE):
        processing.run("terraburn:burnfeatures", parameters | {"OFFSET": by_name})


def test_letters_that_an_earlier_step_has_lost_are_a_warning(processing, dem, log):
    copy = QgsVectorLayer(legacy_shapefile("towns.shp", "CP1251")).materialize(QgsFeatureRequest())
    assert list(sums_by_name(processing, dem, copy, feedback=log).values()) == [9]
    assert "has lost letters" in log.warnings[0]


WKB_START = 40  # After the header and the envelope.
SQUARES = [box(0, 0, 1, 1), box(1, 0, 3, 1), box(3, 0, 4, 1)]


def with_count(at, count):
    return lambda blob: blob[: WKB_START + at] + struct.pack("<I", count) + blob[WKB_START + at + 4 :]


DAMAGE = {
    "cut in a vertex": lambda blob: blob[:-9],
    "cut after the header": lambda blob: blob[:WKB_START],
    "cut in the header": lambda blob: blob[:20],
    "cut after 3 bytes": lambda blob: blob[:3],
    "no bytes": lambda _: b"",
    "text": lambda _: "hello",
    "wrong signature": lambda blob: b"XX" + blob[2:],
    "unknown type": with_count(1, 99),
    "no rings": with_count(5, 0),
    "too many rings": with_count(5, 2**31),
    "too few vertices": with_count(9, 3),
    "too many vertices": with_count(9, 9),
}


def with_second_changed(change):
    path = vector("f.gpkg", SQUARES)
    with closing(sqlite3.connect(path)) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%ST_IsEmpty%'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        (blob,) = database.execute("SELECT geom FROM features WHERE fid = 2").fetchone()
        database.execute("UPDATE features SET geom = ? WHERE fid = 2", [change(blob)])
    return path


def runs(processing, dem, features):
    burn = {"INPUT": dem, "FEATURES": features, "OUTPUT": "out.tif", "REGIONS": "out.fgb"}
    return [
        lambda: zonal_statistics(dem, zones=features),
        lambda: burn_features(dem, features, "out.tif", regions="out.fgb"),
        lambda: processing.run("terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": features, "OUTPUT": "memory:"}),
        lambda: processing.run("terraburn:burnfeatures", burn),
    ]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_geometry_in_a_geopackage_is_named(damage, processing, dem):
    for run in runs(processing, dem, with_second_changed(DAMAGE[damage])):
        with pytest.raises((TerraburnError, QgsProcessingException), match=r"feature number 2 .*is damaged"):
            run()


def errors_of_burns(processing, dem, features):
    """In Python and through QGIS."""
    with pytest.raises(TerraburnError) as in_python:
        burn_features(dem, features, "out.tif")
    with pytest.raises(QgsProcessingException) as in_qgis:
        processing.run("terraburn:burnfeatures", {"INPUT": dem, "FEATURES": features, "OUTPUT": "out.tif"})
    return [str(in_python.value), str(in_qgis.value)]


@pytest.mark.parametrize("damage", [*DAMAGE, "short shapefile"])
def test_damage_in_a_later_batch_gets_the_same_error(damage, processing, dem, monkeypatch):
    if damage in DAMAGE:
        path, number = with_second_changed(DAMAGE[damage]), 2
    else:
        path, number = vector("f.shp", SQUARES), 3
        os.truncate(path, os.path.getsize(path) - 20)
    expected = errors_of_burns(processing, dem, path)
    assert all(f"feature number {number} " in message for message in expected)
    monkeypatch.setattr(source, "USUAL_LIMIT", source.BatchLimit(1, 1))
    assert errors_of_burns(processing, dem, path) == expected


def test_a_shapefile_that_is_cut_short(processing, dem):
    path = vector("f.shp", SQUARES)
    os.truncate(path, os.path.getsize(path) - 20)
    for run in runs(processing, dem, path):
        with pytest.raises((TerraburnError, QgsProcessingException), match=r"feature number 3 .*is damaged"):
            run()


@pytest.mark.skipif(int(gdal.VersionInfo()) < 3_120_000, reason="this GDAL drops the geometry without a word")
def test_a_geojson_vertex_without_y(dem):
    path = Path(vector("f.json", SQUARES))
    path.write_text(path.read_text().replace("[ 4.0, -1.0 ]", "[ 4.0 ]"))
    with pytest.raises(TerraburnError, match=r"f\.json.*\[ 4\.0 \]"):
        zonal_statistics(dem, zones=path)


@pytest.mark.parametrize(("outer", "inner"), [("<", 0), (">", 1), (">", 0)])
def test_any_byte_order_is_valid(outer, inner, processing, dem):
    wkb = struct.pack(f"{outer}BII", outer == "<", ogr.wkbMultiPolygon, 1) + shapely.to_wkb(
        SQUARES[1], byte_order=inner
    )
    features = with_second_changed(lambda blob: blob[:WKB_START] + wkb)
    for run in runs(processing, dem, features)[1::2]:
        run()
        assert read("out.tif").tolist() == [[5, 3, 3, 9]]
        with ogr.Open("out.fgb") as dataset:
            assert [row.geometry().Area() for row in dataset.GetLayer()] == [1, 2, 1]


def test_a_null_geometry_and_unsaved_edits_are_no_damage(processing, dem):
    layer = QgsVectorLayer(with_second_changed(lambda _: None))
    assert zonal_statistics(dem, zones="f.gpkg")["cells"].tolist() == [1, 0, 1]
    layer.startEditing()
    layer.changeGeometry(1, QgsGeometry.fromWkt("POLYGON ((0 0, 9 0, 0 -9, 0 0))"))
    output = processing.run("terraburn:zonalstatistics", {"VALUES": [dem], "ZONES": layer, "OUTPUT": "memory:"})
    layer.rollBack()
    assert [row["cells"] for row in output["OUTPUT"].getFeatures()] == [4, 0, 1]


def test_a_mutated_blob_is_named_or_comes_through_whole(dem):
    """The bytes of the coordinates are left alone, so a geometry that is taken must have some of those vertices."""
    random = np.random.default_rng(0)
    wkb = shapely.MultiPolygon([box(1, 0, 2, 1), box(2, 0, 3, 1)]).wkb
    structure = [*range(8), *range(WKB_START, WKB_START + 22), *range(WKB_START + 102, WKB_START + 115)]
    path = with_second_changed(lambda blob: blob[:WKB_START] + wkb)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        (whole,) = database.execute("SELECT geom FROM features WHERE fid = 2").fetchone()
        messages = []
        for _ in range(80):
            blob = bytearray(whole)
            blob[random.choice(structure)] = random.choice([0, 1, 2, 3, 4, 7, 15, 16, 128, 255])
            database.execute("UPDATE features SET geom = ? WHERE fid = 2", [blob])
            try:
                burn_features(dem, path, "out.tif", regions="out.gpkg")
            except TerraburnError as error:
                messages.append(str(error))
                continue
            assert read("out.tif").tolist() == [[5, 3, 3, 9]]
            with ogr.Open("out.gpkg") as dataset:
                assert [row.geometry().Area() for row in dataset.GetLayer()] == [1, 2, 1]
    assert [message for message in messages if "feature number 2 " not in message] == []
    assert 25 < len(messages) < 75
