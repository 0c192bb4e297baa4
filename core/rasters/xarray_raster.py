"""An xarray.DataArray as a `RasterSource`: in memory, read lazily from a file, or on Dask."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from ..earth.grid import Window
from ..earth.transformation import Operation
from ..errors import TerraburnError
from ..redaction import without_secrets
from .band import Band, Cells
from .cf.axes import Axes, axes_of, with_plain_lat_lon
from .cf.bands import bands_of, categories_of, remarks_on_range
from .cf.grid import grid_of
from .cf.grid_mapping import is_grid_mapping
from .cf.variable import Variable
from .chunks import Chunks, Piece
from .remarks import remarks_on_bands
from .source import Block, Category, RasterFile, numbers_to_open
from .stamps import stamp_of

if TYPE_CHECKING:
    from xarray import DataArray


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
        variable = with_plain_lat_lon(_variable_of(array, self.name))
        self._axes = axes = axes_of(variable)
        self.grid, on_grid = grid_of(variable, axes)
        numbers = numbers_to_open(self.name, band, axes.band_count)
        self.bands: Sequence[Band] = bands_of(variable, axes, numbers, nodata, fills_are_missing)
        self._categories = categories_of(variable)
        self.remarks = remarks_on_range(variable) + on_grid + remarks_on_bands(self.bands)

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

    def categories(self) -> list[Category]:
        return self._categories

    def signature(self) -> object:
        """Dask names an array after all that it is computed from, but may not notice that a file has changed."""
        if self.chunks is None:
            return None
        return self.chunks.name, self._axes, [stamp_of(path) for path in self.files]

    def check_unchanged(self) -> None:
        """An array keeps no record of changes."""

    def stop_reading(self) -> None:
        """A chunk that is being computed cannot be stopped."""

    def close(self) -> None:
        if self.chunks:
            self.chunks.close()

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
    """Decoding moves what it applies to the encoding. Arithmetic drops that, but leaves the coordinates theirs."""

    def plain(title: str, theirs: Any) -> Variable:
        dtype = theirs.dtype if isinstance(theirs.dtype, np.dtype) else np.dtype(object)  # Times in a zone, for one.
        dims = tuple(map(str, theirs.dims))
        return Variable(title, dims, theirs.shape, dtype, theirs.attrs, lambda index: theirs[index].to_numpy())

    return replace(
        plain(name, array.variable),
        coordinates={str(key): plain(str(key), one.variable) for key, one in array.coords.items()},
        applied=array.encoding,
        is_netcdf="original_shape" in array.encoding,
        is_computed="dtype" not in array.encoding and any("dtype" in one.encoding for one in array.coords.values()),
    )


def _with_one_band_dimension(data: Any, axes: Axes) -> tuple[Any, Axes]:
    """A Dask array as `Chunks` needs it."""
    if sum(axes.size(dim) > 1 for dim in axes.others) < 2:
        return data, axes
    order = [axes.dims.index(dim) for dim in (*axes.others, axes.y, axes.x)]
    shape = axes.band_count, axes.size(axes.y), axes.size(axes.x)
    merged = data.transpose(order).reshape(shape, merge_chunks=False)
    return merged, replace(axes, dims=(axes.others[0], axes.y, axes.x), shape=shape)
