import struct

import numpy as np
import pytest
import shapely
from osgeo import ogr

from terraburn.core.errors import TerraburnError
from terraburn.core.features.wkb import linear_wkb
from terraburn.core.kernels.shapes import FIRST, MARGIN, OPEN, OWNER, PART, STOP
from terraburn.core.kernels.wkb import from_wkb

VALID = [
    "POINT (1 2)",
    "POINT EMPTY",
    "LINESTRING Z (1 2 3, 4 5 6, 7 8 9)",
    "LINESTRING EMPTY",
    "POLYGON ((0 0, 9 0, 0 9, 0 0), (1 1, 2 1, 1 2, 1 1))",
    "POLYGON EMPTY",
    "MULTIPOINT M ((1 2 3), (4 5 6))",
    "MULTILINESTRING ZM ((1 2 3 4, 5 6 7 8), (2 3 4 5, 6 7 8 9))",
    "MULTIPOLYGON (((0 0, 1 0, 0 1, 0 0)), EMPTY, ((5 5, 6 5, 5 6, 5 5)))",
    "GEOMETRYCOLLECTION (GEOMETRYCOLLECTION (POINT (1 2), MULTIPOINT EMPTY), POLYGON ((0 0, 1 0, 0 1, 0 0)))",
    "GEOMETRYCOLLECTION EMPTY",
]


def wkb_of(wkt, order=ogr.wkbNDR):
    return bytes(ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb(order))


def header(code, count):
    return struct.pack("<BII", 1, code, count)


def assert_second_is_refused(wkb):
    point = wkb_of("POINT (1 2)")
    # As the last feature it has nothing behind it. Otherwise it has valid bytes there, which it must not use.
    for following in ([], [point] * 9):
        with pytest.raises(TerraburnError, match=r"feature number 2 .* Repair the layer with Fix geometries"):
            from_wkb([point, wkb, *following], 3)


def simple_members(geometry):
    if hasattr(geometry, "geoms"):
        return [simple for member in geometry.geoms for simple in simple_members(member)]
    return [] if geometry.is_empty else [geometry]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_equals_shapelys_reading(dimensions):
    geometries = [wkb_of(wkt) for wkt in VALID]
    shapes = from_wkb([*geometries, b""], dimensions)
    index = 0
    parts = []
    for owner, geometry in enumerate(shapely.from_wkb(geometries)):
        for member in simple_members(geometry):
            is_polygon = isinstance(member, shapely.Polygon)
            part = shapes.paths[index, PART]
            assert (part not in [*parts, OPEN]) if is_polygon else (part == OPEN)
            parts.append(part)
            for path in shapely.get_rings(member) if is_polygon else [member]:
                expected = shapely.get_coordinates(path, include_z=dimensions == 3)
                np.testing.assert_array_equal(shapes.path(index), expected)
                assert shapes.paths[index, [OWNER, PART, MARGIN]].tolist() == [owner, part, 0]
                index += 1
    assert index == len(shapes.paths)


@pytest.mark.parametrize("geometries", [[], [b""]])
def test_no_geometry_gives_no_shapes(geometries):
    shapes = from_wkb(geometries, 2)
    assert (shapes.points.shape, shapes.paths.shape) == ((0, 2), (0, 5))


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


@pytest.mark.parametrize(
    "member", ["TRIANGLE ({})", "TIN (({}))", "POLYHEDRALSURFACE (({}))", "MULTISURFACE (CURVEPOLYGON ({}))"]
)
def test_other_surfaces_in_a_collection_become_rings(member):
    wkt = f"GEOMETRYCOLLECTION ({member.format('(0 0, 2 0, 0 2, 0 0)')})"
    shapes = from_wkb([linear_wkb(wkb_of(wkt))], 2)
    assert shapes.points.tolist() == [[0, 0], [2, 0], [0, 2], [0, 0]]
    assert shapes.paths[0, PART] != OPEN


def test_there_is_room_for_the_most_vertices_and_paths_that_bytes_can_hold():
    # A ring of one vertex with NaN as y never equals itself, so it is closed with a second vertex.
    shapes = from_wkb([header(ogr.wkbPolygon, 100) + struct.pack("<Idd", 1, 0, np.nan) * 100], 2)
    assert (len(shapes.points), len(shapes.paths)) == (200, 100)


@pytest.mark.parametrize("wkt", VALID)
def test_refuses_a_geometry_that_is_cut_off_anywhere(wkt):
    wkb = wkb_of(wkt)
    for length in range(1, len(wkb)):
        assert_second_is_refused(wkb[:length])


@pytest.mark.parametrize("count", [2, 2**28, 2**31, 2**32 - 1])
def test_refuses_counts_that_overrun_their_geometry(count):
    vertex = struct.pack("<dd", 1, 2)
    assert_second_is_refused(header(ogr.wkbLineString, count) + vertex)
    assert_second_is_refused(header(ogr.wkbPolygon, count) + struct.pack("<I", 1) + vertex)
    assert_second_is_refused(header(ogr.wkbPolygon, 1) + struct.pack("<I", count) + vertex)
    assert_second_is_refused(header(ogr.wkbMultiPoint, count) + wkb_of("POINT (1 2)"))


@pytest.mark.parametrize("code", [0, ogr.wkbCircularString, 18, 999, 4002, 2**29 + 2, 2**32 - 1])
def test_refuses_unknown_type_codes(code):
    assert_second_is_refused(header(code, 0))
    assert_second_is_refused(header(ogr.wkbGeometryCollection, 1) + header(code, 0))


def test_refuses_a_big_endian_member():
    assert_second_is_refused(header(ogr.wkbMultiPoint, 1) + wkb_of("POINT (1 2)", ogr.wkbXDR))


def mutated(wkb, random):
    data = bytearray(wkb)
    for _ in range(random.integers(1, 4)):
        at = random.integers(len(data) + 1)
        count = struct.pack("<I", random.choice([0, 1, 2, 3, 7, 1003, 2**31, 2**32 - 1]))
        removed, inserted = [(1, random.bytes(1)), (4, count), (0, random.bytes(5)), (8, b"")][random.integers(4)]
        data[at : at + removed] = inserted
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_a_mutated_geometry_is_refused_or_read_without_harm_to_its_neighbours(seed):
    random = np.random.default_rng(seed)
    valid = [wkb_of(wkt) for wkt in VALID]
    point = wkb_of("POINT (1 2)")
    refused = 0
    for trial in range(1000):
        wkb = mutated(valid[trial % len(valid)], random)
        try:
            shapes = from_wkb([point, wkb, point], 2 + seed % 2)
        except TerraburnError:
            assert_second_is_refused(wkb)
            refused += 1
            continue
        assert shapes.points[[0, -1], :2].tolist() == [[1, 2], [1, 2]]
        assert shapes.paths[:, OWNER].tolist() == [0, *[1] * (len(shapes.paths) - 2), 2]
        assert [*shapes.paths[:, FIRST], len(shapes.points)] == [0, *shapes.paths[:, STOP]]
        assert (shapes.paths[:, FIRST] < shapes.paths[:, STOP]).all()
    assert 500 < refused < 950
