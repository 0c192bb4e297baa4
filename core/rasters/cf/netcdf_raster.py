"""A variable of a netCDF, Zarr or HDF5 file as a `RasterSource`.

GDAL's classic drivers guess the axes from their order, prefer a stale transform to the coordinates, and know one
missing value. So they only find the variable, and it is read as it is stored.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from weakref import WeakKeyDictionary

import numpy as np
from osgeo import gdal

from ...gdal_utils import reading
from ...geo.grid import NO_TRANSFORM, Grid, Window
from ...parallel import in_parallel
from .. import gdal_band, huge_blocks
from ..align import Placement
from ..band import Band, Cells
from ..gdal_file import GdalRaster
from ..handles import HandlePool
from ..huge_blocks import HugeBlock, Unpacker
from ..source import (
    Block,
    Category,
    Diagnostics,
    LayerDescription,
    RasterFile,
    diagnostics_of_bands,
    numbers_to_open,
    warned_by_gdal,
)
from .axes import Axes, axes_of, bands_of, categories_of
from .deflated_chunks import DeflatedChunk
from .grid import grid_of, with_true_coordinates
from .multidimensional import KIND, Location, full_name, open_array, read_array, variable_in
from .variable import RANGE_KEYS, Variable

SMALLEST_CACHE_BYTES = 2**24  # Of decoded chunks, in any release of the netCDF library.
_LEAST_DECODED_BYTES = 2**16  # The library is quicker than a call from Python for a smaller chunk.
# All handles of a file share that cache, so threads that took turns slab by slab would push out each other's chunks.
# The lock costs nothing, since GDAL lets only one thread into the library anyway.
_NETCDF_LOCK = threading.Lock()
_arrays: WeakKeyDictionary[gdal.Dataset, gdal.MDArray] = WeakKeyDictionary()  # Opening one anew empties its cache.


class CfRaster:
    """Shows the variable upright, however it is stored."""

    def __init__(
        self,
        classic: GdalRaster,
        location: Location,
        layer: LayerDescription,
        band: int | None,
        nodata: float | None,
        fills_are_missing: bool,
        keeps_open: bool = True,
    ) -> None:
        """`classic` is the variable as GDAL's classic driver shows it, and as QGIS draws it."""
        self._classic = classic
        self.name, self.operation, self.files = classic.name, classic.operation, classic.files
        self._address, self._is_netcdf = location.file, location.driver == "netCDF"
        self._handles = HandlePool(location.file, KIND, keeps_open)
        self._handles.may_change_threads = True
        self._unpacker = Unpacker(location.file, KIND)
        with location.file.opening() as warnings, location.file.open(KIND) as file:
            self._variable_name = full_name(file, location.name)
            variable = self._as_meant(variable_in(file, location._replace(name=self._variable_name)))
            self._axes, self.grid, on_grid = self._placed(variable, layer.crs)
            self.band_count = 1 if location.indexes else self._axes.band_count
            numbers = numbers_to_open(self.name, band, self.band_count)
            if location.indexes:
                numbers = [1 + sum(at * self._axes.step(dim) for at, dim in zip(location.indexes, self._axes.others))]
            self.bands: Sequence[Band] = bands_of(variable, self._axes, numbers, nodata, fills_are_missing)
            self._categories = categories_of(variable)
            array = open_array(file, self._variable_name)
            self._chunk, self._chunk_bytes = self._chunk_of(array)
            depths = [side for dim, side in zip(self._axes.dims, array.GetBlockSize()) if dim in self._axes.others]
            is_hdf5 = not location.store and all(array.GetBlockSize()) and self._chunk_bytes >= _LEAST_DECODED_BYTES
            self._has_chunks_of_one_map = is_hdf5 and math.prod(depths) == 1
            del array  # It would keep the file open.
        self._stored_axes = replace(self._axes, flipped=frozenset())
        self._is_huge = math.prod(self._chunk.shape) > huge_blocks.HUGE_CELLS
        self.block = Block(1, 1, self._chunk.bands) if self._is_huge else self._chunk
        if self.band_count == classic.band_count:  # Or else the layer's numbers are those of other bands.
            self.bands = [layer.applied_to(one) for one in self.bands]
        self.diagnostics = warned_by_gdal(warnings) + on_grid + diagnostics_of_bands(self.bands)
        is_shown_as_read = self._is_shown_as_read(variable)
        self.file: RasterFile | None = classic.file and replace(classic.file, is_shown_as_read=is_shown_as_read)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "files": ()}  # Only planning needs them.

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        bands = [self.bands[place] for place in places]
        layers = sorted({band.number - 1 for band in bands})
        cube = np.empty((len(layers), *window.shape), bands[0].dtype)
        down, across = (-1 if dim in self._axes.flipped else 1 for dim in (self._axes.y, self._axes.x))
        as_stored = cube[:, ::down, ::across]
        if self._is_huge:
            self._fill_from_huge_chunks(as_stored, layers, self._axes.stored(window))
        elif not self._filled_in_parallel(as_stored, layers, self._axes.stored(window)):
            with self._handles.one() as dataset:
                self._fill(as_stored, dataset, layers, self._axes.stored(window))
        stored = dict(zip(layers, cube))
        return [band.cells(stored[band.number - 1]) for band in bands]

    def is_empty(self, window: Window) -> bool:
        return False

    def categories(self, place: int = 0) -> list[Category]:
        with gdal.quiet_errors():  # Its doubts are about a grid that is not used.
            return self._categories or self._classic.categories()

    def signature(self) -> object:
        return self._classic.signature()

    def check_unchanged(self) -> None:
        self._classic.check_unchanged()

    def stop_reading(self) -> None:
        self._unpacker.stop()

    def close(self) -> None:
        self._classic.close()
        self._handles.close()
        self._unpacker.close()

    def _as_meant(self, variable: Variable) -> Variable:
        unwanted = () if self._classic.address.switch("HONOUR_VALID_RANGE", default=True) else RANGE_KEYS
        attributes = {key: value for key, value in variable.attributes.items() if key not in unwanted}
        return with_true_coordinates(replace(variable, name=self.name, attributes=attributes))

    def _placed(self, variable: Variable, assigned_crs: str) -> tuple[Axes, Grid, Diagnostics]:
        axes, shown = axes_of(variable), self._classic.grid
        grid, diagnostics = grid_of(variable, axes, assigned_crs, shown.crs)
        if grid.transform == NO_TRANSFORM and shown.transform != NO_TRANSFORM:
            # A side file places it as GDAL shows it, which is with the last row of netCDF on top.
            grid = replace(shown, height=grid.height, width=grid.width)
            axes = replace(axes, flipped=frozenset([axes.y] if self._is_netcdf else []))
        return axes, grid, diagnostics

    def _chunk_of(self, array: gdal.MDArray) -> tuple[Block, int]:
        """And its bytes."""
        axes, sides = self._axes, array.GetBlockSize()
        if not all(sides):  # It is stored in one piece, and any line of it is cheap to read.
            sides = [1] * (len(sides) - 1) + [axes.shape[-1]]
        height, width = (min(sides[axes.dims.index(dim)], axes.size(dim)) for dim in (axes.y, axes.x))
        bands = axes.bands_per_chunk(sides) if len(self.bands) > 1 else 1
        return Block(height, width, bands), math.prod(sides) * array.GetDataType().GetSize()

    def _fill(self, cube: np.ndarray, dataset: gdal.Dataset, layers: Sequence[int], window: Window) -> None:
        """Read rising layers, with rows and columns as they are stored. Each chunk is decoded once."""
        array = self._array_in(dataset)
        chunks_per_piece = max(gdal_band.PIECE_BYTES // self._chunk_bytes, 1)
        pieces = list(gdal_band.pieces_of(window, self._chunk, chunks_per_piece))
        place_of = {layer: place for place, layer in enumerate(layers)}
        for sharing in self._sharing_chunks(layers):
            slabs = list(self._axes.slabs(sharing))
            turn = _NETCDF_LOCK if self._is_netcdf and len(slabs) > 1 else nullcontext()
            for piece in pieces:
                rows, columns = piece.slices_in(window)
                with turn, self._address.reading_chunks():
                    for slab in slabs:
                        cells = read_array(array, self._stored_axes.index(slab, piece))
                        first = place_of[slab.start]
                        cube[first : first + len(slab), rows, columns] = self._stored_axes.upright(cells)

    def _filled_in_parallel(self, cube: np.ndarray, layers: Sequence[int], window: Window) -> bool:
        """As `_fill`, without the library. Returns whether that could be done.

        A deeper chunk is left to the library, since only that knows where a variable ends that is still being written.
        """
        chunks = list(window.snapped(self._chunk.shape).blocks(self._chunk.shape))
        is_small_part = len(chunks) * math.prod(self._chunk.shape) > 4 * math.prod(window.shape)
        may_be_cached = is_small_part and len(chunks) * len(layers) * self._chunk_bytes < SMALLEST_CACHE_BYTES
        if not self._has_chunks_of_one_map or may_be_cached:
            return False
        pieces = []
        with self._handles.one() as dataset:
            for (cells, layer), chunk in product(zip(cube, layers), chunks):
                corner = [part.start for part in self._stored_axes.index(range(layer, layer + 1), chunk)]
                if not (deflated := DeflatedChunk.holding(self._array_in(dataset), corner)):
                    return False
                pieces.append((deflated, chunk, cells))

        def fill(piece: tuple[DeflatedChunk, Window, np.ndarray]) -> bool:
            deflated, chunk, cells = piece
            part, decoded = chunk.overlap(window) or chunk, deflated.decoded()
            if decoded is not None:
                cells[part.slices_in(window)] = self._stored_axes.upright(decoded)[0][part.slices_in(chunk)]
            return decoded is not None

        with reading(str(self._address)):
            return all(in_parallel(fill, pieces))

    def _array_in(self, dataset: gdal.Dataset) -> gdal.MDArray:
        if dataset not in _arrays:
            # Tiles are counted from the top, so in a file that is stored bottom-up they straddle two chunks.
            needed = 2 * self._chunk_bytes
            needs_more = self._is_netcdf and needed > SMALLEST_CACHE_BYTES and not self._is_huge
            options = [f"RAW_DATA_CHUNK_CACHE_SIZE={needed}"] if needs_more else []
            _arrays[dataset] = open_array(dataset, self._variable_name, options)
        return _arrays[dataset]

    def _sharing_chunks(self, layers: Sequence[int]) -> list[tuple[int, ...]]:
        return [tuple(sharing) for _, sharing in groupby(layers, key=lambda layer: layer // self._chunk.bands)]

    def _fill_from_huge_chunks(self, cube: np.ndarray, layers: Sequence[int], window: Window) -> None:
        cells_of = dict(zip(layers, cube))
        for sharing in self._sharing_chunks([band.number - 1 for band in self.bands]):
            wanted = {index: cells_of[layer] for index, layer in enumerate(sharing) if layer in cells_of}
            for uncut in window.snapped(self._chunk.shape).blocks(self._chunk.shape) if wanted else ():
                chunk, piece = uncut.overlap(self.grid.window) or uncut, uncut.overlap(window) or uncut
                targets = {index: cells[piece.slices_in(window)] for index, cells in wanted.items()}
                decode = partial(self._decode, sharing)
                self._unpacker.copy(HugeBlock(chunk, is_sequential=False), sharing, decode, piece, targets)

    def _decode(self, layers: Sequence[int], dataset: gdal.Dataset, window: Window) -> list[np.ndarray]:
        cube = np.empty((len(layers), *window.shape), self.bands[0].dtype)
        self._fill(cube, dataset, layers, window)
        return list(cube)

    def _is_shown_as_read(self, variable: Variable) -> bool:
        """Whether the classic driver gives the same stored values in the same places."""
        theirs, ours = self._classic.bands[0], self.bands[0]
        grid = self._classic.grid
        if "_Unsigned" in variable.attributes and not variable.is_bottom_up:
            return False  # It fails to read some bytes that only this attribute makes unsigned, unless it wrote them.
        if self._axes.dims[-2:] != (self._axes.y, self._axes.x) or self.band_count != self._classic.band_count:
            return False
        if (grid.window, theirs.dtype, str(theirs.nodata)) != (self.grid.window, ours.dtype, str(ours.nodata)):
            return False
        if NO_TRANSFORM in (grid.transform, self.grid.transform):
            return False  # Nothing then tells if it turns the rows over.
        return Placement(replace(grid, crs=""), replace(self.grid, crs="")).window_offset() == (0, 0)
