"""From what a user gives as a raster to a `RasterSource`.

A new kind of raster is a class that is made from `(given, band, nodata, fills_are_missing)`, an entry in `KINDS`, and
its input's type in `RasterInput`. `numbers_to_open` checks `band` for it, and `Band.cells` finds its missing cells.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Union

from osgeo import gdal

from ..errors import TerraburnError
from ..feedback import Advance
from ..remote import is_remote
from .cf.xarray_raster import XarrayRaster
from .files import open_file
from .gdal_dataset import GdalDataset, open_dataset
from .gdal_file import GdalRaster, address_of
from .mosaic import Mosaic
from .pattern import is_pattern, open_matches
from .series import series_or_mosaic
from .source import LayerDescription, RasterSource

if TYPE_CHECKING:
    from xarray import DataArray

RasterInput = Union[str, "os.PathLike[str]", LayerDescription, gdal.Dataset, "DataArray"]

# How to tell each kind of input, and how to open it. The first that accepts an input opens it.
KINDS: list[tuple[Callable[[object], bool], Callable[..., RasterSource]]] = [
    (GdalRaster.accepts, open_file),
    (GdalDataset.accepts, open_dataset),
    (XarrayRaster.accepts, XarrayRaster),
]


def is_raster(given: object) -> bool:
    return any(accepts(given) for accepts, _ in KINDS)


def names_a_remote_file(given: object) -> bool:
    return GdalRaster.accepts(given) and is_remote(address_of(given).path)


def open_raster(
    given: object,
    band: int | None = None,
    nodata: float | None = None,
    fills_are_missing: bool = False,
    advance: Advance = lambda _: None,
    may_be_series: bool = False,
) -> RasterSource:
    """Open one band, counted from 1, or all of them. `nodata` is one more missing value, in real units.

    Fill values are missing among measurements, such as heights and weights, but not among labels.
    """
    advance(0)
    if is_pattern(given):
        matches = open_matches(given, band, nodata, fills_are_missing, advance)
        return series_or_mosaic(matches) if may_be_series else Mosaic(matches)
    for accepts, opened in KINDS:
        if accepts(given):
            return opened(given, band, nodata, fills_are_missing)
    raise TerraburnError(f"A raster cannot be of the type {type(given).__name__}. Give the path of a file.")
