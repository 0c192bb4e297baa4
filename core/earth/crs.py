"""Describing and comparing coordinate systems.

A CRS is passed around as text: its WKT, followed by `@` and the coordinate epoch if it has one. No CRS is "".
"""

from __future__ import annotations

import math
import re

from osgeo import osr

from ..guard import guarded


def with_epoch(wkt: str, epoch: float) -> str:
    """GDAL gives 0 for no epoch, and QGIS gives NaN."""
    return f"{wkt}@{epoch!r}" if wkt and epoch > 0 else wkt


def split_epoch(crs: str) -> tuple[str, float | None]:
    dated = re.fullmatch(r"(.+)@([\d.]+)", crs, re.DOTALL)
    return (dated[1], float(dated[2])) if dated else (crs, None)


def as_text(reference: osr.SpatialReference | None) -> str:
    if reference is None:
        return ""
    return with_epoch(reference.ExportToWkt(["FORMAT=WKT2_2019"]), reference.GetCoordinateEpoch())


def as_reference(crs: str) -> osr.SpatialReference:
    """The CRS as GDAL's object, x first."""
    definition, epoch = split_epoch(crs)
    with guarded("read a CRS", "Assign the layer a valid CRS."):
        reference = osr.SpatialReference()
        reference.SetFromUserInput(definition)
        reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
        reference.SetCoordinateEpoch(epoch or 0)
    return reference


def horizontal(crs: str) -> osr.SpatialReference:
    """The CRS without its vertical part."""
    reference = as_reference(crs)
    if reference.IsCompound():
        epoch = reference.GetCoordinateEpoch()
        reference.StripVertical()
        reference.SetCoordinateEpoch(epoch)
    return reference


def lat_lon_of(crs: str) -> str:
    """The latitude and longitude that a projected CRS is a projection of. Empty for any other CRS."""
    reference = horizontal(crs) if crs else None
    return as_text(reference.CloneGeogCS()) if reference and reference.IsProjected() else ""


def code(crs: str) -> str | None:
    """Like EPSG:4326; None if the CRS has none."""
    reference = horizontal(crs)
    number = reference.GetAuthorityCode(None)
    return f"{reference.GetAuthorityName(None)}:{number}" if number else None


def describe(crs: str) -> str:
    return code(crs) or f"'{horizontal(crs).GetName()}'"


def equivalent(first: str, second: str) -> bool:
    """Whether coordinates carry over unchanged. Data without a CRS is taken to be in the other one."""
    if not first or not second or first == second:
        return True
    options = [
        "IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES",
        "IGNORE_COORDINATE_EPOCH=YES",
        "CRITERION=EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS",
    ]
    return bool(horizontal(first).IsSame(horizontal(second), options))


def full_turn(crs: str) -> float | None:
    """360 degrees in the unit of a lat/lon CRS; None for any other."""
    reference = horizontal(crs) if crs else None
    if reference is None or not reference.IsGeographic():
        return None
    return round(2 * math.pi / reference.GetAngularUnits(), 9)


def metres_per_unit(crs: str) -> float:
    """The size of the CRS's unit, along the equator for lat/lon. Without a CRS, units are taken for metres."""
    if not crs:
        return 1.0
    reference = horizontal(crs)
    if reference.IsGeographic():
        return reference.GetAngularUnits() * reference.GetSemiMajor()
    return reference.GetLinearUnits()
