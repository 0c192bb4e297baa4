"""Where a band of a GDAL dataset lies in time and along other axes, by the tags that GDAL gives it."""

from __future__ import annotations

import math

import numpy as np
from osgeo import gdal

from .cf.positions import Label, Position, position_of
from .cf.times import moment_of

_DIMENSION = "NETCDF_DIM_"  # GDAL's tag of a band's coordinate, which other formats keep when they are translated.
_FLOAT32_DEFINITION = ",5}"  # How GDAL's description of a float32 dimension ends.


def tagged_position(dataset: gdal.Dataset, number: int) -> Position:
    tags = dataset.GetRasterBand(number).GetMetadata() or {}
    if grib_time := tags.get("GRIB_VALID_TIME"):
        seconds = _number(grib_time.removesuffix("sec UTC"))
        moment = moment_of(seconds, "seconds since 1970-01-01")
        return Position(moment.as_datetime() if moment else None, "")
    dimensions = {key.removeprefix(_DIMENSION): text for key, text in tags.items() if key.startswith(_DIMENSION)}
    return position_of({name: _label(dataset, name, text) for name, text in dimensions.items()})


def _label(dataset: gdal.Dataset, name: str, text: str) -> Label:
    def attribute(key: str) -> str:
        return dataset.GetMetadataItem(f"{name}#{key}") or ""

    stored = _number(text)
    if (dataset.GetMetadataItem(f"{_DIMENSION}{name}_DEF") or "").endswith(_FLOAT32_DEFINITION):
        stored = float(np.float32(stored))  # GDAL prints only enough digits to tell it from its neighbours.
    value = stored * _number(attribute("scale_factor") or "1") + _number(attribute("add_offset") or "0")
    moment = moment_of(value, attribute("units"), attribute("calendar"))
    return Label(moment, f"{name}={text}", attribute("standard_name"), not value)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
