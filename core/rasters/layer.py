"""A raster as a host such as QGIS hands it over."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime

from ..earth.transformation import Operation
from ..errors import TerraburnError
from ..parsing import Interval
from .band import Band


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

    def applied_to(self, band: Band) -> Band:
        """A band of the file, as the layer has it."""
        ranges = tuple(interval for number, interval in self.nodata_ranges if number == band.number)
        time = self.times[band.number - 1] if band.number <= len(self.times) else None
        band = replace(band, also_missing=ranges + band.also_missing, time=time or band.time)
        return replace(band, nodata_tag=None, invalid=()) if band.number in self.bands_ignoring_nodata else band


def picture_service_error(name: str) -> TerraburnError:
    return TerraburnError(
        f"'{name}' is a web map service (WMS, WMTS or XYZ): it serves pictures, not cell values on a fixed grid. "
        "Download the data as a raster file."
    )
