"""What an output raster looks like on disk: its driver, its creation options and the description of its band."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..gdal_utils import translating_errors
from ..geo.crs import as_reference
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..parsing import Number
from ..rasters.band import Band
from ..rasters.nodata import fit
from ..rasters.source import Block, RasterFile, RasterSource

CreationOptions = Union[str, Iterable[str], Mapping[str, object], None]

TIFF_BLOCK_STEP = 16  # The sides of a TIFF's blocks must be multiples of this.
_BLOCK_SIDE = 512
_LARGEST_KEPT_BLOCK_SIDE = 2048
# The lossless codecs, each with the options that make it fastest.
LOSSLESS_CODECS = {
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
_NO_PREDICTOR, _INTEGER_PREDICTOR, _FLOAT_PREDICTOR = "1", "2", "3"
# Endings that GDAL gives to several drivers, or to none.
_DRIVER_FOR = {(".cog", ".cog.tif", ".cog.tiff"): "COG", (".tif", ".tiff"): "GTiff", (".zarr",): "Zarr"}
_DRIVERS_WITH_NAN = ("GTiff", "COG", "VRT")  # Some others cannot have it as their nodata.
_OPTION_KEY = re.compile(r"[^\s\0\ud800-\udfff,;]+")
_UNFIT_IN_VALUE = re.compile(r"[\0\ud800-\udfff]")  # GDAL ends a value at a zero byte, and takes only UTF-8.


class Base(NamedTuple):
    """A band in a file, of which an output is a changed copy."""

    file: RasterFile
    band: Band
    block: Block


@dataclass(frozen=True)
class RasterFormat:
    """An output of one band. Unless it has a `base` or `starts_missing`, every one of its cells must be written."""

    driver: str
    grid: Grid
    band: Band
    options: Mapping[str, str] = field(default_factory=dict)  # The user's creation options.
    codec: Mapping[str, str] = field(default_factory=lambda: {"COMPRESS": "DEFLATE", "ZLEVEL": "1"})
    base: Base | None = None
    starts_missing: bool = False  # Whether a cell that is not written is to be nodata.
    may_become_float: bool = False  # Whether the user has left the type to the burn.
    taken: tuple[float, ...] = ()  # Stored values that cannot mark missing cells, since heights have them.

    @property
    def marks_missing_anew(self) -> bool:
        """Whether the missing cells have the band's nodata value or its mask, whatever they have in the original."""
        return bool(self.taken)

    @property
    def unchanged_base(self) -> Base | None:
        """The base, if the cells that are not burned are stored as they are in it."""
        return None if self.marks_missing_anew else self.base

    @staticmethod
    def like(
        source: RasterSource,
        path: Path,
        data_type: str,
        nodata: float | None,
        given: CreationOptions,
        picked: str | None = None,
    ) -> RasterFormat:
        """The format for a changed copy of a source's first band. `nodata` is the user's further missing value."""
        options = parse_options(given)
        driver = _driver("OUTPUT", path, options.pop("FORMAT", picked))
        original = source.bands[0]
        dtype = original.dtype if data_type in ("same", "auto") else np.dtype(data_type)
        band = Band(
            number=1,
            dtype=dtype,
            scale=original.scale,
            offset=original.offset,
            unit=original.unit,
            description=original.description,
            nodata_tag=_nodata_tag(original, dtype, nodata),
            also_missing=() if nodata is None else ((nodata, nodata),),
            is_masked=original.is_masked,
        )
        base = None if source.file is None else Base(source.file, original, source.block)
        return RasterFormat(
            driver, source.grid, band, options, _codec(base, dtype), base, may_become_float=data_type == "auto"
        )

    @staticmethod
    def derived(source: RasterSource, band: Band, parameter: str, path: Path, picked: str | None) -> RasterFormat:
        """The format for other values on a source's grid. NaN as the band's nodata stands for one that floats can have.

        It has DEFLATE, which all programs read, unless the source shows that the faster ZSTD will do.
        """
        driver = _driver(parameter, path, picked)
        if band.nodata_tag is not None and math.isnan(band.nodata_tag):
            band = replace(band, nodata_tag=_nodata_for_floats(driver))
        form = RasterFormat(driver, source.grid, band, starts_missing=True)
        is_zstd = source.file is not None and source.file.structure.get("COMPRESSION") == "ZSTD"
        return replace(form, codec={"COMPRESS": "ZSTD", **LOSSLESS_CODECS["ZSTD"]}) if is_zstd else form

    def with_floats(self) -> RasterFormat:
        """With the narrowest float type that holds the values of its own type."""
        dtype = np.promote_types(self.band.dtype, np.float32)
        band = replace(self.band, dtype=dtype, nodata_tag=_as_held(self.band.nodata_tag, dtype))
        return replace(self, band=band, codec=_codec(self.base, dtype))

    def with_another_nodata(self, stored: float) -> RasterFormat:
        """One in which a stored value marks no missing cell. If the usual values are all taken, it has a mask."""
        taken = (*self.taken, stored)
        dtype = self.band.dtype
        usual: list[Number] = [_nodata_for_floats(self.driver)]
        if dtype.kind != "f":
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
            usual = [lowest, highest] if lowest else [highest, lowest]
        candidates = [self.band.nodata_tag, *(_as_held(value, dtype) for value in usual)]
        nodata = next((value for value in candidates if value is not None and value not in taken), None)
        band = replace(self.band, nodata_tag=nodata, also_missing=(), is_masked=self.band.is_masked or nodata is None)
        return replace(self, band=band, taken=taken)

    def block_shape(self, tile_shape: tuple[int, int]) -> tuple[int, int]:
        """For a GeoTIFF: the base's own blocks if it has square ones, else the largest that divide the tiles."""
        if self.base and self.base.file.driver == "GTiff":
            height, width = self.base.block.shape
            if height == width and height % TIFF_BLOCK_STEP == 0 and height <= _LARGEST_KEPT_BLOCK_SIDE:
                return height, width
        return _block_side(tile_shape[0], self.grid.height), _block_side(tile_shape[1], self.grid.width)

    def geotiff_options(self, block_shape: tuple[int, int]) -> dict[str, str]:
        """The user's creation options, over our defaults."""
        options = {"TILED": "YES", "BIGTIFF": "IF_SAFER"}
        if "COMPRESS" not in self.options:
            options.update(self.codec)
        if self.options.get("TILED", "YES").upper() in ("YES", "TRUE", "ON", "1"):
            options["BLOCKYSIZE"], options["BLOCKXSIZE"] = map(str, block_shape)
        return {**options, **self.options}

    def create(self, driver: str, path: str, window: Window, options: Mapping[str, str]) -> gdal.Dataset:
        """An empty dataset for a window of the grid."""
        data_type = gdal_type(self.band.dtype)
        dataset = gdal.GetDriverByName(driver).Create(path, window.width, window.height, 1, data_type, as_list(options))
        if self.base:
            dataset.SetMetadata(dict(self.base.file.metadata))
        if self.grid.transform != NO_TRANSFORM:
            dataset.SetGeoTransform(self.grid.transform_of(window))
        if self.grid.crs:
            dataset.SetSpatialRef(as_reference(self.grid.crs))
        self._describe(dataset.GetRasterBand(1))
        if self.band.is_masked:
            with gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "YES"):
                dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        return dataset

    def _describe(self, theirs: gdal.Band) -> None:
        band = self.band
        if band.nodata_tag is not None:
            theirs.SetNoDataValue(band.nodata_tag)
        if band.is_scaled:
            theirs.SetScale(band.scale)
            theirs.SetOffset(band.offset)
        if band.unit:
            theirs.SetUnitType(band.unit)
        theirs.SetDescription(band.description)


@dataclass(frozen=True)
class PathWithDriver:
    """The name of an output, with the GDAL driver that the user has picked for it."""

    path: str
    driver: str

    def __fspath__(self) -> str:
        return self.path


def picked_driver(given: object) -> str | None:
    """Of an output as it was given."""
    return given.driver if isinstance(given, PathWithDriver) else None


def writable_driver(path: Path, capability: str, named: str | None = None) -> str | None:
    """The driver with that name, or else the first for the path's extension, if it can write."""
    with translating_errors("list GDAL's formats"):
        for driver in map(gdal.GetDriver, range(gdal.GetDriverCount())):
            matches = driver.ShortName.lower() == named.lower() if named else _has_extension(driver, path)
            can_write = driver.GetMetadataItem(gdal.DCAP_CREATE) or driver.GetMetadataItem(gdal.DCAP_CREATECOPY)
            if matches and can_write and driver.GetMetadataItem(capability):
                return str(driver.ShortName)
    return None


def parse_options(given: CreationOptions) -> dict[str, str]:
    """Creation options, in any of the ways in which people give them."""
    options = {}
    for item in _items(given):
        if isinstance(item, str) and not item.strip():
            continue
        key, equals, value = (part.strip() for part in str(item).partition("="))
        is_option = (
            isinstance(item, str) and equals and _OPTION_KEY.fullmatch(key) and not _UNFIT_IN_VALUE.search(value)
        )
        if not is_option:
            raise TerraburnError(f"CREATION_OPTIONS: cannot read {item!r}. Write them like COMPRESS=ZSTD|PREDICTOR=2.")
        options[key.upper()] = value
    return options


def as_list(options: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]


def gdal_type(dtype: np.dtype) -> int:
    return int(gdal.GetDataTypeByName("Byte" if dtype == np.uint8 else dtype.name))


def _items(given: CreationOptions) -> Iterable[object]:
    if isinstance(given, Mapping):
        return as_list(given)
    if isinstance(given, str):
        without_flags = re.sub(r"(^|\s)-co\s", " ", given.rstrip(",; "))  # As copied from a command line.
        # QGIS puts bars between options. Other separators count only before a key, since a value may hold them.
        return re.split(r"\||[,;\s]+(?=\w+\s*=)", without_flags)
    if given is None:
        return []
    return given if isinstance(given, Iterable) else [given]


def _driver(parameter: str, path: Path, named: str | None) -> str:
    name = path.name.lower()
    named = named or next((driver for endings, driver in _DRIVER_FOR.items() if name.endswith(endings)), None)
    driver = writable_driver(path, gdal.DCAP_RASTER, named)
    if driver is None:
        what = f"a raster format named '{named}'" if named else f"rasters that end in '{path.suffix}'"
        raise TerraburnError(f"{parameter}: GDAL cannot write {what}. Use .tif, .cog.tif or .vrt, for example.")
    return driver


def _has_extension(driver: gdal.Driver, path: Path) -> bool:
    extensions = (driver.GetMetadataItem(gdal.DMD_EXTENSIONS) or "").split()
    return path.name.lower().endswith(tuple(f".{extension}" for extension in extensions))  # Such as .gpkg.zip.


def _nodata_tag(original: Band, dtype: np.dtype, further: float | None) -> Number | None:
    """The original's nodata value, or else the user's, as near as the output's type holds it."""
    nodata = original.nodata
    if nodata is None and further is not None:
        held = fit(original.stored_interval((further, further)), original.dtype)
        if held is None:
            raise TerraburnError(
                f"NODATA is {further:g}, which a DEM of type {original.dtype} cannot hold. "
                "Give the value that its missing cells have."
            )
        nodata = held[0]
    return _as_held(nodata, dtype)


def _nodata_for_floats(driver: str) -> float:
    return math.nan if driver in _DRIVERS_WITH_NAN else float(np.finfo(np.float32).min)


def _as_held(nodata: Number | None, dtype: np.dtype) -> Number | None:
    if nodata is None or dtype.kind != "f" or not math.isfinite(nodata):
        return nodata
    largest = float(np.finfo(dtype).max)
    return float(dtype.type(max(-largest, min(largest, nodata))))


def _codec(base: Base | None, dtype: np.dtype) -> dict[str, str]:
    """The options for the base's own codec if it is a lossless GeoTIFF, and else for DEFLATE."""
    codec = "DEFLATE"
    predictor = _FLOAT_PREDICTOR if dtype.kind == "f" else _INTEGER_PREDICTOR
    if base and base.file.driver == "GTiff" and base.file.structure.get("COMPRESSION", "NONE") in LOSSLESS_CODECS:
        codec = base.file.structure.get("COMPRESSION", "NONE")
        predictor = base.file.structure.get("PREDICTOR", _NO_PREDICTOR)
        if predictor != _NO_PREDICTOR and dtype != base.band.dtype:
            predictor = _FLOAT_PREDICTOR  # A type changes only to a float.
    options = {"COMPRESS": codec, **LOSSLESS_CODECS[codec]}
    if predictor != _NO_PREDICTOR and dtype != np.float16:  # GDAL writes a float16 with no floating-point predictor.
        options["PREDICTOR"] = predictor
    return options


def _block_side(tile: int, whole: int) -> int:
    dividing = math.gcd(tile, _BLOCK_SIDE) if tile % TIFF_BLOCK_STEP == 0 else _BLOCK_SIDE
    spanning = math.ceil(whole / TIFF_BLOCK_STEP) * TIFF_BLOCK_STEP
    return min(dividing, spanning)
