"""Reducing any geometry to the forms of WKB that the kernels read."""

from __future__ import annotations

from osgeo import ogr

from ..errors import TerraburnError
from ..guard import guarded

_DEGREES_PER_SEGMENT = 1  # Of an arc.
_DAMAGED = b"\xff"  # No WKB begins like this.


def linear_wkb(wkb: bytes) -> bytes:
    """WKB of points, lines and polygons, with curves replaced by short segments.

    What is damaged stays so, for `from_wkb` to refuse, which knows the feature's number.
    """
    # Z and M are marked by the highest bit of the type, or by adding thousands to it.
    flat_type = int.from_bytes(wkb[1:5], "little" if wkb[0] == ogr.wkbNDR else "big") % 2**31 % 1000
    if flat_type <= ogr.wkbMultiPolygon:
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


def whole_geometry(wkb: bytes) -> ogr.Geometry | None:
    """None if the WKB is damaged. OGR itself overlooks a count that is too low, and leaves the rest unread."""
    try:
        with guarded("read a geometry"):
            geometry = ogr.CreateGeometryFromWkb(wkb)
    except TerraburnError:
        return None
    return geometry if geometry is not None and geometry.WkbSize() >= len(wkb) else None
