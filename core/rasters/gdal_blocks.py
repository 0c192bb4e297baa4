"""How a GDAL dataset is stored, and reading several bands so that no block is decoded twice."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from osgeo import gdal

from ..earth.grid import Window
from .band import Band, buffer_type
from .source import Block
from .vrt import parts_of, rasters_on_disk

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
