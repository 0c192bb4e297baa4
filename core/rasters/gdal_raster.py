"""A raster that GDAL reads, as a `RasterSource`."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath

from osgeo import gdal

from ..earth.crs import as_reference, as_text
from ..earth.grid import Grid, Window
from ..errors import TerraburnError
from ..guard import close, guarded, reading
from ..parsing import absolute, file_name, whole_number
from .band import Band, Cells
from .categories import read_categories
from .gdal_band import GdalBand
from .gdal_blocks import block_of, read_stored
from .layer import Layer, picture_service_error
from .source import Category, RasterFile
from .vrt import files_behind

_PICTURE_SERVICES = ("WMS", "WMTS")
_FIRST_SOUND_GTI = 3_110_400  # Earlier GDALs leave out sources of a tile index from some windows, without an error.
_ANY_THREAD = 0  # No thread has this identifier.


class GdalRaster:
    """Keeps a GDAL handle for each thread that is reading. A pickled copy opens its own."""

    @staticmethod
    def accepts(given: object) -> bool:
        return isinstance(given, (str, os.PathLike, Layer))

    def __init__(self, given: object, band: int | None = None, nodata: float | None = None) -> None:
        layer = given if isinstance(given, Layer) else Layer(file_name("A raster", given))
        self._path = absolute(layer.path)
        self._idle: dict[int, list[gdal.Dataset]] = {}  # The handles that are not in use, by who may use them.
        self.driver = ""
        self.name = layer.name or _stem(self._path)
        self.operation = layer.operation
        with self.handle() as dataset:
            self.driver = dataset.GetDriver().ShortName
            self._refuse_unsuitable(dataset, band)
            numbers = range(1, dataset.RasterCount + 1) if band is None else [int(band)]
            self._bands = [GdalBand.of(dataset, number, layer, nodata) for number in numbers]
            self.bands: Sequence[Band] = [one.band for one in self._bands]
            self.grid = self._grid_of(dataset, layer)
            self.files: Collection[str] = self._files_of(dataset, layer)
            self.block = block_of(dataset, self.bands)
            self.file: RasterFile | None = self._file_of(dataset, layer)

    def __getstate__(self) -> dict[str, object]:
        # A mosaic has many files, and tasks need none of their names.
        return {**self.__dict__, "_idle": {}, "files": ()}

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        wanted = [self._bands[place] for place in places]
        with self.handle() as dataset:
            stored = read_stored(dataset, [one.band for one in wanted], window, self.block)
            masked = [one.read_masked(dataset, window) for one in wanted]
            dataset.FlushCache()  # The block cache is the host's: leave nothing in it.
        return [one.band.cells(values, hidden) for one, values, hidden in zip(wanted, stored, masked)]

    def is_empty(self, window: Window) -> bool:
        if not all(one.gaps_are_missing for one in self._bands):
            return False
        with self.handle() as dataset:
            return all(one.is_gap(dataset, window) for one in self._bands)

    def categories(self) -> list[Category]:
        with self.handle() as dataset:
            dataset.GetGeoTransform()  # Until then, a GeoTIFF has not loaded the .aux.xml that holds the names.
            return read_categories(dataset.GetRasterBand(self.bands[0].number), self._path)

    def close(self) -> None:
        self._idle.clear()

    @contextmanager
    def handle(self) -> Iterator[gdal.Dataset]:
        """A dataset that no other thread is using."""
        # A VRT's handles share open files with others from the same thread, so they must stay there.
        # VRT_SHARED_SOURCE=0 is no cure: GDAL then lends any idle source of that name, even a replaced one.
        user = _ANY_THREAD if self.driver == "GTiff" else threading.get_ident()
        idle = self._idle.setdefault(user, [])
        with reading(self._path):
            try:
                dataset = idle.pop()
            except IndexError:
                dataset = gdal.OpenEx(self._path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
            try:
                yield dataset
            except BaseException:
                with suppress(RuntimeError):
                    close(dataset)
                raise
            idle.append(dataset)

    def _refuse_unsuitable(self, dataset: gdal.Dataset, band: int | None) -> None:
        if self.driver in _PICTURE_SERVICES:
            raise picture_service_error(self.name)
        if self.driver == "GTI" and int(gdal.VersionInfo()) < _FIRST_SOUND_GTI:
            raise TerraburnError(
                f"'{self._path}' is a GTI tile index, which GDAL before 3.11.4 reads with gaps. "
                "Build a virtual raster (VRT) of its tiles instead."
            )
        if dataset.RasterCount == 0:
            parts = ", ".join(name for name, _ in dataset.GetSubDatasets()[:10])
            raise TerraburnError(f"'{self._path}' has no bands of its own. Name one of its subdatasets: {parts}")
        if band is not None:
            whole_number(f"The band of '{self.name}'", band, 1, dataset.RasterCount)
        with guarded(f"read '{self._path}'"):
            if not _has_transform(dataset) and dataset.GetGCPCount():
                raise TerraburnError(f"'{self._path}' is placed by control points, not on a grid. Warp it first.")

    def _grid_of(self, dataset: gdal.Dataset, layer: Layer) -> Grid:
        crs = layer.crs or as_text(dataset.GetSpatialRef()) or _implied_crs(dataset)
        grid = Grid(dataset.RasterYSize, dataset.RasterXSize, dataset.GetGeoTransform(), crs)
        if not abs(grid.determinant) > 0:  # NaN fails too.
            raise TerraburnError(f"'{self._path}' has cells of size 0. Correct its georeferencing.")
        return grid

    def _files_of(self, dataset: gdal.Dataset, layer: Layer) -> set[str]:
        files = {self._path, *layer.made_from, *(dataset.GetFileList() or [])}
        if self.driver == "VRT":
            files |= files_behind(self._path)
        return files

    def _file_of(self, dataset: gdal.Dataset, layer: Layer) -> RasterFile:
        metadata = dataset.GetMetadata()
        if self.driver != "GTiff":  # Other formats' metadata describes their own structure.
            metadata = {key: text for key, text in metadata.items() if key == "AREA_OR_POINT"}
        return RasterFile(
            self._path,
            self.driver,
            is_temporary=layer.is_temporary or self._path.startswith("/vsimem/"),
            has_alpha=self._bands[0].alpha is not None,
            structure=dataset.GetMetadata("IMAGE_STRUCTURE"),
            metadata=metadata,
        )


def _has_transform(dataset: gdal.Dataset) -> bool:
    return dataset.GetGeoTransform(can_return_null=True) is not None


def _implied_crs(dataset: gdal.Dataset) -> str:
    """By the CF conventions, a netCDF variable on latitude and longitude needs no grid mapping. ERA5 has none."""
    if dataset.GetDriver().ShortName != "netCDF" or not _has_transform(dataset):
        return ""
    # GDAL lists the attributes of the variable and of its axes.
    units = [text.strip().lower() for key, text in dataset.GetMetadata().items() if key.endswith("#units")]
    has_longitude = any(re.fullmatch("degrees?_?e(ast)?", unit) for unit in units)
    has_latitude = any(re.fullmatch("degrees?_?n(orth)?", unit) for unit in units)
    return as_text(as_reference("EPSG:4326")) if has_longitude and has_latitude else ""


def _stem(path: str) -> str:
    """A file's name without its ending, or the variable's name in a subdataset like NETCDF:"era5.nc":t2m."""
    subdataset = re.fullmatch(r'\w+:".+":(.+)', path)
    return PurePath(subdataset[1]).name if subdataset else PurePath(path).stem
