"""A file or a URL that GDAL opens by its name, as a `RasterSource`."""

from __future__ import annotations

import copy
import math
import os
import posixpath
import sys
from collections.abc import Collection, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..geo.crs import as_text
from ..geo.grid import Grid, Window
from ..parallel import in_parallel
from ..parsing import file_name
from ..paths_and_urls import Address
from ..remote import is_file_on_a_server, is_remote
from ..waiting import side_by_side
from .band import Band, Cells, buffer_type
from .categories import may_have_categories, read_categories
from .cf.multidimensional import locate, shows_a_variable
from .cf.zarr_store import as_store, refuse_signed_store
from .file_changes import FileSnapshot, refuse_changed_dem
from .gdal_band import GdalBand, block_of, read_stored, read_uncached
from .handles import HandlePool
from .huge_blocks import Decode, HugeBlock, HugeBlocks, Unpacker, split_by_blocks
from .nodata import either
from .source import (
    Block,
    Category,
    LayerDescription,
    RasterFile,
    diagnostics_of_bands,
    numbers_to_open,
    picture_service_error,
    warned_by_gdal,
)
from .vrt import files_behind, parts_of

_PICTURE_SERVICES = ("WMS", "WMTS")
_FIRST_SOUND_GTI = 3_110_400  # Earlier GDALs leave out sources of a tile index from some windows, without an error.
_MOST_GAPLESS_CELLS = 2**28  # To tell if a larger window of a mosaic has data all over, GDAL may take long.
_CELLS_AT_ONCE = 2**20  # That one thread reads of bands which have blocks of their own.


class GdalRaster:
    """Keeps a GDAL handle for each thread that is reading. A pickled copy opens its own."""

    @staticmethod
    def accepts(given: object) -> bool:
        return isinstance(given, (str, os.PathLike, LayerDescription, Address))

    def __init__(
        self,
        given: object,
        band: int | None = None,
        nodata: float | None = None,
        fills_are_missing: bool = False,
        keeps_open: bool = True,
    ) -> None:
        """Without `keeps_open`, each read opens the file anew."""
        layer = given if isinstance(given, LayerDescription) else LayerDescription("")
        self.address, self._snapshot = _located(given)
        self._handles = HandlePool(self.address, keeps_open=keeps_open)
        self._unpacker = Unpacker(self.address)
        # The last window that had data all over. A search asks for its parts next, and GDAL need not answer for those.
        self._gapless = Window(0, 0, 0, 0)
        self.name = _name_of(layer, self.address)
        self.operation = layer.operation
        with self.address.opening() as warnings, self.address.open(gdal.OF_RASTER) as dataset:
            self.driver = dataset.GetDriver().ShortName
            self._handles.may_change_threads = self.driver == "GTiff"
            refuse_unsuitable(dataset, self.address, self.name)
            # The bands of a variable may be others than GDAL counts. `CfRaster` has them.
            self.variable = locate(dataset, self.address) if shows_a_variable(dataset, self.address) else None
            numbers = [1] if self.variable else numbers_to_open(self.name, band, dataset.RasterCount)
            self.band_count = int(dataset.RasterCount)
            parts = parts_of(dataset)
            self.first_part = next((part.address for part in parts if part.kind.endswith("Source")), None)
            # No output can overwrite the side files on a server, and GDAL would ask for dozens.
            listed = None if self.driver == "GTiff" and is_remote(self.address.path) else dataset.GetFileList()
            own_files = {self.address.path, *(listed or []), *files_behind(parts, refuse_changed_dem)}
            refuse_changed_dem(dataset)
            self._snapshot.add(own_files)
            self.files: Collection[str] = own_files | {Address.parse(source).path for source in layer.made_from}
            self._bands = [GdalBand.of(dataset, number, layer, nodata, fills_are_missing) for number in numbers]
            self.bands: Sequence[Band] = [one.band for one in self._bands]
            self.grid = grid_of(dataset, self.address, layer.crs)
            self._may_have_categories = may_have_categories(dataset.GetRasterBand(numbers[0]), self.address.path)
            self._stored_block = block_of(dataset, self.bands)
            self._huge_blocks = HugeBlocks(dataset, self.address, parts)
            # Once a huge block is unpacked, any window of it is as cheap as any other.
            self.block = Block(1, 1, self._stored_block.bands) if self._huge_blocks.are_its_own else self._stored_block
            self.file: RasterFile | None = self._file_of(dataset, layer)
        self.diagnostics = warned_by_gdal(warnings) + diagnostics_of_bands(self.bands)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "files": ()}  # Only planning needs them.

    def for_file(self, address: Address, snapshot: FileSnapshot) -> GdalRaster:
        """The raster of a GeoTIFF that differs from this one only in its cells. Neither may have side files."""
        other = copy.copy(self)
        other.address, other.name, other.files, other._snapshot = address, address.stem, {address.path}, snapshot
        other._handles, other._unpacker = self._handles.for_file(address), Unpacker(address)
        other.file = self.file and replace(self.file, address=address)
        return other

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        if huge_blocks := self._huge_blocks.within(window):
            return self._read_huge(window, places, huge_blocks)
        at_once = math.ceil(_CELLS_AT_ONCE / math.prod(window.shape)) if self._stored_block.bands == 1 else len(places)
        portions = [places[first : first + at_once] for first in range(0, len(places), max(at_once, 1))]
        return [cells for some in in_parallel(partial(self._read_bands, window), portions) for cells in some]

    def _read_bands(self, window: Window, places: Sequence[int]) -> list[Cells]:
        wanted = [self._bands[place] for place in places]
        with self.handle() as dataset:
            if self._stored_block.bands == 1:
                stored = [read_uncached(dataset, one.band, window) for one in wanted]
            else:
                stored = read_stored(dataset, [one.band for one in wanted], window, self._stored_block)
            masked = [one.read_masked(dataset, window) for one in wanted]
            dataset.FlushCache()  # The block cache is the host's: leave nothing in it.
        return [one.band.cells(values, hidden) for one, values, hidden in zip(wanted, stored, masked)]

    def is_empty(self, window: Window) -> bool:
        if window.overlap(self._gapless) == window or not all(one.gaps_are_missing for one in self._bands):
            return False
        with self.handle() as dataset:
            if all(one.is_gap(dataset, window) for one in self._bands):
                return True
            if math.prod(window.shape) <= _MOST_GAPLESS_CELLS and not self._bands[0].may_have_gap(dataset, window):
                self._gapless = window
        return False

    def categories(self, place: int = 0) -> list[Category]:
        if not (self._may_have_categories or place):  # Then the files of a mosaic need not be opened again.
            return []
        with self.handle() as dataset:
            dataset.GetGeoTransform()  # Until then, a GeoTIFF has not loaded the .aux.xml that holds the names.
            return read_categories(dataset.GetRasterBand(self.bands[place].number), self.address.path)

    def signature(self) -> object:
        is_made_for_each_run = self.file is not None and self.file.is_temporary
        return None if is_made_for_each_run else self._snapshot.signature()

    def check_unchanged(self) -> None:
        self._snapshot.check_unchanged()

    def stop_reading(self) -> None:
        self._unpacker.stop()

    def close(self) -> None:
        self._handles.close()
        self._unpacker.close()

    def handle(self) -> AbstractContextManager[gdal.Dataset]:
        """A dataset that no other thread is using."""
        return self._handles.one()

    def _read_huge(self, window: Window, places: Sequence[int], huge_blocks: Sequence[HugeBlock]) -> list[Cells]:
        """A window that reaches into huge blocks: from the unpacker where they lie, and from GDAL elsewhere."""

        def fill(key: Hashable, decode: Decode, targets: dict[int, np.ndarray]) -> None:
            for piece, block in split_by_blocks(window, huge_blocks):
                parts = {index: target[piece.slices_in(window)] for index, target in targets.items()}
                if block:
                    self._unpacker.copy(block, key, decode, piece, parts)
                    continue
                with self.handle() as dataset:
                    arrays = decode(dataset, piece)
                    dataset.FlushCache()
                for index, part in parts.items():
                    part[:] = arrays[index]

        def masked(place: int) -> np.ndarray | None:
            if not self.bands[place].is_masked:
                return None
            is_masked = np.empty(window.shape, bool)
            fill(("mask", place), partial(self._decode_mask, place), {0: is_masked})
            return either([is_masked])

        stored = {place: np.empty(window.shape, buffer_type(self.bands[place].dtype)) for place in places}
        sharing = self._stored_block.bands
        for first in sorted({place - place % sharing for place in places}):
            targets = {place - first: stored[place] for place in places if first <= place < first + sharing}
            fill(("bands", first), partial(self._decode_bands, first), targets)
        return [self.bands[place].cells(stored[place], masked(place)) for place in places]

    def _decode_bands(self, first_place: int, dataset: gdal.Dataset, window: Window) -> list[np.ndarray]:
        """Those that share their blocks."""
        bands = self.bands[first_place : first_place + self._stored_block.bands]
        if len(bands) == 1:
            return [read_uncached(dataset, bands[0], window)]
        return read_stored(dataset, bands, window, self._stored_block)

    def _decode_mask(self, place: int, dataset: gdal.Dataset, window: Window) -> list[np.ndarray]:
        masked = self._bands[place].read_masked(dataset, window)
        dataset.GetRasterBand(self.bands[place].number).GetMaskBand().FlushCache()
        return [np.zeros(window.shape, bool) if masked is None else masked]

    def _file_of(self, dataset: gdal.Dataset, layer: LayerDescription) -> RasterFile:
        metadata = dataset.GetMetadata()
        if self.driver != "GTiff":  # Other formats' metadata describes their own structure.
            metadata = {key: text for key, text in metadata.items() if key == "AREA_OR_POINT"}
        return RasterFile(
            self.address,
            self.driver,
            is_temporary=layer.is_temporary or self.address.path.startswith("/vsimem/"),
            has_alpha=self._bands[0].alpha is not None,
            structure=dataset.GetMetadata("IMAGE_STRUCTURE"),
            metadata=metadata,
            huge_blocks=self._huge_blocks,
        )


def address_of(given: object) -> Address:
    """As it is given, without a look at the file."""
    if isinstance(given, Address):
        return given
    address = Address.parse(given.path if isinstance(given, LayerDescription) else file_name("A raster", given))
    if address.layer_name:
        raise TerraburnError(f"|layername= picks no raster from '{address}'. Write GPKG:file:layer instead.")
    refuse_signed_store(address.path)
    return address


def _located(given: object) -> tuple[Address, FileSnapshot]:
    address = as_store(address_of(given).afresh())
    snapshot = FileSnapshot(address)
    return _with_side_files(address), snapshot


def _with_side_files(address: Address) -> Address:
    """A GeoTIFF on a server, with the files beside it that can change its cells or its place.

    GDAL would list the folder, or else ask for some forty files, one after the other. A GeoTIFF that does not place
    itself is still left to that.
    """
    is_usual = not address.open_options and gdal.GetConfigOption("GDAL_GEOREF_SOURCES") is None
    stem, ending = posixpath.splitext(address.path)
    if not is_usual or ending.lower() not in (".tif", ".tiff") or not is_file_on_a_server(address.path):
        return address
    alone = replace(address, siblings=(posixpath.basename(address.path),))
    with alone.opening(), alone.open(gdal.OF_RASTER) as dataset:
        if dataset.GetDriver().ShortName != "GTiff" or not (_has_transform(dataset) and dataset.GetSpatialRef()):
            return address
        is_cog = dataset.GetMetadataItem("LAYOUT", "IMAGE_STRUCTURE") == "COG"
    paths = [f"{address.path}.aux.xml", f"{address.path}.msk", f"{address.path}.aux", f"{stem}.aux"]
    if not (is_cog and ending.islower()):  # Side files in upper case come from programs that are older than COGs.
        paths += [f"{address.path}.MSK", f"{address.path}.AUX", f"{stem}.AUX"]
    found = compress(paths, side_by_side(partial(address.exists, path) for path in paths))
    return replace(address, siblings=(*alone.siblings, *map(posixpath.basename, found)))


def _name_of(layer: LayerDescription, address: Address) -> str:
    """QGIS may name a layer after the end of its source, whatever stands there."""
    shows_a_secret = address.hide_secrets(layer.name) != layer.name
    return layer.name if layer.name and not shows_a_secret else address.stem


def refuse_unsuitable(dataset: gdal.Dataset, address: Address, name: str) -> None:
    driver = dataset.GetDriver().ShortName
    if driver in _PICTURE_SERVICES:
        raise picture_service_error(name)
    if driver == "GTI" and int(gdal.VersionInfo()) < _FIRST_SOUND_GTI:
        raise TerraburnError(
            f"'{address}' is a GTI tile index, which GDAL before 3.11.4 reads with gaps. "
            "Build a virtual raster (VRT) of its tiles instead."
        )
    if dataset.RasterCount == 0:
        parts = ", ".join(part for part, _ in dataset.GetSubDatasets()[:10])
        raise TerraburnError(f"'{address}' has no bands of its own. Name one of its subdatasets: {parts}")
    if not _has_transform(dataset) and dataset.GetGCPCount():
        raise TerraburnError(f"'{address}' is placed by control points, not on a grid. Warp it first.")


def _has_transform(dataset: gdal.Dataset) -> bool:
    return dataset.GetGeoTransform(can_return_null=True) is not None


def grid_of(dataset: gdal.Dataset, address: Address, assigned_crs: str = "") -> Grid:
    crs = assigned_crs or as_text(dataset.GetSpatialRef())
    grid = Grid(
        dataset.RasterYSize, dataset.RasterXSize, dataset.GetGeoTransform(), sys.intern(crs)
    )  # A series has thousands.
    if not abs(grid.determinant) > 0:  # NaN fails too.
        raise TerraburnError(f"'{address}' has cells of size 0. Correct its georeferencing.")
    return grid
