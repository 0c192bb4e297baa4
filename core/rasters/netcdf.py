"""The chunks and coordinates of a netCDF variable, of which GDAL's raster interface tells nothing or only a part.

Its multidimensional interface knows more. No cell depends on what is done here, so a file that this interface cannot
open is simply read without it.
"""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from osgeo import gdal

SMALLEST_CACHE_BYTES = 2**24  # Of decoded chunks, in any release of the netCDF library.
# All handles of a file share that cache, so threads that took turns band by band would push out each other's chunks.
# The lock costs nothing, since GDAL lets only one thread into the library anyway.
_LOCK = threading.Lock()


class Coordinate(NamedTuple):
    """Where a band lies along one axis, with the attributes of that axis."""

    value: float
    units: str
    calendar: str
    standard_name: str


# They are asked for band by band, and reading them means opening the file again.
_COORDINATES: WeakKeyDictionary[gdal.Dataset, dict[str, list[Coordinate]]] = WeakKeyDictionary()


def coordinates_of(dataset: gdal.Dataset, number: int) -> dict[str, Coordinate]:
    """A band's numeric coordinates by name: along its dimensions, and then those that the variable lists."""
    if dataset not in _COORDINATES:
        found = {}
        with suppress(RuntimeError), _multidimensional(dataset) as file:
            if variable := _variable(file, dataset):
                found = _coordinates_by_band(variable, dataset.RasterCount)
        _COORDINATES[dataset] = found
    return {name: by_band[number - 1] for name, by_band in _COORDINATES[dataset].items()}


def _coordinates_by_band(variable: gdal.MDArray, band_count: int) -> dict[str, list[Coordinate]]:
    dimensions = variable.GetDimensions()[:-2]
    names = [dimension.GetFullName() for dimension in dimensions]
    shape = [dimension.GetSize() for dimension in dimensions]
    if math.prod(shape) != band_count:
        return {}
    index_by_band = dict(zip(names, np.indices(shape).reshape(len(shape), band_count)))
    found = {}
    for array in [*(dimension.GetIndexingVariable() for dimension in dimensions), *variable.GetCoordinateVariables()]:
        if array is None or array.GetDataType().GetClass() != gdal.GEDTC_NUMERIC:
            continue
        own_names = [dimension.GetFullName() for dimension in array.GetDimensions()]
        if set(own_names) <= set(names):  # If not, it varies within a band.
            values = np.asarray(array.GetUnscaled().ReadAsArray())[tuple(index_by_band[name] for name in own_names)]
            attributes = {attribute.GetName(): str(attribute.Read()) for attribute in array.GetAttributes()}
            notes = array.GetUnit(), attributes.get("calendar", ""), attributes.get("standard_name", "")
            by_band = np.broadcast_to(values, band_count).tolist()
            found[array.GetName()] = [Coordinate(value, *notes) for value in by_band]
    return found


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
    path, *_ = dataset.GetFileList() or [""]  # A dataset on a server may have no file, and then fails to open.
    return gdal.OpenEx(path, gdal.OF_MULTIDIM_RASTER)


def _variable(file: gdal.Dataset, dataset: gdal.Dataset) -> gdal.MDArray | None:
    name = dataset.GetRasterBand(1).GetMetadataItem("NETCDF_VARNAME") or ""
    # Several groups may have a variable of that name, and only the name of the subdataset tells which it is.
    in_group = re.fullmatch(rf'(?i:NETCDF):.+:"?/?([^:"]+)/{re.escape(name)}"?', dataset.GetDescription())
    return file.GetRootGroup().ResolveMDArray(f"/{in_group[1]}/{name}" if in_group else name, "/")
