"""What OGR and GEOS do to geometries: linearising, collecting, dissolving, segmentizing and clipping them.

Geometries are passed around as WKB. A *path* is one ring or line, as a float64 array with a row (x, y) per vertex.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..feedback import Advance
from ..gdal_utils import translating_errors

Bounds = tuple[float, float, float, float]  # The lowest x and y, and then the highest.

_POLYGONS_AT_ONCE = 256  # GEOS cannot be interrupted, so it unites no more in one call.
_DEGREES_PER_SEGMENT = 1  # Of an arc.
_HEADER_BYTES = 5  # The byte order and the type.
_DAMAGED = b"\xff"  # No WKB begins like this.
_LINE_HEADER = struct.Struct("<BII")  # In WKB: the byte order, the type and the number of vertices.
_RING_HEADER = struct.Struct("<BIII")  # The same for a polygon, with the number of rings before that of vertices.


def bytes_in(wkbs: Sequence[bytes | None]) -> int:
    return sum(map(len, filter(None, wkbs)))


def linear_wkbs(wkbs: Sequence[bytes | None]) -> list[bytes]:
    """`linear_wkb` of each geometry, and no bytes for one that is missing."""
    # A layer has few types of geometry, and most layers have no curves, so each type is looked at only once.
    headers = {wkb[:_HEADER_BYTES] for wkb in wkbs if wkb}
    if all(map(_is_linear, headers)):
        return [wkb or b"" for wkb in wkbs]
    return [linear_wkb(wkb) if wkb else b"" for wkb in wkbs]


def linear_wkb(wkb: bytes) -> bytes:
    """WKB of points, lines and polygons, with curves replaced by short segments.

    What is damaged stays so, for `from_wkb` to refuse, which knows the feature's number.
    """
    if _is_linear(wkb):
        return wkb
    geometry = whole_geometry(wkb)
    if geometry is None:
        return _DAMAGED
    try:
        with translating_errors("replace a curve"):
            geometry = geometry.GetLinearGeometry(_DEGREES_PER_SEGMENT)
            is_other_surface = ogr.GT_Flatten(geometry.GetGeometryType()) > ogr.wkbGeometryCollection  # Such as a TIN.
            if is_other_surface:
                geometry = ogr.ForceToMultiPolygon(geometry)
            return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))
    except TerraburnError:
        return _DAMAGED


def _is_linear(wkb: bytes) -> bool:
    """Whether its type rules out curves. The header is enough to tell."""
    code = int.from_bytes(wkb[1:_HEADER_BYTES], "little" if wkb[0] == ogr.wkbNDR else "big")
    # Z and M are marked by the highest bit of the type, or by adding thousands to it.
    return bool(code % 2**31 % 1000 <= ogr.wkbMultiPolygon)


def whole_geometry(wkb: bytes) -> ogr.Geometry | None:
    """None if the WKB is damaged. OGR itself overlooks a count that is too low, and leaves the rest unread."""
    try:
        with translating_errors("read a geometry"):
            geometry = ogr.CreateGeometryFromWkb(wkb)
    except TerraburnError:
        return None
    return geometry if geometry is not None and geometry.WkbSize() >= len(wkb) else None


def parts_of(geometry: ogr.Geometry) -> list[ogr.Geometry]:
    """Copies of the points, lines and polygons that a geometry consists of, without the empty ones."""
    if not ogr.GT_IsSubClassOf(geometry.GetGeometryType(), ogr.wkbGeometryCollection):
        return [] if geometry.IsEmpty() else [geometry.Clone()]
    return [part for member in geometry for part in parts_of(member)]


def gathered(parts: Sequence[ogr.Geometry]) -> ogr.Geometry:
    """The narrowest kind of collection, with copies of some points, lines and polygons."""
    kinds = {ogr.GT_Flatten(part.GetGeometryType()) for part in parts}
    whole = ogr.Geometry(ogr.GT_GetCollection(kinds.pop()) if len(kinds) == 1 else ogr.wkbGeometryCollection)
    for part in parts:
        whole.AddGeometry(part)
    return whole


def collected(wkbs: Sequence[bytes]) -> bytes:
    """One geometry with all parts of some whole ones, in the narrowest type. Polygons that touch are united."""
    if len(wkbs) == 1:
        return wkbs[0]
    with translating_errors("join geometries"), gdal.quiet_errors():
        parts = [part for wkb in wkbs for part in parts_of(ogr.CreateGeometryFromWkb(linear_wkb(wkb)))]
        whole = gathered(parts)
        are_polygons = ogr.GT_Flatten(whole.GetGeometryType()) == ogr.wkbMultiPolygon
        if are_polygons and not whole.IsValid() and all(part.IsValid() for part in parts):
            whole = ogr.ForceToMultiPolygon(whole.UnionCascaded())
        return bytes(whole.ExportToIsoWkb(ogr.wkbNDR))


def dissolved(wkbs: Sequence[bytes | None], groups: np.ndarray, count: int, advance: Advance) -> list[bytes | None]:
    """A geometry for each of `count` groups, without the borders between its polygons. A lone one is not changed.

    `wkbs` are not damaged, and `groups` has the group of each.
    """
    members: list[list[bytes]] = [[] for _ in range(count)]
    for group, wkb in zip(groups.tolist(), wkbs):
        if wkb:
            members[group].append(wkb)
    found: list[bytes | None] = []
    done = 0
    for some in members:
        report = partial(advance, done / max(len(wkbs), 1))
        report()
        found.append(_as_one(some, report) if len(some) > 1 else next(iter(some), None))
        done += len(some)
    return found


def _as_one(wkbs: Sequence[bytes], report: Callable[[], None]) -> bytes | None:
    """The union of the polygons, with the lines and points beside it, all in two dimensions."""
    polygons, others = [], []
    for first in range(0, len(wkbs), _POLYGONS_AT_ONCE):
        report()
        with translating_errors("unite the polygons"), gdal.quiet_errors():
            for wkb in wkbs[first : first + _POLYGONS_AT_ONCE]:
                for part in parts_of(ogr.CreateGeometryFromWkb(linear_wkb(wkb))):
                    part.FlattenTo2D()  # A union would make up the Z and M of new vertices.
                    if part.GetDimension() == 2:
                        polygons += valid_polygons(part)
                    else:
                        others.append(part)
    parts = _united(polygons, report) + others
    with translating_errors("unite the polygons"):
        return bytes(gathered(parts).ExportToIsoWkb(ogr.wkbNDR)) if parts else None


def valid_polygons(polygon: ogr.Geometry) -> list[ogr.Geometry]:
    """Valid polygons with the same inside by the even-odd rule, which also decides the cells."""
    polygon.CloseRings()
    with_area = ogr.Geometry(ogr.wkbPolygon)
    for ring in polygon:
        if ring.GetPointCount() > 3:  # GEOS refuses to read a shorter one.
            with_area.AddGeometry(ring)
    return [part for part in parts_of(with_area.MakeValid()) if part.GetDimension() == 2]


def _united(polygons: list[ogr.Geometry], report: Callable[[], None]) -> list[ogr.Geometry]:
    """The polygons of the union. Each half of a large set is united first, which removes most borders early."""
    if len(polygons) > _POLYGONS_AT_ONCE:
        corners = np.array([polygon.GetEnvelope()[::2] for polygon in polygons])
        along_longer_side = np.argsort(corners[:, np.ptp(corners, axis=0).argmax()])
        halves = [[polygons[index] for index in half] for half in np.array_split(along_longer_side, 2)]
        first, second = (gathered(_united(half, report)) for half in halves)
        report()
        with translating_errors("unite the polygons"):
            return parts_of(first.Union(second))
    report()
    with translating_errors("unite the polygons"):
        return parts_of(gathered(polygons).UnionCascaded()) if len(polygons) > 1 else polygons


def line_of(path: np.ndarray) -> ogr.Geometry:
    header = _LINE_HEADER.pack(ogr.wkbNDR, ogr.wkbLineString, len(path))
    return ogr.CreateGeometryFromWkb(header + path.astype("<f8").tobytes())


def points_of(line: ogr.Geometry) -> np.ndarray:
    numbers = np.frombuffer(line.ExportToIsoWkb(ogr.wkbNDR), "<f8", offset=_LINE_HEADER.size)
    return numbers.reshape(-1, 2)


def corners(bounds: Bounds) -> np.ndarray:
    """The closed ring around the bounds."""
    left, bottom, right, top = bounds
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]], np.float64)


def segmentized(path: np.ndarray, longest: float) -> np.ndarray:
    """The path with longer edges cut into equal pieces. An edge is cut alike whichever way it runs.

    The path may have Z as a third column.
    """
    if path.shape[1] == 2:
        with _working():
            line = line_of(path)
            line.Segmentize(longest)
            return points_of(line)
    # OGR would repeat a vertex's Z along its edge, so it cuts each long edge in 2D, and Z is interpolated here.
    lengths = np.hypot(*np.diff(path[:, :2], axis=0).T)
    pieces = np.split(path, np.flatnonzero(lengths > longest) + 1)
    joined = [pieces[0]]
    for before, after in zip(pieces, pieces[1:]):
        flat = segmentized(np.array([before[-1, :2], after[0, :2]]), longest)
        z = np.linspace(before[-1, 2], after[0, 2], len(flat))
        joined += [np.column_stack([flat, z])[1:-1], after]
    return np.concatenate(joined)


def simplified(path: np.ndarray, tolerance: float) -> np.ndarray:
    """Without the vertices that change it by no more than that."""
    with _working():
        return points_of(line_of(path).SimplifyPreserveTopology(tolerance))


def convex_hull(points: np.ndarray) -> np.ndarray:
    """The closed ring around three or more points that are not on one line."""
    with _working():
        return _rings_in(line_of(points).ConvexHull())[0]


def clipped_ring(ring: np.ndarray, bounds: Bounds) -> list[np.ndarray]:
    """Rings that enclose what the ring encloses within the bounds, both by the even-odd rule."""
    if len(ring) < 4:
        return []
    with _working(), gdal.quiet_errors():
        polygon = _polygon_of(ring)
        if polygon.IsValid():
            return _rings_in(polygon.Intersection(_polygon_of(corners(bounds))))
    # GEOS would have to repair the ring first, and then counts an edge that is drawn twice only once.
    for axis in (0, 1):
        ring = _pressed_between(ring, axis, bounds[axis], bounds[2 + axis])
    return [ring]


def _pressed_between(ring: np.ndarray, axis: int, low: float, high: float) -> np.ndarray:
    """The ring with what lies beyond two limits on one axis laid flat along them, where it encloses nothing."""
    for limit in (low, high):
        offsets = ring[:, axis] - limit
        crossing = np.flatnonzero(offsets[:-1] * offsets[1:] < 0)
        shares = offsets[crossing] / (offsets[crossing] - offsets[crossing + 1])
        points = ring[crossing] + shares[:, None] * (ring[crossing + 1] - ring[crossing])
        ring = np.insert(ring, crossing + 1, points, axis=0)
    ring[:, axis] = ring[:, axis].clip(low, high)
    return ring


def _working() -> AbstractContextManager[None]:
    return translating_errors("fit a geometry to the raster", "Repair the layer with Fix geometries.")


def polygon_wkb(ring: np.ndarray) -> bytes:
    return _RING_HEADER.pack(ogr.wkbNDR, ogr.wkbPolygon, 1, len(ring)) + ring.astype("<f8").tobytes()


def _polygon_of(ring: np.ndarray) -> ogr.Geometry:
    return ogr.CreateGeometryFromWkb(polygon_wkb(ring))


def _rings_in(geometry: ogr.Geometry) -> list[np.ndarray]:
    """Those of its polygons. GEOS also returns the lines and points that parts without an area collapse into."""
    polygons = [part for part in parts_of(geometry) if part.GetDimension() == 2]
    return [points_of(ogr.ForceToLineString(ring)) for polygon in polygons for ring in polygon]


def turned(wkb: bytes, turns: list[bool]) -> bytes:
    """With some parts reversed, keeping their curves, Z and M. `turns` has an entry for each part with a vertex."""
    with translating_errors("turn a line"):
        geometry = _turned(ogr.CreateGeometryFromWkb(wkb), iter(turns))
        return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))


def _turned(geometry: ogr.Geometry, turns: Iterator[bool]) -> ogr.Geometry:
    if geometry.IsEmpty():
        return geometry
    if not ogr.GT_IsSubClassOf(geometry.GetGeometryType(), ogr.wkbGeometryCollection):
        return _backwards(geometry) if next(turns) else geometry
    collection = ogr.Geometry(geometry.GetGeometryType())
    for member in geometry:
        collection.AddGeometry(_turned(member, turns))
    return collection


def _backwards(curve: ogr.Geometry) -> ogr.Geometry:
    backwards = ogr.Geometry(curve.GetGeometryType())
    if curve.GetGeometryCount():  # It is made of lines and arcs.
        for piece in reversed(list(curve)):
            backwards.AddGeometry(_backwards(piece))
    else:
        for index in reversed(range(curve.GetPointCount())):
            backwards.AddPointZM(*curve.GetPointZM(index))
    backwards.Set3D(curve.Is3D())
    backwards.SetMeasured(curve.IsMeasured())
    return backwards
