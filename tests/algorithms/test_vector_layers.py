import json
import subprocess
from os.path import abspath
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsRasterLayer,
    QgsVectorLayer,
)

from geography import LAT_LON, moved
from helpers import UTM, box, drawing, polyline, raster, read, vector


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

    run("plugins", "enable", "terraburn")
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
