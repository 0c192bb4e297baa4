import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from osgeo import osr

from terraburn.core import TerraburnError, burn_features, zonal_statistics

from helpers import UTM, box, each_value_once, raster, read, reference, rows, vector


def world(west):
    return raster("v.tif", np.ones((180, 360), "u1"), transform=(west, 1, 0, 90, 0, -1), crs="EPSG:4326")


def projected(corners, crs):
    points = osr.CoordinateTransformation(reference("EPSG:4326"), reference(crs)).TransformPoints(corners)
    return vector("z.gpkg", [shapely.Polygon(np.array(points)[:, :2])], crs)


def cells(values, zones, **keywords):
    return zonal_statistics(values, zones=zones, tile_size=50, **keywords)["cells"].tolist()


@pytest.mark.parametrize("west", [-180, 0])
def test_zones_find_their_longitudes(west):
    boxes = [
        shapely.box(left, 0, right, 2) for left, right in [(-20, -10), (170, 190), (-5, 5), (340, 350), (-180, 180)]
    ]
    assert cells(world(west), vector("z.gpkg", boxes, "EPSG:4326"), cell_rule="fraction") == [20, 40, 20, 20, 720]


@pytest.mark.parametrize("west", [-180, 0])
def test_a_projected_zone_across_the_antimeridian(west):
    assert cells(world(west), projected([(177, -15), (-178, -15), (-178, -18), (177, -18)], "EPSG:3832")) == [15]


def test_a_projected_zone_that_is_simply_wide():
    assert cells(world(-180), projected([(-170, 0), (170, 0), (170, 2), (-170, 2)], "EPSG:3857")) == [680]


def test_a_zone_around_the_pole():
    assert cells(world(-180), projected([(x, -80) for x in range(5, 360, 10)], "EPSG:3031")) == [3600]


def test_a_failed_transformation_is_reported():
    values, nowhere = world(-180), shapely.box(1e12, 1e12, 2e12, 2e12)
    with pytest.raises(TerraburnError, match="could not be transformed"):
        cells(values, vector("bad.gpkg", [nowhere], UTM))
    zones = vector("mixed.gpkg", [nowhere, shapely.box(4e5, 0, 6e5, 1e5)], UTM)
    table = zonal_statistics(values, zones=zones, cell_rule="center")
    assert table["cells"].tolist() == [0, 2]
    assert "1 feature(s)" in table.warnings[0]


def test_rounding_does_not_make_a_box_touch_its_neighbours():
    values = raster("v.tif", np.ones((9, 9)), transform=(10.1, 0.1, 0, 50.7, 0, -0.1), crs="EPSG:4326")
    zones = vector("z.gpkg", [shapely.box(10.4, 50.1, 10.7, 50.4)], "EPSG:4326")
    assert cells(values, zones, cell_rule="touched") == [9]


def layer(path, geometries, crs):
    """GDAL fails to note the extent of such geometries, so they are put in behind its back."""
    vector(path, [shapely.Point(0, 0), box(0, 0, 1, 1)], crs)
    with closing(sqlite3.connect(path)) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type='trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        header = b"GP\0\1" + int(crs.partition(":")[2]).to_bytes(4, "little")
        database.execute("DELETE FROM features WHERE fid > ?", [len(geometries)])
        for fid, geometry in enumerate(geometries, 1):
            database.execute("UPDATE features SET geom=? WHERE fid=?", [header + geometry.wkb, fid])
    return path


@each_value_once
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("crs", [UTM, "EPSG:32618"])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("vertex", "spelled"), [((1e16, -3e16), "(1e+16, -3e+16)"), ((np.nan, -1), "(NaN, -1)"), ((2, np.inf), "(2, inf)")]
)
def test_a_vertex_that_is_no_place_is_named(vertex, spelled, place, crs):
    vertices = [(0.5, -0.5), (2.5, -2.5)]
    vertices.insert(place, vertex)
    line, dem = shapely.LineString(vertices), raster("dem.tif", np.ones((3, 3)), nodata=-1)
    options = {"method": "constant", "burn_value": 0}
    with pytest.raises(TerraburnError) as raised:
        burn_features(dem, layer("one.gpkg", [line], crs), "out.tif", **options)
    assert f"Number 1 has a vertex at {spelled}" in str(raised.value)
    assert ("could not be transformed" in str(raised.value)) == (crs != UTM)

    if crs == UTM:
        features = layer("two.gpkg", [line, box(0, 0, 1, 1)], crs)
        (warning,) = burn_features(dem, features, "out.tif", regions="regions.gpkg", **options).warnings
        assert f"Number 1 has a vertex at {spelled}" in warning
        assert np.argwhere(read("out.tif") == 0).tolist() == [[0, 0]]
        assert [row["cells"] for row in rows("regions.gpkg")] == [0, 1]


@pytest.mark.parametrize("cell_rule", ["center", "fraction"])
def test_a_huge_box_still_stands_for_everywhere(cell_rule):
    zones = vector("z.gpkg", [shapely.box(-1e30, -1e30, 1e30, 1e30), shapely.box(1, -1e16, 1e16, -1)])
    table = zonal_statistics(raster("v.tif", np.ones((3, 3))), zones=zones, cell_rule=cell_rule)
    (warning,) = table.warnings
    assert table["cells"].tolist() == [9, 4] and warning.startswith("2 zone(s) of 2 reach beyond")
