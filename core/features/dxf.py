"""The closed lines of a CAD drawing, which stand for areas such as lakes, but also for ring levees and contours."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from osgeo import ogr

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import translating_errors
from ..geo.geometry import gathered, linear_wkb, parts_of
from ..paths_and_urls import Address
from .source import ClosedLines, Features

_OPTION = "CLOSED_LINE_AS_POLYGON"
_FEWEST_VERTICES = 4  # Of a ring, with the first counted twice.
_GAP = 1e-9  # As a share of its length. The ends of a circle meet only up to rounding.


def closed_lines_in(driver: str, address: Address) -> ClosedLines:
    if driver != "DXF":
        return ClosedLines.LINES
    if not address.option(_OPTION):
        return ClosedLines.UNSTATED
    return ClosedLines.AREAS if address.switch(_OPTION) else ClosedLines.LINES


def with_areas(
    features: Features, widths: np.ndarray | None, name: str, feedback: Feedback, ambiguous_under: str = ""
) -> Features:
    """The features with polygons in place of the closed lines that stand for areas.

    Unless the user has stated what they are, those with a width are lines. `widths` is None where only areas will do.
    `ambiguous_under` names a choice that suits lines as well as areas, and under which nothing is assumed.

    GDAL's option covers only polylines that are flagged as closed. This also takes circles and those that end where
    they began, and works on a layer that QGIS has already opened.
    """
    if features.closed_lines is ClosedLines.LINES:
        return features
    is_assumed = features.closed_lines is ClosedLines.UNSTATED and widths is not None
    geometries = list(features.geometries)
    for place, wkb in enumerate(geometries):
        has_width = is_assumed and widths is not None and widths[place] != 0
        if wkb and not has_width:
            geometries[place] = _filled(wkb)
            feedback.advance()
    if is_assumed and geometries != features.geometries:
        for_lines = f"If they are lines, give them a WIDTH, or add |option:{_OPTION}=NO to the path."
        for_areas = f"If they are areas, add |option:{_OPTION}=YES to the path, or convert them with Lines to polygons."
        if ambiguous_under:
            raise TerraburnError(
                f"'{name}' has closed lines, which under {ambiguous_under} may be areas such as lakes, or lines such "
                f"as ring levees. {for_areas} {for_lines}"
            )
        feedback.warn(f"The closed lines of '{name}' are taken as the areas that they enclose. {for_lines}")
    return replace(features, geometries=geometries)


def _filled(wkb: bytes) -> bytes:
    with translating_errors("read a geometry"):
        parts = parts_of(ogr.CreateGeometryFromWkb(linear_wkb(wkb)))
        if not any(map(_is_closed, parts)):
            return wkb
        filled = [_polygon(part) if _is_closed(part) else part for part in parts]
        return bytes((filled[0] if len(filled) == 1 else gathered(filled)).ExportToIsoWkb(ogr.wkbNDR))


def _is_closed(part: ogr.Geometry) -> bool:
    count = part.GetPointCount() if part.GetDimension() == 1 else 0
    if count < _FEWEST_VERTICES:
        return False
    return bool(np.hypot(*np.subtract(part.GetPoint_2D(0), part.GetPoint_2D(count - 1))) <= _GAP * part.Length())


def _polygon(line: ogr.Geometry) -> ogr.Geometry:
    ring = ogr.Geometry(ogr.wkbLinearRing)
    *points, _ = line.GetPoints()
    for point in [*points, points[0]]:
        (ring.AddPoint if line.Is3D() else ring.AddPoint_2D)(*point)
    polygon = ogr.Geometry(ogr.wkbPolygon)
    polygon.AddGeometry(ring)
    return polygon
