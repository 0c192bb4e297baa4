"""Reading well-known binary (WKB), the geometry format of OGC Simple Features, into shapes, and writing it.

A geometry, and each of its members, starts with a byte for its byte order and a 32-bit type code. What follows depends
on its kind:

    point       one vertex
    line        a 32-bit count, and that many vertices
    polygon     a count, and that many rings, each laid out like a line
    collection  a count, and that many whole geometries

A vertex is two to four float64: x and y, and then Z and M if the type code says so.

The data comes from the user's files, so every count is checked against the end of its geometry before it is used, and
a geometry must end exactly where its bytes do.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter, length_hint
from typing import NamedTuple

import numpy as np

from ...errors import TerraburnError
from ...feedback import stop_if_over
from ..arithmetic import unsigned, wide
from ..jit import inlined, kernel
from ..runs import portions
from .shapes import FIRST, MARGIN, OPEN, OWNER, PART, PATH_COLUMNS, STOP, Shapes, X, Y, Z, copy_vertex

_BIG_ENDIAN, _LITTLE_ENDIAN = range(2)
_ORDER_BYTES = 1
_INTEGER_BYTES = 4
_FLOAT_BYTES = 8
_LEAST_VERTEX_BYTES = 2 * _FLOAT_BYTES
_LEAST_PATH_BYTES = _INTEGER_BYTES + _LEAST_VERTEX_BYTES

# A type code is a kind, plus 1000 times a number for the coordinates. An older dialect sets the top bit for Z instead.
_POINT, _LINE, _POLYGON, _MULTIPOINT, _MULTILINE, _MULTIPOLYGON, _COLLECTION = range(1, 8)
_POLYHEDRAL_SURFACE, _TIN, _TRIANGLE = range(15, 18)
_XY, _XYZ, _XYM, _XYZM = range(4)
_OLD_Z_FLAG = 2**31

_HEADER = struct.Struct("<BII")  # The byte order, the type code and a count.
_BYTES_AT_ONCE = 2**19  # Joining so few is several times as fast, since they stay in the cache.

_UNREADABLE = -1  # In place of a kind.
_ANY_KIND = 0
_NO_OWNER = -1


class _Header(NamedTuple):
    """What a geometry says of itself before its first path or member."""

    kind: int  # _POINT, _LINE, _POLYGON, _COLLECTION or _UNREADABLE. Kinds with the same layout count as one.
    member_kind: int  # What its members must be, or _ANY_KIND.
    is_big_endian: bool
    has_z: bool
    stride: int  # How many numbers a vertex has.
    path_count: int
    member_count: int
    stop: int  # The offset of the first byte after the header.


def from_wkb(geometries: Sequence[bytes | None], dimensions: int, first: int = 0) -> Shapes:
    """Shapes in map units, from WKB without curves. A path's owner is its geometry's index.

    `dimensions` is 2, or 3 to keep Z, which is NaN where a geometry has none. Rings are closed if they are not yet.
    An empty geometry gives no path, nor does None or `b""`. Any other NaN is kept. Raises TerraburnError if a geometry
    cannot be read, and counts `first` features before these in its message.
    """
    return _parsed(*_joined(geometries), dimensions, first, closes_rings=True)


def from_simple_wkb(geometries: Sequence[bytes | None], dimensions: int) -> Shapes | None:
    """As `from_wkb`. None unless each is a whole point, line or polygon with closed rings, or several of one kind."""
    data, offsets = _joined(geometries)
    with suppress(TerraburnError):
        return _parsed(data, offsets, dimensions, 0, closes_rings=False) if _are_simple(data, offsets) else None
    return None


def _joined(geometries: Sequence[bytes | None]) -> tuple[np.ndarray, np.ndarray]:
    """The `data` and the `offsets` of `_parse`."""
    lengths = np.fromiter(map(length_hint, geometries), np.int64, len(geometries))  # 0 for None.
    offsets = np.append(0, np.cumsum(lengths))
    data = np.empty(offsets[-1], np.uint8)
    for some in portions(lengths, _BYTES_AT_ONCE):
        joined = b"".join(filter(None, geometries[some]))
        data[offsets[some.start] : offsets[some.stop]] = np.frombuffer(joined, np.uint8)
    return data, offsets


@kernel
def _are_simple(data: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether no geometry says that it is of a kind beyond _MULTIPOLYGON. The arrays are those of `_parse`."""
    for owner in range(len(offsets) - 1):
        at, end = offsets[owner], offsets[owner + 1]
        code = _read_integer(data, at + _ORDER_BYTES, end, at < end and data[at] == _BIG_ENDIAN)
        if code % _OLD_Z_FLAG % 1000 > _MULTIPOLYGON:
            return False
    return True


def _parsed(data: np.ndarray, offsets: np.ndarray, dimensions: int, first: int, closes_rings: bool) -> Shapes:
    # Closing a ring adds one vertex, which at most doubles their number.
    most_vertices = 2 * len(data) // _LEAST_VERTEX_BYTES
    most_paths = len(data) // _LEAST_PATH_BYTES
    points = np.empty((most_vertices, dimensions))
    paths = np.empty((most_paths, PATH_COLUMNS), np.int64)
    vertex_count, path_count, damaged = _parse(data, offsets, closes_rings, points, paths)
    if damaged != _NO_OWNER:
        raise TerraburnError(
            f"The geometry of feature number {first + damaged + 1} is damaged, or is stored in a form that cannot be "
            "read. Repair the layer with Fix geometries."
        )
    return Shapes(points[:vertex_count], paths[:path_count].copy())


@kernel
def _parse(
    data: np.ndarray, offsets: np.ndarray, closes_rings: bool, points: np.ndarray, paths: np.ndarray
) -> tuple[int, int, int]:
    """Fill `points` and `paths` from their first rows on. They must have room for all that the data can hold.

    `data` (uint8) holds the geometries one after another, each from its entry in `offsets` (int64) to the next.
    Returns how many vertices and paths were written, and the first owner that cannot be read, or _NO_OWNER. Unless it
    `closes_rings`, an open one cannot.
    """
    part = 0
    vertex_count = 0
    path_count = 0
    for owner in range(len(offsets) - 1):
        at = offsets[owner]
        end = offsets[owner + 1]
        # Members simply follow their collection's header, so counting them takes the place of recursion.
        geometries_due = 1 if at < end else 0
        kind_due = _ANY_KIND
        typed_members_due = 0  # How many of the next geometries must be of that kind.
        while geometries_due > 0:
            header = _read_header(data, at, end)
            if header.kind == _UNREADABLE or (typed_members_due > 0 and header.kind != kind_due):
                return vertex_count, path_count, owner
            at = header.stop
            geometries_due += header.member_count - 1
            typed_members_due -= 1
            if header.member_kind != _ANY_KIND:
                kind_due = header.member_kind
                typed_members_due = header.member_count
            part += 1
            for _ in range(header.path_count):
                size = 1  # In vertices.
                if header.kind != _POINT:
                    size = _read_integer(data, at, end, header.is_big_endian)
                    at += _INTEGER_BYTES
                start = at
                at += size * header.stride * _FLOAT_BYTES
                if at > end:
                    return vertex_count, path_count, owner
                # A point has no count that could be 0, so WKB writes an empty one as NaN.
                is_empty_point = header.kind == _POINT and _has_no_place(data, start, header.is_big_endian)
                if size == 0 or is_empty_point:
                    continue
                if header.kind == _POLYGON and not closes_rings and not _ends_alike(data, start, at, header.stride):
                    return vertex_count, path_count, owner
                paths[path_count, FIRST] = vertex_count
                vertex_count = _write_vertices(data, start, size, header, points, vertex_count)
                paths[path_count, STOP] = vertex_count
                paths[path_count, OWNER] = owner
                paths[path_count, PART] = part if header.kind == _POLYGON else OPEN
                paths[path_count, MARGIN] = 0
                path_count += 1
        if at != end:  # Some count was too low.
            return vertex_count, path_count, owner
    return vertex_count, path_count, _NO_OWNER


@inlined
def _read_header(data: np.ndarray, at: int, end: int) -> _Header:
    """The header at the offset `at`. It is _UNREADABLE if it passes `end`, or has an unknown code or byte order."""
    has_order = at < end and data[at] <= _LITTLE_ENDIAN
    is_big_endian = has_order and data[at] == _BIG_ENDIAN
    code = _read_integer(data, at + _ORDER_BYTES, end, is_big_endian)
    stop = at + _ORDER_BYTES + _INTEGER_BYTES
    count = _read_integer(data, stop, end, is_big_endian)  # Part of the header only for polygons and collections.

    iso_code = code % _OLD_Z_FLAG
    kind = _layout_of(iso_code % 1000)
    coordinates = iso_code // 1000
    has_z = code >= _OLD_Z_FLAG or coordinates in (_XYZ, _XYZM)
    has_m = coordinates >= _XYM
    stride = 2 + int(has_z) + int(has_m)

    path_count = 1
    member_count = 0
    if kind == _POLYGON:
        path_count = count
        stop += _INTEGER_BYTES
    elif kind == _COLLECTION:
        path_count = 0
        member_count = count
        stop += _INTEGER_BYTES

    if stop > end or not has_order or coordinates > _XYZM:
        kind = _UNREADABLE
    return _Header(
        kind, _layout_of_members(iso_code % 1000), is_big_endian, has_z, stride, path_count, member_count, stop
    )


@inlined
def _read_integer(data: np.ndarray, at: int, end: int, is_big_endian: bool) -> int:
    """The unsigned 32-bit integer at the offset `at`.

    One that passes `end` is not read and counts as 0. The caller notices when it steps over it and is past the end.
    """
    if at + _INTEGER_BYTES > end:
        return 0
    return wide(_read_bits(data, at, _INTEGER_BYTES, is_big_endian))


@inlined
def _read_bits(data: np.ndarray, at: int, size: int, is_big_endian: bool) -> np.uint64:
    """So many bytes from the offset `at` on, as one number."""
    bits = np.uint64(0)
    if is_big_endian:
        for place in range(size):
            bits = (bits << np.uint64(8)) | np.uint64(data[unsigned(at) + unsigned(place)])
    else:
        for place in range(size):
            bits |= np.uint64(data[unsigned(at) + unsigned(place)]) << np.uint64(8 * place)
    return bits


@inlined
def _layout_of(kind: int) -> int:
    """Which of _POINT, _LINE, _POLYGON and _COLLECTION a kind is laid out like, or _UNREADABLE for none of them."""
    if _POINT <= kind <= _POLYGON:
        return kind
    if kind == _TRIANGLE:
        return _POLYGON
    if (_MULTIPOINT <= kind <= _COLLECTION) or (_POLYHEDRAL_SURFACE <= kind <= _TIN):
        return _COLLECTION
    return _UNREADABLE


@inlined
def _layout_of_members(kind: int) -> int:
    """What the members of a kind are laid out like, or _ANY_KIND if it does not say."""
    if kind == _MULTIPOINT:
        return _POINT
    if kind == _MULTILINE:
        return _LINE
    if kind in (_MULTIPOLYGON, _POLYHEDRAL_SURFACE, _TIN):
        return _POLYGON
    return _ANY_KIND


@inlined
def _ends_alike(data: np.ndarray, start: int, stop: int, stride: int) -> bool:
    """Whether the first and the last vertex between two offsets have the same bits."""
    last = stop - stride * _FLOAT_BYTES
    are_alike = True
    for at in range(0, stride * _FLOAT_BYTES, _FLOAT_BYTES):
        are_alike &= _read_bits(data, start + at, _FLOAT_BYTES, False) == _read_bits(
            data, last + at, _FLOAT_BYTES, False
        )
    return are_alike


@inlined
def _has_no_place(data: np.ndarray, at: int, is_big_endian: bool) -> bool:
    """Whether the vertex at the offset `at` has NaN as both x and y."""
    x = _read_float(data, at, is_big_endian)
    y = _read_float(data, at + _FLOAT_BYTES, is_big_endian)
    return math.isnan(x) and math.isnan(y)


@inlined
def _read_float(data: np.ndarray, at: int, is_big_endian: bool) -> float:
    """The float64 at the offset `at`, which must lie within the data."""
    return np.uint64(_read_bits(data, at, _FLOAT_BYTES, is_big_endian)).view(np.float64)


@inlined
def _write_vertices(data: np.ndarray, at: int, size: int, header: _Header, points: np.ndarray, first: int) -> int:
    """Write one path to `points` from the row `first` on, and return the row after its last vertex.

    Its `size` vertices, of which there is at least one, lie in the data from the offset `at` on.
    """
    for k in range(size):
        row = unsigned(first + k)
        offset = at + k * header.stride * _FLOAT_BYTES
        points[row, X] = _read_float(data, offset + X * _FLOAT_BYTES, header.is_big_endian)
        points[row, Y] = _read_float(data, offset + Y * _FLOAT_BYTES, header.is_big_endian)
        if points.shape[1] > Z:
            z_offset = offset + Z * _FLOAT_BYTES
            points[row, Z] = _read_float(data, z_offset, header.is_big_endian) if header.has_z else np.nan
    stop = first + size
    is_closed = points[first, X] == points[stop - 1, X] and points[first, Y] == points[stop - 1, Y]
    if header.kind != _POLYGON or is_closed:
        return stop
    copy_vertex(points, first, points, stop)
    return stop + 1


def to_wkb(shapes: Shapes) -> list[bytes]:
    """A geometry for each owner that has paths, which must be one line or else rings. Those become a multipolygon."""
    vertices = np.ascontiguousarray(shapes.points[:, [X, Y]], "<f8")

    def counted(path: list[int]) -> bytes:
        return struct.pack("<I", path[STOP] - path[FIRST]) + vertices[path[FIRST] : path[STOP]].tobytes()

    def geometry(paths: list[list[int]]) -> bytes:
        stop_if_over()
        if paths[0][PART] == OPEN:
            return struct.pack("<BI", _LITTLE_ENDIAN, _LINE) + counted(paths[0])
        parts = [list(map(counted, rings)) for _, rings in groupby(paths, itemgetter(PART))]
        polygons = [_HEADER.pack(_LITTLE_ENDIAN, _POLYGON, len(rings)) + b"".join(rings) for rings in parts]
        return _HEADER.pack(_LITTLE_ENDIAN, _MULTIPOLYGON, len(polygons)) + b"".join(polygons)

    return [geometry(list(paths)) for _, paths in groupby(map(np.ndarray.tolist, shapes.paths), itemgetter(OWNER))]
