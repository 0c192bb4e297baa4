"""A `gdal.Dataset` that the user has open, as a `RasterSource`."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NoReturn

from osgeo import gdal

from ..errors import TerraburnError
from ..geo.crs import Operation, as_text
from ..geo.grid import Window
from ..paths_and_urls import Address
from .band import Band, Cells
from .categories import read_categories
from .cf.multidimensional import shows_a_variable
from .file_changes import refuse_changed_dem
from .files import open_file
from .gdal_band import GdalBand, read_stored
from .gdal_file import grid_of, refuse_unsuitable
from .source import Block, Category, LayerDescription, RasterFile, RasterSource, diagnostics_of_bands, numbers_to_open
from .vrt import files_behind, parts_of

# One for all datasets, since the same may be given twice, or be the source of a VRT that is given too.
_LOCK = threading.RLock()


class GdalDataset:
    """Reads through the user's own handle, which alone knows of unsaved changes. It never closes that."""

    operation: Operation | None = None
    file: RasterFile | None = None  # Even if there is one, it may not hold what the handle shows.

    @staticmethod
    def accepts(given: object) -> bool:
        return isinstance(given, gdal.Dataset)

    def __init__(
        self,
        given: gdal.Dataset,
        band: int | None,
        nodata: float | None,
        fills_are_missing: bool,
        layer: LayerDescription,
    ) -> None:
        """`layer` has what is known of it beyond what GDAL tells."""
        self._dataset = given
        self._address = _address_of(given)
        self.name = self._address.stem
        with self._handle() as dataset:
            refuse_unsuitable(dataset, self._address, self.name)
            numbers = numbers_to_open(self.name, band, dataset.RasterCount)
            self._bands = [GdalBand.of(dataset, number, layer, nodata, fills_are_missing) for number in numbers]
            self.bands: Sequence[Band] = [one.band for one in self._bands]
            self.grid = grid_of(dataset, self._address, layer.crs)
            width, height = dataset.GetRasterBand(numbers[0]).GetBlockSize()
            self.block = Block(height, width)
            # A part of a VRT that is itself in memory has a name, but no file.
            parts = [part for part in parts_of(dataset) if os.path.exists(part.address.path)]
            behind = files_behind(parts, refuse_changed_dem)
            self.files: Collection[str] = {self._address.path, *(dataset.GetFileList() or []), *behind}
            refuse_changed_dem(dataset)
        self.diagnostics = diagnostics_of_bands(self.bands)

    def __getstate__(self) -> NoReturn:
        raise TerraburnError(
            f"'{self.name}' is an open gdal.Dataset, which cannot be sent to a Dask cluster. "
            "Save it where the workers can read it and give its path, or leave SCHEDULER empty."
        )

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        wanted = [self._bands[place] for place in places]
        with self._handle() as dataset:
            stored = read_stored(dataset, [one.band for one in wanted], window, self.block)
            masked = [one.read_masked(dataset, window) for one in wanted]
        return [one.band.cells(values, hidden) for one, values, hidden in zip(wanted, stored, masked)]

    def is_empty(self, window: Window) -> bool:
        return False  # To answer, GDAL would first save a GeoTIFF's changes.

    def categories(self, place: int = 0) -> list[Category]:
        with self._handle() as dataset:
            return read_categories(dataset.GetRasterBand(self.bands[place].number), self._address.path)

    def signature(self) -> object:
        return None

    def check_unchanged(self) -> None:
        """Its file tells nothing, since GDAL may save earlier changes to that at any time."""

    def stop_reading(self) -> None:
        """No read takes longer than GDAL's own."""

    def close(self) -> None:
        """The dataset is the user's."""

    @contextmanager
    def _handle(self) -> Iterator[gdal.Dataset]:
        with _LOCK, self._address.reading():
            _description(self._dataset)
            yield self._dataset


def open_dataset(given: gdal.Dataset, band: int | None, nodata: float | None, fills_are_missing: bool) -> RasterSource:
    """A variable of a file is read by its name instead, if the dataset shows it otherwise than the conventions say."""
    address, layer = _address_of(given), LayerDescription("")
    with _LOCK, address.reading():
        is_variable = shows_a_variable(given, address) and given.RasterCount and given.GetFileList()
    if is_variable:
        with closing(open_file(address, None, nodata, fills_are_missing)) as named:
            if not (named.file and named.file.is_shown_as_read) or named.bands[0].invalid or named.diagnostics.unplaced:
                return open_file(address, band, nodata, fills_are_missing)
        with _LOCK, address.reading(), gdal.quiet_errors(), address.open(gdal.OF_RASTER) as saved:
            has_a_new_crs = as_text(given.GetSpatialRef()) != as_text(saved.GetSpatialRef())
        layer = LayerDescription(
            "", crs="" if has_a_new_crs else named.grid.crs, times=tuple(one.time for one in named.bands)
        )
    return GdalDataset(given, band, nodata, fills_are_missing, layer)


def _address_of(dataset: gdal.Dataset) -> Address:
    description = _description(dataset)
    is_a_name = description and not description.lstrip().startswith(("<", "MEM:::"))
    return Address.parse(description) if is_a_name else Address("raster")


def _description(dataset: gdal.Dataset) -> str:
    """Raises if the dataset is closed."""
    try:
        with _LOCK:
            return str(dataset.GetDescription())
    except (TypeError, ValueError) as error:
        raise TerraburnError("A gdal.Dataset has been closed. Keep it open until the run is over.") from error
