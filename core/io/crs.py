"""Comparing coordinate systems, and moving points between them."""

from __future__ import annotations

import math

import numpy as np
from osgeo import gdal, osr

from .guard import guarded

POINTS_PER_CALL = 65_536  # The bindings return a tuple per point.


def horizontal(crs: str) -> osr.SpatialReference:
    """The CRS without its vertical part, x first."""
    with guarded("read a CRS", "Assign the layer a valid CRS."):
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
        if reference.IsCompound():
            reference.StripVertical()
        reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def to_wkt(reference: osr.SpatialReference | None) -> str:
    return "" if reference is None else reference.ExportToWkt(["FORMAT=WKT2_2019"])


def code(crs: str) -> str | None:
    reference = horizontal(crs)
    number = reference.GetAuthorityCode(None)
    return number and f"{reference.GetAuthorityName(None)}:{number}"


def describe(crs: str) -> str:
    return code(crs) or f"'{horizontal(crs).GetName()}'"


def equivalent(first: str, second: str) -> bool:
    """Whether coordinates carry over unchanged. Data without a CRS is taken to be in the other one."""
    if not first or not second or first == second:
        return True
    options = ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES", "CRITERION=EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS"]
    return bool(horizontal(first).IsSame(horizontal(second), options))


def full_turn(crs: str) -> float | None:
    """360 degrees in the unit of a lat/lon CRS; None for any other."""
    reference = horizontal(crs) if crs else None
    return round(2 * math.pi / reference.GetAngularUnits(), 9) if reference and reference.IsGeographic() else None


def transform(source: str, target: str, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points in the target CRS; NaN for those that have no place in it."""
    with guarded(f"transform from {describe(source)} to {describe(target)}", "Check the CRS of both layers."):
        transformation = osr.CoordinateTransformation(horizontal(source), horizontal(target))
    points = np.column_stack([x.ravel(), y.ravel()]).astype(np.float64)
    with osr.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        for start in range(0, len(points), POINTS_PER_CALL):
            chunk = points[start : start + POINTS_PER_CALL]
            chunk[:] = np.array(transformation.TransformPoints(chunk.tolist()))[:, :2]
    points[~np.isfinite(points).all(axis=1)] = np.nan
    return points[:, 0].reshape(x.shape), points[:, 1].reshape(x.shape)
