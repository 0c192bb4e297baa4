"""Coordinate reference systems: describing and comparing them, and transforming points between them.

A CRS is passed around as text: its WKT, followed by `@` and the coordinate epoch if it has one. No CRS is "".
Points are float64 arrays whose last axis holds x and y. Parsing WKT is slow, so the plain facts of a CRS are cached.
"""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal, ogr, osr

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import translating_errors, without_exceptions
from .geometry import line_of, points_of
from .grid import Grid

ELLIPSOID = "the ellipsoid"
POINTS_PER_CALL = 32_768
# A point that comes back from a round trip this near to its start was on Earth. Datum shifts and the iterations of
# some projections can be off by hundreds of metres, while a point off the Earth comes back on its other side.
ROUND_TRIP_METRES = 2000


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
    with translating_errors("read a CRS", "Assign the layer a valid CRS."):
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


@lru_cache(maxsize=64)
def lat_lon_of(crs: str) -> str:
    """The latitude and longitude that a projected CRS is a projection of. Empty for any other CRS."""
    reference = horizontal(crs) if crs else None
    return as_text(reference.CloneGeogCS()) if reference and reference.IsProjected() else ""


@lru_cache(maxsize=64)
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


@lru_cache(maxsize=64)
def full_turn(crs: str) -> float | None:
    """360 degrees in the unit of a lat/lon CRS; None for any other."""
    reference = horizontal(crs) if crs else None
    if reference is None or not reference.IsGeographic():
        return None
    return round(2 * math.pi / reference.GetAngularUnits(), 9)


@lru_cache(maxsize=64)
def metres_per_unit(crs: str) -> float:
    """The size of the CRS's unit, along the equator for lat/lon. Without a CRS, units are taken for metres."""
    if not crs:
        return 1.0
    reference = horizontal(crs)
    if reference.IsGeographic():
        return reference.GetAngularUnits() * reference.GetSemiMajor()
    return reference.GetLinearUnits()


@lru_cache(maxsize=64)
def period(system: str) -> float | None:
    """After how many units of x a CRS repeats: lat/lon does, and so does a cylindrical projection like Mercator."""
    lat_lon = lat_lon_of(system)
    if not lat_lon:
        return full_turn(system)
    steps = 12
    turn = full_turn(lat_lon) or 360
    # In turns: even steps around the equator and around the parallel at 45 degrees, none of them on the antimeridian.
    graticule = np.meshgrid((np.arange(steps) + 0.25) / steps - 0.5, [0, 0.125])
    try:
        projected = Transformation(lat_lon, system)(np.stack(graticule, axis=-1) * turn)
    except TerraburnError:  # PROJ lacks some projections, and rasters in them need none.
        return None
    x_steps, y_steps = np.diff(projected, axis=1).transpose(2, 0, 1)
    usual_step = np.median(x_steps)
    # One step on each of the two parallels may cross the edge of the map.
    unusual_steps = np.count_nonzero(~np.isclose(x_steps, usual_step, rtol=1e-9))
    parallels_are_level = bool((np.abs(y_steps) < 1e-6).all())
    return float(abs(usual_step) * steps) if parallels_are_level and unusual_steps <= 2 else None


def wrapped(x: np.ndarray, centre: float, repeats_after: float | None) -> np.ndarray:
    """Each x moved by whole periods to within half a period of the centre. Both ends of that range stay put."""
    if not repeats_after:
        return x
    periods = np.rint((x - centre) / repeats_after)
    return x - periods * repeats_after


class VerticalAxis(NamedTuple):
    unit: str
    metres: float  # In the unit.
    is_depth: bool
    datum: str  # Empty if it is not known.
    is_of_lat_lon: bool  # The third axis of latitude and longitude, which GDAL gives to any GeoJSON with Z.

    def has_other_datum_than(self, other: VerticalAxis) -> bool:
        first, second = (re.sub(r"[\W_]", "", axis.datum.lower()) for axis in (self, other))
        return bool(first and second and first != second)


def vertical_axis(crs: str) -> VerticalAxis | None:
    """None if the CRS has only two axes."""
    return _axis_in(json.loads(as_reference(crs).ExportToPROJJSON())) if crs else None


def _axis_in(system: dict[str, Any]) -> VerticalAxis | None:
    if "source_crs" in system:  # It is bound to a transformation, such as a geoid's grid.
        return _axis_in(system["source_crs"])
    if "components" in system:
        return next(filter(None, map(_axis_in, system["components"])), None)
    for axis in system.get("coordinate_system", {}).get("axis", []):
        if axis["direction"] in ("up", "down"):
            unit = axis["unit"]  # Of the lengths, only the metre is given by its bare name.
            name, metres = (unit, 1) if isinstance(unit, str) else (unit["name"], unit["conversion_factor"])
            is_of_lat_lon = system["type"] == "GeographicCRS"
            return VerticalAxis(name, float(metres), axis["direction"] == "down", _datum_of(system), is_of_lat_lon)
    return None


def _datum_of(system: dict[str, Any]) -> str:
    if system["type"] in ("GeographicCRS", "ProjectedCRS"):
        return ELLIPSOID
    name = str((system.get("datum") or system.get("datum_ensemble") or {}).get("name", ""))
    return "" if name.lower().startswith("unknown") else name.removesuffix(" ensemble")


class Operation(NamedTuple):
    """The datum transformation that a user has chosen for a pair of CRSs, in place of PROJ's own choice."""

    pipeline: str  # A PROJ string that takes and gives x first, as QGIS keeps them.
    runs_backwards: bool

    def reversed(self) -> Operation:
        return Operation(self.pipeline, not self.runs_backwards)


class Transformation:
    """Belongs to the thread that made it. Where a chosen operation fails, PROJ's own choice stands in, as in QGIS."""

    def __init__(self, source: str, target: str, operation: Operation | None = None) -> None:
        self._epoch = _epoch_between(source, target)
        self._default = _create(source, target, None)
        self._chosen = None
        if operation:
            with suppress(TerraburnError):  # `warn_of_gaps` reports it.
                self._chosen = _create(source, target, operation)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The points in the target CRS; NaN for those that have no place in it."""
        if self._chosen is None:
            return _apply(self._default, points, self._epoch)
        moved = _apply(self._chosen, points, self._epoch)
        failed = np.isnan(moved[..., 0])
        moved[failed] = _apply(self._default, points[failed], self._epoch)
        return moved

    def falls_back(self, points: np.ndarray) -> bool:
        """Whether the chosen operation fails for a point that PROJ's own choice can move."""
        if self._chosen is None:
            return True
        chosen_fails = np.isnan(_apply(self._chosen, points, self._epoch))
        return bool((chosen_fails & ~np.isnan(self(points))).any())


def _epoch_between(source: str, target: str) -> float | None:
    """The time at which to transform: that of the CRS that moves with the plates, or else of either."""
    dated = [system for system in (source, target) if split_epoch(system)[1]]
    dynamic = [system for system in dated if horizontal(system).IsDynamic()]
    if not dated:
        return None
    _, epoch = split_epoch((dynamic or dated)[0])
    return epoch


def _create(source: str, target: str, operation: Operation | None) -> osr.CoordinateTransformation:
    # Without their epochs: GDAL's cache of transformations does not tell those apart.
    references = [horizontal(split_epoch(system)[0]) for system in (source, target)]
    with translating_errors(
        f"transform from {describe(source)} to {describe(target)}", "Check the CRS of both layers."
    ):
        options = osr.CoordinateTransformationOptions()
        if operation:
            options.SetOperation(operation.pipeline, operation.runs_backwards)
            for reference in references:  # So that GDAL swaps no axes on the way to the pipeline.
                reference.SetAxisMappingStrategy(osr.OAMS_AUTHORITY_COMPLIANT)
        return osr.CoordinateTransformation(*references, options)


def _apply(transformation: osr.CoordinateTransformation, points: np.ndarray, epoch: float | None) -> np.ndarray:
    """Points move 5 times as fast in a geometry as in a list, but then have no time, and must all have a place."""
    moved = np.array(points, np.float64).reshape(-1, 2)
    with without_exceptions(ogr, osr), gdal.quiet_errors():
        for start in range(0, len(moved), POINTS_PER_CALL):
            chunk = moved[start : start + POINTS_PER_CALL]
            line = line_of(chunk)
            if epoch is None and line.Transform(transformation) == 0:
                chunk[:] = points_of(line)
            else:
                # To PROJ, infinity is no time. Left out, the time would be the year 0.
                height_and_time = np.broadcast_to([0, epoch or np.inf], chunk.shape)
                with_time = np.hstack([chunk, height_and_time]).tolist()
                chunk[:] = np.array(transformation.TransformPoints(with_time))[:, :2]
    is_finite = np.isfinite(moved)
    if not is_finite.all():
        moved[~is_finite.all(axis=1)] = np.nan
    return moved.reshape(points.shape)


def warn_of_gaps(operation: Operation | None, name: str, source: str, grid: Grid, feedback: Feedback) -> None:
    """Warn if the operation chosen from the CRS `source` to that of the grid does not work all over the grid."""
    if operation and Transformation(grid.crs, source, operation.reversed()).falls_back(grid.lattice(17)):
        feedback.warn(
            f"The project's datum transformation for '{name}' does not cover the whole raster, or needs a grid file "
            "that is not installed. Where it fails, PROJ's default is used. Check it under Project Properties, "
            "Transformations."
        )


class Projection:
    """Between a projected CRS and its latitude and longitude. Belongs to the thread that made it."""

    def __init__(self, system: str) -> None:
        lat_lon = lat_lon_of(system)
        self.to_lat_lon = Transformation(system, lat_lon)
        self.to_map = Transformation(lat_lon, system)
        self._period = period(system)
        self._tolerance = ROUND_TRIP_METRES / metres_per_unit(system)

    def is_on_earth(self, points: np.ndarray) -> np.ndarray:
        """The corners of a world map in Mollweide's projection are not, for example."""
        lat_lon = self.to_lat_lon(points)
        has_a_place = ~np.isnan(lat_lon[..., 0])
        miss = np.full(points.shape, np.nan)
        miss[has_a_place] = self.to_map(lat_lon[has_a_place]) - points[has_a_place]
        return np.hypot(wrapped(miss[..., 0], 0, self._period), miss[..., 1]) < self._tolerance


class Ellipsoid:
    """That of a CRS in latitude and longitude."""

    def __init__(self, lat_lon: str) -> None:
        reference = horizontal(lat_lon)
        self._radians_per_unit = reference.GetAngularUnits()
        self._radius = reference.GetSemiMajor()
        self._eccentricity_squared = 1 - (reference.GetSemiMinor() / self._radius) ** 2

    def metres_per_unit(self, latitudes: np.ndarray) -> np.ndarray:
        """Eastwards and northwards, along a last axis."""
        angles = np.clip(latitudes * self._radians_per_unit, -np.pi / 2, np.pi / 2)
        squeeze = 1 - self._eccentricity_squared * np.sin(angles) ** 2
        across = self._radians_per_unit * self._radius / np.sqrt(squeeze)
        return np.stack([across * np.cos(angles), across * (1 - self._eccentricity_squared) / squeeze], axis=-1)

    def in_space(self, points: np.ndarray) -> np.ndarray:
        """Longitude and latitude as metres from the Earth's centre, which know no pole and no antimeridian."""
        longitudes, latitudes = np.moveaxis(points * self._radians_per_unit, -1, 0)
        normal = self._radius / np.sqrt(1 - self._eccentricity_squared * np.sin(latitudes) ** 2)
        from_axis = normal * np.cos(latitudes)
        above_equator = normal * (1 - self._eccentricity_squared) * np.sin(latitudes)
        return np.stack([from_axis * np.cos(longitudes), from_axis * np.sin(longitudes), above_equator], axis=-1)


def columns_per_turn(grid: Grid) -> float:
    """After how many columns a row comes round the earth to where it began. Infinite if it never does."""
    turn = period(grid.crs)
    return turn / abs(grid.transform[1]) if turn and grid.rows_are_level else math.inf
