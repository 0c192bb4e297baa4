"""The unit of a DEM's heights."""

from __future__ import annotations

import math
import re

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo import crs
from ..geo.crs import vertical_axis
from ..rasters.source import RasterSource

METRES_IN = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "dm": 0.1, "mm": 0.001}
# How bands spell these, in lower case and without spaces or punctuation.
_SPELLINGS = {
    "m": ("m", "metre", "metres", "meter", "meters"),
    "ft": ("ft", "foot", "feet", "internationalfoot", "internationalfeet"),
    "us-ft": ("usft", "ftus", "footus", "feetus", "usfoot", "usfeet", "ussurveyfoot", "ussurveyfeet"),
    "cm": ("cm", "centimetre", "centimetres", "centimeter", "centimeters"),
    "dm": ("dm", "decimetre", "decimetres", "decimeter", "decimeters"),
    "mm": ("mm", "millimetre", "millimetres", "millimeter", "millimeters"),
}


def metres_per_height(z_unit: str, dem: RasterSource) -> float:
    """The metres in one unit of height; NaN if they may well not be metres, and nothing says what they are."""
    if z_unit != "auto":
        return METRES_IN[z_unit]
    declared = dem.bands[0].unit.strip()
    if unit := _unit_named(declared):
        return METRES_IN[unit]
    axis = vertical_axis(dem.grid.crs)
    if axis and not axis.is_of_lat_lon:
        return axis.metres
    is_in_feet = abs(crs.metres_per_unit(dem.grid.crs) - METRES_IN["ft"]) < 1e-4
    return math.nan if declared or is_in_feet else 1.0


def metres_per_height_for(parameter: str, z_unit: str, dem: RasterSource) -> float:
    """For a parameter that turns lengths into heights, and so is refused if their unit is not known."""
    metres = metres_per_height(z_unit, dem)
    if math.isnan(metres):
        raise TerraburnError(f"{parameter} needs the unit of the heights. {why_unknown(dem)}")
    return metres


def likely_metres_per_height(z_unit: str, dem: RasterSource) -> float:
    """For the threshold of a warning, where a guess does no harm."""
    metres = metres_per_height(z_unit, dem)
    return 1.0 if math.isnan(metres) else metres


def heights_per_z(system: str, name: str, z_unit: str, dem: RasterSource, feedback: Feedback) -> float:
    """What turns the Z of a layer in the CRS `system` into the DEM's heights. 1, unless that CRS says otherwise."""
    axis, dem_axis = vertical_axis(system), vertical_axis(dem.grid.crs)
    if axis is None:
        return 1.0
    has_other_datum = dem_axis is not None and axis.has_other_datum_than(dem_axis)
    if axis.is_of_lat_lon:  # Seldom meant, so it is no reason to change or refuse a Z.
        if has_other_datum or metres_per_height(z_unit, dem) != 1:
            feedback.warn(
                f"The Z of '{name}' is taken as it is, in the unit and the datum of the DEM's heights. Its CRS says "
                "metres above the ellipsoid, as that of any GeoJSON does. If that is true, convert the Z first."
            )
        return 1.0
    if dem_axis and has_other_datum:
        raise TerraburnError(
            f"The Z of '{name}' is measured from {axis.datum}, but the heights of '{dem.name}' from {dem_axis.datum}. "
            "Transform the layer to the DEM's vertical CRS first. Or assign it a vertical CRS with the DEM's datum, "
            "and give the difference between the datums as OFFSET."
        )
    factor = _heights_in(axis.metres, f"The Z of '{name}', whose unit is the {axis.unit},", z_unit, dem)
    if axis.is_depth != bool(dem_axis and dem_axis.is_depth):
        factor = -factor
    if factor != 1:
        feedback.note(
            f"The Z of '{name}' is a {'depth' if axis.is_depth else 'height'} whose unit is the {axis.unit}, and the "
            f"DEM's unit is {metres_per_height(z_unit, dem):.10g} m. Each Z is multiplied by {factor:.10g}."
        )
    return factor


def depths_per_z(system: str, name: str, z_unit: str, dem: RasterSource) -> float:
    """As `heights_per_z`, for depths below the water, to which no datum matters."""
    axis = vertical_axis(system)
    if axis is None or axis.is_of_lat_lon:
        return 1.0
    return _heights_in(axis.metres, f"'{name}', whose unit is {axis.metres:.10g} m,", z_unit, dem)


def heights_per_value(
    raster: RasterSource, has_depths: bool, z_unit: str, dem: RasterSource, feedback: Feedback
) -> float:
    """As `heights_per_z` or `depths_per_z`, for a raster. The unit of its band counts before that of its CRS."""
    system, name = raster.grid.crs, raster.name
    if raster.bands[0].unit == dem.bands[0].unit and vertical_axis(system) == vertical_axis(dem.grid.crs):
        factor = 1.0
    elif has_depths:
        factor = depths_per_z(system, name, z_unit, dem)
    else:
        factor = heights_per_z(system, name, z_unit, dem, feedback)
    if (unit := _unit_named(raster.bands[0].unit)) and unit != _unit_named(dem.bands[0].unit):
        subject = f"'{name}', whose unit is {METRES_IN[unit]:.10g} m,"
        return math.copysign(_heights_in(METRES_IN[unit], subject, z_unit, dem), factor)
    if math.isnan(metres_per_height("auto", raster)) and not crs.equivalent(system, dem.grid.crs):
        feedback.warn(
            f"'{name}' does not say what unit its heights are in, and they may well be feet. They are taken to be in "
            "that of the DEM. If they are not, convert them first."
        )
    return factor


def _heights_in(metres: float, subject: str, z_unit: str, dem: RasterSource) -> float:
    """How many of the DEM's units of height so many metres are. `subject` names their input, for a refusal."""
    own = metres_per_height_for(subject, z_unit, dem)
    return 1.0 if math.isclose(metres, own, rel_tol=1e-9) else metres / own


def why_unknown(dem: RasterSource) -> str:
    """The cause and the cure, if the metres in a unit of height are NaN."""
    cure = "Set Z_UNIT to say what they are in."
    if declared := dem.bands[0].unit.strip():
        return f"The heights of '{dem.name}' are in '{declared}', which is not a known unit of length. {cure}"
    return f"The CRS of '{dem.name}' is in feet, and its heights may be in feet or in metres. {cure}"


def _unit_named(text: str) -> str | None:
    """The unit may be followed by its datum, as in "Meters above sea level" or "m NAP"."""
    words = re.findall("[a-z]+", text.lower())
    beginnings = ("".join(words[:count]) for count in range(len(words), 0, -1))
    return next((unit for letters in beginnings for unit in _SPELLINGS if letters in _SPELLINGS[unit]), None)


def unit_name(z_unit: str, dem: RasterSource) -> str:
    """For a chart. It is empty if neither the user nor the band names one."""
    return dem.bands[0].unit if z_unit == "auto" else z_unit
