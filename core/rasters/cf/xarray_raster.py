"""An xarray.DataArray as a `RasterSource`: in memory, read lazily from a file, or on Dask."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import TerraburnError
from ...geo.crs import Operation
from ...geo.grid import Window
from ...redaction import without_secrets
from ..band import Band, Cells
from ..file_changes import file_state
from ..source import Block, Category, Diagnostics, RasterFile, diagnostics_of_bands, numbers_to_open
from .axes import Axes, axes_of, bands_of, categories_of
from .chunks import Chunks, Piece
from .grid import grid_of, with_true_coordinates
from .grid_mapping import is_grid_mapping
from .variable import RANGE_KEYS, Variable, zarrs_missing_value

if TYPE_CHECKING:
    from xarray import DataArray

_SAMPLED_CELLS = 10**6
# The steps of a Dask graph that read or rearrange values, and compute none.
_KEEPS_VALUES = r"(original-)?(open_|xarray-|array-|getitem|transpose|rechunk|concatenate|stack|broadcast_to)"


class XarrayRaster:
    """Shows the array upright, however it is stored. What it reads is a copy, so the array never changes."""

    @staticmethod
    def accepts(given: object) -> bool:
        """A Dataset is taken too, to be refused with the cure instead of being mistaken for a list of names."""
        xarray = sys.modules.get("xarray")  # Whoever has an array has imported it.
        return xarray is not None and isinstance(given, (xarray.DataArray, xarray.Dataset))

    def __init__(
        self, given: object, band: int | None = None, nodata: float | None = None, fills_are_missing: bool = False
    ) -> None:
        array = _single_array(given)
        self.name = _name_of(array)
        self.operation: Operation | None = None
        self.file: RasterFile | None = None
        self.files: Collection[str] = {str(array.encoding["source"])} if "source" in array.encoding else set()
        variable = with_true_coordinates(_variable_of(array, self.name))
        self._axes = axes = axes_of(variable)
        self.grid, on_grid = grid_of(variable, axes)
        numbers = numbers_to_open(self.name, band, axes.band_count)
        variable, on_range = _with_checked_range(variable, array, axes)
        self.bands: Sequence[Band] = bands_of(variable, axes, numbers, nodata, fills_are_missing)
        self._categories = categories_of(variable)
        self.diagnostics = on_range + on_grid + diagnostics_of_bands(self.bands)

        self.chunks: Chunks | None = None
        self._variable: Any = None
        if array.chunks is None:
            self._variable = array.variable
            preferred = array.encoding.get("preferred_chunks", {})  # Those of the file that it comes from.
            chunk = [int(np.max(preferred.get(dim, 1))) for dim in array.dims]
        else:
            data, axes = _with_one_band_dimension(array.data, axes)
            self.chunks = Chunks(data, axes, self.grid, [number - 1 for number in numbers], self.name)
            chunk = data.chunksize
        height, width = (min(chunk[axes.dims.index(dim)], axes.size(dim)) for dim in (axes.y, axes.x))
        self.block = Block(height, width, min(axes.bands_per_chunk(chunk), len(numbers)))

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        bands = [self.bands[place] for place in places]
        layers = sorted({band.number - 1 for band in bands})
        pieces = self.chunks.pieces(window, layers) if self.chunks else self._pieces(window, layers)
        stored = [np.empty(window.shape, band.dtype) for band in bands]
        for piece in pieces:
            part = piece.window.slices_in(window)
            for band, cells in zip(bands, stored):
                if band.number - 1 in piece.layers:
                    cells[part] = piece.cells[band.number - 1 - piece.layers.start]
        return [band.cells(cells) for band, cells in zip(bands, stored)]

    def is_empty(self, window: Window) -> bool:
        return False

    def categories(self, place: int = 0) -> list[Category]:
        return self._categories

    def signature(self) -> object:
        """Dask names an array after all that it is computed from, but may not notice that a file has changed."""
        if self.chunks is None:
            return None
        return self.chunks.name, self._axes, [file_state(path) for path in self.files]

    def check_unchanged(self) -> None:
        """An array keeps no record of changes."""

    def stop_reading(self) -> None:
        """A chunk that is being computed cannot be stopped."""

    def close(self) -> None:
        """An array holds no file of ours."""

    def _pieces(self, window: Window, layers: Sequence[int]) -> Iterator[Piece]:
        """Neighbouring bands are read together, since they may share the blocks of a file."""
        for slab in self._axes.slabs(layers):
            cells = self._variable[self._axes.index(slab, window)].to_numpy()
            yield Piece(slab, window, self._axes.upright(cells))


def is_dataset(given: object) -> bool:
    xarray = sys.modules.get("xarray")  # Whoever has a Dataset has imported it.
    return xarray is not None and isinstance(given, xarray.Dataset)


def maps_in(dataset: Any) -> list[object]:
    """Its data variables, less those that describe the others, such as a CRS or the bounds of the time steps."""
    bounds = {
        notes.get(key)
        for variable in dataset.variables.values()
        for notes in (variable.attrs, variable.encoding)
        for key in ("bounds", "climatology")
        if isinstance(notes.get(key), str)
    }
    mappings = [name for name, array in dataset.data_vars.items() if not array.ndim and is_grid_mapping(array.attrs)]
    variables = dataset.set_coords(mappings).data_vars
    maps = [array for name, array in variables.items() if array.ndim >= 2 and name not in bounds]
    if not maps:
        raise TerraburnError("The Dataset has no data variable with rows and columns. Give one that holds a raster.")
    return maps


def _single_array(given: Any) -> DataArray:
    if is_dataset(given):
        names = ", ".join(map(repr, given.data_vars)) or "none"
        raise TerraburnError(
            f"An xarray Dataset is not a raster. Give one of its variables, as in dataset['name']. They are: {names}."
        )
    return given


def _name_of(array: DataArray) -> str:
    """xarray names a nameless array after the Dask array in it, which means nothing to the user."""
    is_named = array.name not in (None, "") and not (array.chunks and array.name == array.data.name)
    if is_named:
        return str(array.name)
    path = without_secrets(str(array.encoding.get("source", ""))).partition("?")[0]
    return PurePath(path).stem or "array"


def _variable_of(array: DataArray, name: str) -> Variable:
    """Decoding moves the attributes that it applies to the encoding."""

    def plain(title: str, theirs: Any) -> Variable:
        dtype = theirs.dtype if isinstance(theirs.dtype, np.dtype) else np.dtype(object)  # Times in a zone, for one.
        dims = tuple(map(str, theirs.dims))
        return Variable(title, dims, theirs.shape, dtype, theirs.attrs, lambda index: theirs[index].to_numpy())

    coordinates = {str(key): plain(str(key), one.variable) for key, one in array.coords.items()}
    for key, to_centre in _corner_offsets(array).items():
        coordinates[key] = replace(
            coordinates[key], attributes={**coordinates[key].attributes, "add_offset": to_centre}
        )
    attributes = dict(array.attrs)
    is_unpacked = not {"scale_factor", "add_offset"} & set(array.encoding)
    fill = zarrs_missing_value(array.encoding.get("fill_value"), {**array.encoding, **attributes})
    if fill is not None and is_unpacked:
        attributes["_FillValue"] = fill
    return replace(
        plain(name, array.variable),
        attributes=attributes,
        coordinates=coordinates,
        applied=array.encoding,
        is_netcdf="original_shape" in array.encoding,
        is_computed=_is_computed(array),
    )


def _corner_offsets(array: DataArray) -> dict[str, float]:
    """By default, stackstac gives each cell the coordinates of its top left corner. From there to its centre."""
    if not {"spec", "transform"} <= set(array.attrs) or not {"x", "y"} <= set(array.coords):
        return {}
    across, _, left, _, down, top = tuple(array.attrs["transform"])[:6]
    axes = {"x": (left, across), "y": (top, down)}
    places = {key: (np.ravel(array.coords[key])[0] - edge) / step for key, (edge, step) in axes.items()}
    are_corners = all(abs(place - round(place)) < 0.01 for place in places.values())
    return {key: step / 2 for key, (_, step) in axes.items()} if are_corners else {}


def _is_computed(array: DataArray) -> bool:
    """Whether its values may be others than those that its attributes were written for."""
    encoding = array.encoding
    if "rasterio_dtype" in encoding and str(encoding.get("source")).lower().endswith((".tif", ".tiff")):
        return True  # A GeoTIFF keeps the tags of what it was made from.
    steps = list(array.data.dask.layers) if array.chunks else []
    if not all(re.match(_KEEPS_VALUES, step) for step in steps):
        return True
    if "dtype" in encoding:
        # The encoding of several files is that of the first, and the others may be packed otherwise.
        return "scale_factor" in encoding and any(step.startswith("concatenate") for step in steps)
    # Most operations drop the encoding, but leave the coordinates theirs, and leave a range the type that it had.
    range_kinds = {getattr(array.attrs.get(key), "dtype", np.dtype(object)).kind for key in RANGE_KEYS}
    was_packed = array.dtype.kind == "f" and bool(range_kinds & {"i", "u"})
    return was_packed or any("dtype" in one.encoding for one in array.coords.values())


def _with_checked_range(variable: Variable, array: DataArray, axes: Axes) -> tuple[Variable, Diagnostics]:
    """Floats in memory may have been changed in place, which only their values can show."""
    key = next((key for key in RANGE_KEYS if key in variable.attributes), None)
    if key is None or array.dtype.kind == "b":
        return variable, Diagnostics()
    if not variable.is_computed and array.dtype.kind == "f" and array.variable._in_memory:
        (band,) = bands_of(variable, axes, [1], None, fills_are_missing=False)
        sample = array.values.flat[:: max(array.size // _SAMPLED_CELLS, 1)].astype(band.dtype)
        values = sample[~np.isnan(sample) & ~band.missing_values.contains(sample)]
        is_invalid = band.invalid_values.contains(values)
        if is_invalid.any() and not is_invalid.all():
            warning = (
                f"{is_invalid.mean():.1%} of its values are missing by its attribute {key}. If the array has been "
                "converted to other units since that was written, drop the attribute."
            )
            return variable, Diagnostics(warnings=(warning,))
        variable = replace(variable, is_computed=bool(is_invalid.any()))
    warning = (
        f"Its attribute {key} is not applied, since its values may no longer be those that this was written for. "
        "If the range holds, hide the values outside it with where. Then drop the attribute."
    )
    return variable, Diagnostics(warnings=(warning,) if variable.is_computed else ())


def _with_one_band_dimension(data: Any, axes: Axes) -> tuple[Any, Axes]:
    """A Dask array as `Chunks` needs it."""
    if sum(axes.size(dim) > 1 for dim in axes.others) < 2:
        return data, axes
    order = [axes.dims.index(dim) for dim in (*axes.others, axes.y, axes.x)]
    shape = axes.band_count, axes.size(axes.y), axes.size(axes.x)
    merged = data.transpose(order).reshape(shape, merge_chunks=False)
    return merged, replace(axes, dims=(axes.others[0], axes.y, axes.x), shape=shape)
