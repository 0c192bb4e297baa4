"""Opening a raster file: by GDAL's classic drivers or by the CF conventions, on a disk or on a server."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import Union

from ..errors import TerraburnError
from ..paths_and_urls import Address
from ..remote import is_remote
from ..waiting import waited_for
from .cf.netcdf_raster import CfRaster
from .gdal_file import GdalRaster, address_of
from .remote_raster import RemoteRaster, is_on_a_server
from .source import (
    Diagnostics,
    LayerDescription,
)

FileRaster = Union[GdalRaster, CfRaster, RemoteRaster]


def open_file(
    given: object, band: int | None, nodata: float | None, fills_are_missing: bool, keeps_open: bool = True
) -> FileRaster:
    """Any raster that GDAL opens by its name."""
    opened = partial(_opened, given, band, nodata, fills_are_missing, keeps_open)
    raster = waited_for(opened) if is_remote(address_of(given).path) else opened()
    return RemoteRaster(raster) if is_on_a_server(raster) else raster


def _opened(
    given: object, band: int | None, nodata: float | None, fills_are_missing: bool, keeps_open: bool
) -> GdalRaster | CfRaster:
    raster = GdalRaster(given, band, nodata, fills_are_missing, keeps_open)
    if raster.variable is None:
        raster.diagnostics += _diagnostics_of_part(raster.first_part) if raster.first_part else Diagnostics()
        return raster
    layer = given if isinstance(given, LayerDescription) else LayerDescription("")
    return CfRaster(raster, raster.variable, layer, band, nodata, fills_are_missing, keeps_open)


def _diagnostics_of_part(part: Address) -> Diagnostics:
    """A VRT shows a variable as the classic driver does. It is not refused, since it may itself put that right."""
    if not re.search(r"^(netcdf|zarr|hdf5):|\.(nc4?|zarr|h5|hdf5)$", part.path, re.IGNORECASE):
        return Diagnostics()
    with suppress(TerraburnError):
        variable = open_file(part, 1, None, fills_are_missing=False)
        has_more_missing = any(low == high for low, high in variable.bands[0].invalid)
        if variable.file and (has_more_missing or not variable.file.is_shown_as_read):
            warning = (
                f"This VRT has the values of '{part}' as GDAL shows them, which may be transposed, shifted or with "
                "missing values as numbers. Give that file itself instead, so that it is read by the CF conventions."
            )
            return Diagnostics(warnings=(warning,))
    return Diagnostics()
