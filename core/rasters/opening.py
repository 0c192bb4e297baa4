"""From what a user gives as a raster to a `RasterSource`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Protocol, Union

from osgeo import gdal

from ..errors import TerraburnError
from .gdal_dataset import GdalDataset
from .gdal_raster import GdalRaster
from .layer import Layer
from .mosaic import Mosaic
from .source import RasterSource
from .xarray_raster import XarrayRaster

if TYPE_CHECKING:
    from xarray import DataArray

RasterInput = Union[str, "os.PathLike[str]", Layer, gdal.Dataset, "DataArray"]


class RasterKind(Protocol):
    """A class of sources, and the inputs that it opens."""

    def accepts(self, given: object) -> bool: ...

    def __call__(
        self, given: object, band: int | None, nodata: float | None, fills_are_missing: bool
    ) -> RasterSource: ...


KINDS: list[RasterKind] = [Mosaic, GdalRaster, GdalDataset, XarrayRaster]  # The first that accepts an input opens it.


def is_raster(given: object) -> bool:
    return any(kind.accepts(given) for kind in KINDS)


def open_raster(
    given: object, band: int | None = None, nodata: float | None = None, fills_are_missing: bool = False
) -> RasterSource:
    """Open one band, counted from 1, or all of them. `nodata` is one more missing value, in real units.

    Fill values are missing among measurements, such as heights and weights, but not among labels.
    """
    for kind in KINDS:
        if kind.accepts(given):
            return kind(given, band, nodata, fills_are_missing)
    raise TerraburnError(f"A raster cannot be of the type {type(given).__name__}. Give the path of a file.")
