"""A variable of a netCDF, Zarr or HDF5 file as it is stored, from GDAL's multidimensional interface."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal, gdal_array

from ...gdal_utils import without_exceptions
from ...paths_and_urls import Address, file_in, file_on_disk
from .axes import ACROSS, DOWN, matches
from .grid_mapping import is_grid_mapping, mapping_names
from .variable import Index, Variable
from .zarr_store import ZarrStore

# With both flags, a server that gives no ranges is asked for the whole file.
KIND = gdal.OF_MULTIDIM_RASTER | gdal.OF_RASTER
_USUAL_MAPPING_NAMES = "crs|spatial_ref|projection"


class Location(NamedTuple):
    """Of the variable that a classic dataset shows."""

    file: Address
    name: str  # With its groups, unless GDAL has picked the file's only variable.
    driver: str
    store: ZarrStore | None = None
    indexes: tuple[int, ...] = ()  # Along its other dimensions, if the dataset is one slice.


def shows_a_variable(dataset: gdal.Dataset, address: Address) -> bool:
    """GDAL places some kinds of HDF5 itself, and can make the bands of one raster of several variables."""
    driver = dataset.GetDriver().ShortName
    if driver == "HDF5Image":
        return dataset.GetGeoTransform(can_return_null=True) is None
    return driver in ("netCDF", "Zarr") and not address.switch("VARIABLES_AS_BANDS")


def locate(dataset: gdal.Dataset, address: Address) -> Location:
    driver = dataset.GetDriver().ShortName
    if driver == "Zarr":
        store, name = ZarrStore.around(dataset.GetFileList()[0])
        sliced = re.fullmatch(r"(?i:ZARR):.+?((:\d+)+)", address.path)
        indexes = tuple(map(int, sliced[1].split(":")[1:])) if sliced else ()
        return Location(replace(address, path=store.name), name, driver, store, indexes)
    described = dataset.GetDescription()
    quoted = re.fullmatch(r'\w+:"([^"]+)"', described)  # It names no variable.
    file = quoted[1] if quoted else file_in(described)
    name = described.partition(file)[2].strip('":/') if file != described else ""
    name = f"/{name}" if name else dataset.GetRasterBand(1).GetMetadataItem("NETCDF_VARNAME")
    if driver == "netCDF" and file != described:
        file = f'NETCDF:"{file}"'  # Its ending may be that of HDF5.
    return Location(replace(address, path=file), name, driver)


def full_name(file: gdal.Dataset, name: str) -> str:
    """GDAL's classic driver of HDF5 writes the blanks in a name as underscores."""
    root = file.GetRootGroup()
    with without_exceptions(gdal), gdal.quiet_errors():
        if found := root.ResolveMDArray(name, "/"):
            return str(found.GetFullName())
    alike = (one for one in _names_in(root) if one.replace(" ", "_") == name)
    return next(alike, name)


def _names_in(group: gdal.Group) -> Iterator[str]:
    yield from (posixpath.join(group.GetFullName(), name) for name in group.GetMDArrayNames() or [])
    for name in group.GetGroupNames() or []:
        yield from _names_in(group.OpenGroup(name))


def variable_in(file: gdal.Dataset, location: Location) -> Variable:
    """It can be read only while the file is open."""
    root = file.GetRootGroup()
    _refuse_truncated(root, location.file)
    array = open_array(file, location.name)
    variable = _variable(array, location)
    folder = posixpath.dirname(location.name)
    group = root.OpenGroupFromFullname(folder) if folder != "/" else root

    def resolved(name: str) -> Variable | None:
        with without_exceptions(gdal), gdal.quiet_errors():
            found = root.ResolveMDArray(name, folder)
        if found or not location.store:
            return found and _variable(found, location)
        # GDAL opens no array of text in Zarr 3, which a grid mapping may be.
        written = location.store.written_attributes(posixpath.join(folder, name))
        return Variable(name, (), (), np.dtype(str), written, np.array) if is_grid_mapping(written) else None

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
    if location.driver == "netCDF":  # Its library crashes if it reads strings from a file that is open twice.
        coordinates = {
            name: one for name, one in coordinates.items() if one.is_numeric or is_grid_mapping(one.attributes)
        }
    attributes = _attributes(root)
    product = {key: value for key, value in attributes.items() if key.lower() == "shortname"}
    return replace(
        variable,
        attributes={**product, **variable.attributes},
        coordinates={name: with_bounds(one) for name, one in coordinates.items()},
        is_netcdf=location.driver == "netCDF",
        is_bottom_up=location.driver == "netCDF" and "GDAL" in attributes,
    )


def _is_usual(name: str) -> bool:
    return matches(name, f"{ACROSS}|{DOWN}|{_USUAL_MAPPING_NAMES}")


def _lies_along(coordinate: Variable, variable: Variable) -> bool:
    return set(zip(coordinate.dims, coordinate.shape)) <= set(zip(variable.dims, variable.shape))


def _everything(location: Location) -> list[str]:
    """The option without which a driver hides scalars, and the attributes that it has understood."""
    return [] if location.store else ["SHOW_ALL=YES"]


def _variable(array: gdal.MDArray, location: Location) -> Variable:
    data_type = array.GetDataType()
    is_numeric = data_type.GetClass() == gdal.GEDTC_NUMERIC
    dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(data_type.GetNumericDataType()) if is_numeric else str)
    attributes = _attributes(array, _everything(location))
    if location.store:
        attributes = location.store.all_attributes(array, attributes)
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


def _refuse_truncated(root: gdal.Group, address: Address) -> None:
    """The library reads what is missing from the end of a classic netCDF file as zeros."""
    path = file_on_disk(address.path)
    if "NETCDF4" in root.GetStructuralInfo().get("NC_FORMAT", "NETCDF4") or "/vsi" in address.path:
        return
    arrays = map(root.OpenMDArray, root.GetMDArrayNames(["SHOW_ALL=YES"]))
    numeric = (one for one in arrays if one.GetDataType().GetClass() == gdal.GEDTC_NUMERIC)
    needed = sum(one.GetTotalElementsCount() * one.GetDataType().GetSize() for one in numeric)
    if os.path.isfile(path) and os.path.getsize(path) < needed:
        raise RuntimeError(f"its values need {needed:,} bytes, but it ends after {os.path.getsize(path):,}")


def open_array(file: gdal.Dataset, name: str, options: Sequence[str] = ()) -> gdal.MDArray:
    """GDAL reports a failure if it cannot read one of the coordinates, such as text in Zarr 3, and goes on without."""
    root = file.GetRootGroup()
    with without_exceptions(gdal), gdal.quiet_errors():
        array = root.OpenMDArrayFromFullname(name, list(options))
    return array or root.OpenMDArrayFromFullname(name, list(options))  # This raises the cause.


def read_array(array: gdal.MDArray, index: Index) -> np.ndarray:
    spans = [range(*part.indices(dimension.GetSize())) for part, dimension in zip(index, array.GetDimensions())]
    if array.GetDataType().GetClass() != gdal.GEDTC_NUMERIC:
        return np.array(array.Read(), object).reshape(array.GetShape())[index]
    starts, counts, steps = [one.start for one in spans], [len(one) for one in spans], [one.step for one in spans]
    return np.asarray(array.ReadAsArray(starts, counts, steps))
