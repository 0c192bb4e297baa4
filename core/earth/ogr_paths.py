"""What OGR and GEOS do for a single path, which is a float64 array with a row (x, y) per vertex."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
from osgeo import gdal, ogr

from ..guard import guarded

Bounds = tuple[float, float, float, float]  # The lowest x and y, and then the highest.
_LINE_HEADER = struct.Struct("<BII")  # In WKB: the byte order, the type and the number of vertices.
_RING_HEADER = struct.Struct("<BIII")  # The same for a polygon, with the number of rings before that of vertices.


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


def clipped_ring(ring: np.ndarray, bounds: Bounds) -> list[np.ndarray]:
    """Rings that enclose what the ring encloses within the bounds, both by the even-odd rule."""
    if len(ring) < 4:
        return []
    with _working(), gdal.quiet_errors():
        polygon = _polygon_of(ring)
        if polygon.IsValid():
            return list(_rings_in(polygon.Intersection(_polygon_of(corners(bounds)))))
    # GEOS would have to repair the ring first, and then counts an edge that is drawn twice only once.
    for axis in (0, 1):
        ring = _pressed_between(ring, axis, bounds[axis], bounds[2 + axis])
    return [ring]


def convex_hull(points: np.ndarray) -> np.ndarray:
    """The closed ring around three or more points that are not on one line."""
    with _working():
        return next(_rings_in(line_of(points).ConvexHull()))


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
    return guarded("fit a geometry to the raster", "Repair the layer with Fix geometries.")


def _polygon_of(ring: np.ndarray) -> ogr.Geometry:
    header = _RING_HEADER.pack(ogr.wkbNDR, ogr.wkbPolygon, 1, len(ring))
    return ogr.CreateGeometryFromWkb(header + ring.astype("<f8").tobytes())


def _polygons_in(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    """GEOS also returns the lines and points that parts without an area collapse into."""
    if geometry.GetGeometryType() == ogr.wkbPolygon:
        yield geometry
    else:
        for index in range(geometry.GetGeometryCount()):
            yield from _polygons_in(geometry.GetGeometryRef(index))


def _rings_in(geometry: ogr.Geometry) -> Iterator[np.ndarray]:
    for polygon in _polygons_in(geometry):
        for index in range(polygon.GetGeometryCount()):
            yield points_of(ogr.ForceToLineString(polygon.GetGeometryRef(index)))
