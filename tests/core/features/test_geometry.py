import numpy as np
import pytest
import shapely
from osgeo import osr

from terraburn.core import TerraburnError, zonal_statistics

from helpers import UTM, raster, reference, vector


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
    assert cells(values, vector("z.gpkg", [shapely.box(10.4, 50.1, 10.7, 50.4)], "EPSG:4326"), cell_rule="touched") == [
        9
    ]
