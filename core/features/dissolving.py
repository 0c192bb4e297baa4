"""One geometry for each group of features, without the borders between its polygons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from osgeo import gdal, ogr

from ..feedback import Advance
from ..guard import guarded
from .wkb import gathered, linear_wkb, parts_of

POLYGONS_AT_ONCE = 256  # GEOS cannot be interrupted, so it unites no more in one call.


def dissolved(wkbs: Sequence[bytes | None], groups: np.ndarray, count: int, advance: Advance) -> list[bytes | None]:
    """A geometry for each of `count` groups, from whole geometries and the group of each. A lone one is not changed."""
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
    for first in range(0, len(wkbs), POLYGONS_AT_ONCE):
        report()
        with guarded("dissolve the zones"), gdal.quiet_errors():
            for wkb in wkbs[first : first + POLYGONS_AT_ONCE]:
                for part in parts_of(ogr.CreateGeometryFromWkb(linear_wkb(wkb))):
                    part.FlattenTo2D()  # A union would make up the Z and M of new vertices.
                    if part.GetDimension() == 2:
                        polygons += _valid(part)
                    else:
                        others.append(part)
    parts = _united(polygons, report) + others
    with guarded("dissolve the zones"):
        return bytes(gathered(parts).ExportToIsoWkb(ogr.wkbNDR)) if parts else None


def _valid(polygon: ogr.Geometry) -> list[ogr.Geometry]:
    """Valid polygons with the same inside by the even-odd rule, which also decides the cells."""
    polygon.CloseRings()
    rings = [polygon.GetGeometryRef(index) for index in range(polygon.GetGeometryCount())]
    with_area = ogr.Geometry(ogr.wkbPolygon)
    for ring in rings:
        if ring.GetPointCount() > 3:  # GEOS refuses to read a shorter one.
            with_area.AddGeometry(ring)
    return [part for part in parts_of(with_area.MakeValid()) if part.GetDimension() == 2]


def _united(polygons: list[ogr.Geometry], report: Callable[[], None]) -> list[ogr.Geometry]:
    """The polygons of the union. Each half of a large set is united first, which removes most borders early."""
    if len(polygons) > POLYGONS_AT_ONCE:
        corners = np.array([polygon.GetEnvelope()[::2] for polygon in polygons])
        along_longer_side = np.argsort(corners[:, np.ptp(corners, axis=0).argmax()])
        halves = [[polygons[index] for index in half] for half in np.array_split(along_longer_side, 2)]
        first, second = (gathered(_united(half, report)) for half in halves)
        report()
        with guarded("dissolve the zones"):
            return parts_of(first.Union(second))
    report()
    with guarded("dissolve the zones"):
        return parts_of(gathered(polygons).UnionCascaded()) if len(polygons) > 1 else polygons
