"""Where a variable's cells lie: its CRS and its transform."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from osgeo import osr

from ...errors import TerraburnError
from ...gdal_utils import guarded
from ...geo import crs as systems
from ...geo.crs import as_reference, as_text
from ...geo.grid import NO_TRANSFORM, Grid
from ..align import TOLERANCE
from ..source import Remarks
from .axes import (
    LATITUDE,
    LONGITUDE,
    USUAL_LEEWAY,
    Axes,
    Spacing,
    centres_of,
    coordinate_along,
    counts_cells,
    is_in_degrees,
    lat_lon_planes,
    spacing_of,
    with_plain_lat_lon,
)
from .variable import Variable, numbers_in

## The CRS of a variable, and the unit of its axes (CF, section 5.6 and appendix F).


_WKT_KEYS = ("crs_wkt", "spatial_ref", "esri_pe_string", "proj:wkt2")
_CODE_KEYS = ("epsg_code", "proj:code", "proj:epsg", "crs")
_PROJ_KEYS = ("proj4", "proj4_params", "proj4text", "proj4string", "proj4_string")
_MAPPING_KEYS = {*_WKT_KEYS, *_PROJ_KEYS, "epsg_code", "grid_mapping_name", "GeoTransform"}
# GDAL would take any other text for the name of a file, or for an address to ask.
_DEFINITION = re.compile(r"[A-Za-z_]+ *\[|\{|\+?(proj|init)=|(?i:urn:ogc:|(epsg|esri|ogc|ignf):|wgs ?84$)")
_LONGEST_QUOTE = 60
_WGS_84 = {"semi_major_axis": "6378137", "inverse_flattening": "298.257223563"}
_METRES_IN = {
    "m|met(er|re)s?": 1.0,
    "km|kilomet(er|re)s?": 1000.0,
    "ft|foot|feet|international_f(oo|ee)t": 0.3048,
    "us[_ ]survey[_ ]f(oo|ee)t|ftus|us-ft": 1200 / 3937,
}
_RADIANS_IN = {"rad|radians?": 1.0, "microrad|microradians?": 1e-6}
_FALSE_ORIGIN = ("false_easting", "false_northing")
_FARTHEST_ORIGIN = 1e8  # In metres. Some files with axes in kilometres give it in metres all the same.


def is_grid_mapping(attributes: Mapping[str, Any]) -> bool:
    return bool(_MAPPING_KEYS & set(attributes))


def mapping_names(attribute: object) -> dict[str, list[str]]:
    """The variables that `grid_mapping` names, each with the coordinates that it is for if that is stated."""
    text = str(attribute or "")
    listed = re.findall(r"(\S+): +(.*?)(?= +\S+:|$)", text.strip())
    return {name: axes.split() for name, axes in listed} or {name: [] for name in text.split()}


def named_mapping(variable: Variable, x: Variable | None) -> str:
    """The name of the grid mapping that the variable states for the coordinate `x`; empty if it states none."""
    named = mapping_names(variable.applied.get("grid_mapping") or variable.attributes.get("grid_mapping"))
    return next((name for name, axes in named.items() if not axes or (x and x.name in axes)), "")


def mapping_of(variable: Variable, x: Variable | None) -> Mapping[str, Any]:
    """The attributes of its grid mapping. Arithmetic in xarray keeps that coordinate, but may drop its mention."""
    if named := variable.coordinates.get(named_mapping(variable, x)):
        return named.attributes
    return next((one.attributes for one in variable.coordinates.values() if is_grid_mapping(one.attributes)), {})


def declared_crs(variable: Variable, mapping: Mapping[str, Any], x: Variable | None) -> str:
    """From WKT, or else a code, CF's own parameters or a PROJ string. Empty if none of them can be read."""
    stated = {**variable.attributes, **mapping}
    if isinstance(stated.get("_CRS"), Mapping):  # As GDAL writes it in Zarr.
        stated["crs_wkt"] = stated["_CRS"].get("wkt")

    def definitions(*keys: str) -> list[str]:
        texts = (str(stated.get(key) or "").strip() for key in keys)
        return [f"EPSG:{text}" if text.isdigit() else text for text in texts]

    for definition in [*definitions(*_WKT_KEYS, *_CODE_KEYS), _from_parameters(mapping, x), *definitions(*_PROJ_KEYS)]:
        if _DEFINITION.match(definition):
            with suppress(TerraburnError):
                return as_text(as_reference(definition))
    return ""


def unusable_crs(variable: Variable, mapping: Mapping[str, Any]) -> str:
    """If `declared_crs` has found none: what the variable states instead, or else nothing."""
    stated = {**variable.attributes, **mapping}
    keys = ("grid_mapping_name", *_WKT_KEYS, *_CODE_KEYS, *_PROJ_KEYS)
    texts = (str(stated.get(key) or "").strip() for key in keys)
    return next((text[:_LONGEST_QUOTE] for text in texts if text not in ("", "NA")), "")


def metres_per_step(coordinate: Variable, mapping: Mapping[str, Any]) -> float | None:
    """The metres that one unit of an axis stands for; None unless it is a length or a satellite's scanning angle."""
    height = numbers_in(mapping, "perspective_point_height")
    radians = radians_per_step(coordinate)
    return radians * height[0] if radians and height else _size_of(coordinate.text("units"), _METRES_IN)


def has_origin_in_other_unit(mapping: Mapping[str, Any], x: Variable | None) -> bool:
    """Whether its false easting or northing is in another unit than the metre, which GDAL itself does not notice."""
    is_other_unit = x is not None and metres_per_step(x, mapping) not in (None, 1)
    return is_other_unit and any(any(numbers_in(mapping, key)) for key in _FALSE_ORIGIN)


def radians_per_step(coordinate: Variable) -> float | None:
    return _size_of(coordinate.text("units"), _RADIANS_IN)


def _size_of(units: str, sizes: Mapping[str, float]) -> float | None:
    """A unit may have a factor before it, as in "100 km"."""
    for pattern, size in sizes.items():
        if found := re.fullmatch(rf"(\d+\.?\d*)? *({pattern})", units):
            return float(found[1] or 1) * size
    return None


def _from_parameters(mapping: Mapping[str, Any], x: Variable | None) -> str:
    """In metres, although the false origin is stated in the unit of the axes. Empty for an unknown projection."""
    if "grid_mapping_name" not in mapping or not hasattr(osr.SpatialReference, "ImportFromCF1"):  # Before GDAL 3.9.
        return ""
    parameters = {key: ",".join(map(str, np.ravel(value))) for key, value in mapping.items()}
    metres = (x and metres_per_step(x, mapping)) or 1.0
    origin = {key: value * metres for key in _FALSE_ORIGIN for value in numbers_in(mapping, key)}
    if math.hypot(*origin.values()) < _FARTHEST_ORIGIN:
        parameters.update({key: repr(value) for key, value in origin.items()})
    if "grid_north_pole_latitude" in parameters and not {"semi_major_axis", "earth_radius"} & set(parameters):
        parameters |= _WGS_84  # GDAL assumes that for any other projection, but 3.10 does not for a rotated pole.
    reference = osr.SpatialReference()
    with suppress(TerraburnError), guarded("read a grid mapping"):
        reference.ImportFromCF1(parameters)
        return as_text(reference)
    return ""


## Where a variable's cells lie. Its coordinates count first, since slicing leaves a stored transform as it was.


_REGRID = "Put it on an even grid first, as with gdalwarp, CDO's remapcon or xarray's interp."
_SAME_UNIT = 1e-5  # Files do not tell the two kinds of feet apart.
_OWN_PLACES = "has a latitude and longitude for each cell (two-dimensional coordinates)"


def with_true_coordinates(variable: Variable) -> Variable:
    """Without coordinates that only number the cells of a stored transform, and with a plain latitude and longitude."""
    declared = _declared_transform(mapping_of(variable, None))
    along = {name: one for name, one in variable.coordinates.items() if one.dims == (name,)}
    numbering = {name for name in variable.dims[-2:] if name in along and counts_cells(along[name])}
    if declared and abs(declared[1]) != 1 and len(numbering) == 2:
        kept = {name: one for name, one in variable.coordinates.items() if name not in numbering}
        return replace(variable, coordinates=kept)
    return with_plain_lat_lon(variable)


def grid_of(variable: Variable, axes: Axes, assigned_crs: str = "", gdals_crs: str = "") -> tuple[Grid, Remarks]:
    """That of the upright variable. The user's CRS overrules its own, and the one that GDAL finds stands in for it."""
    x, y = (coordinate_along(variable, dim) for dim in (axes.x, axes.y))
    mapping = mapping_of(variable, x)
    declared = _declared_transform(mapping)
    crs = assigned_crs or _own_crs(variable, mapping, x, y, gdals_crs)
    shape = axes.size(axes.y), axes.size(axes.x)
    if x is None and y is None:
        grid = Grid(*shape, declared, crs) if declared else Grid(*shape, NO_TRANSFORM, "")
        _check_places_of_cells(variable, axes, grid)
        return grid, Remarks()
    if x is None or y is None or not x.is_numeric or not y.is_numeric:
        lacking = axes.y if x and x.is_numeric else axes.x
        raise TerraburnError(
            f"'{variable.name}' has no numbers as coordinates along '{lacking}'. Give it coordinates along both "
            f"'{axes.y}' and '{axes.x}', or along neither."
        )
    factors = [_to_unit_of_crs(variable.name, one, mapping, crs) for one in (x, y)]
    transform = _transform_of(variable.name, (x, y), factors, declared)
    notes = [f"Coordinates in {x.text('units')} are multiplied by {factors[0]:.10g}."] if factors[0] != 1 else []
    unplaced = _why_unplaced(variable, mapping, x, y, crs, declared)
    return Grid(*shape, transform, crs), Remarks(notes=tuple(notes), unplaced=unplaced)


def _own_crs(
    variable: Variable, mapping: Mapping[str, Any], x: Variable | None, y: Variable | None, gdals_crs: str
) -> str:
    """Latitude and longitude need no grid mapping, and ERA5 has none. Regridding may leave a projected one behind."""
    crs = declared_crs(variable, mapping, x) or ("" if has_origin_in_other_unit(mapping, x) else gdals_crs)
    if not (x and y and is_in_degrees(x, LONGITUDE) and is_in_degrees(y, LATITUDE)):
        return crs
    if not (np.abs(y.values).max() <= 90.001 and np.abs(x.values).max() <= 720):
        return crs
    if not crs:
        return systems.as_text(systems.as_reference("EPSG:4326"))
    return (systems.lat_lon_of(crs) if x.text("units").startswith("deg") else "") or crs


def _why_unplaced(
    variable: Variable,
    mapping: Mapping[str, Any],
    x: Variable,
    y: Variable,
    crs: str,
    declared: tuple[float, ...] | None,
) -> str:
    """Empty if its coordinates are those of its CRS, or may well be those of another input's."""
    if declared == NO_TRANSFORM or (not crs and counts_cells(x) and counts_cells(y) and not lat_lon_planes(variable)):
        return "its coordinates only number its columns and rows. Give it true coordinates"
    if crs:
        return ""
    if stated := unusable_crs(variable, mapping):
        return f"GDAL does not know its grid mapping, {stated}. Assign it a CRS, in QGIS or as the attribute crs_wkt"
    if (name := named_mapping(variable, x)) and name not in variable.coordinates:
        return (
            f"its grid mapping '{name}' is not there. If it is a DataArray, open its file with decode_coords='all'. "
            "Or else assign it its CRS"
        )
    if lat_lon_planes(variable):
        return f"it {_OWN_PLACES}, and no CRS. Assign it the CRS of its axes, or else regrid it, as with gdalwarp"
    if x.text("standard_name") == "grid_longitude" or (metres_per_step(x, mapping) or 0) >= 1000:
        return f"its axes are in {x.text('units')}, of an unknown projection. Assign it its CRS"
    return ""


def _declared_transform(mapping: Mapping[str, Any]) -> tuple[float, ...] | None:
    """None if there is none, or it is no use. The makers of some files put other things under this name."""
    try:
        given = mapping["GeoTransform"]
        left, a, b, top, c, d = map(float, given.split() if isinstance(given, str) else given)
    except (KeyError, TypeError, ValueError):
        return None
    return (left, a, b, top, c, d) if abs(a * d - b * c) > 0 else None


def _to_unit_of_crs(name: str, coordinate: Variable, mapping: Mapping[str, Any], crs: str) -> float:
    """What to multiply a coordinate by."""
    metres = metres_per_step(coordinate, mapping)
    if radians_per_step(coordinate) and not (metres and crs):
        raise TerraburnError(f"The coordinates of '{name}' are in radians. Convert them to the unit of its CRS.")
    if not metres or not crs or systems.full_turn(crs):
        return 1.0
    factor = metres / systems.metres_per_unit(crs)
    is_labelled_by_habit = metres == 1 and factor > 1  # R and early GDALs write metres also for a CRS in feet.
    return 1.0 if abs(factor - 1) < _SAME_UNIT or is_labelled_by_habit else factor


def _transform_of(
    name: str, coordinates: tuple[Variable, Variable], factors: list[float], declared: tuple[float, ...] | None
) -> tuple[float, ...]:
    stated = [Spacing(*declared[:2]), Spacing(declared[3], declared[5])] if declared else [None, None]
    across, down = map(_spacing_of, (name, name), coordinates, factors, stated)
    known = across or down
    if known is None:
        raise TerraburnError(f"'{name}' has one cell, and nothing tells its size. Take a larger part of it.")
    # Where nothing tells how wide a single row or column is, its cells are square.
    x, y = coordinates
    across = across or _around(x.values[0], factors[0], known.step)
    down = down or _around(y.values[0], factors[1], known.step)
    upright = across.edge, across.step, 0.0, down.edge + down.step * y.shape[0], 0.0, -down.step
    if declared is None or declared[2] == declared[4] == 0:
        return upright
    # GDAL gives a rotated raster the coordinates that it would have without its rotation.
    unrotated = (*declared[:2], 0.0, declared[3], 0.0, declared[5])
    return declared if np.allclose(upright, unrotated, rtol=0, atol=TOLERANCE * across.step) else upright


def _spacing_of(name: str, coordinate: Variable, factor: float, declared: Spacing | None) -> Spacing | None:
    """In the unit of the CRS. None if there is only one centre, and nothing tells the size of its cell."""
    centres = centres_of(coordinate)
    bounds = coordinate.coordinates.get(str(coordinate.attributes.get("bounds")))
    if bounds and bounds.shape == (len(centres), 2):
        sizes = np.ptp(bounds.values, axis=1)
        # A coordinate may lie anywhere within its bounds. Those of the cells at the poles are cut short.
        shift = np.median(bounds.values.mean(axis=1) - coordinate.values)
        centres = centres + shift if USUAL_LEEWAY < abs(shift) / np.median(sizes) < 1 else centres
        declared = Spacing(0, float(sizes[0]) * factor) if len(centres) == 1 and sizes[0] else declared
    if len(centres) == 1:
        return _around(centres[0], factor, abs(declared.step)) if declared else None
    rising = centres[::-1] if centres[0] > centres[-1] else centres
    spacing = spacing_of(rising, declared and Spacing(declared.edge / factor, declared.step / factor))
    if spacing is None:
        steps = np.diff(rising.astype(np.float64))
        raise TerraburnError(
            f"The coordinates of '{name}' along '{coordinate.dims[0]}' are not evenly spaced: their steps range from "
            f"{steps.min():.6g} to {steps.max():.6g}. If they are only out of order, sort them. {_REGRID}"
        )
    return Spacing(spacing.edge * factor, spacing.step * factor)


def _around(centre: np.generic, factor: float, step: float) -> Spacing:
    """Of a single cell. Its centre is taken as it is printed, which frees a float32 of its rounding."""
    return Spacing(float(str(centre)) * factor - step / 2, step)


def _check_places_of_cells(variable: Variable, axes: Axes, grid: Grid) -> None:
    """Two-dimensional coordinates must agree with the grid, as those that rioxarray gives a rotated raster do."""
    if grid.transform == NO_TRANSFORM:
        if lat_lon_planes(variable):
            raise TerraburnError(f"'{variable.name}' {_OWN_PLACES}, and they form no even grid. {_REGRID}")
        return
    planes = [variable.coordinates.get(name) for name in ("xc", "yc")]
    corners = [_corners(plane, axes) for plane in planes if plane and set(plane.dims) == {axes.x, axes.y}]
    expected = np.meshgrid([0.5, grid.width - 0.5], [0.5, grid.height - 0.5])
    if len(corners) == 2 and np.abs(np.subtract(grid.to_cells(*corners), expected)).max() > TOLERANCE:
        raise TerraburnError(
            f"The GeoTransform of '{variable.name}' does not fit its coordinates, as after slicing a rotated raster. "
            "Correct it with rio.write_transform."
        )


def _corners(plane: Variable, axes: Axes) -> np.ndarray:
    ends = plane.values_at(tuple(slice(None, None, max(size - 1, 1)) for size in plane.shape))
    corners = ends[np.ix_([0, -1], [0, -1])]
    return corners if plane.dims[0] == axes.y else corners.T
