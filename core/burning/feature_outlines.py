"""The outlines of polygons as lines, which banks and tapers are measured from.

They are placed apart from their polygons, because placing gives a ring edges that it does not have: it crops the ring,
and closes it along the edge of the map.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from osgeo import gdal, ogr

from ..features.wkb import linear_wkb, linear_wkbs, parts_of
from ..guard import guarded
from ..kernels.outlines import united_outlines
from ..kernels.shapes import OPEN, OWNER, PART, Shapes, combined
from ..kernels.wkb import from_wkb
from ..stopping import stop_if_over

_SEGMENTS_PER_QUARTER = 2  # Of the circles that close a crack, whose shape does not matter.


def outlines_of(shapes: Shapes, is_wanted: np.ndarray) -> Shapes:
    """Copies of the rings of some owners, as lines."""
    rings = shapes.where((shapes.paths[:, PART] != OPEN) & is_wanted[shapes.paths[:, OWNER]])
    outlines = Shapes(rings.points.copy(), rings.paths.copy())
    outlines.paths[:, PART] = OPEN
    return outlines


def outlines_of_unions(regions: Sequence[Sequence[bytes]], crack: float) -> Shapes:
    """`outline_of_union` for the geometries of each region, as lines that are owned by its index.

    Most need nothing mended, and the kernel unites those many times faster than GEOS.
    """
    shapes = from_wkb(linear_wkbs([wkb for wkbs in regions for wkb in wkbs]), 2)
    rings = shapes.where(shapes.paths[:, PART] != OPEN)
    rings.paths[:, OWNER] = np.arange(len(regions)).repeat(list(map(len, regions)))[rings.paths[:, OWNER]]
    outlines, doubtful = united_outlines(rings, crack)
    mended = [b""] * len(regions)
    for region in doubtful.tolist():
        stop_if_over()
        mended[region] = outline_of_union(regions[region], crack)
    return combined(outlines, from_wkb(mended, 2))


def outline_of_union(wkbs: Sequence[bytes], crack: float) -> bytes:
    """The outline of all polygons in some geometries, without the edges along which they touch each other.

    Pieces seldom fit exactly, so two that are less than `crack` apart count as touching.
    """
    with guarded("unite the polygons of a region", "Repair the layer with Fix geometries."), gdal.quiet_errors():
        pieces = ogr.Geometry(ogr.wkbMultiPolygon)
        for wkb in wkbs:
            for polygon in _polygons_in(ogr.CreateGeometryFromWkb(linear_wkb(wkb))):
                for valid in [polygon] if polygon.IsValid() else _polygons_in(polygon.MakeValid()):
                    pieces.AddGeometry(valid)
        if pieces.IsEmpty():
            return b""
        if len(wkbs) == 1 and pieces.IsValid():  # Its parts are meant to be apart.
            return bytes(pieces.Boundary().ExportToIsoWkb(ogr.wkbNDR))
        union = pieces.UnionCascaded()
        # This has no cracks, and lies just inside the true outline, which so keeps its vertices.
        inside = union.Buffer(crack / 2, _SEGMENTS_PER_QUARTER).Buffer(-1.5 * crack, _SEGMENTS_PER_QUARTER)
        return bytes(union.Boundary().Difference(inside).ExportToIsoWkb(ogr.wkbNDR))


def _polygons_in(geometry: ogr.Geometry) -> list[ogr.Geometry]:
    geometry.FlattenTo2D()
    geometry.CloseRings()
    return [part for part in parts_of(geometry) if part.GetGeometryType() == ogr.wkbPolygon]
