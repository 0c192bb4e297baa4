"""Reducing any geometry to the forms of WKB that the kernels read, and taking geometries apart or together."""

from __future__ import annotations

from collections.abc import Sequence

from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..guard import guarded

_DEGREES_PER_SEGMENT = 1  # Of an arc.
_HEADER_BYTES = 5  # The byte order and the type.
_DAMAGED = b"\xff"  # No WKB begins like this.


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
        with guarded("replace a curve"):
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
        with guarded("read a geometry"):
            geometry = ogr.CreateGeometryFromWkb(wkb)
    except TerraburnError:
        return None
    return geometry if geometry is not None and geometry.WkbSize() >= len(wkb) else None


def collected(wkbs: Sequence[bytes]) -> bytes:
    """One geometry with all parts of some whole ones, in the narrowest type. Polygons that touch are united."""
    if len(wkbs) == 1:
        return wkbs[0]
    with guarded("join geometries"), gdal.quiet_errors():
        parts = [part for wkb in wkbs for part in parts_of(ogr.CreateGeometryFromWkb(linear_wkb(wkb)))]
        whole = gathered(parts)
        are_polygons = ogr.GT_Flatten(whole.GetGeometryType()) == ogr.wkbMultiPolygon
        if are_polygons and not whole.IsValid() and all(part.IsValid() for part in parts):
            whole = ogr.ForceToMultiPolygon(whole.UnionCascaded())
        return bytes(whole.ExportToIsoWkb(ogr.wkbNDR))


def gathered(parts: Sequence[ogr.Geometry]) -> ogr.Geometry:
    """The narrowest kind of collection, with copies of some points, lines and polygons."""
    kinds = {ogr.GT_Flatten(part.GetGeometryType()) for part in parts}
    whole = ogr.Geometry(ogr.GT_GetCollection(kinds.pop()) if len(kinds) == 1 else ogr.wkbGeometryCollection)
    for part in parts:
        whole.AddGeometry(part)
    return whole


def parts_of(geometry: ogr.Geometry) -> list[ogr.Geometry]:
    """Copies of the points, lines and polygons that a geometry consists of, without the empty ones."""
    if not ogr.GT_IsSubClassOf(geometry.GetGeometryType(), ogr.wkbGeometryCollection):
        return [] if geometry.IsEmpty() else [geometry.Clone()]
    members = (geometry.GetGeometryRef(index) for index in range(geometry.GetGeometryCount()))
    return [part for member in members for part in parts_of(member)]
