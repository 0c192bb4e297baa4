"""The bands of a GDAL dataset: what GDAL tells of them, and reading their cells so that no block is decoded twice."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..gdal_utils import flush_bands
from ..geo.grid import Window
from ..parsing import Number
from ..remote import is_remote
from .band import Band, buffer_type
from .cf.times import tagged_position
from .cf.variable import outside_valid_range, true_scale, with_invalid
from .nodata import either, fit
from .source import Block, LayerDescription
from .vrt import parts_of, rasters_on_disk

PIECE_BYTES = 2**23  # A piece must stay in a cache while its bands are read, and netCDF's may be only twice as large.
_SMALLEST_UNCACHED_CELLS = 2**16
_COLOURS = (gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand)


@dataclass(frozen=True)
class GdalBand:
    """A `Band` as GDAL describes it, and the mask and alpha bands that hide its cells."""

    band: Band
    has_mask: bool
    alpha: int | None  # The number of the alpha band.
    gaps_are_missing: bool  # Whether the value that GDAL fills the gaps of a sparse file or mosaic with is missing.

    @staticmethod
    def of(
        dataset: gdal.Dataset, number: int, layer: LayerDescription, nodata: float | None, fills_are_missing: bool
    ) -> GdalBand:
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
        return GdalBand(band, has_mask, alpha, gaps_are_missing=_is_missing(band, tag))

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


def _is_missing(band: Band, tag: Number | None) -> bool:
    """Of the value that GDAL fills gaps with."""
    if tag is not None and tag == band.nodata:
        return True
    stored = tag or 0
    if math.isnan(stored):
        return band.dtype.kind == "f"
    held = fit((stored, stored), band.dtype)
    return held is not None and bool(band.missing_values.contains(np.array(held, buffer_type(band.dtype))).all())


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
    # From a server, GDAL fetches all blocks of a read at once, but single blocks one after the other.
    is_on_disk = dataset.GetDriver().ShortName == "GTiff" and not is_remote(dataset.GetDescription())
    if not is_column or not is_worth_it or not is_on_disk:
        return _read_alone(dataset, band, window)
    stored = np.empty(window.shape, band.dtype)
    for top in range(0, window.height, height):
        column, row = window.left // width, (window.top + top) // height
        if theirs.ReadBlock(column, row, stored[top : top + height].view(np.uint8)) is None:
            return _read_alone(dataset, band, window)  # A block may fail without a message, which GDAL then adds.
    return stored.astype(buffer_type(band.dtype), copy=False)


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
            flush_bands(dataset)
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
