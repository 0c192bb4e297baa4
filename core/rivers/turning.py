"""Turning the lines of features round, with their curves and their Z and M values."""

from __future__ import annotations

from collections.abc import Iterator

from osgeo import ogr

from ..guard import guarded


def turned(wkb: bytes, turns: list[bool]) -> bytes:
    """The geometry with some parts drawn the other way. `turns` has an entry for each part that has a vertex."""
    with guarded("turn a line"):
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
