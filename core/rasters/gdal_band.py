"""The bands of a GDAL dataset: their description, times, class names and blocks, and reading their cells."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..gdal_utils import reading
from ..geo.grid import Window
from ..parameters import Number
from .band import Band, buffer_type, either, fit
from .cf.times import Label, Position, moment_of, position_of
from .cf.variable import outside_valid_range, true_scale, with_invalid
from .source import Block, Category
from .vrt import parts_of, rasters_on_disk

if TYPE_CHECKING:
    from .source import Layer


## Where a band of a GDAL dataset lies in time and along other axes, by the tags that GDAL gives it.


_DIMENSION = "NETCDF_DIM_"  # GDAL's tag of a band's coordinate, which other formats keep when they are translated.
_FLOAT32_DEFINITION = ",5}"  # How GDAL's description of a float32 dimension ends.


def tagged_position(dataset: gdal.Dataset, number: int) -> Position:
    tags = dataset.GetRasterBand(number).GetMetadata() or {}
    if grib_time := tags.get("GRIB_VALID_TIME"):
        seconds = _number(grib_time.removesuffix("sec UTC"))
        moment = moment_of(seconds, "seconds since 1970-01-01")
        return Position(moment.as_datetime() if moment else None, "")
    dimensions = {key.removeprefix(_DIMENSION): text for key, text in tags.items() if key.startswith(_DIMENSION)}
    return position_of({name: _label(dataset, name, text) for name, text in dimensions.items()})


def _label(dataset: gdal.Dataset, name: str, text: str) -> Label:
    def attribute(key: str) -> str:
        return dataset.GetMetadataItem(f"{name}#{key}") or ""

    stored = _number(text)
    if (dataset.GetMetadataItem(f"{_DIMENSION}{name}_DEF") or "").endswith(_FLOAT32_DEFINITION):
        stored = float(np.float32(stored))  # GDAL prints only enough digits to tell it from its neighbours.
    value = stored * _number(attribute("scale_factor") or "1") + _number(attribute("add_offset") or "0")
    moment = moment_of(value, attribute("units"), attribute("calendar"))
    return Label(moment, f"{name}={text}", attribute("standard_name"), not value)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


## The names that a GDAL raster gives to its classes.


_ARCGIS_TABLE = ".vat.dbf"


def read_categories(band: gdal.Band, path: str) -> list[Category]:
    """From the band's category names, else its attribute table, else an ArcGIS table beside the file."""
    table = path + _ARCGIS_TABLE
    with gdal.config_option("SHAPE_ENCODING", _encoding_of(table)):  # QGIS turns the decoding off for the process.
        categories = _from_names(band) or _from_table(band.GetDefaultRAT()) or _from_dbf(table)
    named = [category for category in categories if category.name]
    try:
        "".join(category.name for category in named).encode()
    except (TypeError, UnicodeError):  # GDAL hands over bytes, or escapes them, where it cannot decode them.
        raise TerraburnError(
            f"The names of the classes of '{os.path.basename(path.partition('?')[0])}' are not UTF-8. If they are in a "
            ".vat.dbf file, write its encoding, such as CP1251, in a .vat.cpg file beside it. If they are in an "
            ".aux.xml file, save that as UTF-8."
        ) from None
    return sorted(named)


def may_have_categories(band: gdal.Band, path: str) -> bool:
    return bool(band.GetCategoryNames() or band.GetDefaultRAT() or os.path.exists(path + _ARCGIS_TABLE))


def _encoding_of(table: str) -> str:
    """As its .cpg file or its header states it."""
    if not os.path.exists(table):
        return ""
    with reading(table), gdal.OpenEx(table, gdal.OF_VECTOR) as dataset:
        stated = dataset.GetLayer().GetMetadata("SHAPEFILE")
    return str(stated.get("ENCODING_FROM_CPG") or stated.get("ENCODING_FROM_LDID", ""))


def _from_names(band: gdal.Band) -> list[Category]:
    return [Category(value, value, name) for value, name in enumerate(band.GetCategoryNames() or [])]


def _from_table(table: gdal.RasterAttributeTable | None) -> list[Category]:
    if table is None:
        return []
    columns = range(table.GetColumnCount())
    text_columns = [column for column in columns if table.GetTypeOfCol(column) == gdal.GFT_String]
    if not text_columns:
        return []
    by_usage = {table.GetUsageOfCol(column): column for column in reversed(columns)}  # The first of a usage counts.
    by_title = {table.GetNameOfCol(column).lower(): column for column in columns}

    name_column = by_usage.get(gdal.GFU_Name)
    if name_column not in text_columns:
        name_column = text_columns[0]
    value_column = by_usage.get(gdal.GFU_MinMax, by_title.get("value"))
    low_column = by_usage.get(gdal.GFU_Min, value_column)
    high_column = by_usage.get(gdal.GFU_Max, value_column)
    return [
        Category(
            _value(table, row, low_column), _value(table, row, high_column), table.GetValueAsString(row, name_column)
        )
        for row in range(table.GetRowCount())
    ]


def _value(table: gdal.RasterAttributeTable, row: int, column: int | None) -> float:
    """Without a column for it, a row's value follows from its position."""
    if column is not None:
        return float(table.GetValueAsDouble(row, column))
    is_binned, first, step = table.GetLinearBinning()
    return float(first + row * step) if is_binned else float(row)


def _from_dbf(path: str) -> list[Category]:
    """GDAL reads these as attribute tables itself only from 3.11 on."""
    if not os.path.exists(path):
        return []
    categories = []
    with reading(path):
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR)
        for row in dataset.GetLayer():
            fields = {title.lower(): item for title, item in row.items().items()}
            texts = [item for item in fields.values() if isinstance(item, str)]
            if texts and fields.get("value") is not None:
                categories.append(Category(fields["value"], fields["value"], texts[0]))
    return categories


## One band of a GDAL dataset: its description, and what marks its missing cells.


_COLOURS = (gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand)


@dataclass(frozen=True)
class GdalBand:
    band: Band
    has_mask: bool
    alpha: int | None  # The number of the alpha band.
    gaps_are_missing: bool  # Whether the value that GDAL fills the gaps of a sparse file or mosaic with is missing.

    @staticmethod
    def of(dataset: gdal.Dataset, number: int, layer: Layer, nodata: float | None, fills_are_missing: bool) -> GdalBand:
        """`nodata` is one more missing value."""
        theirs = dataset.GetRasterBand(number)
        # GDAL's mask ignores an alpha band beside a nodata value or of a float type, so alpha is read directly.
        flags = theirs.GetMaskFlags()
        has_mask = flags != gdal.GMF_NODATA and not (flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA))
        alpha = _alpha_band(dataset, number)

        position = tagged_position(dataset, number)
        scale, offset = theirs.GetScale() or 1.0, theirs.GetOffset() or 0.0
        attributes = {**dataset.GetMetadata(), **theirs.GetMetadata()} if scale > 1 or _is_hdf(dataset) else {}
        tag = theirs.GetNoDataValue()
        band = Band(
            number,
            _dtype(dataset, number),
            scale=true_scale(scale, offset, attributes),
            offset=offset,
            unit=theirs.GetUnitType(),
            description=theirs.GetDescription() or position.text,
            nodata_tag=tag,
            also_missing=() if nodata is None else ((nodata, nodata),),
            is_masked=has_mask or alpha is not None,
            time=position.time,
            fills_are_missing=fills_are_missing,
            is_colour=theirs.GetColorInterpretation() in _COLOURS and _is_picture(dataset),
        )
        if _is_hdf(dataset):  # Other formats may have the same tags, but from a file whose values were different.
            band = with_invalid(band, outside_valid_range(attributes, band))
        band = layer.applied_to(band)
        return GdalBand(band, has_mask, alpha, gaps_are_missing=_is_missing(band, 0 if tag is None else tag))

    def read_masked(self, dataset: gdal.Dataset, window: Window) -> np.ndarray | None:
        """The cells that the mask or the alpha band hides; None if there are none."""
        masks = []
        if self.has_mask:
            masks.append(dataset.GetRasterBand(self.band.number).GetMaskBand())
        if self.alpha is not None:
            masks.append(dataset.GetRasterBand(self.alpha))
        return either(mask.ReadAsArray(*window.gdal) == 0 for mask in masks)

    def is_gap(self, dataset: gdal.Dataset, window: Window) -> bool:
        """Whether GDAL knows that nothing is stored in the window."""
        theirs = dataset.GetRasterBand(self.band.number)
        stop_at = gdal.GDAL_DATA_COVERAGE_STATUS_DATA
        status, _ = theirs.GetDataCoverageStatus(*window.gdal, stop_at)
        return bool(status == gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY)

    def may_have_gap(self, dataset: gdal.Dataset, window: Window) -> bool:
        """Whether `is_gap` could hold for any part of the window."""
        gap = gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY
        status, _ = dataset.GetRasterBand(self.band.number).GetDataCoverageStatus(*window.gdal, gap)
        return bool(status != gdal.GDAL_DATA_COVERAGE_STATUS_DATA)


def _dtype(dataset: gdal.Dataset, number: int) -> np.dtype:
    data_type = dataset.GetRasterBand(number).DataType
    name = gdal.GetDataTypeName(data_type)
    if gdal.DataTypeIsComplex(data_type):
        raise TerraburnError(
            f"Band {number} of '{dataset.GetDescription()}' holds complex numbers ({name}), which have no "
            "order. Extract the real part or the amplitude first."
        )
    return np.dtype("uint8" if name == "Byte" else name.lower())


def _is_hdf(dataset: gdal.Dataset) -> bool:
    return dataset.GetDriver().ShortName in ("HDF4Image", "HDF5Image")


def _is_picture(dataset: gdal.Dataset) -> bool:
    """A band that was taken out of a picture keeps its colour, and may well hold heights."""
    firsts = (dataset.GetRasterBand(number) for number in range(1, min(dataset.RasterCount, 4) + 1))
    return set(_COLOURS) <= {band.GetColorInterpretation() for band in firsts}


def _alpha_band(dataset: gdal.Dataset, number: int) -> int | None:
    last = int(dataset.RasterCount)
    is_alpha = dataset.GetRasterBand(last).GetColorInterpretation() == gdal.GCI_AlphaBand
    return last if is_alpha and last != number else None


def _is_missing(band: Band, stored: Number) -> bool:
    if math.isnan(stored):
        return band.dtype.kind == "f"
    held = fit((stored, stored), band.dtype)
    return held is not None and bool(band.missing_values.contains(np.array(held, buffer_type(band.dtype))).all())


## How a GDAL dataset is stored, and reading several bands so that no block is decoded twice.


PIECE_BYTES = 2**23  # A piece must stay in a cache while its bands are read, and netCDF's may be only twice as large.
_SMALLEST_UNCACHED_CELLS = 2**16


def block_of(dataset: gdal.Dataset, bands: Sequence[Band]) -> Block:
    """The blocks of a dataset, of which these bands are read."""
    width, height = dataset.GetRasterBand(bands[0].number).GetBlockSize()
    block = Block(height, width)
    if len(bands) == 1:
        return block
    driver = dataset.GetDriver().ShortName
    if driver == "VRT":
        return _block_behind_vrt(dataset, bands) or block
    if dataset.GetMetadataItem("INTERLEAVE", "IMAGE_STRUCTURE") == "PIXEL":
        return block._replace(bands=dataset.RasterCount)
    return block


def read_stored(dataset: gdal.Dataset, bands: Sequence[Band], window: Window, block: Block) -> list[np.ndarray]:
    """Each band's stored cells, in its `buffer_type`."""
    if block.bands == 1 or len(bands) == 1:
        return [_read_alone(dataset, band, window) for band in bands]
    stored: list[np.ndarray] = []
    for _, alike in groupby(bands, key=lambda band: band.dtype):
        stored.extend(_read_together(dataset, list(alike), window, block))
    return stored


def read_uncached(dataset: gdal.Dataset, band: Band, window: Window) -> np.ndarray:
    """As `read_stored` for one band, of a dataset without unsaved changes.

    A column of a GeoTIFF's whole blocks is decoded in place, which spares a copy in the cache.
    """
    theirs = dataset.GetRasterBand(band.number)
    width, height = theirs.GetBlockSize()
    is_column = window.width == width and window.snapped((height, width)) == window
    # Strips are usually too small to be worth a call each.
    is_worth_it = height * width >= _SMALLEST_UNCACHED_CELLS or window.height == height
    if not is_column or not is_worth_it or dataset.GetDriver().ShortName != "GTiff":
        return _read_alone(dataset, band, window)
    stored = np.empty(window.shape, band.dtype)
    for top in range(0, window.height, height):
        theirs.ReadBlock(window.left // width, (window.top + top) // height, stored[top : top + height].view(np.uint8))
    return stored.astype(buffer_type(band.dtype), copy=False)


def release_rows(dataset: gdal.Dataset) -> None:
    """Empty the cache band by band. A dataset that is flushed whole forgets how far it has decoded a split strip."""
    for number in range(1, dataset.RasterCount + 1):
        dataset.GetRasterBand(number).FlushCache()


def _read_alone(dataset: gdal.Dataset, band: Band, window: Window) -> np.ndarray:
    stored = np.empty(window.shape, buffer_type(band.dtype))
    dataset.GetRasterBand(band.number).ReadAsArray(*window.gdal, buf_obj=stored)
    return stored


def _read_together(dataset: gdal.Dataset, bands: Sequence[Band], window: Window, block: Block) -> np.ndarray:
    """Bands of one type as a cube. All of them are taken from a few blocks, before the next blocks push those out."""
    cube = np.empty((len(bands), *window.shape), buffer_type(bands[0].dtype))
    numbers = [band.number for band in bands]
    block_bytes = math.prod(block) * cube.itemsize
    driver = dataset.GetDriver().ShortName
    # A VRT may ask its source for one band after the other, and a source remembers only the last block it decoded.
    blocks_per_piece = 1 if driver == "VRT" else max(PIECE_BYTES // block_bytes, 1)
    for piece in pieces_of(window, block, blocks_per_piece):
        rows, columns = piece.slices_in(window)
        dataset.ReadAsArray(*piece.gdal, buf_obj=cube[:, rows, columns], band_list=numbers)
        if block.height == 1:
            release_rows(dataset)
        else:
            dataset.FlushCache()
    return cube


def pieces_of(window: Window, block: Block, blocks_per_piece: int) -> Iterator[Window]:
    """The window, cut along the borders of blocks."""
    blocks_across = min(blocks_per_piece, math.ceil(window.width / block.width))
    height = block.height * (blocks_per_piece // blocks_across)
    width = block.width * blocks_across
    for uncut in window.snapped(block.shape).blocks((height, width)):
        if piece := uncut.overlap(window):
            yield piece


def _block_behind_vrt(dataset: gdal.Dataset, bands: Sequence[Band]) -> Block | None:
    """The blocks of a VRT's first source, if they hold several bands. A VRT's own blocks say nothing of that."""
    sources = rasters_on_disk(parts_of(dataset))
    if not sources:
        return None
    with gdal.Open(sources[0]) as source:
        if source.RasterCount < bands[-1].number:
            return None
        block = block_of(source, bands)
    return block if block.bands > 1 else None
