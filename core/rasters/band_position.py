"""Where a band of a GDAL dataset lies in time, and along other axes such as depth."""

from __future__ import annotations

import math
from datetime import datetime
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from . import netcdf
from .cf_time import Moment, moment_of

_DIMENSION = "NETCDF_DIM_"  # GDAL's tag of a band's coordinate, which other formats keep when they are translated.
_FLOAT32_DEFINITION = ",5}"  # How GDAL's description of a float32 dimension ends.
_FORECAST_START, _FORECAST_STEP = "forecast_reference_time", "forecast_period"


class Position(NamedTuple):
    time: datetime | None
    text: str  # What `time` does not tell, like "level=850". It may be empty.


def position_of(dataset: gdal.Dataset, number: int) -> Position:
    tags = dataset.GetRasterBand(number).GetMetadata() or {}
    if grib_time := tags.get("GRIB_VALID_TIME"):
        seconds = _number(grib_time.removesuffix("sec UTC"))
        moment = moment_of(seconds, "seconds since 1970-01-01")
        return Position(moment.as_datetime() if moment else None, "")

    dimensions = {key.removeprefix(_DIMENSION): text for key, text in tags.items() if key.startswith(_DIMENSION)}
    coordinates = {name: _tagged_coordinate(dataset, name, text) for name, text in dimensions.items()}
    if dataset.GetDriver().ShortName == "netCDF":
        coordinates.update(netcdf.coordinates_of(dataset, number))
    time_name, moment = _valid_time(coordinates)
    time = moment.as_datetime() if moment else None
    texts = [str(moment)] if moment and not time else []
    texts += [f"{name}={text}" for name, text in sorted(dimensions.items()) if name != time_name]
    return Position(time, ", ".join(texts))


def _tagged_coordinate(dataset: gdal.Dataset, name: str, text: str) -> netcdf.Coordinate:
    def attribute(key: str) -> str:
        return dataset.GetMetadataItem(f"{name}#{key}") or ""

    stored = _number(text)
    if (dataset.GetMetadataItem(f"{_DIMENSION}{name}_DEF") or "").endswith(_FLOAT32_DEFINITION):
        stored = float(np.float32(stored))  # GDAL prints only enough digits to tell it from its neighbours.
    value = stored * _number(attribute("scale_factor") or "1") + _number(attribute("add_offset") or "0")
    return netcdf.Coordinate(value, attribute("units"), attribute("calendar"), attribute("standard_name"))


def _valid_time(coordinates: dict[str, netcdf.Coordinate]) -> tuple[str, Moment | None]:
    """The coordinate that says when the values hold, and that moment. A forecast also says when it was made."""

    def unlikeliness(name: str) -> tuple[bool, bool]:
        return coordinates[name].standard_name == _FORECAST_START, name != "valid_time"

    has_steps = any(one.standard_name == _FORECAST_STEP and one.value for one in coordinates.values())
    for name in sorted(coordinates, key=unlikeliness):
        value, units, calendar, standard_name = coordinates[name]
        moment = moment_of(value, units, calendar)
        if moment and not (has_steps and standard_name == _FORECAST_START):
            return name, moment
    return "", None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
