"""A raster as a host such as QGIS hands it over."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from ..earth.transformation import Operation
from ..errors import TerraburnError
from ..parsing import Interval


@dataclass(frozen=True)
class Layer:
    """A raster's path, and what the host knows about it beyond the file."""

    path: str
    name: str = ""
    crs: str = ""
    nodata_ranges: tuple[tuple[int, Interval], ...] = ()  # Band number and interval, in real units.
    bands_ignoring_nodata: tuple[int, ...] = ()
    is_temporary: bool = False
    made_from: tuple[str, ...] = ()  # The files behind a temporary one, which are inputs too.
    operation: Operation | None = None  # From its CRS to that of the job's grid.
    times: tuple[datetime | None, ...] = ()  # Of each band, or empty. They take the place of the file's.


def picture_service_error(name: str) -> TerraburnError:
    return TerraburnError(
        f"'{name}' is a web map service (WMS, WMTS or XYZ): it serves pictures, not cell values on a fixed grid. "
        "Download the data as a raster file."
    )
