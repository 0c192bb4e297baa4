"""The chunks of a netCDF variable, which GDAL's raster interface reads band by band and tells nothing of.

Its multidimensional interface knows more. What is done here decides only the speed, so a file that this interface
cannot open is simply read without it.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from osgeo import gdal

SMALLEST_CACHE_BYTES = 2**24  # Of decoded chunks, in any release of the netCDF library.
# All handles of a file share that cache, so threads that took turns band by band would push out each other's chunks.
# The lock costs nothing, since GDAL lets only one thread into the library anyway.
_LOCK = threading.Lock()


def bands_per_chunk(dataset: gdal.Dataset) -> int:
    """How many consecutive bands share their chunks."""
    lengths: list[int] = []
    chunk: list[int] = []
    with suppress(RuntimeError), _multidimensional(dataset) as file:
        if variable := _variable(file, dataset):
            lengths = [dimension.GetSize() for dimension in variable.GetDimensions()]
            chunk = variable.GetBlockSize()
    # The last two axes are those of the map. Bands count through the others, the last of them fastest.
    for axis in range(len(chunk) - 2):
        if chunk[axis] > 1:
            return min(chunk[axis] * math.prod(lengths[axis + 1 : -2]), int(dataset.RasterCount))
    return 1


@contextmanager
def keeping_chunks(dataset: gdal.Dataset, chunk_bytes: int) -> Iterator[None]:
    """Within this, the chunks of a block stay decoded from one band to the next."""
    needed = 2 * chunk_bytes  # GDAL turns a south-up file over, and its blocks then straddle two chunks.
    with _LOCK:
        if needed > SMALLEST_CACHE_BYTES:
            _resize_cache(dataset, needed)
        yield


def _resize_cache(dataset: gdal.Dataset, size: int) -> None:
    """Both interfaces share an open file, so this holds for the dataset too, until the file is closed."""
    with suppress(RuntimeError), _multidimensional(dataset) as file:
        if variable := _variable(file, dataset):
            options = [f"RAW_DATA_CHUNK_CACHE_SIZE={size}"]
            file.GetRootGroup().OpenMDArrayFromFullname(variable.GetFullName(), options)


def _multidimensional(dataset: gdal.Dataset) -> gdal.Dataset:
    return gdal.OpenEx(dataset.GetFileList()[0], gdal.OF_MULTIDIM_RASTER)


def _variable(file: gdal.Dataset, dataset: gdal.Dataset) -> gdal.MDArray | None:
    name = dataset.GetRasterBand(1).GetMetadataItem("NETCDF_VARNAME")
    return file.GetRootGroup().ResolveMDArray(name, "/")
