"""What a burned DEM looks like on disk: format, creation options and everything kept from the input."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Union

import numpy as np
from osgeo import gdal

from ..earth.crs import as_reference
from ..earth.grid import NO_TRANSFORM, Window
from ..errors import TerraburnError
from ..guard import guarded
from ..parsing import Number
from ..rasters.band import gdal_type
from ..rasters.gdal_raster import Raster
from ..rasters.valueset import fit

CreationOptions = Union[str, Iterable[str], Mapping[str, object], None]

_FAST_LOSSLESS = {
    "NONE": {},
    "LZW": {},
    "PACKBITS": {},
    "DEFLATE": {"ZLEVEL": "1"},
    "ZSTD": {"ZSTD_LEVEL": "1"},
    "LZMA": {"LZMA_PRESET": "1"},
    "LERC": {},
    "LERC_DEFLATE": {"ZLEVEL": "1"},
    "LERC_ZSTD": {"ZSTD_LEVEL": "1"},
}
# Endings that GDAL gives to several drivers, or to none.
_DRIVER_FOR = {(".cog", ".cog.tif", ".cog.tiff"): "COG", (".tif", ".tiff"): "GTiff", (".zarr",): "Zarr"}


class RasterFormat:
    def __init__(self, dem: Raster, path: Path, data_type: str, nodata: float | None, given: CreationOptions) -> None:
        self.dem, self.band = dem, dem.bands[0]
        self.options = _parse_options(given)
        self.driver = _driver(path, self.options.pop("FORMAT", None))
        self.dtype = self.band.dtype if data_type == "same" else np.dtype(data_type)
        self.nodata = self._nodata(nodata)
        with dem.handle() as dataset:
            structure = dataset.GetMetadata("IMAGE_STRUCTURE") if dem.driver == "GTiff" else {"COMPRESSION": "?"}
            # Other formats' metadata describes their own structure.
            kept = dataset.GetMetadata().items()
            self.metadata = {key: text for key, text in kept if dem.driver == "GTiff" or key == "AREA_OR_POINT"}
        codec, predictor = structure.get("COMPRESSION", "NONE"), structure.get("PREDICTOR")
        if codec not in _FAST_LOSSLESS:
            codec, predictor = "DEFLATE", "3" if self.dtype.kind == "f" else "2"
        self.codec = {"COMPRESS": codec, **_FAST_LOSSLESS[codec]}
        if predictor and predictor != "1":
            self.codec["PREDICTOR"] = predictor if self.dtype == self.band.dtype else "3"

    def geotiff_options(self, block_shape: tuple[int, int], own: bool) -> dict[str, str]:
        """The defaults, under the user's options unless the file is one of our `own` intermediates."""
        given = {} if own else self.options
        options = {"TILED": "YES", "BIGTIFF": "IF_SAFER", **({} if "COMPRESS" in given else self.codec)}
        if given.get("TILED", "YES").upper() in ("YES", "TRUE", "ON", "1"):
            options |= {"BLOCKYSIZE": str(block_shape[0]), "BLOCKXSIZE": str(block_shape[1])}
        return options | given

    def create(self, driver: str, path: str, window: Window, options: Mapping[str, str]) -> gdal.Dataset:
        """An empty dataset for a window of the grid, described as the DEM is."""
        dataset = gdal.GetDriverByName(driver).Create(
            path, window.width, window.height, 1, gdal_type(self.dtype), as_list(options)
        )
        grid = self.dem.grid
        dataset.SetMetadata(self.metadata)
        if grid.transform != NO_TRANSFORM:
            (x, y), (_, a, b, _, c, d) = grid.to_map(window.left, window.top), grid.transform
            dataset.SetGeoTransform((x, a, b, y, c, d))
        if grid.crs:
            dataset.SetSpatialRef(as_reference(grid.crs))
        band = dataset.GetRasterBand(1)
        if self.nodata is not None:
            band.SetNoDataValue(self.nodata)
        if self.band.is_scaled:
            band.SetScale(self.band.scale)
            band.SetOffset(self.band.offset)
        if self.band.unit:
            band.SetUnitType(self.band.unit)
        band.SetDescription(self.band.description)
        if self.band.is_masked:
            with gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "YES"):
                dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        return dataset

    def _nodata(self, further: float | None) -> Number | None:
        nodata = self.band.nodata
        if nodata is None and further is not None:
            held = fit(self.band.stored_interval((further, further)), self.band.dtype)
            if held is None:
                raise TerraburnError(
                    f"NODATA is {further:g}, which a DEM of type {self.band.dtype} cannot hold. "
                    "Give the value that its missing cells have."
                )
            nodata = held[0]
        if nodata is None or self.dtype.kind != "f" or not math.isfinite(nodata):
            return nodata
        largest = float(np.finfo(self.dtype).max)
        return float(self.dtype.type(max(-largest, min(largest, nodata))))


def write_cells(dataset: gdal.Dataset, top: int, left: int, stored: np.ndarray, masked: np.ndarray | None) -> None:
    band = dataset.GetRasterBand(1)
    band.WriteArray(stored, left, top)
    if band.GetMaskFlags() == gdal.GMF_PER_DATASET:
        valid = np.ones(stored.shape, bool) if masked is None else ~masked
        band.GetMaskBand().WriteArray(valid * np.uint8(255), left, top)


def as_list(options: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]


def _parse_options(given: CreationOptions) -> dict[str, str]:
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    if isinstance(given, str):
        given = re.split(r"\||[,;\s]+(?=\w+\s*=)", re.sub(r"(^|\s)-co\s", " ", given.rstrip(",; ")))
    options = {}
    for item in filter(str.strip, given or []):
        key, equals, value = item.partition("=")
        if not equals:
            raise TerraburnError(f"CREATION_OPTIONS: cannot read '{item}'. Write them like COMPRESS=ZSTD|PREDICTOR=2.")
        options[key.strip().upper()] = value.strip()
    return options


def _driver(path: Path, named: str | None) -> str:
    name = path.name.lower()
    named = named or next((driver for endings, driver in _DRIVER_FOR.items() if name.endswith(endings)), None)
    driver = writable_driver(path, gdal.DCAP_RASTER, named)
    if driver is None:
        what = f"a raster format named '{named}'" if named else f"rasters that end in '{path.suffix}'"
        raise TerraburnError(f"OUTPUT: GDAL cannot write {what}. Use .tif, .cog.tif or .vrt, for example.")
    return driver


def writable_driver(path: Path, capability: str, named: str | None = None) -> str | None:
    """The driver with that name, or else the first for the path's extension, if it can write."""
    with guarded("list GDAL's formats"):
        for driver in map(gdal.GetDriver, range(gdal.GetDriverCount())):
            extensions = (driver.GetMetadataItem(gdal.DMD_EXTENSIONS) or "").split()
            matches = driver.ShortName.lower() == named.lower() if named else path.suffix[1:].lower() in extensions
            can_write = driver.GetMetadataItem(gdal.DCAP_CREATE) or driver.GetMetadataItem(gdal.DCAP_CREATECOPY)
            if matches and can_write and driver.GetMetadataItem(capability):
                return str(driver.ShortName)
    return None
