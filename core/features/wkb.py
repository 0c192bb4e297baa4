"""Reducing any geometry to the forms of WKB that the kernels read."""

from __future__ import annotations

from osgeo import ogr

from ..guard import guarded

_DEGREES_PER_SEGMENT = 1  # Of an arc.


def linear_wkb(wkb: bytes) -> bytes:
    """Little-endian WKB of points, lines and polygons, with curves replaced by short segments."""
    # Z and M are marked by the highest bit of the type, or by adding thousands to it.
    flat_type = int.from_bytes(wkb[1:5], "little") % 2**31 % 1000
    if wkb[0] == ogr.wkbNDR and flat_type <= ogr.wkbMultiPolygon:
        return wkb
    with guarded("read a geometry", "Repair the layer with Fix geometries."):
        geometry = ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry(_DEGREES_PER_SEGMENT)
        is_other_surface = ogr.GT_Flatten(geometry.GetGeometryType()) > ogr.wkbGeometryCollection  # Such as a TIN.
        if is_other_surface:
            geometry = ogr.ForceToMultiPolygon(geometry)
        return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))
