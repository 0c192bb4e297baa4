"""A variable of a netCDF, Zarr or HDF5 file as it is stored, from GDAL's multidimensional interface."""

from __future__ import annotations

import base64
import json
import posixpath
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal, gdal_array

from ..address import Address
from ..guard import without_exceptions
from .cf.axes import ACROSS, DOWN, matches
from .cf.grid_mapping import is_grid_mapping, mapping_names
from .cf.variable import Index, Variable
from .vrt import file_in

# With both flags, a server that gives no ranges is asked for the whole file.
KIND = gdal.OF_MULTIDIM_RASTER | gdal.OF_RASTER
_ZARR_2_GROUP, _ZARR_2_ATTRIBUTES, _ZARR_3_NODE = ".zgroup", ".zattrs", "zarr.json"
_USUAL_MAPPING_NAMES = "crs|spatial_ref|projection"


class Location(NamedTuple):
    """Of the variable that a classic dataset shows."""

    file: Address
    name: str  # With its groups, unless GDAL has picked the file's only variable.
    driver: str
    store: str = ""  # The folder of a Zarr store.
    is_in_a_group: bool = True
    is_zarr_3: bool = False
    indexes: tuple[int, ...] = ()  # Along its other dimensions, if the dataset is one slice.


def shows_a_variable(dataset: gdal.Dataset, address: Address) -> bool:
    """GDAL places some kinds of HDF5 itself, and can make the bands of one raster of several variables."""
    driver = dataset.GetDriver().ShortName
    if driver == "HDF5Image":
        return dataset.GetGeoTransform(can_return_null=True) is None
    return driver in ("netCDF", "Zarr") and not address.switch("VARIABLES_AS_BANDS", False)


def locate(dataset: gdal.Dataset, address: Address) -> Location:
    driver = dataset.GetDriver().ShortName
    if driver == "Zarr":
        return _locate_in_store(dataset, address)
    described = dataset.GetDescription()
    subdataset = gdal.GetSubdatasetInfo(described) if ":" in described[2:] else None
    file = file_in(described).strip('"')
    if driver == "netCDF" and subdataset:
        file = f'NETCDF:"{file}"'  # Its ending may be that of HDF5.
    if subdataset:
        name = "/" + subdataset.GetSubdatasetComponent().strip('"/')
    else:
        name = dataset.GetRasterBand(1).GetMetadataItem("NETCDF_VARNAME")
    return Location(replace(address, path=file), name, driver)


def full_name(file: gdal.Dataset, name: str) -> str:
    """GDAL's classic driver of HDF5 writes the blanks in a name as underscores."""
    root = file.GetRootGroup()
    with without_exceptions(gdal), gdal.quiet_errors():
        if found := root.ResolveMDArray(name, "/"):
            return str(found.GetFullName())
    alike = (one for one in _names_in(root) if one.replace(" ", "_") == name)
    return next(alike, name)


def variable_in(file: gdal.Dataset, location: Location) -> Variable:
    """It can be read only while the file is open."""
    root = file.GetRootGroup()
    array = root.OpenMDArrayFromFullname(location.name)
    variable = _variable(array, location)
    folder = posixpath.dirname(location.name)
    group = root.OpenGroupFromFullname(folder) if folder != "/" else root

    def resolved(name: str) -> Variable | None:
        with without_exceptions(gdal), gdal.quiet_errors():
            found = root.ResolveMDArray(name, folder)
        return _variable(found, location) if found else None

    def with_bounds(coordinate: Variable) -> Variable:
        name = coordinate.attributes.get("bounds")
        bounds = resolved(name) if isinstance(name, str) and matches(coordinate.name, f"{ACROSS}|{DOWN}") else None
        return replace(coordinate, coordinates={str(name): bounds}) if bounds else coordinate

    along = (dimension.GetIndexingVariable() for dimension in array.GetDimensions())
    coordinates = {one.GetName(): _variable(one, location) for one in along if one}
    mappings = list(mapping_names(variable.attributes.get("grid_mapping")))
    listed = str(variable.attributes.get("coordinates", "")).split()
    # Many files do not list their coordinates, or do not mention their grid mapping.
    likely = [name for name in group.GetMDArrayNames(_everything(location)) or [] if _is_usual(name)]
    for name in dict.fromkeys([*mappings, *listed, *likely]):
        one = None if name in coordinates or name == variable.name else resolved(name)
        if one and is_grid_mapping(one.attributes) and len(one.dims) < 2:
            coordinates[name] = one
        elif one and _lies_along(one, variable):
            coordinates[one.name] = one
    attributes = _attributes(root)
    product = {key: value for key, value in attributes.items() if key.lower() == "shortname"}
    return replace(
        variable,
        attributes={**product, **variable.attributes},
        coordinates={name: with_bounds(one) for name, one in coordinates.items()},
        is_netcdf=location.driver == "netCDF",
        is_bottom_up=location.driver == "netCDF" and "GDAL" in attributes,
    )


def read_array(array: gdal.MDArray, index: Index) -> np.ndarray:
    spans = [range(*part.indices(dimension.GetSize())) for part, dimension in zip(index, array.GetDimensions())]
    if array.GetDataType().GetClass() != gdal.GEDTC_NUMERIC:
        return np.array(array.Read(), object).reshape(array.GetShape())[index]
    starts, counts, steps = [one.start for one in spans], [len(one) for one in spans], [one.step for one in spans]
    return np.asarray(array.ReadAsArray(starts, counts, steps))


def _locate_in_store(dataset: gdal.Dataset, address: Address) -> Location:
    """The store is the outermost group around the array, since its coordinates lie beside it."""
    description_file = dataset.GetFileList()[0].replace("\\", "/")
    store = array = posixpath.dirname(description_file)
    with without_exceptions(gdal), gdal.quiet_errors():
        while (parent := posixpath.dirname(store)) != store and _is_group(parent):
            store = parent
    name = array[len(store) :] or posixpath.splitext(posixpath.basename(array))[0]  # A store may be one array.
    sliced = re.fullmatch(r"(?i:ZARR):.+?((:\d+)+)", address.path)
    indexes = tuple(map(int, sliced[1].split(":")[1:])) if sliced else ()
    file = replace(address, path=f'ZARR:"{store}"')
    return Location(file, name, "Zarr", store, store != array, description_file.endswith(_ZARR_3_NODE), indexes)


def _is_group(folder: str) -> bool:
    return any(gdal.VSIStatL(f"{folder}/{name}") for name in (_ZARR_2_GROUP, _ZARR_3_NODE))


def _names_in(group: gdal.Group) -> Iterator[str]:
    yield from (posixpath.join(group.GetFullName(), name) for name in group.GetMDArrayNames() or [])
    for name in group.GetGroupNames() or []:
        yield from _names_in(group.OpenGroup(name))


def _is_usual(name: str) -> bool:
    return matches(name, f"{ACROSS}|{DOWN}|{_USUAL_MAPPING_NAMES}")


def _lies_along(coordinate: Variable, variable: Variable) -> bool:
    return set(zip(coordinate.dims, coordinate.shape)) <= set(zip(variable.dims, variable.shape))


def _everything(location: Location) -> list[str]:
    """The option without which the netCDF driver hides scalars, and the attributes that it has understood."""
    return ["SHOW_ALL=YES"] if location.driver == "netCDF" else []


def _variable(array: gdal.MDArray, location: Location) -> Variable:
    data_type = array.GetDataType()
    is_numeric = data_type.GetClass() == gdal.GEDTC_NUMERIC
    dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(data_type.GetNumericDataType()) if is_numeric else object)
    attributes = _zarrs_attributes(array, location) if location.store else _attributes(array, _everything(location))
    dimensions = array.GetDimensions()
    dims = tuple(dimension.GetName() for dimension in dimensions)
    shape = tuple(dimension.GetSize() for dimension in dimensions)
    return Variable(array.GetName(), dims, shape, dtype, attributes, partial(read_array, array))


def _attributes(holder: gdal.MDArray | gdal.Group, options: list[str] | None = None) -> dict[str, Any]:
    found = {}
    for attribute in holder.GetAttributes(options or []) or []:
        data_type = attribute.GetDataType()
        if data_type.GetClass() == gdal.GEDTC_NUMERIC:
            dtype = gdal_array.GDALTypeCodeToNumericTypeCode(data_type.GetNumericDataType())
            numbers = np.frombuffer(attribute.ReadAsRaw() or b"", dtype)
            found[attribute.GetName()] = numbers[0] if len(numbers) == 1 else numbers
        elif data_type.GetClass() == gdal.GEDTC_STRING:
            found[attribute.GetName()] = attribute.Read()
    return found


def _zarrs_attributes(array: gdal.MDArray, location: Location) -> dict[str, Any]:
    """From the array's own file, since GDAL drops those that it has understood.

    The fill value of version 2 is the missing value. Version 3 demands one, which is 0 unless it is chosen, so xarray
    writes the missing value as an attribute instead. Only GDAL, which is known by its way to write a CRS, does not.
    """
    folder = location.store + (array.GetFullName() if location.is_in_a_group else "")
    if location.is_zarr_3:
        attributes = _json_in(f"{folder}/{_ZARR_3_NODE}").get("attributes", {})
    else:
        attributes = _json_in(f"{folder}/{_ZARR_2_ATTRIBUTES}")
    if not location.is_zarr_3 or "_CRS" in attributes:
        attributes.setdefault("_FillValue", array.GetNoDataValue())
    if isinstance(text := attributes.get("_FillValue"), str) and text.endswith("="):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(text))
    return {key: value for key, value in attributes.items() if value is not None}


def _json_in(path: str) -> Any:
    """Empty if there is no such file."""
    status = gdal.VSIStatL(path)
    if status is None:
        return {}
    file = gdal.VSIFOpenL(path, "rb")
    try:
        return json.loads(gdal.VSIFReadL(1, status.size, file))
    finally:
        gdal.VSIFCloseL(file)
