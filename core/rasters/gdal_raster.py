"""A raster file: its grid, its bands, and GDAL handles for the threads that read it."""

from __future__ import annotations

import html
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Union

from osgeo import gdal

from ..earth.crs import as_reference, as_text
from ..earth.grid import Grid, Window
from ..earth.transformation import Operation
from ..errors import TerraburnError
from ..guard import close, guarded, reading
from ..parsing import Interval, absolute, file_name, whole_number
from .band import Band, Cells

_PICTURE_SERVICES = ("WMS", "WMTS")
_FIRST_SOUND_GTI = 3_110_400  # Earlier GDALs leave out sources of a tile index from some windows, without an error.


@dataclass(frozen=True)
class Layer:
    """A raster's path, and what a host such as QGIS knows about it beyond the file."""

    path: str
    name: str = ""
    crs: str = ""
    nodata_ranges: tuple[tuple[int, Interval], ...] = ()  # Band number and interval, in real units.
    bands_ignoring_nodata: tuple[int, ...] = ()
    is_temporary: bool = False
    made_from: tuple[str, ...] = ()  # The files behind a temporary one, which are inputs too.
    operation: Operation | None = None  # From its CRS to that of the job's grid.


RasterInput = Union[str, "os.PathLike[str]", Layer]


class Raster:
    """Picklable: a copy opens its own handles."""

    def __init__(self, given: RasterInput, band: int | None = None, nodata: float | None = None) -> None:
        """Open one band, or all of them. `nodata` is one more missing value."""
        self.layer = given if isinstance(given, Layer) else Layer(file_name("A raster", given))
        self.path = absolute(self.layer.path)
        self.name = self.layer.name or _stem(self.path)
        self._idle: dict[int | None, list[gdal.Dataset]] = {}  # By thread; under None, for any thread.
        self.driver = ""
        with self.handle() as dataset:
            self.driver = dataset.GetDriver().ShortName
            self._refuse_unsuitable(dataset, band)
            crs = self.layer.crs or as_text(dataset.GetSpatialRef()) or _implied_crs(dataset)
            self.grid = Grid(dataset.RasterYSize, dataset.RasterXSize, dataset.GetGeoTransform(), crs)
            self.bands: list[Band] = []
            for number in range(1, dataset.RasterCount + 1) if band is None else [int(band)]:
                ranges = [interval for owner, interval in self.layer.nodata_ranges if owner == number]
                ranges += [] if nodata is None else [(nodata, nodata)]
                self.bands.append(Band(dataset, number, number not in self.layer.bands_ignoring_nodata, ranges))
        self.files = self._list_files()
        if not abs(self.grid.determinant) > 0:
            raise TerraburnError(f"'{self.path}' has cells of size 0. Correct its georeferencing.")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_idle": {}, "files": set()}

    @contextmanager
    def handle(self) -> Iterator[gdal.Dataset]:
        """A dataset that no other thread is using."""
        # A VRT's handles share open files with others from the same thread, so they must stay there.
        # VRT_SHARED_SOURCE=0 is no cure: GDAL then lends any idle source of that name, even a replaced one.
        idle = self._idle.setdefault(None if self.driver == "GTiff" else threading.get_ident(), [])
        with reading(self.path):
            try:
                dataset = idle.pop()
            except IndexError:
                dataset = gdal.OpenEx(self.path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
            try:
                yield dataset
            except BaseException:
                with suppress(RuntimeError):
                    close(dataset)
                raise
            idle.append(dataset)

    def close(self) -> None:
        self._idle.clear()

    def read(self, window: Window) -> list[Cells]:
        with self.handle() as dataset:
            cells = [band.read(dataset, window.gdal) for band in self.bands]
            dataset.FlushCache()  # The block cache is the host's: leave nothing in it.
        return cells

    def is_empty(self, window: Window) -> bool:
        """Whether GDAL knows, without reading, that every cell is missing."""
        if not all(band.gaps_are_missing for band in self.bands):
            return False
        with self.handle() as dataset:
            stop = gdal.GDAL_DATA_COVERAGE_STATUS_DATA
            return all(
                dataset.GetRasterBand(band.number).GetDataCoverageStatus(*window.gdal, stop)[0]
                == gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY
                for band in self.bands
            )

    def _list_files(self) -> set[str]:
        """Every file that reading may touch, through VRTs at any depth."""
        with self.handle() as dataset:
            found = {self.path, *self.layer.made_from, *(dataset.GetFileList() or [])}
            unvisited, seen = {self.path} if self.driver == "VRT" else set(), set()
            while unvisited:
                seen.add(path := unvisited.pop())
                sources = _vrt_sources(path)
                unvisited |= {source for source, driver in sources.items() if driver == "VRT"} - seen
                found.update(sources)
        return found

    def _refuse_unsuitable(self, dataset: gdal.Dataset, band: int | None) -> None:
        if self.driver in _PICTURE_SERVICES:
            raise picture_service_error(self.name)
        if self.driver == "GTI" and int(gdal.VersionInfo()) < _FIRST_SOUND_GTI:
            raise TerraburnError(
                f"'{self.path}' is a GTI tile index, which GDAL before 3.11.4 reads with gaps. "
                "Build a virtual raster (VRT) of its tiles instead."
            )
        if dataset.RasterCount == 0:
            parts = ", ".join(name for name, _ in dataset.GetSubDatasets()[:10])
            raise TerraburnError(f"'{self.path}' has no bands of its own. Name one of its subdatasets: {parts}")
        if band is not None:
            whole_number(f"The band of '{self.name}'", band, 1, dataset.RasterCount)
        with guarded(f"read '{self.path}'"):
            if dataset.GetGeoTransform(can_return_null=True) is None and dataset.GetGCPCount():
                raise TerraburnError(f"'{self.path}' is placed by control points, not on a grid. Warp it first.")


def picture_service_error(name: str) -> TerraburnError:
    return TerraburnError(
        f"'{name}' is a web map service (WMS, WMTS or XYZ): it serves pictures, not cell values on a fixed grid. "
        "Download the data as a raster file."
    )


def _implied_crs(dataset: gdal.Dataset) -> str:
    """By the CF conventions, a netCDF variable on latitude and longitude needs no grid mapping. ERA5 has none."""
    if dataset.GetDriver().ShortName != "netCDF" or dataset.GetGeoTransform(can_return_null=True) is None:
        return ""
    # GDAL lists the attributes of the variable and of its axes.
    units = [text.strip().lower() for key, text in dataset.GetMetadata().items() if key.endswith("#units")]
    has_longitude = any(re.fullmatch("degrees?_?e(ast)?", unit) for unit in units)
    has_latitude = any(re.fullmatch("degrees?_?n(orth)?", unit) for unit in units)
    return as_text(as_reference("EPSG:4326")) if has_longitude and has_latitude else ""


def _vrt_sources(path: str) -> dict[str, str]:
    """A VRT's local source files and their drivers. GDAL would report a lost one late, and without its name."""
    with gdal.Open(path) as dataset:
        text = (dataset.GetMetadata("xml:VRT") or [""])[0]
    sources = {}
    for attributes, name in set(re.findall(r"<Source(?:Filename|Dataset)([^>]*)>([^<]+)<", text)):
        name = html.unescape(name)
        source = os.path.join(os.path.dirname(path), name) if 'relativeToVRT="1"' in attributes else name
        if ":" not in name[2:] and not name.startswith("/vsi") and "VRTRawRasterBand" not in text:
            driver = gdal.IdentifyDriverEx(source, gdal.OF_RASTER, sibling_files=[os.path.basename(source)])
            # Formats that need a second file are only known by opening them.
            sources[source] = (driver or gdal.Open(source).GetDriver()).ShortName
    return sources


def _stem(path: str) -> str:
    subdataset = re.fullmatch(r'\w+:".+":(.+)', path)
    return PurePath(subdataset[1]).name if subdataset else PurePath(path).stem
