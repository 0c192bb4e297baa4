import struct

import numpy as np
import pytest
import shapely
from osgeo import ogr

from terraburn.core.errors import TerraburnError
from terraburn.core.geo.geometry import linear_wkb
from terraburn.core.kernels.geometry.shapes import FIRST, MARGIN, OPEN, OWNER, PART, STOP
from terraburn.core.kernels.geometry.wkb import from_wkb
from terraburn.core.tables.columns import Geometries

from helpers import seeds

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


@pytest.mark.parametrize("wkt", VALID)
def test_big_endian_equals_little_endian(wkt):
    little, big = (from_wkb([wkb_of(wkt, order)], 3) for order in (ogr.wkbNDR, ogr.wkbXDR))
    np.testing.assert_array_equal(big.points, little.points)
    np.testing.assert_array_equal(big.paths, little.paths)


def test_each_member_has_its_own_byte_order():
    wkb = header(ogr.wkbMultiPoint, 2) + wkb_of("POINT (1 2)", ogr.wkbXDR) + wkb_of("POINT (3 4)")
    assert from_wkb([linear_wkb(wkb)], 2).points.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("code", [ogr.wkbMultiPoint, ogr.wkbGeometryCollection])
def test_refuses_a_count_that_leaves_members_over(code):
    assert_second_is_refused(linear_wkb(header(code, 1) + wkb_of("POINT (1 2)") * 2))


def test_refuses_a_member_of_the_wrong_kind():
    wrong = header(ogr.wkbMultiPolygon, 1) + wkb_of("LINESTRING (1 2, 3 4)")
    assert_second_is_refused(wrong)
    assert_second_is_refused(linear_wkb(header(ogr.wkbGeometryCollection, 1) + wrong))


@pytest.mark.parametrize("first", [(np.nan, 2), (1, np.nan), (np.nan, np.nan)])
def test_nan_in_a_first_vertex_is_kept(first):
    vertices = struct.pack("<6d", *first, 3, 4, 5, 6)
    line = header(ogr.wkbLineString, 3) + vertices
    polygon = header(ogr.wkbPolygon, 1) + struct.pack("<I", 3) + vertices
    for wkb in (line, polygon, header(ogr.wkbGeometryCollection, 1) + line):
        np.testing.assert_array_equal(from_wkb([linear_wkb(wkb)], 2).points[:2], [first, (3, 4)])
    point = struct.pack("<BI2d", 1, ogr.wkbPoint, *first)
    for wkb in (point, header(ogr.wkbGeometryCollection, 1) + point):
        assert len(from_wkb([linear_wkb(wkb)], 2).paths) == (0 if np.isnan(first).all() else 1)


def mutated(wkb, random):
    data = bytearray(wkb)
    for _ in range(random.integers(1, 4)):
        at = random.integers(len(data) + 1)
        count = struct.pack("<I", random.choice([0, 1, 2, 3, 7, 1003, 2**31, 2**32 - 1]))
        removed, inserted = [(1, random.bytes(1)), (4, count), (0, random.bytes(5)), (8, b"")][random.integers(4)]
        data[at : at + removed] = inserted
    return bytes(data)


@pytest.mark.parametrize("seed", seeds(2, 4))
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


def vertices_of(geometry):
    """As OGR reads them, without the repeats that closing a ring adds."""
    members = [geometry.GetGeometryRef(index) for index in range(geometry.GetGeometryCount())]
    if members:
        return set().union(*map(vertices_of, members))
    is_path = ogr.GT_Flatten(geometry.GetGeometryType()) in (ogr.wkbPoint, ogr.wkbLineString)
    return {point[:2] for point in geometry.GetPoints() or []} if is_path and not geometry.IsEmpty() else set()


@pytest.mark.parametrize("order", [ogr.wkbNDR, ogr.wkbXDR])
def test_a_mutated_geometry_of_any_kind_is_refused_or_read_and_reported_as_ogr_reads_it(order):
    random = np.random.default_rng(order)
    others = [
        "CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))",
        "MULTICURVE Z (CIRCULARSTRING Z (0 0 1, 1 1 2, 2 0 3), (4 4 4, 5 5 5))",
        "TIN (((0 0, 2 0, 0 2, 0 0)))",
    ]
    valid = [wkb_of(wkt, order) for wkt in VALID + others]
    point = wkb_of("POINT (1 2)")
    taken = 0
    for trial in range(3000):
        wkb = mutated(valid[trial % len(valid)], random)
        if not wkb:
            continue
        try:
            shapes = from_wkb([linear_wkb(wkb)], 2)
        except TerraburnError:
            assert_second_is_refused(linear_wkb(wkb))
            continue
        taken += 1
        reported, _ = Geometries([wkb, point], "").uniform().wkbs
        if np.isfinite(shapes.points).all():
            for same in (wkb, reported):
                expected = vertices_of(ogr.CreateGeometryFromWkb(same).GetLinearGeometry(1))
                assert set(map(tuple, shapes.points.tolist())) == expected
    assert 300 < taken < 1500
