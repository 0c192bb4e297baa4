"""An xarray.DataArray as a `RasterSource`: in memory, read lazily from a file, or on Dask."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from ..earth.grid import Window
from ..earth.transformation import Operation
from ..errors import TerraburnError
from ..redaction import without_secrets
from .band import Band, Cells
from .chunks import Chunks, Piece
from .source import Block, Category, RasterFile, numbers_to_open
from .stamps import stamp_of
from .variables import is_dataset
from .xarray_axes import axes_of
from .xarray_bands import bands_of, categories_of
from .xarray_grid import grid_of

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
        self._axes = axes = axes_of(array, self.name)
        self.grid = grid_of(array, axes, self.name)
        numbers = numbers_to_open(self.name, band, axes.size(axes.band))
        self.bands: Sequence[Band] = bands_of(array, axes, numbers, nodata, fills_are_missing, self.name)
        self._categories = categories_of(array, self.name)

        self.chunks: Chunks | None = None
        self._variable: Any = None
        if array.chunks is None:
            self._variable = array.variable
            sides = array.encoding.get("preferred_chunks", {})  # Those of the file that it comes from.
        else:
            self.chunks = Chunks(array.data, axes, self.grid, [number - 1 for number in numbers], self.name)
            sides = {dim: max(sizes) for dim, sizes in zip(array.dims, array.chunks)}
        height, width, depth = (
            min(int(np.max(sides.get(dim, 1))), axes.size(dim)) for dim in (axes.y, axes.x, axes.band)
        )
        self.block = Block(height, width, min(depth, len(numbers)))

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
        for _, pairs in groupby(enumerate(layers), key=lambda pair: pair[1] - pair[0]):
            neighbours = [layer for _, layer in pairs]
            span = range(neighbours[0], neighbours[-1] + 1)
            cells = self._variable[self._axes.index(span, window)].to_numpy()
            yield Piece(span, window, self._axes.upright(cells))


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
