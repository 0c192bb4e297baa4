"""The CRS of a variable, and the unit of its axes (CF, section 5.6 and appendix F)."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from osgeo import osr

from ...errors import TerraburnError
from ...gdal_utils import translating_errors
from ...geo.crs import as_reference, as_text
from .variable import Variable, numbers_in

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
    with suppress(TerraburnError), translating_errors("read a grid mapping"):
        reference.ImportFromCF1(parameters)
        return as_text(reference)
    return ""


def unusable_crs(variable: Variable, mapping: Mapping[str, Any]) -> str:
    """If `declared_crs` has found none: what the variable states instead, or else nothing."""
    stated = {**variable.attributes, **mapping}
    keys = ("grid_mapping_name", *_WKT_KEYS, *_CODE_KEYS, *_PROJ_KEYS)
    texts = (str(stated.get(key) or "").strip() for key in keys)
    return next((text[:_LONGEST_QUOTE] for text in texts if text not in ("", "NA")), "")


def mapping_of(variable: Variable, x: Variable | None) -> Mapping[str, Any]:
    """The attributes of its grid mapping. Arithmetic in xarray keeps that coordinate, but may drop its mention."""
    if named := variable.coordinates.get(named_mapping(variable, x)):
        return named.attributes
    return next((one.attributes for one in variable.coordinates.values() if is_grid_mapping(one.attributes)), {})


def named_mapping(variable: Variable, x: Variable | None) -> str:
    """The name of the grid mapping that the variable states for the coordinate `x`; empty if it states none."""
    named = mapping_names(variable.applied.get("grid_mapping") or variable.attributes.get("grid_mapping"))
    return next((name for name, axes in named.items() if not axes or (x and x.name in axes)), "")


def mapping_names(attribute: object) -> dict[str, list[str]]:
    """The variables that `grid_mapping` names, each with the coordinates that it is for if that is stated."""
    text = str(attribute or "")
    listed = re.findall(r"(\S+): +(.*?)(?= +\S+:|$)", text.strip())
    return {name: axes.split() for name, axes in listed} or {name: [] for name in text.split()}


def is_grid_mapping(attributes: Mapping[str, Any]) -> bool:
    return bool(_MAPPING_KEYS & set(attributes))


def metres_per_step(coordinate: Variable, mapping: Mapping[str, Any]) -> float | None:
    """The metres that one unit of an axis stands for; None unless it is a length or a satellite's scanning angle."""
    height = numbers_in(mapping, "perspective_point_height")
    radians = radians_per_step(coordinate)
    return radians * height[0] if radians and height else _size_of(coordinate.text("units"), _METRES_IN)


def radians_per_step(coordinate: Variable) -> float | None:
    return _size_of(coordinate.text("units"), _RADIANS_IN)


def _size_of(units: str, sizes: Mapping[str, float]) -> float | None:
    """A unit may have a factor before it, as in "100 km"."""
    for pattern, size in sizes.items():
        if found := re.fullmatch(rf"(\d+\.?\d*)? *({pattern})", units):
            return float(found[1] or 1) * size
    return None


def has_origin_in_other_unit(mapping: Mapping[str, Any], x: Variable | None) -> bool:
    """Whether its false easting or northing is in another unit than the metre, which GDAL itself does not notice."""
    is_other_unit = x is not None and metres_per_step(x, mapping) not in (None, 1)
    return is_other_unit and any(any(numbers_in(mapping, key)) for key in _FALSE_ORIGIN)
