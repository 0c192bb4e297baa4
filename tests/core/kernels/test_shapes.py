import pytest
import shapely
from osgeo import ogr

from terraburn.core.features.wkb import linear_wkb
from terraburn.core.kernels.shapes import OPEN, PART, clip, from_wkb


@pytest.mark.parametrize("order", [ogr.wkbNDR, ogr.wkbXDR])
@pytest.mark.parametrize("export", [ogr.Geometry.ExportToIsoWkb, ogr.Geometry.ExportToWkb])
def test_nested_collections_with_z_and_m(export, order):
    members = "POINT ZM (1 2 3 4), MULTILINESTRING ZM ((5 6 7 8, 9 10 11 12)), POLYGON ZM EMPTY"
    geometry = ogr.CreateGeometryFromWkt(f"GEOMETRYCOLLECTION ZM ({members})")
    shapes = from_wkb([shapely.Point().wkb, linear_wkb(bytes(export(geometry, order)))], 3)
    assert shapes.points.tolist() == [[1, 2, 3], [5, 6, 7], [9, 10, 11]]
    assert shapes.paths[:, :4].tolist() == [[0, 1, 1, OPEN], [1, 3, 1, OPEN]]


@pytest.mark.parametrize(
    ("wkt", "area"),
    [
        ("CURVEPOLYGON (CIRCULARSTRING (0 0, 20 0, 0 0))", 314.159),
        ("TRIANGLE ((0 0, 2 0, 0 2, 0 0))", 2),
        ("POLYGON M ((0 0 9, 2 0 9, 0 2 9))", 2),
    ],
)
def test_other_surfaces_become_closed_rings(wkt, area):
    shapes = from_wkb([linear_wkb(bytes(ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb(ogr.wkbNDR)))], 2)
    assert shapes.paths[0, PART] != OPEN
    assert shapes.points[0].tolist() == shapes.points[-1].tolist()
    assert shapely.Polygon(shapes.points).area == pytest.approx(area, 1e-4)


def test_clipping_keeps_little_of_a_large_ring_and_nothing_of_one_that_only_surrounds():
    disc = shapely.Point(0, 0).buffer(1000, 2000)
    assert len(clip(from_wkb([disc.wkb], 2), 0, 0, 10, 10).points) < 12
    assert clip(from_wkb([(disc - shapely.box(-50, -50, 2000, 50)).wkb], 2), 0, 0, 10, 10) is None
