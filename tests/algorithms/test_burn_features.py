from pathlib import Path

import numpy as np
import pytest
from qgis.core import Qgis, QgsProcessingContext, QgsProcessingException, QgsProperty

from helpers import box, raster, read, vector


def run(processing, dem, features, context=None, feedback=None, **parameters):
    parameters = {"INPUT": dem, "FEATURES": features, "OUTPUT": "TEMPORARY_OUTPUT", **parameters}
    result = processing.run("terraburn:burnfeatures", parameters, context=context, feedback=feedback)
    return read(result["OUTPUT"])[0].tolist(), result


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (2, [3, 2, 1, 7]),
        (QgsProperty.fromValue(2), [3, 2, 1, 7]),
        (QgsProperty.fromField("depth"), [4, 3, 3, 9]),
        (QgsProperty.fromExpression("if(name = 'east', area($geometry), 0.5)"), [4.5, 3.5, 1, 7]),
    ],
)
def test_data_defined_values(value, expected, processing, dem, polygons):
    assert run(processing, dem, polygons, METHOD="relative", BURN_VALUE=value)[0] == expected


def test_null_is_reported_and_the_report_has_the_features(processing, dem, polygons, log):
    _, result = run(
        processing, dem, polygons, None, log, OFFSET=QgsProperty.fromField("depth"), REGIONS="TEMPORARY_OUTPUT"
    )
    assert (result["REGION_COUNT"], result["SKIPPED_REGIONS"]) == (2, 1)
    assert "NULL" in log.warnings[0]
    found = [(row["name"], row["max_cut"], row.geometry().area()) for row in result["REGIONS"].getFeatures()]
    assert (found, result["REGIONS"].crs().authid()) == ([("west", 2, 2), ("east", 0, 2)], "EPSG:32617")


@pytest.mark.parametrize("expression", ['"dept"', "1 +", "'deep' * 2"])
def test_a_broken_expression_is_an_error(expression, processing, dem, polygons):
    with pytest.raises(QgsProcessingException, match=r"WIDTH.*cannot evaluate"):
        run(processing, dem, polygons, WIDTH=QgsProperty.fromExpression(expression))


def test_invalid_geometries_follow_the_processing_setting(processing, dem):
    features = vector("f.gpkg", ["POLYGON ((0 0, 2 -1, 2 0, 0 -1, 0 0))", box(3, 0, 4, 1)])

    def burned(check):
        context = QgsProcessingContext()
        context.setInvalidGeometryCheck(check)
        return run(processing, dem, features, context, METHOD="constant", BURN_VALUE=0)[0]

    assert burned(Qgis.InvalidGeometryCheck.NoCheck) == [0, 0, 3, 0]
    assert burned(Qgis.InvalidGeometryCheck.SkipInvalid) == [5, 4, 3, 0]
    with pytest.raises(QgsProcessingException, match="invalid geometry"):
        burned(Qgis.InvalidGeometryCheck.AbortOnInvalid)
    assert not list(Path().glob(".terraburn-*"))


def test_regions_banks_and_tapers_from_fields(processing):
    dem = raster("flat.tif", np.full((1, 8), 10.0), nodata=-1)
    lake = vector("lake.gpkg", [box(0, -9, 2, 9), box(2, -9, 4, 9)], name=["Mere"] * 2, size=[2.0, 2.0])
    size = QgsProperty.fromField("size")
    cells, result = run(processing, dem, lake, REGION_FIELDS=["name"], OFFSET=4, TAPER=size, REGIONS="TEMPORARY_OUTPUT")
    assert cells == [9, 7, 7, 9, 10, 10, 10, 10]
    assert [(row["name"], row.geometry().area()) for row in result["REGIONS"].getFeatures()] == [("Mere", 72)]
    banks = {"BANK_WIDTH": QgsProperty.fromExpression("size * 2"), "SIDE_SLOPE": size}
    assert run(processing, dem, lake, OFFSET=1, **banks)[0] == [9, 9, 9, 9, 9.25, 9.75, 10, 10]
    with pytest.raises(QgsProcessingException, match="SIDE_SLOPE needs BANK_WIDTH"):
        run(processing, dem, lake, SIDE_SLOPE=size)
    with pytest.raises(QgsProcessingException, match="has no field 'title'"):
        run(processing, dem, lake, REGION_FIELDS=["title"])


def test_a_culvert(processing):
    dem = raster("road.tif", [8.0, 10, 14, 9, 6], nodata=-1)
    culvert = vector("culvert.gpkg", ["LINESTRING (1.5 -0.5, 3.5 -0.5)"], reach=[1.0])
    assert run(processing, dem, culvert, METHOD="ends", END_RADIUS=QgsProperty.fromField("reach"))[0] == [8, 8, 7, 6, 6]
